//! Mattermost: messages by WebSocket, clicks and slash commands by HTTP.

mod actions;
mod events;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::Method;
use reqwest::multipart::Form;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use super::api::{Api, EVERYTHING, Loose, Memo, file_part, segment, short_key, with};
use super::dialect::{bare_id, named};
use super::{
    Account, Block, Callback, ChatMessage, Checked, Content, Dialect, Ear, Earlier, Key, KeyForm,
    Platform, PlatformKind, PostError, Rejection, Result, Span, Upload,
};
use crate::domain::{Address, Time};

const NAME: &str = "mattermost";
const TYPING_RENEWAL: Duration = Duration::from_secs(4);

pub const DIALECT: Dialect = Dialect {
    // The id is replaced by the username before a post.
    person: |name, user| named(name, format!("@{}", bare_id(user))),
    // A message holds 16,383 code points. The rest is for usernames that are longer than ids.
    text_room: 16_000,
    card_room: 12_000,
    ..Dialect::MARKDOWN
};

pub const KIND: PlatformKind = PlatformKind {
    name: NAME,
    usual_base: None,
    keys: &[CALLBACK_URL, COMMAND_TOKENS],
    has_groups: false,
    example_channel: "4xp9fdt77pncbef59f4k1qe83o",
    is_user_id: |id| id.len() == ID_LENGTH,
    check: |_, _| Ok(()),
    connect: |account| Ok(Arc::new(Mattermost::new(account)?)),
};
const ID_LENGTH: usize = 26;
const CALLBACK_URL: Key = Key {
    name: "callback_url",
    form: KeyForm::Url("/chat/mattermost/actions"),
    question: Some("Layby's URL as Mattermost reaches it, or Enter for none"),
};
const COMMAND_TOKENS: Key = Key { name: "command_tokens", form: KeyForm::Secrets, question: None };

pub struct Mattermost {
    api: Api,
    token: SecretString,
    callback_url: Option<String>,
    command_tokens: Vec<SecretString>,
    dialect: Dialect,
    /// By id, and ourselves as `me`.
    users: Memo<User>,
    /// The channel of each user's direct messages.
    directs: Memo<String>,
}

#[derive(Clone)]
struct User {
    id: String,
    name: String,
    is_bot: bool,
}

impl Mattermost {
    fn new(account: &Account) -> std::result::Result<Self, String> {
        let base = format!("{}/api/v4", account.api_base.trim_end_matches("/api/v4"));
        let bearer = format!("Bearer {}", account.bot_token.expose_secret());
        Ok(Self {
            api: Api::new("Mattermost", base, Some(bearer))?,
            token: account.bot_token.clone(),
            dialect: Dialect { has_buttons: account.url(&CALLBACK_URL).is_some(), ..DIALECT },
            callback_url: account.url(&CALLBACK_URL),
            command_tokens: account.secrets(&COMMAND_TOKENS),
            users: Memo::default(),
            directs: Memo::default(),
        })
    }

    async fn get(&self, what: &str, path: &str) -> Result<Value> {
        self.api
            .send(what, EVERYTHING, self.api.request(Method::GET, path))
            .await?
            .judged("/message")
    }

    async fn write(&self, what: &str, method: Method, path: &str, body: &Value) -> Result<Value> {
        let request = self.api.request(method, path).json(body);
        self.api.send(what, EVERYTHING, request).await?.judged("/message")
    }

    async fn user(&self, id: &str) -> Result<User> {
        let ask = async {
            let user = self.get("user", &format!("users/{}", segment(id))).await?;
            let (id, name) = (user.required("/id")?, user.required("/username")?);
            Ok(User { id, name, is_bot: user.flag("/is_bot") })
        };
        self.users.or_fetch(id, ask).await
    }

    async fn channel_of(&self, at: &Address) -> Result<String> {
        let Some(user) = at.direct_user() else {
            return Ok(at.channel.clone());
        };
        let open = async {
            let pair = json!([self.user("me").await?.id, user]);
            self.write("direct message", Method::POST, "channels/direct", &pair)
                .await?
                .required("/id")
        };
        self.directs.or_fetch(user, open).await
    }

    /// A mention is written with the username.
    async fn render(&self, mut blocks: Vec<Block>) -> Result<String> {
        for block in &mut blocks {
            let Block::Line(spans) = block else { continue };
            for span in spans {
                if let Span::Person(person) = span
                    && let Some(id) = &person.user
                    && let Some(user) = PostError::unless_lasting(self.user(id).await)?
                {
                    person.user = Some(user.name);
                }
            }
        }
        Ok(self.dialect.render(&blocks))
    }

    /// An edit replaces all props, so a prompt's key is its request's id there too.
    async fn draw(&self, at: &Address, key: &str, content: &Content) -> Result<Value> {
        // No previews: the server would fetch whatever address a model wrote.
        let props =
            json!({"layby_key": key, "unsafe_links": "true", "mentionHighlightDisabled": true});
        let Content::Card(card) = content else {
            return Ok(json!({"message": self.render(content.blocks()).await?, "props": props}));
        };
        let attachment = json!({
            "color": format!("#{:06x}", card.colour()),
            "text": self.render(card.body.clone()).await?,
            "actions": self.actions(card, &Address { channel: self.channel_of(at).await?, ..at.clone() }),
        });
        let heading = self.render(vec![Block::Line(card.heading.clone())]).await?;
        let props = with(props, "layby_key", Some(card.request.to_string()));
        Ok(json!({"message": heading, "props": with(props, "attachments", Some([attachment]))}))
    }

