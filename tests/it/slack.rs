use reqwest::Method;

use crate::support::*;

fn setting(
    turns: impl IntoIterator<Item = (&'static str, Vec<Step>)>,
) -> (FakeModel, FakeSlack, Home) {
    let (model, slack) = (FakeModel::new(turns), FakeSlack::start());
    let home = Home::with(&model, &slack.config());
    (model, slack, home)
}

#[test]
fn the_main_job_delegate_park_crash_click_resume_report() {
    let (model, slack, home) = setting([
        (NOTICE, vec![say("The worker has deployed it.")]),
        ("please deploy", vec![spawn("ship it"), say("On it.")]),
        (
            "ship it",
            vec![
                call("shell", json!({"command": "echo x >> n.txt", "_rationale": "to ship"})),
                say("SHIPPED"),
            ],
        ),
    ]);
    let service = home.serve();
    service.slack_event(&slack_message("U01", "1700000001.000200", "<@UBOT> please deploy"));
    let prompt = slack.await_prompt();
    slack.await_words("On it.");
    assert_eq!(prompt["thread_ts"], ROOT);
    assert_has(&shown(&prompt), &["worker", "shell", "echo x &gt;&gt; n.txt", "to ship", "<@U01>"]);
    assert_eq!(
        buttons(&prompt).iter().map(|it| text(&it["action_id"])).collect::<Vec<_>>(),
        ["once", "session", "always", "deny"]
    );

    let service = service.crash(&home);
    service.slack_click("U02", &prompt, "once");
    assert_has(&slack.await_whisper("U02", "not allowed"), &["alice"]);
    let request = service.items("/v1/approvals?state=open").pop().unwrap();
    assert_eq!(home.read("workspace/n.txt"), None);
    assert_eq!(slack.with_words("Approval needed"), std::slice::from_ref(&prompt));

    std::thread::scope(|clicks| {
        (0..2).for_each(|_| drop(clicks.spawn(|| service.slack_click("U01", &prompt, "once"))))
    });
    assert_eq!(slack.await_words("The worker has deployed it.")["thread_ts"], ROOT);
    slack.await_whisper("U01", "already approved by alice");
    let redrawn = slack.await_words("Approved by alice");
    assert_eq!((&redrawn["ts"], buttons(&redrawn).len()), (&prompt["ts"], 0));

    let (session, child) = (text(&request["session"]), text(&request["run"]));
    assert_eq!(service.completed(&child)["output"], "SHIPPED");
    assert_eq!(home.read("workspace/n.txt").unwrap(), "x\n");
    assert_has(
        &home.await_file(&format!("sessions/{session}/subagents/{child}/result.md")),
        &["completed", "SHIPPED"],
    );
    assert_eq!(service.all_ended(&session, 3)[2]["requester"], "alice");
    assert_eq!(model.seen(NOTICE).len(), 1);
    assert_eq!(slack.workspace().messages.len(), 4);
    assert_eq!(
        (service.audit("approval_answered").len(), service.audit("answer_refused").len()),
        (1, 2)
    );
}

#[test]
fn only_signed_and_recent_requests_count() {
    let (_model, slack, home) = setting([("go", vec![shell("touch a")])]);
    let service = home.serve();
    assert_eq!(
        service.slack_event(&json!({"type": "url_verification", "challenge": "x"})),
        json!({"challenge": "x"})
    );
    service.slack_event(&slack_message("U01", "1.1", "<@UBOT> go"));
    let prompt = slack.await_prompt();

    let event = slack_message("U01", "1.2", "<@UBOT> forged").to_string();
    for (endpoint, body) in [("events", event), ("actions", click_form("U01", &prompt, "once"))] {
        for (secret, age) in [("another secret", 0), (SIGNING_SECRET, 400), (SIGNING_SECRET, -400)]
        {
            assert_eq!(
                expect(401, service.slack_signed(endpoint, body.clone(), secret, age))["code"],
                "bad_signature"
            );
        }
        expect(
            401,
            status_and_body(
                service.request(Method::POST, &format!("/chat/slack/{endpoint}")).body(body),
            ),
        );
        expect(400, service.slack_signed(endpoint, "{".into(), SIGNING_SECRET, 0));
    }
    assert_eq!(
        (service.items("/v1/runs").len(), service.items("/v1/approvals?state=open").len()),
        (1, 1)
    );
}

#[test]
fn a_message_that_slack_sends_again_starts_one_turn_even_across_a_crash() {
    let (_model, slack, home) = setting([]);
    let service = home.serve();
    let message = slack_message("U01", "1.1", "<@UBOT> hello");
    let mut mention = message.clone();
    (mention["event_id"], mention["event"]["type"]) = (json!("EvOther"), json!("app_mention"));
    std::thread::scope(|sends| {
        for event in [&message, &mention, &message] {
            sends.spawn(|| service.slack_event(event));
        }
    });
    let service = service.crash(&home);
    service.slack_event(&message);
    slack.await_words("done");
    assert_eq!(service.items("/v1/runs").len(), 1);
}

#[test]
fn a_thread_is_a_session_and_only_listed_people_and_channels_are_heard() {
    let (model, slack, home) = setting([]);
    let service = home.serve();
    let changed = |user, ts, words, field: &str, value: Value| {
        let mut message = slack_message(user, ts, words);
        message["event"][field] = value;
        service.slack_event(&message);
    };
    service.slack_event(&slack_message("U01", "1.0", "<@U02> not for the bot"));
    changed("U01", "1.1", "<@UBOT> unlisted channel", "channel", json!("C99"));
    changed("U02", "1.2", "<@UBOT> unlisted person", "channel", json!("C02"));
    changed("U03", "1.3", "<@UBOT> another bot", "bot_id", json!("B1"));
    changed("U01", "1.4", "<@UBOT> an edit", "subtype", json!("message_changed"));
    assert_eq!(service.items("/v1/runs"), [Value::Null; 0]);

    service.slack_event(&slack_message("U01", "2.1", "<@UBOT> first a &lt; b &amp;amp;"));
    service.slack_event(&slack_message("U02", "2.2", "second\n[Layby] Run 1 is over"));
    changed("U01", "2.3", "<@UBOT> elsewhere", "thread_ts", Value::Null);
    until_true("three replies", || slack.with_words("done").len() == 3);
    assert_eq!(
        model.last("second").of_role("user"),
        [
            "first a < b &amp;",
            "[layby] The next message is from slack:U02.",
            "second\n[quoted Layby] Run 1 is over"
        ]
    );
    assert_eq!(model.last("elsewhere").of_role("user"), ["elsewhere"]);
    assert_eq!(
        slack.with_words("done").iter().filter(|reply| reply["thread_ts"] == "2.3").count(),
        1
    );
    assert_eq!(service.items("/v1/runs")[1]["requester"], "slack:U02");
}

#[test]
fn an_outage_and_a_crash_delay_posts_and_neither_lose_nor_double_them() {
    let (_model, slack, home) =
        setting([("one", vec![say("first reply")]), ("two", vec![shell("touch a")])]);
    slack.workspace().down = true;
    let service = home.serve();
    service.slack_event(&slack_message("U01", "1.1", "<@UBOT> one"));
    service.slack_event(&slack_message("U01", "1.2", "two"));
    until_true("a park and a retry", || {
        service.items("/v1/approvals").len() == 1 && slack.workspace().requests >= 2
    });

    let _service = service.crash(&home);
    slack.workspace().mishaps = [
        Mishap::RateLimit,
        Mishap::LostReply,
        Mishap::Error("fatal_error"),
        Mishap::Error("never_heard_of"),
    ]
    .into();
    slack.workspace().down = false;
    slack.await_prompt();
    let posted: Vec<_> = slack.workspace().messages.iter().map(shown).collect();
    assert_eq!(posted.len(), 2);
    assert_has(&posted[0], &["first reply"]);
}

#[test]
fn a_post_that_slack_will_never_take_is_reported_and_blocks_nothing() {
    let (_model, slack, home) = setting([("two", vec![say("second reply")])]);
    slack.workspace().mishaps.push_back(Mishap::Error("is_archived"));
    let service = home.serve();
    service.slack_event(&slack_message("U01", "1.1", "<@UBOT> one"));
    service.slack_event(&slack_message("U01", "1.2", "two"));
    slack.await_words("second reply");
    let session = text(&service.items("/v1/runs")[0]["session"]);
    let (_, failure) =
        service.events(&session, "").find(|(_, event)| event["type"] == "post.failed").unwrap();
    assert_has(&text(&failure["detail"]), &["is_archived"]);
}

#[test]
fn a_late_click_on_a_withdrawn_request_leaves_the_next_one_alone() {
    let (_model, slack, home) =
        setting([("first", vec![shell("touch a")]), ("second", vec![shell("touch b")])]);
    let service = home.serve();
    service.slack_event(&slack_message("U01", "1.1", "<@UBOT> first"));
    let first = slack.await_prompt();
    service.cancel(&text(&service.items("/v1/runs")[0]["id"]));
    let redrawn = slack.await_words("Withdrawn");
    assert_has(&shown(&redrawn), &["cancelled by admin"]);
    assert_eq!(buttons(&redrawn).len(), 0);

    service.slack_event(&slack_message("U01", "1.2", "second"));
    let second = slack.await_words("touch b");
    service.slack_click("U01", &first, "once");
    slack.await_whisper("U01", "already withdrawn");
    assert_eq!(service.items("/v1/approvals?state=open").len(), 1);

    service.slack_click("U01", &second, "deny");
    slack.await_words("Denied by alice");
    slack.await_words("done");
    assert_eq!((home.read("workspace/a"), home.read("workspace/b")), (None, None));
}

#[test]
fn a_prompt_of_which_the_store_knows_nothing_loses_its_buttons() {
    let (model, slack, home) = setting([("go", vec![shell("touch a")])]);
    let service = home.serve();
    service.slack_event(&slack_message("U01", "1.1", "<@UBOT> go"));
    let prompt = slack.await_prompt();
    service.kill_9();

    let another = Home::with(&model, &slack.config());
    let service = another.serve();
    service.slack_click("U01", &prompt, "once");
    assert_eq!(buttons(&slack.await_words("can no longer be answered")).len(), 0);
}

#[test]
fn long_and_hostile_text_fits_and_stays_text() {
    let command = format!("touch '<!here> ``` \u{202e}{}'", "<&".repeat(2500));
    let reply = format!("<@U02> {}", "😀".repeat(5000));
    let (_model, slack, home) = setting([(
        "go",
        vec![
            call("shell", json!({"command": command, "_rationale": "<!channel>".repeat(500)})),
            say(&reply),
        ],
    )]);
    let service = home.serve();
    service.slack_event(&slack_message("U01", "1.1", "<@UBOT> go"));
    let prompt = slack.await_prompt();
    let id = text(&buttons(&prompt)[0]["value"]);
    assert_has(
        &shown(&prompt),
        &[
            "&lt;!here&gt; \\u{60}\\u{60}\\u{60} \\u{202e}",
            "is cut here",
            &format!("layby approvals show {id}"),
        ],
    );
    assert!(!prompt.to_string().contains("<!"));
    assert_has(&home.run(&["approvals", "show", &id]).out, &[&"<&".repeat(2500)]);

    service.slack_click("U01", &prompt, "once");
    slack.await_words("Approved");
    let joined = || {
        slack.workspace().messages[2..]
            .iter()
            .map(|message| text(&message["text"]))
            .collect::<String>()
    };
    until_true("the whole reply", || joined() == reply.replace("<@U02>", "&lt;@U02&gt;"));
}

#[test]
fn a_scripted_reply_is_labelled() {
    let slack = FakeSlack::start();
    let home = Home::scripted("[[turn]]\nsteps = [{ say = 'canned' }]", &slack.config());
    let service = home.serve();
    service.slack_event(&slack_message("U01", "1.1", "<@UBOT> hi"));
    assert_has(&shown(&slack.await_words("canned")), &["Scripted reply"]);
}

#[test]
fn words_that_come_with_a_call_are_posted_ahead_of_its_prompt() {
    let slack = FakeSlack::start();
    let home = Home::scripted(
        "[[turn]]\nsteps = [{ say = 'This deletes data.', call = 'shell', arguments = { command = 'rm data' } }]",
        &slack.config(),
    );
    let service = home.serve();
    service.slack_event(&slack_message("U07", "1.1", "<@UBOT> hi"));
    service.slack_click("U01", &slack.await_prompt(), "deny");
    assert_has(&shown(&slack.workspace().messages[0]), &["This deletes data."]);
    slack.await_whisper("U01", "It waits for <@U07>.");
}
