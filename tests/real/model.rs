//! Each protocol, with a real model.

use std::time::Duration;

use crate::support::*;

const MODEL_PATIENCE: Duration = Duration::from_secs(300);

/// The model is tiny, so it plays only the child, which has one tool. A script plays the parent.
const PARENT: &str = r#"
[[turn]]
when = "Outcome: completed"
steps = [{ say = "The child has reported." }]

[[turn]]
when = "greet"
steps = [
  { call = "spawn_agent", arguments = { agent = "helper", task = "Run the shell command: echo hello" } },
  { say = "Started." },
]
"#;

#[test]
fn over_chat_completions() {
    parks_and_resumes_after_kill_9_and_a_signed_click("kind = 'openai'\ndialect = 'llama.cpp'");
}

#[test]
fn over_anthropic_messages() {
    parks_and_resumes_after_kill_9_and_a_signed_click("kind = 'anthropic'");
}

#[test]
fn over_responses() {
    parks_and_resumes_after_kill_9_and_a_signed_click("kind = 'openai'\napi = 'responses'");
}

fn parks_and_resumes_after_kill_9_and_a_signed_click(protocol: &str) {
    let url = std::env::var("REAL_MODEL_URL").expect("run this through scripts/test-real");
    let slack = FakeSlack::start();
    let model = format!(
        "[providers.real]\n{protocol}\nbase_url = '{url}'\nmax_tokens = 96\n[subagents]\nmodel = 'real/smollm2'\n"
    );
    let home = Home::scripted(PARENT, &(model + &slack.config()));
    home.write(
        "agents/helper.md",
        "---\nname: helper\ndescription: Runs a command.\n---\nYou are a helpful assistant.",
    );
    // A tool that the policy does not name is not offered, and more of them confuse this model.
    home.team_policy("shell = 'ask'\nspawn_agent = 'allow'");

    let service = home.serve();
    service.slack_event(&slack_message("U01", "1700000001.000200", "<@UBOT> greet"));
    let request = until_within(MODEL_PATIENCE, "the park", || {
        let runs = service.items("/v1/runs");
        let ended = runs.iter().find(|run| run["agent"] == "helper" && run["state"] == "ended");
        assert_eq!(ended, None, "the child made no call");
        service.items("/v1/approvals").pop()
    });
    // A model this small can ask for anything, so nothing else is ever approved.
    assert_eq!(
        (&request["tool"], &request["arguments"]["command"]),
        (&json!("shell"), &json!("echo hello"))
    );
    let prompt = slack.await_prompt();

    let service = service.crash(&home);
    service.slack_click("U01", &prompt, "once");
    let (session, child) = (text(&request["session"]), text(&request["run"]));
    until_within(MODEL_PATIENCE, "the outcome", || {
        Some(()).filter(|()| {
            ["ended", "parked"].contains(&text(&service.run(&child)["state"]).as_str())
        })
    });
    let ended = service.completed(&child);
    println!("the model said: {}", ended["output"]);
    assert_has(&text(&ended["output"]), &["hello"]);
    assert!(
        ended["model"]["scripted"] == false
            && ended["usage"]["estimated"] == false
            && ended["usage"]["output_tokens"].as_u64() > Some(0)
    );

    slack.await_words("The child has reported.");
    assert_eq!(buttons(&slack.await_words("Approved by alice")).len(), 0);
    assert_eq!(
        service.audit("call_started").iter().filter(|record| record["tool"] == "shell").count(),
        1
    );
    assert_has(
        &home.await_file(&format!("sessions/{session}/subagents/{child}/logs/session.log")),
        &["ok]\n    hello\n"],
    );
}
