//! What only some platforms have.

use reqwest::Method;

use super::*;

fn parked(protocol: impl Protocol + 'static) -> (Stage, Post) {
    let stage = Stage::new(FakeChat::start(protocol), [("go", vec![shell("touch a")])]);
    let prompt = stage.prompt(&stage.ask("go"), "Approval needed");
    (stage, prompt)
}

/// The request that this click makes, as its path and its JSON.
fn intercepted(stage: &Stage, prompt: &Post, label: &str) -> (String, Value) {
    let Event::Request(request) = stage.chat.clicking(Alice, prompt, label) else {
        panic!("it is streamed")
    };
    let request = request(stage.api()).build().unwrap();
    let body = serde_json::from_slice(request.body().unwrap().as_bytes().unwrap()).unwrap();
    (request.url().path().to_owned(), body)
}

fn trouble(stage: &Stage, place: &str) -> String {
    until("a trouble", || {
        stage.api().get("/v1/status").1["troubles"][place].as_str().map(str::to_owned)
    })
}

#[test]
fn a_discord_interaction_needs_the_applications_signature() {
    let (stage, prompt) = parked(Discord { http_interactions: true });
    let (ping, (path, click)) = (json!({"type": 1}), intercepted(&stage, &prompt, "Approve"));
    assert_eq!(status_and_body(discord_request(stage.api(), &ping, &ping)), (200, ping.clone()));
    expect(401, status_and_body(discord_request(stage.api(), &ping, &click)));
    expect(401, stage.api().post(&path, click));
    assert_eq!(stage.open_requests(), 1);
}

#[test]
fn discord_gets_heartbeats_and_a_new_session_when_it_ends_the_old_but_none_when_it_forbids_that() {
    let mut stage = Stage::new(FakeChat::start(Discord { http_interactions: false }), []);
    let first = stage.reply(&stage.ask("one"), "done").place;
    stage.kill();
    stage.start();
    stage.reply(
        &stage.say(Alice, &stage.chat.top(Room::Team), &format!("<@&{BOT_ROLE}> by role")),
        "done",
    );
    until_true("a heartbeat", || stage.chat.workspace().notes["has_beaten"] == true);

    let end_session = || {
        stage.chat.workspace().notes["session"] = Value::Null;
        stage.chat.hang_up();
    };
    stage.chat.workspace().down = true;
    end_session();
    let missed = stage.ask("two");
    stage.say(Alice, &first, "and in its thread");
    stage.chat.workspace().down = false;
    stage.reply(&missed, "done");
    stage.model.last("and in its thread");
    assert_eq!(stage.api().items("/v1/runs").len(), 4);
    stage.chat.workspace().notes["refuse"] = json!(4014);
    end_session();
    until_true("the remedy", || trouble(&stage, "discord").contains("Message Content intent"));
    assert_eq!(stage.chat.workspace().notes["identifies"], 3);
}

#[test]
fn a_mattermost_click_needs_the_mac_of_that_very_button_and_no_get_decides() {
    let (stage, prompt) = parked(Mattermost { has_callback: true });
    let (path, denial) = intercepted(&stage, &prompt, "Deny");
    let approval = intercepted(&stage, &prompt, "Approve").1;
    for (field, forged) in [
        ("action", &approval["context"]["action"]),
        ("mac", &json!("")),
        ("channel", &json!("second")),
    ] {
        let mut click = denial.clone();
        click["context"][field] = forged.clone();
        expect(401, stage.api().post(&path, click));
    }
    for method in [Method::GET, Method::HEAD] {
        assert_eq!(status_and_body(stage.api().request(method, &path).json(&approval)).0, 405);
    }
    assert!(!prompt.text.contains("http"));

    let command = |token: &str| {
        let form = [
            ("token", token),
            ("user_id", &stage.chat.protocol.user(Alice)),
            ("channel_id", "team"),
            ("command", "/approve"),
            ("text", &prompt.request()),
        ];
        let request = stage.api().request(Method::POST, "/chat/mattermost/commands");
        status_and_body(request.body(serde_urlencoded::to_string(form).unwrap()))
    };
    expect(401, command("guessed"));
    assert_eq!(stage.open_requests(), 1);
    assert_eq!(expect(200, command(COMMAND_TOKEN))["text"], "Recorded: you approved it.");
    stage.redrawn(&prompt, "Approved by alice");
}

