use crate::support::*;

fn error(status: u16, code: &str, message: &str) -> Step {
    Step::Raw(status, json!({"error": {"message": message, "code": code}}).to_string())
}

#[test]
fn the_outcome_follows_from_how_the_reply_ended_and_no_unfinished_call_runs() {
    let touch = call_deltas(&[("shell".into(), json!({"command": "touch ran"}))]);
    let cases = [
        (Step::Raw(200, chunk(touch, None)), "model_error", "ended before", 3),
        (
            Step::Raw(200, streamed(json!({"content": "Half"}), "length")),
            "output_truncated",
            "output limit",
            1,
        ),
        (say(" "), "empty_reply", "no text", 1),
        (error(400, "context_length_exceeded", "too long"), "context_overflow", "too long", 1),
        (
            error(401, "", &format!("bad key {}", FakeModel::KEY)),
            "model_error",
            "HTTP 401: bad key [redacted]",
            1,
        ),
        (error(429, "insufficient_quota", "pay up"), "model_error", "pay up", 1),
        (Step::Raw(502, "<html>Bad gateway".into()), "model_error", "Bad gateway", 3),
    ];
    for (step, reason, detail, requests) in cases {
        let model = FakeModel::new([("go", vec![step])]);
        let home = Home::with(&model, "");
        home.team_policy("shell = 'allow'");
        let service = home.serve();
        let (session, run) = service.start("go");
        assert_has(&text(&service.failed(&run, reason)["detail"]), &[detail]);
        assert_eq!(
            (model.seen("go").len(), home.read("workspace/ran")),
            (requests, None),
            "{reason}"
        );
        service.completed(&service.say(&session, "the session carries on"));
    }
}

#[test]
fn what_the_provider_wants_back_is_replayed_after_a_park_and_a_crash() {
    let mut delta =
        call_deltas(&[("shell".into(), json!({"command": "touch a", "timeout_seconds": 5}))]);
    delta["reasoning_content"] = json!("hmm");
    delta["tool_calls"][0]["extra_content"] = json!({"google": {"thought_signature": "sig"}});
    let model = FakeModel::new([("go", vec![Step::Raw(200, streamed(delta.clone(), "stop"))])]);
    let home = Home::with(&model, "");
    let service = home.serve();
    let (_, run) = service.start("go");
    let requests = service.parked(&run);
    home.write("AGENTS.md", "Newer rules.");
    let service = service.crash(&home);
    service.approve(&requests[0]);
    service.completed(&run);

    let [first, second] = model.seen("go").try_into().unwrap();
    assert_eq!(first.system(), second.system());
    let replayed = &second.messages()[2];
    assert_eq!(
        (&replayed["reasoning_content"], &replayed["tool_calls"][0]["extra_content"]),
        (&json!("hmm"), &delta["tool_calls"][0]["extra_content"])
    );
    let tools = first.0["tools"].as_array().unwrap();
    assert!(
        tools.len() > 1
            && tools
                .iter()
                .all(|tool| tool["function"]["parameters"]["properties"]["_rationale"].is_object())
    );
}

#[test]
fn a_script_picks_its_turn_by_the_latest_message_and_is_labelled() {
    let script = r#"
        [[turn]]
        when = "note"
        steps = [
          { call = "file_write", arguments = { path = "n.txt", content = "x\n", append = true } },
          { say = "Written." },
        ]
        [[turn]]
        when = "short"
        steps = []
        [[turn]]
        steps = [{ calls = [{ call = "file_list" }, { call = "file_read", arguments = { path = "none" } }] }, { say = "Fine.", otherwise = "Not fine." }]
    "#;
    let home = Home::scripted(script, "");
    let service = home.serve();
    let (session, run) = service.start("a note");
    let run = service.completed(&run);
    assert_eq!(
        (&run["output"], &run["model"]),
        (&json!("Written."), &json!({"name": "script play.toml", "scripted": true}))
    );
    assert_eq!(service.completed(&service.say(&session, "other"))["output"], "Not fine.");
    assert_has(
        &text(&service.failed(&service.say(&session, "short"), "model_error")["detail"]),
        &["no step 1"],
    );
    assert_eq!(home.read("workspace/n.txt").unwrap(), "x\n");
}
