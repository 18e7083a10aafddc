//! Reading from the store what the machines need. Recovery is this and a first step.

mod conversation;
mod facts;
mod inquiry;
mod jobs;
mod recent;

use std::sync::Arc;

pub use self::conversation::conversation;
pub use self::facts::facts;
pub use self::inquiry::{inquire, transcript};
pub use self::jobs::{firing_view, look, open_session};
pub use self::recent::Recent;
use crate::domain::{
    ActorId, Approval, Budgets, Groups, Message, Overdraft, Phase, Run, RunId, RunState, SessionId,
    Setup, Time, ToolCall, limits,
};
use crate::machine::{RunMachine, SessionMachine};
use crate::store::{Result, RunFilter, Store, StoreError, Window};

/// A run that has work in hand.
#[derive(Clone, Copy)]
pub struct Asker<'a> {
    pub run: &'a Run,
    pub setup: &'a Arc<Setup>,
    pub budgets: &'a Budgets,
    pub recent: &'a Recent,
    pub now: Time,
}

/// `None` if retention has taken it.
pub async fn session(store: &dyn Store, id: SessionId) -> Result<Option<SessionMachine>> {
    let Some(session) = store.session(id).await? else {
        return Ok(None);
    };
    Ok(Some(SessionMachine::load(session, store.session_agents(id).await?)))
}

pub async fn run(store: &dyn Store, id: RunId) -> Result<RunMachine> {
    let mut status =
        store.run(id).await?.ok_or_else(|| StoreError::Damaged(format!("run {id} is missing")))?;
    // Its spare copy is from before it had children.
    if status.run.phase == Phase::Damaged {
        let live = store.live_children(status.run.session()).await?;
        status.run.groups = Groups::of_live(id, live.iter().map(|it| &it.run));
    }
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
    let scripted = Vec::from_iter(batch.script.as_ref().and_then(|script| script.pending.clone()));
    match store.messages(run.id, batch.reply..batch.reply + 1).await?.pop() {
        Some(Message::Reply(reply)) if reply.calls.len() + scripted.len() == batch.stages.len() => {
            Ok((setup, [reply.calls, scripted].concat()))
        }
        _ => Err(StoreError::Damaged("the batch does not fit its reply".into())),
    }
}

/// The first budget of a run that is used up.
pub async fn overdraft(
    store: &dyn Store,
    run: &Run,
    budgets: &Budgets,
    now: Time,
) -> Result<Option<Overdraft>> {
    for (account, budget) in budgets.of(run, now) {
        if let Some(overdraft) = Overdraft::find(account, budget, store.meter(account).await?) {
            return Ok(Some(overdraft));
        }
    }
    Ok(None)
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

/// Names a reminder or a run from outside the tour that has not ended, or whose session has mail
/// to read. One page of each kind is enough, since a tour leaves few.
pub async fn unfinished_real_work(store: &dyn Store) -> Result<Option<String>> {
    let reminders = store.reminders(Window { after: None, limit: limits::PAGE_ITEMS }).await?.items;
    if let Some(reminder) = reminders.iter().find(|it| !it.in_tour && it.upcoming().is_some()) {
        return Ok(Some(format!("reminder {}", reminder.id)));
    }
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
            return Ok(Some(format!("run {}", status.run.id)));
        }
    }
    Ok(None)
}
