use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{CallId, Digest, PersonId, ToolCall, ToolResult, ToolSpec, to_json};

/// The system prompt and tools that a run began with, and keeps.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Setup {
    pub system: String,
    pub tools: Vec<Arc<ToolSpec>>,
}

impl Setup {
    pub fn offers(&self, tool: &str) -> bool {
        self.tools.iter().any(|spec| spec.name == tool)
    }
}

/// One entry of a run's transcript, which only ever grows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// What the run is about: a person's words, a child's brief or a notice.
    Opening {
        text: String,
        /// Set when another person spoke before.
        speaker: Option<PersonId>,
    },
    Reply(Reply),
    Result {
        call: CallId,
        result: ToolResult,
    },
    /// Where a resumed turn reads these positions of the session's history.
    Meanwhile(Range<u32>),
}

impl Message {
    pub fn opening(text: impl Into<String>) -> Self {
        Self::Opening { text: text.into(), speaker: None }
    }

    /// About how many bytes it adds to what a model is shown.
    pub fn size(&self) -> usize {
        match self {
            Self::Opening { text, .. } => text.len(),
            Self::Result { result, .. } => result.text.len(),
            Self::Reply(reply) => to_json(reply).len(),
            Self::Meanwhile(_) => 0,
        }
    }
}

/// A model's reply, stored whole.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<ToolCall>,
    /// It stopped at the output limit.
    pub truncated: bool,
    pub usage: Usage,
    pub model: ModelName,
    /// Hash of all that preceded it. Some providers refuse replayed thinking once that changes.
    pub prefix: Digest,
    /// Fields that the provider wants back, such as reasoning.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub extra: Map<String, Value>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelName {
    pub name: String,
    /// A script is labelled as one wherever its words are shown.
    pub scripted: bool,
}

impl ModelName {
    pub const TOUR: &str = "script (built-in tour)";
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl Usage {
    pub fn add(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
    }
}

/// One entry of what a model is shown. A call and its result are one value, so nothing can part them.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub enum Shown {
    User(String),
    /// A line from the runtime.
    Note(String),
    /// `results` has one entry for each of the reply's calls, in their order.
    Exchange {
        reply: Reply,
        results: Vec<ToolResult>,
    },
}

/// All that a model is given for one reply.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Context {
    pub setup: Arc<Setup>,
    pub entries: Vec<Shown>,
}
