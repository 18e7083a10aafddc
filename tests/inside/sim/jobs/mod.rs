//! A second, smaller world, for reminders and their deliveries. Its clock runs fast and jumps
//! both ways, which the first world's checker of deadlines could not follow.

mod checker;
mod people;
mod service;

use std::sync::LazyLock;

use chrono::TimeDelta;
use fastrand::Rng;
use uuid::Uuid;

use self::checker::Checker;
use self::service::Process;
use super::Simulation;
use super::chat::Chat;
use super::coverage::{Coverage, Key, keys};
use super::disk::{Disk, VERSIONS};
use super::store::MemoryStore;
use super::world::{CATALOG, LAYOUT, PATIENCE, bare_tools, trace};
use crate::config::parse_policy;
use crate::domain::*;
use crate::machine::Env;
use crate::policy::{Policy, Site};

const ALLOWED: &str = "probe";
/// It asks, so a job is refused.
const GATED: &str = "git push";
/// It asks even for a job.
const ESCALATED: &str = "deploy";

static TOOLS: LazyLock<Vec<ToolInfo>> =
    LazyLock::new(|| bare_tools(&["shell", "spawn_agent", NewReminder::NAME]));
static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    let text = format!(
        "[tools]\nshell = 'ask'\nspawn_agent = 'allow'\nreminder_create = 'allow'\n\
         [[rule]]\ncommand = '{ALLOWED}'\neffect = 'allow'\n\
         [[rule]]\ncommand = '{GATED}'\neffect = 'ask'\n\
         [[rule]]\ncommand = '{ESCALATED}'\neffect = 'ask'\nunattended = 'escalate'\nexpires = '15m'"
    );
    parse_policy(&text, &LAYOUT).unwrap()
});
static ROSTER: LazyLock<Roster> = LazyLock::new(|| [owner()].into_iter().collect());

fn owner() -> Person {
    let (id, roles) = (PersonId("alice".into()), [Person::ADMIN.into()].into());
    Person { id, accounts: vec!["slack:U1".into()], roles }
}

fn owners_chat() -> Address {
    Address { platform: "slack".into(), channel: "@U1".into(), thread: String::new() }
}

keywords! {
    Seen {
        Once = "one-shot fired",
        Interval = "interval fired",
        Cron = "cron fired",
        InSession = "fired in its session",
        ByHand = "fired by hand",
        Late = "late run",
        LateSkipped = "late run left out",
        Overlapped = "overlap",
        Quiet = "check that found nothing",
        Held = "reminder held",
        Released = "held reminder fired",
        Resumed = "reminder resumed",
        Deleted = "reminder deleted",
        Halted = "pause after five failures",
        Barred = "pause for lost access",
        Denied = "job's call denied",
        ChildDenied = "call of a job's child denied",
        Granted = "job's call run on a grant",
        Answered = "job's call run on an answer",
        ChildAnswered = "call of a job's child run on an answer",
        Delivered = "output delivered",
        Retried = "output delivered at a later try",
        GivenUp = "output given up after its last try",
        Undeliverable = "output with no receiver",
        PostFound = "output found in its thread",
        ClaimLostRace = "claim that lost a race",
        HoldLostRace = "hold that lost a race",
        CrashBeforeClaim = "crash before a claim is stored",
        CrashAfterClaim = "crash between a claim and its run",
        CrashAfterDelivery = "crash between a delivery and its record",
        ClockForward = "clock set forward",
        ClockBack = "clock set back",
    }
}

/// Chances are in a thousand.
#[derive(Debug, Default, Clone, Copy)]
struct Weather {
    /// The most milliseconds that a step takes.
    pace: i64,
    crash: u32,
    jump: u32,
    bustle: u32,
    model_trouble: u32,
    chat_trouble: u32,
}

pub struct JobWorld {
    rng: Rng,
    ticks: u64,
    now: Time,
    /// The latest that the clock has shown.
    latest: Time,
    up_since: Time,
    weather: Weather,
    is_calm: bool,
    /// The owner has lost access.
    is_barred: bool,
    store: MemoryStore,
    process: Process,
    chat: Chat,
    delegation: Delegation,
    /// The owner's conversation.
    home: SessionId,
    checker: Checker,
    trace: Option<Vec<String>>,
    ids: u128,
}

impl Simulation for JobWorld {
    const FIXED_SEEDS: u64 = 300;

    fn expected() -> Vec<Key> {
        [keys(Seen::ALL), keys(&[Reason::CheckFailed])].concat()
    }

