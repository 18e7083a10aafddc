//! The service's process. Reading, committing and acting are separate steps, so that anything
//! can come between them.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;

use super::checker::Wish;
use super::{JobWorld, Seen};
use crate::chat::Platform;
use crate::domain::*;
use crate::inside::sim::world::{at_once, trace};
use crate::machine::{self, Effect, Input, ReminderMachine, RunMachine};
use crate::runtime::load::{self, Asker};
use crate::runtime::outbox::dispatch::Courier;
use crate::runtime::signal::Signal;
use crate::store::Store;

/// All that a crash loses.
#[derive(Default)]
pub struct Process {
    runs: BTreeMap<RunId, Actor>,
    woken: BTreeSet<ActorId>,
    writes: Vec<Write>,
    /// Errands up to this one are from before the start.
    inherited: u64,
}

struct Actor {
    machine: RunMachine,
    work: Vec<Effect>,
    alarm: Option<Time>,
}

#[derive(Debug, PartialEq)]
pub enum Author {
    Actor(ActorId),
    Timer(Mark),
    Outbox(u64),
    Create(ReminderId, Wish),
    Change(ReminderId, ReminderAction),
    RunNow(ReminderId),
    Person,
}

/// A commit on its way, and the world as its author saw it.
pub struct Write {
    pub author: Author,
    pub changes: Vec<Change>,
    pub effects: Vec<Effect>,
    pub now: Time,
    pub up_since: Time,
    pub is_barred: bool,
    /// How many commits there had been.
    pub read_at: u64,
}

impl Write {
    fn claims(&self) -> bool {
        self.changes.iter().any(|it| matches!(it, Change::Firing(it) if it.run.is_some()))
    }
}

#[derive(Clone, Copy)]
enum Activity {
    Wake(ActorId),
    Work(RunId, usize),
    Alarm(RunId),
    Mark(Mark),
    Errand(u64),
    Write(usize),
}

impl JobWorld {
    /// Takes one step of the service's own. False if there is none to take.
    pub(super) fn work(&mut self) -> bool {
        match self.pick(self.activities()) {
            None => return false,
            Some(Activity::Wake(actor)) => self.wake(actor),
            Some(Activity::Work(run, index)) => self.finish_work(run, index),
            Some(Activity::Alarm(run)) => self.step_run(run, Input::Tick),
            Some(Activity::Mark(mark)) => self.meet(mark),
            Some(Activity::Errand(sequence)) => self.attempt_errand(sequence),
            Some(Activity::Write(index)) => self.commit(index),
        }
        true
    }

    fn activities(&self) -> Vec<Activity> {
        let (process, tables) = (&self.process, self.store.tables());
        let is_free = |author: Author| process.writes.iter().all(|it| it.author != author);
        let mut all: Vec<_> = (0..process.writes.len()).map(Activity::Write).collect();
        let woken = process.woken.iter().copied();
        all.extend(woken.filter(|it| is_free(Author::Actor(*it))).map(Activity::Wake));
        for (&id, actor) in &process.runs {
            if is_free(Author::Actor(ActorId::Run(id))) {
                all.extend((0..actor.work.len()).map(|index| Activity::Work(id, index)));
                all.extend(actor.alarm.filter(|due| *due <= self.now).map(|_| Activity::Alarm(id)));
            }
        }
        let due = tables.marks.keys().copied().filter(|it| {
            matches!(it.subject.kind(), MarkKind::Deadline | MarkKind::Reminder)
                && it.since <= self.now
        });
        all.extend(due.filter(|it| is_free(Author::Timer(*it))).map(Activity::Mark));
        let errands = tables.errands.keys().copied();
        all.extend(errands.filter(|it| is_free(Author::Outbox(*it))).map(Activity::Errand));
        all
    }

    pub(super) fn stage(&mut self, author: Author, changes: Vec<Change>) {
        self.stage_with(author, changes, Vec::new());
    }

