//! Slack: the Events API or Socket Mode in, the Web API out.

mod blocks;
mod inbound;
mod socket_mode;
mod web;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::Method;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

pub use self::blocks::DIALECT;
#[cfg(any(test, fuzzing))]
pub use self::{blocks::message, inbound::verify};
use super::api::{Api, Loose, Memo, with};
use super::{
    Account, Callback, ChatMessage, Checked, Content, Dialect, Ear, Earlier, Key, KeyForm,
    Platform, PlatformKind, PostError, Rejection, Result, Span, Upload,
};
use crate::domain::{Address, Time, limits};

const NAME: &str = "slack";
const DOMAINS: &[&str] = &[".slack.com", ".slack-gov.com"];
const PAGES_SEARCHED: usize = 10;
/// Slack clears a status after two minutes, and at each post.
const STATUS_RENEWAL: Duration = Duration::from_secs(20);
/// Each scope, and what needs it.
const SCOPES: [(&str, &str); 8] = [
    ("chat:write", "posts"),
    ("app_mentions:read", "mentions"),
    ("channels:history", "threads"),
    ("im:history", "direct messages"),
    ("im:write", "direct messages"),
    ("reactions:write", "the working signal in direct messages"),
    ("files:read", "uploads"),
    ("files:write", "attachments"),
];

pub const KIND: PlatformKind = PlatformKind {
    name: NAME,
    usual_base: Some("https://slack.com/api"),
    keys: &[APP_TOKEN, SIGNING_SECRET],
    has_groups: true,
    example_channel: "C0123456789",
    is_user_id: |id| {
        id.starts_with(['U', 'W', 'u', 'w']) && id.contains(|it: char| it.is_ascii_digit())
    },
    check: check_table,
    connect: |account| Ok(Arc::new(Slack::new(account)?)),
};
const APP_TOKEN: Key = Key {
    name: "app_token",
    form: KeyForm::Secret,
    question: Some("The app token for Socket Mode, or Enter for the Events API"),
};
const SIGNING_SECRET: Key =
    Key { name: "signing_secret", form: KeyForm::Secret, question: Some("The signing secret") };

fn check_table(account: &Account, _channels: &[&str]) -> std::result::Result<(), String> {
    let problem =
        "chat.slack needs `app_token` for Socket Mode, or `signing_secret` for the Events API";
    account.secret(&APP_TOKEN).or(account.secret(&SIGNING_SECRET)).map(drop).ok_or(problem.into())
}

pub struct Slack {
    api: Api,
    signing_secret: Option<SecretString>,
    /// With the app's own token, for Socket Mode.
    app: Option<Api>,
    /// The channel of each user's direct messages.
    directs: Memo<String>,
    /// The latest message in each such channel, and the one that has our reaction.
    latest: Memo<String>,
    marked: Memo<String>,
    /// Messages that have no replies yet. Slack would not show a private one under them.
    bare: Memo<()>,
}

impl Slack {
    fn new(account: &Account) -> std::result::Result<Self, String> {
        let api = |token: &SecretString| {
            let bearer = format!("Bearer {}", token.expose_secret());
            Api::new("Slack", account.api_base.clone(), Some(bearer))
        };
        Ok(Self {
            api: api(&account.bot_token)?,
            signing_secret: account.secret(&SIGNING_SECRET),
            app: account.secret(&APP_TOKEN).as_ref().map(api).transpose()?,
            directs: Memo::default(),
            latest: Memo::default(),
            marked: Memo::default(),
            bare: Memo::default(),
        })
    }

    async fn channel_of(&self, address: &Address) -> Result<String> {
        let Some(user) = address.direct_user() else {
            return Ok(address.channel.clone());
        };
        let open = async {
            self.write("conversations.open", json!({"users": user})).await?.required("/channel/id")
        };
        self.directs.or_fetch(user, open).await
    }

    /// A thread's messages, oldest first, or a channel's, newest first, until one is `wanted`.
    async fn messages(&self, at: &Address, wanted: impl Fn(&Value) -> bool) -> Result<Vec<Value>> {
        let method =
            if at.root().is_some() { "conversations.replies" } else { "conversations.history" };
        let query = json!({"channel": self.channel_of(at).await?, "include_all_metadata": true, "limit": 200});
        let (query, mut messages, mut cursor) = (with(query, "ts", at.root()), Vec::new(), None);
        for _ in 0..PAGES_SEARCHED {
            let page = self.read(method, with(query.clone(), "cursor", cursor)).await?.body;
            messages.extend_from_slice(page.list("/messages"));
            cursor = page.some("/response_metadata/next_cursor").map(str::to_owned);
            if cursor.is_none() || page.list("/messages").iter().any(&wanted) {
                break;
            }
        }
        Ok(messages)
    }

    async fn upload(&self, to: &Address, name: &str, bytes: &[u8]) -> Result<String> {
        let ticket = json!({"filename": name, "length": bytes.len()});
        let ticket = self.read("files.getUploadURLExternal", ticket).await?.body;
        let (id, url) = (ticket.required("/file_id")?, ticket.text("/upload_url"));
        let request = self.api.follow(Method::POST, url, DOMAINS)?.body(bytes.to_vec());
        self.api.send("upload", "upload", request).await?.judged("")?;
        let shared =
            json!({"files": [{"id": id, "title": name}], "channel_id": self.channel_of(to).await?});
        self.write("files.completeUploadExternal", with(shared, "thread_ts", to.root())).await?;
        Ok(id)
    }

