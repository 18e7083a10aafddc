//! A WebSocket of JSON frames. It begins as a request of the HTTP client, for its TLS and proxy.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use reqwest::{RequestBuilder, Upgraded};
use serde_json::Value;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::{client::generate_key, derive_accept_key};
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use super::{PostError, Result};
use crate::domain::limits;
use crate::net;

/// After this long without a frame we ping, and after as long again the connection counts as dead.
const QUIET: Duration = Duration::from_secs(30);
/// Frames that are read and wait to be handled.
pub const BACKLOG: usize = 1000;

pub struct Socket {
    name: &'static str,
    stream: WebSocketStream<Upgraded>,
    quiet_until: Instant,
    has_pinged: bool,
}

pub enum Frame {
    Json(Value),
    /// With the server's code, if it gave one.
    Closed(Option<u16>),
}

impl Socket {
    pub async fn open(name: &'static str, request: RequestBuilder) -> Result<Self> {
        let key = generate_key();
        let request = request
            .header("connection", "Upgrade")
            .header("upgrade", "websocket")
            .header("sec-websocket-version", "13")
            .header("sec-websocket-key", &key);
        let cause = |what: String| format!("{name}'s WebSocket: {what}");
        let down = |error| PostError::Down(cause(net::explain(error)));
        let response = request.send().await.map_err(down)?;
        let accepted = derive_accept_key(key.as_bytes());
        match response.status().as_u16() {
            101 if net::header(&response, "sec-websocket-accept") == Some(&accepted) => {}
            401 | 403 => {
                return Err(PostError::Misconfigured(cause(response.status().to_string())));
            }
            _ => return Err(PostError::Down(cause(response.status().to_string()))),
        }
        let config = WebSocketConfig::default().max_message_size(Some(limits::CHAT_REPLY));
        let upgraded = response.upgrade().await.map_err(down)?;
        let stream = WebSocketStream::from_raw_socket(upgraded, Role::Client, Some(config)).await;
        Ok(Self { name, stream, quiet_until: Instant::now() + QUIET, has_pinged: false })
    }

    /// Dropping it loses no frame.
    pub async fn next(&mut self) -> Result<Frame> {
        loop {
            let Ok(read) = timeout_at(self.quiet_until, self.stream.next()).await else {
                if self.has_pinged {
                    return Err(self.down("it has gone silent"));
                }
                (self.quiet_until, self.has_pinged) = (Instant::now() + QUIET, true);
                self.write(Message::Ping(Default::default())).await?;
                continue;
            };
            (self.quiet_until, self.has_pinged) = (Instant::now() + QUIET, false);
            match read.transpose().map_err(|error| self.down(error))? {
                Some(Message::Text(text)) => {
                    return Ok(Frame::Json(super::json::read(text.as_bytes()).unwrap_or_default()));
                }
                Some(Message::Close(why)) => {
                    return Ok(Frame::Closed(why.map(|it| it.code.into())));
                }
                None => return Ok(Frame::Closed(None)),
                Some(_) => {}
            }
        }
    }

    pub async fn send(&mut self, frame: &Value) -> Result<()> {
        self.write(Message::text(frame.to_string())).await
    }

    async fn write(&mut self, message: Message) -> Result<()> {
        let sent = timeout(QUIET, self.stream.send(message)).await;
        sent.map_err(|_| self.down("it takes nothing more"))?.map_err(|error| self.down(error))
    }

    pub fn down(&self, cause: impl std::fmt::Display) -> PostError {
        PostError::Down(format!("{}'s WebSocket: {cause}", self.name))
    }
}
