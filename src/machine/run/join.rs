//! Waiting for the children that report to this run, and taking in their reports.

use super::{Moved, Transition};
use crate::domain::{
    CallStatus, Change, EventKind, Mark, Marked, Phase, Reason, Report, RunMail, Stage, ToolResult,
};
use crate::machine::wording::fill;
use crate::machine::{delivery, report};

impl Transition<'_> {
    pub(super) fn wait(&mut self) -> Moved {
        if !self.may_step_aside() {
            return Moved::No;
        }
        self.carry_batch(Phase::Waiting);
        self.ledger.event(EventKind::RunWaiting);
        self.step_aside(true);
        Moved::Yes
    }

    pub(super) fn stop_waiting(&mut self) -> Moved {
        let (stages, run) = (self.stages(), &self.machine.run);
        let goes_on = match stages.is_empty() {
            true => !run.unread.is_empty() || run.groups.is_empty(),
            false => !stages.iter().any(|(_, stage)| matches!(stage, Stage::Joined(..))),
        };
        if !goes_on {
            return Moved::No;
        }
        self.ledger.event(EventKind::RunJoined);
        self.go_on()
    }

    pub(super) fn stop_children(&mut self) {
        let stop = |child| Change::MailRun(child, RunMail::OwnerStopped);
        self.ledger.changes.extend(self.machine.run.groups.unreported().map(stop));
    }

    /// A damaged run cannot tell which reports are still to come, so it waits for none.
    pub(super) fn give_up_children(&mut self) {
        self.stop_children();
        for (index, stage) in self.stages() {
            // Or the next report would pass for those of the whole batch.
            if matches!(stage, Stage::Joined(..)) {
                self.close_call(index, ToolResult::error(fill!("join_stopped.md")));
            }
        }
        let groups = std::mem::take(&mut self.machine.run.groups).0;
        let members = groups.into_iter().flat_map(|group| group.members);
        members.filter_map(|it| it.report).for_each(|report| self.note_delivery(&report));
    }

    fn note_delivery(&mut self, report: &Report) {
        self.ledger.changes.extend(delivery::delivered(report, self.env));
        let subject = Marked::Child(report.run);
        self.ledger.push(Change::Mark(Mark { since: self.env.now, subject }));
    }

    /// A run that has ended, as a damaged one may have, only notes the delivery.
    pub(super) fn take_report(&mut self, report: Report) {
        let reports =
            delivery::take(&mut self.machine.run.groups, report, &mut self.ledger.changes);
        reports.iter().for_each(|report| self.note_delivery(report));
        let run = &mut self.machine.run;
        let Some(first) = reports.first().filter(|_| run.ending().is_none()) else {
            return;
        };
        for report in &reports {
            run.just_reported.push(report.run);
            run.usage_below.add(report.usage);
            run.tally_below = run.tally_below.plus(report.tally);
            run.tally.failed_children += u32::from(report.reason.is_some());
            run.course.leave_refused |= report.reason == Some(Reason::BudgetExhausted);
        }
        let text = report::joined(&reports);
        let calls = self.machine.calls.clone();
        let waiting =
            self.stages().into_iter().zip(calls.iter()).find(|(_, call)| call.id == first.call);
        match waiting {
            Some(((index, Stage::Joined(_, mut lines)), _)) => {
                let any_completed = reports.iter().any(|report| report.reason.is_none());
                let status = if any_completed { CallStatus::Ok } else { CallStatus::Error };
                lines.push(text);
                self.end_call(index, ToolResult::new(status, lines.join("\n")));
            }
            _ => self.machine.run.unread.push(text),
        }
    }
}
