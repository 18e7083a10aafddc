//! Reminders, and the history of jobs.

use uuid::Uuid;

use super::draft::{Draft, ensure};
use super::keys;
use super::reader::Reader;
use super::record::Source;
use crate::domain::{
    Firing, FiringId, FiringUpdate, JobId, PersonId, Reminder, ReminderId, ReminderState, limits,
};
use crate::store::{Page, Result, Window, unless_damaged};

/// Its own inverse. In an index it puts the newest first.
fn reversed(id: Uuid) -> Uuid {
    Uuid::from_u128(!id.as_u128())
}

impl Draft<'_> {
    fn reminder_at(&self, id: ReminderId, revision: u64) -> Result<Option<Reminder>> {
        let stored: Option<Reminder> = self.load_either(&keys::reminder(id))?;
        ensure(
            stored.as_ref().map_or(0, |it| it.revision) == revision,
            "the reminder has changed",
        )?;
        Ok(stored)
    }

    pub fn revise_reminder(&mut self, reminder: &Reminder) -> Result<()> {
        self.reminder_at(reminder.id, reminder.revision.wrapping_sub(1))?;
        self.reminder(reminder)
    }

    pub fn reminder(&mut self, reminder: &Reminder) -> Result<()> {
        let is_live = reminder.state() != ReminderState::Done;
        self.index(&keys::reminders_of(&reminder.creator), reminder.id.0, is_live);
        self.put_twice(keys::reminder(reminder.id), reminder);
        Ok(())
    }

    pub fn forget_reminder(&mut self, id: ReminderId, revision: u64) -> Result<()> {
        if let Some(reminder) = self.reminder_at(id, revision)? {
            self.index(&keys::reminders_of(&reminder.creator), id.0, false);
        }
        self.remove_twice(keys::reminder(id));
        Ok(())
    }

    pub fn firing(&mut self, firing: &Firing) -> Result<()> {
        self.index(&keys::firings_of(&firing.job), reversed(firing.id.0), true);
        self.insert(keys::firing(firing.id), firing, "firing")
    }

    pub fn update(&mut self, id: FiringId, update: FiringUpdate) -> Result<()> {
        let Some(mut firing) = unless_damaged(self.load::<Firing>(&keys::firing(id)))? else {
            return Ok(());
        };
        firing.take(update);
        self.put(keys::firing(id), &firing);
        Ok(())
    }

    pub fn forget_firing(&mut self, id: FiringId) -> Result<()> {
        if let Some(firing) = unless_damaged(self.load::<Firing>(&keys::firing(id)))? {
            self.index(&keys::firings_of(&firing.job), reversed(id.0), false);
        }
        self.remove(keys::payload(id));
        self.remove(keys::firing(id));
        Ok(())
    }
}

impl Reader<'_> {
    pub fn reminder(&self, id: ReminderId) -> Result<Option<Reminder>> {
        self.load_either(&keys::reminder(id))
    }

    pub fn reminders_of(&self, creator: &PersonId) -> Result<Vec<Reminder>> {
        let listed = self.scan(&keys::reminders_of(creator), None, limits::OWN_REMINDERS)?;
        let load =
            |key: &keys::Key| unless_damaged(self.reminder(keys::last_id(key).into())).transpose();
        listed.iter().filter_map(load).collect()
    }

    pub fn firings(&self, job: &JobId, window: Window<FiringId>) -> Result<Page<Firing, FiringId>> {
        let window = Window { after: window.after.map(|id| reversed(id.0)), limit: window.limit };
        let load = |listed| self.load(&keys::firing(reversed(listed).into()));
        let Page { items, next } = self.page_of_ids(&keys::firings_of(job), window, load)?;
        Ok(Page { items, next: next.map(|listed| reversed(listed).into()) })
    }
}
