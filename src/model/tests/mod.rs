mod attempts;
mod clocks;
mod deviations;
mod requests;
mod streams;

use std::sync::Arc;

use serde_json::{Value, json};

use super::properties::{self, Read};
use crate::domain::{Context, Setup, Shown};
use crate::provider::Protocol;
use crate::provider::anthropic::Anthropic;
use crate::provider::completion::Completion;
use crate::provider::error::ProviderError;
use crate::provider::openai::chat::{Chat, Chunks};
use crate::provider::openai::responses::Responses;
use crate::provider::openai::{Dialect, TokenField};
use crate::provider::wire::Decoder;

/// Reads the stream whole, a byte at a time and split in two at every byte, which must all agree.
fn read<Events: Decoder + Default + 'static>(stream: &str) -> Read {
    let bytes = stream.as_bytes();
    let whole = properties::read::<Events>([bytes]);
    assert_eq!(properties::read::<Events>(bytes.chunks(1)), whole);
    for at in 0..bytes.len() {
        assert_eq!(properties::read::<Events>([&bytes[..at], &bytes[at..]]), whole, "at {at}");
    }
    whole
}

fn events(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {event}\r\n\r\n: ping\r\n")).collect()
}

fn delta(delta: Value) -> Value {
    json!({"choices": [{"delta": delta}]})
}

/// A whole stream of Chat Completions, whose last line has no end.
fn chunks(deltas: &[Value]) -> String {
    let deltas: Vec<_> = deltas.iter().cloned().map(delta).collect();
    events(&deltas) + r#"data: {"choices":[{"finish_reason":"stop"}]}"#
}

fn chat(deltas: &[Value]) -> Completion {
    read::<Chunks>(&chunks(deltas)).0.unwrap()
}

fn calls(completion: &Completion) -> Vec<(&str, &str)> {
    completion.calls.iter().map(|call| (call.tool.as_str(), call.arguments.as_str())).collect()
}

/// What becomes of the error.
fn fate(error: ProviderError) -> &'static str {
    match error {
        ProviderError::Passing { .. } => "retried",
        ProviderError::Rejected(_) => "model_error",
        ProviderError::Final(failure) => failure.reason.as_str(),
    }
}

fn context(entries: Vec<Shown>) -> Context {
    let setup = Arc::new(Setup { system: "Be brief.".into(), ..Setup::default() });
    Context { setup, entries: entries.into_iter().map(Arc::new).collect(), hidden_replies: 0 }
}

fn user(words: &str) -> Shown {
    Shown::User(words.into())
}

fn dialect(dialect: Dialect) -> Arc<dyn Protocol> {
    Arc::new(Chat { dialect, cap: TokenField::MaxTokens })
}

fn anthropic(adaptive_thinking: bool) -> Arc<dyn Protocol> {
    Arc::new(Anthropic { adaptive_thinking })
}
