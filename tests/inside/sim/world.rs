//! Everything in one simulation, and the loop that picks what happens next.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use chrono::TimeDelta;
use fastrand::Rng;
use futures_util::FutureExt;
use serde_json::Value;
use uuid::Uuid;

use super::ceilings::{Ceilings, HASTY, Pace};
use super::chat::Chat;
use super::checker::{Checker, Moment};
use super::coverage::Coverage;
use super::disk::{Disk, VERSIONS};
use super::faults::Weather;
use super::kin::{self, CHATTY};
use super::leases::Straggler;
use super::people::People;
use super::policies::{Rules, TOOLS};
use super::service::Process;
use super::staff::Staff;
use super::store::MemoryStore;
use crate::config::parse_policy;
use crate::domain::*;
use crate::machine::Env;
use crate::policy::{Layout, Policy, Site};
use crate::tools::Toolbox;

/// A calm world that has not come to rest by now never will.
pub const PATIENCE: u64 = 20_000;

/// Without the words for models, which every new run would spend time hashing.
pub fn bare_tools(names: &[&str]) -> Vec<ToolInfo> {
    let bare = |tool: &ToolInfo| {
        let (name, description, parameters) =
            (tool.spec.name.clone(), String::new(), String::new());
        ToolInfo { spec: Arc::new(ToolSpec { name, description, parameters }), ..tool.clone() }
    };
    Toolbox::new()
        .infos()
        .iter()
        .filter(|tool| names.contains(&tool.spec.name.as_str()))
        .map(bare)
        .collect()
}

static TOOL_INFOS: LazyLock<Vec<ToolInfo>> = LazyLock::new(|| bare_tools(&TOOLS));
pub static LAYOUT: LazyLock<Layout> = LazyLock::new(|| Layout {
    home: "/layby".into(),
    user_home: "/user".into(),
    sessions: "/sessions".into(),
    ..Layout::default()
});
pub static CATALOG: LazyLock<Arc<Catalog>> = LazyLock::new(|| {
    let agent = |(name, pace): (&str, Pace)| Agent {
        name: name.into(),
        description: "Works.".into(),
        prompt: "Work.".into(),
        plan: Pace { seconds: None, ..pace }.plan(),
        tools: (name == CHATTY)
            .then(|| ["*", "send_to_agent", "ask_user"].map(String::from).into()),
        ..Agent::default()
    };
    Catalog {
        agents: [
            ("worker", Pace::default()),
            (CHATTY, Pace::default()),
            ("reviewer", Pace::default()),
            HASTY,
        ]
        .map(agent)
        .map(|it| (it.name.clone(), Arc::new(it)))
        .into(),
        ..Catalog::default()
    }
    .into()
});

macro_rules! trace {
    ($world:expr, $($words:tt)+) => {
        if let Some(trace) = &mut $world.trace {
            let line = format!("{:>5} {}", $world.ticks, format_args!($($words)+));
            trace.push(crate::domain::text::head(&line, 600).to_owned());
        }
    };
}
pub(super) use trace;

/// Nothing in memory ever has to wait.
pub fn at_once<T>(future: impl Future<Output = T>) -> T {
    future.now_or_never().unwrap()
}

pub struct World {
    pub seed: u64,
    pub rng: Rng,
    pub ticks: u64,
    pub now: Time,
    pub weather: Weather,
    pub store: Arc<MemoryStore>,
    pub process: Process,
    pub stragglers: Vec<Straggler>,
    pub chat: Chat,
    pub people: People,
    pub rules: [Rules; 3],
    /// Compiled when they are first needed.
    policies: BTreeMap<Audience, Policy>,
    staff: Staff,
    pub roster: Roster,
    pub disk: Disk,
    pub delegation: Delegation,
    pub child_slots: usize,
    pub ceilings: Ceilings,
    pub bounds: Bounds,
    /// The calls of the next reply in a calm.
    pub script: Vec<(String, Value)>,
    pub tags: u32,
    pub backup: Option<(Vec<Record>, Checker)>,
    pub checker: Checker,
    pub coverage: Coverage,
    pub trace: Option<Vec<String>>,
    ids: u128,
}

impl World {
    pub fn new(seed: u64, traced: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (staff, ceilings) = (Staff::draw(&mut rng), Ceilings::draw(&mut rng));
        let delegation = kin::draw_settings(&mut rng);
        let mut world = Self {
            seed,
            ticks: 0,
            // Many seeds see the day of a budget end.
            now: Time::UNIX_EPOCH + TimeDelta::days(1) - TimeDelta::seconds(rng.i64(0..1000)),
            weather: Weather::draw(&mut rng),
            store: Arc::new(MemoryStore::new()),
            process: Process::default(),
            stragglers: Vec::new(),
            chat: Chat::default(),
            people: People::default(),
            rules: std::array::from_fn(|_| Rules::draw(&mut rng)),
            staff,
            roster: staff.roster(),
            disk: Disk([VERSIONS[0]; 2]),
            policies: BTreeMap::new(),
            checker: Checker::under(delegation.clone()),
            delegation,
            ceilings,
            bounds: ceilings.bounds(),
            script: Vec::new(),
            tags: 0,
            child_slots: rng.usize(1..3),
            backup: None,

            coverage: Coverage::default(),
            trace: traced.then(Vec::new),
            ids: 0,
            rng,
        };
        world.chat.state().searchable = world.chance(800);
        world
    }

