//! Durable state, behind a trait that speaks the domain.

pub mod backup;
mod chains;
mod cluster;
#[cfg(test)]
pub mod conformance;
mod location;
mod postgres;
#[cfg(any(test, fuzzing))]
pub mod properties;
mod sled;

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use async_trait::async_trait;
use chrono::NaiveDate;
use tokio::sync::mpsc;

pub use self::cluster::*;
pub use self::location::Location;
use self::sled::SledStore;
pub use self::sled::barrier;
use crate::domain::{
    Account, ActorId, Address, Agent, Approval, ApprovalId, ApprovalState, Audience, AuditFilter,
    AuditHead, AuditLine, Bookmark, CallId, Commit, Digest, Epoch, Errand, Event, HistoryEntry,
    Letter, Mark, MarkKind, Message, Meter, Note, NoteId, Notebook, Order, Receipt, Record, RunId,
    RunMail, RunState, RunStatus, Session, SessionId, SessionMail, Setup, Time, ToolOutput,
    UsageLine,
};
use crate::domain::{Firing, FiringId, JobId, Payload, PersonId, Reminder, ReminderId};

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum StoreError {
    /// A precondition did not hold, and nothing was written. Read again and decide again.
    #[error("the store refused a stale commit: {0}")]
    Conflict(String),
    #[error("a stored record is damaged: {0}")]
    Damaged(String),
    /// Nothing works until the store is opened again. A commit that got this may or may not be stored.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
}

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// Turns damage into absence, for a reader that can do without the record.
pub fn unless_damaged<T>(loaded: Result<Option<T>>) -> Result<Option<T>> {
    match loaded {
        Err(damage @ StoreError::Damaged(_)) => {
            tracing::error!("{damage}");
            Ok(None)
        }
        other => other,
    }
}

/// Which part of a list to read. Lists are in the order of creation, unless they say otherwise.
#[derive(Debug, Clone, Copy)]
pub struct Window<Cursor> {
    pub after: Option<Cursor>,
    pub limit: usize,
}

/// A page can be short, even empty, and still have a `next`.
#[derive(Debug, Clone, PartialEq)]
pub struct Page<Item, Cursor> {
    pub items: Vec<Item>,
    pub next: Option<Cursor>,
}

/// A page of a log. An entry is `None` when it is damaged.
pub type LogPage<Entry> = Page<(u64, Option<Entry>), u64>;

#[derive(Debug, Clone, Copy, Default)]
pub struct RunFilter {
    pub session: Option<SessionId>,
    pub state: Option<RunState>,
}

/// The runs that an index lists.
#[derive(Debug, Clone)]
pub enum RunSet {
    All,
    In(RunState),
    OfSession(SessionId),
    /// Those that are not archived.
    ChildrenOf(SessionId),
    Of(PersonId),
}

/// How much a store holds, at one moment.
#[derive(Debug, Clone, PartialEq)]
pub struct Census {
    /// Has every state.
    pub runs: BTreeMap<RunState, u64>,
    pub open_approvals: Backlog,
    pub errands: Backlog,
}

#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub struct Backlog {
    pub count: u64,
    /// Since when the first in line has waited. An errand is as old as the id of its commit
    /// says, so one from a backup has no age.
    pub since: Option<Time>,
}

/// Every read returns only what is durable, so a caller may act on it or acknowledge it.
#[async_trait]
pub trait Store: Send + Sync {
    fn epoch(&self) -> Epoch;

    /// `None` for a store that one process has to itself.
    fn cluster(&self) -> Option<&dyn Cluster> {
        None
    }

    /// Stores all of the commit durably, or none of it.
    async fn commit(&self, commit: Commit) -> Result<()>;

    /// Resolves, with the cause, when the store becomes unavailable.
    async fn failure(&self) -> StoreError;

    /// Lets go of the underlying files or connections. Every later call fails.
    async fn close(&self);

    async fn session(&self, id: SessionId) -> Result<Option<Session>>;
    async fn session_at(&self, address: &Address, audience: Audience) -> Result<Option<SessionId>>;
    /// `None` for a damaged position.
    async fn history(
        &self,
        session: SessionId,
        positions: Range<u32>,
    ) -> Result<Vec<Option<HistoryEntry>>>;
    /// Damage is an error, since files of the same names would otherwise take their place.
    async fn session_agents(&self, session: SessionId) -> Result<Vec<Agent>>;
    async fn session_inbox(&self, session: SessionId) -> Result<Vec<Letter<SessionMail>>>;

