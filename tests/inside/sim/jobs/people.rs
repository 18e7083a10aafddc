//! What the owner of the reminders does, and what her models and commands do.

use std::time::Duration;

use chrono::{SubsecRound, TimeDelta};
use serde_json::{Map, Value, json};

use super::checker::{Beat, Wish};
use super::service::Author;
use super::{ALLOWED, ESCALATED, GATED, JobWorld, owner};
use crate::domain::*;
use crate::inside::sim::world::{at_once, trace};
use crate::machine::{self, Creator, Look, NewSession, ReminderMachine, Said};
use crate::runtime::load;

const MOST_REMINDERS: usize = 3;

impl JobWorld {
    pub(super) fn open_home(&mut self) {
        let address = self.rng.bool().then(|| sample::address("home"));
        let session = NewSession::plain(Audience::Team, owner().id, address);
        self.stage(Author::Person, session.into_changes(self.home, self.now));
        self.work();
        self.create_reminder();
    }

    pub(super) fn owner_acts(&mut self) {
        match self.rng.u8(..20) {
            0..4 => self.create_reminder(),
            4..9 => self.speak(),
            9..13 => drop(self.answer_some()),
            13 => self.grant_what_was_refused(),
            14 => self.revoke_a_grant(),
            _ => self.manage_a_reminder(),
        }
    }

    fn create_reminder(&mut self) {
        if self.store.tables().reminders.len() >= MOST_REMINDERS {
            return;
        }
        let (now, seconds) = (self.now.trunc_subsecs(3), self.rng.i64(60..200));
        let (period, minutes) = (TimeDelta::seconds(seconds), self.rng.i64(1..4));
        let (schedule, beat) = match self.rng.u8(..3) {
            0 => (format!("in {seconds}s"), Beat::Once(now + period)),
            1 => (format!("every {seconds}s"), Beat::Every(now, period)),
            _ => (format!("*/{minutes} * * * *"), Beat::Minutes(minutes)),
        };
        let lasts = self.chance(150).then(|| self.rng.i64(200..900));
        let receivers = [
            Recipient::Nobody,
            Recipient::Session(self.home),
            Recipient::Session(sample::id(2)),
            Recipient::Chat(sample::address("")),
            Recipient::Chat(sample::address("")),
            // The config has no such webhook, so each try fails and no socket is opened.
            Recipient::Webhook("absent".into()),
        ];
        let check = self.pick([ALLOWED, ALLOWED, GATED, ESCALATED]).filter(|_| self.chance(300));
        let wish = Wish {
            beat,
            expires: lasts.map(|seconds| self.now + TimeDelta::seconds(seconds)),
            in_session: self.rng.bool(),
            checks: check.is_some(),
            skips_late: self.chance(300),
            deliver: self.pick(receivers).unwrap(),
        };
        let new = NewReminder {
            schedule,
            prompt: "Look.".into(),
            expires: lasts.map(|seconds| format!("{seconds}s")),
            in_session: Some(wish.in_session),
            check: check.map(str::to_owned),
            late: wish.skips_late.then_some(Late::Skip),
            deliver: Some(wish.deliver.clone()),
            timeout: self.chance(150).then_some(Span(Duration::from_secs(20))),
            ..NewReminder::default()
        };
        let address = self.store.tables().sessions[&self.home].address.clone();
        let place = Some(Birthplace { session: self.home, address, agent: None });
        let creator = Creator { person: owner().id, audience: Audience::Team, place, owned: 0 };
        let created = self.with_env(|env| ReminderMachine::create(new, creator, env));
        let (reminder, changes) = created.unwrap();
        self.stage(Author::Create(reminder.id, wish), changes);
    }

    pub(super) fn look(&self, reminder: &Reminder) -> Look {
        let barred = self.is_barred.then(|| "its creator has left".to_owned());
        Look { barred, ..at_once(load::look(&self.store, reminder)).unwrap() }
    }

    fn manage_a_reminder(&mut self) {
        use ReminderAction::{Delete, Pause, Resume};
        let reminders: Vec<_> = self.store.tables().reminders.values().cloned().collect();
        let Some(reminder) = self.pick(reminders) else {
            return;
        };
        match self.rng.u8(..10) {
            _ if reminder.state() == ReminderState::Done => self.change(reminder, Delete),
            0 => self.change(reminder, Delete),
            1..4 => {
                let (id, look) = (reminder.id, self.look(&reminder));
                let mut machine = ReminderMachine::load(reminder);
                if let Ok(changes) = self.with_env(|env| machine.run_now(&owner().id, look, env)) {
                    self.stage(Author::RunNow(id), changes);
                }
            }
            4..6 => self.change(reminder, Pause),
            _ => self.change(reminder, Resume),
        }
    }

