//! What a run wants of a model, in no provider's terms.

use serde::{Deserialize, Serialize};

use super::{Failure, Reply, Span, Spend};

super::keywords! {
    /// How hard a model thinks before it replies.
    Thinking { Off = "off", Low = "low", Medium = "medium", High = "high" }
}

/// What a run was given at its start, and keeps. Where it is silent the config decides.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    /// `main`, `compaction` or `<provider>/<model>`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thinking: Option<Thinking>,
    /// How long a model may take over its first token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_token: Option<Span>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_turns: Option<u32>,
    /// How long the run may be at work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
}

impl Plan {
    pub const MAIN: &str = "main";
    pub const COMPACTION: &str = "compaction";

    pub fn or(&self, other: &Self) -> Self {
        Self {
            model: self.model.clone().or_else(|| other.model.clone()),
            thinking: self.thinking.or(other.thinking),
            first_token: self.first_token.or(other.first_token),
            max_turns: self.max_turns.or(other.max_turns),
            timeout: self.timeout.or(other.timeout),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Purpose {
    Reply,
    /// A summary, to compact a conversation.
    Summary,
}

/// All that decides which model is called, and how.
#[derive(Debug, Clone, Copy)]
pub struct Casting<'a> {
    /// `None` for a turn.
    pub agent: Option<&'a str>,
    pub plan: &'a Plan,
    pub purpose: Purpose,
}

/// The end of one call to a model, after its retries and fallbacks.
#[derive(Debug)]
pub struct Attempt {
    pub reply: Result<Reply, Failure>,
    /// One for each request that used tokens, the failed ones too.
    pub spent: Vec<Spend>,
}
