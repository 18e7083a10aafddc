use crate::support::*;

fn policy(more: &str) -> String {
    format!("shell = 'ask'{}", rule("deploys", "ask", &format!("command = 'touch'; {more}")))
}

const TWO_ONCALL: &str = "approvers = 'role:oncall'; quorum = 2";

#[test]
fn a_quorum_is_of_distinct_entitled_people_on_any_platform_and_outlasts_a_crash() {
    let mut office = Office::open(&policy(TWO_ONCALL));
    let prompt = office.asks_in_slack(shell("touch x"));
    assert_has(&shown(&prompt), &["It waits for 2 of role:oncall: olga (<@U11>), omar (<@U21>)"]);
    assert_has(&text(&prompt["text"]), &["<@U11>", "<@U21>"]);
    let request = office.admin().items("/v1/approvals").remove(0);
    for outsider in ["alice", "admin", "audrey"] {
        assert_eq!(
            expect(403, office.answer(outsider, &request, json!("once")))["code"],
            "not_entitled"
        );
    }
    office.admin().slack_click("U11", &prompt, "once");
    assert_eq!(buttons(&office.slack.await_words("Already approved by olga")).len(), 2);
    office.crash();

    office.admin().slack_click("U12", &prompt, "once");
    office.slack.await_whisper("U12", "approved this request already");
    assert_eq!(
        expect(409, office.answer("olga", &request, json!("once")))["code"],
        "already_voted"
    );
    assert!(!office.exists("x"));
    assert_eq!(
        expect(200, office.answer("omar", &request, json!("once")))["approved_by"],
        json!(["olga", "omar"])
    );
    assert_has(
        &shown(&office.slack.await_words("The call ran and succeeded.")),
        &["Approved by omar", "olga"],
    );
    assert!(office.exists("x"));
    let story = office.home.run(&["audit", "explain", &text(&request["call"])]).out;
    assert_has(&story, &["deploys", "2 of role:oncall", "audrey", "olga", "omar", "succeeded"]);
}

#[test]
fn votes_that_race_are_all_counted_and_the_call_runs_once() {
    let office = Office::open(&format!("shell = 'ask'\n[ask]\n{}", TWO_ONCALL.replace("; ", "\n")));
    let request = office.asks(shell("echo x >> n"));
    let counted = std::thread::scope(|scope| {
        let (office, request) = (&office, &request);
        let vote = |name| scope.spawn(move || office.answer(name, request, json!("once")).0);
        ["olga", "omar", "olga", "omar"].map(vote).map(|vote| vote.join().unwrap())
    });
    assert_eq!(counted.iter().filter(|status| **status == 200).count(), 2, "{counted:?}");
    office.result(&text(&request["run"]));
    assert_eq!(office.home.read("workspace/n").unwrap(), "x\n");
}

#[test]
fn the_requester_need_not_count_and_an_admin_can_deny_but_approves_only_where_named() {
    let office = Office::open(&policy("approvers = ['role:oncall']; exclude_requester = true"));
    let request = office.request(&office.person("olga").start(&words_for(shell("touch x"))).1);
    assert_has(
        &text(&expect(403, office.answer("olga", &request, json!("once")))["detail"]),
        &["not olga"],
    );
    expect(403, office.answer("bob", &request, json!("deny")));
    expect(200, office.answer("admin", &request, json!({"choice": "deny", "note": "not today"})));
    assert_has(&office.result(&text(&request["run"])), &["admin did not allow", "not today"]);

    office.home.team_policy(&policy("approvers = 'admin'"));
    let request = office.asks(shell("touch x"));
    expect(200, office.answer("admin", &request, json!("once")));
    office.result(&text(&request["run"]));
    assert!(office.exists("x"));
}

#[test]
fn entitlement_is_checked_at_the_click_by_the_policy_of_that_moment() {
    let office = Office::open("shell = 'ask'");
    let request = office.asks(shell("touch x"));
    office.home.team_policy(&policy("approvers = 'bob'"));
    expect(403, office.answer("alice", &request, json!("once")));
    expect(400, office.answer("bob", &request, json!("always")));
    assert_eq!(office.person("bob").items("/v1/approvals")[0]["approvers"], "bob");
    expect(200, office.answer("bob", &request, json!("once")));
    office.result(&text(&request["run"]));
    assert!(office.exists("x"));
}

#[test]
fn entitlement_is_checked_again_at_the_run() {
    let mut office = Office::open(&policy("approvers = 'role:oncall'"));
    let run = office.start(batch([shell("touch x"), shell("mkdir y")]));
    let [first, second] = office.admin().parked(&run).try_into().unwrap();
    office.person("olga").approve(&first);
    office.stop();
    let config = office.home.read("layby.toml").unwrap();
    office.home.write("layby.toml", config.replacen("roles = ['oncall']", "", 1));
    office.crash();
    office.alice().approve(&second);

    let again = office.request(&run);
    assert_has(&again["remarks"].to_string(), &["no longer enough"]);
    assert_eq!(office.approval(&first)["call_status"], "not_run");
    assert!(!office.exists("x") && !office.exists("y"), "a later call waits for the one before it");
    expect(403, office.answer("olga", &again, json!("once")));
    expect(200, office.answer("omar", &again, json!("once")));
    office.result(&run);
    assert!(office.exists("x") && office.exists("y"));
}

