use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::Terminal;
use crate::chat_commands::hire;
use crate::support::*;

const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";
const UP: &str = "\x1b[A";
const READY: &str = "Approve? Press y or n.";

fn chat(home: &Home, options: &[&str]) -> Terminal {
    let terminal = Terminal::open(home, &[&["chat"], options].concat());
    terminal.ends_with("\n>");
    terminal
}

fn leave(mut terminal: Terminal) {
    terminal.press(CTRL_D);
    assert_eq!(terminal.exit(), 0, "{}", terminal.screen());
}

#[test]
fn lines_are_edited_pasted_and_recalled_from_a_private_history() {
    let model = FakeModel::new([("one", vec![say("First.")]), ("two", vec![say("Second.")])]);
    let home = Home::with(&model, "");
    let terminal = chat(&home, &[]);
    terminal.press("ne wrong\x17你好\x01o\r");
    terminal.shows("> one 你好\nlayby> First.");
    terminal.press("\x1b[200~two\rlines\x1b[201~\r");
    terminal.shows("Second.");
    assert_eq!(model.last("two").of_role("user"), ["one 你好", "two\nlines"]);
    terminal.press(" unrecorded\r");
    terminal.shows("layby> done");
    leave(terminal);
    assert_eq!(home.read("chat.history").unwrap(), "\"one 你好\"\n\"two\\nlines\"\n");
    assert_eq!(
        fs::metadata(home.path("chat.history")).unwrap().permissions().mode() & 0o777,
        0o600
    );

    let terminal = chat(&home, &[]);
    terminal.press(UP);
    terminal.ends_with("> two\nlines");
    terminal.press(&format!("{CTRL_C}好\x12"));
    terminal.ends_with("> one 你好");
}

#[test]
fn a_reply_streams_escaped_and_ctrl_c_stops_the_turn_but_not_the_service() {
    let delta = json!({"choices": [{"index": 0, "delta": {"content": "Half \x1b[2J of it "}}]});
    let model = FakeModel::new([("slow", vec![Step::Stall(format!("data: {delta}\n\n"))])]);
    let home = Home::with(&model, "");
    let mut terminal = chat(&home, &[]);
    terminal.press("slow\r");
    terminal.shows("layby> Half \\u{1b}[2J of it");
    assert!(!terminal.raw().contains("\x1b[2J"));
    terminal.press(CTRL_C);
    terminal.shows("cancelled by admin");
    assert_eq!(home.json(&["runs", "list"])["items"][0]["reason"], "cancelled");
    terminal.press("next\r");
    terminal.ends_with("layby> done\n>");
    terminal.press(CTRL_C);
    terminal.shows("Ctrl-C again leaves.");
    terminal.press(CTRL_C);
    assert_eq!(terminal.exit(), 0);
}

#[test]
fn one_key_answers_a_diff_in_colour_unless_no_color_is_set() {
    let write = call("file_write", json!({"path": "n.txt", "content": "new\n"}));
    let model = FakeModel::new([("change", vec![write])]);
    for (no_color, key, content) in [("", "y", "new\n"), ("1", "n", "old\n")] {
        let mut home = Home::with(&model, "");
        home.env.push(("NO_COLOR".into(), no_color.into()));
        home.team_policy("file_write = 'ask'\nfile_read = 'allow'");
        home.write("workspace/n.txt", "old\n");
        let terminal = chat(&home, &["--audience", "team"]);
        terminal.press("change\r");
        assert_has(&terminal.shows(READY), &["    -old\n    +new"]);
        let raw = terminal.raw();
        assert_eq!(
            raw.contains("\x1b[31m    -old\x1b[0m\r\n\x1b[32m    +new"),
            no_color.is_empty()
        );
        assert_eq!(raw.contains("\x1b[0m"), no_color.is_empty());
        terminal.press(key);
        terminal.shows("layby> done");
        assert_eq!(home.read("workspace/n.txt").unwrap(), content);
    }
}

