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
mod kin;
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

use self::coverage::Coverage;
use self::world::World;

const FIXED_SEEDS: u64 = 1000;
/// Any change of wording deals the seeds anew, and they may then miss one of the rarest races.
const SPARE_SEEDS: u64 = 4000;

/// A broken promise is a panic. The seed is then run again, this time with a trace.
fn run(seed: u64) -> Result<(Coverage, u64), String> {
    let play = |world: &mut World| catch_unwind(AssertUnwindSafe(|| world.play()));
    let mut world = World::new(seed, false);
    let Err(panic) = play(&mut world) else {
        return Ok((world.coverage, world.ticks));
    };
    let mut again = World::new(seed, true);
    let reproduced = play(&mut again).is_err();
    let cause = panic
        .downcast_ref::<String>()
        .cloned()
        .or_else(|| Some(panic.downcast_ref::<&str>()?.to_string()));
    let report = format!(
        "{}\nseed {seed} FAILED: {}\n",
        again.trace.unwrap().join("\n"),
        cause.unwrap_or_default()
    );
    Err(report.replace("00000000-0000-0000-0000-00000", "#")
        + &format!("`scripts/simulate 1 {seed}` runs it again (reproduced: {reproduced})"))
}

fn run_all(seeds: Range<u64>) -> (Coverage, u64) {
    let next = AtomicU64::new(seeds.start);
    let work = || {
        let (mut coverage, mut ticks) = (Coverage::default(), 0);
        while let Some(seed) =
            Some(next.fetch_add(1, Ordering::Relaxed)).filter(|seed| seeds.contains(seed))
        {
            let (reached, more_ticks) =
                run(seed).inspect_err(|_| next.store(seeds.end, Ordering::Relaxed))?;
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

#[test]
fn the_promises_hold() {
    let setting =
        |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (first, count) = (setting("SIM_FIRST_SEED", 0), setting("SIM_SEEDS", FIXED_SEEDS));
    let (mut coverage, ticks) = run_all(first..first + count);
    println!("{}{count} seeds from {first}, {ticks} steps, no promise broken", coverage.report());
    if count < FIXED_SEEDS {
        return;
    }
    coverage.add(races::rival_spawns());
    for spare in (first + count..).take(SPARE_SEEDS as usize).step_by(50) {
        if !coverage.never_reached().is_empty() {
            coverage.add(run_all(spare..spare + 50).0);
        }
    }
    assert_eq!(coverage.never_reached(), [""; 0], "never reached");
}

#[test]
fn a_seed_always_plays_the_same() {
    let trace = |seed| {
        let mut world = World::new(seed, true);
        world.play();
        world.trace.unwrap()
    };
    assert!((0..10).all(|seed| trace(seed) == trace(seed)) && trace(0) != trace(1));
}
