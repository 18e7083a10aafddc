//! A job's output on its way, and the webhooks that the service sends.

use crate::support::*;

const EVENTS: &str = "events = ['approval.opened', 'approval.settled', 'run.ended']";

#[test]
fn a_post_that_chat_refuses_fails_the_delivery_and_not_the_work() {
    let (model, slack) = (FakeModel::new([("look", vec![say("FOUND")])]), FakeSlack::start());
    slack.workspace().mishaps.push_back(Mishap::Error("not_in_channel"));
    let home = Home::with(&model, &slack.config());
    let service = home.serve();
    let reminder = service.remind("look", json!({"deliver": "slack:C01"}));
    let firing =
        service.await_firing(&service.fire(&reminder), |it| it["delivery"]["state"] == "failed");
    assert_eq!((&firing["status"], &firing["output"]), (&json!("completed"), &json!("FOUND")));
    let id = reminder.rsplit('/').next().unwrap();
    for words in [&["reminders", "list"][..], &["reminders", "history", id]] {
        assert_has(&home.run(words).out, &["delivery failed", "not_in_channel"]);
    }
    assert_eq!(model.seen("look").len(), 1);
}

#[test]
fn a_post_whose_reply_is_lost_is_not_made_again() {
    let (model, slack) = (FakeModel::new([]), FakeSlack::start());
    slack.workspace().mishaps.push_back(Mishap::LostReply);
    let home = Home::with(&model, &slack.config());
    let service = home.serve();
    let firing = service.fire(&service.remind("look", json!({"deliver": "slack:@U01"})));
    let firing = service.await_firing(&firing, |it| it["delivery"]["state"] == "delivered");
    assert_eq!((&firing["delivery"]["attempts"], slack.workspace().messages.len()), (&json!(2), 1));
}

#[test]
fn output_for_a_webhook_is_tried_again_under_one_id_through_a_crash() {
    let (model, receiver) = (FakeModel::new([("look", vec![say("FOUND")])]), Receiver::start());
    receiver.received().failure = Some(503);
    let home = Home::with(&model, &receiver.config(""));
    let service = home.serve();
    let reminder = service.remind("look", json!({"deliver": "webhook:pager"}));
    let firing =
        service.await_firing(&service.fire(&reminder), |it| it["delivery"]["retry_at"].is_string());
    assert_has(&text(&firing["delivery"]["error"]), &["503"]);
    service.kill_9();
    receiver.received().failure = None;

    let service = home.serve();
    assert_eq!(receiver.await_type("job.output")["output"], "FOUND");
    service.await_firing(&firing, |it| it["delivery"]["state"] == "delivered");
    let tries = receiver.received().tries.clone();
    assert!(tries.len() > 1 && tries.iter().all(|(id, _)| *id == tries[0].0), "{tries:?}");
    assert_eq!(model.seen("look").len(), 1);

    receiver.received().failure = Some(410);
    let gone =
        service.await_firing(&service.fire(&reminder), |it| it["delivery"]["state"] == "failed");
    assert_eq!(gone["delivery"]["retry_at"], Value::Null);
}

#[test]
fn output_for_a_session_reaches_its_stream_and_its_model() {
    let model = FakeModel::new([("look", vec![say("FOUND")])]);
    let home = Home::with(&model, "");
    let service = home.serve();
    let session = service.session("team");
    service.fire(&service.remind("look", json!({"deliver": format!("session:{session}")})));
    let (_, event) = service.events(&session, "").next().unwrap();
    assert_has(&event.to_string(), &["job.output", "FOUND"]);
    service.completed(&service.say(&session, "and?"));
    assert_has(&model.last("and?").0.to_string(), &["FOUND"]);
}

#[test]
fn a_team_can_answer_from_its_own_screen() {
    let (model, receiver) = (FakeModel::new([("go", vec![shell("touch a")])]), Receiver::start());
    let home = Home::with(&model, &receiver.config(&format!("{EVENTS}\naudiences = ['team']")));
    let service = home.serve();
    service.completed(&service.say(&service.session("personal"), "private"));
    let (_, run) = service.start("go");
    let opened = receiver.await_type("approval.opened");
    assert_eq!(opened["arguments"]["command"], "touch a");
    service.approve(&text(&opened["id"]));
    assert_eq!(receiver.await_type("approval.settled")["state"], "approved");
    let ended = receiver.await_type("run.ended");
    assert_eq!((&ended["id"], &ended["outcome"]), (&json!(run), &json!("completed")));
    assert_eq!(receiver.received().tries.len(), 3);
}
