//! Discord's gateway. Its session is stored, so a restart resumes it and gets what it missed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use reqwest::Method;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};

use super::inbound::snowflake;
use super::{Discord, judged};
use crate::chat::api::{Loose, segment};
use crate::chat::socket::{BACKLOG, Frame, Socket};
use crate::chat::{Ear, PostError, Result};

/// Servers, their messages, direct messages, and the text of messages.
const INTENTS: u64 = 1 | 1 << 9 | 1 << 12 | 1 << 15;
const DOMAINS: &[&str] = &[".discord.gg"];
/// Discord resets the token of a bot that uses up the day's new sessions.
const SESSIONS_KEPT_SPARE: u64 = 50;
/// A click's token dies after this.
const RESPONSE_TIME: Duration = Duration::from_secs(3);
const SHORTEST_HEARTBEAT: Duration = Duration::from_millis(100);
const LONGEST_HEARTBEAT: Duration = Duration::from_secs(600);

mod op {
    pub const DISPATCH: u64 = 0;
    pub const HEARTBEAT: u64 = 1;
    pub const IDENTIFY: u64 = 2;
    pub const RESUME: u64 = 6;
    pub const RECONNECT: u64 = 7;
    pub const INVALID_SESSION: u64 = 9;
    pub const HELLO: u64 = 10;
    pub const HEARTBEAT_ACK: u64 = 11;
}

#[derive(Clone, Serialize, Deserialize)]
struct Session {
    id: String,
    url: String,
    me: String,
    /// Those that Discord has made for us, one in each server. Clients offer them under our name.
    roles: BTreeSet<String>,
    /// Of the last message that is stored.
    sequence: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Cursor {
    session: Option<Session>,
    /// The newest message that was read.
    latest: u64,
    /// For each server, the message after which a session that has ended left off.
    gaps: BTreeMap<String, u64>,
}

impl Cursor {
    async fn read(ear: &dyn Ear) -> Result<Self> {
        Ok(ear.cursor().await?.and_then(|it| serde_json::from_str(&it).ok()).unwrap_or_default())
    }

    async fn keep(&self, ear: &dyn Ear) -> Result<()> {
        ear.keep_cursor(json!(self).to_string()).await
    }
}

/// How a connection ended.
enum End {
    Resumable(Result<()>),
    Void,
    /// Discord forbids another try.
    Final(String),
}

impl Discord {
    pub(super) async fn hold_gateway(&self, ear: &dyn Ear) -> Result<()> {
        let mut cursor = Cursor::read(ear).await?;
        let session = cursor.session.clone();
        let url = match &session {
            Some(session) => session.url.clone(),
            None => self.gateway_address().await?,
        };
        let request = self
            .api
            .follow(Method::GET, &url, DOMAINS)?
            .query(&[("v", "10"), ("encoding", "json")]);
        let socket = match Socket::open("Discord", request).await {
            Ok(socket) => socket,
            // A session's own server may have gone for good, and any other can resume it.
            Err(error) => {
                if let Some(session) = session {
                    let url = self.gateway_address().await?;
                    Cursor { session: Some(Session { url, ..session }), ..cursor }
                        .keep(ear)
                        .await?;
                }
                return Err(error);
            }
        };
        let (queue, events) = mpsc::channel(BACKLOG);
        let read = async { Ok(self.read(socket, session.clone(), queue, ear).await) };
        let (end, ()) = tokio::try_join!(read, self.handle(events, &mut cursor, ear))?;
        match end.unwrap_or_else(|error| End::Resumable(Err(error))) {
            End::Resumable(outcome) => outcome,
            End::Final(why) => {
                ear.given_up(&format!("Discord's gateway: {why}, and then restart Layby"));
                std::future::pending().await
            }
            End::Void => {
                Cursor { session: None, ..cursor }.keep(ear).await?;
                Err(PostError::Down("Discord has ended the session, with any direct messages and clicks that it held".into()))
            }
        }
    }

    async fn gateway_address(&self) -> Result<String> {
        let gateway = self.get("gateway", "gateway/bot").await?;
        match gateway.at("/session_start_limit/remaining").as_u64() {
            Some(left) if left <= SESSIONS_KEPT_SPARE => Err(PostError::RateLimited(
                Duration::from_millis(gateway.number("/session_start_limit/reset_after")),
            )),
            _ => gateway.required("/url"),
        }
    }

