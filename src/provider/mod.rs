//! Providers of models. Each writes a request and reads a stream in its own protocol; retries,
//! watchdogs and failover are in `model`.

pub mod anthropic;
pub mod completion;
pub mod error;
pub mod history;
pub mod openai;
pub mod tally;
pub mod wire;

use std::fmt::Debug;
use std::sync::Arc;

use reqwest::{Client, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use self::openai::{Dialect, OpenAiApi, TokenField};
use self::wire::{Decoder, Request};

/// With the keys of several in the environment, the first is used.
pub const PROVIDERS: &[ProviderKind] = &[openai::KIND, anthropic::KIND];

/// What a provider tells about itself, so that the config and `layby init` need not know it.
pub struct ProviderKind {
    /// Its `kind` in the config.
    pub name: &'static str,
    pub title: &'static str,
    pub usual_url: &'static str,
    pub usual_model: &'static str,
    /// How the names of its models begin.
    pub family: &'static str,
    pub key_variable: &'static str,
    pub url_variable: Option<&'static str>,
    /// Those of [`Tuning`] that it reads.
    pub keys: &'static [&'static str],
    pub protocol: fn(base_url: &str, model: &str, Tuning) -> Arc<dyn Protocol>,
}

/// The keys of the config that only some providers have.
#[derive(Clone, Copy)]
pub struct Tuning {
    pub api: Option<OpenAiApi>,
    pub dialect: Option<Dialect>,
    pub max_tokens_field: Option<TokenField>,
    pub adaptive_thinking: Option<bool>,
}

/// In tokens, for a model of which nothing is known.
pub const USUAL_WINDOW: u64 = 128_000;

/// Two that print alike count as the same.
pub trait Protocol: Debug + Send + Sync {
    /// It is part of the hash that stored replies carry, so it never changes.
    fn name(&self) -> &'static str;

    fn body(&self, request: &Request) -> Value;

    /// The request, with its key and without its body.
    fn post(&self, client: &Client, remote: &Remote) -> RequestBuilder;

    fn decoder(&self) -> Box<dyn Decoder>;

    fn usual_window(&self) -> u64 {
        USUAL_WINDOW
    }

    /// For a server that reports no overflow: why a request past the window is not sent.
    fn silent_overflow(&self, _window: u64) -> Option<String> {
        None
    }
}

/// One model at one server.
#[derive(Clone)]
pub struct Remote {
    pub protocol: Arc<dyn Protocol>,
    pub base_url: String,
    pub api_key: Option<SecretString>,
    pub model: String,
    pub max_tokens: Option<u32>,
}

impl Remote {
    pub fn key(&self) -> Option<&str> {
        self.api_key.as_ref().map(ExposeSecret::expose_secret)
    }

    pub fn post_with_bearer(&self, client: &Client, path: &str) -> RequestBuilder {
        let request = client.post(format!("{}/{path}", self.base_url));
        self.key().into_iter().fold(request, RequestBuilder::bearer_auth)
    }
}

impl PartialEq for Remote {
    fn eq(&self, other: &Self) -> bool {
        (&self.base_url, &self.model, self.key(), self.max_tokens)
            == (&other.base_url, &other.model, other.key(), other.max_tokens)
            && format!("{:?}", self.protocol) == format!("{:?}", other.protocol)
    }
}
