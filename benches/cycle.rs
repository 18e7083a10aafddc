//! The cycle that the peers run, with their figures under their names. `docs/performance.md` has the method.
//!
//! Usage: `cargo bench --bench cycle [-- RUNS]`

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

mod measure;
#[path = "../tests/support/mod.rs"]
mod support;

use std::time::Instant;

use futures_util::{StreamExt, stream};
use measure::*;
use support::*;

const LATENCY_SAMPLES: usize = 100;

/// In seconds. The CPU is counted until the service has settled.
#[derive(Default)]
struct Spent {
    clock: f64,
    server: f64,
    client: f64,
}

impl Spent {
    async fn on<T>(&mut self, service: &Service, phase: impl Future<Output = T>) -> T {
        let cpu = || [service.process.0.id(), std::process::id()].map(cpu_seconds);
        let (before, began) = (cpu(), Instant::now());
        let value = phase.await;
        self.clock += began.elapsed().as_secs_f64();
        settle(service);
        self.server += cpu()[0] - before[0];
        self.client += cpu()[1] - before[1];
        value
    }
}

async fn cycles(runs: usize) -> Value {
    let (home, mut spent) = (cycle_home(""), Spent::default());
    let raw_sync_ms = raw_sync_ms(&home);
    let service = home.serve();
    let client = Client::of(&service);
    client.finish(client.park().await).await;
    settle(&service);
    let idle_mib = resident_mib(&service);
    let spare = client.park().await;
    let tickets = spent.on(&service, client.park_many(runs)).await;
    let (park_s, parked_mib) = (spent.clock, resident_mib(&service));

    service.kill_9();
    let (first_tool, began) = (tool_starts(&home, 1), Instant::now());
    let service = home.serve();
    let client = Client::of(&service);
    client.finish(spare).await;
    let restart = first_tool.recv().unwrap() - began;
    settle(&service);

    let finish_all = stream::iter(tickets).for_each_concurrent(IN_FLIGHT, |it| client.finish(it));
    spent.on(&service, finish_all).await;
    assert_eq!(home.read(EFFECTS).unwrap().lines().count(), runs + 2, "each call runs once");

    let singles = client.park_many(LATENCY_SAMPLES).await;
    settle(&service);
    let latencies = client.answer_each(&home, singles).await;
    let each_ms = |seconds: f64| rounded(1000.0 * seconds / runs as f64);
    json!({
        "peer": "layby",
        "n": runs,
        "cycles_per_s": rounded(runs as f64 / spent.clock),
        "cpu_ms_per_cycle": each_ms(spent.server + spent.client),
        "server_cpu_ms_per_cycle": each_ms(spent.server),
        "park_s": rounded(park_s),
        "finish_s": rounded(spent.clock - park_s),
        "restart_s": restart.as_millis() as f64 / 1000.0,
        "answer_to_tool_p50_ms": percentile_ms(&latencies, 50),
        "answer_to_tool_p99_ms": percentile_ms(&latencies, 99),
        "rss_idle_mib": idle_mib,
        "server_rss_idle_mib": idle_mib,
        "rss_parked_mib": parked_mib,
        "fdatasync_p50_ms": raw_sync_ms,
    })
}

fn main() {
    println!("{}", runtime().block_on(cycles(number_or(1000))));
}
