//! Cycles per second: model, park, answer, tool, model, outcome. `docs/performance.md` has the method.
//!
//! Usage: `cargo bench --bench cycle [-- RUNS]`

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

mod measure;
#[path = "../tests/support/mod.rs"]
mod support;

use std::io::Write;
use std::time::Instant;

use futures_util::{StreamExt, stream};
use measure::*;
use sha2::{Digest, Sha256};
use support::*;

const IN_FLIGHT: usize = 32;
const LATENCY_SAMPLES: usize = 100;
const SCRIPT: &str = r#"
[[turn]]
steps = [
  { call = "file_write", arguments = { path = "effects.log", content = "x\n", append = true } },
  { say = "done" },
]
"#;

/// A run and its request.
type Ticket = (String, String);

impl Client {
    async fn park(&self, number: usize) -> Ticket {
        let task: String =
            (0..64).map(|part| hex::encode(Sha256::digest(format!("{number}/{part}")))).collect();
        let session =
            text(&self.call("/v1/sessions", Some(json!({"audience": "team"}))).await["id"]);
        let run = text(
            &self
                .call(&format!("/v1/sessions/{session}/messages"), Some(json!({"text": task})))
                .await["run"],
        );
        let approval =
            text(&self.call(&format!("/v1/runs/{run}?wait=60s"), None).await["approvals"][0]);
        (run, approval)
    }

    async fn finish(&self, (run, approval): Ticket) {
        self.call(&format!("/v1/approvals/{approval}/answer"), Some(json!({"choice": "once"})))
            .await;
        assert_eq!(self.call(&format!("/v1/runs/{run}?wait=60s"), None).await["output"], "done");
    }

    async fn park_many(&self, count: usize) -> Vec<Ticket> {
        stream::iter(0..count)
            .map(|number| self.park(number))
            .buffer_unordered(IN_FLIGHT)
            .collect()
            .await
    }
}

/// Returns the value, the seconds, and the CPU seconds of the service and this client together.
async fn measure<T>(service: &Service, phase: impl Future<Output = T>) -> (T, f64, f64) {
    let cpu = || [service.process.0.id(), std::process::id()].map(cpu_seconds).iter().sum::<f64>();
    let (cpu_before, began) = (cpu(), Instant::now());
    let value = phase.await;
    (value, began.elapsed().as_secs_f64(), cpu() - cpu_before)
}

fn raw_sync_ms(home: &Home) -> f64 {
    let mut file = std::fs::File::create(home.path("probe")).unwrap();
    let append = |_| {
        let began = Instant::now();
        file.write_all(&[1; 4096]).and_then(|()| file.sync_data()).unwrap();
        began.elapsed().as_secs_f64()
    };
    median_ms((0..1000).map(append).collect())
}

fn main() {
    let runs: usize = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(1000);
    let home = Home::scripted(SCRIPT, "");
    home.team_policy("file_write = 'ask'");
    let raw_sync_ms = raw_sync_ms(&home);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();

    let service = home.serve();
    let client = Client::of(&service);
    runtime.block_on(async { client.finish(client.park(runs).await).await });
    let idle_mib = resident_mib(&service);
    let spare = runtime.block_on(client.park(runs + 1));
    let (tickets, park_s, park_cpu) = runtime.block_on(measure(&service, client.park_many(runs)));
    let parked_mib = resident_mib(&service);

    service.kill_9();
    let began = Instant::now();
    let service = home.serve();
    let client = Client::of(&service);
    runtime.block_on(client.finish(spare));
    let restart_s = began.elapsed().as_secs_f64();

    let finish_all =
        stream::iter(tickets).for_each_concurrent(IN_FLIGHT, |ticket| client.finish(ticket));
    let ((), finish_s, finish_cpu) = runtime.block_on(measure(&service, finish_all));
    assert_eq!(
        home.read("workspace/effects.log").unwrap().lines().count(),
        runs + 2,
        "each call runs once"
    );

    let singles = runtime.block_on(client.park_many(LATENCY_SAMPLES));
    let latencies = singles
        .into_iter()
        .map(|ticket| runtime.block_on(measure(&service, client.finish(ticket))).1);
    let figures = json!({
        "runs": runs,
        "cycles_per_s": rounded(runs as f64 / (park_s + finish_s)),
        "cpu_ms_per_cycle": rounded(1000.0 * (park_cpu + finish_cpu) / runs as f64),
        "park_s": rounded(park_s),
        "finish_s": rounded(finish_s),
        "kill_to_first_outcome_s": rounded(restart_s),
        "answer_to_outcome_p50_ms": median_ms(latencies.collect()),
        "rss_idle_mib": idle_mib,
        "rss_parked_mib": parked_mib,
        "fdatasync_p50_ms": raw_sync_ms,
    });
    println!("{figures}");
}
