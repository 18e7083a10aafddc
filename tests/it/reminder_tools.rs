//! Reminders that a model makes and manages.

use crate::support::*;

const TOOLS: &str = "'reminder_*' = 'allow'";

fn create(schedule: &str, prompt: &str) -> Step {
    call("reminder_create", json!({"schedule": schedule, "prompt": prompt}))
}

#[test]
fn one_made_in_a_thread_reports_there_and_the_thread_knows_of_it() {
    let model = FakeModel::new([
        ("remind me", vec![create("in 50ms", "the kettle"), say("Will do.")]),
        ("the kettle", vec![say("It <b>boils</b>.")]),
    ]);
    let slack = FakeSlack::start();
    let home = Home::with(&model, &slack.config());
    let service = home.serve();
    service.slack_event(&slack_message("U01", "1.1", "<@UBOT> remind me"));
    assert_eq!(slack.await_words("It &lt;b&gt;boils")["thread_ts"], ROOT);
    let [reminder] = service.items("/v1/reminders").try_into().unwrap();
    assert_eq!((&reminder["creator"], &reminder["audience"]), (&json!("alice"), &json!("team")));

    service.await_firing(&reminder["last"], |it| it["delivery"]["state"] == "delivered");
    service.slack_event(&slack_message("U01", "1.2", "<@UBOT> what was that?"));
    assert_has(&model.last("what was that").0.to_string(), &["A job has posted", "boils"]);
}

#[test]
fn a_reminder_cannot_make_itself_again() {
    let prompt = "Every Monday, review the inbox";
    let model = FakeModel::new([(prompt, vec![create("0 9 * * 1", prompt)])]);
    for (is_nested, expected) in [(false, 1), (true, 4)] {
        let home = Home::with(&model, &format!("[reminders]\nnested = {is_nested}"));
        let service = home.serve();
        let reminder = service.remind(prompt, json!({"schedule": "0 9 * * 1"}));
        for _ in 0..3 {
            assert_eq!(service.finished(&service.fire(&reminder))["status"], "completed");
        }
        assert_eq!(service.items("/v1/reminders").len(), expected);
        assert_eq!(model.last(prompt).tools().contains(&"reminder_create".to_owned()), is_nested);
    }
}

#[test]
fn a_model_reaches_only_its_requesters_reminders_of_its_audience() {
    let office = Office::open(TOOLS);
    let alice = office.alice();
    let id = |path: String| path.rsplit('/').next().unwrap().to_owned();
    let own = id(alice.remind("water", json!({})));
    let private = id(alice.remind("doctor", json!({"audience": "personal"})));
    let foreign = id(office.person("bob").remind("gym", json!({})));
    let listed: Value =
        serde_json::from_str(&office.goes(call("reminder_list", json!({})))).unwrap();
    let [only] = listed["reminders"].as_array().unwrap().clone().try_into().unwrap();
    assert_eq!(only["id"], own);

    for id in [&private, &foreign, &own] {
        office.goes(call("reminder_manage", json!({"id": id, "action": "delete"})));
    }
    for (key, value, cause) in
        [("audience", "personal", "cannot make"), ("deliver", "slack:C01", "only be `none`")]
    {
        let more = json!({"schedule": "in 1h", "prompt": "x", key: value});
        assert_has(&office.goes(call("reminder_create", more)), &[cause]);
    }
    let left: Vec<_> =
        office.admin().items("/v1/reminders").iter().map(|it| text(&it["id"])).collect();
    assert_eq!(left, [private, foreign]);
}

#[test]
fn a_leaf_sets_none() {
    let model = FakeModel::new([
        ("delegate", vec![spawn("the work")]),
        ("the work", vec![create("in 1h", "more")]),
    ]);
    let home = Home::with(&model, "");
    let service = home.serve();
    let (session, _) = service.start("delegate");
    assert_eq!(service.ended(&service.children(&session, 1)[0])["denied_calls"], 1);
    assert_eq!(service.items("/v1/reminders").len(), 0);
}