    /// Oldest first.
    async fn posts(&self, path: &str) -> Result<Vec<Value>> {
        let page = self.get("posts", path).await?;
        let mut posts: Vec<_> =
            page.at("/posts").as_object().into_iter().flat_map(|it| it.values().cloned()).collect();
        posts.retain(|post| post.number("/delete_at") == 0);
        posts.sort_by_key(|post| post.number("/create_at"));
        Ok(posts)
    }

    async fn posts_at(&self, at: &Address) -> Result<Vec<Value>> {
        self.posts(&match at.root() {
            Some(root) => format!("posts/{}/thread", segment(root)),
            None => format!("channels/{}/posts?per_page=200", segment(&self.channel_of(at).await?)),
        })
        .await
    }
}

#[async_trait(?Send)]
impl Platform for Mattermost {
    fn name(&self) -> &'static str {
        NAME
    }

    fn dialect(&self) -> &Dialect {
        &self.dialect
    }

    async fn receive(
        &self,
        callback: &Callback<'_>,
        _: Time,
        ear: &dyn Ear,
    ) -> std::result::Result<Option<Value>, Rejection> {
        match callback.endpoint {
            "actions" => self.take_action(&callback.json()?, ear).await.map(Some),
            "commands" => self.take_command(&callback.form()?, ear).await.map(Some),
            _ => Err(Rejection::NoSuchEndpoint),
        }
    }

    async fn listen(&self, ear: &dyn Ear) -> Result<()> {
        self.hold_socket(ear).await
    }

    async fn post(&self, to: &Address, key: &str, content: &Content) -> Result<String> {
        let (channel, mut post) = (self.channel_of(to).await?, self.draw(to, key, content).await?);
        if let Content::File { name, bytes } = content {
            let form = Form::new()
                .text("channel_id", channel.clone())
                .part("files", file_part(name, bytes));
            let request = self.api.request(Method::POST, "files").multipart(form);
            let stored = self.api.send("upload", EVERYTHING, request).await?.judged("/message")?;
            post = with(post, "file_ids", Some([stored.required("/file_infos/0/id")?]));
        }
        // The server knows a pending id in all channels.
        let pending = short_key(&format!("{channel}/{}/{key}", to.thread));
        let post = with(with(post, "pending_post_id", Some(pending)), "channel_id", Some(channel));
        self.write("post", Method::POST, "posts", &with(post, "root_id", to.root()))
            .await?
            .required("/id")
    }

    async fn find(&self, at: &Address, key: &str) -> Result<Option<String>> {
        let me = self.user("me").await?.id;
        let is_it = |it: &Value| {
            it.text("/props/layby_key") == key
                && it.text("/user_id") == me
                && it.text("/root_id") == at.thread
        };
        self.posts_at(at).await?.into_iter().find(is_it).map(|it| it.required("/id")).transpose()
    }

    async fn redraw(&self, at: &Address, message: &str, content: &Content) -> Result<()> {
        let (path, patch) =
            (format!("posts/{}/patch", segment(message)), self.draw(at, "", content).await?);
        match self.write("edit", Method::PUT, &path, &patch).await {
            // It is also the answer for a post that has been deleted.
            Err(PostError::Misconfigured(cause)) if self.get("user", "users/me").await.is_ok() => {
                Err(PostError::Refused(cause))
            }
            edited => edited.map(drop),
        }
    }

    async fn typing(&self, at: &Address, is_on: bool) -> Result<Duration> {
        if is_on {
            let body = json!({"channel_id": self.channel_of(at).await?, "parent_id": at.thread});
            self.write("typing", Method::POST, "users/me/typing", &body).await?;
        }
        Ok(TYPING_RENEWAL)
    }

    async fn earlier(&self, message: &ChatMessage) -> Result<Vec<Earlier>> {
        let posts = self.posts_at(&message.address).await?;
        Ok(posts
            .iter()
            .take_while(|it| it.text("/id") != message.id)
            .map(|it| self.told(it))
            .collect())
    }

    async fn download(&self, upload: &Upload, most: usize) -> Result<Vec<u8>> {
        let path = format!("files/{}", segment(&upload.source));
        self.api.download(self.api.request(Method::GET, &path), most).await
    }

    async fn check(&self, channels: &[&str]) -> Vec<Checked> {
        let me = match self.user("me").await {
            Ok(me) => me,
            Err(error) => return vec![Err(format!("{error}; check api_base and bot_token"))],
        };
        let typed =
            if self.dialect.has_buttons { "" } else { "; with no callback_url, answers are typed" };
        let mut found = vec![Ok(format!("the bot is @{}{typed}", me.name))];
        for channel in channels {
            let member =
                self.get("membership", &format!("channels/{}/members/me", segment(channel))).await;
            let remedy = |error| format!("{channel}: {error}; add the bot, or check the id");
            found.push(member.map(|_| format!("it is in {channel}")).map_err(remedy));
        }
        found
    }
}
