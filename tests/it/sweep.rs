//! `kill -9` at random moments under mixed load. `scripts/crash-sweep` runs as many kills as asked.

use std::time::Duration;

use fastrand::Rng;

use crate::support::*;

/// Returns how many runs, effects, uncertain calls and children there were.
fn sweep(kills: u64, seed: u64) -> [usize; 4] {
    let slack = FakeSlack::start();
    let home = Home::scripted(LOAD_SCRIPT, &format!("{LOAD_CONFIG}{}", slack.config()));
    let mut service = home.serve();
    let (load, mut rng) = (Load::on(vec![service.api.clone()]), Rng::with_seed(seed));
    let service = load.during(&home, &slack, &mut rng, |rng| {
        for kill in 0..kills {
            // The pauses in this test shape the load. Nothing is expected to have happened by their end.
            std::thread::sleep(Duration::from_millis(rng.u64(..200)));
            if kill % 10 == 0 {
                // These kills are aimed, so that every sweep has some that land inside a tool.
                until_true("a running tool", || home.tool_processes() > 0);
            }
            service.kill_9();
            until_true("the tools' processes to die", || home.tool_processes() == 0);
            if rng.u8(..10) == 0 {
                let starting = Process(
                    home.command(&["serve", "--listen", "127.0.0.1:0"])
                        .stdout(std::process::Stdio::null())
                        .stderr(std::process::Stdio::null())
                        .spawn()
                        .unwrap(),
                );
                std::thread::sleep(Duration::from_millis(rng.u64(..40)));
                drop(starting);
            }
            service = home.serve();
            *load.nodes.write().unwrap() = vec![service.api.clone()];
        }
        service
    });
    load.check(&service, &home, &slack, &mut rng)
}

#[test]
fn kills_at_random_moments_lose_nothing_and_double_nothing() {
    /// Each home takes this many, so that the sweep's time goes into kills and not into opening a long log.
    const KILLS_PER_HOME: u64 = 100;
    let kills = std::env::var("SWEEP_KILLS").map_or(20, |kills| kills.parse::<u64>().unwrap());
    let homes = (0..kills.div_ceil(KILLS_PER_HOME))
        .map(|home| sweep(KILLS_PER_HOME.min(kills - home * KILLS_PER_HOME), home));
    let [runs, effects, uncertain, children] =
        homes.fold([0; 4], |sum, counts| std::array::from_fn(|index| sum[index] + counts[index]));
    println!(
        "{kills} kills: {runs} runs, {children} children, {effects} effects, {uncertain} calls uncertain; nothing lost, doubled, stuck or orphaned"
    );
    assert!(uncertain > 0 || kills < KILLS_PER_HOME, "no kill cut off a call");
}
