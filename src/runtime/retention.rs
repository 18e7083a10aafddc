//! Forgets what is finished, delivered and old. The store itself refuses to forget a run that
//! has not ended or a session with mail, so a race with new work deletes nothing.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use chrono::{TimeDelta, Utc};
use futures_util::future::join_all;

use super::Hub;
use crate::domain::{
    Address, Change, Errand, Mark, MarkKind, Marked, Owner, Retention, Run, Session, SessionId,
    Time, limits,
};
use crate::domain::{Firing, FiringId, JobId, ReminderState};
use crate::store::{Result, Store, StoreError, Window};

const BATCH: usize = 64;
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Runs until the store fails or is closed.
pub async fn enforce(hub: Arc<Hub>) {
    let Ok(_duty) = hub.take_duty("retention").await else { return };
    let mut edits = hub.edges.edits();
    let in_force = || hub.edges.settings().config.retention;
    loop {
        let _ = tokio::time::timeout(pause(in_force()), edits.next()).await;
        let commit = async |changes| hub.commit(changes).await;
        if sweep(&*hub.store, in_force(), Utc::now(), commit).await.is_err() {
            return;
        }
    }
}

fn pause(Retention { sessions, children, firings }: Retention) -> Duration {
    let shortest =
        sessions.into_iter().chain(children).chain(firings).min().and_then(|age| age.to_std().ok());
    shortest.map_or(LONGEST_PAUSE, |age| (age / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE))
}

pub async fn sweep(
    store: &dyn Store,
    retention: Retention,
    now: Time,
    commit: impl AsyncFn(Vec<Change>) -> Result<()>,
) -> Result<()> {
    let ages = [
        (MarkKind::Child, retention.children),
        (MarkKind::Session, retention.sessions),
        (MarkKind::Firing, retention.firings),
        (MarkKind::Receipt, Some(TimeDelta::days(limits::RECEIPT_DAYS))),
    ];
    for (kind, age) in ages {
        // Strictly before now, so that a mark which is put off is not due again in this sweep.
        let age = age.map(|age| age.max(TimeDelta::milliseconds(1)));
        let Some(cutoff) = age.and_then(|age| now.checked_sub_signed(age)) else {
            continue;
        };
        while let marks @ [_, ..] = store.marks(kind, cutoff, BATCH).await?.as_slice() {
            let sweeper = Sweeper { store, owed: Owed::read(store).await?, cutoff, now };
            join_all(marks.iter().map(|mark| sweeper.settle(*mark, &commit)))
                .await
                .into_iter()
                .collect::<Result<()>>()?;
        }
    }
    Ok(())
}

/// Those to whom the outbox still owes something.
#[derive(Default)]
struct Owed {
    folders: HashSet<SessionId>,
    threads: HashSet<Address>,
}

impl Owed {
    async fn read(store: &dyn Store) -> Result<Self> {
        let (mut owed, mut after) = (Self::default(), Some(0));
        while after.is_some() {
            let page = store.errands(Window { after, limit: limits::PAGE_ITEMS }).await?;
            for errand in page.items.into_iter().filter_map(|(_, errand)| errand) {
                match errand {
                    Errand::Folder { session, .. } => drop(owed.folders.insert(session)),
                    Errand::Chat { address, .. } => drop(owed.threads.insert(address)),
                    Errand::RemoveFolder { .. } | Errand::Dispatch(_) => {}
                }
            }
            after = page.next;
        }
        Ok(owed)
    }

    fn includes(&self, session: SessionId, address: Option<&Address>) -> bool {
        self.folders.contains(&session)
            || address.is_some_and(|address| self.threads.contains(address))
    }
}

struct Sweeper<'a> {
    store: &'a dyn Store,
    owed: Owed,
    cutoff: Time,
    now: Time,
}

impl Sweeper<'_> {
    /// What cannot go yet is marked anew, and looked at again after another period.
    async fn settle(
        &self,
        mark: Mark,
        commit: &impl AsyncFn(Vec<Change>) -> Result<()>,
    ) -> Result<()> {
        let attempt = async {
            commit([Change::Unmark(mark)].into_iter().chain(self.fate(mark).await?).collect()).await
        };
        match attempt.await {
            Err(StoreError::Conflict(_) | StoreError::Damaged(_)) => {
                commit(vec![Change::Unmark(mark), Change::Mark(Mark { since: self.now, ..mark })])
                    .await
            }
            settled => settled,
        }
    }

    /// A run that it reports to may have yet to read that report, which names the child's files.
    async fn is_needed(&self, run: &Run) -> Result<bool> {
        let owner = match run.child().filter(|child| child.owner == Owner::Parent) {
            Some(child) => self.store.run(child.parent).await?,
            None => None,
        };
        Ok(owner.is_some_and(|owner| owner.run.ending().is_none())
            || self.owed.includes(run.session(), run.authority.address.as_ref()))
    }

    /// `None` if it is still needed. A reminder that is done goes with its last firing.
    async fn firing(&self, id: FiringId) -> Result<Option<Vec<Change>>> {
        let mut changes = vec![Change::ForgetFiring(id)];
        let reminder = match self.store.firing(id).await? {
            Some(firing) if firing.is_unfinished() => return Ok(None),
            Some(Firing { job: JobId::Reminder(reminder), .. }) => {
                self.store.reminder(reminder).await?
            }
            _ => None,
        };
        match reminder {
            Some(it) if it.is_running && it.last == Some(id) => return Ok(None),
            Some(it) if it.state() == ReminderState::Done && it.last <= Some(id) => {
                changes.push(Change::ForgetReminder { id: it.id, revision: it.revision });
            }
            _ => {}
        }
        Ok(Some(changes))
    }

    async fn fate(&self, mark: Mark) -> Result<Vec<Change>> {
        let again = |since| vec![Change::Mark(Mark { since, ..mark })];
        let remove_folder = |session, run| Change::Errand(Errand::RemoveFolder { session, run });
        Ok(match mark.subject {
            Marked::Deadline(_)
            | Marked::Archive(_)
            | Marked::Dispatch(_)
            | Marked::Reminder(_) => again(mark.since),
            Marked::Firing(id) => self.firing(id).await?.unwrap_or_else(|| again(self.now)),
            Marked::Receipt(key) => vec![Change::ForgetReceipt(key)],
            Marked::Child(id) => match self.store.run(id).await?.map(|status| status.run) {
                None => Vec::new(),
                Some(run) if self.is_needed(&run).await? => again(self.now),
                Some(run) => vec![Change::ForgetRun(id), remove_folder(run.session(), Some(id))],
            },
            Marked::Session(id) => match self.store.session(id).await? {
                None => Vec::new(),
                Some(session) if session.active_at > self.cutoff => again(session.active_at),
                Some(session) if self.owed.includes(id, session.address.as_ref()) => {
                    again(self.now)
                }
                Some(Session { revision, .. }) => {
                    vec![Change::ForgetSession { id, revision }, remove_folder(id, None)]
                }
            },
        })
    }
}
