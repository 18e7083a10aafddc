//! The run's own time, which passes only while it has a model or a tool in hand.

use std::time::Duration;

use super::Transition;
use crate::domain::{Failure, Phase, Reason, Span, Time};

/// Time at work that the run's record does not hold yet.
#[derive(Clone, Default)]
pub(super) struct Stopwatch {
    since: Option<Time>,
    elapsed: Duration,
}

impl Stopwatch {
    pub fn start(&mut self, now: Time) {
        self.since = Some(now);
    }

    pub fn stop(&mut self, now: Time) {
        self.elapsed +=
            self.since.take().and_then(|it| (now - it).to_std().ok()).unwrap_or_default();
    }

    pub fn take_millis(&mut self) -> u64 {
        let millis = self.elapsed.as_millis() as u64;
        self.elapsed -= Duration::from_millis(millis);
        millis
    }
}

impl Transition<'_> {
    pub(super) fn time_left(&self) -> Option<Span> {
        let run = &self.machine.run;
        let worked =
            Duration::from_millis(run.course.worked_millis) + self.machine.stopwatch.elapsed;
        let goes_on = matches!(run.phase, Phase::Thinking | Phase::Calling(_));
        self.plan.timeout.filter(|_| goes_on).map(|limit| Span(limit.0.saturating_sub(worked)))
    }

    pub(super) fn stop_if_out_of_time(&mut self) {
        let is_up = self.time_left().is_some_and(|left| left.0.is_zero());
        if let Some(limit) = self.plan.timeout.filter(|_| is_up) {
            self.stop(Failure::new(
                Reason::RunTimeout,
                format!("it was at work for its limit of {limit}"),
            ));
        }
    }
}
