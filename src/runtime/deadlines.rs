//! Expires requests, reminds of them, archives children and retries deliveries. One task serves all, from an index by time, so a
//! parked run holds no timer.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use futures_util::future::join_all;
use tokio::sync::Notify;

use super::{Hub, cluster};
use crate::domain::{Change, Errand, Mark, MarkKind, Marked, Time};
use crate::machine;
use crate::store::{Result, StoreError};

const BATCH: usize = 64;
/// A sleep does not notice that the clock was set, or the machine suspended.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
/// The next mark may be one that another node is seeing to.
const CLAIMED_PAUSE: Duration = Duration::from_millis(50);

impl Hub {
    /// Runs until the store fails or is closed.
    pub(super) async fn meet_deadlines(self: Arc<Self>) -> Result<()> {
        loop {
            let due = self.due_marks(MarkKind::Deadline, BATCH, &self.new_deadlines).await?;
            join_all(due.into_iter().map(|mark| self.meet(mark)))
                .await
                .into_iter()
                .collect::<Result<()>>()?;
        }
    }

    /// If none is due, it waits until one may be and returns none.
    pub(super) async fn due_marks(
        &self,
        kind: MarkKind,
        most: usize,
        new: &Notify,
    ) -> Result<Vec<Mark>> {
        let (due, (shortest, longest)) = match self.store.cluster() {
            Some(nodes) => {
                (nodes.claim_marks(kind, Utc::now(), most).await?, (CLAIMED_PAUSE, cluster::POLL))
            }
            None => {
                (self.store.marks(kind, Utc::now(), most).await?, (Duration::ZERO, LONGEST_SLEEP))
            }
        };
        if due.is_empty() {
            let next = self.store.marks(kind, Time::MAX_UTC, 1).await?.pop();
            let until = |mark: Mark| (mark.since - Utc::now()).to_std().unwrap_or_default();
            let wait = next.map_or(longest, until).clamp(shortest, longest);
            let _ = tokio::time::timeout(wait, new.notified()).await;
        }
        Ok(due)
    }

    async fn meet(self: &Arc<Self>, mark: Mark) -> Result<()> {
        let attempt = async {
            let changes = match mark.subject {
                Marked::Deadline(id) => machine::meet_deadline(
                    mark,
                    self.store.approval(id).await?.as_ref(),
                    Utc::now(),
                ),
                Marked::Archive(id) => {
                    machine::archive(mark, self.store.run(id).await?.map(|it| it.run))
                }
                Marked::Dispatch(dispatch) => {
                    vec![Change::Unmark(mark), Change::Errand(Errand::Dispatch(dispatch))]
                }
                _ => machine::meet_deadline(mark, None, Utc::now()),
            };
            // A node that stalls loses its claim, and another may have met the mark since.
            self.commit([Change::StillMarked(mark)].into_iter().chain(changes).collect()).await
        };
        match attempt.await {
            // It has been met or its request settled just now, or that cannot be read.
            Err(StoreError::Conflict(_) | StoreError::Damaged(_)) => {
                self.commit(machine::meet_deadline(mark, None, Utc::now())).await
            }
            met => met,
        }
    }
}
