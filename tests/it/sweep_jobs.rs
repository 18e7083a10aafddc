//! `kill -9` at random moments while reminders fire and deliveries come in and go out.
//! `scripts/crash-sweep` runs as many kills as asked.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::RwLock;
use std::time::Duration;

use chrono::{DateTime, Utc};
use fastrand::Rng;

use crate::support::*;

const PERIOD_MS: i64 = 1000;
const SCRIPT: &str = r#"
[[turn]]
steps = [{ call = "shell", arguments = { command = "tee -a effects <<< $LAYBY_CALL_ID" } }, { say = "worked" }]
"#;

fn millis(time: &Value) -> i64 {
    text(time).parse::<DateTime<Utc>>().unwrap().timestamp_millis()
}

fn approve_all(api: &Api) -> Option<()> {
    let api = api.with_token(ALICE_TOKEN);
    let open = api.request(reqwest::Method::GET, "/v1/approvals?state=open").send().ok()?;
    for request in open.json::<Value>().ok()?["items"].as_array()? {
        let path = format!("/v1/approvals/{}/answer", text(&request["id"]));
        api.request(reqwest::Method::POST, &path).json(&json!({"choice": "once"})).send().ok()?;
    }
    Some(())
}

/// As a sender does, it repeats the delivery until it has a 202. Returns the firing.
fn deliver(api: &RwLock<Api>, number: usize) -> String {
    until("the service", || {
        let (api, body) = (api.read().unwrap().clone(), json!({"n": number, "group": number / 4}));
        let sent =
            api.github_request("in", &number.to_string(), "issues", &body.to_string()).send();
        let response = sent.ok()?;
        assert_eq!(response.status(), 202);
        Some(text(&response.json::<Value>().ok()?["firing"]))
    })
}

/// Every occurrence from the first on is run or recorded, once.
fn check_occurrences(first: i64, history: &[Value]) {
    let count = |it: &Value| it["skipped"].as_i64().unwrap() + i64::from(it["run"].is_string());
    let mut met: Vec<_> = history
        .iter()
        .filter(|it| it["due_at"].is_string())
        .flat_map(|it| (0..count(it)).map(|later| millis(&it["due_at"]) + later * PERIOD_MS))
        .collect();
    met.sort_unstable();
    let due: Vec<_> = (0..).map(|nth| first + nth * PERIOD_MS).take(met.len().max(1)).collect();
    assert_eq!(met, due, "an occurrence is missed or doubled");
}

/// Returns how many runs of reminders, deliveries that came in, and effects there were.
fn sweep(kills: u64, seed: u64) -> [usize; 3] {
    let (slack, receiver) = (FakeSlack::start(), Receiver::start());
    let route = "max_per_minute = 100000\ngroup_by = 'group'\ndeliver = 'webhook:pager'";
    let config = [
        "[reminders]\nmin_interval = '1s'\n",
        &slack.config(),
        &receiver.config("events = ['run.ended']"),
        &github_route("in", "work", route),
    ];
    let home = Home::scripted(SCRIPT, &config.concat());
    home.team_policy(&format!(
        "shell = 'ask'{}",
        rule("night", "ask", "tool = 'shell'; unattended = 'escalate'")
    ));
    let mut service = home.serve();
    let reminders: [_; 6] = std::array::from_fn(|nth| {
        let (deliver, late) = (["slack:C01", "webhook:pager"][nth % 2], ["run", "skip"][nth / 4]);
        let more =
            json!({"schedule": format!("every {PERIOD_MS}ms"), "deliver": deliver, "late": late});
        service.with_token(ALICE_TOKEN).remind("work", more)
    });

    let (api, mut rng) = (RwLock::new(service.api.clone()), Rng::with_seed(seed));
    let (service, acknowledged) = std::thread::scope(|scope| {
        let killer = scope.spawn(|| {
            for _ in 0..kills {
                // The pauses shape the load. Nothing is expected to have happened by their end.
                std::thread::sleep(Duration::from_millis(rng.u64(..250)));
                service = service.crash(&home);
                *api.write().unwrap() = service.api.clone();
            }
            service
        });
        let mut acknowledged = BTreeSet::new();
        while !killer.is_finished() {
            acknowledged.insert(deliver(&api, acknowledged.len()));
            approve_all(&api.read().unwrap().clone());
            std::thread::sleep(Duration::from_millis(40));
        }
        (killer.join().unwrap(), acknowledged)
    });

    for reminder in &reminders {
        until_true("an occurrence", || !service.history(reminder).is_empty());
        expect(200, service.post(&format!("{reminder}/pause"), json!({})));
    }
    let jobs: Vec<_> = reminders.iter().map(String::as_str).chain(["/v1/hooks/in"]).collect();
    let histories = until("all work to be done and delivered", || {
        approve_all(&service);
        let histories: Vec<_> = jobs.iter().map(|job| service.history(job)).collect();
        let is_done = |it: &Value| it["run"].is_null() || it["delivery"]["state"] == "delivered";
        histories.iter().flatten().all(is_done).then_some(histories)
    });
    for (reminder, history) in reminders.iter().zip(&histories) {
        let made = millis(&expect(200, service.get(reminder))["created_at"]);
        check_occurrences(made + PERIOD_MS, history);
    }
    let taken: BTreeSet<_> = histories[reminders.len()].iter().map(|it| text(&it["id"])).collect();
    assert_eq!(taken, acknowledged, "a delivery is lost or doubled");
    let fired: Vec<_> = histories.iter().flatten().filter(|it| it["run"].is_string()).collect();
    let effects = check_work(&service, &home, &fired);
    check_output(&fired, &slack, &receiver);
    [fired.len() - taken.len(), taken.len(), effects]
}

