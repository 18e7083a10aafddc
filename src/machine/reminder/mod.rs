//! A reminder's life. Its record says what is due, and a mark only says when to look, so an
//! occurrence is claimed by the revision of that record.

mod tick;

use std::mem;

pub use self::tick::Look;
use super::{Env, command};
use crate::domain::{
    Audience, AuditRecord, Birthplace, Change, Fact, Late, Mark, Marked, NewReminder, PersonId,
    Reminder, ReminderAction, ReminderState, Rhythm, Schedule, Time, limits,
};

/// Who makes a reminder, and where.
pub struct Creator {
    pub person: PersonId,
    pub audience: Audience,
    pub place: Option<Birthplace>,
    /// How many of theirs count against [`limits::OWN_REMINDERS`].
    pub owned: usize,
}

pub struct ReminderMachine {
    reminder: Reminder,
    stored: Reminder,
    changes: Vec<Change>,
}

impl ReminderMachine {
    pub fn load(reminder: Reminder) -> Self {
        Self { stored: reminder.clone(), reminder, changes: Vec::new() }
    }

    pub fn reminder(&self) -> &Reminder {
        &self.reminder
    }

    pub fn create(
        new: NewReminder,
        by: Creator,
        env: &Env,
    ) -> Result<(Reminder, Vec<Change>), String> {
        let schedule = schedule(&new, env)?;
        let next = schedule.after(env.now).ok_or_else(|| {
            let now = schedule.zone.show(env.now);
            format!("`{schedule}` is never due before it expires, or is past; it is now {now}")
        })?;
        let audience = new.audience.unwrap_or(by.audience);
        check(&new, &by, audience, env)?;
        let written = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
        let mut machine = Self::load(Reminder {
            id: env.ids.next(),
            revision: 0,
            name: written(new.name),
            prompt: new.prompt,
            schedule,
            creator: by.person,
            audience,
            created_at: env.now,
            made_in: by.place,
            in_session: new.in_session == Some(true),
            deliver: new.deliver.unwrap_or_default(),
            check: written(new.check),
            late: new.late.unwrap_or(Late::Run),
            timeout: new.timeout,
            budget: new.budget,
            next: Some(next),
            alarm: None,
            paused: None,
            last: None,
            is_running: false,
            failures: 0,
            is_held: false,
            restored_at: None,
            in_tour: env.touring,
        });
        let Reminder { id, creator, prompt, check, deliver, schedule, .. } =
            machine.reminder.clone();
        let schedule = format!("{schedule} ({})", schedule.zone);
        let fact = Fact::ReminderCreated {
            reminder: id,
            person: creator,
            schedule,
            prompt,
            check,
            deliver,
        };
        machine.audit(fact, env.now);
        let changes = machine.save();
        Ok((machine.reminder, changes))
    }

    /// What is so already changes nothing.
    pub fn act(&mut self, action: ReminderAction, by: &PersonId, env: &Env) -> Vec<Change> {
        let (reminder, state) = (self.reminder.id, self.reminder.state());
        match (action, state) {
            (ReminderAction::Delete, _) => {}
            (ReminderAction::Pause, ReminderState::Active | ReminderState::Held) => {
                (self.reminder.paused, self.reminder.is_held) =
                    (Some(format!("paused by {by}")), false);
            }
            (ReminderAction::Resume, ReminderState::Paused) => self.resume(env.now),
            _ => return Vec::new(),
        }
        let person = Some(by.clone());
        self.audit(Fact::ReminderChanged { reminder, action, person, why: None }, env.now);
        if action != ReminderAction::Delete {
            return self.save();
        }
        let job = Some(self.reminder.job());
        let own = env.standing.grants().filter(|grant| grant.job == job);
        self.changes.extend(own.flat_map(|grant| command::revoke_grant(grant, by, env.now)));
        self.changes.extend(self.reminder.alarm.map(|at| Change::Unmark(self.mark(at))));
        self.changes
            .push(Change::ForgetReminder { id: reminder, revision: self.reminder.revision });
        mem::take(&mut self.changes)
    }

