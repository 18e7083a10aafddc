//! Programs that embed the library: `examples/refunds.rs`, and one whose tools misbehave.

use std::path::Path;

use crate::support::*;

fn embedded(example: &str, model: &FakeModel, tools: &str) -> Home {
    let mut home = Home::with(model, "");
    let program = Path::new(&home.program).with_file_name("examples").join(example);
    assert!(program.exists(), "`cargo test --test it` needs `cargo build --examples` first");
    home.program = program.display().to_string();
    home.env.push(("LEDGER".into(), home.path("ledger").display().to_string()));
    home.team_policy(tools);
    home
}

fn refund() -> Step {
    call("refund", json!({"order": 7, "cents": 250, "_rationale": "it came broken"}))
}

fn order(tool: &str, deed: &str) -> Step {
    call(tool, json!({"deed": deed}))
}

#[test]
fn an_agent_from_code_parks_on_a_custom_tool_which_runs_once_after_a_kill_and_an_approval() {
    let model = FakeModel::new([
        (NOTICE, vec![]),
        ("start", vec![call("spawn_agent", json!({"agent": "Clerk", "task": "complaint"}))]),
        ("complaint", vec![refund()]),
    ]);
    let mut home = embedded("refunds", &model, "'*' = 'allow'\nrefund = 'ask'");
    home.env.push(("SHOP".into(), "Acme".into()));
    home.write("agents/clerk.md", "---\nname: clerk\ndescription: d\n---\nThe file's prompt.");
    let service = home.serve();
    let (session, _) = service.start("start");
    let child = service.children(&session, 1).remove(0);
    let request = service.parked(&child).remove(0);

    let service = service.crash(&home);
    assert_has(&home.run(&["approvals", "show", &request]).out, &["refund", "it came broken"]);
    assert_eq!(home.read("ledger"), None);
    service.approve(&request);
    service.completed(&child);
    let service = service.crash(&home);
    service.all_ended(&session, 3);

    let seen = model.last("complaint");
    assert_eq!(seen.results(), ["Refunded 250 cents on order 7."]);
    assert_eq!(seen.tools(), ["file_read", "tool_output_read", "report_failure", "refund"]);
    assert_has(&seen.system(), &["the refunds clerk of Acme"]);
    assert_has(&seen.0["tools"][3].to_string(), &["How much to pay back.", "_rationale"]);
    let started = service.audit("call_started").pop().unwrap();
    let line = format!("{} order 7: 250 cents, for admin\n", text(&started["call"]));
    assert_eq!(home.read("ledger").unwrap(), line);
}

#[test]
fn the_policy_governs_a_custom_tool_and_the_shell_still_works() {
    let bad = call("refund", json!({"order": "seven", "cents": 1}));
    let model = FakeModel::new([("go", vec![refund(), bad, shell("echo hi")])]);
    let home = embedded("refunds", &model, "shell = 'deny'\nfile_read = 'allow'");
    let service = home.serve();
    service.completed(&service.start("go").1);
    assert_eq!(model.last("go").tools(), ["file_read"]);
    assert_has(&model.last("go").results()[0], &["unlisted"]);

    let rule = "[[rule]]\nid = 'seven'\ntool = 'refund'\narguments.order = 7\neffect = 'deny'";
    home.team_policy(&format!("shell = 'allow'\nrefund = 'ask'\n{rule}"));
    service.completed(&service.start("go").1);
    let results = model.last("go").results();
    assert_has(&results[0], &["seven"]);
    assert_has(&results[1], &["invalid type"]);
    assert_eq!(results[2], "hi\n");
    assert_eq!(home.read("ledger"), None);
}

