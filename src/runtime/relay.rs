//! Letters that are read in the very commit that would store them.
//!
//! A reader at rest would only be woken, loaded and stepped, and would then commit again. Taking
//! that step at once gives the state that the two commits would, with one sync. It is only ever a
//! short cut: if the joint commit is refused, the letter is stored like any other.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::run_actor::Bring;
use super::{Hub, load};
use crate::domain::{ActorId, Change, Letter, RunId, RunMail};
use crate::machine::{Input, RunMachine, Step};
use crate::policy::Standing;
use crate::store::{Result, StoreError};

/// In place of a number, for a letter that is not stored.
const IN_HAND: u64 = u64::MAX;

impl Hub {
    /// Commits what may hold the answer to a parked run's request.
    pub(super) async fn commit_answer(self: &Arc<Self>, changes: Vec<Change>) -> Result<()> {
        let reader = changes.iter().find_map(|change| match change {
            Change::MailRun(run, RunMail::Answered { .. }) => Some(*run),
            _ => None,
        });
        let reader = reader.filter(|run| is_short_cut_open(self, ActorId::Run(*run), &changes));
        if let Some((actor, ticket)) = reader.and_then(|run| self.run_actor(run)) {
            let (reply, replied) = oneshot::channel();
            actor.do_send(Bring { changes: changes.clone(), reply, ticket });
            if let Ok(done @ (Ok(()) | Err(StoreError::Unavailable(_)))) = replied.await {
                return done;
            }
        }
        self.commit(changes).await
    }

    /// Steps a run with the letters to it among `step`'s changes, after its `stored` ones.
    pub(super) async fn hand_to_run(
        self: &Arc<Self>,
        machine: &mut RunMachine,
        mut step: Step,
        stored: Vec<Letter<RunMail>>,
    ) -> Result<Step> {
        let id = machine.run().id;
        let in_hand = take_letters(&mut step.changes, |change| match change {
            Change::MailRun(run, mail) if *run == id => Some(mail.clone()),
            _ => None,
        });
        let input = Input::Mail(stored.into_iter().chain(in_hand).collect());
        let Step { changes, effects, deadline } = self.step(machine, input).await?;
        step.changes.extend(changes.into_iter().map(unless_overtaken));
        step.effects.extend(effects);
        Ok(Step { deadline, ..step })
    }

    /// Commits a run's step, and returns it with any further step that the commit came to hold.
    pub(super) async fn commit_step(
        self: &Arc<Self>,
        machine: &mut RunMachine,
        mut step: Step,
    ) -> Result<Step> {
        let session = machine.run().session();
        let has_letter = step
            .changes
            .iter()
            .any(|it| matches!(it, Change::MailSession(to, _) if *to == session));
        if has_letter && is_short_cut_open(self, ActorId::Session(session), &step.changes) {
            let mut ahead = machine.clone();
            match self.commit_with_session(&mut ahead, step.clone()).await {
                Ok(step) => {
                    *machine = ahead;
                    return Ok(step);
                }
                Err(StoreError::Conflict(_) | StoreError::Damaged(_)) => {}
                Err(failure) => return Err(failure),
            }
        }
        self.commit(std::mem::take(&mut step.changes)).await.map(|()| step)
    }

    async fn commit_with_session(
        self: &Arc<Self>,
        machine: &mut RunMachine,
        mut step: Step,
    ) -> Result<Step> {
        let (id, run) = (machine.run().session(), machine.run().id);
        let gone = || StoreError::Conflict("the session is gone".into());
        let mut session = load::session(&*self.store, id).await?.ok_or_else(gone)?;
        let letters = take_letters(&mut step.changes, |change| match change {
            Change::MailSession(to, mail) if *to == id => Some(mail.clone()),
            _ => None,
        });
        let changes = self.with_env(session.audience(), |env| session.read(letters, env)).await?;
        step.changes.extend(changes.into_iter().map(unless_overtaken));
        if step.changes.iter().any(|change| is_letter_to(run, change)) {
            step = self.hand_to_run(machine, step, Vec::new()).await?;
        }
        self.commit(std::mem::take(&mut step.changes)).await.map(|()| step)
    }
}

/// A reader at work is about to commit itself. And no step may be taken before it knows new orders.
fn is_short_cut_open(hub: &Hub, reader: ActorId, changes: &[Change]) -> bool {
    !hub.directory.is_at_work(reader) && !changes.iter().any(Standing::is_changed_by)
}

fn is_letter_to(run: RunId, change: &Change) -> bool {
    matches!(change, Change::MailRun(to, _) if *to == run)
}

fn take_letters<Mail>(
    changes: &mut Vec<Change>,
    mail_in: impl Fn(&Change) -> Option<Mail>,
) -> Vec<Letter<Mail>> {
    let mut letters = Vec::new();
    changes.retain(|change| {
        let letter = mail_in(change).map(|mail| Letter { sequence: IN_HAND, mail: Some(mail) });
        letter.map(|letter| letters.push(letter)).is_none()
    });
    letters
}

/// A letter in hand must not be read ahead of one that is stored.
fn unless_overtaken(change: Change) -> Change {
    match change {
        Change::Consume { inbox, sequence: IN_HAND } => Change::NoMail(inbox),
        other => other,
    }
}
