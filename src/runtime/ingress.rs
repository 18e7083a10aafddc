//! What people ask of the service. Each call returns only after its commit.

use std::sync::Arc;

use chrono::Utc;
use tokio::sync::oneshot;
use uuid::Uuid;

use super::session_actor::Hear;
use super::{Hub, load};
use crate::domain::{Approval, ApprovalId, Change, Claim, Person, Run, RunId, SessionId, Slash};
use crate::machine::{self, AnswerRefusal, Env, NewAnswer, NewSession, QueueFull, Said};
use crate::store::StoreError;

/// A conflict means that a rival has won, and only the voters of a quorum can win in turn.
const TRIES: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("there is no such {0}")]
    NotFound(&'static str),
    #[error(transparent)]
    Answer(#[from] AnswerRefusal),
    #[error("this cannot be granted: {0}")]
    NotGrantable(String),
    #[error("{0}")]
    BadReminder(String),
    #[error("it cannot fire: {0}")]
    CannotFire(String),
    #[error("this route starts at most {rate} runs a minute")]
    TooFast { rate: usize, pause: std::time::Duration },
    #[error("the run has ended already")]
    RunEnded,
    #[error("this session was closed with /new, and the conversation goes on in session {0}")]
    Closed(SessionId),
    #[error(transparent)]
    QueueFull(#[from] QueueFull),
    #[error("this Idempotency-Key was used for another request")]
    KeyReused,
    #[error("the service is overloaded: {0}. Try again shortly")]
    Overloaded(&'static str),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Which count a request is held against.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Door {
    Intake,
    Control,
}

impl Door {
    /// A command must not wait behind the work that it controls.
    pub(super) fn for_message(text: &str) -> Self {
        if Slash::parse(text).is_some() { Self::Control } else { Self::Intake }
    }
}

impl Hub {
    /// For an admin, or whoever wrote it.
    pub async fn forget_note(
        self: Arc<Self>,
        id: crate::domain::NoteId,
        by: Person,
        claim: Option<Claim>,
    ) -> Result<(), Refusal> {
        let attempt = async move |hub: &Arc<Self>| {
            hub.store
                .note(id)
                .await?
                .filter(|note| by.may_see(&note.by))
                .ok_or(Refusal::NotFound("note"))?;
            let forgotten = machine::forget_note(id, &by.id, Utc::now());
            hub.commit(forgotten.into_iter().chain(receipt(claim, id.0)).collect()).await?;
            Ok(id.0)
        };
        self.once(Door::Control, claim, attempt).await.map(drop)
    }

    pub async fn create_session(
        self: Arc<Self>,
        new: NewSession,
        claim: Option<Claim>,
    ) -> Result<SessionId, Refusal> {
        self.once(Door::Intake, claim, async move |hub| {
            Ok(hub.new_session(new.clone(), claim).await?.0)
        })
        .await
        .map(SessionId)
    }

    pub async fn say(self: Arc<Self>, session: SessionId, said: Said) -> Result<RunId, Refusal> {
        self.once(Door::for_message(&said.text), said.claim, async move |hub| {
            Ok(hub.tell_session(session, said.clone()).await?.0)
        })
        .await
        .map(RunId)
    }

    pub async fn answer(
        self: Arc<Self>,
        id: ApprovalId,
        by: Person,
        verdict: NewAnswer,
        whole_park: bool,
        claim: Option<Claim>,
    ) -> Result<(), Refusal> {
        let attempt = async move |hub: &Arc<Self>| {
            let approval = hub.store.approval(id).await?.ok_or(Refusal::NotFound("approval"))?;
            let others = match whole_park {
                true => load::rest_of_park(&*hub.store, &approval).await?,
                false => Vec::new(),
            };
            let answer = |env: &Env| machine::answer(&approval, &others, &by, &verdict, env);
            let (outcome, mut changes) = hub.with_env(approval.authority.audience, answer).await?;
            changes.extend(receipt(claim.filter(|_| outcome.is_ok()), id.0));
            hub.commit_answer(changes).await?;
            Ok(outcome.map(|_| id.0)?)
        };
        self.once(Door::Control, claim, attempt).await.map(drop)
    }

    /// A request with the terms by which an answer to it would be judged now.
    pub async fn with_terms_in_force(
        self: &Arc<Self>,
        approval: Approval,
    ) -> Result<Approval, Refusal> {
        let terms = |env: &Env| machine::terms_in_force(&approval, env);
        let terms = self.with_env(approval.authority.audience, terms).await?;
        Ok(Approval { terms, ..approval })
    }

    pub async fn cancel(
        self: Arc<Self>,
        id: RunId,
        by: Person,
        claim: Option<Claim>,
    ) -> Result<(), Refusal> {
        let attempt = async move |hub: &Arc<Self>| {
            let status = hub
                .store
                .run(id)
                .await?
                .filter(|status| by.may_see(&status.run.authority.requester));
            let run = status.ok_or(Refusal::NotFound("run"))?.run;
            let cancel = |run: &Run| machine::cancel(run, &by.id, Utc::now());
            let mut changes = match cancel(&run) {
                Some(changes) => changes,
                None => {
                    let children = hub.store.live_children(run.session()).await?;
                    let own = children.iter().filter(|child| child.run.parent() == Some(id));
                    own.filter_map(|child| cancel(&child.run))
                        .reduce(|all, more| [all, more].concat())
                        .ok_or(Refusal::RunEnded)?
                }
            };
            changes.extend(receipt(claim, id.0));
            hub.commit(changes).await?;
            Ok(id.0)
        };
        self.once(Door::Control, claim, attempt).await.map(drop)
    }

    pub(super) async fn new_session(
        self: &Arc<Self>,
        new: NewSession,
        claim: Option<Claim>,
    ) -> Result<SessionId, Refusal> {
        let id = SessionId(Uuid::now_v7());
        let created = new.into_changes(id, Utc::now());
        self.commit(created.into_iter().chain(receipt(claim, id.0)).collect()).await?;
        Ok(id)
    }

    pub(super) fn require_room(&self) -> Result<(), Refusal> {
        let has_room = self.directory.active_runs() < self.edges.settings().config.max_active_runs;
        let full = Refusal::Overloaded("as many runs are at work as `max_active_runs` allows");
        has_room.then_some(()).ok_or(full)
    }

    pub(super) async fn tell_session(
        self: &Arc<Self>,
        session: SessionId,
        said: Said,
    ) -> Result<RunId, Refusal> {
        if Door::for_message(&said.text) == Door::Intake {
            self.require_room()?;
        }
        let gone = || StoreError::Unavailable("the session is being loaded again".into());
        let (actor, ticket) = self.session_actor(session).ok_or_else(gone)?;
        let (reply, replied) = oneshot::channel();
        actor.send(Hear { said, reply, ticket }).await.map_err(|_| gone())?;
        replied.await.map_err(|_| gone())?
    }

    /// Carries out a request at most once for its claim, and tries again when a rival commit
    /// got in first. It runs as a task of its own, since a client that hangs up drops the caller.
    pub(super) async fn once(
        self: Arc<Self>,
        door: Door,
        claim: Option<Claim>,
        attempt: impl AsyncFn(&Arc<Self>) -> Result<Uuid, Refusal> + 'static,
    ) -> Result<Uuid, Refusal> {
        let places = match door {
            Door::Intake => &self.intake,
            Door::Control => &self.control,
        };
        let place = places
            .clone()
            .try_acquire_owned()
            .map_err(|_| Refusal::Overloaded("too many requests are in hand"))?;
        let task = actix::spawn(async move {
            let _place = place;
            if let Some(subject) = self.done_before(claim).await? {
                return Ok(subject);
            }
            let mut tries = 1;
            loop {
                let refusal = match attempt(&self).await {
                    Ok(subject) => return Ok(subject),
                    Err(refusal) => refusal,
                };
                // The rival may have been this very request, sent twice.
                if let Some(subject) = self.done_before(claim).await? {
                    return Ok(subject);
                }
                if tries == TRIES || !matches!(refusal, Refusal::Store(StoreError::Conflict(_))) {
                    return Err(refusal);
                }
                tries += 1;
            }
        });
        task.await.map_err(|error| StoreError::Unavailable(error.to_string()))?
    }

    async fn done_before(&self, claim: Option<Claim>) -> Result<Option<Uuid>, Refusal> {
        let Some(claim) = claim else {
            return Ok(None);
        };
        match self.store.receipt(claim.key).await? {
            Some(receipt) if receipt.claim != claim => Err(Refusal::KeyReused),
            receipt => Ok(receipt.map(|receipt| receipt.subject)),
        }
    }
}

pub(super) fn receipt(claim: Option<Claim>, subject: Uuid) -> impl Iterator<Item = Change> {
    claim.into_iter().flat_map(move |claim| claim.receipt(subject, Utc::now()))
}
