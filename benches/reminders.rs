//! What reminders cost while they wait, and what a burst of them costs a person.
//! `docs/performance.md` has the method.
//!
//! Usage: `cargo bench --bench reminders [-- IDLE]`

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

mod measure;
#[path = "../tests/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use chrono::Utc;
use futures_util::{StreamExt, stream};
use measure::*;
use support::*;

const BURST: usize = 1000;
const IDLE: Duration = Duration::from_secs(30);
/// Enough to create the burst before it is due.
const LEAD: Duration = Duration::from_secs(10);
const QUIET_SAMPLES: usize = 100;
const SCRIPT: &str = r#"
[[turn]]
when = "chat"
steps = [{ say = "done" }]

[[turn]]
when = "gated"
steps = [{ call = "shell", arguments = { command = "true" } }, { say = "done" }]

[[turn]]
steps = [
  { call = "file_write", arguments = { path = "fired.log", content = "\n", append = true } },
  { say = "done" },
]
"#;

impl Client {
    async fn create(&self, count: usize, schedule: impl Fn(usize) -> String) {
        let create = async |number| {
            let body =
                json!({"schedule": schedule(number), "prompt": "note it", "audience": "team"});
            self.call("/v1/reminders", Some(body)).await;
        };
        stream::iter(0..count).for_each_concurrent(IN_FLIGHT, create).await;
    }
}

/// Seconds from a message to its reply, and from a click to its run's outcome.
fn person(api: &Api) -> [f64; 2] {
    let session = api.session("team");
    let began = Instant::now();
    api.completed(&api.say(&session, "chat"));
    let turn = began.elapsed();
    let run = api.say(&session, "gated");
    let request = api.parked(&run).remove(0);
    let began = Instant::now();
    api.approve(&request);
    api.completed(&run);
    [turn, began.elapsed()].map(|it| it.as_secs_f64())
}

fn latencies(samples: &[[f64; 2]]) -> Value {
    let of = |which: usize| {
        let seconds: Vec<_> = samples.iter().map(|it| it[which]).collect();
        let worst = rounded(1000.0 * seconds.iter().copied().fold(0.0, f64::max));
        json!({"p50_ms": median_ms(seconds), "max_ms": worst})
    };
    json!({"samples": samples.len(), "turn": of(0), "click": of(1)})
}

fn idle(service: &Service) -> Value {
    let cpu = || cpu_seconds(service.process.0.id());
    // Lets the store finish what the last phase left it to do.
    std::thread::sleep(IDLE / 3);
    let before = cpu();
    std::thread::sleep(IDLE);
    let share = (cpu() - before) / IDLE.as_secs_f64();
    json!({"cpu_percent": rounded(100.0 * share), "rss_mib": resident_mib(service)})
}

fn main() {
    let count: usize = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(100_000);
    let home = Home::scripted(SCRIPT, "");
    home.team_policy("file_write = 'allow'\nshell = 'ask'");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let service = home.serve();
    // A new one each time, since the service closes the connections that lie idle.
    let (client, with_none) = (|| Client::of(&service), idle(&service));
    runtime.block_on(client().create(count, |number| format!("every {}m", 1440 + number)));
    let with_all = idle(&service);
    let quiet: Vec<_> = (0..QUIET_SAMPLES).map(|_| person(&service)).collect();

    let (due, began) = (Utc::now() + LEAD, Instant::now() + LEAD);
    runtime.block_on(client().create(BURST, |_| due.to_rfc3339()));
    std::thread::sleep(began - Instant::now());
    let fired = || home.read("workspace/fired.log").map_or(0, |log| log.len());
    let during: Vec<_> =
        std::iter::from_fn(|| (fired() < BURST).then(|| person(&service))).collect();
    let burst_s = began.elapsed().as_secs_f64();
    assert_eq!((fired(), service.audit("job_fired").len()), (BURST, BURST), "each fires once");
    let figures = json!({
        "reminders": count,
        "idle_with_none": with_none,
        "idle_with_all": with_all,
        "burst_s": rounded(burst_s),
        "before_burst": latencies(&quiet),
        "during_burst": latencies(&during),
    });
    println!("{figures}");
}