    /// Keeps the heartbeat and answers clicks, neither of which can wait behind a message.
    /// It never closes politely, since that would void the session.
    async fn read(
        &self,
        mut socket: Socket,
        session: Option<Session>,
        queue: mpsc::Sender<Value>,
        ear: &dyn Ear,
    ) -> Result<End> {
        let (token, mut sequence) =
            (self.token.expose_secret(), session.as_ref().map(|it| it.sequence));
        let (mut interval, mut is_acknowledged) = (LONGEST_HEARTBEAT, true);
        let mut beat_at = Instant::now() + interval;
        loop {
            let frame = tokio::select! {
                biased;
                frame = socket.next() => frame?,
                () = sleep_until(beat_at) => {
                    if !std::mem::take(&mut is_acknowledged) {
                        return Err(socket.down("a heartbeat got no answer"));
                    }
                    beat_at = Instant::now() + interval;
                    Frame::Json(json!({"op": op::HEARTBEAT}))
                }
            };
            let frame = match frame {
                Frame::Json(frame) => frame,
                Frame::Closed(code) => return closed(code, &socket),
            };
            match frame.at("/op").as_u64() {
                Some(op::HELLO) => {
                    let asked = Duration::from_millis(frame.number("/d/heartbeat_interval"));
                    interval = asked.clamp(SHORTEST_HEARTBEAT, LONGEST_HEARTBEAT);
                    let jitter =
                        f64::from(getrandom::u32().unwrap_or_default()) / f64::from(u32::MAX);
                    beat_at = Instant::now() + interval.mul_f64(jitter);
                    let properties =
                        json!({"os": std::env::consts::OS, "browser": "layby", "device": "layby"});
                    socket.send(&match &session {
                        Some(it) => json!({"op": op::RESUME, "d": {"token": token, "session_id": it.id, "seq": it.sequence}}),
                        None => json!({"op": op::IDENTIFY, "d": {"token": token, "intents": INTENTS, "properties": properties}}),
                    }).await?;
                }
                Some(op::HEARTBEAT) => {
                    socket.send(&json!({"op": op::HEARTBEAT, "d": sequence})).await?
                }
                Some(op::HEARTBEAT_ACK) => is_acknowledged = true,
                Some(op::INVALID_SESSION) if !frame.flag("/d") => return Ok(End::Void),
                Some(op::RECONNECT | op::INVALID_SESSION) => return Ok(End::Resumable(Ok(()))),
                Some(op::DISPATCH) => {
                    sequence = frame.at("/s").as_u64().or(sequence);
                    match frame.text("/t") {
                        "INTERACTION_CREATE" => self.respond(frame.at("/d"), ear).await?,
                        _ => drop(queue.send(frame).await),
                    }
                }
                _ => {}
            }
        }
    }

    /// A click that is replayed after a restart still counts, though it is too late to say so.
    async fn respond(&self, interaction: &Value, ear: &dyn Ear) -> Result<()> {
        let response = self.take_interaction(interaction, ear).await?;
        let [id, token] = ["/id", "/token"].map(|path| segment(interaction.text(path)));
        let route = (Method::POST, &*format!("interactions/{id}/{token}/callback"));
        if let Ok(Err(error)) = timeout(RESPONSE_TIME, self.write("response", route, &response))
            .await
            .map(|it| it.and_then(judged))
        {
            tracing::debug!("{error}");
        }
        Ok(())
    }

    async fn handle(
        &self,
        mut events: mpsc::Receiver<Value>,
        cursor: &mut Cursor,
        ear: &dyn Ear,
    ) -> Result<()> {
        while let Some(event) = events.recv().await {
            let (kind, data, sequence) = (event.text("/t"), event.at("/d"), event.number("/s"));
            if kind == "READY" {
                let [id, url, me] = ["/session_id", "/resume_gateway_url", "/user/id"]
                    .map(|it| data.text(it).to_owned());
                cursor.session = Some(Session { id, url, me, roles: BTreeSet::new(), sequence });
                for guild in data.list("/guilds").iter().filter(|_| cursor.latest > 0) {
                    cursor.gaps.entry(guild.text("/id").to_owned()).or_insert(cursor.latest);
                }
            }
            let Some(session) = &mut cursor.session else {
                continue;
            };
            let messages = match kind {
                "GUILD_CREATE" => {
                    session.roles.extend(self.take_guild(data, &session.me));
                    let after = cursor.gaps.remove(data.text("/id"));
                    self.missed(data, after.unwrap_or(u64::MAX), ear).await?
                }
                "MESSAGE_CREATE" => vec![data.clone()],
                "READY" | "RESUMED" => Vec::new(),
                _ => continue,
            };
            for message in &messages {
                self.take_message(message, &session.me, &session.roles, ear).await?;
                cursor.latest = cursor.latest.max(snowflake(message, "/id"));
            }
            session.sequence = sequence.max(session.sequence);
            cursor.keep(ear).await?;
            matches!(kind, "READY" | "RESUMED").then(|| ear.connected());
        }
        Ok(())
    }
}

fn closed(code: Option<u16>, socket: &Socket) -> Result<End> {
    match code {
        Some(4004) => Ok(End::Final("mend bot_token".into())),
        Some(4014) => {
            Ok(End::Final("turn on the Message Content intent in the developer portal".into()))
        }
        Some(code @ 4010..=4013) => Ok(End::Final(format!("mend the cause of close code {code}"))),
        Some(4007 | 4009) => Ok(End::Void),
        _ => Err(socket.down("it was closed")),
    }
}
