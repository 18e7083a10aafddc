use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ApprovalId, ApprovalState, CallId, CallStatus, Outcome, PersonId, Reason, RunId, SessionId,
    Time,
};

/// Something that a session's followers are told. Events are stored, so a follower can resume.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    pub at: Time,
    pub run: RunId,
    /// For a child: the call that spawned it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spawn_call: Option<CallId>,
    #[serde(flatten)]
    pub kind: EventKind,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type")]
pub enum EventKind {
    #[serde(rename = "run.created")]
    RunCreated {
        requester: PersonId,
        parent: Option<RunId>,
        agent: Option<String>,
        label: Option<String>,
        resumes: Option<RunId>,
        /// The children whose notice opens it.
        notice_of: Vec<RunId>,
        /// It waits until another child of its batch ends.
        held: bool,
        /// Its message is a command, so its output is no model's.
        command: bool,
    },
    #[serde(rename = "run.cancelling")]
    RunCancelling { by: PersonId },
    #[serde(rename = "session.closed")]
    SessionClosed { successor: SessionId },
    /// Words that came with tool calls. A final reply is in `run.ended`.
    #[serde(rename = "run.said")]
    RunSaid { text: String },
    #[serde(rename = "run.compacted")]
    RunCompacted,
    #[serde(rename = "run.parked")]
    RunParked { approvals: Vec<ApprovalId> },
    #[serde(rename = "run.waiting")]
    RunWaiting,
    /// It no longer waits for children.
    #[serde(rename = "run.joined")]
    RunJoined,
    /// Its owner has taken in its outcome.
    #[serde(rename = "run.delivered")]
    RunDelivered,
    #[serde(rename = "run.ended")]
    RunEnded {
        outcome: Outcome,
        reason: Option<Reason>,
        detail: Option<String>,
        output: String,
        footer: Option<String>,
    },
    #[serde(rename = "call.started")]
    CallStarted { call: CallId, tool: String },
    #[serde(rename = "call.ended")]
    CallEnded { call: CallId, tool: String, status: CallStatus },
    /// A yes that leaves the quorum short.
    #[serde(rename = "approval.voted")]
    ApprovalVoted { approval: ApprovalId, by: PersonId },
    #[serde(rename = "approval.still_open")]
    ApprovalStillOpen { approval: ApprovalId },
    #[serde(rename = "approval.settled")]
    ApprovalSettled { approval: ApprovalId, state: ApprovalState, by: Option<PersonId> },
    /// From a job that ran elsewhere.
    #[serde(rename = "job.output")]
    JobOutput { output: String, footer: String },
    #[serde(rename = "post.failed")]
    PostFailed { detail: String },
}
