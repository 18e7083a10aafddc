//! OpenAI's Chat Completions protocol, streamed, as many servers speak it.

#[cfg(any(test, fuzzing))]
pub mod properties;
mod request;
mod stream;

use std::time::Duration;

use async_trait::async_trait;
use reqwest::{Client, Response};
use secrecy::ExposeSecret;
use serde_json::Value;

use self::stream::StreamReader;
use super::{Completion, Provider, ProviderError};
use crate::config::{ConfigError, OpenAiConfig};
use crate::domain::{Context, Failure, Reason, limits, text};
use crate::net;

const ERROR_BODY: usize = 64 * 1024;
const ERROR_SHOWN: usize = 1000;

pub struct OpenAi {
    config: OpenAiConfig,
    client: Client,
}

impl OpenAi {
    pub fn new(config: &OpenAiConfig) -> Result<Self, ConfigError> {
        let client = net::client_for(&config.base_url).read_timeout(limits::MODEL_SILENCE).build();
        Ok(Self {
            config: config.clone(),
            client: client
                .map_err(|error| ConfigError::new("the model's client", net::explain(error)))?,
        })
    }
}

#[async_trait]
impl Provider for OpenAi {
    async fn complete(&self, context: &Context) -> Result<Completion, ProviderError> {
        let unreachable =
            |error| ProviderError::passing(format!("the model's server: {}", net::explain(error)));
        let url = format!("{}/chat/completions", self.config.base_url);
        let mut request = self.client.post(url).json(&request::body(&self.config, context));
        if let Some(key) = &self.config.api_key {
            request = request.bearer_auth(key.expose_secret());
        }
        let mut response = request.send().await.map_err(unreachable)?;
        if !response.status().is_success() {
            return Err(refusal(response).await);
        }
        let mut reader = StreamReader::default();
        while !reader.is_done()
            && let Some(bytes) = response.chunk().await.map_err(unreachable)?
        {
            reader.feed(&bytes)?;
        }
        reader.finish()
    }
}

async fn refusal(response: Response) -> ProviderError {
    let (status, retry_after) = (response.status().as_u16(), net::retry_after(&response));
    let body = net::body_up_to(response, ERROR_BODY).await.unwrap_or_default();
    let body = serde_json::from_slice(&body)
        .unwrap_or_else(|_| Value::from(String::from_utf8_lossy(&body)));
    classify(&body, Some(status), retry_after)
}

/// `status` is `None` for an error inside a stream.
fn classify(body: &Value, status: Option<u16>, retry_after: Option<Duration>) -> ProviderError {
    let error = body.get("error").unwrap_or(body);
    let field = |name| error.get(name).and_then(Value::as_str).unwrap_or_default();
    let has_code = |code| field("code") == code || field("type") == code;
    let message = error.get("message").unwrap_or(error);
    let message = message.as_str().map_or_else(|| message.to_string(), str::to_owned);
    let message = text::one_line(&text::bounded(&message, ERROR_SHOWN));
    let cause = match status {
        Some(404) => format!(
            "the model's server answered HTTP 404 to <base URL>/chat/completions (check the model's name, and that the base URL ends in /v1): {message}"
        ),
        Some(status) => format!("the model's server answered HTTP {status}: {message}"),
        None => format!("the model's server broke off: {message}"),
    };
    let status = status.map(u64::from).or_else(|| error.get("code")?.as_u64());
    if has_code("context_length_exceeded") || has_code("exceed_context_size_error") {
        ProviderError::Final(Failure::new(Reason::ContextOverflow, cause))
    } else if matches!(status, None | Some(408 | 409 | 429 | 500..))
        && !has_code("insufficient_quota")
    {
        ProviderError::Passing { cause, retry_after }
    } else {
        ProviderError::lasting(cause)
    }
}
