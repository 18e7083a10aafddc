//! Memory, idle CPU, an answer's latency and a restart, with this many runs parked.

use std::fs;
use std::time::{Duration, Instant};

use crate::measure::*;
use crate::support::*;

const SAMPLES: usize = 100;
const IDLE: Duration = Duration::from_secs(30);

/// Parks that many, and answers some from all over them.
async fn latencies_after(home: &Home, service: &Service, count: usize) -> (Vec<f64>, Vec<Ticket>) {
    let (client, mut now, mut later) = (Client::of(service), Vec::new(), Vec::new());
    for _ in 0..SAMPLES / 10 {
        let mut tickets = client.park_many(count / 10).await;
        fastrand::shuffle(&mut tickets);
        now.extend(tickets.drain(..10));
        later.extend(tickets.drain(..10));
    }
    settle(service);
    (client.answer_each(home, now).await, later)
}

/// What sled takes to open the same files, before it reads any key.
fn sled_alone(home: &Home) -> f64 {
    let files = || fs::read_dir(home.path("store")).unwrap().map(|it| it.unwrap().path());
    fs::create_dir(home.path("copy")).unwrap();
    for file in files().filter(|it| it.is_file()) {
        let copy = home.path("copy").join(file.file_name().unwrap());
        fs::copy(&file, &copy).unwrap();
        fs::File::open(copy).unwrap().sync_all().unwrap();
    }
    let began = Instant::now();
    let db = sled::Config::new().path(home.path("copy")).cache_capacity(8 << 20).open().unwrap();
    let seconds = began.elapsed().as_secs_f64();
    drop(db);
    fs::remove_dir_all(home.path("copy")).unwrap();
    seconds
}

pub async fn measure(count: usize) -> Value {
    let home = cycle_home("");
    let service = home.serve();
    let (few, _) = latencies_after(&home, &service, 1000).await;
    let began = Instant::now();
    let (many, mut tickets) = latencies_after(&home, &service, count).await;
    let parks_per_s = count as f64 / began.elapsed().as_secs_f64();

    let cpu = cpu_seconds(service.process.0.id());
    std::thread::sleep(IDLE);
    let idle_cpu = (cpu_seconds(service.process.0.id()) - cpu) / IDLE.as_secs_f64();
    let (resident, peak) = (resident_mib(&service), peak_mib(&service));
    let disk = disk_mib(&home.path("store"));

    service.kill_9();
    let sled_open = sled_alone(&home);
    let (first_tool, began) = (tool_starts(&home, 1), Instant::now());
    let service = home.serve();
    Client::of(&service).finish(tickets.pop().unwrap()).await;
    let restart = first_tool.recv().unwrap() - began;
    settle(&service);
    let after_restart = Client::of(&service).answer_each(&home, tickets).await;
    let spread = |seconds: &[f64]| [50, 99].map(|percent| percentile_ms(seconds, percent));
    json!({
        "parked": count,
        "parks_per_s": rounded(parks_per_s),
        "rss_mib": resident,
        "peak_rss_mib": peak,
        "idle_cpu_percent": rounded(100.0 * idle_cpu),
        "disk_mib": disk,
        "answer_p50_p99_ms_at_1000": spread(&few),
        "answer_p50_p99_ms": spread(&many),
        "sled_open_s": rounded(sled_open),
        "restart_s": rounded(restart.as_secs_f64()),
        "rss_after_restart_mib": resident_mib(&service),
        "peak_rss_after_restart_mib": peak_mib(&service),
        "answer_p50_p99_ms_after_restart": spread(&after_restart),
    })
}
