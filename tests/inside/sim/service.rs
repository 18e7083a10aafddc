//! The service's process: actors and the outbox, as the runtime drives them. Reading, committing
//! and acting are separate steps here, so that anything can come between them.

use std::collections::{BTreeMap, VecDeque};

use super::checker::{Author, Cause, Stepped};
use super::coverage::Rare;
use super::work::Work;
use super::world::{World, at_once, trace};
use crate::domain::*;
use crate::machine::{self, Effect, Input, RunMachine, Said, SessionMachine};
use crate::policy::Standing;
use crate::runtime::load;
use crate::runtime::outbox::chat::{Progress, Thread};
use crate::runtime::signal::Signal;
use crate::store::Store;

/// All that a crash loses.
#[derive(Default)]
pub struct Process {
    pub actors: BTreeMap<ActorId, Actor>,
    pub writes: Vec<Write>,
    pub draining: bool,
    pub standing: Standing,
    pub recent: load::Recent,
    /// Stored changes that `standing` has yet to follow, with the numbers of their commits.
    pub unfollowed: VecDeque<(u64, Change)>,
    posts: BTreeMap<u64, Progress>,
    /// Errands up to this one are from before the start.
    pub inherited: u64,
}

#[derive(Default)]
pub struct Actor {
    pub mailbox: VecDeque<Delivery>,
    pub run: Option<RunMachine>,
    session: Option<SessionMachine>,
    pub work: Vec<Work>,
    /// When the run's time is up.
    alarm: Option<Time>,
    /// It waits for a commit, and takes nothing from its mailbox.
    committing: bool,
    pub has_slot: bool,
}

pub enum Delivery {
    Wake,
    Input(Box<Input>),
    Hear(Said),
    /// A command, once the session has read its mail.
    Obey(Said, Slash),
}

/// A commit on its way.
pub struct Write {
    pub author: Author,
    pub changes: Vec<Change>,
    pub effects: Vec<Effect>,
    /// The number of its commit.
    pub stored: Option<u64>,
    /// Up to this step all other work comes first.
    pub slow_until: u64,
}

#[derive(Clone, Copy)]
enum Activity {
    Receive(ActorId),
    Work(RunId, usize),
    Alarm(ActorId),
    Write(usize),
    Errand(u64),
    Deadline(Mark),
}

impl World {
    /// Takes one step of the service's own. False if there is none to take.
    pub fn work(&mut self) -> bool {
        let activities = self.activities();
        match self.rng.choice(activities) {
            None => return false,
            Some(Activity::Receive(actor)) => self.receive(actor),
            Some(Activity::Work(run, index)) => self.advance_work(run, index),
            Some(Activity::Alarm(actor)) => {
                self.actor(actor).alarm = None;
                self.send(actor, Delivery::Input(Box::new(Input::Tick)));
            }
            Some(Activity::Write(index)) => self.advance_write(index),
            Some(Activity::Errand(sequence)) => self.attempt_errand(sequence),
            Some(Activity::Deadline(mark)) => self.meet_deadline(mark),
        }
        self.check_invariants();
        true
    }

    fn activities(&self) -> Vec<Activity> {
        let process = &self.process;
        let writes = || 0..process.writes.len();
        let is_due = |index: &usize| process.writes[*index].slow_until <= self.ticks;
        let mut activities: Vec<_> = writes().filter(is_due).map(Activity::Write).collect();
        for (id, actor) in &process.actors {
            if !actor.committing && !actor.mailbox.is_empty() {
                activities.push(Activity::Receive(*id));
            }
            if actor.alarm.is_some_and(|due| due <= self.now) {
                activities.push(Activity::Alarm(*id));
            }
            if let ActorId::Run(run) = id {
                let ready = actor.work.iter().enumerate().filter(|(_, it)| self.can_advance(it));
                activities.extend(ready.map(|(index, _)| Activity::Work(*run, index)));
            }
        }
        let tables = self.store.tables();
        let is_in_hand = |mark: &Mark| {
            process
                .writes
                .iter()
                .any(|it| matches!(it.author, Author::Timer { mark: met, .. } if met == *mark))
        };
        let due = tables
            .marks
            .keys()
            .filter(|it| it.subject.kind() == MarkKind::Deadline && it.since <= self.now);
        activities.extend(
            due.filter(|it| !self.weather.timer_is_late && !is_in_hand(it))
                .copied()
                .map(Activity::Deadline),
        );
        let mut threads = Vec::new();
        for (sequence, errand) in tables.errands.iter() {
            let thread =
                if let Errand::Chat { address, .. } = errand { Some(address) } else { None };
            let is_done =
                |write: &Write| matches!(write.author, Author::Outbox(done) if done == *sequence);
            if !threads.contains(&thread) && !process.writes.iter().any(is_done) {
                activities.push(Activity::Errand(*sequence));
            }
            threads.push(thread);
        }
        if activities.is_empty() {
            activities.extend(writes().map(Activity::Write));
        }
        activities
    }

