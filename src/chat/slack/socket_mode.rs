//! Socket Mode: Slack's requests over a WebSocket of ours. One that we do not acknowledge comes again.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use reqwest::Method;
use serde_json::{Value, json};

use super::{DOMAINS, Slack, web};
use crate::chat::api::{Api, Loose, with};
use crate::chat::socket::{BACKLOG, Frame, Socket};
use crate::chat::{Ear, PostError, Result};

const OPEN: &str = "apps.connections.open";

pub async fn address(app: &Api) -> Result<String> {
    web::call(app, OPEN, OPEN, app.request(Method::POST, OPEN)).await?.body.required("/url")
}

impl Slack {
    /// Envelopes are handled side by side, as requests would be, so no click waits behind a message.
    pub(super) async fn hold_socket(&self, app: &Api, ear: &dyn Ear) -> Result<()> {
        let request = app.follow(Method::GET, &address(app).await?, DOMAINS)?;
        let (mut socket, mut in_hand) =
            (Socket::open("Slack", request).await?, FuturesUnordered::new());
        let reason = loop {
            let frame = tokio::select! {
                frame = socket.next(), if in_hand.len() < BACKLOG => frame?,
                Some(receipt) = in_hand.next() => {
                    socket.send(&receipt?).await?;
                    continue;
                }
            };
            match frame {
                Frame::Closed(_) => return Err(socket.down("it was closed")),
                Frame::Json(frame) => match frame.text("/type") {
                    "hello" => ear.connected(),
                    "disconnect" => break frame.text("/reason").to_owned(),
                    _ if frame.some("/envelope_id").is_none() => {}
                    _ => in_hand.push(self.take_envelope(frame, ear)),
                },
            }
        };
        while let Some(receipt) = in_hand.next().await {
            socket.send(&receipt?).await?;
        }
        match reason.as_str() {
            "link_disabled" => Err(PostError::Misconfigured(
                "Socket Mode is off in the Slack app's settings".into(),
            )),
            _ => Ok(()),
        }
    }

    async fn take_envelope(&self, envelope: Value, ear: &dyn Ear) -> Result<Value> {
        let payload = envelope.at("/payload");
        let reply = match envelope.text("/type") {
            "events_api" => self.take_event(payload, ear).await?,
            "interactive" => self.take_interaction(payload, ear).await?,
            "slash_commands" => self.take_command(payload, ear).await?,
            _ => None,
        };
        Ok(with(json!({"envelope_id": envelope.text("/envelope_id")}), "payload", reply))
    }
}