fn check_work(service: &Api, home: &Home, fired: &[&Value]) -> usize {
    let runs: BTreeSet<_> = service.items("/v1/runs").iter().map(|it| text(&it["id"])).collect();
    assert_eq!(runs, fired.iter().map(|it| text(&it["run"])).collect(), "a run has no firing");
    for firing in fired {
        assert!(
            firing["status"] == "completed" || firing["reason"] == "owner_restarted",
            "{firing}"
        );
    }
    let approved = service.items("/v1/approvals?state=approved");
    let consented: BTreeSet<_> = approved.iter().map(|it| text(&it["call"])).collect();
    let effects = home.read("workspace/effects").unwrap();
    let ran: BTreeSet<_> = effects.lines().map(str::to_owned).collect();
    assert!(ran.len() == effects.lines().count() && ran.is_subset(&consented), "{effects}");
    ran.len()
}

/// A webhook may come twice, but under one id.
fn check_output(fired: &[&Value], slack: &FakeSlack, receiver: &Receiver) {
    let heard = |kind: &str| -> BTreeMap<_, _> {
        let taken = receiver.received().taken.clone().into_iter();
        taken
            .filter(|(_, body)| body["type"] == kind)
            .map(|(id, body)| (id, text(&body["data"]["id"])))
            .collect()
    };
    until_true("every end to be announced", || heard("run.ended").len() == fired.len());
    let outputs = heard("job.output");
    for firing in fired {
        let id = text(&firing["id"]);
        let posts = slack.with_words(&format!("firing: {id}")).len();
        let sent = outputs.values().filter(|it| **it == id).count();
        assert_eq!(posts + sent, 1, "an output is lost or doubled: {firing}");
    }
}

#[test]
fn kills_at_random_moments_miss_no_job_and_double_none() {
    const KILLS_PER_HOME: u64 = 50;
    let kills = std::env::var("SWEEP_KILLS").map_or(15, |kills| kills.parse::<u64>().unwrap());
    let homes = (0..kills.div_ceil(KILLS_PER_HOME))
        .map(|home| sweep(KILLS_PER_HOME.min(kills - home * KILLS_PER_HOME), home));
    let [reminders, deliveries, effects] =
        homes.fold([0; 3], |sum, counts| std::array::from_fn(|index| sum[index] + counts[index]));
    println!(
        "{kills} kills: {reminders} runs of reminders, {deliveries} deliveries, {effects} effects; nothing missed or doubled"
    );
    assert!(reminders > 0 && deliveries > 0);
}
