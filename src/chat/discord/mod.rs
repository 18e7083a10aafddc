//! Discord. A thread is a channel of its own, and one that we begin has its first message's id.

mod check;
mod draw;
mod gateway;
mod inbound;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::multipart::Form;
use reqwest::{Method, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

pub use self::draw::DIALECT;
#[cfg(any(test, fuzzing))]
pub use self::inbound::verify;
use super::api::{Answer, Api, Loose, Memo, file_part, segment, short_key, with};
use super::{
    Account, Callback, ChatMessage, Checked, Content, Dialect, Ear, Earlier, Key, KeyForm,
    Platform, PlatformKind, PostError, Rejection, Result, Upload,
};
use crate::domain::{Address, Time, text};

const NAME: &str = "discord";
const USER_AGENT: &str = concat!("DiscordBot (layby, ", env!("CARGO_PKG_VERSION"), ")");
const FILE_DOMAINS: &[&str] = &[".discordapp.com", ".discordapp.net"];
const TYPING_RENEWAL: Duration = Duration::from_secs(8);
const THREAD_NAME: usize = 80;
const UNKNOWN_CHANNEL: u64 = 10_003;
const CLOSED_TO_DIRECT: u64 = 50_007;
const ARCHIVED: u64 = 50_083;
const HAS_THREAD: u64 = 160_004;

pub const KIND: PlatformKind = PlatformKind {
    name: NAME,
    usual_base: Some("https://discord.com/api/v10"),
    keys: &[PUBLIC_KEY],
    has_groups: false,
    example_channel: "1200000000000000001",
    is_user_id: |id| id.parse::<u64>().is_ok(),
    check: |account, _| public_key(account).map(drop),
    connect: |account| Ok(Arc::new(Discord::new(account)?)),
};
const PUBLIC_KEY: Key = Key { name: "public_key", form: KeyForm::Secret, question: None };

fn public_key(account: &Account) -> std::result::Result<Option<[u8; 32]>, String> {
    let key = account.secret(&PUBLIC_KEY).map(|key| hex::FromHex::from_hex(key.expose_secret()));
    key.transpose()
        .map_err(|_| "chat.discord.public_key must be the application's 64 hex digits".into())
}

pub struct Discord {
    api: Api,
    token: SecretString,
    public_key: Option<[u8; 32]>,
    /// The channel of each user's direct messages.
    directs: Memo<String>,
    /// The address that each channel or thread stands for.
    places: Memo<Address>,
}

impl Discord {
    fn new(account: &Account) -> std::result::Result<Self, String> {
        let authorization = format!("Bot {}", account.bot_token.expose_secret());
        Ok(Self {
            api: Api::new("Discord", account.api_base.clone(), Some(authorization))?,
            token: account.bot_token.clone(),
            public_key: public_key(account)?,
            directs: Memo::default(),
            places: Memo::default(),
        })
    }

    /// `what` and the channel make the bucket of its rate limit.
    async fn send(
        &self,
        what: &str,
        (method, path): (Method, &str),
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Answer> {
        let bucket = format!("{what} {}", path.split('/').nth(1).unwrap_or_default());
        let request = self.api.request(method, path).header("user-agent", USER_AGENT);
        self.api.send(what, &bucket, fill(request)).await
    }

    async fn get(&self, what: &str, path: &str) -> Result<Value> {
        judged(self.send(what, (Method::GET, path), |it| it).await?)
    }

    async fn write(&self, what: &str, route: (Method, &str), body: &Value) -> Result<Answer> {
        self.send(what, route, |request| request.json(body)).await
    }

    /// The path of the channel or thread that holds an address's messages.
    async fn path_of(&self, at: &Address) -> Result<String> {
        let channel = match (at.root(), at.direct_user()) {
            (Some(thread), _) => thread.to_owned(),
            (None, None) => at.channel.clone(),
            (None, Some(user)) => {
                let (route, body) =
                    ((Method::POST, "users/@me/channels"), json!({"recipient_id": user}));
                let open = async {
                    judged(self.write("direct message", route, &body).await?)?.required("/id")
                };
                self.directs.or_fetch(user, open).await?
            }
        };
        Ok(format!("channels/{}", segment(&channel)))
    }

    /// From the message that mentioned us, and named after it.
    async fn begin_thread(&self, at: &Address) -> Result<()> {
        let first = format!("channels/{}/messages/{}", segment(&at.channel), segment(&at.thread));
        let message =
            PostError::unless_lasting(self.get("message", &first).await)?.unwrap_or_default();
        let words = message.text("/content").split_whitespace().filter(|it| !it.starts_with("<@"));
        let name = text::excerpt(&words.collect::<Vec<_>>().join(" "), THREAD_NAME);
        let body = json!({"name": if name.is_empty() { "Layby" } else { text::head(&name, THREAD_NAME + 3) }});
        let begun =
            self.write("thread", (Method::POST, &format!("{first}/threads")), &body).await?;
        if begun.body.number("/code") == HAS_THREAD { Ok(()) } else { judged(begun).map(drop) }
    }

    /// Newest first. A thread that is yet to begin has none.
    async fn messages(&self, at: &Address, query: &str) -> Result<Vec<Value>> {
        let path = format!("{}/messages?limit=100{query}", self.path_of(at).await?);
        let answer = self.send("messages", (Method::GET, &path), |it| it).await?;
        match answer.body.number("/code") {
            UNKNOWN_CHANNEL if at.root().is_some() => Ok(Vec::new()),
            _ => Ok(judged(answer)?.list("").to_vec()),
        }
    }
}

fn judged(answer: Answer) -> Result<Value> {
    match answer.body.number("/code") {
        CLOSED_TO_DIRECT => Err(PostError::Refused(answer.cause(answer.body.text("/message")))),
        _ => answer.judged("/message"),
    }
}

#[async_trait(?Send)]
impl Platform for Discord {
    fn name(&self) -> &'static str {
        NAME
    }

    fn dialect(&self) -> &Dialect {
        &DIALECT
    }

    async fn receive(
        &self,
        callback: &Callback<'_>,
        now: Time,
        ear: &dyn Ear,
    ) -> std::result::Result<Option<Value>, Rejection> {
        let key =
            self.public_key.as_ref().filter(|_| matches!(callback.endpoint, "" | "interactions"));
        inbound::verify(key.ok_or(Rejection::NoSuchEndpoint)?, callback, now)?;
        Ok(Some(self.take_interaction(&callback.json()?, ear).await?))
    }

    async fn listen(&self, ear: &dyn Ear) -> Result<()> {
        self.hold_gateway(ear).await
    }

    async fn post(&self, to: &Address, key: &str, content: &Content) -> Result<String> {
        // Discord knows a nonce in all channels.
        let nonce = short_key(&format!("{}/{}/{key}", to.channel, to.thread));
        let body = with(draw::message(content, &content.mentioned()), "nonce", Some(nonce));
        let body = with(body, "enforce_nonce", Some(true));
        let path = format!("{}/messages", self.path_of(to).await?);
        let fill = |request: RequestBuilder| match content {
            Content::File { name, bytes } => request.multipart(
                Form::new()
                    .percent_encode_noop()
                    .text("payload_json", body.to_string())
                    .part("files[0]", file_part(name, bytes)),
            ),
            _ => request.json(&body),
        };
        let mut answer = self.send("post", (Method::POST, &path), fill).await?;
        if answer.body.number("/code") == UNKNOWN_CHANNEL && to.root().is_some() {
            self.begin_thread(to).await?;
            answer = self.send("post", (Method::POST, &path), fill).await?;
        }
        judged(answer)?.required("/id")
    }

    /// Only a prompt can be told from other posts. For the rest the nonce has to do.
    async fn find(&self, at: &Address, key: &str) -> Result<Option<String>> {
        let is_it = |message: &Value| {
            let footer = message.text("/embeds/0/footer/text").split(' ').nth(1);
            message.flag("/author/bot")
                && message.some("/webhook_id").is_none()
                && footer == Some(key)
        };
        self.messages(at, "")
            .await?
            .into_iter()
            .find(is_it)
            .map(|it| it.required("/id"))
            .transpose()
    }

    async fn redraw(&self, at: &Address, message: &str, content: &Content) -> Result<()> {
        let (channel, body) = (self.path_of(at).await?, draw::message(content, &[]));
        let path = format!("{channel}/messages/{}", segment(message));
        let mut answer = self.write("edit", (Method::PATCH, &path), &body).await?;
        if answer.body.number("/code") == ARCHIVED {
            let reopened = self
                .write("thread", (Method::PATCH, &channel), &json!({"archived": false}))
                .await?;
            // A locked thread stays so, and must not be waited for.
            if PostError::unless_lasting(judged(reopened))?.is_some() {
                answer = self.write("edit", (Method::PATCH, &path), &body).await?;
            }
        }
        judged(answer).map(drop)
    }

    async fn typing(&self, at: &Address, is_on: bool) -> Result<Duration> {
        // Until its thread has begun, the mention's channel shows it.
        let channel = Address { thread: String::new(), ..at.clone() };
        for place in [at, &channel].into_iter().filter(|_| is_on) {
            let path = format!("{}/typing", self.path_of(place).await?);
            let answer = self.write("typing", (Method::POST, &path), &json!({})).await?;
            if answer.body.number("/code") != UNKNOWN_CHANNEL {
                judged(answer)?;
                break;
            }
        }
        Ok(TYPING_RENEWAL)
    }

    async fn earlier(&self, message: &ChatMessage) -> Result<Vec<Earlier>> {
        let before =
            self.messages(&message.address, &format!("&before={}", segment(&message.id))).await?;
        Ok(before.iter().rev().map(inbound::earlier).collect())
    }

    async fn download(&self, upload: &Upload, most: usize) -> Result<Vec<u8>> {
        self.api.download(self.api.follow(Method::GET, &upload.source, FILE_DOMAINS)?, most).await
    }

    async fn check(&self, channels: &[&str]) -> Vec<Checked> {
        self.check_all(channels)
            .await
            .unwrap_or_else(|error| vec![Err(format!("{error}; check bot_token"))])
    }
}
