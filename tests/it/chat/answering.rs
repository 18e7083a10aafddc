use super::*;

pub fn a_child_parks_through_a_kill_and_only_the_right_click_counts_once(chat: FakeChat) {
    let mut stage = Stage::new(
        chat,
        [
            (NOTICE, vec![say("The worker has deployed it.")]),
            ("please deploy", vec![spawn("ship it"), say("On it.")]),
            ("ship it", vec![shell("echo x >> n.txt")]),
        ],
    );
    // Asked in a reply, everything still goes to the thread's root.
    let thread = stage.say(Olga, &stage.chat.top(Room::Team), "morning");
    stage.mention(Alice, &thread, "please deploy");
    let prompt = stage.prompt(&thread, "Approval needed");
    assert_has(&prompt.text, &["worker", "shell", "echo x >> n.txt"]);
    assert!(prompt.notified.contains(&stage.chat.protocol.user(Alice)));
    stage.reply(&thread, "On it.");
    let status = stage.reply(&thread, "worker: waits for a person");

    stage.kill();
    stage.start();
    stage.click(Stranger, &prompt, "Always");
    assert_has(&stage.chat.await_told(Stranger, "not allowed"), &["alice"]);
    assert_eq!((stage.open_requests(), stage.api().items("/v1/grants").len()), (1, 0));
    assert_eq!(stage.prompt(&thread, "Approval needed").raw, prompt.raw);
    stage.reply(&stage.ask("something else"), "done");
    assert_eq!(stage.home.read("workspace/n.txt"), None);

    std::thread::scope(|clicks| {
        (0..2).for_each(|_| drop(clicks.spawn(|| stage.click(Alice, &prompt, "Approve"))))
    });
    stage.chat.await_told(Alice, "Recorded: you approved it");
    stage.chat.await_told(Alice, "already approved by alice");
    stage.reply(&thread, "The worker has deployed it.");
    assert_has(&stage.redrawn(&prompt, "The call ran and succeeded.").text, &["Approved by alice"]);
    stage.redrawn(&status, "worker: completed");
    assert_eq!(stage.home.read("workspace/n.txt").unwrap(), "x\n");
    assert_eq!(
        (stage.model.seen(NOTICE).len(), stage.api().audit("approval_answered").len()),
        (1, 1)
    );
    assert_eq!(stage.chat.posts_with("Children").len(), 1);
}

pub fn a_quorum_is_counted_aloud_and_every_copy_is_redrawn(chat: FakeChat) {
    let stage = Stage::prepared(chat, [("go", vec![shell("touch a")])], |home, chat| {
        let second = format!("{}:{}", chat.protocol.name(), chat.protocol.channel(Room::Second));
        let terms = format!(
            "tool = 'shell'; approvers = ['role:oncall']; quorum = 2; post_to = '{second}'"
        );
        home.team_policy(&format!("shell = 'ask'{}", rule("two", "ask", &terms)));
    });
    let places = [stage.ask("go"), stage.chat.top(Room::Second)];
    let [own, copy] = places.each_ref().map(|place| stage.prompt(place, "Approval needed"));
    stage.click(Olga, &copy, "Approve");
    stage.chat.await_told(Olga, "Recorded: 1 of 2");
    let [own_now, copy_now] =
        places.each_ref().map(|place| stage.prompt(place, "Already approved by olga"));
    assert_eq!([&own_now.id, &copy_now.id], [&own.id, &copy.id]);
    stage.click(Olga, &own, "Approve");
    stage.chat.await_told(Olga, "approved this request already");
    assert_eq!(stage.home.read("workspace/a"), None);

    stage.click(Omar, &own, "Approve");
    for prompt in [&own, &copy] {
        stage.redrawn(prompt, "Approved by omar");
    }
    stage.reply(&places[0], "done");
    assert!(stage.home.path("workspace/a").exists());
}

pub fn late_and_typed_answers_and_questions_get_true_replies(chat: FakeChat) {
    let question =
        || vec![call("ask_user", json!({"question": "Which?", "options": ["red", "blue"]}))];
    let turns = [
        ("first", vec![shell("touch a")]),
        ("second", vec![shell("mkdir b")]),
        ("third", question()),
        ("fourth", question()),
    ];
    let stage = Stage::prepared(chat, turns, |home, _| {
        let brief = rule("brief", "ask", "tool = 'shell'; command = ['touch']; expires = '2s'");
        home.team_policy(&format!("shell = 'ask'\nask_user = 'allow'{brief}"));
    });
    let thread = stage.ask("first");
    let first = stage.reply(&thread, "touch a");
    stage.redrawn(&first, "Expired");
    stage.reply(&thread, "done");
    stage.say(Alice, &thread, "second");
    let second = stage.prompt(&thread, "mkdir b");
    stage.mention(Alice, &thread, &format!("`approve {}`", first.request()));
    stage.chat.await_told(Alice, "already expired");
    stage.mention(Alice, &thread, &format!("approve {} thanks", second.request()));
    stage.reply(&thread, "Usage:");
    stage.mention(Alice, &thread, &format!("answer {} yes", second.request()));
    stage.chat.await_told(Alice, "no answer to this request");
    assert_eq!(stage.open_requests(), 1);

    // From outside its thread, and with no mention.
    stage.say(
        Alice,
        &stage.chat.top(Room::Team),
        &format!("/deny {} not <today>", second.request()),
    );
    stage.chat.await_told(Alice, "Recorded: you denied it");
    assert_has(&stage.redrawn(&second, "Denied by alice").text, &["Note: not <today>"]);
    until_true("the note", || {
        stage.model.last("second").results().concat().contains("not <today>")
    });
    assert!(!stage.home.path("workspace/a").exists() && !stage.home.path("workspace/b").exists());

    let thread = stage.ask("third");
    let question = stage.prompt(&thread, "Which?");
    stage.mention(Alice, &thread, "approvals");
    stage.reply(&thread, "#1");
    stage.click(Alice, &question, "2. blue");
    assert_has(&stage.redrawn(&question, "Answered by alice").text, &["Answer: blue"]);
    stage.reply(&thread, "done");
    assert_has(&stage.model.last("third").results()[0], &["blue"]);

    let thread = stage.ask("fourth");
    let question = stage.prompt(&thread, "Which?");
    stage.ask(&format!("answer {} sea green", question.request()));
    stage.redrawn(&question, "Answer: sea green");
}
