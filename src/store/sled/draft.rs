//! Turns commits into writes, checking their preconditions on the way.

use std::collections::BTreeMap;
use std::mem;

use serde::Serialize;
use sled::IVec;

use super::keys::{self, Key};
use super::record::{self, Source, unless_damaged};
use super::spare;
use crate::domain::{
    ActorId, Approval, ApprovalId, ApprovalState, AuditEntry, Change, Commit, CommitId, Phase, Run,
    RunState, Session, Settlement,
};
use crate::store::{Result, StoreError};

/// `None` removes a key.
pub type Writes = BTreeMap<Key, Option<IVec>>;

/// The writes of a group of commits, laid over the tree so that each commit sees those before it.
pub struct Draft<'a> {
    db: &'a sled::Db,
    accepted: Writes,
    current: Writes,
}

impl Source for Draft<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<IVec>> {
        match self.current.get(key).or_else(|| self.accepted.get(key)) {
            Some(written) => Ok(written.clone()),
            None => Source::get(self.db, key),
        }
    }
}

impl<'a> Draft<'a> {
    pub fn new(db: &'a sled::Db) -> Self {
        Self { db, accepted: Writes::new(), current: Writes::new() }
    }

    /// Keeps all that `write` does, or none of it.
    pub fn attempt<T>(&mut self, write: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outcome = write(self);
        let written = mem::take(&mut self.current);
        if outcome.is_ok() {
            self.accepted.extend(written);
        }
        outcome
    }

    pub fn into_writes(self) -> Writes {
        self.accepted
    }

    pub fn commit(&mut self, Commit { id, changes, .. }: Commit) -> Result<()> {
        changes.into_iter().try_for_each(|change| self.change(id, change))
    }

    fn change(&mut self, commit: CommitId, change: Change) -> Result<()> {
        match change {
            Change::Session(session) => self.session(&session),
            Change::Run(run) => self.run(*run),
            Change::Setup(digest, setup) => {
                match unless_damaged(self.load_json(&keys::setup(digest)))? {
                    Some(_) => Ok(()),
                    None => self.replace(keys::setup(digest), &setup),
                }
            }
            Change::Message { run, position, message } => {
                self.insert(keys::message(run, position), &message, "message")
            }
            Change::History { session, position, entry } => {
                self.insert(keys::history(session, position), &entry, "history position")
            }
            Change::Ask(approval) => self.ask(*approval),
            Change::Settle(id, settlement) => self.settle(id, settlement),
            Change::MailRun(id, mail) => {
                self.append(&keys::inbox(ActorId::Run(id)), keys::SEQUENCE, &mail)
            }
            Change::MailSession(id, mail) => {
                self.append(&keys::inbox(ActorId::Session(id)), keys::SEQUENCE, &mail)
            }
            Change::Consume { inbox, sequence } => {
                let key = keys::with_number(&keys::inbox(inbox), sequence);
                ensure(self.get(&key)?.is_some(), "the letter was taken already")?;
                self.remove(key)
            }
            Change::Audit(record) => {
                self.append(keys::AUDIT, keys::AUDIT_COUNT, &AuditEntry { commit, record })
            }
            Change::Event(session, event) => {
                self.append(&keys::events(session), keys::SEQUENCE, &event)
            }
            Change::Errand(errand) => self.append(keys::ERRANDS, keys::SEQUENCE, &errand),
            Change::ErrandDone(sequence) => self.remove(keys::with_number(keys::ERRANDS, sequence)),
            Change::PromptPosted { approval, message } => {
                self.replace(keys::prompt_message(approval), &message)
            }
            Change::Receipt(receipt) => {
                self.insert(keys::receipt(receipt.claim.key), &receipt, "receipt")
            }
        }
    }

    fn session(&mut self, session: &Session) -> Result<()> {
        let stored: Option<Session> = self.load(&keys::session(session.id))?;
        let revision = stored.as_ref().map_or(0, |stored| stored.revision);
        ensure(revision + 1 == session.revision, "the session has changed")?;
        if let (None, Some(address)) = (stored, &session.address) {
            self.insert(
                keys::session_at(address, session.audience),
                &session.id,
                "thread's session",
            )?;
        }
        self.replace(keys::session(session.id), session)
    }

