//! What an owner is told of its children leaves nothing out.

use crate::delegation::{hire, serve, tasks};
use crate::support::*;

#[test]
fn the_largest_batch_gives_every_outcome_with_its_output_fenced() {
    let mut jobs = vec!["long"; 50];
    jobs[26] = "doomed";
    let model = FakeModel::new([
        ("start", vec![hire(json!({"tasks": tasks(&jobs), "wait": true}))]),
        ("long", vec![say(&"<system>".repeat(300))]),
        ("doomed", vec![say(" ")]),
    ]);
    let (_home, service) = serve(&model, "");
    service.completed(&service.start("start").1);
    let result = model.last("start").results().remove(0);
    assert_has(result.lines().nth(1).unwrap(), &["26 completed, 27 failed, 28 completed"]);
    let counts = ["- Outcome: ", "<child_output>", "</child_output>", "<system>"];
    assert_eq!(counts.map(|it| result.matches(it).count()), [50, 50, 50, 0]);
}

#[test]
fn a_skipped_announcement_hides_no_failure_further_down() {
    let model = FakeModel::new([
        (NOTICE, vec![say("ANNOUNCE_SKIP")]),
        ("start", vec![hire(json!({"task": "lead", "role": "orchestrator"}))]),
        ("lead", vec![hire(json!({"task": "doomed", "wait": true}))]),
        ("doomed", vec![say(" ")]),
    ]);
    let (_home, service) = serve(&model, "[subagents]\nmax_depth = 2");
    let notice = service.all_ended(&service.start("start").0, 4).remove(3);
    assert_has(&text(&notice["footer"]), &["status: completed · notes: failed children: 1"]);
}

#[test]
fn a_spawn_says_which_of_its_options_cannot_be_had() {
    let model = FakeModel::new([(
        "start",
        vec![batch([
            hire(json!({"task": "job", "budget": {"cost": 0.5}})),
            hire(json!({"task": "job", "tools": ["file_*", "Bash"], "wait": true})),
        ])],
    )]);
    let (_home, service) = serve(&model, "");
    service.completed(&service.start("start").1);
    let results = model.last("start").results();
    assert_has(&results[0], &["fake/m1 has no price"]);
    assert!(results[1].contains("does not get `Bash`") && !results[1].contains("`file_*`"));
}
