//! Every store format that has existed opens whole, and its runs finish.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::support::*;

/// The tags of `Record`.
const KINDS: &str = "agents approval audit audit_head errand event firing history mark message meter \
    note order output payload prompt_posted receipt reminder run run_mail session session_mail setup usage";

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("migrations/fixtures")
}

fn copy_files(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for file in fs::read_dir(from).unwrap().map(Result::unwrap).filter(|it| it.path().is_file()) {
        fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

/// Gives it the script and the audit's key of all fixtures.
fn furnish(home: Home, config: &str) -> Home {
    let models =
        "[providers.play]\nkind = 'script'\nfile = 'script.toml'\n[models]\nmain = 'play/any'";
    let alice = "[people.alice]\nids = ['slack:U01']\ntoken = 'alice-test-token'";
    home.write(
        "layby.toml",
        format!("{models}\n{alice}{}{config}", github_route("triage", "Look.", "")),
    );
    home.write("script.toml", fs::read(fixtures().join("script.toml")).unwrap());
    home.write("audit.key", "0".repeat(64));
    fs::set_permissions(home.path("audit.key"), PermissionsExt::from_mode(0o600)).unwrap();
    home
}

/// Without its first and last line.
fn records(backup: &Path) -> Vec<Value> {
    let all = fs::read_to_string(backup).unwrap();
    let mut records = Vec::from_iter(all.lines().skip(1).map(|line| line.parse().unwrap()));
    records.pop();
    records
}

/// Whether all that `old` says is in `new`, which may have more fields.
fn is_kept(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Object(old), _) => old.iter().all(|(key, old)| is_kept(old, &new[key])),
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len() && old.iter().zip(new).all(|(old, new)| is_kept(old, new))
        }
        _ => old == new,
    }
}

fn finish_runs(home: &Home) {
    let service = home.serve();
    let requests = until("the letter that cancels", || {
        Some(service.items("/v1/approvals?state=open")).filter(|open| open.len() == 3)
    });
    let alice = service.with_token(ALICE_TOKEN);
    for request in &requests {
        let requester = if request["requester"] == "alice" { &alice } else { &service.api };
        requester.approve(&text(&request["id"]));
    }
    let runs = until("every run to end", || {
        Some(service.items("/v1/runs"))
            .filter(|runs| runs.len() == 12 && runs.iter().all(|run| run["state"] == "ended"))
    });
    let count = |field: &str, value: Value| runs.iter().filter(|run| run[field] == value).count();
    let outputs = ["parked and resumed", "delegated", "noticed", "interrupted", "kept", "hello"];
    assert_eq!(outputs.map(|it| count("output", json!(it))), [3, 1, 1, 1, 1, 4]);
    assert_eq!([count("reason", json!("cancelled")), count("uncertain_calls", json!(1))], [1, 1]);
    assert_eq!(home.read("workspace/ran").unwrap(), "x\nx\nx\n");
    let lists = ["memory", "grants", "reminders", "hooks/triage/history"];
    assert_eq!(lists.map(|list| service.items(&format!("/v1/{list}")).len()), [1; 4]);
    assert_has(&home.run(&["audit", "verify"]).out, &["The audit is intact"]);
}

#[test]
fn every_format_has_a_fixture_that_opens_whole_and_finishes() {
    let fresh = Home::empty();
    fresh.serve().terminate();
    let format = fresh.stored().remove(b"!format".as_slice()).unwrap();
    let newest: u32 = serde_json::from_slice(&format[RECORD_HEADER..]).unwrap();
    assert!(newest >= 1);
    for fixture in (1..=newest).map(|format| fixtures().join(format!("format-{format}"))) {
        let (backup, from_store) = (fixture.join("backup.jsonl"), furnish(Home::empty(), ""));
        copy_files(&fixture.join("store"), &from_store.path("store"));
        from_store.json(&["export", from_store.path("now.jsonl").to_str().unwrap()]);
        let (then, now) = (records(&backup), records(&from_store.path("now.jsonl")));
        for old in &then {
            assert!(now.iter().any(|new| is_kept(old, new)), "{old} is lost");
        }
        let kinds = then.iter().flat_map(|record| record.as_object().unwrap().keys());
        assert!(
            BTreeSet::from_iter(kinds.map(String::as_str)).is_superset(&KINDS.split(' ').collect())
        );
        finish_runs(&from_store);

        let from_backup = furnish(Home::empty(), "");
        from_backup.json(&["import", backup.to_str().unwrap()]);
        finish_runs(&from_backup);
    }
}

#[test]
#[ignore = "`scripts/make-fixture` runs it"]
fn fill_a_fixture() {
    let (slack, fixture) = (FakeSlack::start(), PathBuf::from(std::env::var("FIXTURE").unwrap()));
    // The home's path ends up in the store, so it is one that says nothing of the machine.
    let home = furnish(Home::under("/tmp"), "[retention]\nsessions = '1s'");
    let service = home.serve();
    // Enough to fold the journal, so that the fixture has blocks too.
    (0..20).for_each(|_| drop(service.completed(&service.start(&"x".repeat(220_000)).1)));
    until_true("retention", || service.items("/v1/runs").is_empty());
    service.kill_9();

    let home = furnish(home, &slack.config());
    let service = home.serve();
    expect(201, service.post("/v1/grants", json!({"audience": "team", "command": "seq"})));
    let agents = json!({"scout": {"description": "Finds things.", "prompt": "Search."}});
    let new = service.request(reqwest::Method::POST, "/v1/sessions").header("idempotency-key", "1");
    let session =
        expect(201, status_and_body(new.json(&json!({"audience": "team", "agents": agents}))));
    let session = text(&session["id"]);
    service.completed(&service.say(&session, "keep"));
    service.parked(&service.say(&session, "park"));
    service.completed(&service.say(&session, "delegate"));
    service.parked(&service.children(&session, 1)[0]);
    service.finished(&service.fire(&service.remind("hello", json!({"schedule": "every 5000d"}))));
    service.finished(&service.github("triage", "1", json!({"number": 1})));
    service.slack_event(&slack_message("U01", "1.1", "<@UBOT> park"));
    slack.await_prompt();
    slack.workspace().down = true;
    service.slack_event(&slack_message("U01", "2.1", "<@UBOT> hello"));
    until_true("the reply", || service.items("/v1/runs?state=ended").len() == 5);
    let (busy, lingering) = service.start("linger");
    service.approve(&service.parked(&lingering)[0]);
    until_true("the tool", || home.path("workspace/started").exists());
    service.say(&busy, "hello");
    service.parked(&service.start("park, to be cancelled").1);
    service.kill_9();
    copy_files(&home.path("store"), &fixture.join("store"));
}
