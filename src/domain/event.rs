use serde::{Deserialize, Serialize};

use super::{
    ApprovalId, ApprovalState, CallId, CallStatus, Outcome, PersonId, Reason, RunId, Time,
};

/// Something that a session's followers are told. Events are stored, so a follower can resume.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub at: Time,
    pub run: RunId,
    #[serde(flatten)]
    pub kind: EventKind,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
pub enum EventKind {
    #[serde(rename = "run.created")]
    RunCreated {
        requester: PersonId,
        parent: Option<RunId>,
        agent: Option<String>,
        notice_of: Option<RunId>,
    },
    /// Words that came with tool calls. A final reply is in `run.ended`.
    #[serde(rename = "run.said")]
    RunSaid { text: String },
    #[serde(rename = "run.compacted")]
    RunCompacted,
    #[serde(rename = "run.parked")]
    RunParked { approvals: Vec<ApprovalId> },
    #[serde(rename = "run.ended")]
    RunEnded { outcome: Outcome, reason: Option<Reason>, detail: Option<String>, output: String },
    #[serde(rename = "call.started")]
    CallStarted { call: CallId, tool: String },
    #[serde(rename = "call.ended")]
    CallEnded { call: CallId, tool: String, status: CallStatus },
    /// A yes that leaves the quorum short.
    #[serde(rename = "approval.voted")]
    ApprovalVoted { approval: ApprovalId, by: PersonId },
    #[serde(rename = "approval.reminder")]
    ApprovalReminder { approval: ApprovalId },
    #[serde(rename = "approval.settled")]
    ApprovalSettled { approval: ApprovalId, state: ApprovalState, by: Option<PersonId> },
    #[serde(rename = "delivery.failed")]
    DeliveryFailed { cause: String },
}