    pub fn play(&mut self) {
        trace!(self, "{:?}", self.ceilings);
        trace!(self, "{:?}", self.delegation);
        for _ in 0..self.rng.u32(50..500) {
            self.tick();
            if !self.misfortune() && (self.chance(self.weather.bustle) || !self.work()) {
                self.someone_acts();
            }
        }
        self.calm();
        self.come_to_rest();
        self.check_at_rest(false);
        if self.rng.bool() {
            self.now += TimeDelta::hours(1);
            self.come_to_rest();
            self.check_at_rest(false);
        }
        let deadline = self.ticks + PATIENCE;
        while self.people_settle_a_request() {
            assert!(self.ticks < deadline, "liveness: people are asked again and again");
        }
        self.check_at_rest(true);
        self.check_that_retention_leaves_nothing();
    }

    /// In a calm the clock stands still, or reminders would never let the world rest.
    fn tick(&mut self) {
        self.ticks += 1;
        if !self.weather.calm {
            self.now += TimeDelta::milliseconds(self.rng.i64(0..2000));
        }
    }

    pub fn come_to_rest(&mut self) {
        let deadline = self.ticks + PATIENCE;
        while self.work() {
            self.tick();
            assert!(self.ticks < deadline, "liveness: the world does not come to rest");
        }
    }

    /// For what is too slow to happen in most seeds, such as a flood or a huge call. Such
    /// seeds come last, so that a planted bug is mostly caught before them.
    pub fn is_rare_seed(&self, kind: u64) -> bool {
        self.seed % 1000 == 1000 - kind
    }

    /// True this many times in a thousand.
    pub fn chance(&mut self, per_mille: u32) -> bool {
        per_mille > 0 && self.rng.u32(..1000) < per_mille
    }

    pub fn pick<T>(&mut self, items: impl IntoIterator<Item = T>) -> Option<T> {
        self.rng.choice(items.into_iter().collect::<Vec<_>>())
    }

    /// Leaves room for the ids that a step mints from it.
    pub fn fresh<Id: From<Uuid>>(&mut self) -> Id {
        self.ids += 0x100;
        Uuid::from_u128(self.ids).into()
    }

    pub fn some_audience(&mut self) -> Audience {
        use Audience::{Personal, Public, Team};
        self.pick([Team, Team, Team, Personal, Public]).unwrap()
    }

    pub fn edit_rule(&mut self, audience: Audience, subject: &str) {
        let rules = &mut self.rules[audience as usize];
        rules.edit(subject, &mut self.rng);
        trace!(self, "policy of {audience}: {subject} = {:?}", rules.get(subject));
        self.policies.remove(&audience);
    }

    pub fn set_ceilings(&mut self, ceilings: Ceilings) {
        trace!(self, "{ceilings:?}");
        (self.ceilings, self.bounds) = (ceilings, ceilings.bounds());
    }

    pub fn change_staff(&mut self) {
        self.staff = Staff::draw(&mut self.rng);
        self.roster = self.staff.roster();
        trace!(self, "{:?}", self.staff);
    }

    pub fn moment(&self, audience: Audience) -> Moment {
        let unfollowed = self.process.unfollowed.front();
        Moment {
            now: self.now,
            rules: self.rules[audience as usize],
            staff: self.staff,
            disk: self.disk,
            ceilings: self.ceilings,
            commits_known: unfollowed.map_or(self.checker.commits, |(commit, _)| commit - 1),
        }
    }

    pub fn with_env<T>(&mut self, audience: Audience, step: impl FnOnce(&Env) -> T) -> T {
        let (ids, epoch) = (IdMint::new(self.fresh()), self.store.tables().epoch);
        let compile = || parse_policy(&self.rules[audience as usize].text(), &LAYOUT).unwrap();
        step(&Env {
            now: self.now,
            ids,
            epoch,
            policy: self.policies.entry(audience).or_insert_with(compile),
            standing: &self.process.standing,
            people: &self.roster,
            jobs: &JobSettings::default(),
            site: Site { layout: &LAYOUT, files: &self.disk, tools: &TOOL_INFOS },
            shelf: &*CATALOG,
            model_named: &|_, _| None,
            delegation: &self.delegation,
            bounds: &self.bounds,
            touring: false,
            draining: self.process.draining,
        })
    }
}
