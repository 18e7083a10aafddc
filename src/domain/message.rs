use std::ops::Range;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    CallId, Digest, Mode, PersonId, Recall, Recap, ToolCall, ToolInfo, ToolResult, ToolSpec, Usage,
    to_json,
};

/// The system prompt, tools and narrowing that a run began with, and keeps.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Setup {
    pub system: String,
    pub tools: Vec<Arc<ToolSpec>>,
    pub mode: Mode,
    /// Whom it may spawn; `None` is anyone.
    pub allow_agents: Option<Vec<String>>,
    /// Tools that it has, and that a model is shown only once it has loaded them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deferred: Vec<String>,
    /// `None` for a turn reads all notes within its reach.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recall: Option<Recall>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub emits_findings: bool,
}

impl Setup {
    pub fn offers(&self, tool: &str) -> bool {
        self.names().any(|name| name == tool)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tools.iter().map(|spec| &spec.name).chain(&self.deferred).map(String::as_str)
    }

    /// As a model sees it, with the tools that its run has loaded.
    pub fn with_loaded(self: Arc<Self>, loaded: &[String], tools: &[ToolInfo]) -> Arc<Self> {
        if loaded.is_empty() {
            return self;
        }
        let mut setup = Arc::unwrap_or_clone(self);
        let find = |name: &String| tools.iter().find(|it| it.spec.name == *name);
        setup.tools.extend(loaded.iter().filter_map(find).map(|it| it.spec.clone()));
        Arc::new(setup)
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
    Meanwhile {
        /// For what was said meanwhile and has been compacted.
        recap: Option<Recap>,
        history: Range<u32>,
    },
    /// What a child is told later on: steering, or the notice of a child of its own.
    Heard(String),
    /// The conversation that a forked or resumed child goes on from. It is shown before the opening.
    Inherited(Vec<Shown>),
    /// A line from the runtime.
    Note(String),
    /// It is shown in place of what it stands for, and not at its own position.
    Summary(String),
}

impl Message {
    pub fn opening(text: impl Into<String>) -> Self {
        Self::Opening { text: text.into(), speaker: None }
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
    /// The [`Context::size`] of what it answers. With its usage, that tells how dense the text is.
    pub context_size: u64,
    /// That of the model which reads its results, in tokens.
    pub window: Option<u64>,
    pub model: ModelName,
    /// Hash of all that preceded it. Some providers refuse replayed thinking once that changes.
    pub prefix: Digest,
    /// Fields that the provider wants back, such as reasoning.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub extra: Map<String, Value>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ModelName {
    pub name: String,
    /// A script is labelled as one wherever its words are shown.
    pub scripted: bool,
}

impl ModelName {
    pub const TOUR: &str = "script (built-in tour)";
    /// The author of the reply in which a job calls its check command.
    pub const CHECK: &str = "check";
}

/// One entry of what a model is shown. A call and its result are one value, so nothing can part them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "most entries are exchanges")]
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
    pub entries: Vec<Arc<Shown>>,
    /// Replies to the first user message that a summary now stands for. A script counts them.
    pub hidden_replies: u32,
}

impl Shown {
    /// About how many bytes it adds to a request.
    pub fn size(&self) -> u64 {
        /// A role and the marks around a message.
        const FRAME: usize = 16;
        let bytes = match self {
            Self::User(text) | Self::Note(text) => text.len(),
            Self::Exchange { reply, results } => {
                let calls = reply.calls.iter().map(|it| it.tool.len() + json_size(&it.arguments));
                let results = results.iter().map(|it| it.text.len() + 2 * FRAME);
                let extra =
                    if reply.extra.is_empty() { "{}".len() } else { json_size(&reply.extra) };
                reply.text.len() + extra + calls.chain(results).sum::<usize>()
            }
        };
        (bytes + FRAME) as u64
    }
}

impl Setup {
    pub fn size(&self) -> u64 {
        let tool = |it: &Arc<ToolSpec>| it.name.len() + it.description.len() + it.parameters.len();
        (self.system.len() + self.tools.iter().map(tool).sum::<usize>()) as u64
    }
}

impl Context {
    /// About how many bytes a request for it has.
    pub fn size(&self) -> u64 {
        self.setup.size() + self.entries.iter().map(|it| it.size()).sum::<u64>()
    }
}

fn json_size(value: &impl Serialize) -> usize {
    to_json(value).len()
}
