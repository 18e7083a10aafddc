//! The fake Slack in Slack's own terms, for tests in which any one platform will do.

use std::ops::Deref;

use hmac::{Hmac, KeyInit, Mac};
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use super::{Api, FakeChat, Slack, status_and_body, text, until};

pub const ROOT: &str = "1700000000.000100";
pub const SIGNING_SECRET: &str = "test-signing-secret";

pub struct FakeSlack(FakeChat);

impl Deref for FakeSlack {
    type Target = FakeChat;

    fn deref(&self) -> &FakeChat {
        &self.0
    }
}

impl FakeSlack {
    pub fn start() -> Self {
        Self(FakeChat::start(Slack { socket_mode: false }))
    }

    pub fn with_words(&self, words: &str) -> Vec<Value> {
        self.workspace()
            .messages
            .iter()
            .filter(|message| shown(message).contains(words))
            .cloned()
            .collect()
    }

    #[track_caller]
    pub fn await_words(&self, words: &str) -> Value {
        until(words, || self.with_words(words).pop())
    }

    #[track_caller]
    pub fn await_prompt(&self) -> Value {
        self.await_words("Approval needed")
    }

    #[track_caller]
    pub fn await_direct(&self, user: &str, words: &str) -> Value {
        until(words, || {
            self.with_words(words).into_iter().rfind(|it| it["channel"] == direct(user))
        })
    }

    #[track_caller]
    pub fn await_whisper(&self, user: &str, words: &str) -> String {
        until(words, || {
            let whispers = self.workspace().ephemerals.clone().into_iter();
            whispers
                .filter(|it| it["user"] == user)
                .map(|it| text(&it["text"]))
                .find(|it| it.contains(words))
        })
    }
}

/// The channel of that user's direct messages.
pub fn direct(user: &str) -> String {
    format!("D{user}")
}

/// The text of a message's blocks.
pub fn shown(message: &Value) -> String {
    let blocks = message["blocks"].as_array().unwrap().iter();
    blocks
        .filter_map(|block| {
            block["text"]["text"].as_str().or(block["elements"][0]["text"].as_str())
        })
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn buttons(message: &Value) -> Vec<Value> {
    let blocks =
        message["blocks"].as_array().unwrap().iter().filter(|block| block["type"] == "actions");
    blocks.flat_map(|block| block["elements"].as_array().unwrap().clone()).collect()
}

/// A message in the thread at [`ROOT`] of channel `C01`.
pub fn slack_message(user: &str, ts: &str, words: &str) -> Value {
    let event = json!({"type": "message", "channel": "C01", "channel_type": "channel", "user": user, "text": words, "ts": ts, "thread_ts": ROOT});
    json!({"type": "event_callback", "team_id": "T1", "event_id": format!("Ev{ts}"), "authorizations": [{"user_id": "UBOT", "is_bot": true}], "event": event})
}

impl Api {
    pub fn slack_signed(
        &self,
        endpoint: &str,
        body: String,
        secret: &str,
        age_seconds: i64,
    ) -> (u16, Value) {
        status_and_body(self.slack_request(endpoint, body, secret, age_seconds))
    }

    pub fn slack_request(
        &self,
        endpoint: &str,
        body: String,
        secret: &str,
        age_seconds: i64,
    ) -> RequestBuilder {
        let timestamp = chrono::Utc::now().timestamp() - age_seconds;
        let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes())
            .unwrap()
            .chain_update(format!("v0:{timestamp}:{body}"));
        let request = self
            .http
            .post(format!("{}/chat/slack/{endpoint}", self.url))
            .header("x-slack-request-timestamp", timestamp);
        request
            .header("x-slack-signature", format!("v0={}", hex::encode(mac.finalize().into_bytes())))
            .body(body)
    }

    #[track_caller]
    pub fn slack_event(&self, event: &Value) -> Value {
        super::expect(200, self.slack_signed("events", event.to_string(), SIGNING_SECRET, 0))
    }

    #[track_caller]
    pub fn slack_click(&self, user: &str, message: &Value, action: &str) {
        super::expect(
            200,
            self.slack_signed("actions", click_form(user, message, action), SIGNING_SECRET, 0),
        );
    }
}

pub fn click_form(user: &str, message: &Value, action: &str) -> String {
    serde_urlencoded::to_string([("payload", click_payload(user, message, action).to_string())])
        .unwrap()
}

/// `action` is a button's `action_id`, or the label of a menu's option.
pub fn click_payload(user: &str, message: &Value, action: &str) -> Value {
    let mut menus = message["blocks"].as_array().unwrap().iter().map(|block| &block["accessory"]);
    let button = buttons(message)
        .into_iter()
        .chain(menus.clone().cloned())
        .find(|button| button["action_id"] == action);
    let button =
        button.map(|it| json!({"type": "button", "action_id": action, "value": it["value"]}));
    let option = menus.find_map(|menu| {
        let option = menu["options"].as_array()?.iter().find(|it| it["text"]["text"] == action)?;
        Some(json!({"type": "overflow", "action_id": menu["action_id"], "selected_option": option}))
    });
    json!({
        "type": "block_actions",
        "trigger_id": "1.2.abc",
        "team": {"id": "T1"},
        "user": {"id": user},
        "channel": {"id": message["channel"]},
        "container": {"type": "message", "channel_id": message["channel"], "message_ts": message["ts"]},
        "message": {"ts": message["ts"], "thread_ts": message["thread_ts"]},
        "actions": [button.or(option).unwrap()],
    })
}
