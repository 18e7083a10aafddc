//! Slack, by the Events API or in Socket Mode.

use std::sync::LazyLock;

use regex::Regex;

use super::markup::{captures, unescaped, utf16};
use super::wire::{Outgoing, websocket};
use super::*;
use crate::support::{SIGNING_SECRET, buttons, click_payload, shown};

const BOT_TOKEN: &str = "xoxb-test-token";
const APP_TOKEN: &str = "xapp-test-token";
const SCOPES: &str = "x-oauth-scopes: chat:write,app_mentions:read,channels:history,im:history,im:write,\
                      reactions:write,files:read,files:write\r\n";
static MENTION: LazyLock<Regex> = LazyLock::new(|| Regex::new("<[@!]([^>]+)>").unwrap());

pub struct Slack {
    pub socket_mode: bool,
}

impl Slack {
    /// `endpoint` is that of the Events API.
    pub fn event(
        &self,
        workspace: &mut Workspace,
        endpoint: &'static str,
        payload: Value,
    ) -> Event {
        let (kind, body) = match endpoint {
            "events" => ("events_api", payload.to_string()),
            "commands" => ("slash_commands", serde_urlencoded::to_string(&payload).unwrap()),
            _ => (
                "interactive",
                serde_urlencoded::to_string([("payload", payload.to_string())]).unwrap(),
            ),
        };
        let id = workspace.next_id().to_string();
        match self.socket_mode {
            true => Event::Streamed(json!({"envelope_id": id, "type": kind, "payload": payload})),
            false => Event::Request(Box::new(move |api| {
                api.slack_request(endpoint, body.clone(), SIGNING_SECRET, 0)
            })),
        }
    }
}

