//! What a run has in hand, from the effect that begins it to the input that ends it.

use super::coverage::Rare;
use super::disk::Disk;
use super::service::Delivery;
use super::world::{World, at_once, trace};
use crate::domain::*;
use crate::machine::{Effect, Found, Input, Inquiry};
use crate::runtime::load::{self, Asker};
use crate::runtime::model_call::{self, Next};

/// As in the runtime, work sees its run as it was when the work began.
pub enum Work {
    Slot,
    Model { run: Box<Run>, stalled_until: u64 },
    Tool { call: ToolCall, ran: bool, stopped: bool },
    Inquiry(Box<Run>, Inquiry),
    Interlude,
}

impl World {
    fn slot_is_free(&self) -> bool {
        self.process.actors.values().filter(|actor| actor.has_slot).count() < self.child_slots
    }

    pub fn can_advance(&self, work: &Work) -> bool {
        match work {
            Work::Slot => self.slot_is_free(),
            Work::Model { stalled_until, .. } => *stalled_until <= self.ticks || self.weather.calm,
            _ => true,
        }
    }

    pub fn begin(&mut self, id: RunId, effect: Effect) {
        let actor = ActorId::Run(id);
        let run =
            |world: &mut Self| Box::new(world.actor(actor).run.as_ref().unwrap().run().clone());
        let work = match effect {
            Effect::AwaitSlot => {
                (!self.slot_is_free()).then(|| self.coverage.count(Rare::SlotAwaited));
                Work::Slot
            }
            Effect::CallModel => {
                Work::Model { run: run(self), stalled_until: self.ticks + self.stall() }
            }
            Effect::RunTool(call, _) => Work::Tool { call, ran: false, stopped: false },
            Effect::Inquire(inquiry) => Work::Inquiry(run(self), inquiry),
            Effect::Proceed => Work::Interlude,
            Effect::RunScript(_) => unreachable!("no simulated model writes a script"),
            Effect::Tend(_) => unreachable!("no simulated child asks for a worktree"),
            Effect::Abandon => return self.actor(actor).work.clear(),
            Effect::StopTool => {
                for work in &mut self.actor(actor).work {
                    if let Work::Tool { stopped, .. } = work {
                        *stopped = true;
                    }
                }
                return;
            }
        };
        self.actor(actor).work.push(work);
    }

    pub fn advance_work(&mut self, id: RunId, index: usize) {
        let actor = self.actor(ActorId::Run(id));
        let input = match actor.work.remove(index) {
            Work::Slot => {
                actor.has_slot = true;
                Input::Admitted
            }
            Work::Model { run, .. } => self.call_model(&run),
            Work::Tool { call, ran: false, stopped } => {
                actor.work.push(Work::Tool { call: call.clone(), ran: true, stopped });
                trace!(self, "the tool of call {} runs", call.id);
                return self.run_tool(&call);
            }
            Work::Tool { stopped, call, .. } => {
                let result = self.tool_result(id, call.id, stopped);
                self.checker.tool_gave(call.id, &result);
                Input::ToolEnded(call.id, result)
            }
            Work::Interlude => Input::Proceeded,
            Work::Inquiry(run, inquiry) => self.inquire(&run, inquiry),
        };
        self.send(ActorId::Run(id), Delivery::Input(Box::new(input)));
    }

    pub fn run_tool(&mut self, call: &ToolCall) {
        if let Some((file, text)) = Disk::written_by(call) {
            self.disk.0[file] = text;
        }
        self.checker.ran(call, &mut self.coverage);
    }

    fn tool_result(&mut self, run: RunId, call: CallId, stopped: bool) -> ToolResult {
        if stopped {
            return ToolResult::new(CallStatus::Uncertain, "stopped");
        }
        match self.rng.u8(..6) {
            _ if self.obsession(run).is_some() && self.chance(950) => ToolResult::ok("output"),
            _ if self.chance(self.weather.long_output) => {
                let line = format!("{call} é\n");
                ToolResult::ok(line.repeat(limits::TOOL_OUTPUT_SHOWN / line.len() + 20))
            }
            0 => ToolResult::error("it broke"),
            1 => ToolResult::error("not found"),
            _ => ToolResult::ok("output"),
        }
    }

    fn with_asker<T>(&self, run: &Run, read: impl FnOnce(&Asker) -> T) -> T {
        let setup = self.process.actors[&ActorId::Run(run.id)].run.as_ref().unwrap().setup();
        read(&Asker {
            run,
            setup,
            budgets: &self.bounds.budgets,
            recent: &self.process.recent,
            now: self.now,
        })
    }

    fn call_model(&mut self, run: &Run) -> Input {
        let (store, window) = (&*self.store, self.ceilings.window);
        let next = self.with_asker(run, |it| at_once(model_call::prepare(store, it, window)));
        let (next, at) = (next.unwrap(), self.moment(run.authority.audience));
        let overdraft = if let Next::Take(Input::OverBudget(it)) = &next { Some(it) } else { None };
        self.checker.weighed(run.id, overdraft, false, &at, &mut self.coverage);
        match next {
            Next::Take(input) => input,
            Next::Summarise(compaction) => {
                self.checker.summarising(run.id);
                Input::Compacted(self.summarise(compaction))
            }
            Next::Reply(context) => {
                let attempt = self.reply(run, &context);
                self.checker.shown(run.id, context, &at, &mut self.coverage);
                Input::Replied(attempt)
            }
        }
    }

    fn inquire(&mut self, run: &Run, inquiry: Inquiry) -> Input {
        let (store, is_for_spawn) = (&*self.store, matches!(inquiry, Inquiry::Spawn { .. }));
        let found = self.with_asker(run, |it| at_once(load::inquire(store, it, inquiry))).unwrap();
        self.checker.looked(run.id);
        if let Found::Family(family) = &found
            && (is_for_spawn || family.target.as_ref().is_some_and(|it| it.past.is_some()))
        {
            let at = self.moment(run.authority.audience);
            self.checker.weighed(run.id, family.overdraft.as_ref(), true, &at, &mut self.coverage);
        }
        Input::Found(found)
    }
}
