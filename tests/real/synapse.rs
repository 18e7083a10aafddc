//! The chat story on a real Matrix server, with a fake model.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;

use crate::support::*;

const BOT: &str = "@bot:localhost";

struct User(Api);

fn encoded(id: &str) -> String {
    utf8_percent_encode(id, NON_ALPHANUMERIC).to_string()
}

fn server() -> String {
    std::env::var("REAL_MATRIX_URL").expect("run this through scripts/test-real")
}

impl User {
    fn log_in(name: &str) -> Self {
        let api = Api::new(&format!("{}/_matrix", server()), "");
        let identifier = json!({"type": "m.id.user", "user": name});
        let login = json!({"type": "m.login.password", "identifier": identifier, "password": format!("{name}-test-password")});
        Self(
            api.with_token(&text(
                &expect(200, api.post("/client/v3/login", login))["access_token"],
            )),
        )
    }

    fn create(&self, room: Value) -> String {
        text(&expect(200, self.0.post("/client/v3/createRoom", room))["room_id"])
    }

    fn post(&self, room: &str, path: &str, body: Value) {
        expect(200, self.0.post(&format!("/client/v3/rooms/{}/{path}", encoded(room)), body));
    }

    fn send(&self, room: &str, kind: &str, content: Value) -> String {
        let path =
            format!("/client/v3/rooms/{}/send/{kind}/{}", encoded(room), uuid::Uuid::now_v7());
        text(
            &expect(200, status_and_body(self.0.request(Method::PUT, &path).json(&content)))["event_id"],
        )
    }

    fn mention(&self, room: &str, words: &str, mut more: Value) -> String {
        (more["body"], more["m.mentions"]) =
            (json!(format!("bot: {words}")), json!({"user_ids": [BOT]}));
        more["msgtype"] = json!(more["msgtype"].as_str().unwrap_or("m.text"));
        self.send(room, "m.room.message", more)
    }

    fn react(&self, room: &str, event: &Value, key: &str) {
        let relation =
            json!({"rel_type": "m.annotation", "event_id": event["event_id"], "key": key});
        self.send(room, "m.reaction", json!({"m.relates_to": relation}));
    }

    /// Oldest first.
    fn of_bot(&self, room: &str) -> Vec<Value> {
        let page = expect(
            200,
            self.0.get(&format!("/client/v3/rooms/{}/messages?dir=f&limit=1000", encoded(room))),
        );
        page["chunk"].as_array().unwrap().iter().filter(|it| it["sender"] == BOT).cloned().collect()
    }

    #[track_caller]
    fn await_bot(&self, room: &str, words: &str) -> Value {
        until(words, || {
            self.of_bot(room).into_iter().find(|it| it["content"].to_string().contains(words))
        })
    }

    fn reactions(&self, room: &str) -> usize {
        self.of_bot(room).iter().filter(|it| related(it)["key"].is_string()).count()
    }
}

fn related(event: &Value) -> &Value {
    &event["content"]["m.relates_to"]
}

fn in_thread(root: &str) -> Value {
    json!({"m.relates_to": {"rel_type": "m.thread", "event_id": root}})
}

