//! What has been committed since the store was opened, summed for metrics.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::domain::{Audience, AuditRecord, Change, Fact, Reason, Usage};

/// Upper bounds, in seconds.
const LATENCY_BUCKETS: [f64; 13] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0];

#[derive(Default)]
pub struct Activity(Mutex<Totals>);

#[derive(Clone, Default)]
pub struct Totals {
    /// By why they ended. `None` is a final reply.
    pub ended_runs: BTreeMap<Option<Reason>, u64>,
    /// By model and audience.
    pub usage: BTreeMap<(String, Audience), Usage>,
    pub commits: Latencies,
}

#[derive(Clone, Default)]
pub struct Latencies {
    at_most: [u64; LATENCY_BUCKETS.len()],
    pub count: u64,
    pub sum: Duration,
}

/// What a commit adds to the totals, taken before the store consumes its changes.
pub(super) enum Addend {
    Ended(Option<Reason>),
    Used((String, Audience), Usage),
}

impl Addend {
    pub fn of(change: &Change) -> Option<Self> {
        match change {
            Change::Audit(AuditRecord { fact: Fact::RunEnded { reason, .. }, .. }) => {
                Some(Self::Ended(*reason))
            }
            Change::Usage(line) => {
                Some(Self::Used((line.heading.model.clone(), line.heading.audience), line.usage))
            }
            _ => None,
        }
    }
}

impl Activity {
    pub fn totals(&self) -> Totals {
        self.lock().clone()
    }

    pub(super) fn count_commit(&self, took: Duration, addends: Vec<Addend>) {
        let mut totals = self.lock();
        totals.commits.add(took);
        for addend in addends {
            match addend {
                Addend::Ended(reason) => *totals.ended_runs.entry(reason).or_default() += 1,
                Addend::Used(by, usage) => totals.usage.entry(by).or_default().add(usage),
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, Totals> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Latencies {
    /// Each bound in seconds, with how many took no longer.
    pub fn buckets(&self) -> impl Iterator<Item = (f64, u64)> {
        LATENCY_BUCKETS.into_iter().zip(self.at_most)
    }

    fn add(&mut self, took: Duration) {
        for (bound, count) in LATENCY_BUCKETS.iter().zip(&mut self.at_most) {
            *count += u64::from(took.as_secs_f64() <= *bound);
        }
        self.count += 1;
        self.sum += took;
    }
}
