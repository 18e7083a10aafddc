//! Mattermost's WebSocket, which replays nothing. What was missed is read from the channels.

use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{Mattermost, NAME, User};
use crate::chat::api::{Loose, segment};
use crate::chat::socket::{BACKLOG, Frame, Socket};
use crate::chat::{ChatMessage, Ear, Earlier, Result, Upload, json};
use crate::domain::Address;

/// Posts can arrive this many milliseconds out of order.
const OVERLAP: u64 = 5000;

/// By the server's clock.
#[derive(Serialize, Deserialize)]
struct Cursor {
    /// Every post up to this time is read.
    since: u64,
    /// The later ones that are.
    seen: Vec<(u64, String)>,
}

impl Cursor {
    fn has(&self, post: &Value) -> bool {
        self.seen.iter().any(|(_, id)| id == post.text("/id"))
    }

    fn pass(&mut self, post: &Value) {
        let at = post.number("/create_at");
        self.since = self.since.max(at.saturating_sub(OVERLAP));
        self.seen.push((at, post.text("/id").to_owned()));
        self.seen.retain(|(at, _)| *at > self.since);
    }
}

impl Mattermost {
    pub(super) async fn hold_socket(&self, ear: &dyn Ear) -> Result<()> {
        let me = self.user("me").await?;
        let mut socket =
            Socket::open("Mattermost", self.api.request(Method::GET, "websocket")).await?;
        let (queue, mut posted) = mpsc::channel(BACKLOG);
        // It is read apart, so that pings are answered while a gap is filled.
        let read = async move {
            while let Frame::Json(frame) = socket.next().await? {
                if frame.text("/event") == "posted" {
                    let post = json::read(frame.text("/data/post").as_bytes()).unwrap_or_default();
                    let _ = queue.send((post, frame.text("/data/channel_type") == "D")).await;
                }
            }
            Err::<(), _>(socket.down("it was closed"))
        };
        let handle = async {
            let mut cursor = self.fill_gap(&me, ear).await?;
            ear.connected();
            while let Some((post, is_direct)) = posted.recv().await {
                self.take_post(&post, is_direct, &me, &mut cursor, ear).await?;
            }
            Ok(())
        };
        tokio::try_join!(read, handle).map(drop)
    }

    /// At the first start, what was said before is left alone.
    async fn fill_gap(&self, me: &User, ear: &dyn Ear) -> Result<Cursor> {
        let channels = self.get("channels", "users/me/channels").await?;
        let Some(mut cursor) =
            ear.cursor().await?.and_then(|it| serde_json::from_str::<Cursor>(&it).ok())
        else {
            let latest = channels.list("").iter().map(|it| it.number("/last_post_at")).max();
            let cursor = Cursor { since: latest.unwrap_or_default().max(1), seen: Vec::new() };
            return ear.keep_cursor(json!(cursor).to_string()).await.map(|()| cursor);
        };
        let mut missed = Vec::new();
        for channel in
            channels.list("").iter().filter(|it| it.number("/last_post_at") > cursor.since)
        {
            let path =
                format!("channels/{}/posts?since={}", segment(channel.text("/id")), cursor.since);
            let posts = self.api.optional(&path, self.posts(&path).await)?.unwrap_or_default();
            // Older ones come too if they have been edited or replied to.
            let new = posts.into_iter().filter(|post| post.number("/create_at") > cursor.since);
            missed.extend(new.map(|post| (post, channel.text("/type") == "D")));
        }
        missed.sort_by_key(|(post, _)| post.number("/create_at"));
        for (post, is_direct) in missed {
            self.take_post(&post, is_direct, me, &mut cursor, ear).await?;
        }
        Ok(cursor)
    }

    async fn take_post(
        &self,
        post: &Value,
        is_direct: bool,
        me: &User,
        cursor: &mut Cursor,
        ear: &dyn Ear,
    ) -> Result<()> {
        let (user, id, channel) =
            (post.text("/user_id"), post.text("/id"), post.text("/channel_id"));
        let is_automatic =
            ["/props/from_bot", "/props/from_webhook"].iter().any(|it| post.text(it) == "true");
        // An edit leaves the old text behind as a post with an `original_id`.
        let is_spoken = post.text("/type").is_empty() && post.text("/original_id").is_empty();
        if cursor.has(post) || is_automatic || !is_spoken || user == me.id {
            return Ok(());
        }
        if self.api.optional(user, self.user(user).await)?.is_some_and(|it| !it.is_bot) {
            is_direct.then(|| self.directs.put(user, channel.to_owned()));
            let thread = post.some("/root_id").unwrap_or(if is_direct { "" } else { id });
            let mut message = ChatMessage {
                is_direct,
                uploads: post.list("/metadata/files").iter().map(upload).collect(),
                ..ChatMessage::new(
                    Address::new(NAME, channel, thread),
                    user,
                    id,
                    post.text("/message"),
                )
            };
            message.heed(&format!("@{}", me.name));
            ear.message(message).await?;
        }
        cursor.pass(post);
        ear.keep_cursor(json!(cursor).to_string()).await
    }

    pub(super) fn told(&self, post: &Value) -> Earlier {
        let known = self.users.get(post.text("/user_id")).map(|user| user.name);
        let author = post.some("/props/override_username").or(known.as_deref());
        let parts = post
            .list("/props/attachments")
            .iter()
            .flat_map(|it| [it].into_iter().chain(it.list("/fields")));
        let texts = parts
            .flat_map(|it| ["/pretext", "/title", "/text", "/value"].map(|path| it.text(path)));
        Earlier::new(
            author.unwrap_or(post.text("/user_id")),
            [post.text("/message")].into_iter().chain(texts),
        )
    }
}

fn upload(file: &Value) -> Upload {
    let [name, source] = ["/name", "/id"].map(|path| file.text(path).to_owned());
    Upload { name, size: file.number("/size"), source }
}
