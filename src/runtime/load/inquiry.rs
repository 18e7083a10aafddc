//! Finds what a run's machine has asked to know.

use std::ops::Range;

use super::{Asker, conversation, overdraft};
use crate::domain::{Account, Message, Notebook, Run, RunId, RunStatus};
use crate::machine::{Family, Found, Inquiry, Notes, Target};
use crate::store::{Result, Store, StoreError};

/// What cannot be read is not found.
pub async fn inquire(store: &dyn Store, asker: &Asker<'_>, inquiry: Inquiry) -> Result<Found> {
    match find(store, asker, inquiry).await {
        Err(StoreError::Damaged(_)) => Ok(Found::Nothing),
        found => found,
    }
}

async fn find(store: &dyn Store, asker: &Asker<'_>, inquiry: Inquiry) -> Result<Found> {
    let own = || conversation(store, asker.recent, asker.run, asker.setup.clone());
    let mut family = Family::default();
    match inquiry {
        Inquiry::Nothing => return Ok(Found::Nothing),
        Inquiry::Output(call) => {
            return Ok(store.output(call).await?.map_or(Found::Nothing, Found::Output));
        }
        Inquiry::Reminders(Some(id)) => {
            return Ok(Found::Reminders(store.reminder(id).await?.into_iter().collect()));
        }
        Inquiry::Reminders(None) => {
            return store.reminders_of(&asker.run.authority.requester).await.map(Found::Reminders);
        }
        Inquiry::Notes => return notes(store, asker.run).await.map(Found::Notes),
        Inquiry::Conversation => {
            return match own().await {
                Err(StoreError::Damaged(_)) => Ok(Found::Conversation(None)),
                loaded => loaded.map(|it| Found::Conversation(Some(it))),
            };
        }
        Inquiry::Agents => family.passed = store.session_agents(asker.run.session()).await?,
        Inquiry::Spawn { forks } => {
            family = room(store, asker).await?;
            if forks {
                family.conversation = Some(own().await?.into_entries());
            }
        }
        Inquiry::Child { name, offset, messages } => {
            if let Some(status) = child(store, asker.run, &name).await? {
                let total = status.run.message_count;
                let start = offset.unwrap_or(total.saturating_sub(messages)).min(total);
                let page =
                    transcript(store, status.run.id, start..total.min(start + messages)).await?;
                family.target = Some(Target { status, page: (start, page), past: None });
            }
        }
        Inquiry::Send { to } => {
            if let Some(status) = child(store, asker.run, &to).await? {
                let (status, mut past) = (latest(store, status).await?, None);
                if status.run.ending().is_some() && asker.run.is_above(&status.run) {
                    family = room(store, asker).await?;
                    let setup = store.setup(status.run.setup).await?;
                    let entries = conversation(store, asker.recent, &status.run, setup.clone())
                        .await?
                        .into_entries();
                    past = Some((setup, entries));
                }
                family.target = Some(Target { status, page: (0, Vec::new()), past });
            }
        }
    }
    Ok(Found::Family(Box::new(family)))
}

async fn notes(store: &dyn Store, run: &Run) -> Result<Notes> {
    let Some(session) = store.session(run.session()).await? else {
        return Ok(Notes::default());
    };
    let mut kept = Vec::new();
    for book in Notebook::readable(&run.authority, &session.creator) {
        kept.extend(store.notes_in(&book).await?);
    }
    let candidates = store.notes_in(&Notebook::Candidates(session.id)).await?;
    Ok(Notes { own: Notebook::own(&run.authority, &session.creator), kept, candidates })
}

/// All that decides whether there may be another child.
async fn room(store: &dyn Store, &Asker { run, budgets, now, .. }: &Asker<'_>) -> Result<Family> {
    Ok(Family {
        passed: store.session_agents(run.session()).await?,
        live: store.live_children(run.session()).await?,
        spawned: store.meter(Account::Tree(run.root())).await?.spawned,
        overdraft: overdraft(store, run, budgets, now).await?,
        ..Family::default()
    })
}

/// A label means the latest child or sibling of the asker that has it.
async fn child(store: &dyn Store, asker: &Run, name: &str) -> Result<Option<RunStatus>> {
    if let Ok(id) = name.parse() {
        return store.run(id).await;
    }
    let is_it = |run: &Run| {
        let label = run.child().and_then(|child| child.label.as_ref());
        label.is_some_and(|it| it.eq_ignore_ascii_case(name.trim()))
            && (asker.is_above(run) || asker.is_beside(run))
    };
    Ok(store.listed_children(asker.session()).await?.into_iter().rfind(|it| is_it(&it.run)))
}

/// The run that has its work now. A second resume of an old one would make two of that work.
async fn latest(store: &dyn Store, named: RunStatus) -> Result<RunStatus> {
    if named.run.ending().is_none() {
        return Ok(named);
    }
    let listed = store.listed_children(named.run.session()).await?;
    let heirs = listed.into_iter().filter(|it| it.run.first() == named.run.first());
    Ok(heirs.max_by_key(|it| it.run.id).filter(|it| it.run.id > named.run.id).unwrap_or(named))
}

/// `None` for a damaged message.
pub async fn transcript(
    store: &dyn Store,
    run: RunId,
    positions: Range<u32>,
) -> Result<Vec<Option<Message>>> {
    let mut messages = Vec::new();
    for position in positions {
        match store.messages(run, position..position + 1).await {
            Err(StoreError::Damaged(_)) => messages.push(None),
            message => messages.push(message?.pop()),
        }
    }
    Ok(messages)
}
