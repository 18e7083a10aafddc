//! Reads what lies on this side of a run's horizon, so that compacted history costs nothing.

use std::ops::Range;
use std::sync::Arc;

use super::recent::{Recalled, Recent};
use crate::domain::{HistoryContent, HistoryEntry, Message, Recap, Run, RunId, Setup, limits};
use crate::machine::{self, Conversation, Past, Sources};
use crate::store::{Result, Store, StoreError};

/// Damage to the run's own messages is an error. Any other leaves a gap.
pub async fn conversation(
    store: &dyn Store,
    recent: &Recent,
    run: &Run,
    setup: Arc<Setup>,
) -> Result<Conversation> {
    let mut sources = Sources::default();
    // Any summary of a child stands for all that it inherited.
    let is_disinherited = run.horizon.recap.is_some() && run.child().is_some_and(|it| it.inherits);
    let first = run.horizon.own_from.max(1 + u32::from(is_disinherited));
    for positions in [0..1, first..run.message_count] {
        sources.own.extend(positions.clone().zip(store.messages(run.id, positions).await?));
    }
    if let Some(Recap { run, position, .. }) = run.horizon.recap {
        sources.summary = Some(summary(store, run, position).await?);
    }
    let began_at = run.turn().map_or(0, |turn| turn.began.history_len);
    let positions = run.horizon.history_from()..began_at;
    let earlier =
        history(store, run, positions.clone(), recent.take(run.session(), positions)).await?;
    sources.history = earlier.iter().map(|it| (it.position, it.past.clone())).collect();
    recent.keep(run.session(), earlier);
    for (at, message) in &sources.own {
        if let Message::Meanwhile { recap, history: positions } = message {
            let mut said = Vec::new();
            if let Some(Recap { run, position, .. }) = *recap {
                said.push(summary(store, run, position).await?);
            }
            let since = history(store, run, positions.clone(), Vec::new()).await?;
            said.extend(since.into_iter().map(|it| it.past));
            sources.meanwhile.insert(*at, said);
        }
    }
    Ok(machine::assemble(run, setup, sources))
}

/// `known` is its start. Where compaction has failed again and again, it is only the newest part
/// of a very long history.
async fn history(
    store: &dyn Store,
    run: &Run,
    positions: Range<u32>,
    mut known: Vec<Recalled>,
) -> Result<Vec<Recalled>> {
    let unread = known.last().map_or(positions.start, |last| last.position + 1)..positions.end;
    let mut entries = store.history(run.session(), unread).await?;
    let (mut all, mut size) = (Vec::new(), 0);
    for position in positions.rev() {
        let recalled = match entries.pop() {
            _ if size > limits::CONTEXT => {
                all.push(Recalled::new(position, Past::Missing));
                break;
            }
            Some(entry) => Some(Recalled::new(position, past(store, entry).await?)),
            None => known.pop(),
        };
        size += recalled.as_ref().map_or(0, |it| it.bytes);
        all.extend(recalled);
    }
    all.reverse();
    Ok(all)
}

pub(super) async fn past(store: &dyn Store, entry: Option<HistoryEntry>) -> Result<Past> {
    let Some(HistoryEntry { run, content }) = entry else {
        return Ok(Past::Missing);
    };
    match content {
        HistoryContent::Line(line) => Ok(Past::Line(run, line)),
        HistoryContent::Summary(position) => summary(store, run, position).await,
        HistoryContent::Messages(positions) => match store.messages(run, positions).await {
            Err(StoreError::Damaged(_)) => Ok(Past::Missing),
            messages => Ok(Past::of_turn(run, messages?)),
        },
    }
}

async fn summary(store: &dyn Store, run: RunId, position: u32) -> Result<Past> {
    match store.messages(run, position..position + 1).await.map(|mut found| found.pop()) {
        Ok(Some(Message::Summary(summary))) => Ok(Past::Summary(summary)),
        Ok(_) | Err(StoreError::Damaged(_)) => Ok(Past::Missing),
        Err(error) => Err(error),
    }
}
