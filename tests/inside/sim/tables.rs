//! The contents of the store in memory, and how a commit changes them.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use crate::domain::*;
use crate::store::{Result, StoreError};

/// A map that can take back what was done to it since it last settled.
pub struct Table<Key, Value> {
    rows: BTreeMap<Key, Value>,
    undo: Vec<(Key, Option<Value>)>,
}

impl<Key, Value> Deref for Table<Key, Value> {
    type Target = BTreeMap<Key, Value>;

    fn deref(&self) -> &Self::Target {
        &self.rows
    }
}

impl<Key: Ord + Copy, Value> Table<Key, Value> {
    /// True if the key was there.
    pub fn set(&mut self, key: Key, value: Option<Value>) -> bool {
        let old = match value {
            Some(value) => self.rows.insert(key, value),
            None => self.rows.remove(&key),
        };
        let existed = old.is_some();
        self.undo.push((key, old));
        existed
    }

    fn put(&mut self, key: Key, value: Value) -> bool {
        self.set(key, Some(value))
    }

    /// False if the key is not there, or `edit` says so.
    fn update(&mut self, key: Key, edit: impl FnOnce(&mut Value) -> bool) -> bool
    where
        Value: Clone,
    {
        self.get(&key).cloned().is_some_and(|mut value| edit(&mut value) & self.put(key, value))
    }

    fn remove_where(&mut self, doomed: impl Fn(&Key, &Value) -> bool) {
        let keys: Vec<_> =
            self.iter().filter(|(key, value)| doomed(key, value)).map(|(key, _)| *key).collect();
        for key in keys {
            self.set(key, None);
        }
    }

    fn settle(&mut self, keep: bool) {
        for (key, old) in self.undo.drain(..).rev().filter(|_| !keep) {
            self.rows.remove(&key);
            self.rows.extend(old.map(|old| (key, old)));
        }
    }
}

impl<Owner: Ord + Copy, Value> Table<(Owner, u64), Value> {
    pub fn of(&self, owner: Owner) -> impl Iterator<Item = (u64, &Value)> {
        self.range((owner, 0)..=(owner, u64::MAX)).map(|((_, number), value)| (*number, value))
    }
}

macro_rules! tables {
    ($($name:ident: $key:ty => $value:ty),+ $(,)?) => {
        pub struct Tables {
            pub epoch: Epoch,
            sequence: u64,
            $(pub $name: Table<$key, $value>),+
        }

        impl Tables {
            pub fn new() -> Self {
                Self { epoch: Epoch(1), sequence: 0, $($name: Table { rows: BTreeMap::new(), undo: Vec::new() }),+ }
            }

            pub fn settle(&mut self, keep: bool) {
                $(self.$name.settle(keep);)+
            }
        }
    };
}

tables! {
    sessions: SessionId => Session,
    agents: SessionId => Vec<Agent>,
    history: (SessionId, u32) => HistoryEntry,
    setups: Digest => Arc<Setup>,
    runs: RunId => Run,
    first_versions: RunId => Run,
    damaged_runs: RunId => (),
    messages: (RunId, u32) => Message,
    outputs: CallId => ToolOutput,
    approvals: ApprovalId => Approval,
    prompts: ApprovalId => Vec<(Address, String)>,
    bookmarks: Bookmark => String,
    orders: OrderKey => Order,
    run_mail: (RunId, u64) => Option<RunMail>,
    session_mail: (SessionId, u64) => SessionMail,
    events: (SessionId, u64) => Event,
    audit: u64 => AuditLine,
    chain: () => Chain,
    errands: u64 => Errand,
    errand_commits: u64 => CommitId,
    receipts: Digest => Receipt,
    marks: Mark => (),
    meters: Account => Meter,
    usage: Digest => UsageLine,
    reminders: ReminderId => Reminder,
    firings: FiringId => Firing,
    payloads: FiringId => Payload,
    notes: NoteId => Note,
}

impl Tables {
    pub fn commit(&mut self, Commit { id, epoch, changes }: Commit) -> Result<()> {
        let held = epoch == self.epoch && changes.into_iter().all(|change| self.change(id, change));
        self.settle(held);
        held.then_some(())
            .ok_or_else(|| StoreError::Conflict("a precondition does not hold".into()))
    }

