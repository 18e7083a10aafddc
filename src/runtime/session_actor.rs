//! One actor for each session that has mail or a message to take.

use std::sync::Arc;

use actix::{
    Actor, ActorContext, ActorFutureExt, AsyncContext, Context, Handler, Message, WrapFuture,
};
use tokio::sync::oneshot;
use tracing::Instrument;

use super::directory::{Seat, Ticket, Wake};
use super::logging::session_span;
use super::{Hub, Refusal, load};
use crate::domain::{RunId, SessionId, Slash};
use crate::machine::{Said, SessionMachine};
use crate::store;

/// A person's message. The reply comes after its commit.
pub struct Hear {
    pub said: Said,
    pub reply: oneshot::Sender<Result<RunId, Refusal>>,
    pub ticket: Ticket,
}

impl Message for Hear {
    type Result = ();
}

pub struct SessionActor {
    id: SessionId,
    seat: Seat,
    /// `None` before the first load, during a commit and after one that failed.
    machine: Option<SessionMachine>,
}

impl Actor for SessionActor {
    type Context = Context<Self>;
}

impl SessionActor {
    pub fn new(id: SessionId, seat: Seat) -> Self {
        Self { id, seat, machine: None }
    }

    /// `None` if retention has taken the session.
    fn load(&mut self) -> impl Future<Output = store::Result<Option<SessionMachine>>> + use<> {
        let (hub, id, loaded) = (self.seat.hub.clone(), self.id, self.machine.take());
        async move {
            match loaded {
                None => load::session(&*hub.store, id).await,
                loaded => Ok(loaded),
            }
        }
    }

    fn rest(&mut self, machine: Option<SessionMachine>, context: &mut Context<Self>) {
        self.machine = machine;
        if self.seat.try_leave() {
            context.stop();
        }
    }
}

impl Handler<Wake> for SessionActor {
    type Result = ();

    fn handle(&mut self, Wake(_ticket): Wake, context: &mut Context<Self>) {
        let (hub, machine) = (self.seat.hub.clone(), self.load());
        let read = async move {
            let Some(mut machine) = machine.await? else {
                return Ok(None);
            };
            read_mail(&hub, &mut machine).await?;
            Ok(Some(machine))
        };
        let read = read.instrument(session_span(self.id));
        context.wait(read.into_actor(self).map(|read, actor, context| match read {
            Ok(machine) => actor.rest(machine, context),
            Err(error) => {
                actor.seat.give_up(&error);
                context.stop();
            }
        }));
    }
}

impl Handler<Hear> for SessionActor {
    type Result = ();

    fn handle(&mut self, Hear { said, reply, ticket }: Hear, context: &mut Context<Self>) {
        drop(ticket);
        let (hub, machine) = (self.seat.hub.clone(), self.load());
        let heard = async move {
            hear(&hub, machine.await?.ok_or(Refusal::NotFound("session"))?, said).await
        };
        let heard = heard.instrument(session_span(self.id));
        context.wait(heard.into_actor(self).map(|heard, actor, context| {
            let (machine, outcome) = match heard {
                Ok((machine, run)) => (Some(machine), Ok(run)),
                Err(refusal) => (None, Err(refusal)),
            };
            let _ = reply.send(outcome);
            actor.rest(machine, context);
        }));
    }
}

async fn read_mail(hub: &Arc<Hub>, machine: &mut SessionMachine) -> store::Result<()> {
    let letters = hub.store.session_inbox(machine.session().id).await?;
    hub.commit(hub.with_env(machine.audience(), |env| machine.read(letters, env)).await?).await
}

async fn hear(
    hub: &Arc<Hub>,
    mut machine: SessionMachine,
    mut said: Said,
) -> Result<(SessionMachine, RunId), Refusal> {
    if let Some(successor) = machine.session().successor {
        return Err(Refusal::Closed(successor));
    }
    hub.edges.settings().config.secrets.withhold(&mut said.text);
    let audience = machine.audience();
    let command = match Slash::unknown(&said.text) {
        Some(_) => hub.with_env(audience, |env| machine.command_in(&said, env)).await?,
        None => Slash::parse(&said.text),
    };
    let (run, changes) = match command {
        None => hub.with_env(audience, |env| machine.hear(said, env)).await??,
        Some(command) => {
            // Or it could miss the end of a turn, or a notice, that the person has seen already.
            read_mail(hub, &mut machine).await?;
            let facts = load::facts(&*hub.store, &mut machine, &command).await?;
            hub.with_env(audience, |env| machine.obey(&said, command, &facts, env)).await??
        }
    };
    hub.commit(changes).await?;
    Ok((machine, run))
}
