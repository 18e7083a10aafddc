//! What becomes of the occurrences that are due.

use std::mem;

use super::ReminderMachine;
use crate::domain::{
    ApprovalId, Change, Delivery, Fact, Firing, FiringStatus, Late, Mark, Missed, Parcel, PersonId,
    Recipient, ReminderAction, Span, Time, limits,
};
use crate::machine::{Assignment, Env, NewSession, Occasion, QueueFull, SessionMachine};

/// What must be read before a reminder can fire.
#[derive(Default)]
pub struct Look {
    /// Its latest firing, while its end is yet to be counted.
    pub last: Option<Firing>,
    /// The session in which it runs, if that is no fresh one and is still there.
    pub home: Option<SessionMachine>,
    /// An open request of a child of that session.
    pub asking: Option<ApprovalId>,
    /// How its creator has lost access.
    pub barred: Option<String>,
}

impl ReminderMachine {
    /// For a mark that has come due, in a service that has run since `up_since`.
    pub fn tick(&mut self, mark: Mark, look: Look, up_since: Time, env: &Env) -> Vec<Change> {
        self.changes.push(Change::Unmark(mark));
        self.reminder.alarm.take_if(|alarm| *alarm == mark.since);
        self.count_end(look.last.as_ref(), env);
        match self.reminder.upcoming().filter(|due| *due <= env.now) {
            Some(due) => self.meet(due, look, up_since, env),
            // The clock may have been set back during a hold, and nothing else would wake it again.
            None => self.reminder.is_held = false,
        }
        self.save()
    }

    /// Fires it whatever its schedule and its state, which stay as they are.
    pub fn run_now(&mut self, by: &PersonId, look: Look, env: &Env) -> Result<Vec<Change>, String> {
        look.barred.map_or(Ok(()), Err)?;
        self.count_end(look.last.as_ref(), env);
        if self.reminder.is_running {
            return Err("its last run has not ended".into());
        }
        let firing = Firing { by: Some(by.clone()), ..self.firing(FiringStatus::Started, env) };
        self.fire(firing, look.home, env).map_err(|full| full.to_string())?;
        Ok(self.save())
    }

    fn meet(&mut self, first: Time, look: Look, up_since: Time, env: &Env) {
        if let Some(why) = look.barred {
            return self.halt(why, Recipient::Nobody, env);
        }
        let reminder = &mut self.reminder;
        let holds = !reminder.is_running && !env.delegation.spawn_while_asking;
        if let Some(approval) = look.asking.filter(|_| holds) {
            reminder.is_held = true;
            return self.changes.push(Change::Hold(approval, reminder.id));
        }
        let Missed { latest, earlier } = reminder.schedule.backlog(first, env.now);
        reminder.next = reminder.schedule.after(env.now);
        let was_held = mem::take(&mut reminder.is_held);
        let is_stale = Span(limits::LATENESS).after(latest).is_some_and(|end| end < env.now);
        let is_late = !was_held && (latest < up_since || is_stale);
        let skips_late = is_late && reminder.late == Late::Skip;
        let cause = match was_held {
            true => "held while a child's request was open",
            false => "the service was down or busy",
        };
        let no_run = if reminder.restored_at.take().is_some_and(|at| latest <= at) {
            Some((FiringStatus::Skipped, "it may have fired after the backup was taken"))
        } else if reminder.is_running {
            Some((FiringStatus::Overlapped, "the run before it had not ended"))
        } else {
            skips_late.then_some((FiringStatus::Skipped, cause))
        };
        if let Some((status, why)) = no_run {
            return self.pass_over(status, first, earlier + 1, why, env);
        }
        if earlier > 0 {
            self.pass_over(FiringStatus::Skipped, first, earlier, cause, env);
        }
        let note = (is_late || was_held).then(|| format!("late: {cause}"));
        let firing = Firing { due: Some(latest), note, ..self.firing(FiringStatus::Started, env) };
        if let Err(QueueFull) = self.fire(firing, look.home, env) {
            self.pass_over(FiringStatus::Skipped, latest, 1, "its session's queue was full", env);
        }
    }

