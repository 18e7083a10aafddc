//! Fires reminders, and takes what people ask of them. One task serves all, from an index by
//! time, so a reminder costs nothing until it is due.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use futures_util::future::join_all;

use super::ingress::{Door, receipt};
use super::{Hub, Refusal, load};
use crate::domain::{
    ActorId, Audience, Birthplace, Change, Claim, Firing, FiringId, FiringStatus, Mark, MarkKind,
    Marked, NewReminder, Person, PersonId, Recipient, Reminder, ReminderAction, ReminderId, RunId,
    Session, SessionId, Time, limits,
};
use crate::machine::{Creator, Env, Look, ReminderMachine};
use crate::store::{self, StoreError, Window};

/// How often a full house looks for a run that has ended or parked.
const FULL_PAUSE: Duration = Duration::from_millis(20);

fn begun(changes: &[Change]) -> Option<&Firing> {
    changes.iter().find_map(|change| match change {
        Change::Firing(firing) if firing.run.is_some() => Some(&**firing),
        _ => None,
    })
}

/// Why the service pauses a reminder. Its owner may have nowhere to be told.
fn halts(change: &Change) -> bool {
    matches!(change, Change::Firing(it) if it.status == FiringStatus::Paused && it.note.is_some())
}

impl Hub {
    /// Runs until the service stops or its store fails. What is due waits on disk for its turn, so
    /// a burst leaves room for people.
    pub(super) async fn fire_reminders(self: Arc<Self>) -> store::Result<()> {
        let (up_since, mut at_work) = (self.up_since().await?, Vec::new());
        loop {
            at_work.retain(|run| self.directory.is_at_work(ActorId::Run(*run)));
            let room =
                self.edges.settings().config.jobs.max_concurrent.saturating_sub(at_work.len());
            if room == 0 {
                tokio::time::sleep(FULL_PAUSE).await;
                continue;
            }
            let due = self.due_marks(MarkKind::Reminder, room, &self.new_reminders).await?;
            if !self.is_serving() {
                return Ok(());
            }
            for ticked in join_all(due.into_iter().map(|mark| self.tick(mark, up_since))).await {
                match ticked {
                    // Its mark is still there.
                    Err(StoreError::Conflict(_)) => {}
                    ticked => at_work.extend(ticked?),
                }
            }
        }
    }

    /// A held reminder has no mark, so nothing else would see that the config has lifted the hold.
    pub(super) async fn release_reminders(self: &Arc<Self>) -> store::Result<()> {
        let mut window = Window { after: None, limit: limits::PAGE_ITEMS };
        loop {
            let page = self.store.reminders(window).await?;
            let held = page.items.iter().filter(|it| it.is_held).map(|it| Marked::Reminder(it.id));
            let wake = |subject| Change::Mark(Mark { since: Utc::now(), subject });
            self.commit(held.map(wake).collect()).await?;
            window.after = page.next;
            if window.after.is_none() {
                return Ok(());
            }
        }
    }

    async fn tick(self: &Arc<Self>, mark: Mark, up_since: Time) -> store::Result<Option<RunId>> {
        let Marked::Reminder(id) = mark.subject else {
            return self.commit(vec![Change::Unmark(mark)]).await.map(|()| None);
        };
        let attempt = async {
            let changes = match self.store.reminder(id).await? {
                None => vec![Change::Unmark(mark)],
                Some(reminder) => {
                    let (audience, look) = (reminder.audience, self.look(&reminder).await?);
                    let tick =
                        |env: &Env| ReminderMachine::load(reminder).tick(mark, look, up_since, env);
                    self.with_env(audience, tick).await?
                }
            };
            let run = begun(&changes).and_then(|firing| firing.run);
            let is_halted = changes.iter().any(halts);
            self.commit(changes).await?;
            // Not why: that can quote a check's output or a provider's reply.
            if is_halted {
                tracing::warn!(reminder = %id, "it is paused; its history says why");
            }
            Ok(run)
        };
        match attempt.await {
            Err(damage @ StoreError::Damaged(_)) => {
                tracing::error!(reminder = %id, "it will not fire again: {damage}");
                self.commit(vec![Change::Unmark(mark)]).await.map(|()| None)
            }
            ticked => ticked,
        }
    }

    async fn look(&self, reminder: &Reminder) -> store::Result<Look> {
        let barred = self.edges.settings().bars(reminder);
        Ok(Look { barred, ..load::look(&*self.store, reminder).await? })
    }

