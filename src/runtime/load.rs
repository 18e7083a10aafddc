//! Reading from the store what the machines need. Recovery is this and a first step.

use std::sync::Arc;

use crate::domain::{
    ActorId, Approval, Context, Failure, HistoryContent, HistoryEntry, Message, Reason, Run, RunId,
    RunState, RunStatus, Setup, ToolCall, limits,
};
use crate::machine::{self, Inquiry, Past, RunMachine};
use crate::store::{Result, RunFilter, Store, StoreError, Window};

pub async fn run(store: &dyn Store, id: RunId) -> Result<RunMachine> {
    let status =
        store.run(id).await?.ok_or_else(|| StoreError::Damaged(format!("run {id} is missing")))?;
    match parts(store, &status.run).await {
        Ok((setup, calls)) => Ok(RunMachine::load(status, setup, calls)),
        Err(damage @ StoreError::Damaged(_)) => {
            tracing::error!(run = %id, "{damage}");
            Ok(RunMachine::salvage(status))
        }
        Err(error) => Err(error),
    }
}

async fn parts(store: &dyn Store, run: &Run) -> Result<(Arc<Setup>, Vec<ToolCall>)> {
    let setup = store.setup(run.setup).await?;
    let Some(batch) = run.batch().filter(|batch| !batch.stages.is_empty()) else {
        return Ok((setup, Vec::new()));
    };
    match store.messages(run.id, batch.reply..batch.reply + 1).await?.pop() {
        Some(Message::Reply(reply)) if reply.calls.len() == batch.stages.len() => {
            Ok((setup, reply.calls))
        }
        _ => Err(StoreError::Damaged("the batch does not fit its reply".into())),
    }
}

/// The inner error ends the run.
pub async fn context(
    store: &dyn Store,
    run: &Run,
    setup: Arc<Setup>,
) -> Result<std::result::Result<Context, Failure>> {
    let mut size = 0;
    let mut fits = |messages: &[Message]| {
        size += messages.iter().map(Message::size).sum::<usize>();
        size <= limits::CONTEXT
    };
    let too_long = || {
        Failure::new(
            Reason::ContextOverflow,
            format!("the conversation is longer than {} bytes", limits::CONTEXT),
        )
    };
    let own = match store.messages(run.id, 0..run.message_count).await {
        Err(damage @ StoreError::Damaged(_)) => {
            return Ok(Err(Failure::new(Reason::ParkDamaged, damage.to_string())));
        }
        own => own?,
    };
    let mut history = Vec::new();
    for entry in store.history(run.session(), run.turn().map_or(0, |turn| turn.read_to)).await? {
        let past = past(store, entry).await?;
        if matches!(&past, Past::Messages(_, messages) if !fits(messages)) {
            return Ok(Err(too_long()));
        }
        history.push(past);
    }
    Ok(fits(&own).then(|| machine::assemble(run, setup, history, own)).ok_or_else(too_long))
}

/// Damage to an earlier turn leaves a gap, and does not fail the turns after it.
async fn past(store: &dyn Store, entry: Option<HistoryEntry>) -> Result<Past> {
    match entry {
        None => Ok(Past::Damaged),
        Some(HistoryEntry { run, content: HistoryContent::Line(line) }) => {
            Ok(Past::Line(run, line))
        }
        Some(HistoryEntry { run, content: HistoryContent::Messages(range) }) => {
            match store.messages(run, range).await {
                Err(StoreError::Damaged(_)) => Ok(Past::Damaged),
                messages => Ok(Past::Messages(run, messages?)),
            }
        }
    }
}

pub async fn inquire(store: &dyn Store, asker: &Run, inquiry: Inquiry) -> Result<Vec<RunStatus>> {
    match inquiry {
        Inquiry::LiveChildren => store.live_children(asker.session()).await,
        Inquiry::Run(None) => Ok(Vec::new()),
        Inquiry::Run(Some(id)) => match store.run(id).await {
            Err(StoreError::Damaged(_)) => Ok(Vec::new()),
            status => Ok(status?.into_iter().collect()),
        },
    }
}

/// The other open requests of an open request's park.
pub async fn rest_of_park(store: &dyn Store, approval: &Approval) -> Result<Vec<Approval>> {
    let open = store.run(approval.run).await?.map(|status| status.open).unwrap_or_default();
    let mut others = Vec::new();
    for id in open.iter().filter(|id| **id != approval.id && open.contains(&approval.id)) {
        others.extend(store.approval(*id).await?);
    }
    Ok(others)
}

/// A run from outside the tour that has not ended, or whose session has mail to read. One
/// page of each kind is enough, since a tour leaves few runs.
pub async fn unfinished_real_run(store: &dyn Store) -> Result<Option<RunId>> {
    let unfinished = RunState::ALL.iter().filter(|state| **state != RunState::Ended);
    let by_state = unfinished.map(|state| RunFilter { session: None, state: Some(*state) });
    let mut filters: Vec<_> = by_state.collect();
    for actor in store.actors_with_work().await? {
        match actor {
            ActorId::Session(id) => filters.push(RunFilter { session: Some(id), state: None }),
            ActorId::Run(id) => filters.extend(
                store
                    .run(id)
                    .await?
                    .map(|status| RunFilter { session: Some(status.run.session()), state: None }),
            ),
        }
    }
    for filter in filters {
        let page = store.runs(filter, Window { after: None, limit: limits::PAGE_ITEMS }).await?;
        if let Some(status) = page.items.iter().find(|status| !status.run.in_tour) {
            return Ok(Some(status.run.id));
        }
    }
    Ok(None)
}
