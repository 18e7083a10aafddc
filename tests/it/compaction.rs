use crate::support::*;

const SUMMARISE: &str = "Summarise the conversation above.";

/// Reads on until it has seen the last page, wherever a summary has left it.
fn next_page(seen: &Seen) -> Step {
    let last = seen
        .results()
        .pop()
        .and_then(|it| it.split(':').next()?.trim_start_matches("page ").parse::<u32>().ok());
    match last.map_or(1, |page| page + 1) {
        31.. => say("read it all"),
        page => batch([
            shell(&format!("printf 'page {page}:%2000s.'")),
            shell(&format!("echo page {page}:")),
        ]),
    }
}

#[test]
fn a_long_child_is_compacted_in_its_one_slot_and_a_strict_provider_takes_every_request() {
    let model = FakeModel::new([
        (SUMMARISE, vec![say("Pages were read.")]),
        (NOTICE, vec![]),
        ("delegate", vec![spawn("the book")]),
        ("the book", vec![Step::From(next_page); 40]),
    ]);
    let home = Home::with(
        &model,
        "[providers.fake.models.m1]\ncontext_window = 6000\n[subagents]\nmax_concurrent = 1",
    );
    home.team_policy("shell = 'allow'\nspawn_agent = 'allow'");
    let service = home.serve();
    let (session, _) = service.start("delegate");
    let child = service.completed(&service.children(&session, 1)[0]);
    assert_eq!((&child["output"], &child["rounds"]), (&json!("read it all"), &json!(31)));

    let summaries = model.seen(SUMMARISE);
    assert!(summaries.len() >= 3 && summaries.iter().all(|it| it.tools().is_empty()));
    assert_eq!(child["usage"]["input_tokens"], 10 * (31 + summaries.len()));
    assert!(model.seen("the book").iter().all(|it| it.0.to_string().len() < 4 * 6000));
    assert_has(&model.last("the book").of_role("user")[0], &["Pages were read."]);
}

#[test]
fn a_session_outlives_a_window_that_is_smaller_than_the_config_says() {
    fn if_it_fits(seen: &Seen) -> Step {
        let overflow =
            json!({"error": {"message": "too long", "type": "exceed_context_size_error"}});
        match seen.0["messages"].to_string().len() {
            ..8000 => say("fits"),
            _ => Step::Raw(400, overflow.to_string()),
        }
    }
    let model = FakeModel::new([("", vec![Step::From(if_it_fits)])]);
    let home = Home::with(&model, "");
    let service = home.serve();
    let session = service.session("team");
    for turn in 0..12 {
        service.completed(&service.say(&session, &format!("message {turn} {}", "x".repeat(1500))));
    }
    let service = service.crash(&home);
    service.failed(&service.say(&session, &"y".repeat(20_000)), "context_overflow");
    service.completed(&service.say(&session, "the session carries on"));
}

#[test]
fn a_small_window_gets_the_ends_of_large_results_and_no_cut_off_summary() {
    let cut_off = Step::Raw(200, streamed(json!({"content": "The user ask"}), "length"));
    let reads =
        |names: [&str; 2]| batch(names.map(|path| call("file_read", json!({"path": path}))));
    let model = FakeModel::new([
        (SUMMARISE, vec![cut_off]),
        ("go", vec![reads(["a", "b"]), reads(["b", "./a"])]),
    ]);
    let home = Home::with(&model, "[providers.fake.models.m1]\ncontext_window = 8192");
    home.team_policy("file_read = 'allow'\ntool_output_read = 'allow'");
    for file in ["a", "b"] {
        home.write(&format!("workspace/{file}"), format!("START{}END", file.repeat(30_000)));
    }
    let service = home.serve();
    service.completed(&service.start("go").1);
    let results = model.last("go").results();
    assert_eq!(results.len(), 4);
    results.iter().for_each(|result| assert_has(result, &["START", "tool_output_read", "END"]));
    assert_has(&home.log(), &["the summary was cut off"]);
}
