//! Expires requests and reminds of them. One task serves all, from an index by time, so a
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
            let now = Utc::now();
            let next = self.store.marks(MarkKind::Deadline, Time::MAX_UTC, 1).await?.pop();
            let wait =
                next.map_or(LONGEST_SLEEP, |it| (it.since - now).to_std().unwrap_or_default());
            if !wait.is_zero() {
                let news = self.new_deadlines.notified();
                let _ = tokio::time::timeout(wait.min(LONGEST_SLEEP), news).await;
                continue;
            }
            let due = self.store.marks(MarkKind::Deadline, now, BATCH).await?;
            for met in join_all(due.into_iter().map(|mark| self.meet(mark))).await {
                // After a conflict the mark is still there, and its request is settled.
                met.or_else(
                    |error| if let StoreError::Conflict(_) = error { Ok(()) } else { Err(error) },
                )?;
            }
        }
    }

    async fn meet(self: &Arc<Self>, mark: Mark) -> Result<()> {
        let found = match mark.subject {
            Marked::Deadline(id) => self.store.approval(id).await,
            _ => Ok(None),
        };
        let approval = match found {
            Err(StoreError::Damaged(_)) => None,
            found => found?,
        };
        self.commit(machine::meet_deadline(mark, approval.as_ref(), Utc::now())).await
    }
}