    fn count_end(&mut self, last: Option<&Firing>, env: &Env) {
        let status = last.map(|firing| firing.status);
        if status == Some(FiringStatus::Started) || !mem::take(&mut self.reminder.is_running) {
            return;
        }
        let has_failed = matches!(status, Some(FiringStatus::Failed | FiringStatus::Partial));
        let failures = if has_failed { self.reminder.failures.saturating_add(1) } else { 0 };
        self.reminder.failures = failures;
        if failures >= limits::JOB_FAILURES && self.reminder.upcoming().is_some() {
            let cause = last.and_then(|it| it.ending.as_ref()?.failure.as_ref());
            let cause = cause.map(|it| format!(", last with {it}")).unwrap_or_default();
            self.halt(
                format!("it failed {failures} times in a row{cause}"),
                self.owners_place(env),
                env,
            );
        }
    }

    fn owners_place(&self, env: &Env) -> Recipient {
        let reminder = &self.reminder;
        let direct = env.people.find(&reminder.creator).and_then(|it| env.jobs.direct_chat(&it));
        let birthplace = || reminder.made_in.as_ref().map(|place| place.recipient());
        direct.map(Recipient::Chat).or_else(birthplace).unwrap_or(reminder.deliver.clone())
    }

    /// The service's own pause.
    fn halt(&mut self, why: String, tell: Recipient, env: &Env) {
        let (reminder, action, note) = (self.reminder.id, ReminderAction::Pause, Some(why));
        (self.reminder.paused, self.reminder.is_held) = (note.clone(), false);
        self.audit(
            Fact::ReminderChanged { reminder, action, person: None, why: note.clone() },
            env.now,
        );
        let delivery = tell.is_somewhere().then_some(Delivery::PENDING);
        let firing =
            Firing { note, delivery, deliver: tell, ..self.firing(FiringStatus::Paused, env) };
        let parcel = firing.delivery.as_ref().map(|_| Parcel::Output(firing.id).send(env.now));
        self.changes.extend(firing.record().into_iter().chain(parcel));
    }

    fn pass_over(&mut self, status: FiringStatus, first: Time, skipped: u64, why: &str, env: &Env) {
        let (due, note) = (Some(first), Some(why.to_owned()));
        self.changes.extend(Firing { due, skipped, note, ..self.firing(status, env) }.record());
    }

    fn firing(&self, status: FiringStatus, env: &Env) -> Firing {
        let it = &self.reminder;
        let firing = Firing::new(
            env.ids.next(),
            it.job(),
            it.title(),
            it.creator.clone(),
            it.audience,
            env.now,
        );
        Firing { status, deliver: it.deliver.clone(), ..firing }
    }

    fn fire(
        &mut self,
        firing: Firing,
        home: Option<SessionMachine>,
        env: &Env,
    ) -> Result<(), QueueFull> {
        let (reminder, id) = (&mut self.reminder, firing.id);
        let place = reminder.made_in.as_ref();
        let mut session = home.unwrap_or_else(|| {
            let new = NewSession::plain(reminder.audience, reminder.creator.clone(), None);
            // Or a narrowed agent could get every tool by asking to be reminded.
            NewSession { agent: place.and_then(|it| it.agent.clone()), ..new }
                .begin(env.ids.next(), env.now)
        });
        let assignment = Assignment {
            firing,
            prompt: reminder.prompt.clone(),
            occasion: Occasion::Reminder {
                zone: reminder.schedule.zone,
                check: reminder.check.clone(),
            },
            timeout: reminder.timeout,
            budget: reminder.budget,
            fallback: place
                .and_then(|it| it.address.as_ref())
                .or(reminder.deliver.address())
                .cloned(),
        };
        self.changes.extend(session.fire(assignment, env)?);
        (reminder.last, reminder.is_running) = (Some(id), true);
        Ok(())
    }
}
