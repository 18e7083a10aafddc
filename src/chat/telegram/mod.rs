//! Telegram's Bot API. The token is in every URL, so no error may name one.

mod updates;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::multipart::Form;
use reqwest::{Method, RequestBuilder};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;

use super::api::{Api, Loose, Memo, file_part, segment, with};
use super::dialect::{bare_id, utf16_units};
use super::message::Button;
use super::{
    Account, Callback, Checked, Content, Dialect, Ear, Key, KeyForm, Platform, PlatformKind,
    PostError, Rejection, Result, Upload,
};
use crate::domain::{Address, Time};

const NAME: &str = "telegram";
const TYPING_RENEWAL: Duration = Duration::from_secs(4);
const BUTTONS_IN_A_ROW: usize = 2;
/// The markup may have eight bytes for each unit of the text.
const BYTES_A_UNIT: usize = 8;

pub const DIALECT: Dialect = Dialect {
    escape: |text| super::dialect::escape_html(&super::dialect::without_mentions(text)),
    person: |name, user| {
        let id = bare_id(user);
        format!("<a href=\"tg://user?id={id}\">{}</a>", name.unwrap_or(&format!("user {id}")))
    },
    size: |html| visible_units(html).max(html.len().div_ceil(BYTES_A_UNIT)),
    text_room: 4096,
    card_room: 4096,
    has_slashes: true,
    ..Dialect::HTML
};

/// Telegram counts the text without its tags, and an entity as one.
fn visible_units(html: &str) -> usize {
    let texts = html.split('<').map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text));
    let excess = |text: &str| 3 * text.matches('&').count() + text.matches("&amp;").count();
    texts.map(|text| utf16_units(text).saturating_sub(excess(text))).sum()
}

pub const KIND: PlatformKind = PlatformKind {
    name: NAME,
    usual_base: Some("https://api.telegram.org"),
    keys: &[WEBHOOK_SECRET, WEBHOOK_URL],
    has_groups: false,
    example_channel: "-1001234567890",
    is_user_id: |id| id.parse::<u64>().is_ok(),
    check: check_table,
    connect: |account| Ok(Arc::new(Telegram::new(account)?)),
};
const WEBHOOK_SECRET: Key = Key { name: "webhook_secret", form: KeyForm::Secret, question: None };
const WEBHOOK_URL: Key =
    Key { name: "webhook_url", form: KeyForm::Url("/chat/telegram"), question: None };

fn check_table(account: &Account, _channels: &[&str]) -> std::result::Result<(), String> {
    if account.url(&WEBHOOK_URL).is_some() && account.secret(&WEBHOOK_SECRET).is_none() {
        return Err(
            "chat.telegram.webhook_url needs `webhook_secret`, or anyone could post to it".into()
        );
    }
    Ok(())
}

pub struct Telegram {
    api: Api,
    token: secrecy::SecretString,
    webhook_secret: Option<secrecy::SecretString>,
    webhook_url: Option<String>,
    /// Ours, under the empty key.
    username: Memo<String>,
}

impl Telegram {
    fn new(account: &Account) -> std::result::Result<Self, String> {
        Ok(Self {
            api: Api::new("Telegram", account.api_base.clone(), None)?,
            token: account.bot_token.clone(),
            webhook_secret: account.secret(&WEBHOOK_SECRET),
            webhook_url: account.url(&WEBHOOK_URL),
            username: Memo::default(),
        })
    }

    fn request(&self, method: &str) -> RequestBuilder {
        self.api.request(Method::POST, &format!("bot{}/{method}", self.token.expose_secret()))
    }

    async fn call(&self, method: &str, body: &Value) -> Result<Value> {
        self.send(method, body.text("/chat_id"), self.request(method).json(body)).await
    }

    async fn send(&self, method: &str, chat: &str, request: RequestBuilder) -> Result<Value> {
        let answer =
            self.api.send(method, if chat.is_empty() { method } else { chat }, request).await?;
        let why = answer.body.text("/description");
        let moved = answer.body.at("/parameters/migrate_to_chat_id").as_i64();
        match (answer.status, moved) {
            (_, Some(id)) => Err(PostError::Refused(
                answer.cause(&format!("the group's id is now {id}; list that under channels")),
            )),
            (400, _) if why.contains("message is not modified") => Ok(Value::Null),
            // The user has blocked the bot or never written to it, or a group has removed it.
            (403, _) => Err(PostError::Refused(answer.cause(why))),
            (status @ (404 | 409), _) => {
                Err(PostError::Misconfigured(answer.cause(&format!("{status} {why}"))))
            }
            _ => Ok(answer.judged("/description")?.at("/result").clone()),
        }
    }

    async fn username(&self) -> Result<String> {
        self.username
            .or_fetch("", async { self.call("getMe", &json!({})).await?.required("/username") })
            .await
    }

