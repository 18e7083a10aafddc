//! Keeps at most one actor for each session and run, and only while it has work.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use actix::{Actor, Addr, ArbiterHandle, Message};

use super::Hub;
use super::run_actor::RunActor;
use super::session_actor::SessionActor;
use crate::domain::{ActorId, RunId, SessionId};
use crate::store::StoreError;

const AFTER_CONFLICT: Duration = Duration::from_millis(10);
const AFTER_PANIC: Duration = Duration::from_secs(1);

/// "Look at your inbox."
pub struct Wake(pub Ticket);

impl Message for Wake {
    type Result = ();
}

/// Travels with each message. While one exists its actor cannot leave, so no message
/// is sent to an actor that will never read it.
#[derive(Clone, Default)]
pub struct Ticket(Arc<()>);

#[derive(Clone)]
enum Mailbox {
    Session(Addr<SessionActor>),
    Run(Addr<RunActor>),
}

pub struct Directory {
    live: Mutex<HashMap<ActorId, (Mailbox, Ticket)>>,
    arbiters: Arc<[ArbiterHandle]>,
    started: AtomicUsize,
    /// Each run's seat holds a clone.
    run_seats: Arc<()>,
}

impl Directory {
    pub fn new(arbiters: Arc<[ArbiterHandle]>) -> Self {
        Self {
            live: Mutex::default(),
            arbiters,
            started: AtomicUsize::new(0),
            run_seats: Arc::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.lock().is_empty()
    }

    pub fn is_at_work(&self, actor: ActorId) -> bool {
        self.lock().contains_key(&actor)
    }

    pub fn active_runs(&self) -> usize {
        Arc::strong_count(&self.run_seats) - 1
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<ActorId, (Mailbox, Ticket)>> {
        self.live.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn next_arbiter(&self) -> ArbiterHandle {
        let turn = self.started.fetch_add(1, Ordering::Relaxed).checked_rem(self.arbiters.len());
        turn.and_then(|turn| self.arbiters.get(turn))
            .cloned()
            .unwrap_or_else(actix::Arbiter::current)
    }
}

impl Hub {
    pub(super) fn wake(self: &Arc<Self>, actor: ActorId) {
        // Unbounded, but there is at most one for each commit.
        match self.mailbox(actor) {
            (Mailbox::Session(session), ticket) => session.do_send(Wake(ticket)),
            (Mailbox::Run(run), ticket) => run.do_send(Wake(ticket)),
        }
    }

    pub(super) fn session_actor(
        self: &Arc<Self>,
        id: SessionId,
    ) -> Option<(Addr<SessionActor>, Ticket)> {
        match self.mailbox(ActorId::Session(id)) {
            (Mailbox::Session(session), ticket) => Some((session, ticket)),
            (Mailbox::Run(_), _) => None,
        }
    }

    pub(super) fn run_actor(self: &Arc<Self>, id: RunId) -> Option<(Addr<RunActor>, Ticket)> {
        match self.mailbox(ActorId::Run(id)) {
            (Mailbox::Run(run), ticket) => Some((run, ticket)),
            (Mailbox::Session(_), _) => None,
        }
    }

    fn mailbox(self: &Arc<Self>, actor: ActorId) -> (Mailbox, Ticket) {
        let start = || {
            let arbiter = self.directory.next_arbiter();
            let seat = Seat {
                hub: self.clone(),
                actor,
                arbiter: arbiter.clone(),
                reload_after: Some(AFTER_PANIC),
                _counted: matches!(actor, ActorId::Run(_))
                    .then(|| self.directory.run_seats.clone()),
            };
            let mailbox = match actor {
                ActorId::Session(id) => {
                    Mailbox::Session(SessionActor::start_in_arbiter(&arbiter, move |_| {
                        SessionActor::new(id, seat)
                    }))
                }
                ActorId::Run(id) => Mailbox::Run(RunActor::start_in_arbiter(&arbiter, move |_| {
                    RunActor::new(id, seat)
                })),
            };
            (mailbox, Ticket::default())
        };
        self.directory.lock().entry(actor).or_insert_with(start).clone()
    }
}

/// An actor's place in the directory. actix does not catch panics, so an actor that
/// goes without giving up its seat is noticed here and loaded again.
pub struct Seat {
    pub hub: Arc<Hub>,
    actor: ActorId,
    arbiter: ArbiterHandle,
    reload_after: Option<Duration>,
    _counted: Option<Arc<()>>,
}

impl Seat {
    /// False if a message is on its way.
    pub fn try_leave(&mut self) -> bool {
        let mut live = self.hub.directory.lock();
        if live.get(&self.actor).is_some_and(|(_, ticket)| Arc::strong_count(&ticket.0) > 1) {
            return false;
        }
        live.remove(&self.actor);
        self.reload_after = None;
        true
    }

    /// The actor must stop after this.
    pub fn give_up(&mut self, error: &StoreError) {
        self.reload_after = match error {
            StoreError::Conflict(_) => Some(AFTER_CONFLICT),
            // Loading it again would find the same. A reopened store wakes it anew.
            StoreError::Damaged(_) | StoreError::Unavailable(_) => None,
        };
        if let StoreError::Damaged(_) = error {
            tracing::error!(actor = ?self.actor, "{error}");
        }
        if self.reload_after.is_none() {
            self.hub.directory.lock().remove(&self.actor);
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let Some(pause) = self.reload_after else {
            return;
        };
        let (hub, actor) = (self.hub.clone(), self.actor);
        self.arbiter.spawn(async move {
            tokio::time::sleep(pause).await;
            hub.directory.lock().remove(&actor);
            hub.wake(actor);
        });
    }
}
