use tokio::sync::mpsc;

use crate::cli::{Client, Fault};
use crate::domain::{Event, SessionId};
use crate::net::SseLines;

const BUFFERED: usize = 64;

pub type Item = Result<(u64, Event), Fault>;
pub type Feed = mpsc::Receiver<Item>;

/// All of a session's events with their ids, each once, through restarts of the service.
pub fn follow(client: Client, session: SessionId) -> Feed {
    let (events, feed) = mpsc::channel(BUFFERED);
    actix::spawn(async move {
        let mut follower = Follower { client, session, events, last: 0 };
        while !follower.events.is_closed() {
            if let Err(fault) = follower.read_stream().await {
                return drop(follower.events.send(Err(fault)).await);
            }
        }
    });
    feed
}

struct Follower {
    client: Client,
    session: SessionId,
    events: mpsc::Sender<Item>,
    last: u64,
}

impl Follower {
    /// Fails only if the service stays away for longer than the client's patience.
    async fn read_stream(&mut self) -> Result<(), Fault> {
        // A service that drains still opens streams, and ends them at once.
        self.client.get::<serde::de::IgnoredAny>("/healthz").await?;
        let mut response = self
            .client
            .download(&format!("/v1/sessions/{}/events?after={}", self.session, self.last))
            .await?;

        let (mut lines, mut id) = (SseLines::default(), self.last);
        while let Ok(Some(bytes)) = response.chunk().await {
            for (field, value) in lines.feed(&bytes) {
                if field == "id" {
                    id = value.parse().unwrap_or(id);
                } else if field == "data" {
                    self.last = id;
                    // An event of a kind that this build does not know is skipped.
                    if let Ok(event) = serde_json::from_str(&value) {
                        let _ = self.events.send(Ok((id, event))).await;
                    }
                }
            }
        }
        Ok(())
    }
}
