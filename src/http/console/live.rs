//! Tells an open page when to load itself again. Only a draft carries any content.

use std::convert::Infallible;
use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::web::Bytes;
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use tokio::time::{Instant, sleep, sleep_until};

use super::frame::{Page, guarded};
use super::visitor::Visitor;
use crate::domain::SessionId;
use crate::http::capacity::Capacity;
use crate::http::events::{COMMENT, KEEP_ALIVE, draft_frame, next_draft};
use crate::runtime::Watch;

/// The least time between two loads of a page.
const PACE: Duration = Duration::from_millis(400);
const HELLO: Bytes = Bytes::from_static(b"retry: 1000\n\n");
const CHANGED: Bytes = Bytes::from_static(b"event: changed\ndata:\n\n");

#[derive(Deserialize)]
struct Query {
    session: Option<SessionId>,
}

struct Follower {
    visitor: Visitor,
    session: Option<SessionId>,
    changes: Watch,
    drafts: Option<Watch>,
    rested: Instant,
}

pub async fn follow(visitor: Visitor) -> Page {
    let (Query { session }, hub) = (visitor.query()?, visitor.hub.clone());
    if let Some(session) = session {
        visitor.session_with(session).await?;
    }
    let place = Capacity::waiter(&visitor.request)?;
    let changes = session.map_or_else(|| hub.watch_all(), |it| hub.watch(it.0));
    let drafts = session.map(|it| hub.drafts.watch(it));
    let follower = Follower { visitor, session, changes, drafts, rested: Instant::now() };
    let frames = stream::unfold((follower, place), async |(mut follower, place)| {
        Some((follower.next().await?, (follower, place)))
    });
    let body = stream::iter([HELLO, CHANGED]).chain(frames).map(Ok::<_, Infallible>);
    Ok(guarded(StatusCode::OK).content_type("text/event-stream").streaming(body))
}

impl Follower {
    async fn next(&mut self) -> Option<Bytes> {
        let hub = &self.visitor.hub;
        let changed = async {
            sleep_until(self.rested).await;
            self.changes.changed().await;
        };
        let frame = tokio::select! {
            () = changed => {
                self.rested = Instant::now() + PACE;
                CHANGED
            }
            () = next_draft(&mut self.drafts) => hub.draft(self.session?).as_ref().map_or(COMMENT, draft_frame),
            () = sleep(KEEP_ALIVE) => COMMENT,
            () = hub.until_draining() => return None,
        };
        // They may have signed out, or lost a role.
        self.visitor = Visitor::of(self.visitor.request.clone()).await.ok()?;
        if let Some(session) = self.session {
            self.visitor.session_with(session).await.ok()?;
        }
        Some(frame)
    }
}
