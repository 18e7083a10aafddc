//! Slack over HTTP: the Events API and interactivity in, the Web API out.

mod inbound;
mod prompt;
#[cfg(any(test, fuzzing))]
pub mod properties;
mod render;
#[cfg(test)]
mod tests;

use std::time::Duration;

use async_trait::async_trait;
use reqwest::{Client, RequestBuilder, StatusCode};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::{Callback, Content, Incoming, Mention, Platform, PostError, Rejection};
use crate::config::{Channel, ConfigError, SlackConfig};
use crate::domain::{Address, Time};
use crate::net;

const NAME: &str = "slack";
const TIMEOUT: Duration = Duration::from_secs(15);
const RATE_PAUSE: Duration = Duration::from_secs(1);
const PAGES_SEARCHED: usize = 10;

pub struct Slack {
    config: SlackConfig,
    client: Client,
}

impl Slack {
    pub fn new(config: &SlackConfig) -> Result<Self, ConfigError> {
        let client = net::client_for(&config.api_base).timeout(TIMEOUT).build();
        Ok(Self {
            config: config.clone(),
            client: client
                .map_err(|error| ConfigError::new("Slack's client", net::explain(error)))?,
        })
    }

    fn url(&self, method: &str) -> String {
        format!("{}/{method}", self.config.api_base)
    }

    /// Only a post can name a user in place of a channel.
    async fn channel_of(&self, address: &Address) -> Result<String, PostError> {
        let Some(user) = address.direct_user() else {
            return Ok(address.channel.clone());
        };
        let opened = self.write("conversations.open", json!({"users": user})).await?;
        let unnamed =
            || PostError::Unexplained("Slack's conversations.open named no channel".into());
        text_at(&opened, "/channel/id").ok_or_else(unnamed)
    }

    async fn write(&self, method: &str, body: Value) -> Result<Value, PostError> {
        let request = self
            .client
            .post(self.url(method))
            .header("content-type", "application/json; charset=utf-8");
        self.send(method, request.body(body.to_string())).await
    }

    async fn send(&self, method: &str, request: RequestBuilder) -> Result<Value, PostError> {
        let cause = |what: &dyn std::fmt::Display| format!("Slack's {method}: {what}");
        let down = |error| PostError::Down(cause(&net::explain(error)));
        let response = request
            .bearer_auth(self.config.bot_token.expose_secret())
            .send()
            .await
            .map_err(down)?;
        let pause = net::retry_after(&response).unwrap_or(RATE_PAUSE);
        match response.status() {
            StatusCode::TOO_MANY_REQUESTS => return Err(PostError::RateLimited(pause)),
            status if status.is_server_error() => return Err(PostError::Down(cause(&status))),
            status if !status.is_success() => return Err(PostError::Misconfigured(cause(&status))),
            _ => {}
        }
        let answer: Value = response.json().await.map_err(down)?;
        let error = text_at(&answer, "/error").unwrap_or_default();
        let cause = cause(&error);
        match error.as_str() {
            _ if answer.get("ok") == Some(&Value::Bool(true)) => Ok(answer),
            "ratelimited" | "rate_limited" => Err(PostError::RateLimited(pause)),
            "fatal_error" | "internal_error" | "service_unavailable" | "request_timeout" => {
                Err(PostError::Down(cause))
            }
            "not_authed" | "invalid_auth" | "token_expired" | "token_revoked"
            | "account_inactive" | "missing_scope" | "not_in_channel" | "channel_not_found" => {
                Err(PostError::Misconfigured(cause))
            }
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
            | "unknown_method" => Err(PostError::Refused(cause)),
            _ => Err(PostError::Unexplained(cause)),
        }
    }
}

#[async_trait]
impl Platform for Slack {
    fn name(&self) -> &'static str {
        NAME
    }

    fn channel(&self, id: &str) -> Option<&Channel> {
        self.config
            .channels
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(id))
            .map(|(_, channel)| channel)
    }

    fn receive(&self, callback: &Callback, now: Time) -> Result<Incoming, Rejection> {
        let read = match callback.endpoint {
            "events" => inbound::event,
            "actions" => inbound::action,
            _ => return Err(Rejection::NoSuchEndpoint),
        };
        inbound::verify(self.config.signing_secret.expose_secret(), callback, now)?;
        read(callback.body)
    }

    fn split(&self, text: &str) -> Vec<String> {
        render::split(text)
    }

    async fn post(&self, to: &Address, key: &str, content: &Content) -> Result<String, PostError> {
        let (text, blocks) = render::message(content);
        let body = json!({
            "channel": self.channel_of(to).await?,

            "text": text,
            "blocks": blocks,
            "parse": "none",
            // A preview would make Slack fetch whatever address a model wrote.
            "unfurl_links": false,
            "unfurl_media": false,
            "metadata": {"event_type": "layby_post", "event_payload": {"id": key}},
        });
        Ok(text_at(&self.write("chat.postMessage", in_thread(body, to)).await?, "/ts")
            .unwrap_or_default())
    }

    async fn find(&self, at: &Address, key: &str) -> Result<Option<String>, PostError> {
        let root = Some(&at.thread).filter(|root| !root.is_empty());
        let method = if root.is_some() { "conversations.replies" } else { "conversations.history" };

        let (channel, mut cursor) = (self.channel_of(at).await?, None);
        for _ in 0..PAGES_SEARCHED {
            let query =
                [("channel", channel.as_str()), ("include_all_metadata", "true"), ("limit", "200")];
            let request = self
                .client
                .get(self.url(method))
                .query(&query)
                .query(&[("ts", root), ("cursor", cursor.as_ref())]);
            let page = self.send(method, request).await?;
            let is_it = |message: &&Value| {
                text_at(message, "/metadata/event_payload/id").is_some_and(|id| id == key)
            };
            if let Some(message) =
                page.get("messages").and_then(Value::as_array).into_iter().flatten().find(is_it)
            {
                return Ok(text_at(message, "/ts"));
            }
            cursor = text_at(&page, "/response_metadata/next_cursor")
                .filter(|cursor| !cursor.is_empty());
            if cursor.is_none() {
                break;
            }
        }
        Ok(None)
    }

    async fn redraw(
        &self,
        at: &Address,
        message: &str,
        content: &Content,
    ) -> Result<(), PostError> {
        let (text, blocks) = render::message(content);
        let body = json!({"channel": self.channel_of(at).await?, "ts": message, "text": text, "blocks": blocks, "parse": "none"});
        self.write("chat.update", body).await.map(drop)
    }

    async fn whisper(
        &self,
        at: &Address,
        user: &str,
        text: &str,
        person: Option<Mention>,
    ) -> Result<(), PostError> {
        let body = json!({"channel": at.channel, "user": user, "text": render::sentence(text, person), "parse": "none"});
        self.write("chat.postEphemeral", in_thread(body, at)).await.map(drop)
    }
}

fn in_thread(mut body: Value, at: &Address) -> Value {
    if let Some(body) = body.as_object_mut().filter(|_| !at.thread.is_empty()) {
        body.insert("thread_ts".to_owned(), at.thread.as_str().into());
    }
    body
}

fn text_at(value: &Value, path: &str) -> Option<String> {
    value.pointer(path)?.as_str().map(str::to_owned)
}
