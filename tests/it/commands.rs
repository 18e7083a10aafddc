use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::support::*;

fn delegating() -> FakeModel {
    FakeModel::new([
        (NOTICE, vec![say("all \x1b[2J done")]),
        ("delegate", vec![spawn("job"), say("started")]),
        ("job", vec![shell("echo x >> n")]),
    ])
}

#[test]
fn the_tour_plays_on_a_fresh_home_and_its_prompt_survives_kill_9() {
    let home = Home::empty();
    let mut chat = Process(
        home.command(&["chat"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    let lines = BufReader::new(chat.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let before: Vec<_> = lines.take_while(|line| !line.starts_with("Approve?")).collect();
    let prompt = before.iter().find(|line| line.starts_with("Approval needed")).unwrap();
    drop(chat);
    assert_eq!(home.read("workspace/tour.txt"), None);

    let again = home.run_with_input(&["chat"], "y\n");
    assert_eq!(again.code, 0);
    assert_has(&again.err, &["scripted tour"]);
    assert_has(
        &(before.join("\n") + &again.out),
        &["script> I am a script, not a model", "kill this process"],
    );
    assert_has(
        &again.out,
        &[
            prompt,
            "[approved by admin]",
            "[subagent:done] code-analyst",
            "script> The command ran once",
        ],
    );
    assert_eq!(home.read("workspace/tour.txt").unwrap().lines().count(), 1);
    assert_has(
        &home.run_with_input(&["chat"], "n not now\n").out,
        &["[denied by admin]", "The call was denied"],
    );
}

#[test]
fn chat_takes_its_model_from_the_environment_and_its_lines_from_a_pipe() {
    let model = FakeModel::new([
        ("first", vec![shell("touch a"), say("one")]),
        ("second", vec![say("two")]),
    ]);
    let mut home = Home::empty();
    home.env = [
        ("LAYBY_MODEL", "m1"),
        ("LAYBY_BASE_URL", &model.url()),
        ("OPENAI_API_KEY", FakeModel::KEY),
    ]
    .map(|(name, value)| (name.into(), value.into()))
    .into();
    let chat = home.run_with_input(&["chat"], "\u{feff}first\r\n\r\nN use b\r\nsecond");
    assert_eq!(chat.code, 0);
    assert_has(&chat.out, &["touch a", "No reason was given.", "layby> one\nlayby> two\n"]);
    assert_has(&model.last("second").results()[0], &["denied", "use b"]);
    assert!(!chat.err.contains("script"));
}

#[test]
fn chat_p_without_a_terminal_is_unattended_and_stays_for_its_children() {
    let model = delegating();
    let home = Home::with(&model, "");
    let chat = home.run(&["chat", "-p", "delegate"]);
    let child =
        chat.out.lines().find_map(|line| line.strip_prefix("[subagent:start] worker ")).unwrap();
    assert_has(
        &chat.out,
        &[
            &format!("[subagent:waiting] 1 open: {child}\n"),
            "started\n",
            &format!("[subagent:done] worker {child} completed\n"),
        ],
    );
    assert!(chat.code == 0 && chat.out.ends_with("all \\u{1b}[2J done\n"), "{}", chat.out);
    assert_has(&model.last("job").results()[0], &["approval_required_unattended"]);
    assert_eq!(home.read("workspace/n"), None);
}

#[test]
fn chat_p_uses_the_running_service_prints_events_as_json_and_exits_1_on_failure() {
    let model = FakeModel::new([("delegate", vec![spawn("job")]), ("fail", vec![say("")])]);
    let home = Home::with(&model, "");
    let service = home.serve();
    let chat = home.run(&["chat", "-p", "delegate", "--json"]);
    let events: Vec<Value> =
        chat.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        (chat.code, events.iter().filter(|event| event["type"] == "run.ended").count()),
        (0, 3)
    );
    assert_eq!(service.items("/v1/runs?state=ended").len(), 3);

    let failed = home.run(&["chat", "-p", "fail"]);
    assert_eq!(failed.code, 1);
    assert_has(&failed.out, &["empty_reply"]);
}

#[test]
fn approvals_and_runs_are_listed_shown_answered_and_cancelled() {
    let model = FakeModel::new([(
        "go",
        vec![batch([shell("echo x >> n \x1b[2K"), shell("touch b")]), shell("touch c")],
    )]);
    let mut home = Home::with(&model, "");
    let stopped = home.run(&["approvals", "list"]);
    assert_eq!(stopped.code, 1);
    assert_has(&stopped.err, &["no service is running"]);

    let service = home.serve();
    let (_, run) = service.with_token(ALICE_TOKEN).start("go");
    let [first, second] = service.parked(&run).try_into().unwrap();
    assert_has(
        &home.run(&["approvals", "list"]).out,
        &["AGE", &first, "alice", "shell: echo x >> n \\u{1b}[2K"],
    );
    assert_has(
        &home.run(&["runs", "list", "--state", "parked"]).out,
        &[&run, "parked (2 awaiting approval)"],
    );
    let listed: Value =
        serde_json::from_str(&home.run(&["approvals", "list", "--json"]).out).unwrap();
    assert_eq!(listed["items"], json!(service.items("/v1/approvals")));
    let refused = home.run(&["approvals", "approve", &first, "--json"]);
    assert_eq!(refused.code, 1);
    assert_has(&refused.out, &["not_entitled"]);

    home.env.push(("LAYBY_TOKEN".into(), ALICE_TOKEN.into()));
    assert_eq!(home.run(&["approvals", "approve", &first]).out, format!("approved {first}\n"));
    assert_eq!(home.run(&["approvals", "deny", &second, "--note", "no b"]).code, 0);
    assert_has(
        &home.run(&["approvals", "show", &second]).out,
        &["denied by alice", "no b", "touch b"],
    );
    service.parked(&run);
    assert_eq!(home.run(&["runs", "cancel", &run]).code, 0);
    service.failed(&run, "cancelled");
    assert_has(
        &home.run(&["runs", "show", &run]).out,
        &["failed (cancelled, 1 denied)", "cancelled by alice"],
    );
    assert_eq!(
        (home.run(&["runs", "cancel", &run]).code, home.run(&["runs", "show", "x"]).code),
        (1, 2)
    );
}

#[test]
fn a_piped_answer_never_goes_to_a_request_from_before_its_messages() {
    let model =
        FakeModel::new([("old", vec![shell("touch old")]), ("new", vec![shell("touch new")])]);
    let home = Home::with(&model, "");
    home.run_with_input(&["chat"], "old\n");
    home.run_with_input(&["chat"], "hello\ny\nnew\ny\n");
    assert_eq!(
        (home.read("workspace/old"), home.read("workspace/new")),
        (None, Some(String::new()))
    );
    home.run_with_input(&["chat"], "y\n");
    assert!(home.read("workspace/old").is_some());
}

#[test]
fn the_tour_does_not_play_the_rest_of_a_real_run() {
    let model = delegating();
    let home = Home::with(&model, "");
    home.run_with_input(&["chat"], "delegate\n");
    let config = home.read("layby.toml").unwrap();
    home.write("layby.toml", "");
    let refused = home.run_with_input(&["chat"], "y\n");
    assert_eq!(refused.code, 2);
    assert_has(&refused.err, &["no model is configured", "unfinished"]);

    home.write("layby.toml", config);
    assert_has(&home.run_with_input(&["chat"], "y\n").out, &["completed"]);
}

#[test]
fn a_chat_that_hosts_the_service_leaves_no_other_chat_stranded() {
    let (first, second) = (Gate::default(), Gate::default());
    let model = FakeModel::new([
        ("first", vec![first.then(say("one"))]),
        ("second", vec![second.then(shell("touch a"))]),
    ]);
    let home = Home::with(&model, "[server]\nshutdown_grace = '0s'");
    let start = |arguments: &[&str]| {
        Process(
            home.command(arguments)
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap(),
        )
    };
    let mut host = start(&["chat", "-p", "first"]);
    model.await_requests("first", 1);
    let mut guest = start(&["chat"]);
    let mut lines = guest.0.stdin.take().unwrap();
    lines.write_all(b"second\n").unwrap();
    model.await_requests("second", 1);

    first.open();
    assert!(
        BufReader::new(host.0.stderr.take().unwrap())
            .lines()
            .any(|line| line.unwrap().contains("Other runs are at work"))
    );
    second.open();
    assert!(host.exit().success());
    lines.write_all(b"y\n").unwrap();
    drop(lines);
    assert!(guest.exit().success());
    assert_eq!(model.last("second").results(), ["[exit code 0]"]);
}
