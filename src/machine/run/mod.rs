//! The model-and-tools loop of a turn or a child. Each file holds one kind of transition.

mod call;
mod delegate;
mod end;
mod gate;
mod park;
mod recover;
mod think;

use std::sync::Arc;

pub use delegate::Inquiry;

use super::Env;
use super::ledger::Ledger;
use crate::domain::{
    ActorId, ApprovalId, Batch, Change, Confinement, Failure, Letter, Message, Phase, Reason,
    Reply, Run, RunKind, RunMail, RunStatus, Setup, Stage, ToolCall, ToolResult, Turn,
};
use crate::policy::Caller;

#[derive(Debug)]
pub enum Input {
    /// The inbox, which may be empty. This is also the first input after loading.
    Mail(Vec<Letter<RunMail>>),
    /// The child has its slot.
    Admitted,
    Replied(Result<Reply, Failure>),
    ToolEnded(ToolResult),
    /// What an [`Inquiry`] found.
    Found(Vec<RunStatus>),
    /// The step before this one is stored.
    Proceeded,
    /// The service is stopping, and has dropped the work that was in hand.
    Suspended,
}

/// Each of the first five is answered by one input. At most one is in hand at a time.
#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    /// Wait for a place among the children that may talk to a model. It is held until the machine is dropped.
    AwaitSlot,
    CallModel,
    RunTool(ToolCall, Box<Confinement>),
    Inquire(Inquiry),
    /// Only take another step, once this one is stored.
    Proceed,
    /// Drop the work in hand, which is no tool; no input for it follows.
    Abandon,
    /// Stop the tool in hand; its `ToolEnded` still follows.
    StopTool,
}

#[derive(Debug)]
pub struct Step {
    pub changes: Vec<Change>,
    pub effects: Vec<Effect>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the input answers nothing that the run has in hand")]
pub struct Unexpected;

/// An effect that is in hand. It is not stored: a machine that was just loaded has none.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Work {
    Slot,
    Model,
    Tool(usize),
    Inquiry(usize),
    /// The commit of one call's result, which the next call's start must not share.
    Interlude,
}

pub struct RunMachine {
    run: Run,
    setup: Arc<Setup>,
    /// The calls of the current batch.
    calls: Arc<[ToolCall]>,
    work: Option<Work>,
    has_slot: bool,
    /// Taken from the store and not from the batch, so that a damaged run can withdraw them too.
    open: Vec<ApprovalId>,
}

impl RunMachine {
    pub fn load(
        RunStatus { run, open }: RunStatus,
        setup: Arc<Setup>,
        calls: Vec<ToolCall>,
    ) -> Self {
        Self { run, setup, calls: calls.into(), work: None, has_slot: false, open }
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

    pub fn step(&mut self, input: Input, env: &Env) -> Result<Step, Unexpected> {
        let before = self.run.clone();
        let ledger = Ledger::new(env.now, self.run.id, &self.run.authority);
        let mut transition =
            Transition { machine: self, env, ledger, effects: Vec::new(), holds_result: false };
        transition.apply(input)?;
        transition.advance();
        let Transition { ledger, effects, .. } = transition;
        let mut changes = ledger.changes;
        self.run.live_in = self.work.filter(|work| *work != Work::Slot).map(|_| env.epoch);
        if self.run != before {
            self.run.revision += 1;
            changes.push(Change::Run(Box::new(self.run.clone())));
        }
        Ok(Step { changes, effects })
    }
}

/// One step in the making.
struct Transition<'a> {
    machine: &'a mut RunMachine,
    env: &'a Env<'a>,
    ledger: Ledger,
    effects: Vec<Effect>,
    /// It stores the result of a call that cannot be run again.
    holds_result: bool,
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
            (Input::Replied(reply), Some(Work::Model)) => {
                self.machine.work = None;
                self.take_reply(reply);
            }
            (Input::ToolEnded(result), Some(Work::Tool(index))) => {
                self.machine.work = None;
                self.end_call(index, result);
            }
            (Input::Found(runs), Some(Work::Inquiry(index))) => {
                self.machine.work = None;
                self.delegate(index, &runs);
            }
            (Input::Proceeded, Some(Work::Interlude)) => self.machine.work = None,
            (Input::Suspended, _) => {
                self.machine.work = None;
                self.interrupt_call();
            }
            (
                Input::Admitted
                | Input::Replied(_)
                | Input::ToolEnded(_)
                | Input::Found(_)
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
        if self.machine.run.ending().is_some() {
            return;
        }
        match mail {
            Some(RunMail::Floor(history_len)) => {
                if let Some(turn) = self.turn() {
                    turn.take_floor(history_len);
                }
            }
            Some(RunMail::Answered { request, answer }) => self.take_answer(*request, &answer),
            Some(RunMail::Expired(approval)) => self.take_expiry(approval),
            Some(RunMail::Cancel { by }) => {
                self.cancel_children(&by);
                self.stop(Failure::new(Reason::Cancelled, format!("cancelled by {by}")));
            }
            Some(RunMail::Restored) => self.doubt_pending_calls(),
            Some(RunMail::RequestDamaged) | None => self.stop(recover::damage()),
        }
    }

    /// Does all that follows from the state, until the run has work in hand or must wait.
    fn advance(&mut self) {
        while self.machine.work.is_none() {
            let moved = match &self.machine.run.phase {
                Phase::Thinking => self.think(),
                Phase::Calling(_) => self.next_call(),
                Phase::Parked(_) => self.resume(),
                Phase::Stopping(_, failure) => self.fail(failure.clone()),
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
            RunKind::Child { .. } => None,
        }
    }

    fn caller(&self) -> Caller {
        let run = &self.machine.run;
        Caller::new(&run.authority, run.id, run.agent(), run.depth(), self.env.people)
    }

    /// The batch's stages with their positions.
    fn stages(&self) -> Vec<(usize, Stage)> {
        let stages = self.machine.run.batch().into_iter().flat_map(|batch| &batch.stages);
        stages.cloned().enumerate().collect()
    }

    fn set_stage(&mut self, index: usize, stage: Stage) {
        if let Phase::Calling(batch) | Phase::Parked(batch) | Phase::Stopping(batch, _) =
            &mut self.machine.run.phase
            && let Some(slot) = batch.stages.get_mut(index)
        {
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
