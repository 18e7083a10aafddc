use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use reqwest::Method;

use crate::support::*;

const OLDEST: &str = "layby_approvals_oldest_age_seconds";
const COMPLETED: &str = r#"layby_run_outcomes_total{outcome="completed",reason="none"}"#;
const CANCELLED: &str = r#"layby_run_outcomes_total{outcome="failed",reason="cancelled"}"#;

/// Each sample by its name and labels.
fn scrape(api: &Api) -> BTreeMap<String, f64> {
    let response = api.request(Method::GET, "/metrics").send().unwrap();
    assert_eq!(response.headers()["content-type"], "text/plain; version=0.0.4; charset=utf-8");
    let page = response.text().unwrap();
    let samples = page.lines().filter(|line| !line.starts_with('#'));
    let samples = samples.map(|line| line.rsplit_once(' ').unwrap());
    samples.map(|(name, value)| (name.to_owned(), value.parse().unwrap())).collect()
}

/// Parked runs, ended runs and open requests.
fn gauges(api: &Api) -> [f64; 3] {
    let samples = scrape(api);
    [r#"layby_runs{state="parked"}"#, r#"layby_runs{state="ended"}"#, "layby_approvals_open"]
        .map(|name| samples[name])
}

fn seconds_since(time: DateTime<Utc>) -> f64 {
    (Utc::now() - time).as_seconds_f64()
}

#[test]
fn gauges_follow_runs_and_requests_through_a_crash_and_an_import() {
    let model = FakeModel::new([("go", vec![batch([shell("touch a"), shell("touch b")])])]);
    let home = Home::with(&model, "");
    let service = home.serve();
    assert_eq!((gauges(&service), scrape(&service)[OLDEST]), ([0.0; 3], 0.0));
    let first = service.start("go").1;
    let requests = service.parked(&first);
    let second = service.start("go").1;
    service.parked(&second);
    assert_eq!(gauges(&service), [2.0, 0.0, 4.0]);

    let service = service.crash(&home);
    assert_eq!(gauges(&service), [2.0, 0.0, 4.0]);
    let asked = text(&service.items("/v1/approvals")[0]["created_at"]).parse().unwrap();
    let (least, age, most) = (seconds_since(asked), scrape(&service)[OLDEST], seconds_since(asked));
    assert!((least..=most).contains(&age), "{least} {age} {most}");

    requests.iter().for_each(|request| service.approve(request));
    service.completed(&first);
    assert_eq!(gauges(&service), [1.0, 1.0, 2.0]);

    let (backup, other) = (home.path("backup.jsonl"), Home::with(&model, ""));
    home.json(&["export", backup.to_str().unwrap()]);
    other.json(&["import", backup.to_str().unwrap()]);
    assert_eq!(gauges(&other.serve()), [1.0, 1.0, 2.0]);
}

#[test]
fn counters_sum_outcomes_tokens_and_commits() {
    let model = FakeModel::new([("go", vec![shell("touch a")])]);
    let home = Home::with(&model, "");
    let service = home.serve();
    let runs = [service.start("go").1, service.start("go").1];
    service.approve(&service.parked(&runs[0])[0]);
    service.parked(&runs[1]);
    service.cancel(&runs[1]);
    let ended = [service.completed(&runs[0]), service.failed(&runs[1], "cancelled")];

    let samples = until("both outcomes", || {
        Some(scrape(&service)).filter(|it| (it[COMPLETED], it[CANCELLED]) == (1.0, 1.0))
    });
    let model = text(&service.items("/v1/usage")[0]["model"]);
    for kind in ["input", "output"] {
        let of = |run: &Value| run["usage"][format!("{kind}_tokens")].as_f64().unwrap();
        let used: f64 = ended.iter().map(of).sum();
        let name =
            format!(r#"layby_tokens_total{{model="{model}",audience="team",kind="{kind}"}}"#);
        assert!(used > 0.0);
        assert_eq!(samples[&name], used);
    }
    let commits = |part: &str| samples[&format!("layby_commit_duration_seconds_{part}")];
    assert!(commits("count") >= 6.0 && commits("sum") > 0.0);
    assert_eq!(commits(r#"bucket{le="+Inf"}"#), commits("count"));
    assert!((1.0..=commits("count")).contains(&commits(r#"bucket{le="10"}"#)));
}

#[test]
fn the_outbox_lags_from_when_an_errand_was_stored_until_it_is_done() {
    let model = FakeModel::new([(
        "go",
        vec![call("spawn_agent", json!({"agent": "worker", "task": "job"}))],
    )]);
    let home = Home::with(&model, "");
    let service = home.serve();
    let session = service.session("team");
    // A file where the child's folder belongs.
    let obstacle = format!("sessions/{session}");
    home.write(&obstacle, "");
    service.say(&session, "go");
    until_true("an errand", || scrape(&service)["layby_outbox_pending"] > 0.0);
    let owed_by = Utc::now();

    let service = service.crash(&home);
    let least = seconds_since(owed_by);
    assert!(scrape(&service)["layby_outbox_lag_seconds"] >= least);
    std::fs::remove_file(home.path(obstacle)).unwrap();
    until_true("an empty outbox", || {
        let samples = scrape(&service);
        (samples["layby_outbox_pending"], samples["layby_outbox_lag_seconds"]) == (0.0, 0.0)
    });
}

#[test]
fn only_admins_and_auditors_read_metrics() {
    let home = Home::scripted(
        "[[turn]]\nsteps = [{ say = 'Hi.' }]",
        "[people.eve]\nroles = ['auditor']\ntoken = 'eve-test-token'",
    );
    let service = home.serve();
    expect(401, service.with_token("unknown").get("/metrics"));
    expect(403, service.with_token(ALICE_TOKEN).get("/metrics"));
    assert_eq!(gauges(&service.with_token("eve-test-token")), [0.0; 3]);
}