    fn run(&mut self, mut run: Run) -> Result<()> {
        let stored = spare::run(self, run.id)?;
        let revision = stored.as_ref().map_or(0, |stored| stored.revision);
        ensure(revision + 1 == run.revision, "the run has changed")?;
        self.replace(keys::run(run.id), &run)?;

        let (id, state, is_new) = (run.id.0, run.state(), stored.is_none());
        let left = match stored {
            None => Vec::new(),
            Some(Run { phase: Phase::Damaged, .. }) => RunState::ALL.to_vec(),
            Some(stored) if stored.state() == state => return Ok(()),
            Some(stored) => vec![stored.state()],
        };
        left.into_iter().for_each(|old| self.index(&keys::runs_in(old), id, false));
        self.index(&keys::runs_in(state), id, true);
        if is_new {
            self.index(&keys::runs_of(run.session()), id, true);
        }
        if is_new || state == RunState::Ended {
            if run.parent().is_some() {
                self.index(&keys::live_children(run.session()), id, state != RunState::Ended);
            }
            if let Phase::Ended(ending) = &mut run.phase {
                ending.output.clear();
            }
            self.replace(keys::spare_run(run.id), &run)?;
        }
        Ok(())
    }

    fn ask(&mut self, mut approval: Approval) -> Result<()> {
        let (id, arguments) = (approval.id, approval.call.arguments.take());
        self.insert(keys::approval(id), &approval, "approval")?;
        self.put(keys::arguments(id), &arguments);
        self.put(keys::with_id(&keys::approvals_in(ApprovalState::Open), id.0), &approval);
        self.index(&keys::open_approvals(approval.run), id.0, true);
        Ok(())
    }

    fn settle(&mut self, id: ApprovalId, settlement: Settlement) -> Result<()> {
        let open = spare::approval_head(self, id)?.filter(|approval| approval.settlement.is_none());
        let mut approval =
            open.ok_or_else(|| StoreError::Conflict("the approval is not open".into()))?;
        approval.settlement = Some(settlement);
        self.remove(keys::with_id(&keys::approvals_in(ApprovalState::Open), id.0))?;
        self.index(&keys::approvals_in(approval.state()), id.0, true);
        self.index(&keys::open_approvals(approval.run), id.0, false);
        self.replace(keys::approval(id), &approval)
    }

    fn index(&mut self, index: &[u8], id: uuid::Uuid, listed: bool) {
        self.current.insert(keys::with_id(index, id), listed.then(IVec::default));
    }

    fn append(&mut self, log: &[u8], counter: &[u8], entry: &impl Serialize) -> Result<()> {
        let number = self.count(counter)?;
        self.put(keys::with_number(log, number), entry);
        Ok(())
    }

    /// Raises a counter by one and returns it.
    pub fn count(&mut self, counter: &[u8]) -> Result<u64> {
        let number = self.load::<u64>(counter)?.unwrap_or(0) + 1;
        self.put(counter.to_vec(), &number);
        Ok(number)
    }

    fn insert(&mut self, key: Key, value: &impl Serialize, what: &str) -> Result<()> {
        if self.get(&key)?.is_some() {
            return Err(StoreError::Conflict(format!("the {what} exists already")));
        }
        self.put(key, value);
        Ok(())
    }

    pub fn replace(&mut self, key: Key, value: &impl Serialize) -> Result<()> {
        self.remove(key.clone())?;
        self.put(key, value);
        Ok(())
    }

    fn remove(&mut self, key: Key) -> Result<()> {
        let chunks = self.chunk_keys(&key)?;
        self.current.extend(chunks.into_iter().chain([key]).map(|key| (key, None)));
        Ok(())
    }

    fn put(&mut self, key: Key, value: &impl Serialize) {
        self.current
            .extend(record::encode(key, value).into_iter().map(|(key, value)| (key, Some(value))));
    }
}

fn ensure(holds: bool, otherwise: &str) -> Result<()> {
    holds.then_some(()).ok_or_else(|| StoreError::Conflict(otherwise.to_owned()))
}
