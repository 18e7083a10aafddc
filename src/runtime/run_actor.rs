//! One actor for each run that has work.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::sync::Arc;

use actix::{
    Actor, ActorContext, ActorFutureExt, AsyncContext, Context, Handler, Message, SpawnHandle,
    WrapFuture,
};
use chrono::Utc;
use tokio::sync::{oneshot, watch};
use tracing::Instrument;

use super::chat::Typing;
use super::directory::{Seat, Ticket, Wake};
use super::load::{self, Asker};
use super::logging::{call_span, run_span};
use super::script::{Stretch, Waiting};
use super::slots::Slot;
use super::{Hub, model_call, tool_call};
use crate::domain::{Change, Run, RunId, Setup, Time};
use crate::machine::{Effect, Found, Input, Inquiry, RunMachine, Step};
use crate::store::{Lease, Result, StoreError};

pub struct RunActor {
    id: RunId,
    seat: Seat,
    /// `None` before the first load, and during a commit.
    machine: Option<RunMachine>,
    /// On its session, from before the first load.
    lease: Rc<OnceCell<Lease>>,
    work: Option<SpawnHandle>,
    alarm: Option<SpawnHandle>,
    stop_tool: watch::Sender<bool>,
    /// Unloading gives it back, so a parked child holds none.
    slot: Rc<OnceCell<Slot>>,
    /// A turn in a chat shows it for as long as it has work in hand.
    typing: Option<Typing>,
    script: Rc<Cell<Option<Waiting>>>,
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

/// Changes with a letter to the run, to be committed with the step that reads it. Nothing is
/// committed if the reply is dropped.
pub struct Bring {
    pub changes: Vec<Change>,
    pub reply: oneshot::Sender<Result<()>>,
    pub ticket: Ticket,
}

impl Message for Bring {
    type Result = ();
}

impl Handler<Bring> for RunActor {
    type Result = ();

    fn handle(&mut self, Bring { changes, reply, ticket }: Bring, context: &mut Context<Self>) {
        drop(ticket);
        // A refused commit would cost the work in hand.
        if self.machine.as_ref().is_some_and(|machine| !machine.is_idle()) {
            return;
        }
        let (hub, id, machine) = (self.seat.hub.clone(), self.id, self.load());
        let committed = async move {
            let elsewhere = || StoreError::Conflict("another node has the run".into());
            let mut machine = machine.await?.ok_or_else(elsewhere)?;
            let brought = Step { changes, effects: Vec::new(), deadline: None };
            let stored = hub.store.run_inbox(id).await?;
            let step = hub.hand_to_run(&mut machine, brought, stored).await?;
            Ok((hub.commit_step(&mut machine, step).await?, machine))
        };
        context.wait(committed.into_actor(self).map(|stepped, actor, context| {
            let taken = stepped.map(|(step, machine)| actor.go_on(step, machine, context));
            if taken.is_err() && actor.seat.try_leave() {
                context.stop();
            }
            let _ = reply.send(taken);
        }));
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
            lease: Rc::default(),
            work: None,
            alarm: None,
            stop_tool: watch::Sender::new(false),
            slot: Rc::default(),
            typing: None,
            script: Rc::default(),
        }
    }

    /// `None` if another node has the run.
    fn load(&mut self) -> impl Future<Output = Result<Option<RunMachine>>> + use<> {
        let (hub, id, held) = (self.seat.hub.clone(), self.id, self.lease.clone());
        let loaded = self.machine.take();
        async move {
            if loaded.is_some() {
                return Ok(loaded);
            }
            let Some(lease) = hub.lease_for(id).await? else {
                return Ok(None);
            };
            let _ = held.set(lease);
            let machine = load::run(&*hub.store, id).await?;
            if hub.store.cluster().is_some() {
                hub.ensure_folder(machine.run()).await;
            }
            Ok(Some(machine))
        }
    }

    /// With no input, it reads the inbox. The mailbox is closed only for the commit, so a
    /// cancel gets in during a model call or a tool.
    fn step(&mut self, input: Option<Input>, context: &mut Context<Self>) {
        let (hub, id, machine) = (self.seat.hub.clone(), self.id, self.load());
        let committed = async move {
            let Some(mut machine) = machine.await? else {
                return Ok(None);
            };
            let input = match input {
                Some(input) => input,
                None => Input::Mail(hub.store.run_inbox(id).await?),
            };
            let step = hub.step(&mut machine, input).await?;
            Ok(Some((hub.commit_step(&mut machine, step).await?, machine)))
        };
        context.wait(committed.into_actor(self).map(|stepped, actor, context| match stepped {
            Ok(Some((step, machine))) => actor.go_on(step, machine, context),
            Ok(None) if actor.seat.try_leave() => context.stop(),
            Ok(None) => {}
            Err(error) => actor.give_up(&error, context),
        }));
    }

