//! What the kernel tells of a process.

use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::support::*;

pub fn cpu_seconds(pid: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let ticks = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
    ticks.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

/// Waits until the service has done what a phase left it, as the peers' harness does.
pub fn settle(service: &Service) {
    let cpu = || cpu_seconds(service.process.0.id());
    loop {
        let before = cpu();
        std::thread::sleep(Duration::from_secs(1));
        if cpu() - before < 0.2 {
            return;
        }
    }
}

pub fn proc_figure(service: &Service, file: &str, name: &str) -> f64 {
    let all = fs::read_to_string(format!("/proc/{}/{file}", service.process.0.id())).unwrap();
    let line = all.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    line.trim_matches(|it: char| !it.is_ascii_digit()).parse().unwrap()
}

pub fn resident_mib(service: &Service) -> f64 {
    rounded(proc_figure(service, "status", "VmRSS") / 1024.0)
}

pub fn peak_mib(service: &Service) -> f64 {
    rounded(proc_figure(service, "status", "VmHWM") / 1024.0)
}

/// Of the files directly in the folder.
pub fn disk_mib(folder: &Path) -> f64 {
    let blocks = fs::read_dir(folder).unwrap().map(|it| it.unwrap().metadata().unwrap().blocks());
    rounded(blocks.sum::<u64>() as f64 / 2048.0)
}

pub fn raw_sync_ms(home: &Home) -> f64 {
    let mut file = fs::File::create(home.path("probe")).unwrap();
    let append = |_| {
        let began = Instant::now();
        file.write_all(&[1; 4096]).and_then(|()| file.sync_data()).unwrap();
        began.elapsed().as_secs_f64()
    };
    median_ms((0..1000).map(append).collect())
}

pub fn percentile(figures: &[f64], percent: usize) -> f64 {
    let mut ranked = figures.to_vec();
    ranked.sort_by(f64::total_cmp);
    ranked[(ranked.len() * percent / 100).max(1) - 1]
}

pub fn percentile_ms(seconds: &[f64], percent: usize) -> f64 {
    rounded(1000.0 * percentile(seconds, percent))
}

pub fn median_ms(seconds: Vec<f64>) -> f64 {
    percentile_ms(&seconds, 50)
}

pub fn rounded(figure: f64) -> f64 {
    (figure * 100.0).round() / 100.0
}