#[test]
fn keys_typed_ahead_answer_nothing() {
    let gate = Gate::default();
    let both = batch([shell("touch a"), shell("touch b")]);
    let model = FakeModel::new([("go", vec![gate.then(both)])]);
    let home = Home::with(&model, "");
    let service = home.serve();
    let open = || service.items("/v1/approvals?state=open").len();
    let terminal = chat(&home, &[]);
    terminal.press("go\ry");
    terminal.ends_with("> y");
    gate.open();
    terminal.shows("A request waits.");
    terminal.press("\r");
    terminal.shows("it answers nothing");
    terminal.shows(READY);
    assert_eq!(open(), 2);

    terminal.press("you must not");
    terminal.ends_with("> you must not");
    assert_eq!(open(), 2, "a message can begin like an answer");
    terminal.press(CTRL_C);
    terminal.press("y\ry");
    terminal.shows("[approved by admin]");
    terminal.shows("touch b");
    terminal.ends_with("> y");
    terminal.press(CTRL_C);
    terminal.shows(READY);
    assert_eq!(open(), 1);
    terminal.press("deny use c\r");
    terminal.shows("layby> done");
    assert_has(&model.last("go").results()[1], &["denied", "use c"]);
    assert_eq!((home.read("workspace/a"), home.read("workspace/b")), (Some(String::new()), None));
}

#[test]
fn a_question_takes_a_line_that_begins_like_a_key() {
    let ask = call("ask_user", json!({"question": "Which one?"}));
    let model = FakeModel::new([("go", vec![ask])]);
    let home = Home::with(&model, "");
    let terminal = chat(&home, &[]);
    terminal.press("go\r");
    terminal.ends_with("answer>");
    terminal.press("yellow\r");
    terminal.shows("layby> done");
    assert_has(&model.last("go").results()[0], &["yellow"]);
}

#[test]
fn children_stand_in_a_tree_until_they_end() {
    let (first, second) = (Gate::default(), Gate::default());
    let tasks = json!([{"task": "dig one", "label": "d1"}, {"task": "dig two", "label": "d2"}]);
    let model = FakeModel::new([
        ("split", vec![hire(json!({"tasks": tasks, "wait": true})), say("Both in.")]),
        ("dig one", vec![first.then(say("1"))]),
        ("dig two", vec![second.then(say("2"))]),
    ]);
    let home = Home::with(&model, "");
    let terminal = chat(&home, &[]);
    terminal.press("split\r");
    let shows_tree = |pattern: &str| {
        let tree = regex::Regex::new(pattern).unwrap();
        terminal.until(pattern, |screen| tree.is_match(screen));
    };
    shows_tree(
        r#"turn +waits for children.*\n├─. worker "d1" +working.*\n└─. worker "d2" +working"#,
    );
    first.open();
    shows_tree(r#"✓ worker "d1" .* completed\n. turn .*\n└─. worker "d2""#);
    second.open();
    assert!(!terminal.ends_with("layby> Both in.\n>").contains("└─"));
}

#[test]
fn resume_goes_on_with_a_finished_session() {
    let model = FakeModel::new([("first", vec![say("One.")])]);
    let home = Home::with(&model, "");
    let _service = home.serve();
    let nothing = home.run(&["chat", "--resume"]);
    assert_eq!(nothing.code, 1);
    assert_has(&nothing.err, &["no earlier chat"]);

    home.run_with_input(&["chat"], "first\n");
    leave(chat(&home, &[]));
    let terminal = chat(&home, &["--resume"]);
    terminal.shows("layby> One.");
    terminal.press("second\r");
    terminal.shows("layby> done");
    leave(terminal);
    assert_eq!(model.last("second").of_role("user"), ["first", "second"]);

    home.run_with_input(&["chat"], "elsewhere\n");
    let session = text(&home.json(&["runs", "list"])["items"][0]["session"]);
    let piped = home.run_with_input(&["chat", "--resume", &session[28..]], "third\n");
    assert_eq!((piped.code, piped.out.as_str()), (0, "layby> done\n"), "{}", piped.err);
    assert_eq!(model.last("third").of_role("user"), ["first", "second", "third"]);
    let unknown = home.run(&["chat", "--resume", "00000000-0000-7000-8000-000000000000"]);
    assert_eq!(unknown.code, 1);
    assert_has(&unknown.err, &["session"]);
}
