//! Finds what a session must know to obey a command.

use super::conversation::past;
use super::transcript;
use crate::domain::{RunStatus, SessionId, Slash, limits};
use crate::machine::{Facts, SessionMachine};
use crate::store::{Result, RunFilter, Store, Window};

/// Positions of the history that a reviewer may be shown. A turn takes one, or four if it parks.
const RECENT: u32 = 8;

pub async fn facts(
    store: &dyn Store,
    machine: &mut SessionMachine,
    command: &Slash,
) -> Result<Facts> {
    let (session, history_len) = (machine.session().id, machine.session().history_len);
    let mut facts = Facts::default();
    match command {
        Slash::Help | Slash::Mistyped(_) | Slash::Skill { .. } | Slash::Compact => {}
        Slash::Stop | Slash::New { .. } => facts.live = live(store, session).await?,
        Slash::Approvals | Slash::Answer { .. } | Slash::Decide { .. } => {
            if let Slash::Decide { request, .. } = command
                && let Ok(id) = request.parse()
            {
                facts.named =
                    store.approval(id).await?.filter(|it| it.authority.session == session);
            }
            for id in live(store, session).await?.into_iter().flat_map(|it| it.open) {
                facts
                    .requests
                    .extend(store.approval(id).await?.filter(|it| it.settlement.is_none()));
            }
        }
        Slash::Review { .. } => {
            for entry in
                store.history(session, history_len.saturating_sub(RECENT)..history_len).await?
            {
                facts.recent.push(past(store, entry).await?);
            }
        }
        Slash::List
        | Slash::KillAll
        | Slash::Kill(_)
        | Slash::Send { .. }
        | Slash::Info(_)
        | Slash::Log { .. } => {
            facts.children = store.listed_children(session).await?;
            if let Some(id) = command.child().and_then(|name| name.parse().ok()) {
                let is_archived = |it: &RunStatus| {
                    it.run.session() == session && it.run.child().is_some_and(|it| it.is_archived)
                };
                facts.children.extend(store.run(id).await?.filter(is_archived));
            }
            if let Some(RunStatus { run, .. }) = machine.find_child(command, &facts.children) {
                let total = run.message_count;
                let positions = match command {
                    Slash::Info(_) => 0..1,
                    Slash::Log { .. } => total.saturating_sub(limits::HISTORY_MESSAGES)..total,
                    _ => 0..0,
                };
                facts.transcript = transcript(store, run.id, positions).await?;
            }
        }
    }
    Ok(facts)
}

async fn live(store: &dyn Store, session: SessionId) -> Result<Vec<RunStatus>> {
    let (filter, mut live) = (RunFilter { session: Some(session), state: None }, Vec::new());
    let mut window = Window { after: None, limit: limits::PAGE_ITEMS };
    loop {
        let page = store.runs(filter, window).await?;
        live.extend(page.items.into_iter().filter(|it| it.run.ending().is_none()));
        window.after = page.next;
        if window.after.is_none() {
            return Ok(live);
        }
    }
}
