//! The cycle on one, two and three nodes that share a PostgreSQL, and how long a takeover takes.
//! `docs/scaling.md` has the method.
//!
//! Usage: `cargo bench --bench nodes [-- RUNS] [takeover]`

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

mod measure;
#[path = "../tests/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use measure::*;
use support::*;

/// An idle connection reports its counts within this time.
const STATISTICS_LAG: Duration = Duration::from_secs(11);
const COUNTS: [(&str, &str); 4] = [
    ("statements", "select xact_commit from pg_stat_database where datname = 'postgres'"),
    ("groups", "select sum(last_write) from layby.nodes"),
    ("wal_bytes", "select pg_current_wal_lsn() - '0/0'"),
    ("stored_bytes", "select pg_database_size('postgres')"),
];

/// Of the server and the processes that it has now.
fn database_cpu_seconds(database: &Postgres) -> f64 {
    let server = database.process.0.id();
    let children =
        std::fs::read_to_string(format!("/proc/{server}/task/{server}/children")).unwrap();
    children
        .split_whitespace()
        .map(|pid| pid.parse().unwrap())
        .chain([server])
        .map(cpu_seconds)
        .sum()
}

fn cycles(count: usize, runs: usize) -> Value {
    let (database, shared) = (Postgres::start(), Home::empty());
    let homes =
        Vec::from_iter((0..count).map(|_| cycle_home("").join(&shared, &database.url(), "")));
    let nodes = Vec::from_iter(homes.iter().map(Home::serve));
    let (runtime, client) = (runtime(), Client::of_any(&nodes));
    let go = |runs| {
        runtime.block_on(async {
            let tickets = client.park_many(runs).await;
            stream::iter(tickets).for_each_concurrent(IN_FLIGHT, |it| client.finish(it)).await
        })
    };
    let counts = || {
        std::thread::sleep(STATISTICS_LAG);
        COUNTS.map(|(_, sql)| database.query(sql).parse::<f64>().unwrap())
    };
    let cpu = || {
        let of_nodes = nodes.iter().map(|node| cpu_seconds(node.process.0.id())).sum();
        [of_nodes, database_cpu_seconds(&database), cpu_seconds(std::process::id())]
    };
    go(IN_FLIGHT);
    let (counted, spent, began) = (counts(), cpu(), Instant::now());
    go(runs);
    let (seconds, used) = (began.elapsed().as_secs_f64(), cpu());
    assert_eq!(
        shared.read(EFFECTS).unwrap().lines().count(),
        runs + IN_FLIGHT,
        "each call runs once"
    );
    let mut figures =
        json!({"nodes": count, "n": runs, "cycles_per_s": rounded(runs as f64 / seconds)});
    for (name, (used, spent)) in ["nodes", "database", "client"].iter().zip(used.iter().zip(spent))
    {
        figures[format!("{name}_cpu_ms_per_cycle")] =
            json!(rounded(1000.0 * (used - spent) / runs as f64));
    }
    for ((name, _), (now, before)) in COUNTS.iter().zip(counts().iter().zip(counted)) {
        figures[format!("{name}_per_cycle")] = json!(rounded((now - before) / runs as f64));
    }
    figures
}

/// From `kill -9` of a node in a tool until another has ended the run.
fn takeover() -> Value {
    let script = "[[turn]]\nsteps = [{ call = 'shell', arguments = { command = 'echo > started; sleep 300' } }, { say = 'done' }]";
    let (database, shared) = (Postgres::start(), Home::empty());
    let homes = [(); 2].map(|()| Home::scripted(script, "").join(&shared, &database.url(), ""));
    homes.iter().for_each(|home| home.team_policy("shell = 'allow'"));
    let [first, second] = homes.each_ref().map(Home::serve);
    let (_, run) = first.start("go");
    shared.await_file("workspace/started");
    let began = Instant::now();
    first.kill_9();
    second.completed(&run);
    json!({"takeover_s": rounded(began.elapsed().as_secs_f64())})
}

fn main() {
    match is_asked("takeover") {
        true => (0..3).for_each(|_| println!("{}", takeover())),
        false => (1..=3).for_each(|count| println!("{}", cycles(count, number_or(2000)))),
    }
}
