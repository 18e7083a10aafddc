use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::domain::{
    ApprovalId, Audience, Authority, CallId, CallStatus, Choice, CommitId, Digest, FiringId, Grant,
    GrantId, JobId, Origin, Outcome, Permission, PersonId, Reason, Recipient, ReminderAction,
    ReminderId, RunId, SessionId, Time, Worktree,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AuditRecord {
    pub at: Time,
    pub session: Option<SessionId>,
    pub run: Option<RunId>,
    pub audience: Option<Audience>,
    pub requester: Option<PersonId>,
    #[serde(flatten)]
    pub fact: Fact,
}

impl AuditRecord {
    pub fn new(at: Time, run: RunId, authority: &Authority, fact: Fact) -> Self {
        Self {
            session: Some(authority.session),
            run: Some(run),
            requester: Some(authority.requester.clone()),
            ..Self::outside_runs(at, Some(authority.audience), fact)
        }
    }

    pub fn outside_runs(at: Time, audience: Option<Audience>, fact: Fact) -> Self {
        Self { at, session: None, run: None, audience, requester: None, fact }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Fact {
    /// One pass through the gate. An approved call passes twice, the second time with its approval.
    Decision {
        call: CallId,
        tool: String,
        /// Left out past the limit `AUDITED_ARGUMENTS`; the digest still covers them.
        arguments: Option<Value>,
        digest: Digest,
        effect: Permission,
        rules: Vec<String>,
        policy: Digest,
        approval: Option<ApprovalId>,
        /// Those that stood in for a person's answer.
        grants: Vec<GrantId>,
        agent: Option<String>,
        depth: u8,
        origin: Origin,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        worktree: Option<Box<Worktree>>,
        /// The call of `execute_code` that made it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        script: Option<CallId>,
    },
    ApprovalOpened {
        approval: ApprovalId,
        call: CallId,
        tool: String,
        /// Whose yes it needs, in words.
        approvers: String,
        /// For leave to go on: the budget that is used up.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        budget: Option<String>,
    },
    ApprovalAnswered {
        approval: ApprovalId,
        call: CallId,
        tool: String,
        person: PersonId,
        choice: Choice,
        note: Option<String>,
        /// False for a yes that leaves a quorum short.
        settles: bool,
    },
    AnswerRefused {
        approval: ApprovalId,
        person: PersonId,
        choice: Choice,
        why: String,
    },
    ApprovalWithdrawn {
        approval: ApprovalId,
        why: String,
    },
    ApprovalExpired {
        approval: ApprovalId,
        call: CallId,
        tool: String,
    },
    CallStarted {
        call: CallId,
        tool: String,
        approval: Option<ApprovalId>,
        /// What rules lent it, in words.
        lent: Vec<String>,
    },
    CallEnded {
        call: CallId,
        tool: String,
        status: CallStatus,
    },
    /// The run went on from a backup in which it had calls under way.
    RunRestored,
    CancelRequested {
        person: PersonId,
    },
    RunEnded {
        outcome: Outcome,
        reason: Option<Reason>,
    },
    GrantGiven {
        grant: Box<Grant>,
    },
    GrantRevoked {
        grant: Box<Grant>,
        person: PersonId,
    },
    /// This version of the audience's policy file came into force.
    PolicyAdopted {
        policy: Digest,
        text: String,
    },
    ServicePaused {
        person: PersonId,
        note: Option<String>,
    },
    ServiceResumed {
        person: PersonId,
    },
    ReminderCreated {
        reminder: ReminderId,
        person: PersonId,
        schedule: String,
        prompt: String,
        check: Option<String>,
        deliver: Recipient,
    },
    ReminderChanged {
        reminder: ReminderId,
        action: ReminderAction,
        /// `None` if the service paused it.
        person: Option<PersonId>,
        why: Option<String>,
    },
    /// Outside any run.
    NoteForgotten {
        note: crate::domain::NoteId,
        person: PersonId,
    },
    /// A job began the run.
    JobFired {
        job: JobId,
        firing: FiringId,
        due_at: Option<Time>,
        delivery_id: Option<String>,
        /// Who set it off by hand.
        person: Option<PersonId>,
    },
    /// The records before this one came from a backup, whose head named that key.
    Imported {
        previous_key: crate::domain::KeyId,
    },
    /// The store was opened with a head that the key does not vouch for.
    ChainBroken {
        cause: crate::domain::Breach,
        previous_key: Option<crate::domain::KeyId>,
    },
}

/// A record in its place in the log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AuditEntry {
    /// Records that share this were stored together or not at all.
    pub commit: CommitId,
    #[serde(flatten)]
    pub record: AuditRecord,
}
