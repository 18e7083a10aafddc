use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    ApprovalId, Audience, Authority, CallId, CallStatus, Choice, CommitId, Digest, Outcome,
    PersonId, Reason, RunId, SessionId, Time,
};

super::keywords! {
    /// What a policy says of a call, from the most lenient to the strictest.
    Permission { Allow = "allow", Ask = "ask", Deny = "deny" }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AuditRecord {
    pub at: Time,
    pub session: SessionId,
    pub run: RunId,
    pub audience: Audience,
    pub requester: PersonId,
    #[serde(flatten)]
    pub fact: Fact,
}

impl AuditRecord {
    pub fn new(at: Time, run: RunId, authority: &Authority, fact: Fact) -> Self {
        let Authority { session, audience, requester, .. } = authority;
        Self { at, session: *session, run, audience: *audience, requester: requester.clone(), fact }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Fact {
    /// One pass through the gate. An approved call passes twice, the second time with its approval.
    Decision {
        call: CallId,
        tool: String,
        /// Left out past [`super::limits::AUDITED_ARGUMENTS`]; the digest still covers them.
        arguments: Option<Value>,
        digest: Digest,
        effect: Permission,
        rules: Vec<String>,
        policy: Digest,
        approval: Option<ApprovalId>,
    },
    Asked {
        approval: ApprovalId,
        call: CallId,
        tool: String,
    },
    Answer {
        approval: ApprovalId,
        call: CallId,
        tool: String,
        person: PersonId,
        choice: Choice,
        note: Option<String>,
    },
    AnswerRefused {
        approval: ApprovalId,
        person: PersonId,
        choice: Choice,
        why: String,
    },
    Withdrawn {
        approval: ApprovalId,
        why: String,
    },
    CallStarted {
        call: CallId,
        tool: String,
        approval: Option<ApprovalId>,
    },
    CallEnded {
        call: CallId,
        tool: String,
        status: CallStatus,
    },
    /// The run went on from a backup in which it had calls under way.
    Restored,
    CancelRequested {
        person: PersonId,
    },
    RunEnded {
        outcome: Outcome,
        reason: Option<Reason>,
    },
}

/// A record in its place in the log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AuditEntry {
    /// Records that share this were stored together or not at all.
    pub commit: CommitId,
    #[serde(flatten)]
    pub record: AuditRecord,
}
