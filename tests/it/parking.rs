use reqwest::Method;

use crate::support::*;

fn append(path: &str, line: &str) -> Step {
    call("file_write", json!({"path": path, "content": format!("{line}\n"), "append": true}))
}

#[test]
fn other_calls_finish_first_and_parked_ones_run_in_order_after_the_last_answer() {
    let calls =
        [shell("echo a >> n"), append("n", "free"), shell("echo b >> n"), shell("echo c >> n")];
    let model = FakeModel::new([("go", vec![batch(calls)])]);
    let home = Home::with(&model, "");
    let service = home.serve();
    let (_, run) = service.start("go");
    let [a, b, c] = service.parked(&run).try_into().unwrap();
    let commits: Vec<_> =
        service.audit("approval_opened").iter().map(|record| text(&record["commit"])).collect();
    assert_eq!(commits, [commits[0].as_str(); 3]);

    service.approve(&c);
    expect(
        200,
        service
            .post(&format!("/v1/approvals/{b}/answer"), json!({"choice": "deny", "note": "not b"})),
    );
    let service = service.crash(&home);
    assert_eq!(service.parked(&run), std::slice::from_ref(&a));
    assert_eq!(home.read("workspace/n").unwrap(), "free\n");

    service.approve(&a);
    assert_ne!(service.run(&run)["state"], "parked");
    assert_eq!(service.completed(&run)["denied_calls"], 1);
    assert_eq!(home.read("workspace/n").unwrap(), "free\na\nc\n");
    let results = model.last("go").results();
    assert_has(&results[1], &["wrote"]);
    assert_has(&results[2], &["denied", "admin", "not b"]);
}

#[test]
fn an_approved_call_is_checked_against_the_policy_in_force_when_it_runs() {
    let model = FakeModel::new([("go", vec![shell("touch a")])]);
    let home = Home::with(&model, "");
    let service = home.serve();
    let (_, run) = service.start("go");
    let requests = service.parked(&run);
    home.team_policy("shell = 'deny'");
    service.approve(&requests[0]);
    service.completed(&run);

    assert_eq!(home.read("workspace/a"), None);
    assert_has(&model.last("go").results()[0], &["denied", "tools.shell"]);
    assert!(
        model.last("go").tools().contains(&"shell".to_owned()),
        "a run keeps the tools that it began with"
    );
    let decisions = service.audit("decision");
    assert_eq!((&decisions[0]["effect"], &decisions[1]["effect"]), (&json!("ask"), &json!("deny")));
    assert_ne!(decisions[0]["policy"], decisions[1]["policy"]);
}

#[test]
fn only_the_requester_answers_and_only_once() {
    let model = FakeModel::new([("go", vec![shell("echo x >> n")])]);
    let home = Home::with(&model, "");
    let service = home.serve();
    let alice = service.with_token(ALICE_TOKEN);
    let (_, run) = alice.start("go");
    let request = alice.parked(&run).remove(0);
    for other in [service.with_token(BOB_TOKEN), service.api.clone()] {
        assert_eq!(expect(403, other.answer(&request, "once"))["code"], "not_entitled");
    }
    for method in [Method::GET, Method::HEAD] {
        expect(
            405,
            status_and_body(
                alice.request(method, &format!("/v1/approvals/{request}/answer?choice=once")),
            ),
        );
    }
    assert_has(
        &expect(400, alice.answer(&request, "maybe")).to_string(),
        &["once, session, always, deny"],
    );

    let mut answers: Vec<_> = std::thread::scope(|scope| {
        let racers: Vec<_> =
            (0..8).map(|_| scope.spawn(|| alice.answer(&request, "once"))).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).collect()
    });
    answers.sort_by_key(|(status, _)| *status);
    assert_eq!(
        answers.iter().map(|(status, _)| *status).collect::<Vec<_>>(),
        [200, 409, 409, 409, 409, 409, 409, 409]
    );
    assert_eq!(
        (&answers[1].1["state"], &answers[1].1["answered_by"]),
        (&json!("approved"), &json!("alice"))
    );
    alice.completed(&run);
    assert_eq!(home.read("workspace/n").unwrap(), "x\n");
}