    pub fn send(&mut self, actor: ActorId, message: Delivery) {
        self.process.actors.entry(actor).or_default().mailbox.push_back(message);
    }

    pub fn wake_all_with_work(&mut self) {
        for actor in at_once(self.store.actors_with_work()).unwrap() {
            self.send(actor, Delivery::Wake);
        }
    }

    pub fn stage(&mut self, author: Author, changes: Vec<Change>, effects: Vec<Effect>) {
        let slow_until = self.ticks + self.lag(&author, &changes);
        self.process.writes.push(Write { author, changes, effects, stored: None, slow_until });
    }

    pub fn actor(&mut self, id: ActorId) -> &mut Actor {
        self.process.actors.get_mut(&id).unwrap()
    }

    fn receive(&mut self, id: ActorId) {
        let message = self.actor(id).mailbox.pop_front().unwrap();
        self.actor(id).committing = true;
        match id {
            ActorId::Run(run) => self.step_run(run, message),
            ActorId::Session(session) => self.step_session(session, message),
        }
    }

    fn step_run(&mut self, id: RunId, message: Delivery) {
        let actor = ActorId::Run(id);
        let loaded = self.actor(actor).run.take().map(Ok).unwrap_or_else(|| {
            at_once(load::run(&*self.store, id)).inspect(|_| self.checker.loaded(id))
        });
        let Ok(mut machine) = loaded else {
            return drop(self.process.actors.remove(&actor));
        };
        let input = match message {
            Delivery::Input(input) => *input,
            _ => Input::Mail(at_once(self.store.run_inbox(id)).unwrap()),
        };
        trace!(self, "run {id} takes {input:?}");
        let (audience, (cause, spent)) = (machine.run().authority.audience, Cause::of(&input));
        let letters = if let Input::Mail(letters) = &input { letters.clone() } else { Vec::new() };
        let Ok(step) = self.with_env(audience, |env| machine.step(input, env)) else {
            assert!(
                matches!(machine.run().phase, Phase::Stopping(..)) || machine.is_idle(),
                "a run refused the end of its own work"
            );
            self.coverage.count(Rare::AbandonedWorkEnded);
            return self.reload(actor);
        };
        let at = Box::new(self.moment(audience));
        let stepped =
            Stepped { run: machine.run(), cause, effects: &step.effects, deadline: step.deadline };
        self.checker.stepped(&stepped, &at, &mut self.coverage);
        (self.actor(actor).run, self.actor(actor).alarm) = (Some(machine), step.deadline);
        (!self.process.unfollowed.is_empty()).then(|| self.coverage.count(Rare::StaleOrders));
        self.perhaps_race(&step.changes);
        self.stage(Author::Run { id, cause, spent, letters, at }, step.changes, step.effects);
    }

    fn step_session(&mut self, id: SessionId, message: Delivery) {
        let actor = ActorId::Session(id);
        let loaded = self
            .actor(actor)
            .session
            .take()
            .or_else(|| at_once(load::session(&*self.store, id)).unwrap());
        let Some(mut machine) = loaded else {
            return self.rest(actor);
        };
        let (audience, now) = (machine.audience(), self.now);
        let step = match message {
            Delivery::Hear(_) if machine.session().successor.is_some() => {
                self.coverage.count(Rare::SaidWhenClosed);
                return self.rest(actor);
            }
            Delivery::Hear(said) => match Slash::parse(&said.text) {
                None => {
                    let heard = self.with_env(audience, |env| machine.hear(said.clone(), env));
                    let (said, read) = (Some(said), Vec::new());
                    heard.map(|(_, changes)| (Author::Session { id, said, read, now }, changes))
                }
                Some(command) => {
                    self.actor(actor).mailbox.push_front(Delivery::Obey(said, command));
                    Ok(self.read_mail(&mut machine))
                }
            },
            Delivery::Obey(said, command) => {
                let facts = at_once(load::facts(&*self.store, &mut machine, &command)).unwrap();
                let typed = self.checker.typed(id, &said, &command, self.moment(audience));
                self.with_env(audience, |env| machine.obey(&said, command, &facts, env))
                    .map(|(_, changes)| (Author::Command(Box::new(typed)), changes))
            }
            _ => Ok(self.read_mail(&mut machine)),
        };
        let Ok((author, changes)) = step else {
            self.coverage.count(Rare::QueueFull);
            return self.rest(actor);
        };
        self.actor(actor).session = Some(machine);
        self.perhaps_outrun(&changes);
        self.stage(author, changes, Vec::new());
    }

    fn read_mail(&mut self, machine: &mut SessionMachine) -> (Author, Vec<Change>) {
        let id = machine.session().id;
        let letters = at_once(self.store.session_inbox(id)).unwrap();
        trace!(self, "session {id} reads {letters:?}");
        let read = letters.iter().filter_map(|letter| letter.mail.clone()).collect();
        let changes = self.with_env(machine.audience(), |env| machine.read(letters, env));
        (Author::Session { id, said: None, read, now: self.now }, changes)
    }

