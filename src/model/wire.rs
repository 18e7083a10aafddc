//! What the three protocols have in common, and the choice between them.

use reqwest::header::HeaderValue;
use reqwest::{Client, RequestBuilder};
use secrecy::ExposeSecret;
use serde_json::{Map, Value};

use super::completion::Completion;
use super::history::History;
use super::stream::Decoder;
use super::{anthropic, chat, responses};
use crate::config::{Protocol, Remote};
use crate::domain::{Purpose, Thinking};

const ANTHROPIC_VERSION: &str = "2026-10-21";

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

impl Request<'_> {
    pub fn body(&self) -> Value {
        match self.remote.protocol {
            Protocol::Chat { dialect, cap } => chat::body(self, dialect, cap.as_str()),
            Protocol::Responses => responses::body(self),
            Protocol::Anthropic { adaptive_thinking } => anthropic::body(self, adaptive_thinking),
        }
    }

    pub fn post(&self, client: &Client) -> RequestBuilder {
        let Remote { protocol, base_url, api_key, .. } = self.remote;
        let post = |path| client.post(format!("{base_url}/{path}")).json(&self.body());
        let key = api_key.as_ref().map(|key| key.0.expose_secret());
        let request = match protocol {
            Protocol::Chat { .. } => post("chat/completions"),
            Protocol::Responses => post("responses"),
            Protocol::Anthropic { .. } => {
                let request = post("messages").header("anthropic-version", ANTHROPIC_VERSION);
                return key.into_iter().fold(request, with_api_key);
            }
        };
        key.into_iter().fold(request, RequestBuilder::bearer_auth)
    }
}

fn with_api_key(request: RequestBuilder, key: &str) -> RequestBuilder {
    match HeaderValue::from_str(key) {
        Ok(mut value) => {
            value.set_sensitive(true);
            request.header("x-api-key", value)
        }
        // The builder reports it.
        Err(_) => request.header("x-api-key", key),
    }
}

pub fn decoder(protocol: Protocol) -> Box<dyn Decoder> {
    match protocol {
        Protocol::Chat { .. } => Box::<chat::Chunks>::default(),
        Protocol::Responses => Box::<responses::Items>::default(),
        Protocol::Anthropic { .. } => Box::<anthropic::Blocks>::default(),
    }
}

/// OpenAI's word for a level, which most others have taken over.
pub fn effort(level: Thinking) -> &'static str {
    if level == Thinking::Off { "none" } else { level.as_str() }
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