#[test]
fn the_policy_commands_know_what_the_program_brings() {
    let model = FakeModel::new([]);
    let rule = "[[rule]]\nid = 'r'\ntool = 'refund'\nagent = 'clerk'\neffect = 'ask'";
    let mut home = embedded("refunds", &model, &format!("refund = 'deny'\n{rule}"));
    let lint = home.run(&["policy", "lint"]);
    assert_eq!(lint.code, 0, "{}{}", lint.out, lint.err);
    let call = r#"{"order": 1, "cents": 2}"#;
    let check = [
        "policy",
        "check",
        "--audience",
        "team",
        "--agent",
        "clerk",
        "--tool",
        "refund",
        "--arguments",
        call,
    ];
    assert_eq!(home.json(&check)["effect"], "ask");
    let agents = home.json(&["agents", "list"]);
    let clerk =
        agents["items"].as_array().unwrap().iter().find(|it| it["name"] == "clerk").unwrap();
    assert_eq!(
        (&clerk["tools"], &clerk["warnings"]),
        (&json!(["refund", "file_read"]), &json!([]))
    );

    home.program = env!("CARGO_BIN_EXE_layby").to_owned();
    assert_has(&home.run(&["policy", "lint"]).out, &["refund"]);
}

#[test]
fn errors_panics_secrets_and_floods_become_results() {
    let deeds = ["fail", "panic", "unreadable", "leak", "flood"].map(|deed| order("act", deed));
    let model = FakeModel::new([("go", [&deeds[..], &[order("peek", "panic")]].concat())]);
    let home = embedded("unruly", &model, "'*' = 'allow'");
    let service = home.serve();
    assert_eq!(service.completed(&service.start("go").1)["uncertain_calls"], 1);

    let results = model.last("go").results();
    assert_eq!(results[..2], ["error: no such order", "uncertain: the tool panicked: out of 5"]);
    assert_has(&results[2], &["the tool panicked: cannot even read it"]);
    assert_eq!(results[3], "the token is [redacted]");
    assert_has(&results[4], &["[cut: 2097152 more bytes]"]);
    assert_eq!(results[5], "error: the tool panicked: out of 5");
}

#[test]
fn a_cancel_drops_a_call_and_one_that_blocks_holds_nothing_up() {
    let turns = [("one", vec![order("act", "block")]), ("two", vec![order("act", "wait")])];
    let model = FakeModel::new(turns);
    let home = embedded("unruly", &model, "'*' = 'allow'");
    let service = home.serve();
    for (words, deed) in [("one", "block"), ("two", "wait")] {
        let (_, run) = service.start(words);
        home.await_file(deed);
        service.cancel(&run);
        assert_eq!(service.failed(&run, "cancelled")["uncertain_calls"], 1);
    }
    home.await_file("dropped");
    service.terminate();
}

#[test]
fn after_a_kill_only_a_read_only_tool_runs_again() {
    let turns = [("one", vec![order("act", "change")]), ("two", vec![order("peek", "read")])];
    let model = FakeModel::new(turns);
    let home = embedded("unruly", &model, "'*' = 'allow'");
    let service = home.serve();
    let (_, changing) = service.start("one");
    service.start("two");
    home.await_file("change");
    home.await_file("read");

    let service = service.crash(&home);
    assert_eq!(service.completed(&changing)["uncertain_calls"], 1);
    until_true("the second read", || home.read("read").unwrap() == "x\nx\n");
    assert_eq!(home.read("change").unwrap(), "x\n");
}

#[test]
fn a_misused_builder_says_why_and_starts_nothing() {
    let model = FakeModel::new([]);
    let mut home = embedded("unruly", &model, "");
    for (mistake, words) in [
        ("name shell", "tool `shell`: there is a tool of that name already"),
        ("name spawn_agent", "there is a tool of that name already"),
        ("name act", "there is a tool of that name already"),
        ("name exec", "stands for Layby's shell"),
        ("name Shell", "lower-case letters"),
        ("name ", "lower-case letters"),
        ("name mcp__a__b", "kept for MCP servers"),
        ("no description", "its description is empty"),
        ("no struct", "must be a struct"),
        ("no prompt", "agent `idle`"),
        ("two agents", "agent `Twin`: there is an agent of that name already"),
        ("in runtime", "a plain `fn main`"),
    ] {
        home.env.push(("MISTAKE".into(), mistake.into()));
        let printed = home.run(&["serve", "--listen", "127.0.0.1:0"]);
        assert_eq!(printed.code, 2, "{mistake}");
        assert_has(&printed.err, &[words]);
    }
    assert!(!home.path("store").exists());
}
