//! A script that calls tools, and the journal against which it runs again.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::{CallId, CallStatus, Digest, RATIONALE, Time, ToolCall, limits};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExecuteCode {
    /// Python 3.
    pub code: String,
}

impl ExecuteCode {
    pub const NAME: &str = "execute_code";
    /// What a script can call, as far as its run can.
    pub const TOOLS: [&str; 8] = [
        "file_read",
        "file_write",
        "file_edit",
        "file_list",
        "file_search",
        "web_search",
        "web_fetch",
        "shell",
    ];

    pub fn check(&self) -> Result<(), String> {
        match self.code.len() > limits::SCRIPT_CODE {
            true => Err(format!("`code` has at most {} bytes", limits::SCRIPT_CODE)),
            false => Ok(()),
        }
    }
}

/// The call of a batch that is a script under way.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Script {
    /// Its position in the batch.
    pub index: usize,
    /// Where its clock starts.
    pub began: Time,
    /// It began in the sandbox, so it can be run again.
    pub is_sealed: bool,
    /// How many of its calls have their results in the journal.
    pub journalled: u32,
    /// The call that it waits for, which has the batch's last stage.
    pub pending: Option<ToolCall>,
}

/// What a script asks for.
#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct ScriptCall {
    pub tool: String,
    pub arguments: Value,
}

impl ScriptCall {
    pub fn of(call: &ToolCall) -> Self {
        Self { tool: call.tool.clone(), arguments: call.arguments.clone() }
    }

    /// Without the rationale, which a call may have taken from its script.
    pub fn digest(&self) -> Digest {
        let fields = self.arguments.as_object().into_iter().flatten();
        Digest::of(&(&self.tool, Vec::from_iter(fields.filter(|(key, _)| *key != RATIONALE))))
    }
}

/// One call of a script. It is stored as a long output is, so that no round of the model reads it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JournalEntry {
    pub wish: Digest,
    pub status: CallStatus,
    pub text: String,
}

impl JournalEntry {
    /// The name of the output that holds it. `position` counts from 0.
    pub fn key(script: CallId, position: u32) -> CallId {
        let digest = Digest::of(&("journal", script, position));
        Uuid::from_bytes(digest.0.first_chunk().copied().unwrap_or_default()).into()
    }
}
