use super::*;

pub fn long_and_awkward_text_fits_and_notifies_nobody(chat: FakeChat) {
    let user = chat.protocol.user(Olga);
    let pings = format!(
        "@everyone @here @channel @all @room @olga_m <!here> <@{user}> <a href=\"tg://user?id={user}\">x</a>"
    );
    let command = format!("touch '``` {pings} \u{202e}{}END'", "<&".repeat(2500));
    let code = format!("```sh\n{}```", "echo 1234\n".repeat(150));
    let reply =
        format!("**Approval needed**\n\n{pings}\n\n{}\n\n{code}\n\nThe end.", "😀".repeat(5000));
    let novel = "All work and no play. ".repeat(20_000);
    let gated = call("shell", json!({"command": command, "_rationale": pings.repeat(20)}));
    let stage = Stage::new(chat, [("go", vec![gated, say(&reply)]), ("novel", vec![say(&novel)])]);
    let thread = stage.ask("go");
    let prompt = stage.prompt(&thread, "Approval needed");
    assert_has(&prompt.text, &["\\u{202e}<&<&"]);
    if !prompt.text.contains("END'") {
        assert_has(&prompt.text, &["The call is cut here."]);
        let (_, whole) =
            stage.chat.await_post("the whole call", |it| it.file.is_some()).file.unwrap();
        assert_has(&whole, &[&("<&".repeat(2500) + "END'")]);
    }

    stage.click(Alice, &prompt, "Approve");
    stage.redrawn(&prompt, "Approved by alice");
    stage.reply(&thread, "The end.");
    let posts = stage.chat.posts();
    assert_eq!(posts.iter().map(|it| it.text.matches('😀').count()).sum::<usize>(), 5000);
    assert_eq!(stage.reply(&thread, "echo 1234").text.matches("echo 1234").count(), 150);
    assert_has(&stage.reply(&thread, "Approval needed").text, &["[quoted] "]);
    let alice = stage.chat.protocol.user(Alice);
    assert_eq!(posts.iter().flat_map(|it| &it.notified).find(|it| **it != alice), None);

    let thread = stage.ask("novel");
    let file =
        stage.chat.await_post("the whole reply", |it| it.place == thread && it.file.is_some()).file;
    assert!(file.is_some_and(|(name, text)| name == "reply.md" && text.trim() == novel.trim()));
    stage.reply(&thread, "too long for a chat");
}

pub fn posts_keep_their_order_through_an_outage_a_kill_and_a_rate_limit(chat: FakeChat) {
    let gate = Gate::default();
    let first = Step::Say("first reply".into());
    let mut stage =
        Stage::new(chat, [("one", vec![gate.then(first)]), ("two", vec![shell("touch a")])]);
    let thread = stage.ask("one");
    stage.model.last("one");
    stage.mention(Alice, &thread, "two");
    until_true("two turns", || stage.api().items("/v1/runs").len() == 2);
    stage.chat.workspace().down = true;
    let before = stage.chat.workspace().requests;
    gate.open();
    until_true("a park and a retry", || {
        stage.open_requests() == 1 && stage.chat.workspace().requests >= before + 2
    });

    stage.kill();
    stage.chat.workspace().mishaps = [Mishap::RateLimit, Mishap::LostReply].into();
    stage.chat.workspace().down = false;
    stage.start();
    let prompt = stage.prompt(&thread, "Approval needed");
    // Telegram has no idempotency key, and no way to look for a post.
    let copies = if stage.chat.protocol.name() == "telegram" { 2 } else { 1 };
    let texts: Vec<_> = stage.chat.posts().into_iter().map(|post| post.text).collect();
    assert_eq!(texts, [vec!["first reply"; copies], vec![&prompt.text]].concat());
    assert!(stage.chat.workspace().mishaps.is_empty());
}

pub fn a_closed_channel_is_reported_and_blocks_no_other(chat: FakeChat) {
    let stage = Stage::prepared(chat, [("go", vec![shell("touch a")])], |home, chat| {
        let second = format!("{}:{}", chat.protocol.name(), chat.protocol.channel(Room::Second));
        home.team_policy(&format!(
            "shell = 'ask'{}",
            rule("copy", "ask", &format!("tool = 'shell'; post_to = '{second}'"))
        ));
    });
    let (name, second) = (stage.chat.protocol.name(), stage.chat.protocol.channel(Room::Second));
    let findings = || -> Vec<Value> {
        let report: Value =
            serde_json::from_str(&stage.home.run(&["doctor", "--json"]).out).unwrap();
        report["items"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["check"] == name)
            .cloned()
            .collect()
    };
    let [healthy] = findings().try_into().unwrap();
    assert_eq!(healthy["status"], "ok", "{healthy}");

    stage.chat.workspace().closed.push(second.clone());
    let thread = stage.ask("go");
    let prompt = stage.prompt(&thread, "Approval needed");
    let session = text(&stage.api().items("/v1/runs")[0]["session"]);
    stage.api().events(&session, "").find(|(_, event)| event["type"] == "post.failed").unwrap();
    assert!(stage.api().get("/v1/status").1["troubles"][format!("{name}:{second}")].is_string());
    assert!(
        findings().iter().any(|it| it["status"] == "fail" && text(&it["detail"]).contains(&second))
    );
    stage.click(Alice, &prompt, "Approve");
    stage.reply(&thread, "done");

    stage.service.unwrap().terminate();
    edit_config(&stage.home, "test-token'\n", "stale-token'\n");
    let report = stage.home.run(&["doctor"]);
    assert_eq!(report.code, 1);
    assert_has(&report.out, &["bot_token"]);
    assert!(!(report.out + &stage.home.log()).contains("-token"));
}
