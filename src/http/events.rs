//! A session's stored events as a server-sent stream.

use std::convert::Infallible;
use std::fmt::Write;

use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::web::Bytes;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::OwnedSemaphorePermit;

use super::capacity::Capacity;
use super::problem::{Problem, Reply};
use super::request::{Call, header};
use crate::config::Edits;
use crate::domain::{PersonId, Session, SessionId};
use crate::runtime::{Settings, Watch};
use crate::store::Window;

/// Keeps proxies from closing a quiet stream, and finds out clients that are gone.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const COMMENT: Bytes = Bytes::from_static(b":\n\n");

pub async fn follow(call: Call) -> Reply {
    let Session { id: session, creator, .. } = call.session().await?;
    let mut window = call.window()?;
    if let Some(last) =
        header(&call.request, "last-event-id").map(str::trim).filter(|last| !last.is_empty())
    {
        window.after = Some(
            last.parse()
                .map_err(|_| Problem::bad_request("`Last-Event-ID` must be an event's id"))?,
        );
    }
    let follower = Follower {
        _place: Capacity::waiter(&call.request)?,
        watch: call.hub.watch(session.0),
        edits: call.hub.edges.edits(),
        call,
        session,
        creator,
        window,
    };
    let frames = stream::unfold(follower, async |mut follower| {
        Some((follower.next_frames().await?, follower))
    });
    let body = stream::iter([COMMENT]).chain(frames).map(Ok::<_, Infallible>);
    Ok(HttpResponse::Ok()
        .content_type("text/event-stream")
        .insert_header(("cache-control", "no-store"))
        .streaming(body))
}

struct Follower {
    call: Call,
    watch: Watch,
    edits: Edits<Settings>,
    session: SessionId,
    creator: PersonId,
    window: Window<u64>,
    _place: OwnedSemaphorePermit,
}

impl Follower {
    /// `None` ends the stream, and the client resumes where it was.
    async fn next_frames(&mut self) -> Option<Bytes> {
        loop {
            let mut frames = String::new();
            let page = self.call.hub.store.events(self.session, self.window).await.ok()?;
            self.call.renew().ok().filter(|()| self.call.person.may_see(&self.creator))?;
            for (id, event) in page.items {
                self.window.after = Some(id);
                let event = event.map_or_else(|| json!({"type": "damaged"}), |event| json!(event));
                let kind = event.get("type").and_then(Value::as_str).unwrap_or_default();
                let _ = write!(frames, "id: {id}\nevent: {kind}\ndata: {event}\n\n");
            }
            if !frames.is_empty() {
                return Some(frames.into());
            }
            tokio::select! {
                () = self.watch.changed() => {}
                () = self.edits.next() => {}
                () = tokio::time::sleep(KEEP_ALIVE) => return Some(COMMENT),
                () = self.call.hub.until_draining() => return None,
            }
        }
    }
}
