//! What goes wrong. Each seed draws its own mix, with some kinds switched off, since rare
//! races show only when the other faults leave them room.

use std::cell::RefCell;
use std::sync::Arc;

use chrono::TimeDelta;
use fastrand::Rng;
use serde_json::Value;

use super::ceilings::Ceilings;
use super::checker::{Author, Checker};
use super::coverage::Rare;
use super::disk::{FILES, VERSIONS};
use super::policies::subjects;
use super::service::{Delivery, Process, Write};
use super::store::MemoryStore;
use super::work::Work;
use super::world::{PATIENCE, World, at_once, trace};
use crate::domain::*;
use crate::machine::{Input, Inquiry, Restoration};
use crate::runtime::retention;
use crate::store::{Store, StoreError};

/// Chances in a thousand.
#[derive(Default, Clone, Copy)]
pub struct Weather {
    pub calm: bool,
    crash: u32,
    lease_loss: u32,
    clean_stop: u32,
    failed_commit: u32,
    odd_wake_up: u32,
    policy_edit: u32,
    file_edit: u32,
    staff_change: u32,
    pause: u32,
    grant: u32,
    pub revocation: u32,
    pub timer_is_late: bool,
    damage: u32,
    backup: u32,
    sweep: u32,
    chat_trouble: u32,
    pub model_trouble: u32,
    pub obsession: u32,
    pub delegation: u32,
    /// That what someone does is to type a command.
    pub commands: u32,
    pub long_output: u32,
    ceiling_edit: u32,
    ambush: u32,
    pub slow_commit: u32,
    /// That someone acts while the service has work.
    pub bustle: u32,
}

impl Weather {
    pub fn draw(rng: &mut Rng) -> Self {
        let (timer_is_late, favours_trees) = (rng.u8(..4) == 0, rng.u8(..4) == 0);
        let mut up_to = |most: u32| if rng.bool() { rng.u32(1..=most) } else { 0 };
        let weather = Self {
            calm: false,
            crash: up_to(50),
            lease_loss: up_to(20),
            clean_stop: up_to(10),
            failed_commit: up_to(30),
            odd_wake_up: up_to(200),
            policy_edit: up_to(40),
            file_edit: up_to(40),
            staff_change: up_to(600),
            pause: up_to(20),
            grant: up_to(40),
            revocation: up_to(30),
            timer_is_late,
            damage: up_to(8),
            backup: up_to(10),
            sweep: up_to(20),
            chat_trouble: up_to(300),
            model_trouble: up_to(250),
            obsession: up_to(300),
            delegation: up_to(500),
            commands: up_to(450),
            long_output: up_to(150),
            ceiling_edit: up_to(6),
            ambush: up_to(300),
            slow_commit: up_to(1000),
            bustle: 120,
        };
        if !favours_trees {
            return weather;
        }
        // A tree takes many steps to grow.
        Self {
            delegation: 850,
            bustle: 25,
            obsession: 0,
            crash: weather.crash / 3,
            lease_loss: weather.lease_loss / 3,
            failed_commit: weather.failed_commit / 3,
            model_trouble: weather.model_trouble / 3,
            policy_edit: weather.policy_edit / 3,
            pause: weather.pause / 3,
            ..weather
        }
    }
}

