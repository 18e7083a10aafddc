//! Going on after the work in hand was lost.

use super::Transition;
use crate::domain::{CallStatus, Failure, Reason, Stage, ToolKind, ToolResult, limits};
use crate::machine::wording;

pub(super) fn damage() -> Failure {
    Failure::new(Reason::ParkDamaged, "a stored record of this run is damaged")
}

impl Transition<'_> {
    /// Changes nothing for a run that was at rest.
    pub(super) fn recover(&mut self) {
        self.interrupt_call();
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
            let Stage::Started(consent) = stage else {
                continue;
            };
            let tool = self.machine.calls.get(index).and_then(|call| self.tool(call));
            match tool.map(|tool| tool.kind) {
                Some(ToolKind::ReadOnly | ToolKind::Delegation) => {
                    self.set_stage(index, Stage::Ready(consent))
                }
                Some(ToolKind::SideEffects) | None => {
                    self.close_call(
                        index,
                        ToolResult::new(CallStatus::Uncertain, wording::UNCERTAIN.trim_end()),
                    );
                }
            }
        }
    }
}
