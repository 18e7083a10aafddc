use crate::support::*;

const ASKS: &str = "shell = 'ask'\n'file_*' = 'ask'";

fn edit(old: &str, new: &str) -> Step {
    call(
        "file_edit",
        json!({"path": "notes.txt", "old_string": old, "new_string": new, "_rationale": "to tidy"}),
    )
}

#[test]
fn a_stranger_cannot_grant_and_the_requesters_buttons_and_menu_still_work() {
    let office = Office::open(ASKS);
    let prompt = office.asks_in_slack(shell("git init -q"));
    assert_has(
        &shown(&prompt),
        &[
            "for alice (<@U01>)",
            "Rule: tools.shell",
            "No reason was given.",
            "This session: `git init` with any arguments",
            "Always (anywhere): `git init`",
        ],
    );
    office.admin().slack_click("U99", &prompt, "always");
    office.slack.await_whisper("U99", "not allowed");
    assert!(office.admin().items("/v1/grants").is_empty() && !office.exists(".git"));

    office.admin().slack_click("U01", &prompt, "Always (anywhere)");
    assert_has(
        &shown(&office.slack.await_words("ran and succeeded")),
        &["Granted. Always (anywhere): `git init`"],
    );
    assert_eq!(office.admin().items("/v1/grants")[0]["extent"], "anywhere");

    office.admin().slack_click("U01", &office.asks_in_slack(shell("rmdir missing")), "session");
    assert_has(
        &shown(&office.slack.await_words("ran and failed")),
        &["This session: exactly `rmdir missing`"],
    );
}

#[test]
fn a_change_is_shown_as_a_diff_and_asked_about_again_if_the_file_changes() {
    let office = Office::open(ASKS);
    office.home.write("workspace/notes.txt", format!("one\ntwo\nkey={}\n", FakeModel::KEY));
    let prompt = office.asks_in_slack(edit("two", "2\u{202e}\u{200d}"));
    let diff = "--- notes.txt\n+++ notes.txt\n@@ -1,3 +1,3 @@\n one\n-two\n+2\\u{202e}\\u{200d}\n [a line with a secret]";
    assert_has(&shown(&prompt), &[diff, "Reason: to tidy"]);
    assert_has(
        &office.home.run(&["approvals", "show", &text(&buttons(&prompt)[0]["value"])]).out,
        &["+2\\u{202e}\\u{200d}"],
    );

    office.home.write("workspace/notes.txt", "zero\ntwo\n");
    office.admin().slack_click("U01", &prompt, "always");
    let again = office.slack.await_words("the file changed after its diff was shown");
    assert_has(&shown(&again), &[" zero\n-two"]);
    office.slack.await_words("did not run on this approval");
    assert_eq!(office.home.read("workspace/notes.txt").unwrap(), "zero\ntwo\n");
    office.admin().slack_click("U01", &again, "once");
    office.slack.await_words("done");
    assert_eq!(office.home.read("workspace/notes.txt").unwrap(), "zero\n2\u{202e}\u{200d}\n");
}

#[test]
fn an_append_does_not_depend_on_the_file_but_does_on_where_its_name_leads() {
    let office = Office::open(ASKS);
    let append = || call("file_write", json!({"path": "log", "content": "x\n", "append": true}));
    let (first, second) = (office.asks(append()), office.asks(append()));
    office.home.write("workspace/log", "by someone else\n");
    office.settle(&first, json!("once"));

    std::fs::remove_file(office.home.path("workspace/log")).unwrap();
    std::os::unix::fs::symlink("build.sh", office.home.path("workspace/log")).unwrap();
    expect(200, office.answer("alice", &second, json!("once")));
    assert_has(&text(&office.request(&text(&second["run"]))["diff"]), &["+++ build.sh"]);
}

#[test]
fn a_grant_that_does_not_fit_in_a_prompt_gets_no_button_there() {
    let office = Office::open(ASKS);
    let prompt = office.asks_in_slack(shell(&format!("touch '{}'", "&".repeat(900))));
    assert_eq!(buttons(&prompt).len(), 2);
}

#[test]
fn the_terminal_shows_what_would_be_stored_and_takes_every_choice() {
    let script = "[[turn]]\nsteps = [{ call = 'shell', arguments = { command = 'echo x >> n' } }, { say = 'ok' }]";
    let home = Home::scripted(script, "");
    let chat = home.run_with_input(&["chat"], "go\nalways anywhere\ngo\n");
    assert_has(
        &chat.out,
        &[
            "Rule: tools.shell",
            "Always (anywhere): exactly `echo x` anywhere",
            "Type y, session, always,",
        ],
    );
    assert_eq!((chat.code, chat.out.matches("Approval needed").count()), (0, 1));
    assert_eq!(home.read("workspace/n").unwrap(), "x\nx\n");
}

#[test]
fn no_diff_shows_a_file_that_a_rule_keeps_from_being_read() {
    let office = Office::open(&format!(
        "{ASKS}{}",
        rule("pay", "deny", "tool = 'file_read'; path = 'pay.csv'")
    ));
    office.home.write("workspace/pay.csv", "bob,90000\n");
    let request = office.asks(call("file_write", json!({"path": "pay.csv", "content": "x"})));
    assert!(!request.to_string().contains("bob,90000"));
}