impl Protocol for Slack {
    fn name(&self) -> &'static str {
        "slack"
    }

    fn settings(&self, url: &str) -> String {
        let (key, secret) = if self.socket_mode {
            ("app_token", APP_TOKEN)
        } else {
            ("signing_secret", SIGNING_SECRET)
        };
        format!("bot_token = '{BOT_TOKEN}'\n{key} = '{secret}'\napi_base = '{url}/api'")
    }

    fn user(&self, who: Who) -> String {
        format!("U{:02}", who as u8)
    }

    fn channel(&self, room: Room) -> String {
        match room {
            Room::Team => "C01".into(),
            Room::Second => "C02".into(),
            Room::Unlisted => "C99".into(),
            Room::Direct(who) => format!("D{}", self.user(who)),
        }
    }

    fn has_stream(&self) -> bool {
        self.socket_mode
    }

    /// An event comes again until it is acknowledged. A click does not.
    fn hold(&self, shared: &Mutex<Workspace>, call: &Call, stream: &mut TcpStream) -> bool {
        if call.route() != ["GET", "socket"] {
            return false;
        }
        shared.lock().unwrap().stream.retain(|envelope| envelope["type"] == "events_api");
        let mut sent = Vec::new();
        websocket(shared, call, stream, json!({"type": "hello"}), |workspace, receipt| {
            workspace.is_connected = true;
            if let Some(receipt) = receipt {
                let index = workspace
                    .stream
                    .iter()
                    .position(|it| it["envelope_id"] == receipt["envelope_id"]);
                let envelope =
                    index.map(|index| workspace.stream.remove(index)).unwrap_or_default();
                if receipt["payload"]["text"].is_string() {
                    workspace.whisper(&envelope["payload"]["user_id"], &receipt["payload"]["text"]);
                }
            }
            let frames: Vec<_> =
                workspace.stream.iter().filter(|it| !sent.contains(*it)).cloned().collect();
            sent.extend(frames.clone());
            Outgoing { frames, close: None }
        });
        true
    }

    fn posts_in(&self, call: &Call) -> Option<String> {
        (call.route() == ["POST", "api", "chat.postMessage"])
            .then(|| word(&call.body["channel"]).to_owned())
    }

    fn rate_limit(&self) -> Reply {
        Reply::json(429, json!({"ok": false, "error": "ratelimited"})).with("retry-after: 1\r\n")
    }

    fn forbidden(&self) -> Reply {
        json!({"ok": false, "error": "not_in_channel"}).into()
    }

    fn answer(&self, workspace: &mut Workspace, call: &Call) -> Result<Reply, &'static str> {
        let is_app = call.path.last().is_some_and(|it| it == "apps.connections.open");
        let is_signed = call.header("authorization")
            == format!("Bearer {}", if is_app { APP_TOKEN } else { BOT_TOKEN });
        let mut reply = match call.route()[..] {
            ["POST", "upload", number] => {
                workspace.files[number.parse::<usize>().unwrap()].1 = call.bytes.clone();
                return Ok(Reply::text(200, "OK"));
            }
            _ if !is_signed => return Ok(json!({"ok": false, "error": "invalid_auth"}).into()),
            ["GET", "files", number] => {
                return Ok(Reply::text(200, &workspace.files[number.parse::<usize>().unwrap()].1));
            }
            _ if workspace.closed.contains(&word(&call.query["channel"]).to_owned()) => {
                return Ok(self.forbidden());
            }
            _ if is_app => json!({"url": workspace.url.replace("http", "ws") + "/socket"}),
            // These methods take no JSON.
            ["GET", "api", method] => read(workspace, method, &call.query)?,
            ["POST", "api", method] if call.body.is_object() => {
                write(workspace, method, call.body.clone())?
            }
            _ => return Err("invalid_post_type"),
        };
        reply["ok"] = json!(true);
        Ok(Reply::from(reply).with(SCOPES))
    }

    fn read(&self, workspace: &Workspace, message: &Value) -> Post {
        let markup = shown(message);
        let accessories = list(&message["blocks"]).iter().map(|block| block["accessory"].clone());
        let accessories =
            accessories.flat_map(|it| [list(&it["options"]).to_vec(), vec![it]].concat());
        let controls =
            buttons(message).into_iter().chain(accessories).filter(|it| it["text"].is_object());
        Post {
            id: word(&message["ts"]).into(),
            place: Place {
                channel: word(&message["channel"]).into(),
                thread: word(&message["thread_ts"]).into(),
            },
            text: unescaped(&markup),
            buttons: controls.map(|it| (word(&it["text"]["text"]).to_owned(), it)).collect(),
            notified: captures(&MENTION, &(markup + word(&message["text"]))),
            file: workspace.file(&message["file"]),
            raw: message.clone(),
        }
    }

    fn say(&self, workspace: &mut Workspace, speech: &Speech) -> (String, Vec<Event>) {
        let (Place { channel, thread }, ts) =
            (&speech.place, format!("1700000000.{:06}", workspace.next_id()));
        let (is_direct, text) = (
            channel.starts_with('D'),
            speech.text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        );
        let mut message = json!({
            "type": "message",
            "channel": channel,
            "channel_type": if is_direct { "im" } else { "channel" },
            "user": self.user(speech.who),
            "text": if speech.mentions_bot { format!("<@UBOT> {text}") } else { text },
            "ts": ts,
        });
        if !thread.is_empty() {
            message["thread_ts"] = json!(thread);
        }
        if speech.who == Who::Robot {
            message["bot_id"] = json!("B1");
        }
        if let Some((name, bytes)) = &speech.file {
            let url =
                format!("{}/files/{}", workspace.url.clone(), workspace.keep_file(name, bytes));
            message["subtype"] = json!("file_share");
            message["files"] =
                json!([{"name": name, "size": bytes.len(), "url_private_download": url}]);
        }
        workspace.heard.push(message.clone());
        // A mention comes twice, under two event ids.
        let kinds = ["message"]
            .into_iter()
            .chain((speech.mentions_bot && !is_direct).then_some("app_mention"));
        let events = kinds.map(|kind| {
            message["type"] = json!(kind);
            let (id, bot) = (format!("Ev{}", workspace.next_id()), json!([{"user_id": "UBOT", "is_bot": true}]));
            self.event(workspace, "events", json!({"type": "event_callback", "event_id": id, "authorizations": bot, "event": message}))
        });
        let events = events.collect();
        (if thread.is_empty() && !is_direct { ts } else { thread.clone() }, events)
    }

    fn click(&self, workspace: &mut Workspace, who: Who, post: &Post, label: &str) -> Event {
        let action = post.button(label)["action_id"].as_str().unwrap_or(label);
        self.event(workspace, "actions", click_payload(&self.user(who), &post.raw, action))
    }
}

fn read(workspace: &mut Workspace, method: &str, query: &Value) -> Result<Value, &'static str> {
    Ok(match method {
        "auth.test" => json!({"user": "layby", "team": "Acme"}),
        "usergroups.users.list" => json!({"users": workspace.notes[word(&query["usergroup"])]}),
        "files.getUploadURLExternal" => {
            require(
                word(&query["length"]).parse().is_ok_and(|it: usize| it > 0),
                "missing_argument",
            )?;
            let number = workspace.keep_file(word(&query["filename"]), &[]);
            json!({"file_id": format!("F{number}"), "upload_url": format!("{}/upload/{number}", workspace.url)})
        }
        "conversations.replies" | "conversations.history" => {
            require(query["ts"].is_string() == method.ends_with("replies"), "invalid_arguments")?;
            let is_there = |it: &&Value| {
                it["channel"] == query["channel"]
                    && [&it["thread_ts"], &it["ts"]].contains(&&query["ts"])
            };
            let mut messages: Vec<_> = workspace
                .heard
                .iter()
                .chain(&workspace.messages)
                .filter(is_there)
                .cloned()
                .collect();
            if query["include_all_metadata"] != "true" {
                messages
                    .iter_mut()
                    .for_each(|message| message["metadata"]["event_payload"] = Value::Null);
            }
            json!({"messages": messages})
        }
        _ => return Err("unknown_method"),
    })
}

