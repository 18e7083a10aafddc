//! Any node takes any request.

use super::{Cluster, SCRIPT, assert_audit_intact, at_once};
use crate::support::*;

#[test]
fn the_same_click_on_all_nodes_runs_the_call_once() {
    let slack = FakeSlack::start();
    let cluster = Cluster::new(&slack.config(), "");
    let nodes = cluster.serve();
    let message = slack_message("U01", "1.1", "<@UBOT> gated");
    at_once(&nodes, |node| node.slack_event(&message));
    let prompt = slack.await_prompt();
    at_once(&nodes, |node| node.slack_click("U01", &prompt, "once"));
    slack.await_words("worked");
    assert_eq!(
        (nodes[0].items("/v1/runs").len(), nodes[1].audit("approval_answered").len()),
        (1, 1)
    );

    for _ in 0..10 {
        let (_, run) = nodes[0].start("gated");
        let request = nodes[1].parked(&run).remove(0);
        let mut statuses = at_once(&nodes, |node| node.answer(&request, "once").0);
        statuses.sort();
        assert_eq!(statuses, [200, 409, 409]);
        nodes[2].completed(&run);
    }
    assert_eq!(cluster.effects(), "x\n".repeat(11));
    let call = text(&nodes[0].audit("approval_answered")[5]["call"]);
    assert_has(&cluster.homes[2].run(&["audit", "explain", &call]).out, &["admin", "echo x"]);
    assert_audit_intact(&cluster.homes[0], "in 3 chains");
    examples("sql").iter().for_each(|it| assert_ne!(cluster.database.query(&it.text), ""));
}

#[test]
fn one_node_streams_what_another_does_and_writes_its_childs_folder() {
    let cluster = Cluster::new("", "");
    let [first, second, third] = cluster.serve();
    let session = first.session("team");
    let mut events = third.events(&session, "").map(|(_, event)| event);
    first.say(&session, "delegate \0 \u{202e} '; --");
    let child = second.children(&session, 1).remove(0);
    second.approve(&second.parked(&child)[0]);
    events.find(|it| it["type"] == "run.delivered" && it["run"] == child).unwrap();
    third.completed(&child);
    let result = cluster.homes[2].read(&format!("sessions/{session}/subagents/{child}/result.md"));
    assert_has(&result.unwrap(), &["worked"]);
    let link = cluster.homes[0].run(&["login"]).out;
    let tab = Tab::new(&second.url).signed_in(&link);
    assert_has(&tab.page("/audit"), &["3 chains"]);
    assert_has(&Tab::new(&third.url).page(&found(&link, "(/login.*)")), &["has been used"]);
}

#[test]
fn a_pause_and_a_grant_hold_on_every_node_at_once() {
    let cluster = Cluster::new("", "");
    let [first, second, third] = cluster.serve();
    let grant = json!({"audience": "team", "command": "echo"});
    let grant = text(&expect(201, first.post("/v1/grants", grant))["id"]);
    assert_eq!(second.items("/v1/grants")[0]["id"], grant);
    expect(200, third.post(&format!("/v1/grants/{grant}/revoke"), json!({})));
    let (_, run) = first.start("gated");
    let request = first.parked(&run).remove(0);
    expect(200, second.post("/v1/pause", json!({})));
    first.approve(&request);
    first.completed(&first.start("hello").1);
    assert_eq!((&first.run(&run)["state"], cluster.effects()), (&json!("running"), String::new()));
    expect(200, third.post("/v1/resume", json!({})));
    first.completed(&run);
    assert_eq!(cluster.effects(), "x\n");
}

#[test]
fn deliveries_rates_and_reminders_count_once_for_all_nodes() {
    let route = github_route("triage", "Look.", "max_per_minute = 3");
    let cluster = Cluster::new(&format!("[reminders]\nmin_interval = '1s'\n{route}"), "");
    let nodes = cluster.serve();
    let mut statuses =
        at_once(&nodes, |node| text(&node.github("triage", "one", json!({}))["status"]));
    statuses.sort();
    assert_eq!(statuses, ["accepted", "duplicate", "duplicate"]);
    let mut codes = at_once(&nodes, |node| {
        let body = json!({"node": node.url}).to_string();
        status_and_body(node.github_request("triage", &node.url, "issues", &body)).0
    });
    codes.sort();
    assert_eq!(codes, [202, 202, 429]);

    let reminder = nodes[0].remind("hello", json!({"schedule": "every 1s"}));
    nodes[1].await_history(&reminder, "completed", 2);
    let [first, second, _third] = nodes;
    first.kill_9();
    let fired = second.await_history(&reminder, "completed", 5);
    let occurrences =
        std::collections::HashSet::<_>::from_iter(fired.iter().map(|it| text(&it["due_at"])));
    assert_eq!(occurrences.len(), 5);
}

