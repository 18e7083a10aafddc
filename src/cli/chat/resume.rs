//! Going on with a session that an earlier chat began.

use std::collections::BTreeSet;
use std::time::Duration;

use super::bookmark::Bookmark;
use super::conversation::{Conversation, Kind, ended_early};
use super::events::News;
use super::progress::Line;
use crate::cli::short_id::{self, ShortId};
use crate::cli::{Client, Fault, Output};
use crate::config::Home;
use crate::domain::{EventKind, RunState, SessionId};
use crate::http::view::RunView;

/// Stored events come at once, so a pause this long is their end.
const SILENCE: Duration = Duration::from_millis(1500);

/// Goes on with the terminal's last session if it has unfinished runs, or ended runs that
/// were never shown. Also returns whether it did.
pub async fn unfinished_or_new<'a>(
    client: &'a Client,
    home: &Home,
    kind: &'a Kind,
    output: Output,
) -> Result<(Conversation<'a>, bool), Fault> {
    let mut bookmark = Bookmark::take(home);
    // The last session has definitions of its own.
    let is_plain = kind.agents.is_none() && kind.agent.is_none();
    if let Some((session, shown)) = bookmark.as_mut().filter(|_| is_plain).and_then(Bookmark::read)
    {
        let runs = runs_of(client, session).await?;
        if !runs.is_empty() && runs.iter().all(|run| run.audience == kind.audience) {
            let mut last = Conversation::follow(client, session, kind, output);
            catch_up(&mut last, &runs, Some(shown)).await?;
            if !last.progress.is_finished() {
                output.aside("Going on with your unfinished conversation.");
                last.bookmark = bookmark;
                return Ok((last, true));
            }
        }
    }
    let mut conversation = Conversation::begin(client, kind, output).await?;
    conversation.bookmark = bookmark;
    Ok((conversation, false))
}

/// For `--resume`: that session or else the terminal's last, finished or not. Also returns its last reply.
pub async fn chosen<'a>(
    client: &'a Client,
    home: &Home,
    session: Option<ShortId>,
    kind: &'a Kind,
    output: Output,
) -> Result<(Conversation<'a>, Option<String>), Fault> {
    let mut bookmark = Bookmark::take(home);
    let marked = bookmark.as_mut().and_then(Bookmark::read);
    let session = match (session, marked) {
        (Some(id), _) => id.session(client).await?,
        (None, Some((session, _))) => session,
        (None, None) => {
            return Err(Fault::Failed(match bookmark {
                Some(_) => "there is no earlier chat in this home to resume".into(),
                None => "another chat has the last session; name one with --resume SESSION".into(),
            }));
        }
    };
    let runs = runs_of(client, session).await?;
    // One that `/new` has just opened has no runs, and its stream tells whether it is there.
    let events = format!("/v1/sessions/{session}/events");
    drop(client.download(&events).await?);
    let mut conversation = Conversation::follow(client, session, kind, output);
    let shown = marked.filter(|(marked, _)| *marked == session).map(|(_, shown)| shown);
    let last_reply = catch_up(&mut conversation, &runs, shown).await?;
    output.aside(&format!("Going on with session {}.", short_id::shown(session)));
    conversation.bookmark = bookmark;
    conversation.mark_place();
    Ok((conversation, last_reply))
}

async fn runs_of(client: &Client, session: SessionId) -> Result<Vec<RunView>, Fault> {
    Ok(client.list(&format!("/v1/runs?session={session}")).await?.items)
}

/// Takes in the events up to `shown` or, if that is unknown, up to the end of the runs that have
/// ended. Returns the last reply among them.
async fn catch_up(
    conversation: &mut Conversation<'_>,
    runs: &[RunView],
    shown: Option<u64>,
) -> Result<Option<String>, Fault> {
    let Conversation { progress, feed, shown: taken, .. } = conversation;
    runs.iter().for_each(|run| progress.expect(run.id));
    let mut ended: BTreeSet<_> =
        runs.iter().filter(|run| run.state == RunState::Ended).map(|run| run.id).collect();
    // A bookmark can be ahead of a store that was replaced by an older copy.
    let (all_ended, mut last_reply) = (ended.len() == runs.len(), None);
    while shown.map_or(!ended.is_empty(), |shown| *taken < shown)
        && !(all_ended && progress.is_finished())
    {
        let Ok(news) = tokio::time::timeout(SILENCE, feed.recv()).await else {
            break;
        };
        if let News::Event(id, event) = news.ok_or_else(ended_early)?? {
            *taken = id;
            if matches!(event.kind, EventKind::RunEnded { .. }) {
                ended.remove(&event.run);
            }
            for line in progress.take(*event) {
                if let Line::Reply(reply) = line {
                    last_reply = Some(reply);
                }
            }
        }
    }
    progress.outcome = None;
    Ok(last_reply)
}
