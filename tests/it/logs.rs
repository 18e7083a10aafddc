use crate::support::*;

/// Every word of a person, a model or a tool has `private` in it.
fn play(format: Option<&str>) -> (String, Value) {
    let steps = vec![
        call("private_tool", json!({})),
        shell("touch private-argument; echo private-output"),
        say("private reply"),
    ];
    let model = FakeModel::new([("private prompt", steps)]);
    let mut home = Home::with(&model, "");
    home.env.extend(format.map(|it| ("LAYBY_LOG_FORMAT".to_owned(), it.to_owned())));
    let service = home.serve();
    let (_, run) = service.start("private prompt");
    let path = format!("/v1/approvals/{}/answer", service.parked(&run)[0]);
    let request =
        expect(200, service.post(&path, json!({"choice": "once", "note": "private note"})));
    service.completed(&run);
    let token = service.token.clone();
    service.terminate();

    let log = home.log();
    for hidden in ["private", FakeModel::KEY, &token] {
        assert!(!log.contains(hidden), "{hidden}");
    }
    (log, request)
}

#[test]
fn a_text_log_follows_a_run_by_its_ids_and_has_none_of_its_words() {
    let (log, request) = play(None);
    let [session, run, call, id] = ["session", "run", "call", "id"].map(|it| text(&request[it]));
    let of_run = format!("run{{session={session} run={run}}}:");
    let of_call = format!("call{{session={session} run={run} call={call}}}:");
    assert_has(
        &log,
        &[
            &format!("{of_run} run created\n"),
            &format!("{of_call} request opened approval={id}"),
            &format!("{of_call} request answered approval={id} choice=once"),
            &format!("{of_call} call started tool=\"shell\""),
            &format!("{of_call} call ended status=ok"),
            &format!("{of_run} run ended outcome=completed\n"),
        ],
    );
}

#[test]
fn a_json_log_has_one_object_a_line_with_the_ids_in_its_span() {
    let (log, request) = play(Some("json"));
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let line = |message: &str| lines.iter().rfind(|line| line["message"] == message).unwrap();
    let (session, run, call) = (&request["session"], &request["run"], &request["call"]);
    assert_eq!(
        line("call started")["span"],
        json!({"name": "call", "session": session, "run": run, "call": call})
    );
    let ended = line("run ended");
    assert_eq!(
        (&ended["level"], &ended["outcome"], &ended["span"]["run"]),
        (&json!("INFO"), &json!("completed"), run)
    );
}

#[test]
fn an_unknown_log_format_is_wrong_usage() {
    let printed = Home::empty().run(&["serve", "--listen", "127.0.0.1:0", "--log-format", "xml"]);
    assert_eq!(printed.code, 2);
    assert_has(&printed.err, &["text, json"]);
}