    /// False if its precondition does not hold.
    fn change(&mut self, commit: CommitId, change: Change) -> bool {
        self.sequence += 1;
        let next = self.sequence;
        let always = |_| true;
        match change {
            Change::Session(session) => {
                let taken = session
                    .address
                    .as_ref()
                    .filter(|_| session.successor.is_none())
                    .and_then(|address| self.session_at(address, session.audience));
                let follows = self.sessions.get(&session.id).map_or(0, |old| old.revision) + 1
                    == session.revision;
                follows
                    && taken.is_none_or(|other| other == session.id)
                    && always(self.sessions.put(session.id, session))
            }
            Change::Run(run) => {
                let follows = self.run(run.id).map_or(0, |old| old.revision) + 1 == run.revision;
                self.put_run(*run);
                follows
            }
            Change::Setup(digest, setup) => always(self.setups.put(digest, setup)),
            Change::Message { run, position, message } => {
                !self.messages.put((run, position), message)
            }
            Change::History { session, position, entry } => {
                !self.history.put((session, position), entry)
            }
            Change::Output(output) => always(self.outputs.put(output.call, output)),
            Change::Agents(session, agents) => always(self.agents.put(session, agents)),
            Change::GoesOn(id) => self.run(id).is_some_and(|run| run.goes_on()),
            Change::NoMail(ActorId::Run(id)) => self.run_mail.of(id).next().is_none(),
            Change::NoMail(ActorId::Session(id)) => self.session_mail.of(id).next().is_none(),
            Change::Enrol { root, children, most } => {
                let account = Account::Tree(root);
                self.change(
                    commit,
                    Change::Charge(account, Meter { spawned: children, ..Meter::default() }),
                ) && self.meters[&account].spawned <= most
            }
            Change::Ask(approval) => !self.approvals.put(approval.id, *approval),
            Change::Vote { approval, position, answer } => self.approvals.update(approval, |it| {
                it.votes.push(answer);
                it.settlement.is_none() && it.votes.len() == position + 1
            }),
            Change::Settle(id, settlement) => {
                let mut wakes = Vec::new();
                let was_open = self.approvals.update(id, |it| {
                    let was_open = it.settlement.is_none();
                    wakes = it.settle(settlement);
                    was_open
                });
                was_open && wakes.into_iter().all(|mark| always(self.marks.put(mark, ())))
            }
            Change::Hold(id, reminder) => self.approvals.update(id, |it| {
                it.hold(reminder);
                it.settlement.is_none()
            }),
            Change::Reminder(reminder) => {
                self.revision_of(reminder.id) + 1 == reminder.revision
                    && always(self.reminders.put(reminder.id, *reminder))
            }
            Change::ForgetReminder { id, revision } => {
                self.revision_of(id) == revision && always(self.reminders.set(id, None))
            }
            Change::Firing(firing) => !self.firings.put(firing.id, *firing),
            Change::Payload(firing, payload) => always(self.payloads.put(firing, payload)),
            Change::FiringUpdate(id, update) => always(self.firings.update(id, |firing| {
                firing.take(*update);
                true
            })),
            Change::ForgetFiring(id) => {
                always(self.firings.set(id, None) | self.payloads.set(id, None))
            }
            Change::CallWent(id, status) => {
                always(self.approvals.update(id, |it| it.call_status.replace(status).is_some()))
            }
            Change::Stand(order) => always(self.orders.put(order.key(), order)),
            Change::Lift(key) => self.orders.set(key, None),
            Change::UseGrant(key, at) => self.orders.update(key, |order| order.count_use(at)),
            Change::Unpaused => !self.orders.contains_key(&OrderKey::PAUSE),
            Change::MailRun(id, mail) => {
                !self.runs.contains_key(&id) || always(self.run_mail.put((id, next), Some(mail)))
            }
            Change::MailSession(id, mail) => {
                let is_output = matches!(mail, SessionMail::JobOutput { .. });
                (!is_output || self.sessions.contains_key(&id))
                    && always(self.session_mail.put((id, next), mail))
            }
            Change::Consume { inbox: ActorId::Run(id), sequence } => {
                self.run_mail.set((id, sequence), None)
            }
            Change::Consume { inbox: ActorId::Session(id), sequence } => {
                self.session_mail.set((id, sequence), None)
            }
            Change::Charge(account, mut meter) => {
                meter.merge(self.meters.get(&account).copied().unwrap_or_default());
                always(self.meters.put(account, meter))
            }
            Change::Excuse(account) => {
                let meter = self.meters.get(&account).copied().unwrap_or_default();
                self.change(commit, Change::Charge(account, meter.excuse()))
            }
            Change::Usage(mut line) => {
                let key = Digest::of(&line.heading);
                self.usage.get(&key).inspect(|stored| line.merge(stored));
                always(self.usage.put(key, line))
            }
            Change::Audit(record) => {
                always(self.append(self.chain(), [AuditEntry { commit, record }]))
            }
            Change::Event(session, event) => always(self.events.put((session, next), event)),
            Change::Errand(errand) => {
                self.errand_commits.put(next, commit);
                always(self.errands.put(next, errand))
            }
            Change::ErrandDone(sequence) => {
                self.errand_commits.set(sequence, None);
                always(self.errands.set(sequence, None))
            }
            Change::PromptPosted { approval, address, message } => {
                let mut copies = self.prompts.get(&approval).cloned().unwrap_or_default();
                copies.retain(|(at, _)| *at != address);
                copies.push((address, message));
                always(self.prompts.put(approval, copies))
            }
            Change::Bookmark(Bookmark::Status(id), _) if !self.sessions.contains_key(&id) => true,
            Change::Note(note) => always(self.notes.put(note.id, *note)),
            Change::ForgetNote(id) => self.notes.set(id, None),
            Change::Bookmark(bookmark, text) => always(self.bookmarks.put(bookmark, text)),
            Change::Receipt(receipt) => !self.receipts.put(receipt.claim.key, receipt),
            Change::Mark(mark) => always(self.marks.put(mark, ())),
            Change::StillMarked(mark) => self.marks.contains_key(&mark),
            Change::Unmark(mark) => always(self.marks.set(mark, None)),
            Change::ForgetReceipt(key) => always(self.receipts.set(key, None)),
            Change::ForgetRun(id) => self.forget_run(id),
            Change::ForgetSession { id, revision } => {
                let unchanged =
                    self.sessions.get(&id).is_some_and(|session| session.revision == revision);
                let runs: Vec<_> = self
                    .runs
                    .values()
                    .filter(|run| run.session() == id)
                    .map(|run| run.id)
                    .collect();
                self.sessions.set(id, None);
                self.agents.set(id, None);
                self.notes.remove_where(|_, note| note.book == Notebook::Candidates(id));
                self.bookmarks.set(Bookmark::Status(id), None);
                self.meters.set(Account::Session(id), None);
                self.orders.remove_where(|key, _| key.session == Some(id));
                self.history.remove_where(|(session, _), _| *session == id);
                self.events.remove_where(|(session, _), _| *session == id);
                unchanged
                    && self.session_mail.of(id).next().is_none()
                    && runs.into_iter().all(|run| self.forget_run(run))
            }
        }
    }

