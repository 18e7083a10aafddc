use serde_json::{Value, json};

use super::SIGNED;
use crate::domain::Thinking;
use crate::provider::history::{Entry, Exchange};
use crate::provider::openai::{Dialect, effort};
use crate::provider::wire::{Request, merged, unless_empty};

/// What Gemini takes in place of a signature, for a call that it did not make.
const UNSIGNED: &str = "skip_thought_signature_validator";

/// `cap` is the name of the output limit.
pub fn body(request: &Request, dialect: Dialect, cap: &str) -> Value {
    let Request { remote, history, options, .. } = request;
    let mut messages = vec![json!({"role": "system", "content": history.setup.system})];
    for entry in &history.entries {
        match entry {
            Entry::User(text) => messages.push(json!({"role": "user", "content": text})),
            Entry::Exchange(exchange) => {
                messages.push(assistant(exchange, dialect));
                messages.extend(exchange.calls.iter().map(
                    |call| json!({"role": "tool", "tool_call_id": call.id, "content": call.result.text}),
                ));
            }
        }
    }
    let tools = history.tools().map(|(name, description, parameters)| {
        json!({"type": "function", "function": {"name": name, "description": description, "parameters": parameters}})
    });
    merged([
        json!({"model": remote.model, "messages": messages, "stream": true, "stream_options": {"include_usage": true}}),
        unless_empty("tools", tools),
        remote.max_tokens.map(|most| json!({cap: most})).unwrap_or_default(),
        options.thinking.map(|level| thinking(level, dialect)).unwrap_or_default(),
    ])
}

fn assistant(exchange: &Exchange, dialect: Dialect) -> Value {
    let Exchange { text, calls, fields, .. } = exchange;
    let wire_calls = calls.iter().enumerate().map(|(position, call)| {
        // Of parallel calls only the first is signed.
        let needed = (dialect == Dialect::Gemini && position == 0).then(|| {
            let unsigned = json!({"google": {"thought_signature": UNSIGNED}});
            json!({SIGNED: fields.get(SIGNED).unwrap_or(&unsigned)})
        });
        let function = json!({"name": call.name, "arguments": call.arguments.to_string()});
        merged([
            needed.unwrap_or_default(),
            call.fields.clone().into(),
            json!({"id": call.id, "type": "function", "function": function}),
        ])
    });
    let needed = (dialect == Dialect::DeepSeek).then(|| json!({"reasoning_content": ""}));
    let content = (!text.is_empty() || calls.is_empty()).then_some(text);
    merged([
        needed.unwrap_or_default(),
        fields.clone().into(),
        unless_empty("tool_calls", wire_calls),
        json!({"role": "assistant", "content": content}),
    ])
}

fn thinking(level: Thinking, dialect: Dialect) -> Value {
    let is_on = level != Thinking::Off;
    let switch = match dialect {
        Dialect::OpenRouter => return json!({"reasoning": {"effort": effort(level)}}),
        Dialect::Generic | Dialect::Ollama | Dialect::Gemini => {
            return json!({"reasoning_effort": effort(level)});
        }
        Dialect::DeepSeek => {
            json!({"thinking": {"type": if is_on { "enabled" } else { "disabled" }}})
        }
        Dialect::LlamaCpp | Dialect::Vllm => {
            json!({"chat_template_kwargs": {"enable_thinking": is_on}})
        }
    };
    merged([switch].into_iter().chain(is_on.then(|| json!({"reasoning_effort": level}))))
}
