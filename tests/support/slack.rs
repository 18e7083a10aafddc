//! A fake Slack with the real one's limits, which also sends signed events and clicks.

use std::collections::{HashMap, VecDeque};
use std::net::TcpStream;
use std::sync::{Arc, Mutex, MutexGuard};

use hmac::{Hmac, KeyInit, Mac};
use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use super::server::{self, Request, respond};
use super::{Api, status_and_body, text, until};

pub const ROOT: &str = "1700000000.000100";
pub const SIGNING_SECRET: &str = "test-signing-secret";
const BOT_TOKEN: &str = "xoxb-test-token";

pub struct FakeSlack {
    url: String,
    state: Arc<Mutex<Workspace>>,
}

#[derive(Default)]
pub struct Workspace {
    /// Posts as they now stand, with their `ts`.
    pub messages: Vec<Value>,
    pub ephemerals: Vec<Value>,
    pub down: bool,
    pub requests: usize,
    /// What befalls the next posts.
    pub mishaps: VecDeque<Mishap>,
    violations: Vec<String>,
}

pub enum Mishap {
    RateLimit,
    /// The post is made, and the connection closes before the reply.
    LostReply,
    Error(&'static str),
}

impl FakeSlack {
    pub fn start() -> Self {
        let state = Arc::<Mutex<Workspace>>::default();
        let shared = state.clone();
        Self {
            url: server::serve(move |request, stream| {
                shared.lock().unwrap().handle(&request, stream)
            }),
            state,
        }
    }

    pub fn config(&self) -> String {
        let channels = "{ C01 = 'team', C02 = { audience = 'team', people = ['alice'] } }";
        format!(
            "[chat.slack]\nbot_token = '{BOT_TOKEN}'\nsigning_secret = '{SIGNING_SECRET}'\napi_base = '{}/api'\nchannels = {channels}\n",
            self.url
        )
    }

    pub fn workspace(&self) -> MutexGuard<'_, Workspace> {
        self.state.lock().unwrap()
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
    pub fn await_whisper(&self, user: &str) -> String {
        until("a private message", || {
            self.workspace()
                .ephemerals
                .iter()
                .find(|it| it["user"] == user)
                .map(|it| text(&it["text"]))
        })
    }
}

impl Drop for FakeSlack {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.workspace().violations, [""; 0], "Slack refused requests");
        }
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

impl Workspace {
    fn handle(&mut self, request: &Request, stream: &mut TcpStream) {
        self.requests += 1;
        if self.down {
            return respond(stream, 503, "", "down");
        }
        let mishap =
            request.path.ends_with("postMessage").then(|| self.mishaps.pop_front()).flatten();
        let reply = match mishap {
            Some(Mishap::RateLimit) => {
                return respond(
                    stream,
                    429,
                    "retry-after: 1\r\n",
                    r#"{"ok":false,"error":"ratelimited"}"#,
                );
            }
            Some(Mishap::Error(error)) => json!({"ok": false, "error": error}),
            None | Some(Mishap::LostReply) => self.call(request).unwrap_or_else(|error| {
                self.violations.push(format!("{}: {error}", request.path));
                json!({"ok": false, "error": error})
            }),
        };
        if !matches!(mishap, Some(Mishap::LostReply)) {
            respond(stream, 200, "content-type: application/json\r\n", &reply.to_string());
        }
    }

