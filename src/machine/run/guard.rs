//! Acting on what the loop guard says of a round.

use super::{Moved, Transition};
use crate::domain::{
    CallStatus, Failing, Failure, Message, Phase, Reason, Repeat, ToolResult, limits,
};
use crate::machine::wording::fill;
use crate::policy::Decision;

impl Transition<'_> {
    pub(super) fn begin_round(&mut self) {
        let Some(repeat) = self.machine.run.course.guard.begin(&self.machine.calls) else {
            return;
        };
        self.refuse_all(
            "repeated_call",
            &ToolResult::new(CallStatus::NotRun, fill!("repeat_refused.md")),
        );
        if repeat == Repeat::Stop {
            let detail = format!(
                "the model repeated its calls, and was refused {} times",
                limits::REFUSED_REPEATS
            );
            self.stop(Failure::new(Reason::ToolCycleStopped, detail));
        }
    }

    pub(super) fn refuse_all(&mut self, rule: &str, result: &ToolResult) {
        for (index, call) in self.machine.calls.clone().iter().enumerate() {
            self.record(call, None, &Decision::deny(rule));
            self.close_call(index, result.clone());
        }
    }

    pub(super) fn end_round(&mut self) -> Moved {
        self.machine.run.phase = Phase::Thinking;
        match self.machine.run.course.guard.finish() {
            None => {}
            Some(Failing::Nudge) => self.append(Message::Note(fill!("failing.md"))),
            Some(Failing::Warn) => self.append(Message::Note(fill!("failing_badly.md"))),
            Some(Failing::Stop) => {
                self.stop(Failure::new(Reason::ToolCycleStopped, "the model's calls kept failing"))
            }
        }
        Moved::Yes
    }
}
