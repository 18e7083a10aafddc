//! Turns changes into writes, checking their preconditions and keeping the indexes.

use super::draft::{Draft, ensure};
use super::keys;
use super::record::Source;
use super::spare;
use crate::domain::SessionMail;
use crate::domain::{
    Account, ActorId, Answer, Approval, ApprovalId, ApprovalState, AuditEntry, Bookmark, Change,
    CommitId, Meter, Order, OrderKey, Phase, Run, RunState, Session, Settlement,
};
use crate::store::chains::Audited;
use crate::store::{Result, StoreError, unless_damaged};

impl Draft<'_> {
    pub fn change(&mut self, commit: CommitId, change: Change) -> Result<()> {
        match change {
            Change::Session(session) => {
                let stored: Option<Session> = self.load_either(&keys::session(session.id))?;
                let revision = stored.as_ref().map_or(0, |stored| stored.revision);
                ensure(revision + 1 == session.revision, "the session has changed")?;
                self.session(&session, stored.is_none())?
            }
            Change::Run(run) => {
                let stored = spare::run(self, run.id)?;
                let revision = stored.as_ref().map_or(0, |stored| stored.revision);
                ensure(revision + 1 == run.revision, "the run has changed")?;
                self.run(*run, stored)?
            }
            Change::Setup(digest, setup) => {
                if unless_damaged(self.load_json(&keys::setup(digest)))?.is_none() {
                    self.put_twice(keys::setup(digest), &setup)
                }
            }
            Change::Message { run, position, message } => {
                self.insert(keys::message(run, position), &message, "message")?
            }
            Change::History { session, position, entry } => {
                self.insert(keys::history(session, position), &entry, "history position")?
            }
            Change::Output(output) => {
                self.index(&keys::outputs_of(output.run), output.call.0, true);
                self.put(keys::output(output.call), &output)
            }
            Change::Ask(approval) => self.ask(*approval)?,
            Change::Vote { approval, position, answer } => self.vote(approval, position, answer)?,
            Change::Settle(id, settlement) => self.settle(id, settlement)?,
            Change::CallWent(id, status) => {
                if let Some(stored) = unless_damaged(self.load(&keys::approval(id)))? {
                    self.put(keys::approval(id), &Approval { call_status: Some(status), ..stored })
                }
            }
            Change::Stand(order) => self.put_twice(keys::order(order.key()), &order),
            Change::Lift(key) => {
                ensure(self.has(&keys::order(key))?, "the order no longer stands")?;
                self.remove_twice(keys::order(key))
            }
            Change::UseGrant(key, at) => {
                let mut grant: Option<Order> = self.load_either(&keys::order(key))?;
                ensure(grant.as_mut().is_some_and(|it| it.count_use(at)), "the grant has ended")?;
                self.put_twice(keys::order(key), &grant)
            }
            Change::Unpaused => {
                ensure(!self.has(&keys::order(OrderKey::PAUSE))?, "the service is paused")?
            }
            Change::MailRun(id, _) if !self.has(&keys::run(id))? => {}
            Change::MailRun(id, mail) => {
                self.append(&keys::inbox(ActorId::Run(id)), keys::SEQUENCE, &mail)?
            }
            Change::MailSession(id, mail) => {
                if let SessionMail::JobOutput { .. } = mail {
                    ensure(self.has(&keys::session(id))?, "the session is gone")?;
                }
                let sequence = self.count(keys::SEQUENCE)?;
                let key = keys::with_number(&keys::inbox(ActorId::Session(id)), sequence);
                self.put_twice(key, &mail)
            }
            Change::Consume { inbox, sequence } => {
                let key = keys::with_number(&keys::inbox(inbox), sequence);
                ensure(self.has(&key)?, "the letter was taken already")?;
                match inbox {
                    ActorId::Session(_) => self.remove_twice(key),
                    ActorId::Run(_) => self.remove(key),
                }
            }
            Change::Charge(account, meter) => self.charge(account, meter).map(drop)?,
            Change::Excuse(account) => {
                let meter = self.charge(account, Meter::default())?;
                self.charge(account, meter.excuse())?;
            }
            Change::Enrol { root, children, most } => {
                let spawned = Meter { spawned: children, ..Meter::default() };
                let sum = self.charge(Account::Tree(root), spawned)?;
                ensure(sum.spawned <= most, "the tree is full")?
            }
            Change::Agents(session, agents) => self.put_twice(keys::agents(session), &agents),
            Change::GoesOn(id) => ensure(
                spare::run(self, id)?.is_some_and(|run| run.goes_on()),
                "the run is ending or has ended",
            )?,
            Change::NoMail(inbox) => {
                ensure(self.has_none_under(&keys::inbox(inbox))?, "there is mail to read")?
            }
            Change::Usage(mut line) => {
                let key = keys::usage(&line.heading);
                unless_damaged(self.load(&key))?.iter().for_each(|stored| line.merge(stored));
                self.put(key, &line)
            }
            Change::Audit(record) => {
                self.audited.push(Audited::New(Box::new(AuditEntry { commit, record })))
            }
            Change::Event(session, event) => {
                self.append(&keys::events(session), keys::SEQUENCE, &event)?
            }
            Change::Errand(errand) => self.add_errand(commit, &errand)?,
            Change::ErrandDone(sequence) => self.remove_errand(sequence)?,
            Change::PromptPosted { approval, address, message } => {
                self.put(keys::prompt_message(approval, &address), &(&address, message))
            }
            Change::Bookmark(Bookmark::Status(id), _) if !self.has(&keys::session(id))? => {}
            Change::Note(note) => self.note(&note),
            Change::ForgetNote(id) => self.forget_note(id)?,
            Change::Bookmark(bookmark, text) => self.put(keys::bookmark(bookmark), &text),
            Change::Receipt(receipt) => {
                self.insert(keys::receipt(receipt.claim.key), &receipt, "receipt")?
            }
            Change::Reminder(reminder) => self.revise_reminder(&reminder)?,
            Change::Hold(id, reminder) => {
                let mut approval = self.open_approval(id)?;
                approval.hold(reminder);
                self.replace_open(&approval)
            }
            Change::Firing(firing) => self.firing(&firing)?,
            Change::Payload(firing, payload) => self.put(keys::payload(firing), &payload),
            Change::FiringUpdate(firing, update) => self.update(firing, *update)?,
            Change::ForgetReminder { id, revision } => self.forget_reminder(id, revision)?,
            Change::ForgetFiring(id) => self.forget_firing(id)?,
            Change::Mark(mark) => self.put(keys::mark(mark), &mark),
            Change::StillMarked(mark) => ensure(self.has(&keys::mark(mark))?, "the mark is gone")?,
            Change::Unmark(mark) => self.remove(keys::mark(mark)),
            Change::ForgetSession { id, revision } => self.forget_session(id, revision)?,
            Change::ForgetRun(id) => self.forget_run(id)?,
            Change::ForgetReceipt(key) => self.remove(keys::receipt(key)),
        }
        Ok(())
    }

    pub fn session(&mut self, session: &Session, is_new: bool) -> Result<()> {
        if let Some(address) = &session.address {
            let thread = keys::session_at(address, session.audience);
            if session.successor.is_some() {
                if self.load_either(&thread)? == Some(session.id) {
                    self.remove_twice(thread);
                }
            } else if is_new {
                ensure(!self.has(&thread)?, "the thread has a session already")?;
                self.put_twice(thread, &session.id);
            }
        }
        self.put_twice(keys::session(session.id), session);
        Ok(())
    }

    pub fn run(&mut self, mut run: Run, stored: Option<Run>) -> Result<()> {
        self.put(keys::run(run.id), &run);
        let (id, state, is_new) = (run.id.0, run.state(), stored.is_none());
        if let Some(child) = run.child().filter(|child| is_new || child.is_archived) {
            self.index(&keys::listed_children(run.session()), id, !child.is_archived);
        }
        let left = match stored {
            None => Vec::new(),
            Some(Run { phase: Phase::Damaged, .. }) => RunState::ALL.to_vec(),
            Some(stored) if stored.state() == state => return Ok(()),
            Some(stored) => vec![stored.state()],
        };
        left.into_iter().try_for_each(|old| self.list_run(old, run.id, false))?;
        self.list_run(state, run.id, true)?;
        if is_new {
            self.index(&keys::runs_of(run.session()), id, true);
            self.index(&keys::runs_for(&run.authority.requester), id, true);
            self.index(&keys::users_of(run.setup), id, true);
        }
        if is_new || state == RunState::Ended {
            if run.parent().is_some() {
                self.index(&keys::live_children(run.session()), id, state != RunState::Ended);
            }
            if let Phase::Ended(ending) = &mut run.phase {
                ending.output.clear();
            }
            self.put(keys::spare_run(run.id), &run);
        }
        Ok(())
    }

    fn charge(&mut self, account: Account, mut meter: Meter) -> Result<Meter> {
        let stored = unless_damaged(self.load::<(Account, Meter)>(&keys::meter(account)))?;
        meter.merge(stored.map(|(_, stored)| stored).unwrap_or_default());
        self.put(keys::meter(account), &(account, meter));
        Ok(meter)
    }

    fn ask(&mut self, mut approval: Approval) -> Result<()> {
        let (id, arguments) = (approval.id, approval.call.arguments.take());
        // Only one from a backup comes settled.
        let settlement = approval.settlement.take();
        if let Some(diff) = approval.diff.take() {
            self.put(keys::diff(id), &diff);
        }
        self.insert(keys::approval(id), &approval, "approval")?;
        self.put(keys::arguments(id), &arguments);
        let open = keys::approvals_in(ApprovalState::Open);
        self.resize(&open, &keys::with_id(&open, id.0), true)?;
        self.put(keys::with_id(&open, id.0), &approval);
        self.index(&keys::open_approvals(approval.run), id.0, true);
        self.index(&keys::approvals_of(approval.run), id.0, true);
        settlement.map_or(Ok(()), |settlement| self.settle(id, settlement))
    }

    fn open_approval(&self, id: ApprovalId) -> Result<Approval> {
        let open = spare::approval_head(self, id)?.filter(|approval| approval.settlement.is_none());
        open.ok_or_else(|| StoreError::Conflict("the approval is not open".into()))
    }

    fn vote(&mut self, id: ApprovalId, position: usize, answer: Answer) -> Result<()> {
        let mut approval = self.open_approval(id)?;
        ensure(approval.votes.len() == position, "another vote came first")?;
        approval.votes.push(answer);
        self.replace_open(&approval);
        Ok(())
    }

    fn replace_open(&mut self, approval: &Approval) {
        let listed = keys::with_id(&keys::approvals_in(ApprovalState::Open), approval.id.0);
        self.put(listed, approval);
        self.put(keys::approval(approval.id), approval);
    }

    pub fn unlist_open(&mut self, id: ApprovalId) -> Result<()> {
        let open = keys::approvals_in(ApprovalState::Open);
        self.resize(&open, &keys::with_id(&open, id.0), false)?;
        self.remove(keys::with_id(&open, id.0));
        Ok(())
    }

    fn settle(&mut self, id: ApprovalId, settlement: Settlement) -> Result<()> {
        let mut approval = self.open_approval(id)?;
        approval.settle(settlement).into_iter().for_each(|mark| self.put(keys::mark(mark), &mark));
        self.unlist_open(id)?;
        self.index(&keys::approvals_in(approval.state()), id.0, true);
        self.index(&keys::open_approvals(approval.run), id.0, false);
        self.put(keys::approval(id), &approval);
        Ok(())
    }
}
