use std::collections::HashSet;

use serde_json::{Map, Value, json};

use crate::config::OpenAiConfig;
use crate::domain::{Context, Reply, Shown, ToolCall, ToolResult};

pub fn body(config: &OpenAiConfig, context: &Context) -> Value {
    let mut messages = vec![json!({"role": "system", "content": context.setup.system})];
    let mut used_ids = HashSet::new();
    for entry in &context.entries {
        match entry {
            Shown::User(text) | Shown::Note(text) => {
                messages.push(json!({"role": "user", "content": text}))
            }
            Shown::Exchange { reply, results } => {
                messages.extend(exchange(reply, results, &mut used_ids))
            }
        }
    }
    let tools = context.setup.tools.iter().map(|tool| {
        let parameters: Value = serde_json::from_str(&tool.parameters).unwrap_or_default();
        json!({"type": "function", "function": {"name": tool.name, "description": tool.description, "parameters": parameters}})
    });
    let mut optional = Map::new();
    // An empty list is refused.
    if !context.setup.tools.is_empty() {
        optional.insert("tools".into(), tools.collect());
    }
    optional.extend(config.max_tokens.map(|(field, cap)| (field.to_string(), cap.into())));
    let required = json!({"model": config.model, "messages": messages, "stream": true, "stream_options": {"include_usage": true}});
    merged(optional, required)
}

fn exchange(reply: &Reply, results: &[ToolResult], used_ids: &mut HashSet<String>) -> Vec<Value> {
    let ids: Vec<_> = reply.calls.iter().map(|call| wire_id(call, used_ids)).collect();
    let calls = reply.calls.iter().zip(&ids).map(|(call, id)| {
        // Several servers refuse a history with arguments that are not JSON.
        let arguments =
            if call.arguments.is_object() { call.arguments.to_string() } else { "{}".to_owned() };
        let function = json!({"name": wire_name(&call.tool), "arguments": arguments});
        merged(call.extra.clone(), json!({"id": id, "type": "function", "function": function}))
    });
    let mut optional = reply.extra.clone();
    if !reply.calls.is_empty() {
        optional.insert("tool_calls".into(), calls.collect());
    }
    let content = (!reply.text.is_empty() || reply.calls.is_empty()).then_some(&reply.text);
    let assistant = merged(optional, json!({"role": "assistant", "content": content}));
    let results = ids
        .iter()
        .zip(results)
        .map(|(id, result)| json!({"role": "tool", "tool_call_id": id, "content": result.text}));
    [assistant].into_iter().chain(results).collect()
}

/// The provider's own id where that is unique, since some servers accept only their own shape.
fn wire_id(call: &ToolCall, used: &mut HashSet<String>) -> String {
    if !call.provider_id.is_empty() && used.insert(call.provider_id.clone()) {
        return call.provider_id.clone();
    }
    format!("call_{}", call.id.0.simple())
}

fn merged(mut fields: Map<String, Value>, object: Value) -> Value {
    if let Value::Object(more) = object {
        fields.extend(more);
    }
    Value::Object(fields)
}

/// A model can make up any name, and one that the protocol forbids would fail every later request.
fn wire_name(tool: &str) -> String {
    const LONGEST: usize = 64;
    let allowed = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    tool.chars().map(allowed).chain(tool.is_empty().then_some('_')).take(LONGEST).collect()
}
