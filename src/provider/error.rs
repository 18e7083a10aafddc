//! What a provider's error means, in whichever shape it comes.

use std::time::Duration;

use reqwest::Response;
use serde_json::Value;

use super::wire::text_at;
use crate::domain::{Failure, Reason, text};
use crate::net;

const ERROR_BODY: usize = 64 * 1024;
const ERROR_SHOWN: usize = 1000;

const OVERFLOW_CODES: [&str; 3] =
    ["context_length_exceeded", "exceed_context_size_error", "request_too_large"];
/// Most servers have no code for it.
const OVERFLOW_WORDS: [&str; 7] = [
    "prompt is too long",
    "context length",
    "context window",
    "context size",
    "exceed context limit",
    "maximum model length",
    "exceeds the maximum number of tokens",
];
/// They come with a status that otherwise passes.
const UNPAID_CODES: [&str; 2] = ["insufficient_quota", "enforced_spend_limit_reached"];
/// An error inside a stream may have no status.
const LASTING_TYPES: [&str; 5] = [
    "invalid_request_error",
    "authentication_error",
    "permission_error",
    "not_found_error",
    "billing_error",
];

#[derive(Debug, PartialEq)]
pub enum ProviderError {
    /// The same request may succeed later.
    Passing {
        cause: String,
        retry_after: Option<Duration>,
    },
    /// The server objects to something in the request.
    Rejected(String),
    Final(Failure),
}

pub fn model_error(cause: impl ToString) -> Failure {
    Failure::new(Reason::ModelError, cause.to_string())
}

impl ProviderError {
    pub fn passing(cause: impl Into<String>) -> Self {
        Self::Passing { cause: cause.into(), retry_after: None }
    }

    pub fn lasting(cause: impl ToString) -> Self {
        Self::Final(model_error(cause))
    }

    pub fn overflow(cause: impl Into<String>) -> Self {
        Self::Final(Failure::new(Reason::ContextOverflow, cause))
    }

    pub fn connection(error: reqwest::Error) -> Self {
        Self::passing(format!("the model's server: {}", net::explain(error)))
    }

    pub fn cut_short() -> Self {
        Self::passing("the model's stream ended before the reply did")
    }

    pub fn stopped(reason: &str) -> Self {
        let reason = text::head(reason, ERROR_SHOWN);
        Self::passing(format!("the reply stopped early, with the reason {reason:?}"))
    }

    pub fn filtered() -> Self {
        Self::lasting("the provider's content filter stopped the reply")
    }

    pub async fn of_response(response: Response) -> Self {
        let (status, retry_after) = (response.status().as_u16(), net::retry_after(&response));
        let advice = net::header(&response, "x-should-retry").and_then(|it| it.parse().ok());
        let body = net::body_up_to(response, ERROR_BODY).await.unwrap_or_default();
        let body = serde_json::from_slice(&body)
            .unwrap_or_else(|_| Value::from(String::from_utf8_lossy(&body)));
        match Self::classify(&body, Some(status), advice) {
            Self::Passing { cause, .. } => Self::Passing { cause, retry_after },
            other => other,
        }
    }

    pub fn in_stream(body: &Value) -> Self {
        Self::classify(body, None, None)
    }

    pub fn classify(body: &Value, status: Option<u16>, should_retry: Option<bool>) -> Self {
        // Gemini wraps its error in a list, and an old vLLM in nothing.
        let body = body.get(0).unwrap_or(body);
        let error = body.get("error").unwrap_or(body);
        let codes = ["/code", "/type", "/details/error_code"].map(|path| text_at(error, path));
        let has_code = |known: &[&str]| codes.iter().any(|code| known.contains(code));
        let message = message_of(error);
        let cause = match status {
            Some(404) => format!(
                "the model's server answered HTTP 404 (check the model's name, and that the base URL ends in /v1): {message}"
            ),
            Some(status) => format!("the model's server answered HTTP {status}: {message}"),
            None => format!("the model's server broke off: {message}"),
        };
        let status = status.map(u64::from).or_else(|| {
            let code = error.get("code")?;
            code.as_u64()
                .or_else(|| code.as_str()?.parse().ok())
                .filter(|it| (400..600).contains(it))
        });
        let passes = match status {
            Some(status) => matches!(status, 408 | 409 | 429 | 500..),
            None => !has_code(&LASTING_TYPES),
        };
        let words = message.to_lowercase();
        let says_overflow = OVERFLOW_WORDS.iter().any(|phrase| words.contains(phrase));
        if has_code(&OVERFLOW_CODES) || (says_overflow && status != Some(429)) {
            Self::overflow(cause)
        } else if should_retry.unwrap_or(passes) && !has_code(&UNPAID_CODES) {
            Self::passing(cause)
        } else if matches!(status, Some(400 | 422)) {
            Self::Rejected(cause)
        } else {
            Self::lasting(cause)
        }
    }
}

fn message_of(error: &Value) -> String {
    let message = error.get("message").unwrap_or(error);
    let mut message = message.as_str().map_or_else(|| message.to_string(), str::to_owned);
    // OpenRouter's own message is only "Provider returned error".
    if let Some(upstream) = error.pointer("/metadata/raw").and_then(Value::as_str) {
        message = format!("{message}: {upstream}");
    }
    // Between words, since half a key would not be redacted.
    let head = text::head(&message, ERROR_SHOWN);
    match head.len() == message.len() {
        true => text::one_line(head),
        false => text::one_line(head.trim_end_matches(|it: char| !it.is_whitespace())) + " [cut]",
    }
}
