use serde_json::{Value, json};

use crate::domain::{CallStatus, Purpose, Thinking};
use crate::provider::history::{Call, Entry, Exchange, Part};
use crate::provider::wire::{Request, merged, text_at, unless_empty};

/// The protocol needs a cap.
const MAX_TOKENS: u32 = 16_384;
const LEAST_BUDGET: u32 = 1_024;
/// Stands in where the protocol refuses blank text.
const BLANK: &str = include_str!("blank.md");

/// Messages whose roles alternate.
#[derive(Default)]
struct Messages(Vec<(Role, Vec<Value>)>);

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum Role {
    User,
    Assistant,
}

pub fn body(request: &Request, adaptive_thinking: bool) -> Value {
    let Request { remote, history, options, purpose, .. } = request;
    let messages = Messages::of(request);
    let max_tokens = remote.max_tokens.unwrap_or(MAX_TOKENS);
    let thinking = options.thinking.and_then(|level| match level {
        Thinking::Off => Some(json!({"thinking": {"type": "disabled"}})),
        _ if adaptive_thinking => {
            Some(json!({"thinking": {"type": "adaptive"}, "output_config": {"effort": level}}))
        }
        _ => budget(level, max_tokens).filter(|_| messages.may_think()),
    });
    // One mark after the system prompt, which runs share, and one that the provider moves along.
    // A summary's request is never sent again, and writing to the cache costs more.
    let cached =
        (*purpose == Purpose::Reply).then(|| json!({"cache_control": {"type": "ephemeral"}}));
    let system = Some(&history.setup.system).filter(|system| !system.trim().is_empty());
    let system = system.map(|system| merged([text(system), cached.clone().unwrap_or_default()]));
    let tools = history.tools().map(|(name, description, schema)| {
        json!({"name": name, "description": description, "input_schema": schema})
    });
    let messages =
        messages.0.into_iter().map(|(role, content)| json!({"role": role, "content": content}));
    merged([
        json!({"model": remote.model, "max_tokens": max_tokens, "stream": true}),
        unless_empty("system", system.into_iter()),
        unless_empty("tools", tools),
        unless_empty("messages", messages),
        thinking.unwrap_or_default(),
        cached.unwrap_or_default(),
    ])
}

fn budget(level: Thinking, max_tokens: u32) -> Option<Value> {
    let wanted = match level {
        Thinking::Off | Thinking::Low => 2_048,
        Thinking::Medium => 8_192,
        Thinking::High => 24_576,
    };
    // The cap includes the thinking, so a quarter of it is left for the reply.
    let budget = (max_tokens - max_tokens / 4).min(wanted);
    (budget >= LEAST_BUDGET)
        .then(|| json!({"thinking": {"type": "enabled", "budget_tokens": budget}}))
}

impl Messages {
    fn of(request: &Request) -> Self {
        let mut messages = Self::default();
        for entry in &request.history.entries {
            match entry {
                Entry::User(words) => messages.add(Role::User, [text(words)]),
                Entry::Exchange(exchange) => {
                    messages.add_reply(exchange);
                    messages.add(Role::User, exchange.calls.iter().map(result));
                }
            }
        }
        messages.end_with_user();
        if let Some(begun) = request.begun {
            messages.add_reply(&Exchange::begun(begun));
        }
        messages
    }

    fn add(&mut self, role: Role, blocks: impl IntoIterator<Item = Value>) {
        for block in blocks {
            match self.0.last_mut() {
                Some((last, content)) if *last == role => content.push(block),
                _ => self.0.push((role, vec![block])),
            }
        }
    }

    fn add_reply(&mut self, exchange: &Exchange) {
        self.end_with_user();
        let blocks = exchange.parts().into_iter().map(|part| match part {
            Part::Opaque(block) => block.clone(),
            Part::Text { text: words, .. } => text(words),
            Part::Call(call) => {
                json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments})
            }
        });
        self.add(Role::Assistant, blocks);
    }

    fn end_with_user(&mut self) {
        if !matches!(self.0.last(), Some((Role::User, _))) {
            self.add(Role::User, [text("")]);
        }
    }

    /// With a budget, a round of calls that is under way must have begun with thinking. One
    /// that another model began, or whose thinking was left out, has to end without any.
    fn may_think(&self) -> bool {
        let starts_with = |content: &[Value], kinds: &[&str]| {
            content.first().is_some_and(|block| kinds.contains(&text_at(block, "/type")))
        };
        let under_way = self.0.iter().rev().take_while(|(role, content)| {
            *role == Role::Assistant || starts_with(content, &["tool_result"])
        });
        under_way
            .last()
            .is_none_or(|(_, first)| starts_with(first, &["thinking", "redacted_thinking"]))
    }
}

fn filled(words: &str) -> &str {
    if words.trim().is_empty() { BLANK.trim_end() } else { words }
}

fn text(words: &str) -> Value {
    json!({"type": "text", "text": filled(words)})
}

fn result(call: &Call) -> Value {
    let (content, is_error) = (filled(&call.result.text), call.result.status != CallStatus::Ok);
    json!({"type": "tool_result", "tool_use_id": call.id, "content": content, "is_error": is_error})
}
