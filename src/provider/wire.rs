//! What all protocols have in common.

use serde_json::{Map, Value};

use super::Remote;
use super::completion::Completion;
use super::error::ProviderError;
use super::history::History;
use super::tally::Tally;
use crate::domain::{Purpose, Thinking};

pub struct Request<'a> {
    pub remote: &'a Remote,
    pub history: History<'a>,
    pub purpose: Purpose,
    pub options: Options,
    /// The start of the reply, if the provider paused.
    pub begun: Option<&'a Completion>,
}

/// What a request can do without.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Options {
    pub thinking: Option<Thinking>,
    /// Earlier reasoning goes back.
    pub replay: bool,
}

pub enum Flow {
    More,
    End,
}

/// Puts a reply together from one protocol's events.
pub trait Decoder: Send {
    fn event(&mut self, event: Value, tally: &mut Tally) -> Result<Flow, ProviderError>;

    /// Gives only a reply that reached its proper end.
    fn finish(self: Box<Self>) -> Result<Completion, ProviderError>;
}

pub fn unreadable(error: serde_json::Error) -> ProviderError {
    ProviderError::passing(format!("the model's stream has an unreadable chunk: {error}"))
}

/// One object of the fields of all these. A later one wins.
pub fn merged(objects: impl IntoIterator<Item = Value>) -> Value {
    let fields = |object| if let Value::Object(fields) = object { fields } else { Map::new() };
    Value::Object(objects.into_iter().flat_map(fields).collect())
}

/// The field, or nothing if the list is empty, which servers refuse.
pub fn unless_empty(key: &str, list: impl Iterator<Item = Value>) -> Value {
    let list: Vec<_> = list.collect();
    Value::Object((!list.is_empty()).then(|| (key.to_owned(), list.into())).into_iter().collect())
}

/// Empty if it is missing or not a string.
pub fn text_at<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// Zero if it is missing or not a count.
pub fn count_at(value: &Value, pointer: &str) -> u64 {
    value.pointer(pointer).and_then(Value::as_u64).unwrap_or_default()
}
