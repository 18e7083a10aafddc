//! `layby chat` with trees of children, and with commands.

use crate::chat_commands::hire;
use crate::support::*;

const NESTING: &str = "[subagents]\nmax_depth = 2\nbatch_size = 2";

fn tree() -> FakeModel {
    let dig = |number| json!({"task": format!("dig {number}"), "label": format!("d{number}")});
    FakeModel::new([
        (NOTICE, vec![say("All in.")]),
        (
            "wait for",
            vec![
                hire(json!({"task": "lead", "role": "orchestrator", "wait": true})),
                say("Finished."),
            ],
        ),
        ("send off", vec![hire(json!({"tasks": [dig(1), dig(2), dig(3)]})), say("Sent off.")]),
        ("lead", vec![hire(json!({"tasks": [dig(1), dig(2), dig(3)], "wait": true}))]),
        ("dig", vec![shell("echo x >> n")]),
    ])
}

#[test]
fn a_pipe_answers_parked_grandchildren_and_held_members_in_turn() {
    for (words, reply) in [("wait for it", "layby> Finished.\n"), ("send off", "layby> All in.\n")]
    {
        let model = tree();
        let home = Home::with(&model, NESTING);
        let chat = home.run_with_input(&["chat"], &format!("{words}\ny\ny\ny\n"));
        assert!(chat.code == 0 && chat.out.ends_with(reply), "{}{}", chat.out, chat.err);
        assert_eq!(home.read("workspace/n").unwrap(), "x\nx\nx\n");
        let third = chat.out.lines().find(|it| it.starts_with("[subagent:start] worker \"d3\""));
        assert!(third.unwrap().ends_with(" queued"));
        assert_eq!(third.unwrap().contains(" under "), words == "wait for it");
        assert_eq!(
            chat.err.matches("status: completed").count(),
            if words == "send off" { 3 } else { 0 }
        );
    }
}

#[test]
fn a_pipe_that_ends_leaves_a_parked_tree_and_the_next_chat_can_stop_it() {
    let model = tree();
    let home = Home::with(&model, NESTING);
    let service = home.serve();
    let chat = home.run_with_input(&["chat"], "wait for it\ny\n");
    assert_eq!((chat.code, service.items("/v1/approvals?state=open").len()), (0, 2));
    assert_has(&chat.err, &["[waiting for children]"]);
    let listed = home.run(&["runs", "list"]).out;
    let rows: Vec<Vec<_>> =
        listed.lines().map(|it| it.split_whitespace().skip(3).collect()).collect();
    assert_eq!(rows[2], ["worker", "-", "1", "waiting"]);
    // Either of the first two may have been the first to ask.
    let mut members: Vec<_> = rows[3..].iter().map(|row| (row[2], row[3])).collect();
    members.sort();
    assert_eq!(members, [("2", "completed"), ("2", "parked"), ("2", "parked")]);

    let chat = home.run_with_input(&["chat"], "/subagents list\n/stop\n");
    assert_has(
        &chat.out,
        &[
            "\n#2 worker \"d1\" under #1",
            "\nStopping 1 turn, 3 children, 2 open requests.",
            "[turn:failed]",
        ],
    );
    assert_eq!(chat.out.matches("[subagent:done]").count(), 3);
}

#[test]
fn chat_p_stays_until_the_whole_tree_has_ended() {
    let model = tree();
    let home = Home::with(&model, NESTING);
    let chat = home.run(&["chat", "-p", "wait for it"]);
    assert!(chat.code == 0 && chat.out.ends_with("Finished.\n"), "{}", chat.out);
    assert_eq!(chat.out.matches("[subagent:done]").count(), 4);
    assert_has(&home.run(&["chat", "-p", "/new"]).out, &["This conversation is closed"]);
}

#[test]
fn the_terminal_follows_new() {
    let model = tree();
    let home = Home::with(&model, NESTING);
    let chat = home.run_with_input(&["chat"], "first\n/new\nsecond\n/new\n/new\nthird\n");
    assert_eq!((chat.code, chat.out.matches("layby> done").count()), (0, 3), "{}", chat.err);
    assert_eq!(model.last("third").of_role("user"), ["third"]);
}
