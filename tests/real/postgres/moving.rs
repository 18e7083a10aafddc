//! From sled to PostgreSQL and back.

use super::{Cluster, SCRIPT, assert_audit_intact};
use crate::support::*;

#[track_caller]
fn carry(from: &Home, to: &Home) {
    let file = from.path("backup.jsonl").display().to_string();
    from.json(&["export", &file]);
    to.json(&["import", &file]);
    assert_has(&to.run(&["import", &file]).err, &["a store already"]);
}

#[test]
fn buttons_from_before_a_move_work_after_it_and_the_audit_comes_along() {
    let slack = FakeSlack::start();
    let prompts = |count: usize| {
        until("the prompts", || {
            Some(slack.with_words("Approval needed")).filter(|it| it.len() == count)
        })
    };
    let ask = |node: &Api, thread: &str| {
        let mut message = slack_message("U01", thread, "<@UBOT> gated");
        message["event"]["thread_ts"] = json!(thread);
        node.slack_event(&message)
    };
    let before = Home::scripted(SCRIPT, &slack.config());
    let service = before.serve();
    ["1.0", "2.0"].into_iter().for_each(|thread| drop(ask(&service, thread)));
    let (old, audit) = (prompts(2), service.items("/v1/audit"));
    service.terminate();

    let cluster = Cluster::new(&slack.config(), "");
    std::fs::create_dir(cluster.homes[0].path("store")).unwrap();
    carry(&before, &cluster.homes[0]);
    assert!(!cluster.homes[0].path("store").exists(), "it could be served again");
    let nodes = cluster.serve();
    assert_eq!(nodes[1].items("/v1/audit")[..audit.len()], audit);
    nodes[2].slack_click("U01", &old[0], "once");
    slack.await_words("worked");
    ask(&nodes[1], "3.0");
    let new = prompts(2).remove(1);
    let checkpoint = cluster.homes[0].run(&["audit", "checkpoint"]).out;
    nodes.into_iter().for_each(Service::terminate);
    assert_audit_intact(&cluster.homes[1], "in 3 chains");

    let after = Home::scripted(SCRIPT, &slack.config());
    carry(&cluster.homes[0], &after);
    let service = after.serve();
    [&old[1], &new].into_iter().for_each(|prompt| service.slack_click("U01", prompt, "once"));
    until_true("the replies", || slack.with_words("worked").len() == 3);
    assert_eq!(
        (cluster.effects(), after.read("workspace/effects").unwrap()),
        ("x\n".into(), "x\nx\n".into())
    );
    let verified = after.run(&["audit", "verify", "--checkpoint", checkpoint.trim()]);
    assert_has(&verified.out, &["intact", "in 3 chains", "matches the checkpoint"]);
}