#[test]
fn a_telegram_update_needs_the_secret_and_a_click_redraws_only_a_prompt() {
    let (stage, prompt) = parked(Telegram { has_webhook: true });
    until_true("the webhook", || {
        stage.chat.workspace().notes["webhook"] == format!("{PUBLIC_URL}/chat/telegram")
    });
    let (path, click) = intercepted(&stage, &prompt, "Approve");
    expect(401, status_and_body(telegram_request(stage.api(), "guessed", &click)));
    expect(401, stage.api().post(&path, click));
    assert_eq!(stage.open_requests(), 1);

    let other = stage.reply(&stage.ask("hello"), "done");
    stage.click(Alice, &Post { raw: other.raw.clone(), ..prompt.clone() }, "Approve");
    stage.redrawn(&prompt, "The call ran");
    assert!(stage.chat.posts().contains(&other));

    let team = stage.chat.top(Room::Team);
    stage.say(Alice, &team, "/help@other_bot");
    stage.reply(&stage.say(Alice, &team, "/help@layby_bot"), "/approvals");
    assert_eq!(stage.chat.posts_with("/approvals").len(), 1);
}

#[test]
fn odd_matrix_events_decide_nothing_and_stop_nothing_and_an_encrypted_room_is_told_so_once() {
    let (stage, prompt) = parked(Matrix);
    let send = |kind, content| {
        let event = Matrix::event(
            &mut stage.chat.workspace(),
            &prompt.place.channel,
            "@alice:x",
            kind,
            content,
        );
        stage.chat.deliver(stage.api(), &Event::Streamed(event.clone()));
        event["event_id"].clone()
    };
    (0..2).for_each(|_| drop(send("m.room.encrypted", json!({"ciphertext": "x"}))));
    let relation = json!({"rel_type": "m.replace", "event_id": prompt.place.thread});
    send(
        "m.room.message",
        json!({"msgtype": "m.text", "body": "* @bot:x go on", "m.relates_to": relation}),
    );
    // Anyone can write our field into an event of their own.
    let fake = send(
        "m.room.message",
        json!({"msgtype": "m.text", "body": "Like this?", "layby.request": prompt.request()}),
    );
    send(
        "m.reaction",
        json!({"m.relates_to": {"rel_type": "m.annotation", "event_id": fake, "key": "👍"}}),
    );

    for key in ["3\u{fe0f}\u{20e3}", "⏩"] {
        send(
            "m.reaction",
            json!({"m.relates_to": {"rel_type": "m.annotation", "event_id": prompt.id, "key": key}}),
        );
    }
    let deep = (0..200).fold(json!(0), |inner, _| json!([inner]));
    send(
        "m.room.message",
        json!({"msgtype": "m.text", "body": "x", "m.relates_to": {"rel_type": "m.thread", "event_id": "$faraway", "m.in_reply_to": {"event_id": "$faraway"}}, "deep": deep}),
    );

    stage.reply(&stage.ask("hello"), "done");
    stage.chat.await_told(Alice, "this room is encrypted");
    assert_eq!(stage.chat.posts_with("encrypted").len(), 1);
    assert_eq!((stage.api().items("/v1/runs").len(), stage.open_requests()), (2, 1));
}

