//! Mixed load on a service that keeps failing, and the check that nothing was lost or doubled.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, RwLock};
use std::time::Duration;

use fastrand::Rng;
use reqwest::Method;

use super::*;

pub const LOAD_CONFIG: &str =
    "[subagents]\nspawn_while_asking = true\nmax_depth = 2\nbatch_size = 2\n";

/// The gated tool notes its call's id, and lingers with a process outside its group.
pub const LOAD_SCRIPT: &str = r#"
[[turn]]
when = "has ended."
steps = [{ say = "noticed" }]

[[turn]]
when = "delegate"
steps = [{ call = "spawn_agent", arguments = { agent = "worker", task = "gated" } }, { say = "delegated" }]

[[turn]]
when = "nest"
steps = [{ call = "spawn_agent", arguments = { agent = "worker", task = "lead", role = "orchestrator" } }, { say = "nested" }]

[[turn]]
when = "lead"
steps = [
  { call = "spawn_agent", arguments = { agent = "worker", wait = true, tasks = [{ task = "gated" }, { task = "chat" }, { task = "gated" }] } },
  { say = "led" },
]

[[turn]]
when = "scripted"
steps = [
  { call = "execute_code", arguments = { code = """
from layby_tools import *
import uuid
for _ in range(2):
    file_write(path='marks', content=f'{uuid.uuid4()}\\n', append=True)
    try:
        shell(command='echo $LAYBY_CALL_ID >> effects')
    except ToolError:
        pass
print('finished')""" } },
  { say = "ran" },
]

[[turn]]
when = "gated"
steps = [
  { calls = [{ call = "file_list" }, { call = "shell", arguments = { command = "echo $LAYBY_CALL_ID >> effects; setsid sleep 300 & sleep 0.0$((RANDOM % 3))" } }] },
  { say = "worked" },
]

[[turn]]
steps = [{ say = "chatted" }]
"#;

/// What the clients were told, and what they asked for without hearing back.
#[derive(Default)]
struct Ledger {
    runs: HashSet<String>,
    slack_messages: usize,
    answers: HashMap<String, String>,
    cancels: HashSet<String>,
}

impl Ledger {
    /// A turn for each message, the children, and a turn for the notice of each child of a turn.
    fn runs_due<'a>(&self, runs: impl Iterator<Item = &'a Value>) -> usize {
        let set_off = |run: &Value| [0, 2, 1][run["depth"].as_u64().unwrap() as usize];
        self.runs.len() + self.slack_messages + runs.map(set_off).sum::<usize>()
    }
}

pub struct Load {
    /// Each request goes to any of these.
    pub nodes: RwLock<Vec<Api>>,
    /// A node of several answers 503 while it is without its lease.
    is_cluster: bool,
    ledger: Mutex<Ledger>,
    keys: AtomicU64,
    running: AtomicBool,
}

impl Load {
    pub fn on(nodes: Vec<Api>) -> Self {
        let (ledger, keys, running) = Default::default();
        Self { is_cluster: nodes.len() > 1, nodes: RwLock::new(nodes), ledger, keys, running }
    }

    /// Keeps the load up while `faults` runs, which begins once it has reached every kind of work.
    pub fn during<T>(
        &self,
        home: &Home,
        slack: &FakeSlack,
        rng: &mut Rng,
        faults: impl FnOnce(&mut Rng) -> T,
    ) -> T {
        self.running.store(true, Ordering::Relaxed);
        std::thread::scope(|scope| {
            let _stop = StopOnDrop(&self.running);
            scope.spawn(|| self.talk_in_slack(slack));
            for _ in 0..2 {
                let (talker, mut approver) = (rng.fork(), rng.fork());
                scope.spawn(move || self.talk(talker));
                scope.spawn(move || {
                    while self.running.load(Ordering::Relaxed) {
                        self.answer_open_requests(&mut approver);
                        std::thread::sleep(Duration::from_millis(5));
                    }
                });
            }
            until_true("the load to reach tools and children", || {
                home.read("workspace/effects").is_some()
                    && home.path("sessions").read_dir().unwrap().count() > 0
            });
            until_true("the load to reach scripts", || {
                home.read("workspace/marks").is_some_and(|it| it.lines().count() > 1)
            });
            faults(rng)
        })
    }

