//! Anthropic's Messages protocol.

mod decode;
mod request;

use std::sync::Arc;

use reqwest::header::HeaderValue;
use reqwest::{Client, RequestBuilder};
use serde_json::Value;

pub use self::decode::Blocks;
use super::wire::{Decoder, Request};
use super::{Protocol, ProviderKind, Remote};

const VERSION: &str = "2026-10-21";
const WINDOW: u64 = 200_000;

pub const KIND: ProviderKind = ProviderKind {
    name: "anthropic",
    title: "Anthropic's API",
    usual_url: "https://api.anthropic.com/v1",
    usual_model: "claude-sonnet-5-5",
    family: "claude",
    key_variable: "ANTHROPIC_API_KEY",
    url_variable: Some("ANTHROPIC_BASE_URL"),
    keys: &["adaptive_thinking"],
    protocol: |_, model, tuning| {
        Arc::new(Anthropic {
            adaptive_thinking: tuning.adaptive_thinking.unwrap_or(!needs_a_budget(model)),
        })
    },
};

#[derive(Debug)]
pub struct Anthropic {
    pub adaptive_thinking: bool,
}

impl Protocol for Anthropic {
    fn name(&self) -> &'static str {
        "Anthropic Messages"
    }

    fn body(&self, request: &Request) -> Value {
        request::body(request, self.adaptive_thinking)
    }

    fn post(&self, client: &Client, remote: &Remote) -> RequestBuilder {
        // Anthropic's own clients take the URL without the version.
        let root = remote.base_url.strip_suffix("/v1").unwrap_or(&remote.base_url);
        let request =
            client.post(format!("{root}/v1/messages")).header("anthropic-version", VERSION);
        remote.key().into_iter().fold(request, with_api_key)
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<Blocks>::default()
    }

    fn usual_window(&self) -> u64 {
        WINDOW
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

/// Claude models before 4.6, whose names go `claude-3-7-sonnet` or `claude-opus-4-5-20251101`.
fn needs_a_budget(model: &str) -> bool {
    let mut version = model.split(['-', '.']).filter_map(|part| part.parse::<u8>().ok());
    model.contains("claude")
        && version.next().is_some_and(|major| (major, version.next().unwrap_or(0)) < (4, 6))
}
