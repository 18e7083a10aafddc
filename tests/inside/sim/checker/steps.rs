//! What a run has in hand after each step, and for how long it has been at work.

use chrono::TimeDelta;

use super::*;
use crate::inside::sim::coverage::{Coverage, Rare};
use crate::machine::{Effect, Inquiry};

/// A step that is not stored yet.
pub struct Stepped<'a> {
    pub run: &'a Run,
    pub cause: Cause,
    pub effects: &'a [Effect],
    pub deadline: Option<Time>,
}

#[derive(Clone, Default)]
pub(super) struct Hands {
    /// `None` for what is no tool. The wait for a slot is no work.
    work: Vec<Option<ToolCall>>,
    last_step: Option<Time>,
    stored_time: TimeDelta,
    /// A crash forgives it.
    unstored_time: TimeDelta,
}

impl Hands {
    pub fn store_time(&mut self) {
        self.stored_time += std::mem::take(&mut self.unstored_time);
    }
}

/// Whether it goes on with the task, and does not just wind it up.
pub(super) fn is_headway(effect: &Effect) -> bool {
    match effect {
        Effect::Inquire(Inquiry::Conversation) => false,
        Effect::CallModel | Effect::RunTool(..) | Effect::Inquire(_) => true,
        Effect::AwaitSlot | Effect::Proceed | Effect::Abandon | Effect::StopTool => false,
        Effect::Tend(_) | Effect::RunScript(_) => false,
    }
}

impl Checker {
    pub fn loaded(&mut self, id: RunId) {
        let hands = &mut self.run(id).hands;
        (hands.work, hands.unstored_time) = Default::default();
    }

    pub fn stepped(&mut self, step: &Stepped, at: &Moment, coverage: &mut Coverage) {
        let hands = &mut self.runs.get_mut(&step.run.id).unwrap().hands;
        let passed = hands.last_step.replace(at.now).map_or(TimeDelta::zero(), |it| at.now - it);
        let waited = if hands.work.is_empty() { passed } else { TimeDelta::zero() };
        hands.unstored_time += passed - waited;
        match step.cause {
            Cause::Mail | Cause::Tick => {}
            Cause::ToolEnded(call) => {
                hands.work.retain(|it| it.as_ref().is_none_or(|it| it.id != call))
            }
            _ => hands.work.clear(),
        }
        for effect in step.effects {
            match effect {
                Effect::AwaitSlot => {
                    assert!(hands.work.is_empty(), "a run at work waits for a slot")
                }
                Effect::Abandon => {
                    assert!(hands.work.drain(..).all(|it| it.is_none()), "a tool is abandoned")
                }
                Effect::StopTool if hands.work.len() > 1 => coverage.count(Rare::CancelledInReads),
                Effect::StopTool => coverage.count(Rare::CancelledInTool),
                Effect::Tend(_) | Effect::RunScript(_) => hands.work.push(None),
                Effect::RunTool(call, _) => hands.work.push(Some(call.clone())),
                Effect::CallModel | Effect::Inquire(_) | Effect::Proceed => hands.work.push(None),
            }
        }
        if hands.work.len() > 1 && step.effects.iter().any(is_headway) {
            self.check_side_by_side(step.run.id, coverage);
        }
        self.check_time(step, waited, at, coverage);
    }

    fn check_side_by_side(&self, id: RunId, coverage: &mut Coverage) {
        let work = &self.runs[&id].hands.work;
        assert!(work.len() <= limits::PARALLEL_CALLS, "too many calls run at once");
        for call in work.iter().map(Option::as_ref) {
            assert!(
                call.is_some_and(entitlement::only_reads),
                "promise 2: something that does not only read runs beside other work"
            );
            call.filter(|it| it.tool == "shell")
                .inspect(|_| coverage.count(Rare::CommandSideBySide));
        }
        coverage.count(Rare::SideBySide);
        (work.len() == limits::PARALLEL_CALLS).then(|| coverage.count(Rare::MostSideBySide));
    }

    fn check_time(
        &mut self,
        step: &Stepped,
        waited: TimeDelta,
        at: &Moment,
        coverage: &mut Coverage,
    ) {
        let run = self.run(step.run.id);
        let Some(limit) = run.pace.seconds.or(at.ceilings.pace.seconds) else {
            return assert_eq!(step.deadline, None, "a run with no timeout has a deadline");
        };
        let limit = TimeDelta::seconds(limit as i64);
        let left = (limit - run.hands.stored_time - run.hands.unstored_time).max(TimeDelta::zero());
        let goes_on = !run.hands.work.is_empty() && !matches!(step.run.phase, Phase::Stopping(..));
        assert_eq!(
            step.deadline,
            goes_on.then(|| at.now + left),
            "promise 6: a deadline does not follow from the time at work alone"
        );
        if left.is_zero() {
            assert!(!goes_on, "promise 4: a run goes on past its timeout");
            run.grounds.push(Reason::RunTimeout);
            (step.cause == Cause::Tick).then(|| coverage.count(Rare::TimedOutByAlarm));
        } else if goes_on && waited > limit {
            coverage.count(Rare::WaitedPastTimeout);
        }
    }
}
