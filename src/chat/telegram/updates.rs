//! What Telegram sends us. It keeps each update until we confirm it, so we store no cursor.

use std::time::Duration;

use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until, timeout};

use super::{NAME, Telegram};
use crate::chat::api::{Loose, with};
use crate::chat::{Action, ChatMessage, Click, Ear, Earlier, PostError, Result, Upload};
use crate::domain::{Address, limits, text};

pub const WANTED: [&str; 2] = ["message", "callback_query"];
const POLL_SECONDS: u64 = 30;
/// For a server that answers an idle poll at once.
const SHORTEST_POLL: Duration = Duration::from_millis(200);
const ANSWER_TIME: Duration = Duration::from_secs(2);
const ANSWER_BYTES: usize = 196;

impl Telegram {
    pub(super) async fn poll(&self, ear: &dyn Ear) -> Result<()> {
        let (mut offset, mut seconds) = (None, 0);
        loop {
            let (began, body) =
                (Instant::now(), json!({"timeout": seconds, "allowed_updates": WANTED}));
            let request = self.request("getUpdates").json(&with(body, "offset", offset));
            let request = request.timeout(limits::CHAT_TIME + Duration::from_secs(seconds));
            let updates = self.send("getUpdates", "", request).await?;
            ear.connected();
            for update in updates.list("") {
                self.take_update(update, ear).await?;
            }
            // It is used once. After a quiet week ids begin anew, and an old offset would delete them.
            offset =
                updates.list("").last().map(|last| last.number("/update_id").saturating_add(1));
            if offset.is_none() && seconds > 0 {
                sleep_until(began + SHORTEST_POLL).await;
            }
            seconds = POLL_SECONDS;
        }
    }

    pub(super) async fn take_update(&self, update: &Value, ear: &dyn Ear) -> Result<()> {
        match (update.get("message"), update.get("callback_query")) {
            (Some(message), _) => self.take_message(message, ear).await,
            (_, Some(query)) => self.take_click(query, ear).await,
            _ => Ok(()),
        }
    }

    async fn take_click(&self, query: &Value, ear: &dyn Ear) -> Result<()> {
        let (prompt, data, user) =
            (query.at("/message"), query.text("/data"), id(query, "/from/id"));
        // A client can send any data from any message, and only a prompt may be redrawn.
        let buttons =
            prompt.list("/reply_markup/inline_keyboard").iter().flat_map(|row| row.list(""));
        let message = buttons.map(|it| it.text("/callback_data")).find(|it| *it == data);
        let reply = match Action::from_payload(data) {
            None => "That is no button of Layby's.".to_owned(),
            Some(answer) => {
                let click = Click {
                    id: Some(id(query, "/id")),
                    message: message.map(|_| id(prompt, "/message_id")),
                    is_answered_inline: true,
                    ..Click::new(address(prompt), &user, answer)
                };
                ear.click(click).await?
            }
        };
        let answer = json!({
            "callback_query_id": query.at("/id"),
            "text": text::head(&text::excerpt(&reply, ANSWER_BYTES), ANSWER_BYTES + 3),
            "show_alert": !reply.starts_with("Recorded"),
        });
        // It is refused once the click is old, and the redrawn prompt then has to do.
        if let Ok(Err(error)) =
            timeout(ANSWER_TIME, self.call("answerCallbackQuery", &answer)).await
        {
            tracing::debug!("{error}");
        }
        Ok(())
    }

    async fn take_message(&self, posted: &Value, ear: &dyn Ear) -> Result<()> {
        let user = id(posted, "/from/id");
        // A post in a chat's name, as by an anonymous admin, is nobody's.
        if user.is_empty() || posted.flag("/from/is_bot") || posted.get("sender_chat").is_some() {
            return Ok(());
        }
        let me = self.token.expose_secret().split(':').next().unwrap_or_default();
        // In a topic, a message that replies to nothing names the topic's start.
        let quoted =
            posted.get("reply_to_message").filter(|it| it.get("forum_topic_created").is_none());
        let answers_us = quoted.is_some_and(|it| id(it, "/from/id") == me);
        let file = posted.get("document");
        let mut message = ChatMessage {
            is_direct: posted.text("/chat/type") == "private",
            answers_us,
            quoted: quoted
                .filter(|_| !answers_us)
                .map(|it| Earlier::new(it.text("/from/first_name"), [words(it)])),
            uploads: file.map(upload).into_iter().collect(),
            ..ChatMessage::new(address(posted), &user, &id(posted, "/message_id"), words(posted))
        };
        // Another's words must not pass for the forwarder's own, least of all as a command.
        if posted.get("forward_origin").is_some() {
            message.quoted = Some(Earlier::new("forwarded", [words(posted)]));
            message.text.clear();
        }
        let name = match message.text.contains('@') {
            true => {
                PostError::unless_lasting(self.username().await)?.map(|name| format!("@{name}"))
            }
            false => None,
        };
        name.iter().for_each(|name| message.heed(name));
        let first = message.text.split_whitespace().next().unwrap_or_default().to_owned();
        match first.strip_prefix('/').map(|command| command.split_once('@')) {
            Some(Some((command, bot)))
                if name.is_some_and(|it| it.eq_ignore_ascii_case(&format!("@{bot}"))) =>
            {
                (message.text, message.names_us) =
                    (message.text.replacen(&first, &format!("/{command}"), 1), true);
            }
            Some(Some(_)) if !message.is_direct => return Ok(()),
            Some(None) => message.names_us |= crate::domain::Slash::parse(&message.text).is_some(),
            _ => {}
        }
        // Clients send it when a chat is opened.
        if first == "/start" {
            message.text = "/help".to_owned();
        }
        // A group or a topic is one session, but no thread of ours.
        if message.is_addressed() { ear.message(message).await } else { Ok(()) }
    }
}

fn id(value: &Value, path: &str) -> String {
    value.required(path).unwrap_or_default()
}

fn words(message: &Value) -> &str {
    message.some("/text").unwrap_or(message.text("/caption"))
}

/// A reply outside a forum has a thread id too, which no post may name.
fn address(message: &Value) -> Address {
    let topic = message.flag("/is_topic_message").then(|| id(message, "/message_thread_id"));
    Address::new(NAME, &id(message, "/chat/id"), &topic.unwrap_or_default())
}

fn upload(file: &Value) -> Upload {
    let [name, source] = ["/file_name", "/file_id"].map(|path| file.text(path).to_owned());
    Upload { name, size: file.number("/file_size"), source }
}
