//! What is sent with a bounded number of tries. Between tries it is a mark, so a receiver that is
//! down for days holds nothing in memory and no place in the outbox.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Change, Digest, Errand, Event, EventKind, FiringId, Span, Time};

/// Seconds from each failure to the next try. They add up to three days.
const PAUSES: [u64; 12] = [1, 5, 30, 120, 300, 1800, 7200, 18_000, 36_000, 50_400, 72_000, 86_400];

super::keywords! {
    /// What an outgoing webhook can subscribe to.
    Topic {
        ApprovalOpened = "approval.opened",
        ApprovalSettled = "approval.settled",
        RunEnded = "run.ended",
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Parcel {
    /// For the firing's recipient.
    Output(FiringId),
    /// For the webhook whose name has this digest.
    Event { webhook: Digest, topic: Topic, subject: Uuid },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Dispatch {
    pub parcel: Parcel,
    /// When that which it tells of happened.
    pub since: Time,
    pub failures: usize,
}

impl Topic {
    /// The event that a change makes, and the id of what it is about.
    pub fn of(change: &Change) -> Option<(Self, Uuid)> {
        match change {
            Change::Ask(approval) => Some((Self::ApprovalOpened, approval.id.0)),
            Change::Settle(approval, _) => Some((Self::ApprovalSettled, approval.0)),
            Change::Event(_, Event { run, kind: EventKind::RunEnded { .. }, .. }) => {
                Some((Self::RunEnded, run.0))
            }
            _ => None,
        }
    }
}

impl Parcel {
    pub fn send(self, now: Time) -> Change {
        Change::Errand(Errand::Dispatch(Dispatch { parcel: self, since: now, failures: 0 }))
    }

    /// Parcels of one subject for one receiver are first tried in their order.
    pub fn lane(self) -> (Option<Digest>, Uuid) {
        match self {
            Self::Output(firing) => (None, firing.0),
            Self::Event { webhook, subject, .. } => (Some(webhook), subject),
        }
    }
}

impl Dispatch {
    /// When to try again after this try has failed, if at all. `asked` is the receiver's wish.
    pub fn retry_at(self, asked: Option<Duration>, now: Time) -> Option<Time> {
        let [pause, longest] = [PAUSES.get(self.failures)?, PAUSES.last()?];
        let asked = asked.unwrap_or_default().min(Duration::from_secs(*longest));
        Span(Duration::from_secs(*pause).max(asked)).after(now)
    }
}
