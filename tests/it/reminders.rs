//! When reminders fire, and what their history says.

use chrono::{DateTime, TimeDelta, Utc};

use crate::support::*;

const QUICK: &str = "[reminders]\nmin_interval = '1s'\n";

fn time(value: &Value) -> DateTime<Utc> {
    text(value).parse().unwrap()
}

fn show(api: &Api, reminder: &str) -> Value {
    expect(200, api.get(reminder))
}

#[track_caller]
fn await_state(api: &Api, reminder: &str, state: &str) -> Value {
    until(state, || Some(show(api, reminder)).filter(|it| it["state"] == state))
}

fn act(api: &Api, reminder: &str, action: &str) -> (u16, Value) {
    api.post(&format!("{reminder}/{action}"), json!({}))
}

#[test]
fn a_preview_needs_no_service_and_is_right_across_daylight_saving() {
    let home = Home::empty();
    let preview = |schedule, from| {
        let zone = ["--zone", "America/New_York", "--from", from, "--count", "2"];
        let times = home.json(&[&["reminders", "preview", schedule], &zone[..]].concat());
        times["items"].as_array().unwrap().iter().map(time).collect::<Vec<_>>()
    };
    let utc = |times: [&str; 2]| times.map(|it| time(&json!(it)));
    assert_eq!(
        preview("30 1 * * *", "2027-11-07T00:00:00Z"),
        utc(["2027-11-07T05:30:00Z", "2027-11-08T06:30:00Z"])
    );
    assert_eq!(
        preview("30 2 * * *", "2027-03-14T00:00:00Z"),
        utc(["2027-03-14T07:00:00Z", "2027-03-15T06:30:00Z"])
    );
    let refused = home.run(&["reminders", "preview", "0 9 * *"]);
    assert_eq!(refused.code, 2);
    assert_has(&refused.err, &["0 9 * *"]);
}

#[test]
fn the_commands_make_fire_and_remove_a_reminder() {
    let home = Home::scripted("[[turn]]\nsteps = [{ say = 'All well.' }]", "");
    let service = home.serve();
    let made = home.json(&["reminders", "create", "in 50ms", "look", "--name", "once"]);
    let once = format!("/v1/reminders/{}", text(&made["id"]));
    assert_eq!(await_state(&service, &once, "done")["last"]["output"], "All well.");

    let id = text(&home.json(&["reminders", "create", "0 9 1 1 *", "look again"])["id"]);
    let says = |words: &[&str]| {
        let printed = home.run(&[&["reminders"], words].concat());
        assert_eq!(printed.code, 0, "{}", printed.err);
        printed.out
    };
    assert!(!says(&["list"]).contains("once") && says(&["list", "--all"]).contains("once"));
    says(&["pause", &id]);
    assert_has(&says(&["show", &id]), &["paused: by admin", "look again"]);
    assert_has(&says(&["run", &id, "--wait"]), &["completed", "a script", "All well."]);
    assert_eq!(home.json(&["reminders", "resume", &id])["state"], "active");
    says(&["delete", &id]);
    assert_has(&says(&["history", &id]), &["completed", "(script) All well."]);
    assert_eq!(home.run(&["reminders", "show", &id]).code, 1);
    let counts =
        ["reminder_created", "reminder_changed", "job_fired"].map(|it| service.audit(it).len());
    assert_eq!(counts, [2, 3, 2]);
}

#[test]
fn a_bad_reminder_is_refused_with_its_cause() {
    let office = Office::open("");
    let (alice, bob) = (office.alice(), office.person("bob"));
    let (own, foreign) = (alice.session("team"), bob.session("team"));
    for (more, status, cause) in [
        (json!({"schedule": "every 59s"}), 400, "min_interval"),
        (json!({"schedule": "2001-01-01 09:00"}), 400, "is past"),
        (json!({"schedule": "0 0 30 2 *"}), 400, "never"),
        (json!({"schedule": "every 2d", "expires": "1d"}), 400, "expires"),
        (json!({"zone": "Mars/Olympus"}), 400, "Mars/Olympus"),
        (json!({"prompt": " "}), 400, "`prompt`"),
        (json!({"session": own, "audience": "personal"}), 400, "cannot make a personal"),
        (json!({"in_session": true}), 400, "needs a session"),
        (json!({"deliver": "webhook:pager"}), 400, "[webhooks.pager]"),
        (json!({"deliver": "slack:@U11"}), 400, "your own direct messages"),
        (json!({"deliver": format!("session:{foreign}")}), 404, "session"),
    ] {
        let mut body = json!({"schedule": "in 1h", "prompt": "look"});
        body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        assert_has(&text(&expect(status, alice.post("/v1/reminders", body))["detail"]), &[cause]);
    }
    let reminder = alice.remind("look", json!({}));
    for action in ["run", "pause", "delete"] {
        expect(404, act(&bob, &reminder, action));
    }
    expect(404, bob.get(&format!("{reminder}/history")));
    assert_eq!([&alice, &bob].map(|api| api.items("/v1/reminders").len()), [1, 0]);
}