#[test]
fn slack_takes_a_denials_note_in_a_form_and_has_slash_commands() {
    for socket_mode in [false, true] {
        let (stage, prompt) = parked(Slack { socket_mode });
        let send = |endpoint, payload| {
            let event = Slack { socket_mode }.event(&mut stage.chat.workspace(), endpoint, payload);
            let reply = stage.chat.deliver(stage.api(), &event);
            stage
                .chat
                .workspace()
                .ephemerals
                .extend(reply.get("text").map(|text| json!({"user": "U02", "text": text})));
        };
        send(
            "commands",
            json!({"command": "/approve", "text": prompt.request(), "user_id": "U02", "channel_id": "C01"}),
        );
        stage.chat.await_told(Stranger, "not allowed");

        stage.click(Alice, &prompt, "Deny with a note");
        let mut view = until("the form", || stage.chat.workspace().notes.get("view").cloned());
        assert_eq!(stage.open_requests(), 1);
        view["state"] = json!({"values": {"note": {"note": {"value": "use staging"}}}});
        send("actions", json!({"type": "view_submission", "user": {"id": "U01"}, "view": view}));
        assert_has(&stage.redrawn(&prompt, "Denied by alice").text, &["use staging"]);
    }
}

#[test]
fn a_slack_user_group_is_a_role_that_follows_its_members_and_outlasts_an_outage() {
    let slack = Slack { socket_mode: false };
    let mut stage =
        Stage::prepared(FakeChat::start(slack), [("go", vec![shell("touch a")])], |home, chat| {
            chat.workspace().notes["S01"] = json!(["U11"]);
            edit_config(home, "[chat.slack]", "[chat.slack]\nroles = { dba = 'S01' }");
            home.team_policy(&format!(
                "shell = 'ask'{}",
                rule("dba", "ask", "tool = 'shell'; approvers = ['role:dba']")
            ));
        });
    until_true("the members", || stage.home.log().contains("are U11"));
    let prompt = stage.prompt(&stage.ask("go"), "olga");

    stage.chat.workspace().notes["S01"] = json!(["U02"]);
    stage.api().slack_event(
        &json!({"type": "event_callback", "event": {"type": "subteam_members_changed"}}),
    );
    until_true("the new members", || stage.home.log().contains("are U02"));
    stage.kill();
    stage.chat.workspace().down = true;
    stage.start();
    assert_has(&trouble(&stage, "slack:S01"), &["cannot be read"]);
    stage.click(Olga, &prompt, "Approve");
    assert_eq!(stage.open_requests(), 1);
    stage.click(Stranger, &prompt, "Approve");
    assert_eq!(stage.api().audit("approval_answered").len(), 1);
    assert_eq!(stage.open_requests(), 0);
}

#[test]
fn a_listed_matrix_room_with_one_person_is_a_channel_and_gets_no_private_answer() {
    let stage =
        Stage::new(FakeChat::start(Matrix), [("go", vec![shell("touch a"), say("Private.")])]);
    let direct = stage.say(Alice, &stage.chat.top(Room::Direct(Alice)), "go");
    let prompt = stage.prompt(&direct, "Approval needed");
    stage.say(Alice, &stage.chat.top(Room::Second), "to nobody");
    stage.click(Alice, &prompt, "Approve");
    stage.reply(&direct, "Private.");
    assert_eq!(stage.api().items("/v1/runs").len(), 1);
}

#[test]
fn doctor_warns_of_ids_and_senders_that_stand_for_nobody() {
    let stage = Stage::prepared(FakeChat::start(Matrix), [], |home, _| {
        edit_config(home, "matrix:@olga:x", "@olga:x");
        edit_config(home, "matrix:@omar:x", "matrix:omar:x");
        edit_config(home, "direct = { alice", "direct = { 'role:oncall' = 'team', alcie");
    });
    let report = stage.home.run(&["doctor"]).out;
    assert_has(
        &report,
        &["`@olga:x` under [people]", "`matrix:omar:x` under", "`alcie` under `direct`"],
    );
    assert_eq!(report.matches("warn").count(), 3, "{report}");
}