fn write(workspace: &mut Workspace, method: &str, mut body: Value) -> Result<Value, &'static str> {
    let ts = json!(format!("1800000000.{:06}", workspace.messages.len()));
    match method {
        "conversations.open" => {
            require(word(&body["users"]).starts_with('U'), "user_not_found")?;
            return Ok(json!({"channel": {"id": format!("D{}", word(&body["users"]))}}));
        }
        "assistant.threads.setStatus" => {
            require(
                body["thread_ts"].is_string() && body["status"].is_string(),
                "invalid_arguments",
            )?;
            workspace.typing.push(word(&body["channel_id"]).to_owned());
        }
        "reactions.add" | "reactions.remove" => {
            require(
                body["timestamp"].is_string() && body["name"].is_string(),
                "no_item_specified",
            )?;
            workspace.typing.push(word(&body["channel"]).to_owned());
        }
        "views.open" => {
            let view = &body["view"];
            require(
                fits(&body["trigger_id"], 100) && fits(&view["title"]["text"], 24),
                "invalid_arguments",
            )?;
            require(
                fits(&view["private_metadata"], 3000) && view["submit"].is_object(),
                "invalid_arguments",
            )?;
            require(
                view["blocks"][0]["element"]["max_length"].as_u64() <= Some(3000),
                "invalid_arguments",
            )?;
            workspace.notes["view"] = view.clone();
        }
        "files.completeUploadExternal" => {
            let file: usize = word(&body["files"][0]["id"])
                .trim_start_matches('F')
                .parse()
                .map_err(|_| "file_not_found")?;
            workspace.messages.push(json!({"ts": ts, "channel": body["channel_id"], "thread_ts": body["thread_ts"], "blocks": [], "file": file}));
        }
        "chat.postMessage" => {
            check(&body)?;
            body["ts"] = ts;
            workspace.messages.push(body.clone());
        }
        "chat.update" => {
            check(&body)?;
            let same = |it: &&mut Value| it["ts"] == body["ts"] && it["channel"] == body["channel"];
            let message = workspace.messages.iter_mut().find(same).ok_or("message_not_found")?;
            require(body["blocks"].is_array(), "an update must say what becomes of the blocks")?;
            (message["text"], message["blocks"]) = (body["text"].clone(), body["blocks"].clone());
        }
        "chat.postEphemeral" if body["user"].is_string() => {
            check(&body)?;
            let mut all = workspace.heard.iter().chain(&workspace.messages);
            let is_shown =
                body["thread_ts"].is_null() || all.any(|it| it["thread_ts"] == body["thread_ts"]);
            workspace.ephemerals.extend(is_shown.then(|| body.clone()));
        }
        _ => return Err("unknown_method"),
    }
    Ok(json!({"channel": body["channel"], "ts": body["ts"]}))
}

fn fits(value: &Value, most: usize) -> bool {
    (1..=most).contains(&utf16(word(value)))
}

fn check(body: &Value) -> Result<(), &'static str> {
    let channel = word(&body["channel"]);
    require(matches!(channel, "C01" | "C02") || channel.starts_with("DU"), "channel_not_found")?;
    require(fits(&body["text"], 4000), "msg_too_long")?;
    require(body.get("thread_ts").is_none_or(|ts| fits(ts, 20)), "invalid_thread_ts")?;
    let blocks = list(&body["blocks"]);
    require(
        blocks.len() <= 50 && utf16(&body["blocks"].to_string()) <= 13_000,
        "msg_blocks_too_long",
    )?;
    let is_button = |it: &Value| {
        fits(&it["text"]["text"], 75) && fits(&it["value"], 2000) && fits(&it["action_id"], 255)
    };
    let is_option = |it: &Value| fits(&it["text"]["text"], 75) && fits(&it["value"], 75);
    let is_valid = |block: &Value| match word(&block["type"]) {
        "section" => {
            let (accessory, text) = (&block["accessory"], &block["text"]);
            let menu = accessory["options"].as_array();
            menu.is_none_or(|it| (2..=5).contains(&it.len()) && it.iter().all(is_option))
                && (accessory["type"] != "button" || is_button(accessory))
                && fits(&text["text"], 3000)
                && (text["type"] == "plain_text" || text["verbatim"] == true)
        }
        "context" => fits(&block["elements"][0]["text"], 3000),
        "actions" => {
            (1..=25).contains(&list(&block["elements"]).len())
                && list(&block["elements"]).iter().all(is_button)
        }
        _ => false,
    };
    require(blocks.iter().all(is_valid), "invalid_blocks")
}