    pub async fn create_reminder(
        self: Arc<Self>,
        mut new: NewReminder,
        by: Person,
        claim: Option<Claim>,
    ) -> Result<ReminderId, Refusal> {
        let settings = self.edges.settings();
        let texts = [&mut new.prompt].into_iter().chain(&mut new.name).chain(&mut new.check);
        texts.for_each(|text| settings.config.secrets.withhold(text));
        let attempt = async move |hub: &Arc<Self>| {
            let (mut new, mut place, mut audience) = (new.clone(), None, Audience::Personal);
            if let Some(id) = new.session {
                let Session { id, address, agent, audience: own, .. } =
                    hub.visible_session(id, &by).await?;
                let made_in = place.insert(Birthplace { session: id, address, agent });
                new.deliver.get_or_insert_with(|| made_in.recipient());
                audience = own;
            }
            hub.check_recipient(
                &new.deliver.clone().unwrap_or_default(),
                new.audience.unwrap_or(audience),
                &by,
            )
            .await?;
            let owned = match by.is_admin() {
                true => 0,
                false => hub.store.reminders_of(&by.id).await?.len(),
            };
            let creator = Creator { person: by.id.clone(), audience, place, owned };
            let created = hub.with_env(audience, |env| ReminderMachine::create(new, creator, env));
            let (reminder, mut changes) = created.await?.map_err(Refusal::BadReminder)?;
            if let Some(why) = hub.edges.settings().bars(&reminder) {
                return Err(Refusal::BadReminder(format!("it would never fire, since {why}")));
            }
            changes.extend(receipt(claim, reminder.id.0));
            hub.commit(changes).await?;
            Ok(reminder.id.0)
        };
        self.once(Door::Intake, claim, attempt).await.map(ReminderId)
    }

    async fn visible_session(&self, id: SessionId, by: &Person) -> Result<Session, Refusal> {
        let session = self.store.session(id).await?.filter(|session| by.may_see(&session.creator));
        session.ok_or(Refusal::NotFound("session"))
    }

    /// Nobody posts through a reminder where they could not talk.
    async fn check_recipient(
        &self,
        to: &Recipient,
        audience: Audience,
        by: &Person,
    ) -> Result<(), Refusal> {
        let settings = self.edges.settings();
        settings.config.jobs.check_recipient(to, audience).map_err(Refusal::BadReminder)?;
        let user = to.address().and_then(|at| Some((&at.platform, at.direct_user()?)));
        let is_own = user.is_some_and(|(platform, user)| by.goes_by(&format!("{platform}:{user}")));
        let is_name =
            |name: &str| settings.config.people.roster().find(&PersonId(name.into())).is_some();
        if let Some((_, name)) = user.filter(|(_, user)| !user.contains(':') && is_name(user)) {
            return Err(Refusal::BadReminder(format!(
                "write the user id of {name} after the @, as under [people]"
            )));
        }
        match to {
            Recipient::Session(id) => self.visible_session(*id, by).await.map(drop),
            Recipient::Chat(address)
                if !by.is_admin() && !is_own && settings.audience_at(address, by).is_none() =>
            {
                Err(Refusal::BadReminder(format!(
                    "{to} is neither a channel where you may talk nor your own direct messages"
                )))
            }
            _ => Ok(()),
        }
    }

    pub async fn visible_reminder(&self, id: ReminderId, by: &Person) -> Result<Reminder, Refusal> {
        let reminder = self.store.reminder(id).await?.filter(|it| by.may_see(&it.creator));
        reminder.ok_or(Refusal::NotFound("reminder"))
    }

    pub async fn change_reminder(
        self: Arc<Self>,
        id: ReminderId,
        action: ReminderAction,
        by: Person,
        claim: Option<Claim>,
    ) -> Result<(), Refusal> {
        let attempt = async move |hub: &Arc<Self>| {
            let reminder = hub.visible_reminder(id, &by).await?;
            if let Some(why) =
                hub.edges.settings().bars(&reminder).filter(|_| action == ReminderAction::Resume)
            {
                return Err(Refusal::CannotFire(why));
            }
            let audience = reminder.audience;
            let acted = hub
                .with_env(audience, |env| ReminderMachine::load(reminder).act(action, &by.id, env));
            hub.commit(acted.await?.into_iter().chain(receipt(claim, id.0)).collect()).await?;
            Ok(id.0)
        };
        self.once(Door::Control, claim, attempt).await.map(drop)
    }

    pub async fn run_reminder(
        self: Arc<Self>,
        id: ReminderId,
        by: Person,
        claim: Option<Claim>,
    ) -> Result<FiringId, Refusal> {
        let attempt = async move |hub: &Arc<Self>| {
            let reminder = hub.visible_reminder(id, &by).await?;
            hub.require_room()?;
            let (audience, look) = (reminder.audience, hub.look(&reminder).await?);
            let fired = hub.with_env(audience, |env| {
                ReminderMachine::load(reminder).run_now(&by.id, look, env)
            });
            let mut changes = fired.await?.map_err(Refusal::CannotFire)?;
            let firing = begun(&changes).ok_or(Refusal::NotFound("firing"))?.id;
            changes.extend(receipt(claim, firing.0));
            hub.commit(changes).await?;
            Ok(firing.0)
        };
        self.once(Door::Intake, claim, attempt).await.map(FiringId)
    }
}
