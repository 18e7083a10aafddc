//! The cycle: model, park, answer, tool, model, outcome.

use std::mem::MaybeUninit;
use std::sync::mpsc;
use std::time::Instant;

use futures_util::{StreamExt, stream};
use rustix::fs::inotify;

use super::Client;
use crate::support::*;

pub const IN_FLIGHT: usize = 32;
pub const EFFECTS: &str = "workspace/effects.log";
pub const CYCLE: &str = r#"
[[turn]]
steps = [
  { call = "file_write", arguments = { path = "effects.log", content = "x\n", append = true } },
  { say = "done" },
]
"#;

#[derive(Clone)]
pub struct Ticket {
    pub run: String,
    pub approval: String,
}

pub fn cycle_home(more: &str) -> Home {
    let home = Home::scripted(CYCLE, more);
    home.team_policy("file_write = 'ask'");
    home.write(EFFECTS, "");
    home
}

/// 4 KiB of random hex digits, as the peers get.
pub fn task() -> String {
    let (mut random, mut digits) = ([0; 2048], vec![0; 4096]);
    fastrand::fill(&mut random);
    hex::encode_to_slice(random, &mut digits).unwrap();
    String::from_utf8(digits).unwrap()
}

impl Client {
    pub async fn session(&self) -> String {
        text(&self.call("/v1/sessions", Some(json!({"audience": "team"}))).await["id"])
    }

    pub async fn say(&self, session: &str, words: String) -> String {
        let path = format!("/v1/sessions/{session}/messages");
        text(&self.call(&path, Some(json!({"text": words}))).await["run"])
    }

    pub async fn at_rest(&self, run: &str) -> Value {
        self.call(&format!("/v1/runs/{run}?wait=60s"), None).await
    }

    pub async fn parked(&self, run: String) -> Ticket {
        Ticket { approval: text(&self.at_rest(&run).await["approvals"][0]), run }
    }

    pub async fn park(&self) -> Ticket {
        self.parked(self.say(&self.session().await, task()).await).await
    }

    pub async fn park_many(&self, count: usize) -> Vec<Ticket> {
        stream::iter(0..count).map(|_| self.park()).buffer_unordered(IN_FLIGHT).collect().await
    }

    pub async fn finish(&self, Ticket { run, approval }: Ticket) {
        let path = format!("/v1/approvals/{approval}/answer");
        self.call(&path, Some(json!({"choice": "once"}))).await;
        assert_eq!(self.at_rest(&run).await["output"], "done");
    }

    /// For each, one at a time, the seconds from sending its answer until its tool starts.
    pub async fn answer_each(&self, home: &Home, tickets: Vec<Ticket>) -> Vec<f64> {
        let (starts, mut seconds) = (tool_starts(home, tickets.len()), Vec::new());
        for ticket in tickets {
            let began = Instant::now();
            self.finish(ticket).await;
            seconds.push((starts.recv().unwrap() - began).as_secs_f64());
        }
        seconds
    }
}

/// When another thread learns from the kernel that the tool has opened its file, so a little late.
pub fn tool_starts(home: &Home, count: usize) -> mpsc::Receiver<Instant> {
    let events = inotify::init(inotify::CreateFlags::CLOEXEC).unwrap();
    inotify::add_watch(&events, home.path(EFFECTS), inotify::WatchFlags::OPEN).unwrap();
    let (tell, starts) = mpsc::channel();
    std::thread::spawn(move || {
        let mut buffer = [MaybeUninit::uninit(); 256];
        let mut reader = inotify::Reader::new(events, &mut buffer);
        for _ in 0..count {
            reader.next().unwrap();
            tell.send(Instant::now()).unwrap();
        }
    });
    starts
}
