//! A reply as it comes from a provider, and how it becomes one that can be stored.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::error::model_error;
use crate::domain::{Context, Digest, Failure, ModelName, Reply, ToolCall, Usage, limits};

/// The key of [`Reply::extra`] that holds the slots.
pub const LAYOUT: &str = "layout";

#[derive(Debug, Default, PartialEq)]
pub struct Completion {
    pub text: String,
    pub calls: Vec<RawCall>,
    pub stop: Stop,
    /// For protocols whose reply is a list of parts.
    pub layout: Vec<Slot>,
    /// For those whose reply is one message: its fields that go back with it.
    pub fields: Map<String, Value>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub enum Stop {
    #[default]
    Finished,
    /// At the output limit.
    Truncated,
    /// The provider goes on when it is sent the reply so far.
    Paused,
}

#[derive(Debug, Default, PartialEq)]
pub struct RawCall {
    pub id: String,
    pub tool: String,
    pub arguments: String,
    pub extra: Map<String, Value>,
}

/// The place of one part in a reply. Text and calls are stored once, in the reply itself,
/// where secrets are taken out of them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Slot {
    /// Such as thinking. It goes back untouched.
    Opaque(Value),
    Text {
        bytes: usize,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        phase: Option<String>,
    },
    Call,
}

pub struct Answer {
    pub completion: Completion,
    pub prefix: Digest,
}

impl Completion {
    pub fn push_text(&mut self, text: &str, phase: Option<String>) {
        self.text.push_str(text);
        self.layout.push(Slot::Text { bytes: text.len(), phase });
    }

    pub fn push_call(&mut self, call: RawCall) {
        self.calls.push(call);
        self.layout.push(Slot::Call);
    }

    pub fn followed_by(mut self, more: Self) -> Self {
        self.text.push_str(&more.text);
        self.calls.extend(more.calls);
        self.layout.extend(more.layout);
        self.fields.extend(more.fields);
        Self { stop: more.stop, ..self }
    }
}

impl Answer {
    pub fn into_reply(
        self,
        model: ModelName,
        usage: Usage,
        context: &Context,
    ) -> Result<Reply, Failure> {
        let Completion { text, calls, stop, layout, mut fields } = self.completion;
        let (count, most) = (calls.len(), limits::CALLS_PER_REPLY);
        if count > most {
            return Err(model_error(format!("the reply has {count} calls; the limit is {most}")));
        }
        let calls = calls.into_iter().map(|call| ToolCall {
            id: Uuid::now_v7().into(),
            tool: call.tool,
            arguments: arguments(call.arguments),
            provider_id: call.id,
            extra: storable(call.extra),
        });
        let truncated = stop == Stop::Truncated;
        let is_plain = |slot: &Slot| matches!(slot, Slot::Call | Slot::Text { phase: None, .. });
        // Thinking that was cut off has no signature, and would be refused.
        if !truncated && !layout.iter().all(is_plain) {
            fields.insert(LAYOUT.into(), json!(layout));
        }
        Ok(Reply {
            text,
            calls: calls.collect(),
            truncated,
            usage,
            context_size: context.size(),
            window: None,
            model,
            prefix: self.prefix,
            extra: storable(fields),
        })
    }
}

/// What is not a usable object stays text, which the gate hands back as bad arguments.
pub fn arguments(text: String) -> Value {
    match serde_json::from_str(&text) {
        Ok(object @ Value::Object(_)) if is_shallow(&object, limits::ARGUMENT_DEPTH) => object,
        _ if text.trim().is_empty() => Value::Object(Map::new()),
        _ => Value::String(text),
    }
}

fn storable(mut extra: Map<String, Value>) -> Map<String, Value> {
    extra.retain(|_, value| is_shallow(value, limits::ARGUMENT_DEPTH));
    extra
}

/// A value near the JSON parser's own depth limit could be stored but never read back.
fn is_shallow(value: &Value, depth: usize) -> bool {
    match value {
        Value::Array(items) => depth > 0 && items.iter().all(|item| is_shallow(item, depth - 1)),
        Value::Object(fields) => {
            depth > 0 && fields.values().all(|field| is_shallow(field, depth - 1))
        }
        _ => true,
    }
}
