//! Slack's Web API, which reports most errors with status 200.

use reqwest::{Method, RequestBuilder};
use serde_json::Value;

use super::Slack;
use crate::chat::api::{Answer, Api, Loose};
use crate::chat::{PostError, Result};

impl Slack {
    pub(super) async fn write(&self, method: &str, body: Value) -> Result<Value> {
        // Only posts are counted for each channel.
        let channel = if method == "chat.postMessage" { body.text("/channel") } else { "" };
        let request = self.api.request(Method::POST, method);
        let request = request.header("content-type", "application/json; charset=utf-8");
        let bucket = format!("{method} {channel}");
        Ok(call(&self.api, method, &bucket, request.body(body.to_string())).await?.body)
    }

    /// For the methods that take no JSON.
    pub(super) async fn read(&self, method: &str, query: Value) -> Result<Answer> {
        call(&self.api, method, method, self.api.request(Method::GET, method).query(&query)).await
    }
}

pub async fn call(
    api: &Api,
    method: &str,
    bucket: &str,
    request: RequestBuilder,
) -> Result<Answer> {
    let answer = api.send(method, bucket, request).await?;
    if answer.body.flag("/ok") {
        return Ok(answer);
    } else if answer.status != 200 {
        let cause = answer.cause(&answer.status.to_string());
        return Err(if is_optional(method) {
            PostError::Refused(cause)
        } else {
            PostError::Misconfigured(cause)
        });
    }
    let error = answer.body.text("/error");
    let cause = answer.cause(&format!("{error} {}", answer.body.text("/needed")));
    Err(match error {
        "ratelimited" | "rate_limited" => api.pause(bucket, None),
        "" | "fatal_error" | "internal_error" | "service_unavailable" | "request_timeout" => {
            PostError::Down(cause)
        }
        _ if is_optional(method) => PostError::Refused(cause),
        "not_authed"
        | "invalid_auth"
        | "token_expired"
        | "token_revoked"
        | "account_inactive"
        | "missing_scope"
        | "not_in_channel"
        | "channel_not_found"
        | "not_allowed_token_type" => PostError::Misconfigured(cause),
        "is_archived"
        | "message_not_found"
        | "thread_not_found"
        | "cant_update_message"
        | "edit_window_closed"
        | "invalid_blocks"
        | "msg_too_long"
        | "msg_blocks_too_long"
        | "user_not_in_channel"
        | "user_not_found"
        | "user_disabled"
        | "unknown_method" => PostError::Refused(cause),
        _ => PostError::Unexplained(cause),
    })
}

/// A workspace may forbid files, and still take posts.
fn is_optional(method: &str) -> bool {
    method.starts_with("files.")
}
