use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Account, Address, Agent, Approval, ApprovalId, AuditHead, AuditLine, Change, Digest, Errand,
    Event, Firing, FiringId, HistoryEntry, Mark, Message, Meter, Note, Order, Payload, Receipt,
    Reminder, Run, RunId, RunMail, Session, SessionId, SessionMail, Setup, ToolOutput, UsageLine,
};

/// One stored thing, in a form that is the same for every store. A snapshot has a run
/// before its mail, and each inbox and log in its order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    Session(Session),
    Agents(SessionId, Vec<Agent>),
    History {
        session: SessionId,
        position: u32,
        entry: HistoryEntry,
    },
    Setup(Digest, Arc<Setup>),
    Run(Box<Run>),
    Message {
        run: RunId,
        position: u32,
        message: Message,
    },
    Output(ToolOutput),
    Approval(Box<Approval>),
    PromptPosted {
        approval: ApprovalId,
        address: Address,
        message: String,
    },
    Order(Order),
    RunMail(RunId, RunMail),
    SessionMail(SessionId, SessionMail),
    Event {
        session: SessionId,
        id: u64,
        event: Event,
    },
    Audit(AuditLine),
    /// Follows the last audit record of its chain.
    AuditHead(AuditHead),
    Errand(Errand),
    Receipt(Receipt),
    Mark(Mark),
    Meter(Account, Meter),
    Usage(UsageLine),
    Reminder(Box<Reminder>),
    Firing(Box<Firing>),
    Payload(FiringId, Payload),
    Note(Box<Note>),
}

impl Record {
    /// The ordinary change that stores it. `None` for a record that keeps a revision or a number of its own.
    pub fn into_change(self) -> Option<Change> {
        Some(match self {
            Self::History { session, position, entry } => {
                Change::History { session, position, entry }
            }
            Self::Setup(digest, setup) => Change::Setup(digest, setup),
            Self::Message { run, position, message } => Change::Message { run, position, message },
            Self::Agents(session, agents) => Change::Agents(session, agents),
            Self::Output(output) => Change::Output(output),
            Self::Approval(approval) => Change::Ask(approval),
            Self::PromptPosted { approval, address, message } => {
                Change::PromptPosted { approval, address, message }
            }
            Self::Order(order) => Change::Stand(order),
            Self::RunMail(run, mail) => Change::MailRun(run, mail),
            Self::SessionMail(session, mail) => Change::MailSession(session, mail),
            Self::Errand(errand) => Change::Errand(errand),
            Self::Receipt(receipt) => Change::Receipt(receipt),
            Self::Mark(mark) => Change::Mark(mark),
            Self::Meter(account, meter) => Change::Charge(account, meter),
            Self::Usage(line) => Change::Usage(line),
            Self::Note(note) => Change::Note(note),
            Self::Firing(firing) => Change::Firing(firing),
            Self::Payload(firing, payload) => Change::Payload(firing, payload),
            Self::Session(_)
            | Self::Reminder(_)
            | Self::Run(_)
            | Self::Event { .. }
            | Self::Audit(_)
            | Self::AuditHead(_) => {
                return None;
            }
        })
    }
}
