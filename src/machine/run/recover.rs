//! Going on after the work in hand was lost.

use super::Transition;
use crate::domain::{CallStatus, Fact, Failure, Reason, Stage, ToolKind, ToolResult, limits};
use crate::machine::wording::{self, fill};

pub(super) fn damage() -> Failure {
    Failure::new(Reason::ParkDamaged, "a stored record of this run is damaged")
}

impl Transition<'_> {
    /// Changes nothing for a run that was at rest.
    pub(super) fn recover(&mut self) {
        self.interrupt_call();
        if self.is_damaged {
            self.give_up_children();
        }
        let run = &mut self.machine.run;
        if run.live_in.is_none_or(|epoch| epoch == self.env.epoch) {
            return;
        }
        run.crashes += 1;
        if run.crashes >= limits::CRASHES_IN_A_ROW {
            let detail = format!(
                "the service crashed {} times in a row while this run got no further",
                run.crashes
            );
            self.stop(Failure::new(Reason::OwnerRestarted, detail));
        }
    }

    /// Settles a call that was started and has no result. Only one that changes nothing
    /// returns to the gate.
    pub(super) fn interrupt_call(&mut self) {
        for (index, stage) in self.stages() {
            match stage {
                Stage::Started(consent) if self.is_repeatable(index) => {
                    self.set_stage(index, Stage::Ready(consent))
                }
                Stage::Started(_) => self.close_call(
                    index,
                    ToolResult::new(CallStatus::Uncertain, wording::UNCERTAIN.trim_end()),
                ),
                _ => {}
            }
        }
    }

    /// Whatever a backup shows as still to come may have run after it was taken. An open
    /// request stays open, and its prompt warns of this.
    pub(super) fn doubt_pending_calls(&mut self) {
        self.ledger.audit(Fact::RunRestored);
        let is_parked = |index| {
            self.stages().into_iter().any(|it| matches!(it, (at, Stage::Asked(_)) if at == index))
        };
        if let Some(script) = self.script().filter(|_| !self.scripted().is_some_and(is_parked)) {
            self.close_call(
                script.index,
                ToolResult::new(CallStatus::Uncertain, fill!("uncertain_restored.md")),
            );
        }
        for (index, stage) in self.stages() {
            if matches!(stage, Stage::Ready(_) | Stage::Held | Stage::Lapsed(_))
                && !self.is_repeatable(index)
            {
                self.close_call(
                    index,
                    ToolResult::new(CallStatus::Uncertain, fill!("uncertain_restored.md")),
                );
            }
        }
    }

    pub(super) fn is_repeatable(&self, index: usize) -> bool {
        let tool = self.machine.calls.get(index).and_then(|call| self.env.site.tool(&call.tool));
        tool.is_some_and(|tool| tool.kind != ToolKind::SideEffects)
    }
}
