//! The model-and-tools loop of a turn or a child. Each file holds one kind of transition.

mod budget;
mod call;
mod children;
mod clock;
mod duty;
mod end;
mod gate;
mod guard;
mod hire;
mod internal;
mod isolate;
mod join;
mod memory;
mod obey;
mod park;
mod recover;
mod remind;
mod script;
mod skill;
mod spawn;
mod think;
mod toolset;

use std::sync::Arc;

pub use budget::charges;
pub use internal::{Family, Found, Inquiry, Target};
pub use isolate::{Chore, Task, Tended};
pub use memory::Notes;
pub use script::divergence;
pub use think::Compacted;

use self::clock::Stopwatch;

use super::Env;
use super::ledger::Ledger;
use crate::domain::{
    ActorId, ApprovalId, Attempt, Batch, CallId, Change, Confinement, EventKind, Failure, Letter,
    Message, Overdraft, Phase, Plan, Reason, Role, Run, RunKind, RunMail, RunStatus, ScriptCall,
    Setup, Stage, Time, ToolCall, ToolResult, Turn,
};
use crate::policy::Caller;

#[derive(Debug)]
pub enum Input {
    /// The inbox, which may be empty. This is also the first input after loading.
    Mail(Vec<Letter<RunMail>>),
    /// The child has its slot.
    Admitted,
    Replied(Attempt),
    /// The conversation was too long, so a model was asked for a summary and not for a reply.
    Compacted(Compacted),
    /// The model was not called.
    OverBudget(Overdraft),
    ToolEnded(CallId, ToolResult),
    /// The script asks for a call that is not in its journal, and waits.
    Wished(ScriptCall),
    Found(Found),
    Tended(Tended),
    /// The deadline of the last step has come.
    Tick,
    /// The step before this one is stored.
    Proceeded,
    /// The service is stopping, and has dropped the work that was in hand.
    Suspended,
}

/// Each of the first seven is answered by one input. Only tools that read are in hand side by side.
#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    /// Wait for a place among the children that may talk to a model. It is held until the machine is dropped.
    AwaitSlot,
    CallModel,
    RunTool(ToolCall, Box<Confinement>),
    /// Let the batch's script go on until it ends or wishes. Its process lasts while the machine has work in hand.
    RunScript(ToolCall),
    Inquire(Inquiry),
    /// Open or close the worktree. It is never abandoned, so no git is left at work behind the run.
    Tend(Box<Chore>),
    /// Only take another step, once this one is stored.
    Proceed,
    /// Drop the work in hand, which is no tool; no input for it follows.
    Abandon,
    /// Stop the tools in hand; each `ToolEnded` still follows.
    StopTool,
}

#[derive(Debug, Clone)]
pub struct Step {
    pub changes: Vec<Change>,
    pub effects: Vec<Effect>,
    /// When the run's time is up, if it stays at work.
    pub deadline: Option<Time>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the input answers nothing that the run has in hand")]
pub struct Unexpected;

/// An effect that is in hand. It is not stored: a machine that was just loaded has none.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Work {
    Slot,
    Model,
    /// This many.
    Tools(usize),
    /// For the call at this position.
    Inquiry(usize),
    /// Reading what it has done, to hand that over.
    Recall,
    Worktree,
    /// The commit of one call's result, which the next call's start must not share.
    Interlude,
}

#[derive(Clone)]
pub struct RunMachine {
    run: Run,
    setup: Arc<Setup>,
    /// The calls of the current batch.
    calls: Arc<[ToolCall]>,
    work: Option<Work>,
    has_slot: bool,
    /// The script's process lives, and has got as far as the batch says.
    script_is_waiting: bool,
    stopwatch: Stopwatch,
    /// Taken from the store and not from the batch, so that a damaged run can withdraw them too.
    open: Vec<ApprovalId>,
}

impl RunMachine {
    pub fn load(
        RunStatus { run, open }: RunStatus,
        setup: Arc<Setup>,
        calls: Vec<ToolCall>,
    ) -> Self {
        Self {
            run,
            setup,
            calls: calls.into(),
            work: None,
            has_slot: false,
            script_is_waiting: false,
            stopwatch: Stopwatch::default(),
            open,
        }
    }

    /// For a run of which some part cannot be read. Its next step ends it.
    pub fn salvage(mut status: RunStatus) -> Self {
        if status.run.ending().is_none() {
            status.run.phase = Phase::Damaged;
        }
        Self::load(status, Arc::default(), Vec::new())
    }

    pub fn run(&self) -> &Run {
        &self.run
    }

    pub fn setup(&self) -> &Arc<Setup> {
        &self.setup
    }