    async fn check_token(&self) -> Result<Vec<Checked>> {
        let answer = self.read("auth.test", json!({})).await?;
        let who = format!("@{} in {}", answer.body.text("/user"), answer.body.text("/team"));
        let granted = answer.headers.get("x-oauth-scopes").and_then(|it| it.to_str().ok());
        let lacks =
            |scope: &str| granted.is_some_and(|all| !all.split(',').any(|it| it.trim() == scope));
        let missing = SCOPES.iter().filter(|(scope, _)| lacks(scope));
        let missing =
            missing.map(|(scope, use_)| Err(format!("add the scope {scope}, for {use_}")));
        Ok([Ok(format!("the bot is {who}"))].into_iter().chain(missing).collect())
    }
}

#[async_trait(?Send)]
impl Platform for Slack {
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
        let is_known = matches!(callback.endpoint, "events" | "actions" | "commands");
        let secret = self.signing_secret.as_ref().filter(|_| is_known);
        inbound::verify(secret.ok_or(Rejection::NoSuchEndpoint)?.expose_secret(), callback, now)?;
        Ok(match callback.endpoint {
            "events" => self.take_event(&callback.json()?, ear).await?,
            "commands" => self.take_command(&callback.form()?, ear).await?,
            _ => {
                let payload = serde_json::from_str(callback.form()?.text("/payload"));
                self.take_interaction(&payload.map_err(Rejection::malformed)?, ear).await?
            }
        })
    }

    async fn listen(&self, ear: &dyn Ear) -> Result<()> {
        match &self.app {
            Some(app) => self.hold_socket(app, ear).await,
            None => std::future::pending().await,
        }
    }

    async fn post(&self, to: &Address, key: &str, content: &Content) -> Result<String> {
        self.bare.take(&to.thread);
        if let Content::File { name, bytes } = content {
            return self.upload(to, name, bytes).await;
        }
        let (text, blocks) = blocks::message(content);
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
        self.write("chat.postMessage", with(body, "thread_ts", to.root())).await?.required("/ts")
    }

    async fn find(&self, at: &Address, key: &str) -> Result<Option<String>> {
        let is_it = |message: &Value| message.text("/metadata/event_payload/id") == key;
        let found = self.messages(at, is_it).await?.into_iter().find(is_it);
        found.map(|message| message.required("/ts")).transpose()
    }

    async fn redraw(&self, at: &Address, message: &str, content: &Content) -> Result<()> {
        let ((text, blocks), channel) = (blocks::message(content), self.channel_of(at).await?);
        let body = json!({"channel": channel, "ts": message, "text": text, "blocks": blocks, "parse": "none"});
        self.write("chat.update", body).await.map(drop)
    }

    async fn whisper(&self, at: &Address, user: &str, _: &str, words: Vec<Span>) -> Result<()> {
        let (channel, text) = (self.channel_of(at).await?, DIALECT.line(&words));
        let body = json!({"channel": channel, "user": user, "text": text, "parse": "none"});
        let thread = at.root().filter(|root| self.bare.get(root).is_none());
        self.write("chat.postEphemeral", with(body, "thread_ts", thread)).await.map(drop)
    }

    /// A status needs a thread. Outside one, a reaction to the latest message stands in.
    async fn typing(&self, at: &Address, is_on: bool) -> Result<Duration> {
        let channel = self.channel_of(at).await?;
        if let Some(root) = at.root() {
            let status = if is_on { "is working…" } else { "" };
            let body = json!({"channel_id": channel, "thread_ts": root, "status": status});
            return self.write("assistant.threads.setStatus", body).await.map(|_| STATUS_RENEWAL);
        }
        let (method, message) = match is_on {
            true => (
                "reactions.add",
                self.latest.get(&channel).inspect(|it| self.marked.put(&channel, it.clone())),
            ),
            false => ("reactions.remove", self.marked.take(&channel)),
        };
        if let Some(message) = message {
            self.write(method, json!({"channel": channel, "timestamp": message, "name": "eyes"}))
                .await?;
        }
        Ok(Duration::MAX)
    }

    async fn earlier(&self, message: &ChatMessage) -> Result<Vec<Earlier>> {
        let is_it = |it: &Value| it.text("/ts") == message.id;
        let thread = self.messages(&message.address, is_it).await?;
        Ok(thread.iter().take_while(|it| !is_it(it)).map(inbound::earlier).collect())
    }

    async fn download(&self, upload: &Upload, most: usize) -> Result<Vec<u8>> {
        let request = self.api.follow(Method::GET, &upload.source, DOMAINS)?;
        self.api.download(self.api.signed(request), most).await
    }

    async fn members(&self, group: &str) -> Result<Vec<String>> {
        let listed = self.read("usergroups.users.list", json!({"usergroup": group})).await?.body;
        let users = listed.list("/users").iter().filter_map(|user| user.some(""));
        Ok(users.take(limits::GROUP_MEMBERS).map(str::to_owned).collect())
    }

    async fn check(&self, channels: &[&str]) -> Vec<Checked> {
        let mut found = match self.check_token().await {
            Ok(found) => found,
            Err(error) => return vec![Err(format!("{error}; check bot_token"))],
        };
        if let Some(app) = &self.app {
            let opened = socket_mode::address(app).await;
            let remedy = |error: PostError| {
                format!("{error}; check app_token and its scope connections:write")
            };
            found.push(opened.map(|_| "Socket Mode is on".to_owned()).map_err(remedy));
        }
        for channel in channels {
            let read =
                self.read("conversations.history", json!({"channel": channel, "limit": 1})).await;
            let remedy = |error| format!("{channel}: {error}; invite the bot, or check the id");
            found.push(read.map(|_| format!("it is in {channel}")).map_err(remedy));
        }
        found
    }
}