#[test]
fn a_parked_turn_steps_aside_and_later_reads_what_was_said() {
    let model = FakeModel::new([
        ("deploy", vec![shell("echo up | tee log"), say("deployed")]),
        ("weather", vec![say("sunny")]),
    ]);
    let home = Home::with(&model, "");
    let service = home.serve();
    let (session, first) = service.start("deploy");
    let requests = service.parked(&first);
    service.completed(&service.say(&session, "weather?"));
    let history = model.last("weather").of_role("user");
    assert_eq!((history.len(), history[0].as_str()), (3, "deploy"));
    assert_has(&history[1], &["waits for a person"]);

    service.approve(&requests[0]);
    service.completed(&first);
    let resumed = model.last("deploy");
    let roles: Vec<_> = resumed.messages().iter().map(|message| text(&message["role"])).collect();
    assert_eq!(roles, ["system", "user", "assistant", "tool", "user"]);
    assert_has(&resumed.of_role("user")[1], &["user: weather?", "assistant: sunny"]);

    service.completed(&service.say(&session, "and now"));
    let later = model.last("and now");
    assert_eq!(later.of_role("assistant"), ["sunny", "", "deployed"]);
    assert_eq!(later.0.to_string().matches("weather?").count(), 1);
}

#[test]
fn one_turn_talks_to_the_model_at_a_time_and_none_holds_up_an_approved_call() {
    let slow = Gate::default();
    let model = FakeModel::new([
        ("deploy", vec![shell("echo x > n")]),
        ("slow", vec![slow.then(say("at last"))]),
    ]);
    let home = Home::with(&model, "");
    let service = home.serve();
    let (session, first) = service.start("deploy");
    let requests = service.parked(&first);
    service.say(&session, "slow");
    let third = service.say(&session, "third");
    model.await_requests("slow", 1);

    service.approve(&requests[0]);
    home.await_file("workspace/n");
    until_true("the turn to queue", || service.run(&first)["state"] == "queued");
    assert_eq!(service.run(&third)["state"], "queued");
    assert_eq!((model.seen("deploy").len(), model.seen("third").len()), (1, 0));
    slow.open();
    service.all_ended(&session, 3);
    assert_eq!(model.last("third").of_role("assistant"), ["at last"]);
}

#[test]
fn a_call_id_that_the_provider_repeats_is_a_new_call_each_time() {
    let model = FakeModel::new([(
        "go",
        vec![shell("echo 1 >> n"), shell("echo 2 >> n"), shell("echo 3 >> n")],
    )]);
    let home = Home::with(&model, "");
    let service = home.serve();
    let (_, run) = service.start("go");
    (0..3).for_each(|_| service.approve(&service.parked(&run)[0]));
    assert_eq!(
        service.completed(&run)["usage"],
        json!({"input_tokens": 40, "output_tokens": 8, "cached_tokens": 0, "cost": null, "estimated": false})
    );
    assert_eq!(home.read("workspace/n").unwrap(), "1\n2\n3\n");
}

#[test]
fn a_park_of_three_mebibytes_survives_and_one_over_four_ends_its_run() {
    let large = "x".repeat(3 << 20);
    let model = FakeModel::new([
        ("one", vec![append("a", &large)]),
        ("two", vec![batch([append("b", &large), append("c", &large)])]),
    ]);
    let home = Home::with(&model, "");
    home.team_policy("file_write = 'ask'");
    let service = home.serve();
    let ((_, fits), (session, too_large)) = (service.start("one"), service.start("two"));
    let requests = service.parked(&fits);
    service.failed(&too_large, "park_too_large");
    assert_eq!(service.items("/v1/approvals").len(), 1);
    service.completed(&service.say(&session, "the session goes on"));

    let service = service.crash(&home);
    service.approve(&requests[0]);
    service.completed(&fits);
    assert_eq!(home.read("workspace/a").unwrap().trim_end(), large);
}

