use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Approval, ApprovalId, AuditEntry, Digest, Errand, Event, HistoryEntry, Mark, Message, Receipt,
    Run, RunId, RunMail, Session, SessionId, SessionMail, Setup,
};

/// One stored thing, in a form that is the same for every store. A snapshot has a run
/// before its mail, and each inbox and log in its order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    Session(Session),
    History { session: SessionId, position: u32, entry: HistoryEntry },
    Setup(Digest, Arc<Setup>),
    Run(Box<Run>),
    Message { run: RunId, position: u32, message: Message },
    Approval(Box<Approval>),
    PromptPosted { approval: ApprovalId, message: String },
    RunMail(RunId, RunMail),
    SessionMail(SessionId, SessionMail),
    Event { session: SessionId, id: u64, event: Event },
    Audit { sequence: u64, entry: AuditEntry },
    Errand(Errand),
    Receipt(Receipt),
    Mark(Mark),
}