#[test]
fn an_outage_leaves_one_late_run_or_none_and_a_record_of_the_rest() {
    let model = FakeModel::new([]);
    let home = Home::with(&model, QUICK);
    let service = home.serve();
    let every = |late| json!({"schedule": "every 1s", "expires": "3500ms", "late": late});
    let [runs, skips] = ["run", "skip"].map(|late| service.remind(late, every(late)));
    let expiry = time(&show(&service, &skips)["expires_at"]);
    service.kill_9();
    until_true("the occurrences to pass", || Utc::now() > expiry);

    let service = home.serve();
    for reminder in [&runs, &skips] {
        await_state(&service, reminder, "done");
        let history = service.history(reminder);
        // On a slow machine the first of them may have fired before the kill.
        let met = |it: &Value| it["skipped"].as_u64().unwrap() + u64::from(it["run"].is_string());
        assert_eq!(history.iter().map(met).sum::<u64>(), 3, "{history:#?}");
        let late = history.iter().filter(|it| it["run"].is_string() && time(&it["at"]) > expiry);
        assert_eq!(late.count(), usize::from(*reminder == runs));
    }
    assert_has(&text(&service.history(&runs).pop().unwrap()["note"]), &["late"]);
}

#[test]
fn an_occurrence_that_overlaps_is_recorded_and_a_timeout_ends_the_run() {
    let gate = Gate::default();
    let model = FakeModel::new([("slow", vec![gate.then(say("at last"))])]);
    let home = Home::with(&model, QUICK);
    let service = home.serve();
    let bounded = service.remind("slow too", json!({"timeout": "50ms"}));
    assert_eq!(service.finished(&service.fire(&bounded))["reason"], "run_timeout");

    let reminder = service.remind("slow", json!({"schedule": "every 1s"}));
    service.await_history(&reminder, "overlapped", 2);
    assert_eq!(expect(409, act(&service, &reminder, "run"))["code"], "cannot_fire");
    assert_eq!(service.items("/v1/runs").len(), 2);
    gate.open();
    let [first, second] = service.await_history(&reminder, "completed", 2).try_into().unwrap();
    assert!(time(&second["due_at"]) - time(&first["due_at"]) >= TimeDelta::seconds(3));
}

#[test]
fn a_budget_binds_each_run() {
    let list = |path| call("file_list", json!({"path": path}));
    let model = FakeModel::new([("dig", vec![list("."), list("./")])]);
    let home = Home::with(&model, "");
    let service = home.serve();
    let reminder = service.remind("dig", json!({"budget": {"tokens": 1}}));
    for runs in 1..=2 {
        assert_eq!(service.finished(&service.fire(&reminder))["reason"], "budget_exhausted");
        assert!(model.seen("dig").len() >= runs, "each run starts afresh");
    }
}