    /// Lets every run end. Returns how many runs, effects, uncertain calls and children there were.
    pub fn check(self, service: &Api, home: &Home, slack: &FakeSlack, rng: &mut Rng) -> [usize; 4] {
        let runs = until("every run to end", || {
            self.answer_open_requests(rng);
            Some(service.items("/v1/runs")).filter(|runs| {
                runs.iter().all(|run| run["state"] == "ended")
                    && runs.len() >= self.ledger.lock().unwrap().runs_due(runs.iter())
            })
        });
        // A node writes the folder of another's child when it is asked for that run.
        runs.iter()
            .filter(|_| self.is_cluster)
            .for_each(|run| drop(service.run(&text(&run["id"]))));
        check(service, home, slack, &self.ledger.into_inner().unwrap())
    }

    /// Repeats a request through kills until the service has answered it.
    fn insist<T>(&self, attempt: impl Fn(&Api) -> Option<T>) -> T {
        until("the service", || {
            let node = fastrand::choice(self.nodes.read().unwrap().iter()).cloned();
            attempt(&node?)
        })
    }

    fn call(&self, token: &str, method: Method, path: &str, body: Value) -> (u16, Value) {
        let key = self.keys.fetch_add(1, Ordering::Relaxed);
        self.insist(|api| {
            let response = api
                .with_token(token)
                .request(method.clone(), path)
                .header("idempotency-key", key)
                .json(&body)
                .send()
                .ok()
                .filter(|response| !self.is_cluster || response.status() != 503)?;
            Some((response.status().as_u16(), response.json().ok()?))
        })
    }

    fn talk(&self, mut rng: Rng) {
        let post = |path: &str, body| self.call(ALICE_TOKEN, Method::POST, path, body);
        while self.running.load(Ordering::Relaxed) {
            let session =
                text(&expect(201, post("/v1/sessions", json!({"audience": "team"})))["id"]);
            for _ in 0..rng.u8(1..4) {
                let words = rng.choice(["chat", "gated", "delegate", "nest", "scripted"]).unwrap();
                let run = text(
                    &expect(
                        202,
                        post(&format!("/v1/sessions/{session}/messages"), json!({"text": words})),
                    )["run"],
                );
                self.ledger.lock().unwrap().runs.insert(run.clone());
                if rng.u8(..8) == 0 && post(&format!("/v1/runs/{run}/cancel"), json!({})).0 == 202 {
                    self.ledger.lock().unwrap().cancels.insert(run.clone());
                }
                self.call(
                    ALICE_TOKEN,
                    Method::GET,
                    &format!("/v1/runs/{run}?wait=5s"),
                    Value::Null,
                );
            }
            // Lets the approver keep up.
            until_true("few open requests", || {
                self.open_requests().len() < 8 || !self.running.load(Ordering::Relaxed)
            });
        }
    }

    fn talk_in_slack(&self, slack: &FakeSlack) {
        while self.running.load(Ordering::Relaxed) {
            let count = self.ledger.lock().unwrap().slack_messages;
            let mut message = slack_message("U07", &format!("{count}.1"), "<@UBOT> chat");
            message["event"]["thread_ts"] = json!(format!("{}.0", count / 5));
            self.insist(|api| {
                api.slack_request("events", message.to_string(), SIGNING_SECRET, 0)
                    .send()
                    .ok()?
                    .error_for_status()
                    .ok()
            });
            self.ledger.lock().unwrap().slack_messages += 1;
            until_true("the reply", || slack.workspace().messages.len() > count);
            std::thread::sleep(Duration::from_millis(40));
        }
    }

    fn open_requests(&self) -> Vec<String> {
        let page = expect(
            200,
            self.call(ALICE_TOKEN, Method::GET, "/v1/approvals?state=open", Value::Null),
        );
        page["items"].as_array().unwrap().iter().map(|request| text(&request["id"])).collect()
    }

    /// Two of these race each other, and a stranger tries first now and then.
    fn answer_open_requests(&self, rng: &mut Rng) {
        for request in self.open_requests() {
            let (path, choice) = (
                format!("/v1/approvals/{request}/answer"),
                if rng.u8(..5) > 0 { "once" } else { "deny" },
            );
            if rng.u8(..5) == 0 {
                expect(403, self.call(BOB_TOKEN, Method::POST, &path, json!({"choice": "once"})));
            }
            match self.call(ALICE_TOKEN, Method::POST, &path, json!({"choice": choice})) {
                (409, _) => {}
                answered => {
                    expect(200, answered);
                    let earlier =
                        self.ledger.lock().unwrap().answers.insert(request, choice.to_owned());
                    assert_eq!(earlier, None, "two answers were taken for one request");
                }
            }
        }
    }
}

