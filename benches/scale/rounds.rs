//! A cycle late in a session against an early one, with messages of this many bytes.

use std::time::Instant;

use crate::measure::*;
use crate::support::*;

/// Medians over the hundred rounds around this one, so that a compaction or a fold decides nothing.
fn around(round: usize, figures: &[f64]) -> f64 {
    percentile(&figures[round - 50..round + 50], 50)
}

pub async fn measure(bytes: usize) -> Value {
    let home = cycle_home("");
    let service = home.serve();
    let client = Client::of(&service);
    let session = client.session().await;
    let (mut seconds, mut written) = (Vec::new(), Vec::new());
    for _ in 0..1050 {
        let words = task().chars().take(bytes).collect();
        let (before, began) = (proc_figure(&service, "io", "wchar"), Instant::now());
        client.finish(client.parked(client.say(&session, words).await).await).await;
        seconds.push(began.elapsed().as_secs_f64());
        written.push(proc_figure(&service, "io", "wchar") - before);
    }
    json!({
        "message_bytes": bytes,
        "ms_at_100_and_1000": ([100, 1000].map(|it| rounded(1000.0 * around(it, &seconds)))),
        "bytes_written_at_100_and_1000": ([100, 1000].map(|it| around(it, &written))),
    })
}
