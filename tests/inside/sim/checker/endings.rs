//! A run ends only for a reason that has really come about, and hands over what it has.

use super::commits::Seen;
use super::*;
use crate::inside::sim::coverage::{Coverage, Rare};
use crate::inside::sim::model::tags;

impl KnownRun {
    pub(super) fn must_stop_for(&mut self, reason: Reason) {
        self.grounds.push(reason);
        self.must_stop = true;
    }

    /// A call has come back. Crashes from before that may already have stopped it.
    pub(super) fn progresses(&mut self) {
        if std::mem::take(&mut self.crashes).0 >= 3 {
            self.grounds.push(Reason::OwnerRestarted);
        }
    }

    pub(super) fn is_out_of_replies(&self, at: &Moment) -> bool {
        self.pace.replies.or(at.ceilings.pace.replies).is_some_and(|most| self.replies >= most)
    }

    fn check_handover(&self, output: &str, coverage: &mut Coverage) {
        let handed: BTreeSet<_> = tags(output).collect();
        let is_whole = self.story.own().all(|tag| handed.contains(tag));
        assert!(
            is_whole || self.damaged || output.len() >= limits::HANDOVER,
            "promise 4: a run that stopped early does not hand over what it had"
        );
        (!handed.is_empty()).then(|| coverage.count(Rare::HandedOver));
    }
}

impl Checker {
    /// What the step's input means for the run, before its changes are looked at.
    pub(super) fn took(&mut self, id: RunId, cause: Cause, at: &Moment, coverage: &mut Coverage) {
        self.fitted(id, cause, coverage);
        if cause == Cause::OverBudget {
            self.met_budget(id, coverage);
        }
        let run = self.run(id);
        if cause == Cause::FinalReply && run.tray.has_unread() {
            coverage.count(Rare::WentOnForUnread);
        }
        if cause.is_reply() {
            run.replies += 1;
            let is_again = std::mem::replace(&mut run.was_cut_off, cause == Cause::CutOffCalls);
            match cause {
                Cause::CutOffCalls if !is_again => coverage.count(Rare::CallsCutOff),
                Cause::CutOffCalls | Cause::CutOffText => {
                    is_again.then(|| coverage.count(Rare::CallsCutOffAgain));
                    run.must_stop_for(Reason::OutputTruncated)
                }
                _ => {}
            }
        }
        if run.is_out_of_replies(at) {
            run.grounds.push(Reason::MaxTurns);
        }
    }

    /// The run has its outcome, which only damage can change.
    pub(super) fn closed(
        &mut self,
        seen: &Seen,
        run: &Run,
        ending: &Ending,
        coverage: &mut Coverage,
    ) {
        let (known, cause, reason) = (&self.runs[&run.id], seen.cause().unwrap(), ending.reason());
        // A damaged run has lost the outcome that it was closing with, so a cancel can set another.
        let is_lost = |earlier: &Ending| known.damaged && earlier.reason() != reason;
        if let Some(earlier) = known.closing.as_ref().filter(|it| !is_lost(it)) {
            assert_eq!(earlier.reason(), reason, "promise 4: a run changes its outcome");
            let has_waited = run.ending().is_some() && known.command.is_none();
            if has_waited {
                coverage.count(Rare::EndedAfterChildren);
            }
            return;
        }
        let (is_notice, awaits) =
            (!known.tells_of.is_empty(), self.awaited_by(run.id).next().is_some());
        let made = |is_it: &dyn Fn(&KnownCall) -> bool| {
            self.calls.values().any(|call| call.run == run.id && is_it(call))
        };
        let earned = match reason {
            None if known.command.is_some() => {
                self.is_carried_out(run.id, cause, &ending.output, coverage)
            }
            Some(_) if known.command.is_some() && cause == Cause::SummaryFailed => {
                coverage.count(Rare::CompactFailed);
                true
            }
            None => cause == Cause::FinalReply || (cause == Cause::Silence && is_notice),
            Some(Reason::EmptyReply) => {
                cause == Cause::Silence && !is_notice && (!awaits || known.damaged)
            }
            Some(Reason::Cancelled) => known.cancelled,
            // This world has no jobs.
            Some(Reason::CheckFailed) => false,
            Some(Reason::OwnerRestarted) => {
                known.crashes.0 >= 3 || known.grounds.contains(&Reason::OwnerRestarted)
            }
            Some(Reason::ParkDamaged) => known.damaged,
            Some(Reason::ParkTooLarge) => made(&|it| {
                it.call.arguments["command"].as_str().is_some_and(|it| it.len() >= limits::PARK)
            }),
            Some(Reason::GaveUp) => made(&|it| {
                (it.call.tool.as_str(), it.result) == ("report_failure", Some(CallStatus::Ok))
                    && it.call.arguments["reason"] == ending.output
            }),
            Some(
                reason @ (Reason::ModelError
                | Reason::FirstTokenTimeout
                | Reason::StreamSilenceTimeout
                | Reason::NoSubstantiveOutputTimeout
                | Reason::ThinkingOnlyTimeout),
            ) => cause == Cause::ModelFailed(reason),
            Some(
                reason @ (Reason::ToolCycleStopped
                | Reason::MaxTurns
                | Reason::BudgetExhausted
                | Reason::RunTimeout
                | Reason::OutputTruncated
                | Reason::ContextOverflow),
            ) => known.grounds.contains(&reason),
        };
        assert!(earned, "promise 5: the outcome {reason:?} does not follow from {cause:?}");
        if ending.outcome() == Outcome::Partial {
            known.check_handover(&ending.output, coverage);
        }
        if known.command.is_some() && cause == Cause::Summary {
            self.chronicle(run.id).compacted = self.runs[&run.id].story.began_at;
        }
        let known = self.run(run.id);
        (known.closing, known.must_stop) = (Some(ending.clone()), true);
    }

    pub(super) fn ended(
        &mut self,
        seen: &Seen,
        run: &Run,
        ending: &Ending,
        coverage: &mut Coverage,
    ) {
        let (known, reason) = (&self.runs[&run.id], ending.reason());
        seen.audits(
            "an outcome",
            |fact| matches!(fact, Fact::RunEnded { reason: it, .. } if *it == reason),
        );
        assert!(
            known.damaged || self.awaited_by(run.id).next().is_none(),
            "promise 4: a run ends before the children that report to it"
        );
        assert!(
            known.damaged
                || !(known.tray.has_unread()
                    || (reason.is_none() && known.tray.is_owed_steering())),
            "promise 3: a run ends with steering or a report unread"
        );
        self.check_footer(run.id, ending, coverage);
        known.is_held().then(|| coverage.count(Rare::HeldChildEnded));
        assert!(
            known.damaged || run.tally == known.tally,
            "promise 5: {:?} hides some of {:?}",
            run.tally,
            known.tally
        );
        match reason {
            Some(reason) => coverage.count(reason),
            None => coverage.count(Rare::Completed),
        }
        self.run(run.id).ending = Some(ending.clone());
    }

    pub fn count_handovers(&self, befalls: Rare, coverage: &mut Coverage) {
        self.runs.values().filter(|run| run.hands_over).for_each(|_| coverage.count(befalls));
    }
}