/// Stops the clients also when the test fails, so that the scope can end.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Relaxed);
    }
}

fn check(service: &Api, home: &Home, slack: &FakeSlack, ledger: &Ledger) -> [usize; 4] {
    let by_id = |path| {
        service
            .items(path)
            .into_iter()
            .map(|item| (text(&item["id"]), item))
            .collect::<HashMap<_, _>>()
    };
    let (runs, requests) = (by_id("/v1/runs"), by_id("/v1/approvals"));
    let children: Vec<_> = runs.values().filter(|run| run["agent"].is_string()).collect();
    assert!(
        ledger.runs.iter().all(|run| runs.contains_key(run)),
        "an acknowledged message is lost"
    );
    assert_eq!(runs.len(), ledger.runs_due(runs.values()), "a message or a notice began two turns");
    assert_eq!(
        slack.workspace().messages.len(),
        ledger.slack_messages,
        "a reply is lost or doubled"
    );
    for run in runs.values() {
        let was_cancelled = std::iter::successors(Some(run), |it| runs.get(it["parent"].as_str()?))
            .any(|it| {
                ledger.cancels.contains(&text(&it["id"])) || it["reason"] == "owner_restarted"
            });
        assert!(
            run["outcome"] == "completed"
                || run["reason"] == "owner_restarted"
                || (run["reason"] == "cancelled" && was_cancelled),
            "{run}"
        );
    }

    let asked_to_stop: HashSet<_> =
        service.audit("cancel_requested").iter().map(|record| text(&record["run"])).collect();
    for cancelled in &ledger.cancels {
        let of_its_child = children.iter().any(|child| {
            child["parent"] == *cancelled && asked_to_stop.contains(&text(&child["id"]))
        });
        assert!(
            asked_to_stop.contains(cancelled) || of_its_child,
            "an acknowledged cancel is lost"
        );
    }

    let mut consented = HashSet::new();
    for (id, request) in &requests {
        let state = ledger
            .answers
            .get(id)
            .map_or("withdrawn", |choice| if choice == "once" { "approved" } else { "denied" });
        assert_eq!(request["state"], state, "an acknowledged answer is lost, or one is made up");
        consented.extend((state == "approved").then(|| text(&request["call"])));
    }
    let effects = home.read("workspace/effects").unwrap_or_default();
    let ran: HashSet<_> = effects.lines().map(str::to_owned).collect();
    assert_eq!(ran.len(), effects.lines().count(), "a call ran twice");
    assert!(ran.is_subset(&consented), "a call ran without consent");
    let marks = home.read("workspace/marks").unwrap_or_default();
    assert_eq!(
        marks.lines().collect::<HashSet<_>>().len(),
        marks.lines().count(),
        "a script repeated a call"
    );
    let mut uncertain = 0;
    for ended in service.audit("call_ended").iter().filter(|record| record["tool"] == "shell") {
        consented.remove(&text(&ended["call"]));
        uncertain += usize::from(ended["status"] == "uncertain");
        assert!(
            ended["status"] == "uncertain"
                || ran.contains(&text(&ended["call"])) == (ended["status"] == "ok"),
            "a false result: {ended}"
        );
    }

    assert!(consented.is_empty(), "an approved call has no result");

    for child in &children {
        let (id, session) = (text(&child["id"]), text(&child["session"]));
        let in_session = runs.values().filter(|run| run["session"] == session).count();
        let (mut ended, mut notices, mut deliveries) = (0, 0, 0);
        for (_, event) in service.events(&session, "") {
            notices += usize::from(event["notice_of"] == json!([id]));
            deliveries += usize::from(event["type"] == "run.delivered" && event["run"] == id);
            ended += usize::from(event["type"] == "run.ended");
            if ended == in_session {
                break;
            }
        }
        assert_eq!((notices, deliveries), (usize::from(child["depth"] == 1), 1), "{child}");
        let of_its_call = children.iter().filter(|it| it["parent"] == child["parent"]).count();
        assert_eq!(
            of_its_call,
            if child["depth"] == 1 { 1 } else { 3 },
            "a spawn is cut or doubled"
        );
        home.await_file(&format!("sessions/{session}/subagents/{id}/result.md"));
    }
    assert_eq!((service.audit("run_ended").len(), home.tool_processes()), (runs.len(), 0));
    [runs.len(), ran.len(), uncertain, children.len()]
}
