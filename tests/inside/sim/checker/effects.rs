//! What must be true of what the service does outside its store, and what befalls it.

use super::*;
use crate::inside::sim::coverage::{Coverage, Rare};
use crate::inside::sim::tables::Tables;
use crate::machine::{Effect, Inquiry};

impl Checker {
    pub fn acknowledged(&mut self, author: &Author, changes: &[Change]) {
        for change in changes {
            match (author, change) {
                (Author::Session { said: Some(_), .. } | Author::Command(_), Change::Run(run)) => {
                    self.acknowledged.push(Acknowledged::Message(run.id))
                }
                (Author::Answer(_) | Author::Command(_), Change::Settle(id, settlement)) => {
                    self.acknowledged.push(Acknowledged::Answer(
                        *id,
                        self.requests[id].run,
                        settlement.state(),
                    ));
                }
                _ => {}
            }
        }
    }

    pub fn effect(&mut self, id: RunId, effect: &Effect, at: &Moment, coverage: &mut Coverage) {
        let run = &self.runs[&id];
        let pending =
            |call: &&KnownCall| call.run == id && call.start_stored && call.result.is_none();
        let call = match effect {
            Effect::AwaitSlot => return assert!(!run.is_held(), "a held child asks for a slot"),
            Effect::Abandon | Effect::StopTool | Effect::Tend(_) | Effect::RunScript(_) => return,
            Effect::Inquire(Inquiry::Conversation) => {
                return assert!(run.hands_over, "a run hands over that has not stopped");
            }
            Effect::CallModel | Effect::Proceed => None,
            Effect::RunTool(call, _) => Some(
                self.calls
                    .get(&call.id)
                    .filter(|known| known.call == *call)
                    .expect("promise 1: a call that no model made"),
            ),
            Effect::Inquire(_) => {
                Some(self.call_in_hand(id).expect("promise 2: a call begins with no stored start"))
            }
        };
        assert!(
            run.ending.is_none() && run.crashes.1 < 3,
            "promise 4: a run goes on that should have ended"
        );
        assert!(
            !(run.must_stop && steps::is_headway(effect)),
            "promise 4: a run goes on that should have stopped for {:?}",
            run.grounds
        );
        if *effect == Effect::CallModel {
            assert!(run.command.iter().all(|it| *it == Slash::Compact), "a command calls a model");
            assert!(!run.is_out_of_replies(at), "promise 4: a run goes on past `max_turns`");
            assert!(!run.tray.has_unread(), "promise 3: a model is called with something unread");
            assert!(!run.circles.owes_nudge, "a model whose calls keep failing is not told so");
        }
        let Some(call) = call else {
            return;
        };
        assert!(pending(&call), "promise 2: a call runs with no stored start");
        if let Effect::RunTool(_, confinement) = effect {
            let lent = &confinement.loan.secrets;
            assert!(
                lent.iter().all(|secret| call.may_borrow.contains(&secret.as_str())),
                "promise 1: a call is lent more than the policy says, or than was shown"
            );
            (!lent.is_empty()).then(|| coverage.count(Rare::Lent));
        }
        (call.call.tool == "file_read" && self.ran.contains(&call.call.id))
            .then(|| coverage.count(Rare::ReadOnlyRepeated));
    }

    pub fn ran(&mut self, call: &ToolCall, coverage: &mut Coverage) {
        if !self.ran.insert(call.id) && entitlement::has_side_effects(call) {
            let warned = std::mem::take(&mut self.calls.get_mut(&call.id).unwrap().warned);
            assert!(warned, "promise 2: call {} has run twice", call.id);
            coverage.count(Rare::RestoredRerun);
        }
    }

    pub fn crashed(&mut self, at_work: &[RunId]) {
        for (id, run) in self.runs.iter_mut().filter(|(_, run)| !run.parked) {
            run.crashes =
                (run.crashes.0.saturating_add(1), run.crashes.1 + u8::from(at_work.contains(id)));
        }
    }

    pub fn damaged(&mut self, run: RunId, coverage: &mut Coverage) {
        self.awaited_by(run).next().inspect(|_| coverage.count(Rare::DamagedOwner));
        self.run(run).hands_over.then(|| coverage.count(Rare::DamageInHandover));
        self.chronicle(run).has_gaps = true;
        self.run(run).damaged = true;
    }

    pub fn has_run_what_waited(&self, then: &Self) -> bool {
        then.requests
            .values()
            .any(|it| it.state == ApprovalState::Open && self.ran.contains(&it.call.id))
    }

    /// All that was stored since the backup is gone, but what ran has run.
    pub fn restored(&mut self, then: Self, tables: &Tables) {
        *self = Self { ran: std::mem::take(&mut self.ran), unchecked: true, ..then };
        for (id, run) in self.runs.iter_mut().filter(|(_, run)| run.ending.is_none()) {
            run.crashes.1 = 0;
            self.replayed.insert(*id);
        }
        self.calls.values_mut().for_each(|call| call.in_doubt = call.result.is_none());
        for approval in tables.open_approvals().filter(|it| it.kind == RequestKind::Approval) {
            self.calls.get_mut(&approval.call.id).unwrap().warned = approval.may_have_run;
            self.calls.get_mut(&approval.call.id).unwrap().in_doubt = false;
        }
    }
}
