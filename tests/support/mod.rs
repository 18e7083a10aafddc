//! What the tests and benchmarks of the real binary share.

// Each of them uses a different part.
#![allow(dead_code, unused_imports)]

mod api;
mod chat;
mod console;
mod home;
mod jobs;
mod load;
mod manual;
mod model;
mod office;
mod postgres;
#[cfg(target_os = "linux")]
mod sandbox;
mod server;
mod sick_disk;
mod slack;
mod stored;

use std::time::{Duration, Instant};

pub use api::*;
pub use chat::*;
pub use console::*;
pub use home::*;
pub use jobs::*;
pub use load::*;
pub use manual::*;
pub use model::*;
pub use office::*;
pub use postgres::*;
#[cfg(target_os = "linux")]
pub use sandbox::*;
pub use serde_json::{Value, json};
pub use server::{respond, serve};
pub use sick_disk::*;
pub use slack::*;
pub use stored::*;

/// Far longer than anything takes. Only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(30);

#[track_caller]
pub fn until<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    until_within(PATIENCE, what, probe)
}

#[track_caller]
pub fn until_within<T>(patience: Duration, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + patience;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn until_true(what: &str, mut holds: impl FnMut() -> bool) {
    until(what, || holds().then_some(()));
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string")).to_owned()
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// A zombie has stopped running, and in a container nobody may ever reap it.
pub fn is_running(pid: &str) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()));
    stat.is_ok_and(|stat| !stat.contains(") Z "))
}