#[test]
fn a_chat_connection_is_held_by_one_node_at_a_time() {
    let chat = FakeChat::start(Slack { socket_mode: true });
    let cluster = Cluster::new(&chat.config(), "lease = '3s'");
    let first = cluster.homes[0].serve();
    chat.await_connection();
    let others = [1, 2].map(|node| cluster.homes[node].serve());
    others.iter().for_each(|node| drop(node.completed(&node.start("hello").1)));
    assert_eq!(chat.workspace().sockets, 1);
    first.kill_9();
    let (place, text) = (chat.top(Room::Team), "hello".to_owned());
    until_true("another connection", || chat.workspace().sockets > 1);
    chat.utter(&Speech { who: Who::Alice, place, text, mentions_bot: true, file: None });
    chat.await_text("chatted");
    assert_eq!(chat.workspace().sockets, 2);
}

#[test]
fn a_node_with_another_policy_or_key_says_so() {
    let cluster = Cluster::new("", "");
    cluster.homes[2].write("audit.key", "f".repeat(64));
    let nodes = cluster.serve();
    let trouble =
        |node: &Api| expect(200, node.get("/v1/status"))["troubles"]["cluster"].to_string();
    until_true("a word on the key", || trouble(&nodes[0]).contains("has another audit.key"));
    assert!(!trouble(&nodes[0]).contains("policies"));
    cluster.homes[1].team_policy("shell = 'allow'");
    until_true("a word on the policy", || {
        trouble(&nodes[1]).contains("has another policies/team.toml")
    });
    assert_has(&cluster.homes[1].log(), &["ERROR", "All nodes need the same"]);
    assert_has(&cluster.homes[1].run(&["doctor"]).out, &["policies/team.toml", "holds a store"]);
    nodes.iter().cycle().take(6).for_each(|node| drop(node.completed(&node.start("hello").1)));
    assert_eq!(
        nodes[0].audit("policy_adopted").len(),
        4,
        "the nodes do not undo each other's record"
    );
}

#[test]
fn a_missing_key_keeps_a_node_out_and_other_people_or_a_lone_wrong_key_are_reported() {
    let cluster = Cluster::new("", "");
    let [first, second, third] = &cluster.homes;
    second.write(
        "layby.toml",
        second.read("layby.toml").unwrap() + "[people.eve]\nroles = ['admin']",
    );
    let nodes = [first, second].map(Home::serve);
    until_true("a word on people", || first.log().contains("has another [people]"));
    nodes.into_iter().for_each(Service::terminate);
    std::fs::rename(third.path("audit.key"), third.path("aside")).unwrap();
    let refused = third.run(&["serve", "--listen", "127.0.0.1:0"]);
    assert!(refused.code == 2 && refused.err.contains("Copy it from another node"));
    first.write("audit.key", "f".repeat(64));
    let _alone = first.serve();
    until_true("a word on the key", || first.log().contains("begun with another audit.key"));
}

#[test]
fn tls_checks_the_servers_certificate_and_its_name() {
    let (database, stranger, shared) = (Postgres::start(), Postgres::start(), Home::empty());
    let home = |host: &str, signer: &Postgres| {
        let url = format!("postgres://postgres:a-long-password@{host}:{}/postgres", database.port);
        Home::scripted(SCRIPT, "").join(
            &shared,
            &url,
            &format!("ca_file = {:?}", signer.file("ca.pem")),
        )
    };
    for refused in [home("127.0.0.1", &database), home("localhost", &stranger)] {
        let printed = refused.run(&["serve", "--listen", "127.0.0.1:0"]);
        assert_has(&printed.err, &["the database postgres at", "certificate"]);
        assert!(printed.code == 1 && !printed.err.contains("a-long-password"));
    }
    let home = home("localhost", &database);
    let service = home.serve();
    service.completed(&service.start("hello").1);
    let sql = "select bool_and(ssl) from pg_stat_ssl join pg_stat_activity using (pid) where application_name = 'layby'";
    assert_eq!(database.query(sql), "t");
}