impl World {
    /// True if something happened.
    pub fn misfortune(&mut self) -> bool {
        let weather = self.weather;
        let pause_ends = if self.checker.paused { 4 } else { 1 };
        let is_overtaken = |(_, then): &(_, Checker)| self.checker.has_run_what_waited(then);
        let restore_is_apt = if self.backup.as_ref().is_some_and(is_overtaken) { 30 } else { 1 };
        type Fault = fn(&mut World);
        let ceiling_edit: Fault = |world| {
            let ceilings = Ceilings::draw(&mut world.rng);
            world.set_ceilings(ceilings)
        };
        let kinds: [(u32, Fault); 16] = [
            (if self.exposed_run().is_some() { weather.ambush } else { 0 }, Self::ambush),
            (
                if self.unread_report().is_some() { weather.damage * 5 } else { 0 },
                Self::damage_owner,
            ),
            (weather.ceiling_edit, ceiling_edit),
            (weather.crash, Self::crash),
            (weather.lease_loss, Self::lose_lease),
            (if self.stragglers.is_empty() { 0 } else { 100 }, Self::straggle),
            (weather.clean_stop, Self::stop_cleanly),
            (weather.policy_edit, Self::edit_policy),
            (weather.file_edit, Self::edit_file),
            (weather.pause * pause_ends, Self::pause_or_resume),
            (weather.grant, Self::grant_something),
            (weather.revocation, Self::revoke_some),
            (weather.damage, Self::damage_some),
            (weather.backup * restore_is_apt, Self::back_up_or_restore),
            (weather.sweep, |world| world.sweep(TimeDelta::seconds(30))),
            (weather.odd_wake_up / 20, Self::wake_all_with_work),
        ];
        let Some((_, befall)) = kinds.into_iter().find(|(chance, _)| self.chance(*chance)) else {
            return false;
        };
        befall(self);
        self.check_invariants();
        true
    }

    /// One in a state so brief that chance alone would hardly ever strike it.
    fn exposed_run(&self) -> Option<RunId> {
        let exposed = self.process.actors.values().find(|actor| {
            matches!(actor.work[..], [_, _, ..] | [Work::Inquiry(_, Inquiry::Conversation)])
        });
        Some(exposed?.run.as_ref()?.run().id)
    }

    fn ambush(&mut self) {
        let run = self.exposed_run().unwrap();
        match self.rng.u8(..5) {
            0 => self.crash(),
            1 => self.stop_cleanly(),
            2 => self.cancel(run, &PersonId(Person::ADMIN.into())),
            3 => self.damage(run),
            _ => self.back_up_or_restore(),
        }
    }

    pub fn calm(&mut self) {
        trace!(self, "faults stop");
        while !self.stragglers.is_empty() {
            self.straggle();
        }
        // The service looks for work now and then. It must not need that unless wake-ups were lost.
        if self.weather.odd_wake_up > 0 {
            self.wake_all_with_work();
        }
        self.weather = Weather { calm: true, ..Weather::default() };
        self.chat.state().down = false;
        self.come_to_rest();
        if self.checker.paused {
            self.pause_or_resume();
        }
    }

    pub fn crash(&mut self) {
        trace!(self, "CRASH");
        self.checker.paused.then(|| self.coverage.count(Rare::CrashInPause));
        for write in &self.process.writes {
            self.coverage.count(match (&write.author, write.stored.is_some()) {
                (Author::Outbox(_), false) => Rare::CrashAfterPost,
                (_, false) => Rare::CrashBeforeCommit,
                (_, true) => Rare::CrashAfterCommit,
            });
        }
        let mut at_work = Vec::new();
        for (id, actor) in &self.process.actors {
            let (ActorId::Run(run), [work @ (Work::Tool { .. } | Work::Model { .. }), others @ ..]) =
                (id, &actor.work[..])
            else {
                continue;
            };
            (!others.is_empty()).then(|| self.coverage.count(Rare::CrashInReads));
            // A commit that is stored and not yet acted on may already have ended this work.
            if !self
                .process
                .writes
                .iter()
                .any(|write| matches!(write.author, Author::Run { id, .. } if id == *run))
            {
                at_work.push(*run);
            }
            self.coverage.count(match work {
                Work::Tool { ran: false, .. } => Rare::CrashBeforeTool,
                Work::Tool { .. } => Rare::CrashInTool,
                _ => Rare::CrashInModel,
            });
        }
        self.checker.crashed(&at_work);
        self.checker.count_handovers(Rare::CrashInHandover, &mut self.coverage);
        self.checker.count_joins(Rare::CrashInJoin, &mut self.coverage);
        self.start();
    }

    fn start(&mut self) {
        let mut tables = self.store.tables();
        tables.epoch.0 += 1;
        self.process = Process::default();
        self.process.inherited = tables.errands.keys().last().copied().unwrap_or(0);
        self.process.standing = tables.orders.values().cloned().collect();
        drop(tables);
        if self.chance(self.weather.staff_change) {
            self.coverage.count(Rare::StaffChanged);
            self.change_staff();
        }
        self.wake_all_with_work();
    }

