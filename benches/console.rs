//! How long the console's pages take with many runs stored. `docs/performance.md` has the method.
//!
//! Usage: `cargo bench --bench console [-- RUNS]`

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

mod measure;
#[path = "../tests/support/mod.rs"]
mod support;

use std::time::Instant;

use futures_util::{StreamExt, stream};
use measure::*;
use support::*;

const RUNS_IN_A_SESSION: usize = 20;
const SAMPLES: usize = 20;
const SCRIPT: &str = r#"
[[turn]]
when = "gated"
steps = [{ call = "shell", arguments = { command = "true" } }, { say = "done" }]

[[turn]]
steps = [{ say = "done" }]
"#;

/// Its last run stays parked.
async fn fill_session(client: &Client) {
    let session = client.call("/v1/sessions", Some(json!({"audience": "team"}))).await;
    let path = format!("/v1/sessions/{}/messages", text(&session["id"]));
    for number in 1..=RUNS_IN_A_SESSION {
        let words = if number == RUNS_IN_A_SESSION { "gated" } else { "hello" };
        let run = client.call(&path, Some(json!({"text": words}))).await;
        client.call(&format!("/v1/runs/{}?wait=30s", text(&run["run"])), None).await;
    }
}

fn main() {
    let count: usize = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(100_000);
    let home = Home::scripted(SCRIPT, "");
    home.team_policy("shell = 'ask'");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let service = home.serve();
    let client = Client::of(&service);
    let sessions = stream::iter(0..count / RUNS_IN_A_SESSION);
    runtime.block_on(sessions.for_each_concurrent(IN_FLIGHT, |_| fill_session(&client)));

    let service = service.crash(&home);
    let run = service.get("/v1/runs?limit=1").1["items"][0].take();
    let paths = format!(
        "/ /conversations /conversations/{} /runs /runs?state=parked /runs/{} /policies \
         /policies/tool?audience=team&tool=shell /policies/versions /audit /audit?person=bob /jobs /spend",
        text(&run["session"]),
        text(&run["id"])
    );
    let (admin, bob) = (Tab::of(&service, "admin"), Tab::of(&service, "bob"));
    let visits = paths.split(' ').map(|path| ("admin", &admin, path));
    for (person, tab, path) in visits.chain([("bob", &bob, "/"), ("bob", &bob, "/runs")]) {
        let open = |_| {
            let began = Instant::now();
            tab.page(path);
            began.elapsed().as_secs_f64()
        };
        let seconds: Vec<_> = (0..SAMPLES).map(open).collect();
        let slowest_ms = rounded(1000.0 * seconds.iter().copied().fold(0.0, f64::max));
        let median_ms = median_ms(seconds);
        println!(
            "{}",
            json!({"runs": count, "person": person, "path": path, "median_ms": median_ms, "slowest_ms": slowest_ms})
        );
    }
}
