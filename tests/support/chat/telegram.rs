//! Telegram. Its groups are forums, and each message at the top of one opens a topic.

use std::sync::LazyLock;

use regex::Regex;

use super::markup::{bare_mentions, captures, of_html, utf16};
use super::wire::long_poll;
use super::*;

pub const TELEGRAM_TOKEN: &str = "500:telegram-test-token";
const SECRET: &str = "telegram-test-secret";
const TAGS: [&str; 6] = ["b", "i", "s", "a", "code", "pre"];
static MENTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"<a href="tg://user\?id=(\d+)">"#).unwrap());

pub struct Telegram {
    pub has_webhook: bool,
}

pub fn telegram_request(api: &Api, secret: &str, update: &Value) -> RequestBuilder {
    let request = api.http.post(format!("{}/chat/telegram", api.url));
    request.header("x-telegram-bot-api-secret-token", secret).json(update)
}

fn result(value: Value) -> Reply {
    json!({"ok": true, "result": value}).into()
}

fn refusal(status: u16, description: &str) -> Reply {
    Reply::json(status, json!({"ok": false, "error_code": status, "description": description}))
}

/// An id is taken as a number or as a string.
fn digits(value: &Value) -> String {
    value.as_i64().map_or(word(value).to_owned(), |it| it.to_string())
}

fn keys(message: &Value) -> impl Iterator<Item = &Value> {
    list(&message["reply_markup"]["inline_keyboard"]).iter().flat_map(list)
}

fn check(body: &Value) -> Result<(), &'static str> {
    require(
        body["parse_mode"] == "HTML" && word(&body["text"]).len() <= 32_768,
        "text is too long",
    )?;
    let (text, _) = of_html(word(&body["text"]), &TAGS)?;
    require((1..=4096).contains(&utf16(text.trim())), "message is empty or too long")?;
    require(
        keys(body).all(|it| (1..=64).contains(&word(&it["callback_data"]).len())),
        "BUTTON_DATA_INVALID",
    )
}

fn message(workspace: &mut Workspace, chat: &str, topic: &str, from: Value) -> Value {
    let chat = json!({"id": chat.parse::<i64>().unwrap(), "type": if chat.starts_with('-') { "supergroup" } else { "private" }});
    let mut message = json!({"message_id": workspace.next_id(), "chat": chat, "from": from});
    if let Ok(topic) = topic.parse::<i64>() {
        (message["message_thread_id"], message["is_topic_message"]) = (json!(topic), json!(true));
    }
    message
}

impl Telegram {
    fn update(&self, workspace: &mut Workspace, kind: &str, content: Value) -> Event {
        let update = json!({"update_id": workspace.next_id(), kind: content});
        match self.has_webhook {
            true => Event::Request(Box::new(move |api| telegram_request(api, SECRET, &update))),
            false => Event::Streamed(update),
        }
    }

    fn from(&self, who: Who) -> Value {
        json!({"id": 1000 + who as i64, "is_bot": who == Who::Robot, "first_name": format!("{who:?}")})
    }
}