    /// Work gets a grace time, and is then interrupted. Nothing else goes wrong meanwhile.
    fn stop_cleanly(&mut self) {
        trace!(self, "SIGTERM");
        let weather = std::mem::take(&mut self.weather);
        self.wake_all_with_work();
        self.process.draining = true;
        for _ in 0..self.rng.u32(..20) {
            self.work();
        }
        self.chat.state().down = false;
        for steps in 0.. {
            assert!(steps < PATIENCE, "liveness: a clean stop does not end");
            for actor in self.process.actors.values_mut() {
                (actor.work.len() > 1).then(|| self.coverage.count(Rare::StopInReads));
                for _ in actor.work.drain(..) {
                    actor.mailbox.push_back(Delivery::Input(Box::new(Input::Suspended)));
                    self.coverage.count(Rare::CleanStop);
                }
            }
            if !self.work() {
                break;
            }
        }
        self.weather = weather;
        self.checker.count_handovers(Rare::StopInHandover, &mut self.coverage);
        self.checker.count_joins(Rare::StopInJoin, &mut self.coverage);
        self.start();
    }

    /// The store fails, and the service stops all work and opens it again.
    pub fn commit_fails(&mut self, write: &Write) -> bool {
        if !self.chance(self.weather.failed_commit) {
            return false;
        }
        trace!(self, "the store FAILS");
        let stored = self.rng.bool() && self.store_write(write);
        self.coverage.count(if stored { Rare::CommitStored } else { Rare::CommitLost });
        if let Author::Run { id, .. } = write.author {
            self.process.actors.remove(&ActorId::Run(id));
        }
        self.crash();
        true
    }

    /// How many times one wake-up arrives.
    pub fn wake_ups(&mut self) -> u8 {
        if !self.chance(self.weather.odd_wake_up) {
            return 1;
        }
        let (count, rare) =
            if self.rng.bool() { (0, Rare::WakeLost) } else { (2, Rare::WakeDoubled) };
        self.coverage.count(rare);
        count
    }

    /// For how many steps a commit lets its rivals go first. By chance alone they would hardly ever meet.
    pub fn lag(&mut self, author: &Author, changes: &[Change]) -> u64 {
        let has_rivals = |change: &Change| match change {
            Change::Enrol { .. } | Change::GoesOn(_) | Change::NoMail(_) => true,
            Change::Settle(..) | Change::MailRun(..) => matches!(author, Author::Command(_)),
            _ => false,
        };
        let is_slow = changes.iter().any(has_rivals) && self.chance(self.weather.slow_commit);
        if is_slow { self.rng.u64(5..60) } else { 0 }
    }

    /// For how many steps a model says nothing.
    pub fn stall(&mut self) -> u64 {
        if !self.chance(self.weather.model_trouble) {
            return 0;
        }
        self.coverage.count(Rare::ModelStalled);
        self.rng.u64(20..400)
    }

    pub fn chat_weather(&mut self) {
        let (flips, loses_reply) =
            (self.chance(self.weather.chat_trouble), self.chance(self.weather.chat_trouble));
        let mut chat = self.chat.state();
        (chat.down, chat.loses_next_reply) = (chat.down ^ flips, loses_reply);
        if chat.down {
            self.coverage.count(Rare::ChatDown);
        }
    }

    /// By choice the rule under which a request waits.
    fn edit_policy(&mut self) {
        let store = self.store.clone();
        let request = self
            .pick(store.tables().open_approvals())
            .cloned()
            .filter(|it| it.kind == RequestKind::Approval && self.rng.bool());
        let audience =
            request.as_ref().map_or_else(|| self.some_audience(), |it| it.authority.audience);
        let bears = |subject: &&str| {
            let text = |it: &Approval| format!("{} {}", it.call.tool, it.call.arguments["command"]);
            request.as_ref().is_none_or(|request| text(request).contains(subject))
        };
        let subject = self.pick(subjects().filter(bears)).unwrap();
        self.edit_rule(audience, subject);
    }

