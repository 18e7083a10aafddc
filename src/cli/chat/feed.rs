use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use crate::cli::client::unreachable;
use crate::cli::{Client, Fault, Output};
use crate::domain::{Event, SessionId};
use crate::net::SseLines;

/// How long a service may take to come back.
const PATIENCE: Duration = Duration::from_secs(30);
const RECONNECT_PAUSE: Duration = Duration::from_millis(200);
const BUFFERED: usize = 64;

pub type Item = Result<(u64, Event), Fault>;
pub type Feed = mpsc::Receiver<Item>;

/// All of a session's events with their ids, each once, through restarts of the service.
pub fn follow(client: Client, session: SessionId, output: Output) -> Feed {
    let (events, feed) = mpsc::channel(BUFFERED);
    actix::spawn(async move {
        let mut follower = Follower { client, session, events, last: 0, lost_at: None };
        let fault = loop {
            let fault = follower
                .read_stream()
                .await
                .err()
                .unwrap_or_else(|| Fault::Failed("the service has stopped".into()));
            if follower.events.is_closed() {
                return;
            }
            if follower.lost_at.is_none() {
                output.aside("Lost the service; waiting for it to come back.");
            }
            if follower.lost_at.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                break fault;
            }
            tokio::time::sleep(RECONNECT_PAUSE).await;
        };
        let _ = follower.events.send(Err(fault)).await;
    });
    feed
}

struct Follower {
    client: Client,
    session: SessionId,
    events: mpsc::Sender<Item>,
    last: u64,
    lost_at: Option<Instant>,
}

impl Follower {
    async fn read_stream(&mut self) -> Result<(), Fault> {
        // A service that drains still opens streams, and ends them at once.
        self.client.get::<serde::de::IgnoredAny>("/healthz").await?;
        let mut response = self.client.events(self.session, self.last).await?;
        self.lost_at = None;
        let (mut lines, mut id) = (SseLines::default(), self.last);
        while let Some(bytes) = response.chunk().await.map_err(unreachable)? {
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
