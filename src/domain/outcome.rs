use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Time;

super::keywords! {
    Outcome { Completed = "completed", Partial = "partial", Failed = "failed" }
}

super::keywords! {
    /// Why a run ended without a final reply.
    Reason {
        ToolCycleStopped = "tool_cycle_stopped",
        MaxTurns = "max_turns",
        BudgetExhausted = "budget_exhausted",
        RunTimeout = "run_timeout",
        OutputTruncated = "output_truncated",
        FirstTokenTimeout = "first_token_timeout",
        StreamSilenceTimeout = "stream_silence_timeout",
        NoSubstantiveOutputTimeout = "no_substantive_output_timeout",
        ThinkingOnlyTimeout = "thinking_only_timeout",
        ModelError = "model_error",
        EmptyReply = "empty_reply",
        ContextOverflow = "context_overflow",
        GaveUp = "gave_up",
        CheckFailed = "check_failed",
        Cancelled = "cancelled",
        OwnerRestarted = "owner_restarted",
        ParkTooLarge = "park_too_large",
        ParkDamaged = "park_damaged",
    }
}

impl Outcome {
    /// What the run did, for people.
    pub fn verb(self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::Partial => "stopped early",
            Self::Failed => "failed",
        }
    }
}

impl Reason {
    pub fn outcome(self) -> Outcome {
        match self {
            Self::ToolCycleStopped | Self::MaxTurns | Self::BudgetExhausted | Self::RunTimeout => {
                Outcome::Partial
            }
            _ => Outcome::Failed,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub reason: Reason,
    /// The cause, for people.
    pub detail: String,
}

impl Failure {
    pub fn new(reason: Reason, detail: impl Into<String>) -> Self {
        Self { reason, detail: detail.into() }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.reason, self.detail)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub at: Time,
    pub failure: Option<Failure>,
    pub output: String,
    /// The runtime's lines on the children whose notice the turn answers.
    pub footer: Option<String>,
}

impl Ending {
    /// Follows from why the run ended, so no model can set it.
    pub fn outcome(&self) -> Outcome {
        self.reason().map_or(Outcome::Completed, Reason::outcome)
    }

    pub fn reason(&self) -> Option<Reason> {
        self.failure.as_ref().map(|failure| failure.reason)
    }
}

/// What `completed` must not hide.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    pub denied_calls: u32,
    pub expired_calls: u32,
    pub uncertain_calls: u32,
    pub failed_children: u32,
}

impl Tally {
    pub fn plus(self, other: Self) -> Self {
        Self {
            denied_calls: self.denied_calls.saturating_add(other.denied_calls),
            expired_calls: self.expired_calls.saturating_add(other.expired_calls),
            uncertain_calls: self.uncertain_calls.saturating_add(other.uncertain_calls),
            failed_children: self.failed_children.saturating_add(other.failed_children),
        }
    }

    /// Those that are not zero.
    pub fn counts(self) -> impl Iterator<Item = (&'static str, u32)> {
        let all = [
            ("Denied calls", self.denied_calls),
            ("Expired calls", self.expired_calls),
            ("Uncertain calls", self.uncertain_calls),
            ("Failed children", self.failed_children),
        ];
        all.into_iter().filter(|(_, count)| *count > 0)
    }
}