    /// From a store with spare copies, a run whose record is damaged comes back as it was created,
    /// in `Phase::Damaged`, or with its outcome if it had one. Either way its owner is still known.
    async fn run(&self, id: RunId) -> Result<Option<RunStatus>>;
    async fn runs(
        &self,
        filter: RunFilter,
        window: Window<RunId>,
    ) -> Result<Page<RunStatus, RunId>>;
    /// Newest first.
    async fn latest_runs(
        &self,
        set: &RunSet,
        window: Window<RunId>,
    ) -> Result<Page<RunStatus, RunId>>;
    /// At any depth, oldest first.
    async fn live_children(&self, session: SessionId) -> Result<Vec<RunStatus>>;
    /// Those, and the ended ones that are not archived.
    async fn listed_children(&self, session: SessionId) -> Result<Vec<RunStatus>>;
    async fn setup(&self, digest: Digest) -> Result<Arc<Setup>>;
    async fn messages(&self, run: RunId, positions: Range<u32>) -> Result<Vec<Message>>;
    async fn output(&self, call: CallId) -> Result<Option<ToolOutput>>;
    async fn run_inbox(&self, run: RunId) -> Result<Vec<Letter<RunMail>>>;

    /// A request whose arguments are damaged comes back without them, and so not intact.
    async fn approval(&self, id: ApprovalId) -> Result<Option<Approval>>;
    async fn approvals(
        &self,
        state: Option<ApprovalState>,
        window: Window<ApprovalId>,
    ) -> Result<Page<Approval, ApprovalId>>;
    async fn prompt_message(&self, approval: ApprovalId, at: &Address) -> Result<Option<String>>;
    /// `None` too when it is damaged.
    async fn bookmark(&self, bookmark: Bookmark) -> Result<Option<String>>;

    /// All that stand. A damaged one is an error, since it may be a pause.
    async fn orders(&self) -> Result<Vec<Order>>;

    async fn events(&self, session: SessionId, window: Window<u64>) -> Result<LogPage<Event>>;
    /// A page takes bounded work. A damaged record is in it if it might have matched.
    async fn audit(&self, filter: &AuditFilter, window: Window<u64>) -> Result<LogPage<AuditLine>>;
    /// The same, newest first.
    async fn latest_audit(
        &self,
        filter: &AuditFilter,
        window: Window<u64>,
    ) -> Result<LogPage<AuditLine>>;
    /// In the order of their chains, less any that is damaged.
    async fn audit_heads(&self) -> Result<Vec<AuditHead>>;
    /// Of the audit records in the window, those that a filter could wrongly pass over.
    async fn audit_unindexed(&self, window: Window<u64>) -> Result<Page<u64, u64>>;
    async fn errands(&self, window: Window<u64>) -> Result<LogPage<Errand>>;
    async fn reminder(&self, id: ReminderId) -> Result<Option<Reminder>>;
    async fn reminders(&self, window: Window<ReminderId>) -> Result<Page<Reminder, ReminderId>>;
    /// The oldest of that person's that are not done, up to the most that one may have.
    async fn reminders_of(&self, creator: &PersonId) -> Result<Vec<Reminder>>;
    async fn note(&self, id: NoteId) -> Result<Option<Note>>;
    async fn notes(&self, window: Window<NoteId>) -> Result<Page<Note, NoteId>>;
    /// Oldest first, without any that is damaged.
    async fn notes_in(&self, book: &Notebook) -> Result<Vec<Note>>;
    async fn firing(&self, id: FiringId) -> Result<Option<Firing>>;
    /// Newest first.
    async fn firings(
        &self,
        job: &JobId,
        window: Window<FiringId>,
    ) -> Result<Page<Firing, FiringId>>;
    async fn payload(&self, firing: FiringId) -> Result<Option<Payload>>;
    async fn receipt(&self, key: Digest) -> Result<Option<Receipt>>;

    /// An account that was never charged, or whose meter is damaged, stands at zero.
    async fn meter(&self, account: Account) -> Result<Meter>;
    /// The lines of these days, earliest day first.
    async fn usage(&self, days: RangeInclusive<NaiveDate>) -> Result<Vec<UsageLine>>;

    /// Running and queued runs, and whoever has mail. Its cost does not grow with the other runs.
    async fn actors_with_work(&self) -> Result<Vec<ActorId>>;

    /// Its cost does not grow with what it counts.
    async fn census(&self) -> Result<Census>;

    /// The oldest marks of a kind, up to that time.
    async fn marks(&self, kind: MarkKind, until: Time, limit: usize) -> Result<Vec<Mark>>;

    /// Sends every record as it was at one moment, while commits go on. Returns how many were too damaged to send.
    async fn export(&self, sink: mpsc::Sender<Vec<Record>>) -> Result<u64>;

    /// Adds exported records, in their order, to a store that is not in use. The audit
    /// gains a record of it.
    async fn restore(&self, records: Vec<Record>) -> Result<()>;
}