    fn edit_file(&mut self) {
        let (file, text) = (self.rng.usize(..FILES.len()), self.pick(VERSIONS).unwrap());
        trace!(self, "someone writes {text:?} to {}", FILES[file]);
        self.disk.0[file] = text;
    }

    fn damage_some(&mut self) {
        let store = self.store.clone();
        let live = store
            .tables()
            .runs
            .values()
            .filter(|it| it.ending().is_none())
            .map(|it| it.id)
            .collect::<Vec<_>>();
        if let Some(run) = self.pick(live) {
            self.damage(run);
        }
    }

    /// The run in whose inbox a report lies.
    pub fn unread_report(&self) -> Option<RunId> {
        let tables = self.store.tables();
        let mut letters = tables.run_mail.iter();
        letters
            .find_map(|((run, _), it)| matches!(it, Some(RunMail::ChildEnded(_))).then_some(*run))
    }

    fn damage_owner(&mut self) {
        self.damage(self.unread_report().unwrap());
    }

    fn damage(&mut self, run: RunId) {
        let store = self.store.clone();
        let mut tables = store.tables();
        let live = tables.runs.get(&run).filter(|run| run.ending().is_none());
        let Some(length) = live.map(|run| run.message_count) else {
            return;
        };
        let request = tables.open_approvals().find(|approval| approval.run == run).cloned();
        let letter = tables.run_mail.of(run).next().map(|(sequence, _)| sequence);
        match (self.rng.u8(..4), request, letter) {
            (0, Some(mut request), _) => {
                request.call.arguments = Value::Null;
                tables.approvals.set(request.id, Some(request))
            }
            (1, _, Some(sequence)) => {
                let is_report =
                    matches!(tables.run_mail[&(run, sequence)], Some(RunMail::ChildEnded(_)));
                is_report.then(|| self.coverage.count(Rare::ReportDamaged));
                tables.run_mail.set((run, sequence), Some(None))
            }
            (2, ..) => tables.damaged_runs.set(run, Some(())),
            _ => tables.messages.set((run, self.rng.u32(..length)), None),
        };
        tables.settle(true);
        trace!(self, "a record of run {run} is DAMAGED");
        self.checker.damaged(run, &mut self.coverage);
    }

    pub fn back_up_or_restore(&mut self) {
        // An import needs every node stopped.
        self.stragglers.clear();
        let Some((records, then)) = self.backup.take() else {
            trace!(self, "backup");
            self.backup = Some((self.store.tables().records(), self.checker.clone()));
            return;
        };
        trace!(self, "RESTORE of the backup");
        self.coverage.count(Rare::Restored);
        let mut restoration = Restoration::at(self.now);
        let records: Vec<_> =
            records.into_iter().flat_map(|record| restoration.adapt(record)).collect();
        self.store = Arc::new(MemoryStore::new());
        at_once(self.store.restore([records, restoration.finish()].concat())).unwrap();
        self.checker.restored(then, &self.store.tables());
        self.checker.count_handovers(Rare::RestoredHandover, &mut self.coverage);
        self.checker.count_joins(Rare::RestoredJoin, &mut self.coverage);
        self.start();
    }

    /// Whatever is under way gets in between the sweep's reads and its commits.
    pub fn sweep(&mut self, age: TimeDelta) {
        let (store, now) = (self.store.clone(), self.now);
        let world = RefCell::new(self);
        let commit = async |changes| {
            let mut world = world.borrow_mut();
            let weather = std::mem::take(&mut world.weather);
            for _ in 0..world.rng.u8(..4) {
                world.work();
            }
            world.weather = weather;
            if world.store_write(&Write {
                author: Author::Retention,
                changes,
                effects: Vec::new(),
                stored: None,
                slow_until: 0,
            }) {
                let commit = world.checker.commits;
                world.copy_catches_up(commit);
                return Ok(());
            }
            world.coverage.count(Rare::ForgetRefused);
            Err(StoreError::Conflict(String::new()))
        };
        at_once(retention::sweep(
            &*store,
            Retention { sessions: Some(age * 3), children: Some(age), firings: Some(age) },
            now,
            commit,
        ))
        .unwrap();
    }
}