    fn rest(&mut self, id: ActorId) {
        let actor = self.actor(id);
        actor.committing = false;
        if actor.mailbox.is_empty() && actor.run.as_ref().is_none_or(RunMachine::is_idle) {
            self.process.actors.remove(&id);
        }
    }

    fn reload(&mut self, id: ActorId) {
        self.process.actors.remove(&id);
        self.send(id, Delivery::Wake);
    }

    fn advance_write(&mut self, index: usize) {
        let mut write = self.process.writes.swap_remove(index);
        if write.stored.is_some() || write.changes.is_empty() {
            return self.act(write);
        }
        if self.commit_fails(&write) {
            return;
        }
        if self.store_write(&write) {
            write.stored = Some(self.checker.commits);
            return self.process.writes.push(write);
        }
        self.checker.refused(&write.author, &write.changes, &mut self.coverage);
        match write.author {
            Author::Run { id, .. } => self.reload(ActorId::Run(id)),
            Author::Session { id, .. } => self.reload(ActorId::Session(id)),
            Author::Command(typed) => self.reload(ActorId::Session(typed.session)),
            _ => {}
        }
    }

    /// False if the store refused it.
    pub fn store_write(&mut self, write: &Write) -> bool {
        // The checker reads audit records from the commit. Chaining them would only cost time.
        let kept = write.changes.iter().filter(|change| !matches!(change, Change::Audit(_)));
        let commit = Commit {
            id: self.fresh(),
            epoch: self.store.epoch(),
            changes: kept.cloned().collect(),
        };
        let stored = at_once(self.store.commit(commit)).is_ok();
        trace!(self, "{} of {}", if stored { "commit" } else { "REFUSED commit" }, write.author);
        for change in &write.changes {
            match change {
                Change::Run(run) => trace!(
                    self,
                    "        run {} is {:?}, crashes {}", run.id, run.phase, run.crashes
                ),
                Change::Audit(record) => trace!(self, "        audit {:?}", record.fact),
                Change::Setup(..) | Change::Event(..) => {}
                other => trace!(self, "        {other:?}"),
            }
        }
        if stored {
            self.checker.committed(&write.author, &write.changes, &mut self.coverage);
            self.copy_falls_behind(&write.changes);
        }
        stored
    }

    /// What follows a commit: wake-ups, the acknowledgement and the effects.
    fn act(&mut self, Write { author, changes, effects, stored, .. }: Write) {
        self.copy_catches_up(stored.unwrap_or(0));
        for signal in changes.iter().filter_map(Signal::of) {
            if let Signal::Wake(actor) = signal {
                (0..self.wake_ups()).for_each(|_| self.send(actor, Delivery::Wake));
            }
        }
        self.checker.acknowledged(&author, &changes);
        match author {
            Author::Run { id, at, .. } => {
                for effect in effects {
                    trace!(self, "run {id} begins {effect:?}");
                    self.checker.effect(id, &effect, &at, &mut self.coverage);
                    self.begin(id, effect);
                }
                self.rest(ActorId::Run(id));
            }
            Author::Session { id, .. } => self.rest(ActorId::Session(id)),
            Author::Command(typed) => self.rest(ActorId::Session(typed.session)),
            Author::Switch { pauses: false } => self.wake_all_with_work(),
            _ => {}
        }
    }

    fn meet_deadline(&mut self, mark: Mark) {
        let changes = match mark.subject {
            Marked::Deadline(id) => {
                let approval = at_once(self.store.approval(id)).unwrap();
                machine::meet_deadline(mark, approval.as_ref(), self.now)
            }
            Marked::Archive(id) => {
                machine::archive(mark, at_once(self.store.run(id)).unwrap().map(|it| it.run))
            }
            _ => unreachable!(),
        };
        self.stage(Author::Timer { mark, now: self.now }, changes, Vec::new());
    }

    fn attempt_errand(&mut self, sequence: u64) {
        let errand = self.store.tables().errands[&sequence].clone();
        let mut changes = Vec::new();
        if let Errand::Chat { address, post } = &errand {
            self.chat_weather();
            let inherited = sequence <= self.process.inherited;
            let progress =
                self.process.posts.entry(sequence).or_insert_with(|| Progress::new(inherited));
            let (nobody, found) = (Default::default(), self.chat.state().found);
            let delivered =
                at_once(Thread::new(&*self.store, &self.chat, &nobody, address, progress).deliver(
                    post,
                    "".as_ref(),
                    self.now,
                ));
            trace!(
                self,
                "outbox tries {post:?}: {}",
                if delivered.is_ok() { "done" } else { "not done" }
            );
            if self.chat.state().found > found {
                self.coverage.count(Rare::PostFound);
            }
            match delivered {
                Ok(done) => changes = done,
                Err(crate::runtime::outbox::Setback::Store(_)) => {}
                Err(_) => return,
            }
        }
        changes.push(Change::ErrandDone(sequence));
        self.stage(Author::Outbox(sequence), changes, Vec::new());
    }
}