    fn revision_of(&self, id: ReminderId) -> u64 {
        self.reminders.get(&id).map_or(0, |reminder| reminder.revision)
    }

    pub fn chain(&self) -> Chain {
        self.chain.get(&()).cloned().unwrap_or_else(|| Chain::new(sample::audit_key()))
    }

    fn append(&mut self, mut chain: Chain, entries: impl IntoIterator<Item = AuditEntry>) -> bool {
        for line in entries.into_iter().map(|entry| chain.append(&entry)) {
            self.audit.put(line.sequence(), line);
        }
        self.chain.put((), chain)
    }

    fn put_run(&mut self, run: Run) -> bool {
        if !self.first_versions.contains_key(&run.id) {
            self.first_versions.put(run.id, run.clone());
        }
        self.damaged_runs.set(run.id, None);
        self.runs.put(run.id, run)
    }

    fn forget_run(&mut self, id: RunId) -> bool {
        let Some(setup) =
            self.runs.get(&id).filter(|run| run.ending().is_some()).map(|run| run.setup)
        else {
            return false;
        };
        self.runs.set(id, None);
        self.first_versions.set(id, None);
        self.outputs.remove_where(|_, output| output.run == id);
        self.meters.set(Account::Tree(id), None);
        self.messages.remove_where(|(run, _), _| *run == id);
        self.prompts.remove_where(|approval, _| {
            self.approvals.get(approval).is_some_and(|approval| approval.run == id)
        });
        self.approvals.remove_where(|_, approval| approval.run == id);
        if self.runs.values().all(|run| run.setup != setup) {
            self.setups.set(setup, None);
        }
        self.run_mail.of(id).next().is_none()
    }

