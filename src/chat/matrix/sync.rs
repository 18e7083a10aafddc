//! Following the account's rooms. The sync token is stored after the events that it covers.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use super::{Matrix, NAME, draw, in_room, message_id};
use crate::chat::api::{Loose, segment, with};
use crate::chat::{ChatMessage, Click, Ear, Earlier, PostError, Result, Upload};
use crate::domain::{Address, limits};

const POLL: Duration = Duration::from_secs(30);
const GAP_PAGES: usize = 100;
const KINDS: [&str; 4] = ["m.room.message", "m.reaction", "m.room.encrypted", "m.room.member"];
const ENCRYPTED: &str =
    "this room is encrypted, so I can read nothing in it. Use a room without encryption";

/// One room of one sync.
struct Room<'a> {
    id: &'a str,
    /// What people may call us, the longest first.
    names: &'a [String],
    me: &'a str,
    ear: &'a dyn Ear,
}

impl Matrix {
    pub(super) async fn follow(&self, ear: &dyn Ear) -> Result<()> {
        let me = self.me().await?;
        let names = self.names(&me).await?;
        let nothing = json!({"types": []});
        let room = json!({"timeline": {"types": KINDS, "limit": 50}, "state": nothing, "ephemeral": nothing, "account_data": nothing});
        let filter =
            json!({"room": room, "presence": nothing, "account_data": nothing}).to_string();
        let (mut since, mut wait) = (ear.cursor().await?, Duration::ZERO);
        let mut tried = Vec::new();
        loop {
            // An invitation that came before its room was listed is not sent again.
            let listed = if since.is_some() { ear.channels() } else { Vec::new() };
            for room in listed.iter().filter(|room| !tried.contains(*room)) {
                self.join(room).await?;
            }
            tried = listed;
            let query = with(
                json!({"filter": filter, "timeout": wait.as_secs() * 1000}),
                "since",
                since.clone(),
            );
            let request =
                self.request(Method::GET, "sync").query(&query).timeout(POLL + limits::CHAT_TIME);
            let answer = self.api.send("sync", "sync", request).await?;
            // As after the server was restored from a backup.
            if answer.status == 400 && since.take().is_some() {
                tracing::warn!("{}; reading on from now", answer.cause(answer.body.text("/error")));
                continue;
            }
            let batch = answer.judged("/error")?;
            let rooms = |path| batch.at(path).as_object().into_iter().flatten();
            for (id, invite) in rooms("/rooms/invite") {
                self.take_invite(&Room { id, names: &names, me: &me, ear }, invite).await?;
            }
            // The first sync brings old history.
            for ((id, joined), since) in
                rooms("/rooms/join").filter_map(|room| Some((room, since.as_ref()?)))
            {
                let room = Room { id, names: &names, me: &me, ear };
                for event in self.timeline(&room, joined.at("/timeline"), since).await? {
                    self.take_event(&room, &event).await?;
                }
            }
            let next = batch.required("/next_batch")?;
            if since.as_ref() != Some(&next) {
                ear.keep_cursor(next.clone()).await?;
            }
            (since, wait) = (Some(next), POLL);
            ear.connected();
        }
    }

    async fn names(&self, me: &str) -> Result<Vec<String>> {
        let profile = self.get("profile", &format!("profile/{}", segment(me))).await;
        let profile = PostError::unless_lasting(profile)?.unwrap_or_default();
        let short = me.split(':').next().unwrap_or(me);
        let shown = profile.some("/displayname").unwrap_or(short.trim_start_matches('@'));
        Ok(vec![me.to_owned(), format!("@{shown}"), short.to_owned(), shown.to_owned()])
    }

    async fn join(&self, room: &str) -> Result<()> {
        let path = format!("{}/join", in_room(room));
        let joined = self.write("join", Method::POST, &path, &json!({})).await;
        self.api.optional(&path, joined.and_then(|it| it.judged("/error"))).map(drop)
    }

    async fn take_invite(&self, room: &Room<'_>, invite: &Value) -> Result<()> {
        let own =
            invite.list("/invite_state/events").iter().find(|it| it.text("/state_key") == room.me);
        let host = own.map_or("", |it| it.text("/sender"));
        if room.ear.admits(room.id, host, true) {
            self.join(room.id).await?;
        } else {
            tracing::info!(
                room = room.id,
                ?host,
                "ignored an invitation: the config lists neither the room nor the person"
            );
        }
        Ok(())
    }

    /// Oldest first, with any gap filled, and with nothing from before we were invited.
    async fn timeline(&self, room: &Room<'_>, timeline: &Value, since: &str) -> Result<Vec<Value>> {
        let mut events: Vec<_> = timeline.list("/events").iter().rev().cloned().collect();
        let mut from =
            timeline.some("/prev_batch").filter(|_| timeline.flag("/limited")).map(str::to_owned);
        for _ in 0..GAP_PAGES {
            let Some(token) = from else { break };
            let path = format!(
                "{}/messages?dir=b&limit=100&from={}&to={}",
                in_room(room.id),
                segment(&token),
                segment(since)
            );
            let page =
                self.api.optional(&path, self.get("messages", &path).await)?.unwrap_or_default();
            events.extend_from_slice(page.list("/chunk"));
            from = page.some("/end").filter(|_| !page.list("/chunk").is_empty()).map(str::to_owned);
        }
        let is_arrival = |it: &Value| {
            let was_there =
                matches!(it.text("/unsigned/prev_content/membership"), "join" | "invite");
            it.text("/state_key") == room.me
                && matches!(it.text("/content/membership"), "join" | "invite")
                && !was_there
        };
        events.truncate(events.iter().position(is_arrival).unwrap_or(events.len()));
        events.reverse();
        Ok(events)
    }