    fn call(&mut self, request: &Request) -> Result<Value, &'static str> {
        require(
            request.headers.get("authorization") == Some(&format!("Bearer {BOT_TOKEN}")),
            "invalid_auth",
        )?;
        // This method takes no JSON.
        let query_of = |method| request.path.strip_prefix(&format!("/api/conversations.{method}?"));
        if let Some(query) = query_of("replies").or(query_of("history")) {
            let query: HashMap<String, String> = serde_urlencoded::from_str(query).unwrap();
            require(
                query.contains_key("ts") == query_of("replies").is_some(),
                "invalid_arguments",
            )?;
            let in_thread = |it: &&Value| {
                it["channel"] == query["channel"] && it["thread_ts"] == json!(query.get("ts"))
            };
            let mut messages: Vec<_> = self.messages.iter().filter(in_thread).cloned().collect();
            if !query.contains_key("include_all_metadata") {
                messages
                    .iter_mut()
                    .for_each(|message| message["metadata"]["event_payload"] = Value::Null);
            }
            return Ok(json!({"ok": true, "messages": messages}));
        }
        require(
            request.headers["content-type"].starts_with("application/json"),
            "invalid_post_type",
        )?;
        let mut body: Value = serde_json::from_slice(&request.body).map_err(|_| "invalid_json")?;
        if request.path == "/api/conversations.open" {
            let user = body["users"].as_str().filter(|user| user.starts_with('U'));
            return Ok(
                json!({"ok": true, "channel": {"id": direct(user.ok_or("user_not_found")?)}}),
            );
        }
        check(&body)?;
        match request.path.as_str() {
            "/api/chat.postMessage" => {
                body["ts"] = json!(format!("1800000000.{:06}", self.messages.len()));
                self.messages.push(body.clone());
            }
            "/api/chat.update" => {
                let same =
                    |it: &&mut Value| it["ts"] == body["ts"] && it["channel"] == body["channel"];
                let message = self.messages.iter_mut().find(same).ok_or("message_not_found")?;
                require(
                    body["blocks"].is_array(),
                    "an update must say what becomes of the blocks",
                )?;
                (message["text"], message["blocks"]) =
                    (body["text"].clone(), body["blocks"].clone());
            }
            "/api/chat.postEphemeral" if body["user"].is_string() => {
                self.ephemerals.push(body.clone())
            }
            _ => return Err("unknown_method"),
        }
        Ok(json!({"ok": true, "channel": body["channel"], "ts": body["ts"]}))
    }
}

fn require(holds: bool, error: &'static str) -> Result<(), &'static str> {
    holds.then_some(()).ok_or(error)
}

fn check(body: &Value) -> Result<(), &'static str> {
    let fits = |value: &Value, most| {
        value.as_str().is_some_and(|text| (1..=most).contains(&text.encode_utf16().count()))
    };
    let channel = body["channel"].as_str().unwrap_or_default();
    require(matches!(channel, "C01" | "C02") || channel.starts_with("DU"), "channel_not_found")?;
    require(fits(&body["text"], 4000), "msg_too_long")?;
    require(body.get("thread_ts").is_none_or(|ts| fits(ts, 20)), "invalid_thread_ts")?;
    let blocks = body["blocks"].as_array().cloned().unwrap_or_default();
    require(
        blocks.len() <= 50 && fits(&json!(body["blocks"].to_string()), 13_000),
        "msg_blocks_too_long",
    )?;
    for block in &blocks {
        let valid = match block["type"].as_str() {
            Some("section") => {
                let menu = block["accessory"]["options"].as_array();
                let is_option =
                    |it: &Value| fits(&it["text"]["text"], 75) && fits(&it["value"], 75);
                menu.is_none_or(|it| (2..=5).contains(&it.len()) && it.iter().all(is_option))
                    && fits(&block["text"]["text"], 3000)
                    && (block["text"]["type"] == "plain_text" || block["text"]["verbatim"] == true)
            }
            Some("context") => fits(&block["elements"][0]["text"], 3000),
            Some("actions") => buttons(body).iter().all(|it| {
                fits(&it["text"]["text"], 75)
                    && fits(&it["value"], 2000)
                    && fits(&it["action_id"], 255)
            }),
            _ => false,
        };
        require(valid, "invalid_blocks")?;
    }
    Ok(())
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

/// `action` is a button's `action_id`, or the label of a menu's option.
pub fn click_form(user: &str, message: &Value, action: &str) -> String {
    let button = buttons(message).into_iter().find(|button| button["action_id"] == action);
    let button =
        button.map(|it| json!({"type": "button", "action_id": action, "value": it["value"]}));
    let mut menus = message["blocks"].as_array().unwrap().iter().map(|block| &block["accessory"]);
    let option = menus.find_map(|menu| {
        let option = menu["options"].as_array()?.iter().find(|it| it["text"]["text"] == action)?;
        Some(json!({"type": "overflow", "action_id": menu["action_id"], "selected_option": option}))
    });
    let payload = json!({
        "type": "block_actions",
        "team": {"id": "T1"},
        "user": {"id": user},
        "channel": {"id": message["channel"]},
        "container": {"type": "message", "channel_id": message["channel"], "message_ts": message["ts"]},
        "message": {"ts": message["ts"], "thread_ts": message["thread_ts"]},
        "actions": [button.or(option).unwrap()],
    });
    serde_urlencoded::to_string([("payload", payload.to_string())]).unwrap()
}