    pub fn session_at(&self, address: &Address, audience: Audience) -> Option<SessionId> {
        self.sessions
            .values()
            .filter(|it| it.successor.is_none())
            .find(|it| it.address.as_ref() == Some(address) && it.audience == audience)
            .map(|it| it.id)
    }

    fn run(&self, id: RunId) -> Option<Run> {
        match self.damaged_runs.contains_key(&id) {
            true => Some(Run {
                phase: Phase::Damaged,
                live_in: None,
                ..self.first_versions[&id].clone()
            }),
            false => self.runs.get(&id).cloned(),
        }
    }

    pub fn open_approvals(&self) -> impl Iterator<Item = &Approval> {
        self.approvals.values().filter(|approval| approval.settlement.is_none())
    }

    pub fn status(&self, id: RunId) -> Option<RunStatus> {
        Some(RunStatus {
            run: self.run(id)?,
            open: self.open_approvals().filter(|it| it.run == id).map(|it| it.id).collect(),
        })
    }

    pub fn records(&self) -> Vec<Record> {
        fn each<Key: Copy, Value: Clone>(
            table: &Table<Key, Value>,
            record: fn(Key, Value) -> Record,
        ) -> Vec<Record> {
            table.iter().map(|(key, value)| record(*key, value.clone())).collect()
        }
        let copies = |(&approval, copies): (_, &Vec<_>)| {
            let posted =
                move |(address, message)| Record::PromptPosted { approval, address, message };
            copies.clone().into_iter().map(posted)
        };
        let tables = [
            each(&self.sessions, |_, session| Record::Session(session)),
            each(&self.history, |(session, position), entry| Record::History {
                session,
                position,
                entry,
            }),
            each(&self.agents, Record::Agents),
            each(&self.setups, Record::Setup),
            self.runs.keys().filter_map(|id| Some(Record::Run(Box::new(self.run(*id)?)))).collect(),
            each(&self.messages, |(run, position), message| Record::Message {
                run,
                position,
                message,
            }),
            each(&self.outputs, |_, output| Record::Output(output)),
            each(&self.approvals, |_, approval| Record::Approval(Box::new(approval))),
            self.prompts.iter().flat_map(copies).collect(),
            each(&self.orders, |_, order| Record::Order(order)),
            each(&self.run_mail, |(run, _), mail| {
                Record::RunMail(run, mail.unwrap_or(RunMail::RequestDamaged))
            }),
            each(&self.session_mail, |(session, _), mail| Record::SessionMail(session, mail)),
            each(&self.events, |(session, id), event| Record::Event { session, id, event }),
            each(&self.audit, |_, line| Record::Audit(line)),
            vec![Record::AuditHead(self.chain().head())],
            each(&self.errands, |_, errand| Record::Errand(errand)),
            each(&self.receipts, |_, receipt| Record::Receipt(receipt)),
            each(&self.marks, |mark, ()| Record::Mark(mark)),
            each(&self.meters, Record::Meter),
            each(&self.usage, |_, line| Record::Usage(line)),
            each(&self.reminders, |_, reminder| Record::Reminder(Box::new(reminder))),
            each(&self.firings, |_, firing| Record::Firing(Box::new(firing))),
            each(&self.payloads, Record::Payload),
            each(&self.notes, |_, note| Record::Note(Box::new(note))),
        ];
        tables.into_iter().flatten().collect()
    }

    pub fn restore(&mut self, record: Record) {
        match record {
            Record::Session(session) => self.sessions.put(session.id, session),
            Record::Run(run) => self.put_run(*run),
            Record::Reminder(reminder) => self.reminders.put(reminder.id, *reminder),
            Record::Audit(line) => self.audit.put(line.sequence(), line),
            Record::AuditHead(head) => {
                let last = self.audit.values().last().map_or(Checkpoint::START, AuditLine::place);
                let mut chain = self.chain();
                let facts = chain.adopt(head, last).into_iter();
                let entry = |fact| AuditEntry::of_the_chain(sample::id(0), Time::UNIX_EPOCH, fact);
                self.append(chain, facts.map(entry))
            }
            Record::Event { session, id, event } => {
                self.sequence = self.sequence.max(id);
                self.events.put((session, id), event)
            }
            other => self.change(uuid::Uuid::nil().into(), other.into_change().unwrap()),
        };
    }
}
