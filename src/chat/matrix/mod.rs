//! Matrix, in rooms without encryption. Reactions stand in for buttons.

mod draw;
mod rooms;
mod sync;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::{Method, RequestBuilder};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use uuid::Uuid;

pub use self::draw::DIALECT;
use super::api::{Answer, Api, Loose, Memo, segment, short_key, with};
use super::message::Card;
use super::{
    Account, ChatMessage, Checked, Content, Dialect, Ear, Earlier, Platform, PlatformKind,
    PostError, Result, Span, Upload,
};
use crate::domain::Address;

const NAME: &str = "matrix";
const LONGEST_ID: usize = 255;
const TYPING: Duration = Duration::from_secs(30);

pub const KIND: PlatformKind = PlatformKind {
    name: NAME,
    usual_base: None,
    keys: &[],
    has_groups: false,
    example_channel: "!abc:example.org",
    is_user_id: |id| id.starts_with('@') && id.contains(':'),
    check: check_table,
    connect: |account| Ok(Arc::new(Matrix::new(account)?)),
};

fn check_table(_account: &Account, rooms: &[&str]) -> std::result::Result<(), String> {
    rooms.iter().find(|id| !id.starts_with('!')).map_or(Ok(()), |id| {
        Err(format!("chat.matrix.channels: `{id}` is no room id. One begins with `!`, and is in the room's advanced settings"))
    })
}

pub struct Matrix {
    api: Api,
    /// Our id under `me`.
    identity: Memo<String>,
    /// The room of each user's direct messages.
    directs: Memo<String>,
    /// Rooms with several people, until their members change.
    crowded: Memo<()>,
}

impl Matrix {
    fn new(account: &Account) -> std::result::Result<Self, String> {
        let base = format!("{}/_matrix", account.api_base.trim_end_matches("/_matrix/client/v3"));
        let bearer = format!("Bearer {}", account.bot_token.expose_secret());
        let api = Api::new("Matrix", base, Some(bearer))?;
        Ok(Self {
            api,
            identity: Memo::default(),
            directs: Memo::default(),
            crowded: Memo::default(),
        })
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.api.request(method, &format!("client/v3/{path}"))
    }

    async fn get(&self, what: &str, path: &str) -> Result<Value> {
        self.api.send(what, "read", self.request(Method::GET, path)).await?.judged("/error")
    }

    async fn write(&self, what: &str, method: Method, path: &str, body: &Value) -> Result<Answer> {
        self.api.send(what, what, self.request(method, path).json(body)).await
    }

    /// The server stores an event once for each `transaction`.
    async fn send(
        &self,
        room: &str,
        kind: &str,
        transaction: &str,
        content: &Value,
    ) -> Result<Answer> {
        let path = format!("{}/send/{kind}/{}", in_room(room), short_key(transaction));
        self.write("post", Method::PUT, &path, content).await
    }

    async fn me(&self) -> Result<String> {
        let ask = async { self.get("whoami", "account/whoami").await?.required("/user_id") };
        self.identity.or_fetch("me", ask).await
    }

    async fn event(&self, room: &str, id: &str) -> Result<Value> {
        if id.len() > LONGEST_ID {
            return Err(PostError::Refused("no event has so long an id".into()));
        }
        self.get("event", &format!("{}/event/{}", in_room(room), segment(id))).await
    }

    /// Newest first.
    async fn related(&self, room: &str, id: &str, relation: &str) -> Result<Vec<Value>> {
        let path =
            format!("client/v1/{}/relations/{}/{relation}?limit=100", in_room(room), segment(id));
        let page = self.api.send("relations", "read", self.api.request(Method::GET, &path)).await?;
        Ok(page.judged("/error")?.list("/chunk").to_vec())
    }

    /// Leaves our reactions on a prompt as its buttons now are.
    async fn offer(&self, room: &str, prompt: &str, card: &Card, is_new: bool) -> Result<()> {
        let (me, mut own) = (self.me().await?, Vec::new());
        if !is_new {
            own = self.related(room, prompt, "m.annotation").await?;
            own.retain(|it| it.text("/sender") == me);
        }
        let wanted: Vec<_> = card.buttons.iter().map(|button| draw::key(button.action)).collect();
        let key = |reaction: &Value| reaction.text("/content/m.relates_to/key").to_owned();
        for stale in
            own.iter().filter(|it| !wanted.contains(&key(it))).map(|it| it.text("/event_id"))
        {
            let path = format!("{}/redact/{}/{}", in_room(room), segment(stale), short_key(stale));
            self.write("post", Method::PUT, &path, &json!({})).await?.judged("/error")?;
        }
        for missing in wanted.iter().filter(|it| !own.iter().any(|own| key(own) == **it)) {
            let content = json!({"m.relates_to": {"rel_type": "m.annotation", "event_id": prompt, "key": missing}});
            let sent =
                self.send(room, "m.reaction", &format!("{prompt}{missing}"), &content).await?;
            if sent.body.text("/errcode") != "M_DUPLICATE_ANNOTATION" {
                sent.judged("/error")?;
            }
        }
        Ok(())
    }

    async fn publish(
        &self,
        to: &Address,
        key: &str,
        content: &Content,
        notified: &[String],
    ) -> Result<String> {
        let room = self.room_of(to).await?;
        let drawn = match content {
            Content::File { name, bytes } => self.upload(name, bytes).await?,
            _ => draw::message(content, notified),
        };
        let thread = to.root().map(|root| {
            json!({"rel_type": "m.thread", "event_id": root, "is_falling_back": true, "m.in_reply_to": {"event_id": root}})
        });
        let drawn = with(with(drawn, draw::KEY, Some(key)), "m.relates_to", thread);
        let sent = self
            .send(&room, "m.room.message", &format!("{room}/{}/{key}", to.thread), &drawn)
            .await?;
        let id = sent.judged("/error")?.required("/event_id")?;
        if let Content::Card(card) = content {
            // Where we may not react, people still can.
            PostError::unless_lasting(self.offer(&room, &id, card, true).await)?;
        }
        Ok(message_id(&room, &id))
    }

