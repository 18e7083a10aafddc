//! A session's stored events as a server-sent stream.

use std::convert::Infallible;
use std::fmt::Write;

use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::web::Bytes;
use futures_util::{StreamExt, stream};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::OwnedSemaphorePermit;

use super::capacity::Capacity;
use super::input::{Paging, Query};
use super::openapi::{Described, Operation};
use super::output::{JSON, OK, RawReply};
use super::problem::Problem;
use super::request::{Call, header};
use crate::config::Edits;
use crate::domain::{Event, PersonId, Session, SessionId};
use crate::runtime::{Draft, Settings, Watch};
use crate::store::Window;

/// Keeps proxies from closing a quiet stream, and finds out clients that are gone.
pub const KEEP_ALIVE: Duration = Duration::from_secs(15);
pub const COMMENT: Bytes = Bytes::from_static(b":\n\n");

const MEDIA_TYPE: &str = "text/event-stream";

/// The least time between two drafts.
const DRAFT_PACE: Duration = Duration::from_millis(80);

#[derive(serde::Deserialize, JsonSchema)]
pub struct FollowQuery {
    /// Also send `draft` frames, which have no id, with a reply's text so far.
    #[serde(default)]
    drafts: bool,
}

/// The `data` of a frame.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum Frame<'a> {
    Event(Event),
    // schemars leaves out the tag of a struct.
    #[schemars(extend("properties" = {"type": {"const": "draft"}}, "required" = ["type"]))]
    Draft(&'a Draft),
    Damaged(Damaged),
}

/// In place of an event that fails its checksum.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "type")]
enum Damaged {
    #[serde(rename = "damaged")]
    Event,
}

pub struct EventStream;

impl Described for EventStream {
    fn describe(operation: &mut Operation) {
        let last = "The id of the last event that was seen. It takes the place of `after`.";
        operation
            .header("Last-Event-ID", json!({"type": "integer", "minimum": 0, "description": last}));
        let data = json!({"type": "string", "contentMediaType": JSON, "contentSchema": operation.written::<Frame>()});
        let fields = json!({"id": {"type": "string"}, "event": {"type": "string"}, "data": data});
        let frame = json!({"type": "object", "properties": fields});
        operation.reply(OK, json!({"description": "Server-sent events, without end. The schema is that of each.", "content": {MEDIA_TYPE: {"schema": frame}}}));
    }
}

pub async fn follow(
    call: Call,
    query: Query<FollowQuery>,
    paging: Paging<u64>,
) -> RawReply<EventStream> {
    let Session { id: session, creator, .. } = call.session().await?;
    let mut window = paging.read(&call)?;
    if let Some(last) =
        header(&call.request, "last-event-id").map(str::trim).filter(|last| !last.is_empty())
    {
        window.after = Some(
            last.parse()
                .map_err(|_| Problem::bad_request("`Last-Event-ID` must be an event's id"))?,
        );
    }
    let follower = Follower {
        drafts: query.read(&call)?.drafts.then(|| call.hub.drafts.watch(session)),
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
        .content_type(MEDIA_TYPE)
        .insert_header(("cache-control", "no-store"))
        .streaming(body)
        .into())
}

struct Follower {
    call: Call,
    watch: Watch,
    drafts: Option<Watch>,
    edits: Edits<Settings>,
    session: SessionId,
    creator: PersonId,
    window: Window<u64>,
    _place: OwnedSemaphorePermit,
}

impl Follower {
    /// `None` ends the stream, and the client resumes where it was.
    async fn next_frames(&mut self) -> Option<Bytes> {
        // Taken before the events are read, so that it follows all that came before it.
        let mut draft = None::<Draft>;
        loop {
            let mut frames = String::new();
            let page = self.call.hub.store.events(self.session, self.window).await.ok()?;
            self.call.renew().ok().filter(|()| self.call.person.may_see(&self.creator))?;
            for (id, event) in page.items {
                self.window.after = Some(id);
                let event = json!(event.map_or(Frame::Damaged(Damaged::Event), Frame::Event));
                let kind = event.get("type").and_then(Value::as_str).unwrap_or_default();
                let _ = write!(frames, "id: {id}\nevent: {kind}\ndata: {event}\n\n");
            }
            if !frames.is_empty() {
                return Some(frames.into());
            }
            if let Some(draft) = draft.take() {
                return Some(draft_frame(&draft));
            }
            tokio::select! {
                () = next_draft(&mut self.drafts) => draft = self.call.hub.draft(self.session),
                () = self.watch.changed() => {}
                () = self.edits.next() => {}
                () = tokio::time::sleep(KEEP_ALIVE) => return Some(COMMENT),
                () = self.call.hub.until_draining() => return None,
            }
        }
    }
}

pub async fn next_draft(watch: &mut Option<Watch>) {
    match watch {
        Some(watch) => {
            tokio::time::sleep(DRAFT_PACE).await;
            watch.changed().await;
        }
        None => std::future::pending().await,
    }
}

pub fn draft_frame(draft: &Draft) -> Bytes {
    format!("event: draft\ndata: {}\n\n", json!(Frame::Draft(draft))).into()
}
