use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    Account, ActorId, Address, Agent, Answer, Approval, ApprovalId, AuditRecord, Bookmark,
    CallStatus, CommitId, Digest, Epoch, Errand, Event, Firing, FiringId, FiringUpdate,
    HistoryEntry, Mark, Marked, Message, Meter, Note, NoteId, Order, OrderKey, Payload, Reminder,
    ReminderId, Run, RunId, RunMail, Session, SessionId, SessionMail, Settlement, Setup, Time,
    ToolOutput, UsageLine,
};

/// Changes that are stored together or not at all.
#[derive(Debug, Clone)]
pub struct Commit {
    pub id: CommitId,
    pub epoch: Epoch,
    pub changes: Vec<Change>,
}

/// One write, with the precondition that a store checks for it.
#[derive(Debug, Clone, PartialEq)]
pub enum Change {
    /// Needs the stored revision to be one less; none counts as 0. A new session also needs
    /// its address and audience to be free. One that has a successor frees them.
    Session(Session),
    /// Needs the stored revision to be one less; none counts as 0.
    Run(Box<Run>),
    Setup(Digest, Arc<Setup>),
    /// The definitions that were passed with a session, and are forgotten with it.
    Agents(SessionId, Vec<Agent>),
    /// Needs the run to be neither ending nor ended. It writes nothing.
    GoesOn(RunId),
    /// Needs the inbox to be empty. It writes nothing.
    NoMail(ActorId),
    /// Counts children in the account of their tree. Needs the sum to stay within `most`.
    Enrol {
        root: RunId,
        children: u32,
        most: u32,
    },
    /// Needs the position to be free.
    Message {
        run: RunId,
        position: u32,
        message: Message,
    },
    /// Needs the position to be free.
    History {
        session: SessionId,
        position: u32,
        entry: HistoryEntry,
    },
    /// Is forgotten with its run.
    Output(ToolOutput),
    /// Needs the id to be new.
    Ask(Box<Approval>),
    /// Needs the approval to be open, with this many votes.
    Vote {
        approval: ApprovalId,
        position: usize,
        answer: Answer,
    },
    /// Needs the approval to be open.
    Settle(ApprovalId, Settlement),
    /// Notes how an approved call went. Is dropped if the approval cannot be read.
    CallWent(ApprovalId, CallStatus),
    Stand(Order),
    /// Needs the order to stand.
    Lift(OrderKey),
    /// Needs the grant to stand, and to be live at that time.
    UseGrant(OrderKey, Time),
    /// Needs that no pause stands. It writes nothing.
    Unpaused,
    /// Is dropped if the run has been forgotten.
    MailRun(RunId, RunMail),
    /// A job's output needs the session to be there.
    MailSession(SessionId, SessionMail),
    /// Needs the letter to be in the inbox.
    Consume {
        inbox: ActorId,
        sequence: u64,
    },
    /// Is merged into the account's meter.
    Charge(Account, Meter),
    /// Budgets count from where the account's meter stands at this commit.
    Excuse(Account),
    /// Is merged into the line with the same heading.
    Usage(UsageLine),
    Audit(AuditRecord),
    Event(SessionId, Event),
    Errand(Errand),
    ErrandDone(u64),
    /// Remembers the chat message that shows a prompt.
    PromptPosted {
        approval: ApprovalId,
        address: Address,
        message: String,
    },
    /// Is dropped if it is of a session that has been forgotten.
    Bookmark(Bookmark, String),
    /// Needs the key to be unused.
    Receipt(Receipt),
    /// Needs the stored revision to be one less; none counts as 0.
    Reminder(Box<Reminder>),
    /// Needs the approval to be open. When it is settled, the reminder gets a mark for that time.
    Hold(ApprovalId, ReminderId),
    Firing(Box<Firing>),
    /// Is forgotten with its firing.
    Payload(FiringId, Payload),
    /// Is dropped if the firing cannot be read.
    FiringUpdate(FiringId, Box<FiringUpdate>),
    Note(Box<Note>),
    /// Needs the note to be there.
    ForgetNote(NoteId),
    Mark(Mark),
    Unmark(Mark),
    /// Needs the mark to be there. It writes nothing.
    StillMarked(Mark),
    /// Removes a session with its runs, orders and candidate notes. Needs this revision, every run to have ended,
    /// and no mail to wait.
    ForgetSession {
        id: SessionId,
        revision: u64,
    },
    /// Needs the run to have ended, and no mail to wait.
    ForgetRun(RunId),
    ForgetReceipt(Digest),
    /// Needs this revision. Its firings stay.
    ForgetReminder {
        id: ReminderId,
        revision: u64,
    },
    ForgetFiring(FiringId),
}

/// Proof that a request was carried out, by which its repeat is recognised.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub claim: Claim,
    /// The id of what the request made or changed.
    pub subject: Uuid,
}

/// A request's own name for itself, and what it asked.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub key: Digest,
    pub request: Digest,
}

impl Claim {
    pub fn receipt(self, subject: Uuid, now: Time) -> [Change; 2] {
        [
            Change::Receipt(Receipt { claim: self, subject }),
            Change::Mark(Mark { since: now, subject: Marked::Receipt(self.key) }),
        ]
    }
}
