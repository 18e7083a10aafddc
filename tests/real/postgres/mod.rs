//! Several nodes on a real PostgreSQL.

mod faults;
mod moving;
mod sharing;
mod wire;

use crate::support::*;

const SCRIPT: &str = r#"
[[turn]]
when = "has ended."
steps = [{ say = "noticed" }]

[[turn]]
when = "delegate"
steps = [{ call = "spawn_agent", arguments = { agent = "worker", task = "gated" } }, { say = "delegated" }]

[[turn]]
when = "gated"
steps = [{ call = "shell", arguments = { command = "echo x >> effects" } }, { say = "worked" }]

[[turn]]
when = "linger"
steps = [
  { call = "shell", arguments = { command = "echo x >> effects; until [ -e go ]; do sleep 0.02; done" } },
  { call = "file_list" },
  { say = "lingered" },
]

[[turn]]
steps = [{ say = "chatted" }]
"#;

struct Cluster {
    homes: [Home; 3],
    shared: Home,
    database: Postgres,
}

impl Cluster {
    /// `store` is added to `[store]`.
    fn new(config: &str, store: &str) -> Self {
        let database = Postgres::start();
        Self::at(&database.url(), database, SCRIPT, config, store)
    }

    fn at(url: &str, database: Postgres, script: &str, config: &str, store: &str) -> Self {
        let shared = Home::empty();
        let homes = [(); 3].map(|()| Home::scripted(script, config).join(&shared, url, store));
        Self { homes, shared, database }
    }

    fn serve(&self) -> [Service; 3] {
        self.homes.each_ref().map(Home::serve)
    }

    fn effects(&self) -> String {
        self.shared.read("workspace/effects").unwrap_or_default()
    }
}

#[track_caller]
fn assert_audit_intact(home: &Home, words: &str) {
    let verified = home.run(&["audit", "verify"]);
    assert_has(&(verified.out + &verified.err), &["The audit is intact", words]);
}

/// Asks all at one moment.
fn at_once<T: Send>(nodes: &[Service], ask: impl Fn(&Api) -> T + Sync) -> Vec<T> {
    let start = std::sync::Barrier::new(nodes.len());
    std::thread::scope(|scope| {
        let asked = nodes.iter().map(|node| {
            scope.spawn(|| {
                start.wait();
                ask(node)
            })
        });
        asked.collect::<Vec<_>>().into_iter().map(|it| it.join().unwrap()).collect()
    })
}
