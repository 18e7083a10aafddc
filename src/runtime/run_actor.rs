//! One actor for each run that has work.

use std::rc::Rc;
use std::sync::Arc;

use actix::{
    Actor, ActorContext, ActorFutureExt, AsyncContext, Context, Handler, Message, SpawnHandle,
    WrapFuture,
};
use tokio::sync::{OnceCell, OwnedSemaphorePermit, watch};

use super::directory::{Seat, Wake};
use super::{Hub, load, outbox};
use crate::domain::{Failure, Reason, Run, RunFolder, RunId, Setup, ToolCall};
use crate::machine::{Effect, Input, RunMachine};
use crate::store::{Result, StoreError};
use crate::tools::Scope;

/// A child's place among those that may work at once. It takes one at its first model
/// call, and unloading gives it back, so a parked child holds none.
type Slot = Rc<OnceCell<Option<OwnedSemaphorePermit>>>;

pub struct RunActor {
    id: RunId,
    seat: Seat,
    /// `None` before the first load, and during a commit.
    machine: Option<RunMachine>,
    work: Option<SpawnHandle>,
    stop_tool: watch::Sender<bool>,
    slot: Slot,
}

impl Actor for RunActor {
    type Context = Context<Self>;
}

impl Handler<Wake> for RunActor {
    type Result = ();

    fn handle(&mut self, Wake(_ticket): Wake, context: &mut Context<Self>) {
        self.step(None, context);
    }
}

/// The end of the work in hand. It comes through the mailbox because only that is sure to stay
/// shut during a commit: actix polls spawned futures once more after a handler calls `wait`.
struct WorkEnded(Result<Input>);

impl Message for WorkEnded {
    type Result = ();
}

impl Handler<WorkEnded> for RunActor {
    type Result = ();

    fn handle(&mut self, WorkEnded(input): WorkEnded, context: &mut Context<Self>) {
        match input {
            Ok(input) => self.step(Some(input), context),
            Err(error) => self.give_up(&error, context),
        }
    }
}

impl RunActor {
    pub fn new(id: RunId, seat: Seat) -> Self {
        Self {
            id,
            seat,
            machine: None,
            work: None,
            stop_tool: watch::Sender::new(false),
            slot: Slot::default(),
        }
    }

    /// With no input, it reads the inbox. The mailbox is closed only for the commit, so a
    /// cancel gets in during a model call or a tool.
    fn step(&mut self, input: Option<Input>, context: &mut Context<Self>) {
        let committed = commit_step(self.seat.hub.clone(), self.id, self.machine.take(), input);
        context.wait(committed.into_actor(self).map(|stepped, actor, context| match stepped {
            Ok((machine, effects)) => {
                effects.into_iter().for_each(|effect| actor.perform(effect, &machine, context));
                if machine.is_idle() && actor.seat.try_leave() {
                    context.stop();
                }
                actor.machine = Some(machine);
            }
            Err(error) => actor.give_up(&error, context),
        }));
    }

    fn give_up(&mut self, error: &StoreError, context: &mut Context<Self>) {
        self.seat.give_up(error);
        context.stop();
    }

    fn perform(&mut self, effect: Effect, machine: &RunMachine, context: &mut Context<Self>) {
        let (hub, run) = (self.seat.hub.clone(), machine.run().clone());
        match effect {
            Effect::CallModel => self
                .begin(call_model(hub, run, machine.setup().clone(), self.slot.clone()), context),
            Effect::RunTool(call) => {
                self.begin(run_tool(hub, run, call, self.stop_tool.subscribe()), context)
            }
            Effect::Inquire(inquiry) => {
                self.begin(async move { load::inquire(&*hub.store, &run, inquiry).await.map(Input::Found) }, context);
            }
            Effect::Abandon => drop(self.work.take().map(|work| context.cancel_future(work))),
            Effect::StopTool => drop(self.stop_tool.send_replace(true)),
        }
    }

    fn begin(
        &mut self,
        work: impl Future<Output = Result<Input>> + 'static,
        context: &mut Context<Self>,
    ) {
        let (hub, mailbox) = (self.seat.hub.clone(), context.address());
        let interruptible = async move {
            let input = tokio::select! {
                biased;
                () = hub.until_stopped() => Ok(Input::Suspended),
                input = work => input,
            };
            mailbox.do_send(WorkEnded(input));
        };
        self.work = Some(context.spawn(interruptible.into_actor(self)));
    }
}

async fn commit_step(
    hub: Arc<Hub>,
    id: RunId,
    machine: Option<RunMachine>,
    input: Option<Input>,
) -> Result<(RunMachine, Vec<Effect>)> {
    let mut machine = match machine {
        Some(machine) => machine,
        None => load::run(&*hub.store, id).await?,
    };
    let input = match input {
        Some(input) => input,
        None => Input::Mail(hub.store.run_inbox(id).await?),
    };
    let step = hub.with_env(machine.run().authority.audience, |env| machine.step(input, env));
    // Abandoned work can end just before it is dropped. Loading the run again is right whatever the cause.
    let step = step.map_err(|unexpected| StoreError::Conflict(unexpected.to_string()))?;
    hub.commit(step.changes).await?;
    Ok((machine, step.effects))
}

async fn call_model(hub: Arc<Hub>, run: Run, setup: Arc<Setup>, slot: Slot) -> Result<Input> {
    if run.parent().is_some() {
        slot.get_or_init(|| async { hub.child_slots.clone().acquire_owned().await.ok() }).await;
    }
    if let Some(child) = run.turn().and_then(|turn| turn.notice_of) {
        // The notice names the file, and the model may read it before the outbox has got to it.
        outbox::ensure_result_file(&hub, run.session(), child).await;
    }
    let reply = match load::context(&*hub.store, &run, setup).await {
        Ok(context) => hub.edges.model_for(&run).reply(&context).await,
        Err(damage @ StoreError::Damaged(_)) => {
            Err(Failure::new(Reason::ParkDamaged, damage.to_string()))
        }
        Err(error) => return Err(error),
    };
    let redact = |failure: Failure| {
        Failure::new(failure.reason, hub.edges.config.secrets.redact(failure.detail))
    };
    Ok(Input::Replied(reply.map_err(redact)))
}

async fn run_tool(
    hub: Arc<Hub>,
    run: Run,
    call: ToolCall,
    stop: watch::Receiver<bool>,
) -> Result<Input> {
    let edges = &hub.edges;
    let sessions = edges.home.sessions();
    let scope = Scope {
        bounds: edges.bounds.clone(),
        session_folder: sessions.join(run.session().to_string()),
        artifacts: run
            .parent()
            .map(|_| RunFolder::new(&sessions, run.session(), run.id).artifacts()),
        shell_timeout: edges.config.shell_timeout,
        stop,
    };
    let mut result = edges.toolbox.run(&call, scope).await;
    result.text = edges.config.secrets.redact(result.text);
    Ok(Input::ToolEnded(result))
}