    fn stage_with(&mut self, author: Author, changes: Vec<Change>, effects: Vec<Effect>) {
        let Self { now, up_since, is_barred, .. } = *self;
        let read_at = self.checker.commits;
        let write = Write { author, changes, effects, now, up_since, is_barred, read_at };
        self.process.writes.push(write);
    }

    fn wake(&mut self, actor: ActorId) {
        self.process.woken.remove(&actor);
        match actor {
            ActorId::Run(id) => {
                self.step_run(id, Input::Mail(at_once(self.store.run_inbox(id)).unwrap()))
            }
            ActorId::Session(id) => {
                let mut session = at_once(load::session(&self.store, id)).unwrap().unwrap();
                let letters = at_once(self.store.session_inbox(id)).unwrap();
                let changes = self.with_env(|env| session.read(letters, env));
                self.stage(Author::Actor(actor), changes);
            }
        }
    }

    fn step_run(&mut self, id: RunId, input: Input) {
        let mut actor = self.process.runs.remove(&id).unwrap_or_else(|| {
            let machine = at_once(load::run(&self.store, id)).unwrap();
            Actor { machine, work: Vec::new(), alarm: None }
        });
        trace!(self, "run {id} takes {input:?}");
        let step = self.with_env(|env| actor.machine.step(input, env)).unwrap();
        actor.alarm = step.deadline;
        if !actor.machine.is_idle() {
            self.process.runs.insert(id, actor);
        }
        self.stage_with(Author::Actor(ActorId::Run(id)), step.changes, step.effects);
    }

    fn finish_work(&mut self, id: RunId, index: usize) {
        let actor = self.process.runs.get_mut(&id).unwrap();
        let (run, setup) = (actor.machine.run().clone(), actor.machine.setup().clone());
        let input = match actor.work.remove(index) {
            Effect::AwaitSlot => Input::Admitted,
            Effect::Proceed => Input::Proceeded,
            Effect::CallModel => Input::Replied(self.reply(&run)),
            Effect::RunTool(call, _) => {
                let code = self.exit_code();
                self.checker.exited(id, code);
                let result = match code {
                    0 => ToolResult::ok("output"),
                    code => ToolResult::error(format!("output\n[exit code {code}]")),
                };
                Input::ToolEnded(call.id, result)
            }
            Effect::Inquire(inquiry) => {
                let budgets = &Budgets::default();
                let recent = &Default::default();
                let asker = Asker { run: &run, setup: &setup, budgets, recent, now: self.now };
                Input::Found(at_once(load::inquire(&self.store, &asker, inquiry)).unwrap())
            }
            other => unreachable!("{other:?} is no work"),
        };
        self.step_run(id, input);
    }

    fn meet(&mut self, mark: Mark) {
        let changes = match mark.subject {
            Marked::Reminder(id) => match at_once(self.store.reminder(id)).unwrap() {
                None => vec![Change::Unmark(mark)],
                Some(reminder) => {
                    let (look, up_since) = (self.look(&reminder), self.up_since);
                    self.with_env(|env| {
                        ReminderMachine::load(reminder).tick(mark, look, up_since, env)
                    })
                }
            },
            Marked::Deadline(id) => {
                let approval = at_once(self.store.approval(id)).unwrap();
                machine::meet_deadline(mark, approval.as_ref(), self.now)
            }
            Marked::Dispatch(dispatch) => {
                vec![Change::Unmark(mark), Change::Errand(Errand::Dispatch(dispatch))]
            }
            _ => vec![Change::Unmark(mark)],
        };
        self.stage(Author::Timer(mark), changes);
    }