#[test]
fn a_damaged_park_ends_its_own_run_and_the_owner_is_told() {
    // What only the call's records hold, what only the transcript's copy does, and what only the run's own record does.
    for marker in ["touch doomed", r#"touch doomed"},"provider_id"#, r#"{"parked":"#] {
        let model = FakeModel::new([
            ("delegate", vec![spawn("job")]),
            ("job", vec![shell("touch doomed")]),
            ("other", vec![shell("touch spared")]),
        ]);
        let home = Home::with(&model, "");
        let service = home.serve();
        let (session, turn) = service.start("delegate");
        service.completed(&turn);
        let child = service.children(&session, 1).remove(0);
        let request = service.parked(&child).remove(0);
        let (_, other) = service.start("other");
        let other_requests = service.parked(&other);
        service.terminate();

        let changed = home.tamper(|_, value| {
            let stored = String::from_utf8_lossy(value);
            if stored.contains(marker) && !stored.contains(&other) {
                *value.last_mut().unwrap() ^= 1;
            }
        });
        assert!(changed > 0, "{marker}");
        let service = home.serve();
        service.answer(&request, "once");
        service.failed(&child, "park_damaged");
        service.all_ended(&session, 3);
        assert_has(&model.last(NOTICE).place().0, &["park_damaged"]);
        assert_has(
            &home.await_file(&format!("sessions/{session}/subagents/{child}/result.md")),
            &["park_damaged"],
        );

        service.approve(&other_requests[0]);
        service.completed(&other);
        assert_eq!(
            (home.read("workspace/doomed"), home.read("workspace/spared")),
            (None, Some(String::new()))
        );
        assert_eq!(service.items("/v1/approvals?state=open").len(), 0);
    }
}

#[test]
fn bad_arguments_and_unknown_tools_go_back_to_the_model_and_ask_nobody() {
    let deep = format!("{{\"command\":{}{}}}", "[".repeat(120), "]".repeat(120));
    let calls = [
        call("shell", json!({"cmd": "ls"})),
        call("shell", json!("{\"command\": \"l")),
        call("shell", json!(deep)),
        call("tele.port", json!({})),
    ];
    let model = FakeModel::new([("go", vec![batch(calls)])]);
    let home = Home::with(&model, "");
    let service = home.serve();
    service.completed(&service.start("go").1);
    let results = model.last("go").results();
    assert_has(&results[0], &["bad arguments", "`cmd`"]);
    assert_has(&results[1], &["not a valid JSON object"]);
    assert_has(&results[2], &["not a valid JSON object"]);
    assert_has(&results[3], &["no tool `tele.port`", "file_read"]);
}

/// A resumed turn's tool ends at about the moment that it gets the floor back.
#[test]
fn many_turns_that_resume_together_all_end() {
    let script = "[[turn]]\nsteps = [{ call = 'file_write', arguments = { path = 'n', content = 'x', append = true } }, { say = 'done' }]";
    let home = Home::scripted(script, "");
    home.team_policy("file_write = 'ask'");
    let service = home.serve();
    let client = || {
        let runs: Vec<_> = (0..20).map(|_| service.start("go").1).collect();
        runs.iter()
            .map(|run| service.parked(run).remove(0))
            .collect::<Vec<_>>()
            .iter()
            .for_each(|request| service.approve(request));
        runs.iter().for_each(|run| assert_eq!(service.completed(run)["uncertain_calls"], 0));
    };
    std::thread::scope(|clients| (0..24).for_each(|_| drop(clients.spawn(client))));
    assert_eq!(home.read("workspace/n").unwrap().len(), 480);
}
