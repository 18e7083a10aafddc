use serde_json::{Value, json};

use crate::provider::history::{Entry, Exchange, Part};
use crate::provider::openai::effort;
use crate::provider::wire::{Request, merged, unless_empty};

/// They do not reason, and have refused requests for encrypted reasoning.
const OLDER_MODELS: [&str; 2] = ["gpt-3", "gpt-4"];

pub fn body(request: &Request) -> Value {
    let Request { remote, history, options, .. } = request;
    let input = history.entries.iter().flat_map(|entry| match entry {
        Entry::User(text) => vec![json!({"type": "message", "role": "user", "content": text})],
        Entry::Exchange(exchange) => items(exchange),
    });
    // `strict` is on unless it is set, and would make every optional argument required.
    let tools = history.tools().map(|(name, description, parameters)| {
        json!({"type": "function", "name": name, "description": description, "parameters": parameters, "strict": false})
    });
    let replays = options.replay && !OLDER_MODELS.iter().any(|it| remote.model.starts_with(it));
    merged([
        json!({"model": remote.model, "instructions": history.setup.system, "stream": true, "store": false}),
        unless_empty("input", input),
        unless_empty("tools", tools),
        unless_empty("include", replays.then(|| "reasoning.encrypted_content".into()).into_iter()),
        remote.max_tokens.map(|most| json!({"max_output_tokens": most})).unwrap_or_default(),
        options.thinking.map(|it| json!({"reasoning": {"effort": effort(it)}})).unwrap_or_default(),
    ])
}

/// No item has an `id`, which would be looked up among the stored ones.
fn items(exchange: &Exchange) -> Vec<Value> {
    let mut parts = exchange.parts();
    // Reasoning is refused without the item that followed it.
    while parts.pop_if(|part| matches!(part, Part::Opaque(_))).is_some() {}
    let said = parts.into_iter().map(|part| match part {
        Part::Opaque(item) => item.clone(),
        Part::Text { text, phase } => merged([
            json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}),
            phase.map(|phase| json!({"phase": phase})).unwrap_or_default(),
        ]),
        Part::Call(call) => {
            json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments.to_string()})
        }
    });
    let results = exchange.calls.iter().map(
        |call| json!({"type": "function_call_output", "call_id": call.id, "output": call.result.text}),
    );
    said.chain(results).collect()
}