    /// With nothing in hand, the machine can be dropped and loaded again later.
    pub fn is_idle(&self) -> bool {
        self.work.is_none()
    }

    /// Whether that script's process is to live on.
    pub fn keeps_script(&self, call: CallId) -> bool {
        let own = self.run.batch().and_then(|batch| self.calls.get(batch.script.as_ref()?.index));
        self.script_is_waiting && own.is_some_and(|own| own.id == call)
    }

    pub fn step(&mut self, input: Input, env: &Env) -> Result<Step, Unexpected> {
        let before = self.run.clone();
        let ledger = Ledger::of_run(env.now, &self.run);
        self.stopwatch.stop(env.now);
        let mut transition = Transition {
            plan: self.run.plan.or(&env.bounds.plan),
            is_damaged: self.run.phase == Phase::Damaged,
            machine: self,
            env,
            ledger,
            effects: Vec::new(),
            holds_result: false,
            gathers_reads: false,
        };
        transition.apply(input)?;
        transition.stop_if_out_of_time();
        transition.advance();
        let time_left = transition.time_left();
        let Transition { ledger, effects, .. } = transition;
        let mut changes = ledger.changes;
        // A follower must see an owner go on before its last child is gone, or all would seem at rest.
        changes.sort_by_key(
            |it| matches!(it, Change::Event(_, event) if event.kind == EventKind::RunDelivered),
        );
        self.script_is_waiting &= !self.is_idle();
        let is_at_work = self.work.is_some_and(|work| work != Work::Slot);
        self.run.live_in = is_at_work.then_some(env.epoch);
        // The time alone is worth no commit.
        if self.run != before {
            self.run.course.worked_millis += self.stopwatch.take_millis();
            self.run.revision += 1;
            changes.push(Change::Run(Box::new(self.run.clone())));
        }
        if is_at_work {
            self.stopwatch.start(env.now);
        }
        let deadline = time_left.filter(|_| is_at_work).and_then(|left| left.after(env.now));
        Ok(Step { changes, effects, deadline })
    }
}

/// One step in the making.
struct Transition<'a> {
    machine: &'a mut RunMachine,
    env: &'a Env<'a>,
    /// The run's own, filled in from the config.
    plan: Plan,
    ledger: Ledger,
    effects: Vec<Effect>,
    /// The run was found damaged, so it ends in this step, and the length of its transcript is unknown.
    is_damaged: bool,
    /// It stores the result of a call that cannot be run again.
    holds_result: bool,
    /// It has started calls that only read, and more such may join them.
    gathers_reads: bool,
}