    fn begin(seed: u64, traced: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut one_of = |chances: [u32; 4]| rng.choice(chances).unwrap();
        let weather = Weather {
            pace: one_of([500, 2000, 4000, 10_000]).into(),
            crash: one_of([0, 3, 10, 30]),
            jump: one_of([0, 0, 5, 20]),
            bustle: one_of([20, 40, 80, 160]),
            model_trouble: one_of([0, 50, 300, 950]),
            chat_trouble: one_of([0, 100, 400, 900]),
        };
        let delegation = Delegation { spawn_while_asking: rng.u8(..5) == 0, ..Default::default() };
        let now = Time::UNIX_EPOCH + TimeDelta::days(9) + TimeDelta::seconds(rng.i64(0..3600));
        let chat = Chat::default();
        chat.state().searchable = rng.u8(..5) > 0;
        Self {
            ticks: 0,
            now,
            latest: now,
            up_since: now,
            weather,
            is_calm: false,
            is_barred: false,
            store: MemoryStore::new(),
            process: Process::default(),
            chat,
            home: sample::id(1),
            checker: Checker::new(sample::id(1), !delegation.spawn_while_asking),
            delegation,
            trace: traced.then(Vec::new),
            ids: 0,
            rng,
        }
    }

    fn play_out(&mut self) {
        trace!(self, "{:?}", self.weather);
        self.open_home();
        for _ in 0..self.rng.u32(100..600) {
            let millis = self.rng.i64(0..self.weather.pace);
            self.pass(TimeDelta::milliseconds(millis));
            // A held reminder has no mark, so a jump can do the most harm then.
            let is_held = self.store.tables().reminders.values().any(|it| it.is_held);
            if self.chance(self.weather.crash) {
                self.crash();
            } else if self.chance(if is_held { 40 } else { self.weather.jump }) {
                self.set_clock();
            } else if self.chance(self.weather.bustle) {
                self.owner_acts();
            } else if !self.work() {
                let seconds = self.rng.i64(0..40);
                self.pass(TimeDelta::seconds(seconds));
            }
        }
        (self.weather, self.is_calm, self.now) = (Weather::default(), true, self.latest);
        self.come_to_rest();
        while self.answer_some() {
            self.come_to_rest();
        }
        // Or they would fire all through the three days of retries.
        self.pause_all();
        self.come_to_rest();
        while let Some(due) = self.next_deadline() {
            self.now = self.now.max(due);
            self.come_to_rest();
        }
        self.checker.at_end(&self.store.tables(), &self.chat.state());
    }

    fn account(self) -> (Coverage, u64, Option<Vec<String>>) {
        (self.checker.coverage, self.ticks, self.trace)
    }
}

impl JobWorld {
    /// As on a real clock, no two steps see the same instant.
    fn pass(&mut self, time: TimeDelta) {
        self.ticks += 1;
        self.now += time + TimeDelta::nanoseconds(1);
        self.latest = self.latest.max(self.now);
    }

    fn come_to_rest(&mut self) {
        loop {
            self.pass(TimeDelta::zero());
            assert!(self.ticks < PATIENCE, "liveness: the world does not come to rest");
            if !self.work() {
                return self.checker.at_rest(&self.store.tables(), self.now);
            }
        }
    }

    fn set_clock(&mut self) {
        let seconds = self.rng.i64(-900..1200);
        self.now += TimeDelta::seconds(seconds);
        trace!(self, "the clock is set to {}", self.now);
        self.checker.coverage.count(if seconds < 0 { Seen::ClockBack } else { Seen::ClockForward });
    }

    fn next_deadline(&self) -> Option<Time> {
        let tables = self.store.tables();
        tables.marks.keys().find(|it| it.subject.kind() == MarkKind::Deadline).map(|it| it.since)
    }

    fn chance(&mut self, per_mille: u32) -> bool {
        self.rng.u32(..1000) < per_mille
    }

    fn pick<T>(&mut self, items: impl IntoIterator<Item = T>) -> Option<T> {
        self.rng.choice(Vec::from_iter(items))
    }

    /// Leaves room for the ids that a step mints from it.
    fn fresh<Id: From<Uuid>>(&mut self) -> Id {
        self.ids += 0x100;
        sample::id(self.ids)
    }

    fn with_env<T>(&mut self, step: impl FnOnce(&Env) -> T) -> T {
        let (ids, epoch) = (IdMint::new(self.fresh()), self.store.tables().epoch);
        let standing = self.store.tables().orders.values().cloned().collect();
        step(&Env {
            now: self.now,
            ids,
            epoch,
            policy: &POLICY,
            standing: &standing,
            people: &ROSTER,
            jobs: &JobSettings { platforms: vec!["slack".into()], ..JobSettings::default() },
            site: Site { layout: &LAYOUT, files: &Disk([VERSIONS[0]; 2]), tools: &TOOLS },
            shelf: &*CATALOG,
            model_named: &|_, _| None,
            delegation: &self.delegation,
            bounds: &Bounds::default(),
            touring: false,
            draining: false,
        })
    }
}