    async fn upload(&self, name: &str, bytes: &[u8]) -> Result<Value> {
        let request =
            self.api.request(Method::POST, "media/v3/upload").query(&[("filename", name)]);
        let request =
            request.header("content-type", "application/octet-stream").body(bytes.to_vec());
        let url = self
            .api
            .send("upload", "upload", request)
            .await?
            .judged("/error")?
            .required("/content_uri")?;
        Ok(
            json!({"msgtype": "m.file", "body": name, "url": url, "info": {"size": bytes.len()}, "m.mentions": {}}),
        )
    }
}

/// With its room, since a person's direct messages can move to another.
fn message_id(room: &str, event: &str) -> String {
    format!("{room} {event}")
}

fn in_room(room: &str) -> String {
    format!("rooms/{}", segment(room))
}

#[async_trait(?Send)]
impl Platform for Matrix {
    fn name(&self) -> &'static str {
        NAME
    }

    fn dialect(&self) -> &Dialect {
        &DIALECT
    }

    async fn listen(&self, ear: &dyn Ear) -> Result<()> {
        self.follow(ear).await
    }

    async fn post(&self, to: &Address, key: &str, content: &Content) -> Result<String> {
        self.publish(to, key, content, &content.mentioned()).await
    }

    /// It notifies nobody, or any stranger's reaction would wake the approvers.
    async fn whisper(&self, at: &Address, user: &str, key: &str, words: Vec<Span>) -> Result<()> {
        self.publish(at, key, &Content::addressed(user, words), &[]).await.map(drop)
    }

    /// The server forgets a transaction after a day, or with the token's device.
    async fn find(&self, at: &Address, key: &str) -> Result<Option<String>> {
        let (room, me) = (self.room_of(at).await?, self.me().await?);
        let latest =
            self.get("messages", &format!("{}/messages?dir=b&limit=100", in_room(&room))).await?;
        let is_it = |it: &&Value| {
            let content = it.at("/content");
            it.text("/sender") == me
                && content.get(draw::KEY).is_some_and(|it| it == key)
                && content.text("/m.relates_to/event_id") == at.thread
        };
        latest
            .list("/chunk")
            .iter()
            .find(is_it)
            .map(|it| Ok(message_id(&room, &it.required("/event_id")?)))
            .transpose()
    }

    async fn redraw(&self, _: &Address, message: &str, content: &Content) -> Result<()> {
        let (room, message) = message.split_once(' ').unwrap_or_default();
        let edit = draw::edit(message, content);
        // First, since a rate limit among many of these would have the edit made again and again.
        if let Content::Card(card) = content {
            PostError::unless_lasting(self.offer(room, message, card, false).await)?;
        }
        let sent = self.send(room, "m.room.message", &Uuid::now_v7().to_string(), &edit).await?;
        sent.judged("/error").map(drop)
    }

    async fn typing(&self, at: &Address, is_on: bool) -> Result<Duration> {
        let path =
            format!("{}/typing/{}", in_room(&self.room_of(at).await?), segment(&self.me().await?));
        let body = json!({"typing": is_on, "timeout": TYPING.as_secs() * 1000});
        self.write("typing", Method::PUT, &path, &body).await?.judged("/error").map(|_| TYPING / 2)
    }

    async fn earlier(&self, message: &ChatMessage) -> Result<Vec<Earlier>> {
        let (room, root) = (&message.address.channel, &message.address.thread);
        let (first, replies) =
            (self.event(room, root).await?, self.related(room, root, "m.thread").await?);
        let thread = [&first].into_iter().chain(replies.iter().rev());
        Ok(thread.take_while(|it| it.text("/event_id") != message.id).map(sync::earlier).collect())
    }

    async fn download(&self, upload: &Upload, most: usize) -> Result<Vec<u8>> {
        let place = upload.source.strip_prefix("mxc://").and_then(|it| it.split_once('/'));
        let is_plain = |part: &str| !part.trim_matches('.').is_empty();
        let (server, id) = place
            .filter(|(server, id)| is_plain(server) && is_plain(id))
            .ok_or_else(|| PostError::Refused("it is encrypted, or has no address".into()))?;
        let path = format!("client/v1/media/download/{}/{}", segment(server), segment(id));
        self.api.download(self.api.request(Method::GET, &path), most).await
    }

    async fn check(&self, channels: &[&str]) -> Vec<Checked> {
        let mut found = match self.me().await {
            Ok(me) => vec![Ok(format!("the bot is {me}"))],
            Err(error) => return vec![Err(format!("{error}; check api_base and bot_token"))],
        };
        for room in channels {
            let state = self.get("room state", &format!("{}/state", in_room(room))).await;
            let is_encrypted = |it: &Value| it.text("/type") == "m.room.encryption";
            found.push(match state {
                Ok(state) if state.list("").iter().any(is_encrypted) => {
                    Err(format!("{room} is encrypted, so the bot can read nothing there"))
                }
                Ok(_) => Ok(format!("it is in {room}")),
                Err(error) => Err(format!(
                    "{room}: {error}; invite the bot while Layby runs, or check the id"
                )),
            });
        }
        found
    }
}