#[test]
fn a_request_expires_also_while_the_service_is_down_and_a_late_click_leaves_the_next_alone() {
    let mut office = Office::open(&policy("expires = '2s'"));
    let prompt = office.asks_in_slack(shell("touch a"));
    let first = office.admin().items("/v1/approvals").remove(0);
    office.stop();
    let end: chrono::DateTime<chrono::Utc> = text(&first["expires_at"]).parse().unwrap();
    until_true("the deadline", || chrono::Utc::now() > end);
    office.crash();
    let run = office.admin().ended(&text(&first["run"]));
    assert_eq!((&run["expired_calls"], &run["denied_calls"]), (&json!(1), &json!(0)));
    assert!(office.model.last("").results()[0].starts_with("expired"));
    assert_eq!(buttons(&office.slack.await_words("nobody answered in time")).len(), 0);

    office.asks_in_slack(shell("mkdir b"));
    office.admin().slack_click("U01", &prompt, "once");
    office.slack.await_whisper("U01", "already expired");
    assert_eq!(expect(409, office.answer("alice", &first, json!("once")))["state"], "expired");
    assert_eq!(office.admin().items("/v1/approvals?state=open")[0]["expires_at"], Value::Null);
    assert!(!office.exists("a") && !office.exists("b"));
    assert_eq!(office.admin().audit("approval_expired").len(), 1);
}

#[test]
fn a_prompt_also_goes_where_the_rule_says_and_is_followed_by_reminders() {
    let office = Office::open(&policy("approvers = 'omar'; post_to = 'slack:C02'; remind = '1s'"));
    office.slack.workspace().mishaps.extend([Mishap::LostReply, Mishap::LostReply]);
    office.asks_in_slack(shell("touch x"));
    let there = |words| {
        office
            .slack
            .with_words(words)
            .into_iter()
            .filter(|it| it["channel"] == "C02")
            .collect::<Vec<_>>()
    };
    until_true("two reminders", || there("Reminder: ").len() >= 2);
    assert_has(&shown(&there("Reminder: ")[0]), &["It waits for omar (<@U21>)"]);
    let [prompt] = there("Approval needed").try_into().unwrap();

    office.admin().slack_click("U01", &prompt, "once");
    assert_has(&office.slack.await_whisper("U01", "not allowed"), &["omar"]);
    office.admin().slack_click("U21", &prompt, "once");
    until_true("both copies to say how it went", || {
        office.slack.with_words("ran and succeeded").len() == 2
    });
    assert_eq!(office.slack.with_words("Approval needed").len(), 0);
}

#[test]
fn one_answer_settles_all_of_a_parks_requests_that_the_person_may_answer() {
    let office = Office::open(&policy("approvers = 'bob'"));
    let run = office.start(batch([shell("mkdir a"), shell("touch b"), shell("mkdir c")]));
    let requests = office.admin().parked(&run);
    let printed = office
        .home
        .command(&["approvals", "approve", "--all", &requests[0]])
        .env("LAYBY_TOKEN", ALICE_TOKEN)
        .output()
        .unwrap();
    assert_has(
        str::from_utf8(&printed.stdout).unwrap(),
        &[
            &format!("approved {}", requests[2]),
            &format!("{} is still open, and waits for bob", requests[1]),
        ],
    );
    assert_eq!(office.admin().parked(&run), [requests[1].clone()]);

    let prompt = office.asks_in_slack(batch([shell("mkdir d"), shell("mkdir e")]));
    office.admin().slack_click("U01", &prompt, "Approve all");
    office.slack.await_words("done");
    assert!(office.exists("d") && office.exists("e") && !office.exists("a"));
}

#[test]
fn people_see_what_they_may_answer_and_an_auditor_sees_all_and_changes_nothing() {
    let office = Office::open(&policy("approvers = 'role:oncall'"));
    let (gated, own) = (office.asks(shell("touch x")), office.asks(shell("mkdir y")));
    let sees = |name, list| office.person(name).items(list).len();
    assert_eq!(
        ["alice", "olga", "bob", "audrey"].map(|name| sees(name, "/v1/approvals")),
        [2, 1, 0, 2]
    );
    assert_eq!(["alice", "olga", "bob", "audrey"].map(|name| sees(name, "/v1/runs")), [2, 0, 0, 2]);

    let grant = text(&office.home.json(&["grants", "add", "--audience", "team", "git push"])["id"]);
    assert_eq!(sees("audrey", "/v1/grants"), 1);
    for (path, body) in [
        ("/v1/sessions".to_owned(), json!({"audience": "team"})),
        (format!("/v1/sessions/{}/messages", text(&own["session"])), json!({"text": "hi"})),
        (format!("/v1/runs/{}/cancel", text(&own["run"])), json!({})),
        (format!("/v1/approvals/{}/answer", text(&gated["id"])), json!({"choice": "deny"})),
        ("/v1/grants".to_owned(), json!({"audience": "team", "command": "ls"})),
        (format!("/v1/grants/{grant}/revoke"), json!({})),
        ("/v1/pause".to_owned(), json!({})),
        ("/v1/resume".to_owned(), json!({})),
    ] {
        expect(403, office.person("audrey").post(&path, body));
    }
}