impl Transition<'_> {
    fn apply(&mut self, input: Input) -> Result<(), Unexpected> {
        match (input, self.machine.work) {
            (Input::Mail(letters), work) => {
                if work.is_none() {
                    self.recover();
                }
                letters.into_iter().for_each(|letter| self.read(letter));
            }
            (Input::Admitted, Some(Work::Slot)) => {
                (self.machine.work, self.machine.has_slot) = (None, true)
            }
            (Input::Replied(attempt), Some(Work::Model)) => {
                self.machine.work = None;
                self.take_attempt(attempt);
            }
            (Input::Compacted(compacted), Some(Work::Model)) => {
                self.machine.work = None;
                match self.machine.run.command() {
                    Some(_) => self.finish_compacting(compacted),
                    None => self.take_summary(compacted),
                }
            }
            (Input::OverBudget(overdraft), Some(Work::Model)) => {
                self.machine.work = None;
                self.meet_budget(overdraft);
            }
            (Input::ToolEnded(call, result), Some(Work::Tools(running))) => {
                let index = self.started(call).ok_or(Unexpected)?;
                self.machine.work = (running > 1).then(|| Work::Tools(running - 1));
                self.end_call(index, result);
            }
            (Input::Wished(wish), Some(Work::Tools(1))) => {
                self.machine.work = None;
                self.take_wish(wish);
            }
            (Input::Found(found), Some(Work::Inquiry(index))) => {
                self.machine.work = None;
                self.carry_out(index, found);
            }
            (Input::Found(Found::Conversation(conversation)), Some(Work::Recall)) => {
                self.machine.work = None;
                self.hand_over(conversation);
            }
            (Input::Tended(tended), Some(Work::Worktree)) => {
                self.machine.work = None;
                self.take_tended(tended);
            }
            (Input::Tick, _) => {}
            (Input::Proceeded, Some(Work::Interlude)) => self.machine.work = None,
            (Input::Suspended, _) => {
                (self.machine.work, self.machine.script_is_waiting) = (None, false);
                self.interrupt_call();
            }
            (
                Input::Admitted
                | Input::Replied(_)
                | Input::Compacted(_)
                | Input::OverBudget(_)
                | Input::ToolEnded(..)
                | Input::Wished(_)
                | Input::Found(_)
                | Input::Tended(_)
                | Input::Proceeded,
                _,
            ) => {
                return Err(Unexpected);
            }
        }
        Ok(())
    }

    fn read(&mut self, Letter { sequence, mail }: Letter<RunMail>) {
        self.ledger.push(Change::Consume { inbox: ActorId::Run(self.machine.run.id), sequence });
        // Its children may outlive it.
        if let Some(cancel @ RunMail::Cancel { .. }) = &mail {
            let children = self.machine.run.children.iter();
            self.ledger
                .changes
                .extend(children.map(|child| Change::MailRun(*child, cancel.clone())));
        }
        match mail {
            Some(RunMail::ChildEnded(report)) => self.take_report(*report),
            _ if self.machine.run.ending().is_some() => {}
            Some(RunMail::Floor(floor)) => self.machine.run.take_floor(floor),
            Some(RunMail::Answered { request, answer }) => self.take_answer(*request, &answer),
            Some(RunMail::Expired(approval)) => self.take_expiry(approval),
            Some(RunMail::Released) => {
                self.machine.run.child_mut().into_iter().for_each(|it| it.is_held = false)
            }
            Some(RunMail::Steer { text, is_from_sibling }) => {
                if !is_from_sibling {
                    self.machine.run.course.guard.reset();
                }
                self.machine.run.unread.push(text);
            }
            Some(RunMail::OwnerStopped) => {
                self.stop(Failure::new(Reason::Cancelled, "cancelled with the run that spawned it"))
            }
            Some(RunMail::Cancel { by, is_quiet }) => {
                self.machine.run.course.is_quiet |= is_quiet;
                self.stop(Failure::new(Reason::Cancelled, format!("cancelled by {by}")));
            }
            Some(RunMail::Restored) => self.doubt_pending_calls(),
            Some(RunMail::RequestDamaged) | None => {
                self.give_up_children();
                self.stop(recover::damage());
            }
        }
    }

    /// Does all that follows from the state, until the run has work in hand or must wait.
    fn advance(&mut self) {
        while self.machine.work.is_none() || self.gathers_reads {
            let moved = match &self.machine.run.phase {
                Phase::Thinking if self.machine.run.command().is_some() => self.obey(),
                Phase::Thinking => self.think(),
                Phase::Calling(_) => self.next_call(),
                Phase::Parked(_) => self.resume(),
                Phase::Stopping(_, failure) => self.fail(failure.clone()),
                Phase::Waiting(_) => self.stop_waiting(),
                Phase::Closing(ending) => self.close(ending.clone()),
                Phase::Damaged => self.fail(recover::damage()),
                Phase::Ended(_) => Moved::No,
            };
            if moved == Moved::No {
                break;
            }
        }
    }

    fn begin(&mut self, work: Work, effect: Effect) {
        self.machine.work = Some(work);
        self.effects.push(effect);
    }

    fn append(&mut self, message: Message) {
        let run = &mut self.machine.run;
        self.ledger.push(Change::Message { run: run.id, position: run.message_count, message });
        run.message_count += 1;
    }

    fn turn(&mut self) -> Option<&mut Turn> {
        match &mut self.machine.run.kind {
            RunKind::Turn(turn) => Some(turn),
            RunKind::Child(_) => None,
        }
    }

    fn caller(&self) -> Caller {
        let run = &self.machine.run;
        let is_orchestrator = run.child().is_some_and(|child| child.role == Role::Orchestrator);
        Caller {
            orchestrates: is_orchestrator && self.env.delegation.nests_below(run.depth()),
            ..Caller::of(run, self.env.people)
        }
    }

    /// The batch's stages with their positions.
    fn stages(&self) -> Vec<(usize, Stage)> {
        let stages = self.machine.run.batch().into_iter().flat_map(|batch| &batch.stages);
        stages.cloned().enumerate().collect()
    }

    fn set_stage(&mut self, index: usize, stage: Stage) {
        if let Some(slot) = self.machine.run.batch_mut().and_then(|it| it.stages.get_mut(index)) {
            *slot = stage;
        }
    }

    /// Moves to another phase with the same batch, or with an empty one if there is none.
    fn carry_batch(&mut self, phase: impl FnOnce(Batch) -> Phase) {
        let batch = self.machine.run.batch().cloned().unwrap_or_default();
        self.machine.run.phase = phase(batch);
    }
}

/// Whether a transition changed the state, so that another may follow.
#[derive(PartialEq)]
enum Moved {
    Yes,
    No,
}