    async fn check_delivery(&self) -> Checked {
        let hook = self.call("getWebhookInfo", &json!({})).await.map_err(|it| it.to_string())?;
        match (hook.some("/url"), &self.webhook_secret, hook.some("/last_error_message")) {
            (None, None, _) => Ok("it polls".into()),
            (Some(_), None, _) => Err("a webhook is set, so polling gets nothing; set webhook_secret, or call deleteWebhook".into()),
            (None, Some(_), _) if self.webhook_url.is_none() => Err("no webhook is set; set webhook_url".into()),
            (_, _, Some(error)) if hook.number("/pending_update_count") > 0 => Err(format!("its webhook fails: {error}")),
            _ => Ok("it has a webhook".into()),
        }
    }
}

/// A private chat has its user's id.
fn chat(at: &Address) -> &str {
    at.direct_user().unwrap_or(&at.channel)
}

fn in_topic(body: Value, at: &Address) -> Value {
    with(with(body, "chat_id", Some(chat(at))), "message_thread_id", at.thread.parse::<i64>().ok())
}

/// An edit with no keyboard takes the old one away.
fn draw(content: &Content) -> Value {
    let text = DIALECT.render(&content.blocks());
    let body =
        json!({"text": text, "parse_mode": "HTML", "link_preview_options": {"is_disabled": true}});
    let Content::Card(card) = content else {
        return body;
    };
    let button =
        |it: &Button| json!({"text": it.label, "callback_data": it.action.on(card.request)});
    let rows: Vec<Vec<_>> =
        card.rows(BUTTONS_IN_A_ROW).map(|row| row.iter().map(button).collect()).collect();
    with(body, "reply_markup", (!rows.is_empty()).then(|| json!({"inline_keyboard": rows})))
}

#[async_trait(?Send)]
impl Platform for Telegram {
    fn name(&self) -> &'static str {
        NAME
    }

    fn dialect(&self) -> &Dialect {
        &DIALECT
    }

    async fn receive(
        &self,
        callback: &Callback<'_>,
        _: Time,
        ear: &dyn Ear,
    ) -> std::result::Result<Option<Value>, Rejection> {
        let secret = self.webhook_secret.as_ref().filter(|_| callback.endpoint.is_empty());
        let secret = secret.ok_or(Rejection::NoSuchEndpoint)?.expose_secret();
        let given = callback.proof("x-telegram-bot-api-secret-token")?;
        if !bool::from(secret.as_bytes().ct_eq(given.as_bytes())) {
            return Err(Rejection::NotAuthentic("the secret token does not match"));
        }
        self.take_update(&callback.json()?, ear).await?;
        Ok(None)
    }

    async fn listen(&self, ear: &dyn Ear) -> Result<()> {
        let Some(secret) = &self.webhook_secret else {
            return self.poll(ear).await;
        };
        if let Some(url) = &self.webhook_url {
            let hook = json!({"url": url, "secret_token": secret.expose_secret(), "allowed_updates": updates::WANTED});
            self.call("setWebhook", &hook).await?;
            ear.connected();
        }
        std::future::pending().await
    }

    async fn post(&self, to: &Address, _: &str, content: &Content) -> Result<String> {
        let Content::File { name, bytes } = content else {
            return self
                .call("sendMessage", &in_topic(draw(content), to))
                .await?
                .required("/message_id");
        };
        let form = Form::new().text("chat_id", chat(to).to_owned());
        let form = to
            .root()
            .iter()
            .fold(form, |form, it| form.text("message_thread_id", (*it).to_owned()));
        let request =
            self.request("sendDocument").multipart(form.part("document", file_part(name, bytes)));
        self.send("sendDocument", chat(to), request).await?.required("/message_id")
    }

    async fn redraw(&self, at: &Address, message: &str, content: &Content) -> Result<()> {
        let body = with(draw(content), "message_id", message.parse::<i64>().ok());
        self.call("editMessageText", &with(body, "chat_id", Some(chat(at)))).await.map(drop)
    }

    async fn typing(&self, at: &Address, is_on: bool) -> Result<Duration> {
        if is_on {
            self.call("sendChatAction", &in_topic(json!({"action": "typing"}), at)).await?;
        }
        Ok(TYPING_RENEWAL)
    }

    async fn download(&self, upload: &Upload, most: usize) -> Result<Vec<u8>> {
        let file = self.call("getFile", &json!({"file_id": upload.source})).await?;
        let path: Vec<_> = file.text("/file_path").split('/').map(segment).collect();
        let path = format!("file/bot{}/{}", self.token.expose_secret(), path.join("/"));
        self.api.download(self.api.request(Method::GET, &path), most).await
    }

    async fn check(&self, channels: &[&str]) -> Vec<Checked> {
        let mut found = match self.username().await {
            Ok(name) => vec![Ok(format!("the bot is @{name}")), self.check_delivery().await],
            Err(error) => return vec![Err(format!("{error}; check bot_token"))],
        };
        for channel in channels {
            let chat = self.call("getChat", &json!({"chat_id": channel})).await;
            let remedy =
                |error| format!("{channel}: {error}; add the bot or write to it, or check the id");
            found.push(chat.map(|_| format!("it is in {channel}")).map_err(remedy));
        }
        found
    }
}
