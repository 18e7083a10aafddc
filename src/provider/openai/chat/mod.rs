//! OpenAI's Chat Completions protocol, as many servers speak it.

mod decode;
mod request;

use reqwest::{Client, RequestBuilder};
use serde_json::Value;

pub use self::decode::Chunks;
use super::{Dialect, TokenField};
use crate::provider::wire::{Decoder, Request};
use crate::provider::{Protocol, Remote, USUAL_WINDOW};

/// Where Gemini puts its signature, on a call or on the message.
const SIGNED: &str = "extra_content";
/// What Ollama gives a model on most machines, unless its owner has set more.
const OLLAMA_WINDOW: u64 = 4_096;

#[derive(Debug)]
pub struct Chat {
    pub dialect: Dialect,
    pub cap: TokenField,
}

impl Protocol for Chat {
    fn name(&self) -> &'static str {
        "Chat Completions"
    }

    fn body(&self, request: &Request) -> Value {
        request::body(request, self.dialect, self.cap.as_str())
    }

    fn post(&self, client: &Client, remote: &Remote) -> RequestBuilder {
        remote.post_with_bearer(client, "chat/completions")
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<Chunks>::default()
    }

    fn usual_window(&self) -> u64 {
        if self.dialect == Dialect::Ollama { OLLAMA_WINDOW } else { USUAL_WINDOW }
    }

    fn silent_overflow(&self, window: u64) -> Option<String> {
        (self.dialect == Dialect::Ollama).then(|| {
            format!("Ollama would drop what is past {window}; raise OLLAMA_CONTEXT_LENGTH and the model's context_window")
        })
    }
}