impl Protocol for Telegram {
    fn name(&self) -> &'static str {
        "telegram"
    }

    fn settings(&self, url: &str) -> String {
        let hook = self
            .has_webhook
            .then(|| format!("\nwebhook_secret = '{SECRET}'\nwebhook_url = '{PUBLIC_URL}'"));
        format!("bot_token = '{TELEGRAM_TOKEN}'\napi_base = '{url}'{}", hook.unwrap_or_default())
    }

    fn user(&self, who: Who) -> String {
        digits(&self.from(who)["id"])
    }

    fn channel(&self, room: Room) -> String {
        match room {
            Room::Team => "-1001".into(),
            Room::Second => "-1002".into(),
            Room::Unlisted => "-1099".into(),
            Room::Direct(who) => self.user(who),
        }
    }

    fn has_stream(&self) -> bool {
        !self.has_webhook
    }

    /// An offset deletes the updates before it.
    fn hold(&self, shared: &Mutex<Workspace>, call: &Call, stream: &mut TcpStream) -> bool {
        if call.route() != ["POST", &format!("bot{TELEGRAM_TOKEN}"), "getUpdates"]
            || self.has_webhook
        {
            return false;
        }
        shared
            .lock()
            .unwrap()
            .stream
            .retain(|it| it["update_id"].as_u64() >= call.body["offset"].as_u64());
        let patience = Duration::from_secs(call.body["timeout"].as_u64().unwrap_or(0));
        long_poll(shared, stream, patience, |workspace, is_over| {
            workspace.is_connected = true;
            (is_over || !workspace.stream.is_empty()).then(|| result(json!(workspace.stream)))
        });
        true
    }

    fn posts_in(&self, call: &Call) -> Option<String> {
        (call.path.last()? == "sendMessage").then(|| digits(&call.body["chat_id"]))
    }

    fn rate_limit(&self) -> Reply {
        Reply::json(429, json!({"ok": false, "error_code": 429, "parameters": {"retry_after": 1}}))
    }

    fn forbidden(&self) -> Reply {
        refusal(403, "Forbidden: bot was kicked from the supergroup chat")
    }

    fn answer(&self, workspace: &mut Workspace, call: &Call) -> Result<Reply, &'static str> {
        let (body, bot, chat) =
            (&call.body, format!("bot{TELEGRAM_TOKEN}"), digits(&call.body["chat_id"]));
        let method = match call.route()[..] {
            ["GET", "file", token, "documents", number] if token == bot => {
                return Ok(Reply::text(200, &workspace.files[number.parse::<usize>().unwrap()].1));
            }
            _ if workspace.closed.contains(&chat) => return Ok(self.forbidden()),
            ["POST", token, method] if token == bot => method,
            _ => return Ok(refusal(401, "Unauthorized")),
        };
        Ok(result(match method {
            "getMe" => json!({"id": 500, "is_bot": true, "username": "layby_bot"}),
            "getChat" => json!({"id": chat}),
            "getFile" => json!({"file_path": format!("documents/{}", word(&body["file_id"]))}),
            "getWebhookInfo" => json!({"url": word(&workspace.notes["webhook"])}),
            "setWebhook" if body["secret_token"] == SECRET => {
                workspace.notes["webhook"] = body["url"].clone();
                json!(true)
            }
            "sendChatAction" if body["action"] == "typing" => {
                workspace.typing.push(chat);
                json!(true)
            }
            "answerCallbackQuery" => {
                require(word(&body["text"]).chars().count() <= 200, "MESSAGE_TOO_LONG")?;
                workspace.whisper(
                    &json!(word(&body["callback_query_id"]).split('/').next()),
                    &body["text"],
                );
                json!(true)
            }
            "sendMessage" | "sendDocument" => {
                let (topic, file) = (digits(&body["message_thread_id"]), &body["document"]);
                let is_topic = |it: &Value| {
                    digits(&it["message_thread_id"]) == topic && digits(&it["chat"]["id"]) == chat
                };
                require(
                    topic.is_empty() || workspace.heard.iter().any(is_topic),
                    "message thread not found",
                )?;
                let mut sent =
                    message(workspace, &chat, &topic, json!({"id": 500, "is_bot": true}));
                if method == "sendDocument" {
                    sent["file"] = json!(
                        workspace.keep_file(word(&file["name"]), word(&file["text"]).as_bytes())
                    );
                } else {
                    check(body)?;
                    (sent["text"], sent["reply_markup"]) =
                        (body["text"].clone(), body["reply_markup"].clone());
                }
                workspace.messages.push(sent.clone());
                sent
            }
            "editMessageText" => {
                check(body)?;
                let is_it = |it: &&mut Value| {
                    it["message_id"] == body["message_id"] && digits(&it["chat"]["id"]) == chat
                };
                let sent =
                    workspace.messages.iter_mut().find(is_it).ok_or("message to edit not found")?;
                if (&sent["text"], &sent["reply_markup"]) == (&body["text"], &body["reply_markup"])
                {
                    return Ok(refusal(400, "Bad Request: message is not modified"));
                }
                (sent["text"], sent["reply_markup"]) =
                    (body["text"].clone(), body["reply_markup"].clone());
                sent.clone()
            }
            _ => return Err("Not Found"),
        }))
    }

    fn read(&self, workspace: &Workspace, sent: &Value) -> Post {
        let (text, prose) = of_html(word(&sent["text"]), &TAGS).unwrap();
        Post {
            id: digits(&sent["message_id"]),
            place: Place {
                channel: digits(&sent["chat"]["id"]),
                thread: digits(&sent["message_thread_id"]),
            },
            text,
            buttons: keys(sent).map(|it| (word(&it["text"]).to_owned(), it.clone())).collect(),
            notified: [captures(&MENTION, word(&sent["text"])), bare_mentions(&prose)].concat(),
            file: workspace.file(&sent["file"]),
            raw: sent.clone(),
        }
    }

    /// In a topic it replies to the latest message of a bot's.
    fn say(&self, workspace: &mut Workspace, speech: &Speech) -> (String, Vec<Event>) {
        let Place { channel, thread } = &speech.place;
        let topic = if thread.is_empty() && channel.starts_with('-') {
            workspace.next_id().to_string()
        } else {
            thread.clone()
        };
        let mut said = message(workspace, channel, &topic, self.from(speech.who));
        let is_there =
            |it: &&Value| it["chat"] == said["chat"] && digits(&it["message_thread_id"]) == topic;
        let all = workspace.heard.iter().chain(&workspace.messages).filter(is_there);
        let latest = all
            .filter(|it| it["from"]["is_bot"] == true)
            .max_by_key(|it| it["message_id"].as_u64())
            .cloned();
        if !topic.is_empty() {
            said["reply_to_message"] =
                latest.unwrap_or(json!({"forum_topic_created": {"name": "Topic"}}));
        }
        let text = if speech.mentions_bot {
            format!("@layby_bot {}", speech.text)
        } else {
            speech.text.clone()
        };
        said[if speech.file.is_some() { "caption" } else { "text" }] = json!(text);
        if let Some((name, bytes)) = &speech.file {
            let id = workspace.keep_file(name, bytes).to_string();
            said["document"] = json!({"file_id": id, "file_name": name, "file_size": bytes.len()});
        }
        workspace.heard.push(said.clone());
        (topic, vec![self.update(workspace, "message", said)])
    }

    fn click(&self, workspace: &mut Workspace, who: Who, post: &Post, label: &str) -> Event {
        let id = format!("{}/{}", self.user(who), workspace.next_id());
        let query = json!({"id": id, "from": self.from(who), "data": post.button(label)["callback_data"], "message": post.raw});
        self.update(workspace, "callback_query", query)
    }
}