    /// Prompts and folders are the first world's to check.
    fn attempt_errand(&mut self, sequence: u64) {
        let (errand, mut changes) = (self.store.tables().errands[&sequence].clone(), Vec::new());
        if let Errand::Dispatch(dispatch) = errand {
            let [down, loses_reply] = [(); 2].map(|()| self.chance(self.weather.chat_trouble));
            self.chat.state().down = down;
            self.chat.state().loses_next_reply = loses_reply;
            let (chat, found): (&dyn Platform, _) = (&self.chat, self.chat.state().found);
            let courier = Courier {
                store: &self.store,
                people: &Default::default(),
                platform: &|_| Some(chat),
                audience_of: &|_| None,
                webhooks: &BTreeMap::new(),
                dispatch,
                inherited: sequence <= self.process.inherited,
            };
            changes = at_once(courier.attempt(|| self.now)).unwrap();
            if self.chat.state().found > found {
                self.checker.coverage.count(Seen::PostFound);
            }
        }
        changes.push(Change::ErrandDone(sequence));
        self.stage(Author::Outbox(sequence), changes);
    }

    fn commit(&mut self, index: usize) {
        let write = self.process.writes.swap_remove(index);
        if !self.store_write(&write) {
            if let Author::Actor(actor) = write.author {
                self.process.runs.retain(|id, _| ActorId::Run(*id) != actor);
                self.process.woken.insert(actor);
            }
            return;
        }
        for signal in write.changes.iter().filter_map(Signal::of) {
            if let Signal::Wake(actor) = signal {
                self.process.woken.insert(actor);
            }
        }
        if let Author::Actor(ActorId::Run(id)) = write.author
            && let Some(actor) = self.process.runs.get_mut(&id)
        {
            for effect in write.effects {
                match effect {
                    Effect::Abandon => actor.work.clear(),
                    Effect::StopTool => {}
                    work => actor.work.push(work),
                }
            }
        }
    }

    /// False if the store refused it.
    fn store_write(&mut self, write: &Write) -> bool {
        // The checker reads audit records from the commit. Chaining them would only cost time.
        let kept = write.changes.iter().filter(|change| !matches!(change, Change::Audit(_)));
        let (id, epoch) = (self.fresh(), self.store.epoch());
        let commit = Commit { id, epoch, changes: kept.cloned().collect() };
        let is_stored = at_once(self.store.commit(commit)).is_ok();
        let verdict = if is_stored { "commit" } else { "REFUSED commit" };
        trace!(self, "{verdict} of {:?}, read at {}", write.author, write.now);
        for change in &write.changes {
            match change {
                Change::Run(run) => trace!(self, "        run {} is {:?}", run.id, run.phase),
                Change::Setup(..) | Change::Event(..) | Change::Audit(_) => {}
                other => trace!(self, "        {other:?}"),
            }
        }
        if is_stored {
            self.checker.committed(write);
        } else if write.claims() {
            self.checker.coverage.count(Seen::ClaimLostRace);
        } else if write.changes.iter().any(|it| matches!(it, Change::Hold(..))) {
            self.checker.coverage.count(Seen::HoldLostRace);
        }
        is_stored
    }

    /// Also what follows a commit that fails. Each one on its way may or may not be stored.
    pub(super) fn crash(&mut self) {
        trace!(self, "CRASH");
        for write in std::mem::take(&mut self.process).writes {
            let is_stored = self.rng.bool() && self.store_write(&write);
            let seen = match (is_stored, &write.author) {
                (true, _) if write.claims() => Seen::CrashAfterClaim,
                (false, _) if write.claims() => Seen::CrashBeforeClaim,
                (false, Author::Outbox(_)) if write.changes.len() > 1 => Seen::CrashAfterDelivery,
                _ => continue,
            };
            self.checker.coverage.count(seen);
        }
        let longest = self.pick([5, 5, 300, 3600]).unwrap();
        self.now += TimeDelta::seconds(self.rng.i64(0..longest));
        (self.up_since, self.is_barred) = (self.now, self.chance(30));
        self.store.tables().epoch.0 += 1;
        self.process.inherited = self.store.tables().errands.keys().last().copied().unwrap_or(0);
        self.process.woken.extend(at_once(self.store.actors_with_work()).unwrap());
    }
}
