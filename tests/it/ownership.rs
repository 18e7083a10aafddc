//! Whose a child is, also once it or its orchestrator has been resumed.

use crate::delegation::{hire, serve};
use crate::support::*;

#[test]
fn nobody_cancels_or_reads_anothers_child_through_a_model() {
    let pry = batch([
        call("check_agent_run", json!({"run_id": "boss", "cancel": true})),
        call("run_history", json!({"run_id": "boss"})),
        call("check_agent_run", json!({"run_id": "boss"})),
    ]);
    let model = FakeModel::new([
        ("start", vec![hire(json!({"task": "job", "label": "boss"}))]),
        ("job", vec![shell("touch a")]),
        ("pry", vec![pry]),
    ]);
    let (_home, service) = serve(&model, "");
    let alice = service.with_token(ALICE_TOKEN);
    let (session, _) = alice.start("hello");
    service.say(&session, "start");
    service.parked(&service.children(&session, 1)[0]);
    service.completed(&alice.say(&session, "pry"));
    let [.., cancel, history, state] = &model.last("pry").results()[..] else { panic!() };
    assert!([cancel, history].iter().all(|it| it.contains("only they can read or cancel")));
    assert_has(state, &[r#""state":"parked""#]);
}

#[test]
fn a_message_goes_to_the_latest_run_of_a_childs_work() {
    let gate = Gate::default();
    let model = FakeModel::new([
        (NOTICE, vec![say("ANNOUNCE_SKIP")]),
        ("start", vec![hire(json!({"task": "job", "wait": true}))]),
        ("part two", vec![gate.then(say("TWO"))]),
    ]);
    let (_home, service) = serve(&model, "");
    let (session, turn) = service.start("start");
    service.completed(&turn);
    let first = service.children(&session, 1).remove(0);
    let send = |words| {
        text(
            &service.completed(&service.say(&session, &format!("/subagents send {first} {words}")))
                ["output"],
        )
    };
    assert_has(&send("part two"), &["goes on as"]);
    model.await_requests("part two", 1);
    assert_has(&send("part three"), &["Sent."]);
    gate.open();
    let second = service.children(&session, 2).remove(1);
    service.completed(&second);
    send("part four");
    assert_eq!(service.completed(&service.children(&session, 3)[2])["resumes"], second);
    assert_has(&model.last("part four").0.to_string(), &["part two", "part three"]);
}

#[test]
fn a_resumed_orchestrator_keeps_its_earlier_children() {
    let model = FakeModel::new([
        (NOTICE, vec![say("ANNOUNCE_SKIP")]),
        ("start", vec![hire(json!({"task": "lead", "role": "orchestrator", "wait": true}))]),
        ("lead", vec![hire(json!({"task": "dig", "label": "mole", "wait": true}))]),
        ("dig", vec![say("GOLD")]),
        ("recall", vec![call("run_history", json!({"run_id": "mole"}))]),
    ]);
    let (_home, service) = serve(&model, "[subagents]\nmax_depth = 2");
    let (session, turn) = service.start("start");
    service.completed(&turn);
    service.say(&session, "/subagents send 1 recall");
    service.completed(&service.children(&session, 3)[2]);
    assert_has(&model.last("recall").results().pop().unwrap(), &["GOLD", "[brief]"]);
}
