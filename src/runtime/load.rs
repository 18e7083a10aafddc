//! Reading from the store what the machines need. Recovery is this and a first step.

use std::sync::Arc;

use crate::domain::{
    Context, HistoryContent, HistoryEntry, Message, Run, RunId, RunStatus, Setup, ToolCall,
};
use crate::machine::{self, Inquiry, Past, RunMachine};
use crate::store::{Result, Store, StoreError};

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

pub async fn context(store: &dyn Store, run: &Run, setup: Arc<Setup>) -> Result<Context> {
    let mut history = Vec::new();
    for entry in store.history(run.session(), run.turn().map_or(0, |turn| turn.read_to)).await? {
        history.push(past(store, entry).await?);
    }
    Ok(machine::assemble(run, setup, history, store.messages(run.id, 0..run.message_count).await?))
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