#[test]
fn five_failures_in_a_row_pause_it_and_tell_its_owner() {
    let fails = || Step::Raw(400, r#"{"error":{"message":"no"}}"#.into());
    let steps = in_turn([fails(), fails(), say("fine"), fails()]);
    let (model, slack) = (FakeModel::new([("shaky", vec![steps])]), FakeSlack::start());
    let home = Home::with(&model, &slack.config());
    let service = home.serve();
    let alice = service.with_token(ALICE_TOKEN);
    let reminder = alice.remind("shaky", json!({}));
    (0..8).for_each(|_| drop(alice.finished(&alice.fire(&reminder))));
    let told = slack.await_direct("U01", "is paused");
    assert_has(
        &shown(&told),
        &["failed 5 times in a row", "model_error", "layby reminders resume"],
    );
    assert_eq!(
        (&show(&alice, &reminder)["state"], model.seen("shaky").len()),
        (&json!("paused"), 8)
    );
    assert_eq!(expect(200, act(&alice, &reminder, "resume"))["failures"], 0);
}

#[test]
fn it_stops_when_its_creator_loses_access() {
    let model = FakeModel::new([]);
    let home = Home::with(&model, QUICK);
    let service = home.serve();
    let reminder = service.with_token(BOB_TOKEN).remind("look", json!({"schedule": "every 1s"}));
    service.await_history(&reminder, "completed", 1);
    let config = home.read("layby.toml").unwrap();
    home.write("layby.toml", config.split("[people.bob]").next().unwrap());
    assert_has(&text(&await_state(&service, &reminder, "paused")["pause_reason"]), &["bob"]);
    until_true("a warning", || home.log().contains("is paused"));
    expect(409, act(&service, &reminder, "resume"));
    expect(409, act(&service, &reminder, "run"));
}

#[test]
fn a_childs_open_request_holds_a_sessions_reminder_which_is_released_once() {
    for is_lifted in [false, true] {
        let model = FakeModel::new([
            ("delegate", vec![spawn("the work")]),
            ("the work", vec![shell("touch a")]),
        ]);
        let home = Home::with(&model, "[subagents]\nspawn_while_asking = false");
        let service = home.serve();
        let (session, _) = service.start("delegate");
        let request = service.parked(&service.children(&session, 1)[0]).remove(0);
        let here = json!({"schedule": "in 50ms", "session": session, "in_session": true});
        let reminder = service.remind("look", here);
        await_state(&service, &reminder, "held");
        if is_lifted {
            home.write("layby.toml", home.read("layby.toml").unwrap().replace("= false", "= true"));
            await_state(&service, &reminder, "done");
            assert!(model.last("look").tools().contains(&"check_agent_run".to_owned()));
            continue;
        }
        let service = service.crash(&home);
        assert_eq!(service.history(&reminder).len(), 0);
        service.approve(&request);
        await_state(&service, &reminder, "done");
        let [firing] = service.history(&reminder).try_into().unwrap();
        assert_eq!((&firing["status"], &firing["session"]), (&json!("completed"), &json!(session)));
        assert_has(&model.last("look").0.to_string(), &["delegate"]);
    }
}

#[test]
fn an_outcome_is_the_runs_and_hides_no_failed_child() {
    let give_up = call("report_failure", json!({"reason": "the child could not"}));
    let waited = call("spawn_agent", json!({"agent": "worker", "task": "doomed", "wait": true}));
    let model = FakeModel::new([
        ("recover", vec![shell("cat missing.txt"), say("DONE")]),
        ("lead", vec![waited, give_up]),
        ("doomed", vec![Step::Raw(400, "{}".into())]),
        ("hush", vec![say("ANNOUNCE_SKIP")]),
    ]);
    let slack = FakeSlack::start();
    let home = Home::with(&model, &slack.config());
    home.team_policy("shell = 'allow'\nspawn_agent = 'allow'\nreport_failure = 'allow'");
    let service = home.serve();
    let fire = |prompt| {
        service.finished(&service.fire(&service.remind(prompt, json!({"deliver": "slack:C01"}))))
    };
    assert_eq!(fire("hush")["delivery"], Value::Null);
    assert_eq!(fire("recover")["status"], "completed");
    assert_has(&shown(&slack.await_words("DONE")), &["status: completed"]);
    let failed = fire("lead");
    assert_eq!((&failed["reason"], &failed["failed_children"]), (&json!("gave_up"), &json!(1)));
    assert_has(&shown(&slack.await_words("status: failed")), &["failed children: 1"]);
    assert_eq!(slack.workspace().messages.len(), 2);
}

#[test]
fn a_restored_backup_keeps_its_history_and_fires_nothing_twice() {
    let model = FakeModel::new([]);
    let home = Home::with(&model, "");
    let service = home.serve();
    let reminder = service.remind("look", json!({"schedule": "in 2s"}));
    service.finished(&service.fire(&reminder));
    let backup = home.path("backup").display().to_string();
    home.json(&["export", &backup]);
    await_state(&service, &reminder, "done");

    let second = Home::with(&model, "");
    second.json(&["import", &backup]);
    let restored = second.serve();
    await_state(&restored, &reminder, "done");
    assert_eq!((restored.history(&reminder).len(), model.seen("look").len()), (2, 2));
}

#[test]
fn retention_takes_old_firings_and_leaves_those_that_are_owed() {
    let (model, receiver) = (FakeModel::new([]), Receiver::start());
    receiver.received().failure = Some(503);
    let home =
        Home::with(&model, &format!("[retention]\nfirings = '300ms'{}", receiver.config("")));
    let service = home.serve();
    let owed = service.remind("look", json!({"deliver": "webhook:pager"}));
    service.finished(&service.fire(&owed));
    let plain = service.remind("look", json!({}));
    service.fire(&plain);
    until_true("the firing to go", || service.history(&plain).is_empty());
    assert_eq!(service.history(&owed).len(), 1);
}
