//! The cycle in a child, beside the plain one. It is over when the child's folder is written
//! and the turn that takes its notice has ended.

use std::time::Instant;

use futures_util::{StreamExt, stream};

use crate::measure::*;
use crate::support::*;

const DELEGATING: &str = r#"
[[turn]]
when = "result.md"
steps = [{ say = "noted" }]

[[turn]]
when = "delegate"
steps = [{ call = "spawn_agent", arguments = { agent = "worker", task = "TASK" } }, { say = "asked" }]
"#;

/// The session's run at this place in the order of their creation.
async fn run_of(client: &Client, session: &str, place: usize) -> String {
    loop {
        let runs = client.call(&format!("/v1/runs?session={session}"), None).await;
        if let Some(run) = runs["items"].get(place) {
            return text(&run["id"]);
        }
    }
}

async fn park_child(client: &Client) -> (String, Ticket) {
    let session = client.session().await;
    client.at_rest(&client.say(&session, "delegate".into()).await).await;
    let child = run_of(client, &session, 1).await;
    (session, client.parked(child).await)
}

async fn finish_child(client: &Client, (session, ticket): (String, Ticket)) {
    client.finish(ticket).await;
    assert_eq!(client.at_rest(&run_of(client, &session, 2).await).await["output"], "noted");
}

pub async fn measure(count: usize) -> Value {
    let home = cycle_home("[subagents]\nmax_concurrent = 32");
    home.write("play.toml", DELEGATING.replace("TASK", &task()) + CYCLE);
    home.team_policy("file_write = 'ask'\nspawn_agent = 'allow'");
    let service = home.serve();
    let client = &Client::of(&service);

    let began = Instant::now();
    let tickets = stream::iter(client.park_many(count).await);
    tickets.for_each_concurrent(IN_FLIGHT, |ticket| client.finish(ticket)).await;
    let plain = count as f64 / began.elapsed().as_secs_f64();

    let began = Instant::now();
    let parks = stream::iter(0..count).map(|_| park_child(client)).buffer_unordered(IN_FLIGHT);
    let tickets = stream::iter(parks.collect::<Vec<_>>().await);
    tickets.for_each_concurrent(IN_FLIGHT, |ticket| finish_child(client, ticket)).await;
    until_true("the outbox to be empty", || {
        let metrics = service.request(reqwest::Method::GET, "/metrics").send().unwrap();
        metrics.text().unwrap().contains("\nlayby_outbox_pending 0")
    });
    let in_child = count as f64 / began.elapsed().as_secs_f64();
    assert_eq!(home.read(EFFECTS).unwrap().lines().count(), 2 * count);
    json!({
        "plain_cycles_per_s": rounded(plain),
        "child_cycles_per_s": rounded(in_child),
        "ratio": rounded(in_child / plain),
    })
}
