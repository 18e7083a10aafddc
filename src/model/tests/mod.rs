mod attempts;
mod clocks;
mod deviations;
mod requests;
mod streams;

use std::sync::Arc;

use serde_json::{Value, json};

use super::chat::Chunks;
use super::completion::Completion;
use super::error::ProviderError;
use super::properties::{self, Read};
use super::stream::Decoder;
use crate::domain::{Context, Setup, Shown};

/// Reads the stream whole, a byte at a time and split in two at every byte, which must all agree.
fn read<Protocol: Decoder + Default + 'static>(stream: &str) -> Read {
    let bytes = stream.as_bytes();
    let whole = properties::read::<Protocol>([bytes]);
    assert_eq!(properties::read::<Protocol>(bytes.chunks(1)), whole);
    for at in 0..bytes.len() {
        assert_eq!(properties::read::<Protocol>([&bytes[..at], &bytes[at..]]), whole, "at {at}");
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
