use std::io::Write;
use std::process::Stdio;

use crate::support::*;

fn is_gone(service: &Api, run: &str) -> bool {
    service.get(&format!("/v1/runs/{run}")).0 == 404
}

#[test]
fn idle_sessions_go_and_what_is_open_or_undelivered_stays() {
    let (model, slack) = (
        FakeModel::new([("park", vec![shell("touch a")]), ("delegate", vec![spawn("job")])]),
        FakeSlack::start(),
    );
    let home = Home::with(&model, &format!("[retention]\nsessions = '1s'\n{}", slack.config()));
    slack.workspace().down = true;
    let service = home.serve();
    service.slack_event(&slack_message("U01", "1.1", "<@UBOT> hello"));
    let undelivered = text(&service.items("/v1/runs")[0]["id"]);
    let (_, parked) = service.start("park");
    let requests = service.parked(&parked);
    let (session, idle) = service.start("delegate");
    until_true("the child's folder", || home.path("sessions").join(&session).exists());

    // It is the youngest, so the others are past their time when it goes.
    until_true("the idle session to go", || {
        is_gone(&service, &idle) && !home.path("sessions").join(&session).exists()
    });
    expect(404, service.post(&format!("/v1/sessions/{session}/messages"), json!({"text": "hi"})));
    assert!(!is_gone(&service, &undelivered) && !is_gone(&service, &parked));

    slack.workspace().down = false;
    slack.await_words("done");
    service.approve(&requests[0]);
    until_true("everything to go", || {
        service.items("/v1/runs").is_empty() && service.items("/v1/approvals").is_empty()
    });
    assert_eq!(service.audit("run_ended").len(), 5, "the audit stays");
}

#[test]
fn a_childs_time_starts_when_its_notice_is_taken_in() {
    let busy = Gate::default();
    let model = FakeModel::new([
        ("busy", vec![spawn("job"), busy.then(say("at last"))]),
        ("delegate", vec![spawn("job")]),
        ("job", vec![say("ALPHA")]),
    ]);
    let home = Home::with(&model, "[retention]\nchildren = '200ms'");
    let service = home.serve();
    let (session, turn) = service.start("busy");
    let waiting = service.children(&session, 1).remove(0);
    service.completed(&waiting);
    let (other, _) = service.start("delegate");
    model.await_requests(NOTICE, 1);
    service.children(&other, 0);

    let result = format!("sessions/{session}/subagents/{waiting}/result.md");
    assert_has(&home.await_file(&result), &["ALPHA"]);
    assert!(!is_gone(&service, &waiting));
    busy.open();
    until_true("the child to go", || is_gone(&service, &waiting) && home.read(&result).is_none());
    assert!(!is_gone(&service, &turn), "turns are the session's history");
}

#[test]
fn a_chat_whose_session_has_gone_begins_a_new_one() {
    let model = FakeModel::new([]);
    let home = Home::with(&model, "[retention]\nsessions = '500ms'");
    let service = home.serve();
    let mut chat = Process(
        home.command(&["chat"])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    let mut lines = chat.0.stdin.take().unwrap();
    lines.write_all(b"first\n").unwrap();
    model.await_requests("first", 1);
    until_true("the session to go", || service.items("/v1/runs").is_empty());
    lines.write_all(b"second\n").unwrap();
    assert_eq!(model.last("second").of_role("user"), ["second"]);
}
