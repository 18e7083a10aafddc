//! How far a long job has got. A meter shows only if standard error is a terminal, and goes when it is dropped.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

const TICK: Duration = Duration::from_millis(120);

pub fn bytes(doing: &'static str, total: Option<u64>) -> ProgressBar {
    match total {
        Some(_) => meter(doing, total, "{msg} [{bar:24}] {bytes} of {total_bytes}, {eta} left"),
        None => meter(doing, total, "{msg} {spinner} {bytes}, {elapsed}"),
    }
}

pub fn records(doing: &'static str, total: Option<u64>) -> ProgressBar {
    match total {
        Some(_) => meter(doing, total, "{msg} [{bar:24}] {human_pos} of {human_len} records"),
        None => meter(doing, total, "{msg} {spinner} {human_pos} records"),
    }
}

fn meter(doing: &'static str, total: Option<u64>, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).map(|style| style.progress_chars("=> "));
    let meter = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
    let meter = meter.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    meter.set_message(doing);
    if !meter.is_hidden() {
        meter.enable_steady_tick(TICK);
    }
    meter
}
