//! OpenAI's Responses protocol, with nothing stored at the provider.

mod decode;
mod request;

use reqwest::{Client, RequestBuilder};
use serde_json::Value;

pub use self::decode::Items;
use crate::provider::wire::{Decoder, Request};
use crate::provider::{Protocol, Remote};

#[derive(Debug)]
pub struct Responses;

impl Protocol for Responses {
    fn name(&self) -> &'static str {
        "Responses"
    }

    fn body(&self, request: &Request) -> Value {
        request::body(request)
    }

    fn post(&self, client: &Client, remote: &Remote) -> RequestBuilder {
        remote.post_with_bearer(client, "responses")
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<Items>::default()
    }
}
