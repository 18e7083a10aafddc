//! The diff that approvers are shown, and when it stops being true.

use serde_json::{Value, json};

use super::desk::{Desk, SECRET};
use crate::domain::*;
use crate::machine::Effect;

type Call = (&'static str, Value);

fn write(content: &str) -> Call {
    ("file_write", json!({"path": "notes", "content": content}))
}

fn append(content: &str) -> Call {
    ("file_write", json!({"path": "notes", "content": content, "append": true}))
}

fn edit(old: &str, new: &str) -> Call {
    ("file_edit", json!({"path": "notes", "old_string": old, "new_string": new}))
}

fn parked(file: &str, call: Call) -> (Desk, RunId) {
    let mut desk = Desk::new(Audience::Team, "file_write = 'ask'\nfile_edit = 'ask'");
    desk.file.0 = file.to_owned();
    let turn = desk.say("go");
    desk.reply(turn, "", &[call]);
    (desk, turn)
}

fn open_request(desk: &Desk) -> Option<Approval> {
    desk.store.tables().open_approvals().next().cloned()
}

fn hunks(file: &str, call: Call) -> Option<String> {
    let diff = open_request(&parked(file, call).0).unwrap().diff?;
    Some(diff.strip_prefix("--- notes\n+++ notes\n").unwrap().to_owned())
}

#[test]
fn a_diff_shows_exactly_what_would_change() {
    let cases = [
        ("", write("a\nb\n"), "@@ a new or empty file @@\n+a\n+b"),
        ("a\n", write("a\n"), "@@ no change @@"),
        ("a\n", write(""), "@@ -1 +0,0 @@\n-a"),
        ("a\n", append("b\n"), "@@ added at the end @@\n+b"),
        ("1\n2\n3\n4\n5\n6\n", edit("5", "five"), "@@ -2,5 +2,5 @@\n 2\n 3\n 4\n-5\n+five\n 6"),
        ("a\r\nb\r\n", edit("a\nb", "a\nc"), "@@ -1,2 +1,2 @@\n a<CR>\n-b<CR>\n+c<CR>"),
        ("a\r\n", write("a\n"), "@@ -1 +1 @@\n-a<CR>\n+a"),
        ("a\n", write("a"), "@@ -1 +1 @@\n-a\n+a\n\\ No newline at end of file"),
    ];
    for (file, call, expected) in cases {
        assert_eq!(hunks(file, call).unwrap(), expected.replace("<CR>", "\\u{d}"));
    }
}

#[test]
fn a_diff_gives_away_no_secret_of_the_file() {
    let file = format!("key = {SECRET} # old\nport = 1\n");
    assert_eq!(
        hunks(&file, edit("1", "2")).unwrap(),
        "@@ -1,2 +1,2 @@\n [a line with a secret]\n-port = 1\n+port = 2"
    );
    assert_eq!(
        hunks(&file, edit("old", "new")).unwrap(),
        "@@ -1,2 +1,2 @@\n-[a line with a secret]\n+key = [redacted] # new\n port = 1"
    );
}

#[test]
fn there_is_no_diff_that_is_too_large_or_of_an_edit_that_does_not_apply() {
    assert_eq!(hunks("", write(&"x".repeat(limits::DIFF))), None);
    assert_eq!(hunks(&"a\n".repeat(limits::DIFF_LINES), write("b\n")), None);
    assert_eq!(hunks("a\n", edit("b", "c")), None);
    let long_file = "a\n".repeat(limits::DIFF_LINES) + "b\n";
    assert!(hunks(&long_file, edit("b", "c")).unwrap().ends_with(" a\n-b\n+c"));
}

#[test]
fn a_changed_file_asks_again_unless_the_call_still_does_what_was_shown() {
    let cases = [
        (write("new\n"), "old\n", false),
        (write("new\n"), "other\n", true),
        (write("new\n"), "new\n", false),
        (edit("old", "new"), "old\nmore\n", true),
        (append("new\n"), "other\n", false),
    ];
    for (call, meanwhile, asks_again) in cases {
        let (mut desk, turn) = parked("old\n", call.clone());
        desk.file.0 = meanwhile.to_owned();
        desk.answer(turn, Choice::Once, None);
        let runs = matches!(desk.effects[&turn].last(), Some(Effect::RunTool(..)));
        let remark = open_request(&desk).map(|request| request.terms.remarks.concat());
        let expected = asks_again.then(|| Lapse::File.explain().to_owned());
        assert_eq!((runs, remark), (!asks_again, expected), "{call:?} on {meanwhile:?}");
    }
}
