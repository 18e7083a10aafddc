use std::fmt;

use serde::{Deserialize, Serialize};

use super::{ApprovalId, Authority, Digest, PersonId, RunId, Time, ToolCall};

/// A stored request for consent to one call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub id: ApprovalId,
    pub run: RunId,
    pub agent: Option<String>,
    pub authority: Authority,
    pub call: ToolCall,
    pub digest: Digest,
    pub created_at: Time,
    pub settlement: Option<Settlement>,
    /// It was open in a backup that has been restored, and may have been approved and run since.
    pub may_have_run: bool,
}

impl Approval {
    pub fn state(&self) -> ApprovalState {
        self.settlement.as_ref().map_or(ApprovalState::Open, Settlement::state)
    }

    /// False when the stored call is no longer the one that was asked about.
    pub fn is_intact(&self) -> bool {
        self.call.digest() == self.digest
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Settlement {
    Answered(Answer),
    Withdrawn { at: Time, why: String },
}

impl Settlement {
    pub fn state(&self) -> ApprovalState {
        match self {
            Self::Answered(Answer { choice: Choice::Once, .. }) => ApprovalState::Approved,
            Self::Answered(Answer { choice: Choice::Deny, .. }) => ApprovalState::Denied,
            Self::Withdrawn { .. } => ApprovalState::Withdrawn,
        }
    }
}

impl fmt::Display for Settlement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Answered(answer) => write!(f, "{} by {}", self.state(), answer.by),
            Self::Withdrawn { why, .. } => write!(f, "withdrawn ({why})"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub at: Time,
    pub by: PersonId,
    pub choice: Choice,
    pub note: Option<String>,
}

super::keywords! {
    Choice { Once = "once", Deny = "deny" }
}

super::keywords! {
    ApprovalState { Open = "open", Approved = "approved", Denied = "denied", Withdrawn = "withdrawn" }
}