    /// For a step that is committed.
    fn go_on(&mut self, step: Step, machine: RunMachine, context: &mut Context<Self>) {
        self.set_alarm(step.deadline, context);
        self.script.set(self.script.take().filter(|it| machine.keeps_script(it.call)));
        step.effects.into_iter().for_each(|effect| self.perform(effect, &machine, context));
        let typing = self.typing.take().filter(|_| !machine.is_idle());
        let begin = || Typing::begin(&self.seat.hub, machine.run());
        self.typing = typing.or_else(|| (!machine.is_idle()).then(begin).flatten());
        if machine.is_idle() && self.seat.try_leave() {
            context.stop();
        }
        self.machine = Some(machine);
    }

    fn set_alarm(&mut self, deadline: Option<Time>, context: &mut Context<Self>) {
        self.alarm.take().map(|alarm| context.cancel_future(alarm));
        self.alarm = deadline.map(|at| {
            let ring = |_: &mut Self, context: &mut Context<Self>| {
                context.address().do_send(WorkEnded(Ok(Input::Tick)))
            };
            context.run_later((at - Utc::now()).to_std().unwrap_or_default(), ring)
        });
    }

    fn give_up(&mut self, error: &StoreError, context: &mut Context<Self>) {
        self.seat.give_up(error);
        context.stop();
    }

    fn perform(&mut self, effect: Effect, machine: &RunMachine, context: &mut Context<Self>) {
        let (hub, run) = (self.seat.hub.clone(), machine.run().clone());
        let _span = match &effect {
            Effect::RunTool(call, _) | Effect::RunScript(call) => {
                call_span(run.session(), run.id, call.id)
            }
            _ => run_span(run.session(), run.id),
        }
        .entered();
        match effect {
            Effect::AwaitSlot => {
                let slot = self.slot.clone();
                let admitted = async move {
                    let _ = hub.child_slots.ask(run.session()).await.map(|given| slot.set(given));
                    Ok(Input::Admitted)
                };
                self.begin(admitted, context);
            }
            Effect::CallModel => self.begin(call_model(hub, run, machine.setup().clone()), context),
            Effect::RunTool(call, confinement) => {
                let stop = self.stop_tool.subscribe();
                let ended = async move {
                    let id = call.id;
                    hub.confirm_lease().await?;
                    let result = tool_call::run(&hub.edges, run, call, *confinement, stop).await;
                    Ok(Input::ToolEnded(id, result))
                };
                self.begin(ended, context)
            }
            Effect::RunScript(call) => {
                let (setup, stop, place) =
                    (machine.setup().clone(), self.stop_tool.subscribe(), self.script.clone());
                let stretch = async move {
                    hub.confirm_lease().await?;
                    let (input, waiting) =
                        Stretch { hub, run, setup, call, stop }.go(place.take()).await?;
                    place.set(waiting);
                    Ok(input)
                };
                self.begin(stretch, context)
            }
            Effect::Inquire(inquiry) => {
                self.begin(inquire(hub, run, machine.setup().clone(), inquiry), context)
            }
            Effect::Tend(chore) => {
                let tended = async move {
                    hub.confirm_lease().await?;
                    Ok(Input::Tended(tool_call::tend(&hub.edges, run, *chore).await))
                };
                self.begin(tended, context)
            }
            Effect::Proceed => self.begin(async { Ok(Input::Proceeded) }, context),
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
        self.work = Some(context.spawn(interruptible.in_current_span().into_actor(self)));
    }
}

impl Hub {
    pub(super) async fn step(self: &Arc<Self>, run: &mut RunMachine, input: Input) -> Result<Step> {
        let span = run_span(run.run().session(), run.run().id);
        let step = self.with_env(run.run().authority.audience, |env| run.step(input, env));
        // Abandoned work can end just before it is dropped. Loading the run again is right whatever the cause.
        step.instrument(span).await?.map_err(|why| StoreError::Conflict(why.to_string()))
    }
}

async fn call_model(hub: Arc<Hub>, run: Run, setup: Arc<Setup>) -> Result<Input> {
    // A notice names the file, and the model may read it before the outbox has got to it.
    for child in
        run.notice().into_iter().flat_map(|notice| &notice.children).chain(&run.just_reported)
    {
        hub.ensure_result_file(run.session(), *child).await;
    }
    let settings = hub.edges.settings();
    let setup = setup.with_loaded(&run.course.loaded, &hub.edges.tools(&settings));
    let budgets = &settings.config.bounds.of(run.authority.audience).budgets;
    let asker = Asker { run: &run, setup: &setup, budgets, recent: &hub.recent, now: Utc::now() };
    model_call::call(&hub, &asker, &settings).await
}

async fn inquire(hub: Arc<Hub>, run: Run, setup: Arc<Setup>, inquiry: Inquiry) -> Result<Input> {
    let settings = hub.edges.settings();
    let budgets = &settings.config.bounds.of(run.authority.audience).budgets;
    let asker = Asker { run: &run, setup: &setup, budgets, recent: &hub.recent, now: Utc::now() };
    let found = load::inquire(&*hub.store, &asker, inquiry).await?;
    if let Found::Family(family) = &found
        && let Some(target) = &family.target
    {
        hub.mend_folder(&target.status.run).await;
    }
    Ok(Input::Found(found))
}