    fn change(&mut self, reminder: Reminder, action: ReminderAction) {
        let (id, mut machine) = (reminder.id, ReminderMachine::load(reminder));
        let changes = self.with_env(|env| machine.act(action, &owner().id, env));
        self.stage(Author::Change(id, action), changes);
    }

    pub(super) fn pause_all(&mut self) {
        let reminders: Vec<_> = self.store.tables().reminders.values().cloned().collect();
        reminders.into_iter().for_each(|it| self.change(it, ReminderAction::Pause));
    }

    fn speak(&mut self) {
        let said = Said {
            by: owner().id,
            text: "Work.".into(),
            unattended: false,
            claim: None,
            enclosed: Default::default(),
        };
        let mut session = at_once(load::session(&self.store, self.home)).unwrap().unwrap();
        let (_, changes) = self.with_env(|env| session.hear(said, env)).unwrap();
        self.stage(Author::Person, changes);
    }

    /// False if no request is open.
    pub(super) fn answer_some(&mut self) -> bool {
        let open: Vec<_> = self.store.tables().open_approvals().cloned().collect();
        let Some(approval) = self.pick(open) else {
            return false;
        };
        let choices = approval.terms.choices.iter().copied().chain([Choice::Once; 2]);
        let verdict = self.pick(choices).unwrap().into();
        let (outcome, changes) =
            self.with_env(|env| machine::answer(&approval, &[], &owner(), &verdict, env));
        trace!(self, "{verdict:?} to {}: {outcome:?}", approval.id);
        self.stage(Author::Person, changes);
        true
    }

    fn grant_what_was_refused(&mut self) {
        let ids = IdMint::new(self.fresh());
        let grants: Vec<_> = (self.store.tables().firings.values())
            .flat_map(|firing| firing.refused.iter().map(move |refused| (firing, refused)))
            .take(9)
            .flat_map(|(firing, refused)| refused.grants(firing, &owner().id, &ids, self.now))
            .collect();
        if let Some(grant) = self.pick(grants) {
            self.stage(Author::Person, machine::give_grant(grant));
        }
    }

    fn revoke_a_grant(&mut self) {
        let orders: Vec<_> = self.store.tables().orders.values().cloned().collect();
        if let Some(Order::Grant(grant)) = self.pick(orders) {
            self.stage(Author::Person, machine::revoke_grant(&grant, &owner().id, self.now));
        }
    }

    pub(super) fn reply(&mut self, run: &Run) -> Attempt {
        if self.chance(self.weather.model_trouble) {
            let reply = Err(Failure::new(Reason::ModelError, "simulated"));
            return Attempt { reply, spent: Vec::new() };
        }
        let calls = !self.is_calm && self.chance(if run.message_count < 4 { 650 } else { 200 });
        let text = if !calls && self.chance(200) { Notice::SKIP } else { "Done." };
        let reply = Reply {
            text: text.into(),
            calls: Vec::from_iter(calls.then(|| self.call(run))),
            truncated: false,
            usage: Usage::default(),
            model: ModelName { name: "simulated".into(), scripted: true },
            context_size: 0,
            window: None,
            prefix: Digest([0; 32]),
            extra: Map::new(),
        };
        Attempt { reply: Ok(reply), spent: Vec::new() }
    }

    fn call(&mut self, run: &Run) -> ToolCall {
        let (tool, arguments): (_, Value) = match self.rng.u8(..10) {
            0..4 if run.child().is_none() => {
                let wait = self.chance(300);
                ("spawn_agent", json!({"agent": "worker", "task": "Help.", "wait": wait}))
            }
            // The checker knows of no such reminder, so it must not come to be.
            4 if run.authority.unattended => {
                (NewReminder::NAME, json!({"schedule": "in 5m", "prompt": "Again."}))
            }
            _ => ("shell", json!({"command": self.pick([ALLOWED, GATED, GATED, ESCALATED])})),
        };
        let (id, tool) = (self.fresh(), tool.into());
        ToolCall { id, tool, arguments, provider_id: String::new(), extra: Map::new() }
    }

    pub(super) fn exit_code(&mut self) -> u8 {
        self.pick([0, 0, 0, 1, 1, 2]).unwrap()
    }
}
