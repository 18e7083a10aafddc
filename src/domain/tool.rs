use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{CallId, Digest, RunId, SessionId};

/// The argument in which a model tells approvers and the audit why it makes a call.
pub const RATIONALE: &str = "_rationale";

pub const MCP_PREFIX: &str = "mcp__";

/// The server's name in `mcp__<server>__<tool>`.
pub fn mcp_server_of(tool: &str) -> Option<&str> {
    Some(tool.strip_prefix(MCP_PREFIX)?.split_once("__")?.0)
}

/// A tool as a model sees it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema, kept as text because only a provider looks inside.
    pub parameters: String,
}

/// What the gate needs to know about a tool.
#[derive(Clone)]
pub struct ToolInfo {
    pub spec: Arc<ToolSpec>,
    pub kind: ToolKind,
    pub subject: Subject,
    /// Finds bad arguments before anyone is asked to approve them.
    pub check: fn(&ToolCall) -> Result<(), String>,
    /// For a tool that changes a file: the change, given the file's text.
    pub rewrite: fn(&ToolCall, &str) -> Option<Rewrite>,
    /// Of all that an MCP server says of its tool. Consent is to one version.
    pub version: Option<Digest>,
}

/// What a policy can see inside a tool's arguments.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Opaque,
    /// A shell line in `command`.
    Command,
    /// A file or folder in `path`.
    Path(Access),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

pub enum Rewrite {
    Append(String),
    Replace(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ToolKind {
    /// May run again after a crash.
    ReadOnly,
    /// Runs at most once.
    SideEffects,
    /// Carried out by the run machine, in the commit that stores its result, so it may
    /// be begun again after a crash.
    Internal,
    /// Internal, and about children.
    Delegation,
    /// Internal, and changes reminders.
    Scheduling,
    /// It can do nothing but make calls, each of which passes the gate, so it may run again.
    Script,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: CallId,
    pub tool: String,
    /// An object, or the raw text as a string when the model sent something else.
    pub arguments: Value,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub provider_id: String,
    /// Fields that the provider wants back, such as a thought signature.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub extra: Map<String, Value>,
}

impl ToolCall {
    /// What a person consents to.
    pub fn digest(&self) -> Digest {
        Digest::of(&(self.id, &self.tool, &self.arguments))
    }

    /// The arguments less the rationale, as the tool's own type.
    pub fn parse<Arguments: serde::de::DeserializeOwned>(&self) -> Result<Arguments, String> {
        let fields = self.arguments.as_object().ok_or("they are not a valid JSON object")?;
        let own = fields.iter().filter(|(key, _)| *key != RATIONALE);
        let fields = serde::de::value::MapDeserializer::new(own.map(|(k, v)| (k.as_str(), v)));
        Arguments::deserialize(fields).map_err(|error| error.to_string())
    }
}

pub fn rationale(arguments: &Value) -> Option<&str> {
    arguments.get(RATIONALE)?.as_str().filter(|reason| !reason.trim().is_empty())
}

super::keywords! {
    CallStatus {
        Ok = "ok",
        Error = "error",
        Denied = "denied",
        /// Nobody answered its request in time.
        Expired = "expired",
        /// It was started, and nobody knows how far it got.
        Uncertain = "uncertain",
        /// The run ended first, or the call was cut off or a needless repeat.
        NotRun = "not_run",
    }
}

impl CallStatus {
    /// For those who were asked about the call.
    pub fn explain(self) -> &'static str {
        match self {
            Self::Ok => "The call ran and succeeded.",
            Self::Error => "The call ran and failed.",
            Self::Denied => "The call did not run: the policy denies it now.",
            Self::Expired => "The call did not run: nobody answered in time.",
            Self::Uncertain => "The call was interrupted, and may have taken effect.",
            Self::NotRun => "The call did not run on this approval.",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub status: CallStatus,
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed_file: Option<String>,
}

impl ToolResult {
    pub fn new(status: CallStatus, text: impl Into<String>) -> Self {
        Self { status, text: text.into(), changed_file: None }
    }

    pub fn ok(text: impl Into<String>) -> Self {
        Self::new(CallStatus::Ok, text)
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self::new(CallStatus::Error, text)
    }
}

/// The whole text of a result that is shown cut. It is stored apart, so that no round reads it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolOutput {
    pub call: CallId,
    pub run: RunId,
    pub session: SessionId,
    pub text: String,
}
