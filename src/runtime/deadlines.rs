//! Expires requests, reminds of them and archives children. One task serves all, from an index by time, so a
//! parked run holds no timer.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use futures_util::future::join_all;

use super::Hub;
use crate::domain::{Mark, MarkKind, Marked, Time};
use crate::machine;
use crate::store::{Result, StoreError};

const BATCH: usize = 64;
/// A sleep does not notice that the clock was set, or the machine suspended.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

impl Hub {
    /// Runs until the store fails or is closed.
    pub(super) async fn meet_deadlines(self: Arc<Self>) -> Result<()> {
        loop {
            let due = self.store.marks(MarkKind::Deadline, Utc::now(), BATCH).await?;
            if due.is_empty() {
                let next = self.store.marks(MarkKind::Deadline, Time::MAX_UTC, 1).await?.pop();
                let until = |mark: Mark| (mark.since - Utc::now()).to_std().unwrap_or_default();
                let wait = next.map_or(LONGEST_SLEEP, until).min(LONGEST_SLEEP);
                let _ = tokio::time::timeout(wait, self.new_deadlines.notified()).await;
            }
            join_all(due.into_iter().map(|mark| self.meet(mark)))
                .await
                .into_iter()
                .collect::<Result<()>>()?;
        }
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
                _ => machine::meet_deadline(mark, None, Utc::now()),
            };
            self.commit(changes).await
        };
        match attempt.await {
            // The request has just been settled, or cannot be read.
            Err(StoreError::Conflict(_) | StoreError::Damaged(_)) => {
                self.commit(machine::meet_deadline(mark, None, Utc::now())).await
            }
            met => met,
        }
    }
}