    /// One that fires once is still owed. Any other goes on from now.
    fn resume(&mut self, now: Time) {
        let reminder = &mut self.reminder;
        (reminder.paused, reminder.failures) = (None, 0);
        if !matches!(reminder.schedule.rhythm, Rhythm::Once(_)) {
            let from =
                |next: Time| if next > now { Some(next) } else { reminder.schedule.after(now) };
            reminder.next = reminder.next.and_then(from);
        }
    }

    fn audit(&mut self, fact: Fact, now: Time) {
        self.changes.push(Change::Audit(AuditRecord {
            session: self.reminder.made_in.as_ref().map(|place| place.session),
            requester: Some(self.reminder.creator.clone()),
            ..AuditRecord::outside_runs(now, Some(self.reminder.audience), fact)
        }));
    }

    fn mark(&self, since: Time) -> Mark {
        Mark { since, subject: Marked::Reminder(self.reminder.id) }
    }

    /// Keeps exactly one mark for the schedule, and none while it is paused or held.
    fn save(&mut self) -> Vec<Change> {
        let wanted = self.reminder.upcoming().filter(|_| !self.reminder.is_held);
        let old = mem::replace(&mut self.reminder.alarm, wanted);
        if old != wanted {
            self.changes.extend(old.map(|at| Change::Unmark(self.mark(at))));
            self.changes.extend(wanted.map(|at| Change::Mark(self.mark(at))));
        }
        if self.reminder != self.stored {
            self.reminder.revision += 1;
            self.stored = self.reminder.clone();
            self.changes.push(Change::Reminder(Box::new(self.reminder.clone())));
        }
        mem::take(&mut self.changes)
    }
}

fn schedule(new: &NewReminder, env: &Env) -> Result<Schedule, String> {
    let zone = new.zone.unwrap_or(env.jobs.zone);
    let mut schedule = Schedule::parse(&new.schedule, zone, env.now)?;
    schedule.expires_at = new.expires.as_ref().map(|it| zone.deadline(it, env.now)).transpose()?;
    let least = env.jobs.min_interval;
    match schedule.period().filter(|period| *period < least) {
        Some(period) => Err(format!(
            "it would fire every {period}, and the least is {least} (`min_interval` under [reminders])"
        )),
        None => Ok(schedule),
    }
}

fn check(new: &NewReminder, by: &Creator, audience: Audience, env: &Env) -> Result<(), String> {
    let length = |text: &Option<String>| text.as_ref().map_or(0, String::len);
    let counts_money = new.budget.and_then(|it| it.into_budget(None).cost).is_some();
    let problem = if new.prompt.trim().is_empty() || new.prompt.len() > limits::JOB_PROMPT {
        format!("`prompt` must have 1 to {} bytes", limits::JOB_PROMPT)
    } else if length(&new.check) > limits::JOB_PROMPT {
        format!("`check` has at most {} bytes", limits::JOB_PROMPT)
    } else if length(&new.name) > limits::LABEL {
        format!("`name` has at most {} bytes", limits::LABEL)
    } else if new.timeout.is_some_and(|span| span.0.is_zero()) {
        "`timeout` cannot be 0".to_owned()
    } else if !by.audience.includes(audience) {
        format!("a {} session cannot make a {audience} reminder", by.audience)
    } else if new.in_session == Some(true) && (by.place.is_none() || audience != by.audience) {
        "`in_session` needs a session, and that session's audience".to_owned()
    } else if let Some(model) = env.delegation.unpriced.as_ref().filter(|_| counts_money) {
        format!("a `cost` needs the price of every model, and there is none for {model}")
    } else if by.owned >= limits::OWN_REMINDERS {
        format!("{} has {} reminders already; delete one first", by.person, limits::OWN_REMINDERS)
    } else {
        return Ok(());
    };
    Err(problem)
}
