//! The gate with nobody there.

use crate::support::*;

const DENIED: &str = "approval_required_unattended";

fn touch() -> String {
    words_for(shell("touch a"))
}

fn escalating(more: &str) -> String {
    let matches = format!("tool = 'shell'; command = ['touch']; unattended = 'escalate'; {more}");
    format!("shell = 'ask'{}", rule("night", "ask", &matches))
}

#[test]
fn a_gated_call_is_denied_at_once_and_the_history_names_the_grant() {
    let office = Office::open("shell = 'ask'");
    let alice = office.alice();
    let (reminder, other) = (alice.remind(&touch(), json!({})), alice.remind(&touch(), json!({})));
    let firing = alice.finished(&alice.fire(&reminder));
    assert_has(&office.result(&text(&firing["run"])), &[DENIED]);
    assert_eq!((&firing["denied_calls"], office.exists("a")), (&json!(1), false));
    assert_eq!(alice.items("/v1/approvals").len(), 0);

    let id = reminder.rsplit('/').next().unwrap();
    let history = office.home.run(&["reminders", "history", id]).out;
    assert_has(&history, &["Refused shell", "touch a"]);
    let command: Vec<_> = history.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(command[..3], ["layby", "grants", "add"]);
    let by_alice = format!("/v1/firings/{}/grant", text(&firing["id"]));
    expect(403, alice.post(&by_alice, json!({"refused": 1})));
    office.home.json(&command[1..]);

    assert_eq!(alice.finished(&alice.fire(&other))["denied_calls"], 1, "it is that job's alone");
    office.asks(shell("touch a"));
    assert!(!office.exists("a"));
    assert_eq!(alice.finished(&alice.fire(&reminder))["denied_calls"], 0);
    assert!(office.exists("a"));

    office.home.json(&["reminders", "delete", id]);
    assert_eq!((office.admin().items("/v1/grants").len(), alice.history(&reminder).len()), (0, 2));
}

#[test]
fn an_always_grant_covers_a_job_and_a_session_grant_does_not() {
    let office = Office::open("shell = 'ask'");
    let (alice, request) = (office.alice(), office.asks(shell("touch a")));
    office.settle(&request, json!("session"));
    let reminder =
        alice.remind(&touch(), json!({"session": request["session"], "in_session": true}));
    assert_eq!(alice.finished(&alice.fire(&reminder))["denied_calls"], 1);

    office.settle(&office.asks(shell("touch a")), json!("always"));
    assert_eq!(alice.finished(&alice.fire(&reminder))["denied_calls"], 0);
}

#[test]
fn a_jobs_child_is_denied_like_its_parent_and_both_end() {
    let model = FakeModel::new([
        ("fix it", vec![spawn("the work"), say("delegated"), say("reported")]),
        ("the work", vec![shell("touch a"), say("I was not allowed")]),
    ]);
    let home = Home::with(&model, &github_route("night", "fix it", ""));
    let service = home.serve();
    let reminder = service.remind("fix it", json!({}));
    // In turn, or the model's last request may be the other job's.
    let jobs: [&dyn Fn() -> Value; 2] =
        [&|| service.fire(&reminder), &|| service.github("night", "1", json!({}))];
    for fire in jobs {
        let firing = service.finished(&fire());
        let runs = service.all_ended(&text(&firing["session"]), 2);
        assert!(runs.iter().all(|run| run["outcome"] == "completed"), "{runs:#?}");
        assert_has(&model.last("the work").results()[0], &[DENIED]);
        assert_has(&text(&firing["refused"][0]["arguments"]), &["touch a"]);
        assert_eq!(firing["denied_calls"], 1);
    }
    assert_eq!((home.read("workspace/a"), service.items("/v1/approvals").len()), (None, 0));
}