#[test]
fn the_whole_story() {
    let [bot, alice, bob] = ["bot", "alice", "bob"].map(User::log_in);
    let room = &alice.create(json!({"preset": "public_chat"}));
    let encryption =
        json!({"type": "m.room.encryption", "content": {"algorithm": "m.megolm.v1.aes-sha2"}});
    let sealed = &alice.create(json!({"initial_state": [encryption]}));
    bob.post(room, "join", json!({}));
    alice.post(room, "invite", json!({"user_id": BOT}));
    let long = format!("@room {} \"<end>\"", "😀\"".repeat(20_000));
    let read = Step::From(|seen| {
        call(
            "file_read",
            json!({"path": seen.place().0.rsplit_once("read it at ").unwrap().1.trim()}),
        )
    });
    let model = FakeModel::new([
        (NOTICE, vec![say("The worker has **deployed** it.")]),
        ("please deploy", vec![spawn("ship it"), say("On it.")]),
        ("ship it", vec![shell("echo x >> n.txt")]),
        ("read this", vec![read, call("attach_file", json!({"path": "n.txt"})), say(&long)]),
        ("in private", vec![say("Just us.")]),
    ]);
    let table = format!(
        "[chat.matrix]\napi_base = '{}'\nbot_token = '{}'\ndirect = {{ alice = 'personal' }}\nchannels = {{ '{room}' = 'team', '{sealed}' = 'team' }}",
        server(),
        bot.0.token
    );
    let home = Home::with(&model, &table);
    home.write(
        "layby.toml",
        home.read("layby.toml").unwrap().replace("slack:U01", "matrix:@alice:localhost"),
    );
    let service = home.serve();
    alice.post(sealed, "invite", json!({"user_id": BOT}));
    [room, sealed].iter().for_each(|room| drop(alice.await_bot(room, "join")));
    // Neither may stop what comes after it.
    let deep = (0..125).fold(json!(0), |inner, _| json!([inner]));
    let reply = json!({"m.in_reply_to": {"event_id": "$".repeat(20_000)}});
    let side = &bob.create(
        json!({"initial_state": [{"type": "m.room.name", "content": {"name": "x", "deep": deep}}]}),
    );
    bob.post(side, "invite", json!({"user_id": BOT}));
    bob.send(
        room,
        "m.room.message",
        json!({"msgtype": "m.text", "body": "x", "m.relates_to": reply}),
    );
    assert_has(
        &home.run(&["doctor"]).out,
        &[&format!("it is in {room}"), &format!("{sealed} is encrypted")],
    );

    let alert = bob.send(
        room,
        "m.room.message",
        json!({"msgtype": "m.notice", "body": "Build 41 is green."}),
    );
    alice.mention(room, "please deploy", in_thread(&alert));
    let prompt = alice.await_bot(room, "Approval needed");
    assert_eq!(related(&prompt)["event_id"], alert);
    assert_has(&model.last("please deploy").place().0, &["Build 41 is green."]);
    until_true("the reactions", || alice.reactions(room) >= 4);
    alice.await_bot(room, "waits for a person");

    // More than one sync holds, so the gap has to be filled.
    service.kill_9();
    bob.react(room, &prompt, "📌");
    (0..60).for_each(|number| {
        drop(bob.send(
            room,
            "m.room.message",
            json!({"msgtype": "m.text", "body": format!("{number}")}),
        ))
    });
    let service = home.serve();
    alice.await_bot(room, "not allowed");
    assert_eq!((home.read("workspace/n.txt"), service.items("/v1/grants").len()), (None, 0));

    ["👍", "👍\u{fe0f}"].iter().for_each(|key| alice.react(room, &prompt, key));
    alice.await_bot(room, "already approved");
    assert_eq!(related(&alice.await_bot(room, "<b>deployed</b>"))["event_id"], alert);
    assert_eq!(
        related(&alice.await_bot(room, "The call ran and succeeded."))["event_id"],
        prompt["event_id"]
    );
    alice.await_bot(room, "worker: completed");
    assert_eq!((alice.reactions(room), home.read("workspace/n.txt").unwrap()), (0, "x\n".into()));

    let service = service.crash(&home);
    let upload =
        alice.0.request(Method::POST, "/media/v3/upload").header("content-type", "text/plain");
    let url = expect(200, status_and_body(upload.body("h\u{e9}llo")))["content_uri"].clone();
    alice.mention(
        room,
        "read this",
        json!({"msgtype": "m.file", "filename": "notes.txt", "url": url}),
    );
    alice.await_bot(room, "<end>");
    assert_has(&model.last("read this").results()[0], &["h\u{e9}llo"]);
    let file = text(&alice.await_bot(room, "m.file")["content"]["url"])
        .replace("mxc://", "/client/v1/media/download/");
    assert_eq!(alice.0.request(Method::GET, &file).send().unwrap().text().unwrap(), "x\n");
    let bodies: String =
        alice.of_bot(room).iter().filter_map(|it| it["content"]["body"].as_str()).collect();
    assert_eq!((bodies.matches('😀').count(), bodies.matches("On it.").count()), (20_000, 1));

    let direct = &alice.create(json!({"is_direct": true, "invite": [BOT]}));
    alice.send(direct, "m.room.message", json!({"msgtype": "m.text", "body": "in private"}));
    alice.await_bot(direct, "Just us.");
    alice.send(
        sealed,
        "m.room.encrypted",
        json!({"algorithm": "m.megolm.v1.aes-sha2", "ciphertext": "x"}),
    );
    alice.await_bot(sealed, "this room is encrypted");
    assert_eq!(service.items("/v1/runs").len(), 5);
    assert!(!home.log().contains(&bot.0.token));
}
