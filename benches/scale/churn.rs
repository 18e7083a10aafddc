//! Cycles at a steady pace for this many minutes, while retention takes what is a minute old.

use std::time::{Duration, Instant};

use futures_util::future::join_all;

use crate::measure::*;
use crate::support::*;

const EACH_SECOND: usize = 32;

pub async fn measure(minutes: usize) -> Value {
    let home = cycle_home("[retention]\nsessions = '1m'");
    let service = home.serve();
    let (client, mut pace) = (Client::of(&service), tokio::time::interval(Duration::from_secs(1)));
    for minute in 1..=minutes {
        for _ in 0..60 {
            pace.tick().await;
            join_all((0..EACH_SECOND).map(|_| async { client.finish(client.park().await).await }))
                .await;
        }
        let (rss, disk) = (resident_mib(&service), disk_mib(&home.path("store")));
        println!("{}", json!({"minute": minute, "rss_mib": rss, "disk_mib": disk}));
    }
    let ticket = client.park().await;
    service.kill_9();
    let (first_tool, began) = (tool_starts(&home, 1), Instant::now());
    let service = home.serve();
    Client::of(&service).finish(ticket).await;
    let restart = first_tool.recv().unwrap() - began;
    service.kill_9();
    let (mut audit, mut rest) = (0, 0);
    for (key, value) in home.stored() {
        let of_audit = key.starts_with(b"u") || key.starts_with(b"v");
        *(if of_audit { &mut audit } else { &mut rest }) += key.len() + value.len();
    }
    json!({
        "cycles": minutes * 60 * EACH_SECOND,
        "restart_s": rounded(restart.as_secs_f64()),
        "audit_uncompressed_mib": audit >> 20,
        "all_else_uncompressed_mib": rest >> 20,
    })
}