    async fn take_event(&self, room: &Room<'_>, event: &Value) -> Result<()> {
        let (user, content) = (event.text("/sender"), event.at("/content"));
        let is_spoken = matches!(content.text("/msgtype"), "m.text" | "m.file" | "m.image");
        match event.text("/type") {
            // The key marks the posts of another Layby too.
            _ if user == room.me || content.get(draw::KEY).is_some() => Ok(()),
            "m.room.member" => {
                self.crowded.take(room.id);
                Ok(())
            }
            "m.reaction" => self.take_reaction(room, event).await,
            "m.room.message"
                if is_spoken && content.text("/m.relates_to/rel_type") != "m.replace" =>
            {
                self.take_message(room, event).await
            }
            "m.room.encrypted" if room.ear.admits(room.id, user, true) => {
                room.ear.tell(&Address::new(NAME, room.id, ""), user, "encrypted", ENCRYPTED).await
            }
            _ => Ok(()),
        }
    }

    /// A reaction has no payload, so the prompt itself says which request it shows.
    async fn take_reaction(&self, room: &Room<'_>, event: &Value) -> Result<()> {
        let relation = event.at("/content/m.relates_to");
        let id = relation.text("/event_id");
        let prompt = self.api.optional(id, self.event(room.id, id).await)?.unwrap_or_default();
        let chosen = draw::chosen(prompt.at("/content"), relation.text("/key"));
        let Some((request, action)) = chosen.filter(|_| prompt.text("/sender") == room.me) else {
            return Ok(());
        };
        let address = Address::new(NAME, room.id, thread(&prompt).unwrap_or_default());
        let click = Click::new(address, event.text("/sender"), (request, action));
        let (id, message) =
            (Some(event.text("/event_id").to_owned()), Some(message_id(room.id, id)));
        room.ear.click(Click { id, message, ..click }).await.map(drop)
    }

    async fn take_message(&self, room: &Room<'_>, event: &Value) -> Result<()> {
        let (user, id, content) =
            (event.text("/sender"), event.text("/event_id"), event.at("/content"));
        // A listed room is a channel however few are in it, or private answers would be sent there.
        let is_listed = room.ear.channels().iter().any(|listed| listed == room.id);
        let is_direct = !is_listed && self.is_private(room.id, user).await?;
        if is_direct && room.ear.admits("", user, true) {
            self.remember(user, room.id).await?;
        }
        let file = (content.text("/msgtype") != "m.text").then(|| Upload {
            name: content.some("/filename").unwrap_or(content.text("/body")).to_owned(),
            size: content.number("/info/size"),
            source: content.text("/url").to_owned(),
        });
        let is_caption = file.as_ref().is_none_or(|file| file.name != content.text("/body"));
        let has_pill =
            |id: &str| content.text("/formatted_body").contains(&format!("matrix.to/#/{id}\""));
        let root = thread(event).unwrap_or(if is_direct { "" } else { id });
        let mut message = ChatMessage {
            is_direct,
            names_us: content.list("/m.mentions/user_ids").iter().any(|it| it == room.me)
                || [room.me, &segment(room.me)].into_iter().any(has_pill),
            uploads: file.into_iter().collect(),
            ..ChatMessage::new(
                Address::new(NAME, room.id, root),
                user,
                id,
                if is_caption { words(event) } else { "" },
            )
        };
        // A display name is an ordinary word, unless the client says that it is a mention.
        for name in room.names {
            if name.starts_with('@') || message.names_us {
                message.heed(name);
            }
        }
        let target = content.some("/m.relates_to/m.in_reply_to/event_id");
        if let Some(target) = target.filter(|_| {
            !content.flag("/m.relates_to/is_falling_back")
                && room.ear.admits(room.id, user, is_direct)
        }) {
            let quoted = self.api.optional(target, self.event(room.id, target).await)?;
            message.answers_us = quoted.as_ref().is_some_and(|it| it.text("/sender") == room.me);
            message.quoted = quoted.as_ref().map(earlier);
        }
        room.ear.message(message).await
    }
}

fn thread(event: &Value) -> Option<&str> {
    let relation = event.at("/content/m.relates_to");
    relation.some("/event_id").filter(|_| relation.text("/rel_type") == "m.thread")
}

/// Older clients begin a reply with a copy of what it replies to.
fn words(event: &Value) -> &str {
    let body = event.text("/content/body");
    let has_copy =
        event.at("/content/m.relates_to/m.in_reply_to").is_object() && body.starts_with("> <");
    body.split_once("\n\n").filter(|_| has_copy).map_or(body, |(_, own)| own)
}

pub fn earlier(event: &Value) -> Earlier {
    Earlier::new(event.text("/sender"), [words(event)])
}
