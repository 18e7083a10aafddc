//! Deterministic simulation. The production machines, policy, recovery, clicks, posts,
//! deadlines, restore and retention run on a store in memory and a virtual clock.
//! One seed decides all the rest: what people and models do, what goes wrong,
//! and the order of every read, commit and effect.
//!
//! `scripts/simulate` runs as many seeds as asked.

mod ceilings;
mod chat;
mod checker;
mod commands;
mod coverage;
mod disk;
mod faults;
mod jobs;
mod kin;
mod leases;
mod model;
mod orders;
mod people;
mod policies;
mod races;
mod service;
mod staff;
pub mod store;
mod tables;
mod work;
pub mod world;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};

use self::coverage::{Coverage, Key, Rare, keys};
use self::jobs::JobWorld;
use self::world::World;
use crate::domain::{ApprovalState, CallStatus, Reason, RunState};

/// Any change of wording deals the seeds anew, and they may then miss one of the rarest races.
const SPARE_SEEDS: u64 = 4000;

trait Simulation {
    /// How many `cargo test` plays.
    const FIXED_SEEDS: u64;

    /// What those seeds must reach.
    fn expected() -> Vec<Key>;
    fn begin(seed: u64, traced: bool) -> Self;
    fn play_out(&mut self);
    /// What it reached, its number of steps, and its trace.
    fn account(self) -> (Coverage, u64, Option<Vec<String>>);
}

impl Simulation for World {
    const FIXED_SEEDS: u64 = 1000;

    fn expected() -> Vec<Key> {
        let mut reasons = Reason::ALL.to_vec();
        // Only a job has a check.
        reasons.retain(|reason| *reason != Reason::CheckFailed);
        let (calls, requests) = (keys(CallStatus::ALL), keys(ApprovalState::ALL));
        [keys(RunState::ALL), keys(&reasons), calls, requests, keys(Rare::ALL)].concat()
    }

    fn begin(seed: u64, traced: bool) -> Self {
        Self::new(seed, traced)
    }

    fn play_out(&mut self) {
        self.play();
    }

    fn account(self) -> (Coverage, u64, Option<Vec<String>>) {
        (self.coverage, self.ticks, self.trace)
    }
}

/// A broken promise is a panic. The seed is then run again, this time with a trace.
fn run<S: Simulation>(seed: u64) -> Result<(Coverage, u64), String> {
    let play = |world: &mut S| catch_unwind(AssertUnwindSafe(|| world.play_out()));
    let mut world = S::begin(seed, false);
    let Err(panic) = play(&mut world) else {
        let (coverage, ticks, _) = world.account();
        return Ok((coverage, ticks));
    };
    let mut again = S::begin(seed, true);
    let reproduced = play(&mut again).is_err();
    let cause = panic
        .downcast_ref::<String>()
        .cloned()
        .or_else(|| Some(panic.downcast_ref::<&str>()?.to_string()));
    let report = format!(
        "{}\nseed {seed} FAILED: {}\n",
        again.account().2.unwrap().join("\n"),
        cause.unwrap_or_default()
    );
    Err(report.replace("00000000-0000-0000-0000-00000", "#")
        + &format!("`scripts/simulate 1 {seed}` runs it again (reproduced: {reproduced})"))
}

fn run_all<S: Simulation>(seeds: Range<u64>) -> (Coverage, u64) {
    let next = AtomicU64::new(seeds.start);
    let work = || {
        let (mut coverage, mut ticks) = (Coverage::default(), 0);
        while let Some(seed) =
            Some(next.fetch_add(1, Ordering::Relaxed)).filter(|seed| seeds.contains(seed))
        {
            let (reached, more_ticks) =
                run::<S>(seed).inspect_err(|_| next.store(seeds.end, Ordering::Relaxed))?;
            coverage.add(reached);
            ticks += more_ticks;
        }
        Ok::<_, String>((coverage, ticks))
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let results: Vec<_> = std::thread::scope(|scope| {
        (0..threads)
            .map(|_| scope.spawn(work))
            .collect::<Vec<_>>()
            .into_iter()
            .map(|it| it.join().unwrap())
            .collect()
    });
    results.into_iter().map(|result| result.unwrap_or_else(|report| panic!("{report}"))).fold(
        Default::default(),
        |(mut all, sum), (coverage, ticks)| {
            all.add(coverage);
            (all, sum + ticks)
        },
    )
}

/// Plays the seeds that were asked for. `scripted` adds races that are too rare for them.
fn simulate<S: Simulation>(scripted: impl FnOnce() -> Coverage) {
    let setting =
        |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (first, count) = (setting("SIM_FIRST_SEED", 0), setting("SIM_SEEDS", S::FIXED_SEEDS));
    let ((mut coverage, ticks), expected) = (run_all::<S>(first..first + count), S::expected());
    let report = coverage.report(&expected);
    println!("{report}{count} seeds from {first}, {ticks} steps, no promise broken");
    if count < S::FIXED_SEEDS {
        return;
    }
    coverage.add(scripted());
    for spare in (first + count..).take(SPARE_SEEDS as usize).step_by(50) {
        if !coverage.never_reached(&expected).is_empty() {
            coverage.add(run_all::<S>(spare..spare + 50).0);
        }
    }
    assert_eq!(coverage.never_reached(&expected), [""; 0], "never reached");
}

#[test]
fn the_promises_hold_for_people() {
    simulate::<World>(races::rival_spawns);
}

/// In turn: a report behind a damaged one, a damaged report in a backup, for a turn that has the
/// floor too, and a bare `/answer` beside a damaged question.
#[test]
fn the_promises_hold_for_rare_damage() {
    for seed in [9347, 33_921, 141_434, 98_628] {
        run::<World>(seed).unwrap_or_else(|report| panic!("{report}"));
    }
}

#[test]
fn the_promises_hold_for_jobs() {
    simulate::<JobWorld>(Coverage::default);
}

#[test]
fn a_seed_always_plays_the_same() {
    fn trace<S: Simulation>(seed: u64) -> Vec<String> {
        let mut world = S::begin(seed, true);
        world.play_out();
        world.account().2.unwrap()
    }
    for trace in [trace::<World>, trace::<JobWorld>] {
        assert!((0..10).all(|seed| trace(seed) == trace(seed)) && trace(0) != trace(1));
    }
}
