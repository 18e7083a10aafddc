//! The model's tools for reminders.

use serde_json::json;

use super::Transition;
use crate::domain::{
    Birthplace, NewReminder, Recipient, Reminder, ReminderAction, ReminderList, ReminderManage,
    ToolCall, limits, text,
};
use crate::machine::wording::fill;
use crate::machine::{Creator, ReminderMachine};

impl Transition<'_> {
    /// `found` has the one that the call names, or else the requester's that are not done.
    pub(super) fn remind(
        &mut self,
        call: &ToolCall,
        found: Vec<Reminder>,
    ) -> Result<String, String> {
        let refused = |problem| fill!("reminder_refused.md", problem = problem);
        match call.tool.as_str() {
            ReminderList::NAME => {
                let own = found.iter().filter(|it| self.may_manage(it)).map(outline);
                let (now, own) = (self.env.jobs.zone.show(self.env.now), own.collect::<Vec<_>>());
                Ok(json!({"now": now, "reminders": own}).to_string())
            }
            ReminderManage::NAME => {
                let ReminderManage { id, action } = call.parse()?;
                let reminder = found.into_iter().find(|it| self.may_manage(it));
                let reminder = reminder.ok_or_else(|| fill!("unknown_reminder.md", id = id))?;
                self.manage(reminder, action).map_err(refused)
            }
            _ => self.create_reminder(call.parse()?, found.len()).map_err(refused),
        }
    }

    fn is_confined_job(&self) -> bool {
        self.machine.run.authority.cause.is_some() && !self.env.jobs.nested
    }

    /// A conversation learns nothing of a more private audience, and a job has only itself.
    fn may_manage(&self, reminder: &Reminder) -> bool {
        let caller = self.caller();
        caller.requester.is(&reminder.creator)
            && caller.audience.includes(reminder.audience)
            && (!self.is_confined_job() || caller.job == Some(reminder.job()))
    }

    fn manage(&mut self, reminder: Reminder, action: ReminderAction) -> Result<String, String> {
        if action == ReminderAction::Resume && self.is_confined_job() {
            return Err("a job cannot resume a reminder".into());
        }
        let mut machine = ReminderMachine::load(reminder);
        let by = &self.machine.run.authority.requester;
        self.ledger.changes.extend(machine.act(action, by, self.env));
        Ok(match action {
            ReminderAction::Delete => json!({"deleted": machine.reminder().id}).to_string(),
            _ => outline(machine.reminder()).to_string(),
        })
    }

    fn create_reminder(&mut self, mut new: NewReminder, owned: usize) -> Result<String, String> {
        let run = &self.machine.run;
        let authority = &run.authority;
        if new.deliver.as_ref().is_some_and(Recipient::is_somewhere) || new.session.is_some() {
            return Err(
                "its output comes to this conversation; `deliver` can only be `none`".into()
            );
        }
        if new.in_session == Some(true) && run.child().is_some() {
            return Err("a child cannot make a reminder that runs in the session".into());
        }
        let fallback = || authority.cause.as_ref()?.fallback.clone();
        let place = Birthplace {
            session: authority.session,
            address: authority.address.clone().or_else(fallback),
            agent: run.agent().or_else(|| run.turn()?.agent.as_deref()).map(str::to_owned),
        };
        new.deliver.get_or_insert_with(|| place.recipient());
        let person = authority.requester.clone();
        let creator = Creator { person, audience: authority.audience, place: Some(place), owned };
        let (reminder, changes) = ReminderMachine::create(new, creator, self.env)?;
        self.ledger.changes.extend(changes);
        Ok(outline(&reminder).to_string())
    }
}

fn outline(reminder: &Reminder) -> serde_json::Value {
    let zone = reminder.schedule.zone;
    json!({
        "id": reminder.id,
        "name": reminder.name,
        "prompt": text::excerpt(&reminder.prompt, limits::SCHEDULE),
        "schedule": reminder.schedule.to_string(),
        "zone": zone,
        "state": reminder.state(),
        "next": reminder.upcoming().map(|next| zone.show(next)),
    })
}