#[test]
fn an_escalated_call_asks_its_approvers_in_their_chat_and_waits_through_a_crash() {
    let route = github_route("alerts", &touch(), "deliver = 'slack:C01'\ntimeout = '30s'");
    let mut office = Office::prepared(&route, |home| {
        home.team_policy(&escalating("approvers = ['role:oncall']"));
    });
    let firing = office.admin().github("alerts", "1", json!({"title": "<!channel> disk full"}));
    let prompt = office.slack.await_direct("U11", "Approval needed");
    let twin = office.slack.await_direct("U21", "Approval needed");
    let today = text(&office.admin().await_firing(&firing, |_| true)["at"]);
    let told =
        ["Webhook \"alerts\" fired on", &today[..10], "&lt;!channel&gt; disk full", "touch a"];
    assert_has(&shown(&prompt), &told);

    office.crash();
    office.admin().await_firing(&firing, |it| it["run_state"] == "parked");
    office.admin().slack_click("U01", &prompt, "once");
    office.slack.await_whisper("U01", "That changed nothing");
    assert!(!office.exists("a"));
    office.admin().slack_click("U11", &prompt, "once");
    assert_eq!(office.slack.await_words("status: completed")["channel"], "C01");
    assert!(office.exists("a"));
    assert_eq!(office.slack.await_direct("U21", "Approved by olga")["ts"], twin["ts"]);
}

#[test]
fn the_owner_is_asked_by_default_and_can_answer_for_the_job() {
    let office = Office::open(&escalating(""));
    let alice = office.alice();
    let reminder = alice.remind(&touch(), json!({"name": "nightly"}));
    let firing = alice.fire(&reminder);
    let prompt = office.slack.await_direct("U01", "Reminder \"nightly\" fired");
    assert_eq!(buttons(&prompt)[1]["text"]["text"], "This job");
    alice.slack_click("U01", &prompt, "session");
    alice.finished(&firing);

    assert_eq!(alice.finished(&alice.fire(&reminder))["status"], "completed");
    assert_eq!(
        (alice.items("/v1/approvals").len(), office.admin().audit("call_ended").len()),
        (1, 2)
    );
    office.request(&text(&alice.fire(&alice.remind(&touch(), json!({})))["run"]));
}

#[test]
fn a_check_passes_the_gate_and_decides_whether_the_model_wakes() {
    let allowed = rule("looks", "allow", "tool = 'shell'; command = ['grep']");
    let office = Office::open(&format!("shell = 'ask'{allowed}"));
    let alice = office.alice();
    let reminder =
        alice.remind("report", json!({"check": "grep ERROR log", "deliver": "slack:C01"}));
    let fire = |reminder| alice.finished(&alice.fire(reminder));

    office.home.write("workspace/log", "fine\n");
    let quiet = fire(&reminder);
    assert_eq!((&quiet["status"], &quiet["delivery"]), (&json!("quiet"), &Value::Null));
    let gated = alice.remind("report", json!({"check": "touch a"}));
    let refused = fire(&gated);
    assert_eq!(refused["reason"], "check_failed");
    assert_has(&text(&refused["refused"][0]["grant"]), &["layby grants add"]);
    let broken = alice.remind("report", json!({"check": "grep ERROR missing"}));
    assert_has(&text(&fire(&broken)["detail"]), &["No such file"]);
    assert_eq!((office.model.bodies().len(), office.exists("a")), (0, false));

    office.home.write("workspace/log", "ERROR 7\n");
    assert_eq!(fire(&reminder)["status"], "completed");
    assert_has(&office.model.last("report").0.to_string(), &["ERROR 7"]);
}

#[test]
fn a_grant_for_a_reminder_can_name_it_and_slips_have_codes() {
    let home = Home::scripted("turn = []", "");
    let service = home.serve();
    let reminder = service.remind("go", json!({"name": "Nightly"}));
    let add = |job: &str| home.run(&["grants", "add", "--job", job, "git push", "--json"]);
    assert_has(&add("reminder:nightly").out, &[reminder.rsplit('/').next().unwrap()]);
    for (ran, exit, code) in [
        (add("reminder:weekly"), 1, "not_found"),
        (add("nightly"), 2, "bad_config"),
        (home.run(&["grants", "add", "--jbo", "--json"]), 2, "bad_usage"),
    ] {
        let problem: Value = serde_json::from_str(&ran.out).unwrap();
        assert_eq!((ran.code, text(&problem["code"]).as_str()), (exit, code));
    }
}
