use serde::Deserialize;
use tokio::sync::mpsc;

use crate::cli::{Client, Fault};
use crate::domain::{Event, RunId, SessionId};
use crate::net::SseLines;

const BUFFERED: usize = 64;

pub enum News {
    Event(u64, Box<Event>),
    Draft(Draft),
}

/// All of a reply so far.
#[derive(Deserialize)]
pub struct Draft {
    pub run: RunId,
    pub text: String,
}

pub type Item = Result<News, Fault>;
pub type Stream = mpsc::Receiver<Item>;

/// All of a session's events with their ids, each once, through restarts of the service.
pub fn follow(client: Client, session: SessionId, drafts: bool) -> Stream {
    let (events, feed) = mpsc::channel(BUFFERED);
    actix::spawn(async move {
        let mut follower = Follower { client, session, drafts, events, last: 0 };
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
    drafts: bool,
    events: mpsc::Sender<Item>,
    last: u64,
}

impl Follower {
    /// Fails only if the service stays away for longer than the client's patience.
    async fn read_stream(&mut self) -> Result<(), Fault> {
        // A service that drains still opens streams, and ends them at once.
        self.client.get::<serde::de::IgnoredAny>("/healthz").await?;
        let Self { session, last, drafts, .. } = self;
        let path = format!("/v1/sessions/{session}/events?after={last}&drafts={drafts}");
        let mut response = self.client.download(&path).await?;

        let (mut lines, mut id, mut is_draft) = (SseLines::default(), self.last, false);
        while let Ok(Some(bytes)) = response.chunk().await {
            for (field, value) in lines.feed(&bytes) {
                if field == "id" {
                    id = value.parse().unwrap_or(id);
                } else if field == "event" {
                    is_draft = value == "draft";
                } else if field == "data" {
                    self.last = id;
                    let news = match is_draft {
                        true => serde_json::from_str(&value).map(News::Draft),
                        false => serde_json::from_str(&value).map(|event| News::Event(id, event)),
                    };
                    // An event of a kind that this build does not know is skipped.
                    if let Ok(news) = news {
                        let _ = self.events.send(Ok(news)).await;
                    }
                }
            }
        }
        Ok(())
    }
}
