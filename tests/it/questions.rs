//! Questions, and leave to pass a budget, wherever people meet them.

use crate::chat_commands::{TOOLS, command};
use crate::support::*;

fn ask(question: &str, options: &[&str]) -> Step {
    call("ask_user", json!({"question": question, "options": options}))
}

fn colour() -> Step {
    ask("Which colour?", &["red", "blue"])
}

#[test]
fn a_question_takes_text_from_its_requester_and_text_approves_no_call() {
    let mut office = Office::open(TOOLS);
    let run = office.start(batch([colour(), shell("touch a")]));
    let requests: Vec<_> =
        office.admin().parked(&run).iter().map(|id| office.approval(id)).collect();
    let (question, gated) = (&requests[0], &requests[1]);
    assert_eq!(
        (&question["kind"], &question["question"], &question["options"]),
        (&json!("question"), &json!("Which colour?"), &json!(["red", "blue"]))
    );
    office.crash();
    expect(400, office.answer("alice", gated, json!({"text": "no way"})));
    for body in
        [json!("once"), json!({}), json!({"text": " "}), json!({"text": "x", "choice": "deny"})]
    {
        expect(400, office.answer("alice", question, body));
    }
    for name in ["bob", "admin", "audrey"] {
        expect(403, office.answer(name, question, json!({"text": "green"})));
    }
    expect(
        200,
        office.answer("alice", gated, json!({"choice": "once", "note": "fine", "all": true})),
    );
    office.settle(question, json!({"text": "teal"}));
    assert_eq!(office.model.last("").results()[0], "alice answered: teal");
    let story = office.home.run(&["audit", "explain", &text(&question["id"])]).out;
    assert_has(&story, &["Which colour?", "Answer     teal", "alice answered \"teal\""]);
}

#[test]
fn the_command_line_and_the_answer_command_take_a_number_for_an_option() {
    let office = Office::open(TOOLS);
    let (admin, home) = (office.admin(), &office.home);
    let (session, run) =
        admin.start(&words_for(batch([colour(), ask("How many?", &["2", "1"]), ask("Why?", &[])])));
    let id = admin.parked(&run).remove(0);
    assert_has(&home.run(&["approvals", "list"]).out, &["question: Which colour?"]);
    assert_has(
        &home.run(&["approvals", "show", &id]).out,
        &["Question   Which colour?\n", "2. blue"],
    );
    assert_has(
        &command(admin, &session, "/answer 1"),
        &["Say which", "#3 Layby has a question", "    2. blue"],
    );
    assert_eq!(home.run(&["approvals", "answer", &id, "2"]).out, format!("answered {id}\n"));
    assert_has(
        &home.run(&["approvals", "show", &id]).out,
        &["answered by admin", "Answer     blue"],
    );
    assert_has(&command(admin, &session, "/answer #1 red"), &["#1 is not an open question"]);
    assert_eq!(command(admin, &session, "/answer #2 1"), "Answered \"How many?\" with: 1");
    command(admin, &session, "/answer 3 reasons");
    admin.completed(&run);
    let answers = ["blue", "1", "3 reasons"].map(|it| format!("admin answered: {it}"));
    assert_eq!(office.model.last("").results(), answers);
}

#[test]
fn slack_has_a_button_for_each_option_and_redraws_with_the_answer() {
    let mut office = Office::open(TOOLS);
    let long = format!("<!here> {}", "&".repeat(2000));
    let prompt =
        office.asks_in_slack(ask(&long, &[[long.as_str(); 9].as_slice(), &["blue"]].concat()));
    assert_eq!(buttons(&prompt).len(), 11);
    assert!(!prompt.to_string().contains("<!here>"));
    assert_has(&shown(&prompt), &["*Question*", "10. blue", "mention me with `answer"]);
    office.crash();
    office.admin().slack_click("U21", &prompt, "option_0");
    office.slack.await_whisper("U21", "not allowed");
    office.admin().slack_click("U01", &prompt, "option_9");
    let redrawn = office.slack.await_words("Answer: blue");
    assert_eq!((&redrawn["ts"], buttons(&redrawn).len()), (&prompt["ts"], 0));
    assert_has(&shown(&redrawn), &["Answered by alice"]);
    office.slack.await_words("done");
    assert_eq!(office.model.last("").results(), ["alice answered: blue"]);

    office.asks_in_slack(ask("Why?", &[]));
    office.admin().slack_event(&slack_message("U01", "2.1", "<@UBOT> /answer a &amp; b"));
    office.slack.await_words("Answer: a &amp; b");
    let prompt = office.asks_in_slack(colour());
    office.admin().slack_click("U01", &prompt, "deny");
    office.slack.await_words("Declined by alice");
}

#[test]
fn the_terminal_takes_a_number_words_or_a_refusal() {
    let model = FakeModel::new([("go", vec![colour(), ask("Sure?", &[]), ask("Why?", &[])])]);
    let home = Home::with(&model, "");
    let chat = home.run_with_input(&["chat"], "go\n2\n/approvals\nno\n/decline\n");
    assert_eq!(chat.code, 0, "{}", chat.err);
    assert_has(
        &chat.out,
        &[
            "Which colour?\n    1. red\n    2. blue\nAnswer?",
            "[answered by admin]",
            "[declined by admin]",
        ],
    );
    assert_eq!(
        model.last("go").results(),
        ["admin answered: blue", "admin answered: no", "admin chose not to answer."]
    );
}

#[test]
fn leave_to_pass_a_budget_reads_as_that_everywhere() {
    let (model, slack) = (
        FakeModel::new([("go", vec![call("file_list", json!({"path": "."}))])]),
        FakeSlack::start(),
    );
    let home =
        Home::with(&model, &format!("[budgets]\nrun = {{ tokens = 5 }}\n{}", slack.config()));
    let service = home.serve();
    service.slack_event(&slack_message("U01", "1.1", "<@UBOT> go"));
    let prompt = slack.await_prompt();
    let id = text(&service.items("/v1/approvals?state=open")[0]["id"]);
    service.slack_event(&slack_message("U01", "1.2", "<@UBOT> /approvals"));
    let listed = shown(&slack.await_words("#1 "));
    let details = home.run(&["approvals", "show", &id]).out;
    service.slack_click("U01", &prompt, "once");
    slack.await_words("done");
    let story = home.run(&["audit", "explain", &id]).out;
    let chat = home.run_with_input(&["chat"], "go\ny\n").out;
    println!("{}\n{listed}\n{details}\n{story}\n{chat}", shown(&prompt));
    for words in [shown(&prompt), listed, chat] {
        assert_has(&words, &["asks to go on past a budget", "has used 12 tokens"]);
    }
    assert_has(&details, &["Budget     ", "has used 12 tokens"]);
    assert_has(&story, &["Budget     ", "has used 12 tokens", "Result     alice approved it"]);
    assert!(!story.contains("nobody"), "{story}");
}
