//! Edits of `layby.toml` while the service runs.

use std::io::{Read, Write};

use crate::support::*;

const CAROL: &str = "\n[people.carol]\ntoken = 'carol-test-token'\n";

#[track_caller]
fn edit(home: &Home, old: &str, new: &str) {
    let config = home.read("layby.toml").unwrap();
    assert_has(&config, &[old]);
    home.write("layby.toml", config.replacen(old, new, 1));
}

fn append(home: &Home, more: &str) {
    home.write("layby.toml", home.read("layby.toml").unwrap() + more);
}

fn config_status(api: &Api) -> Value {
    expect(200, api.get("/v1/status"))["config"].clone()
}

fn is_known(service: &Api, token: &str) -> bool {
    service.with_token(token).get("/v1/status").0 == 200
}

#[test]
fn an_edit_of_people_or_models_governs_the_very_next_request() {
    let (first, second) = (FakeModel::new([("park", vec![shell("touch a")])]), FakeModel::new([]));
    let home = Home::with(&first, "");
    let service = home.serve();
    let (_, run) = service.start("park");
    let request = service.parked(&run).remove(0);
    assert!(!home.log().contains("read again"), "{}", home.log());

    for round in 0..10 {
        append(&home, CAROL);
        assert!(is_known(&service, "carol-test-token"), "round {round}");
        edit(&home, CAROL, "");
        assert!(!is_known(&service, "carol-test-token"), "round {round}");
    }
    assert_eq!(home.log().matches("layby.toml was read again, and is in force").count(), 20);

    edit(&home, &first.url(), &second.url());

    service.approve(&request);
    service.completed(&run);
    assert_eq!((first.seen("park").len(), second.seen("park").len()), (1, 1));
}

#[test]
fn a_broken_edit_changes_nothing_and_is_reported_once() {
    let model = FakeModel::new([]);
    let home = Home::with(&model, "");
    let (service, good) = (home.serve(), home.read("layby.toml").unwrap());
    let loaded_at = config_status(&service)["loaded_at"].clone();
    let script = "[providers.s]\nkind = 'script'\nfile = 'absent.toml'";
    for (broken, words) in [
        (format!("{good}{CAROL}[server]\nlisen = 1"), "unknown key `lisen`"),
        (format!("{good}{CAROL}[people.dan]\ntoken = 'env:UNSET'"), "UNSET is not set"),
        (
            format!("{good}{CAROL}[server]\nlisten = '{BOB_TOKEN}'"),
            "`[redacted]` is not an address",
        ),
        (format!("{}{CAROL}{script}", good.replace("fake/m1", "s/any")), "absent.toml"),
        (CAROL.to_owned(), "the tour does not take over"),
        (String::new(), "it is empty"),
    ] {
        for _ in 0..2 {
            home.write("layby.toml", &broken);
            assert_has(&text(&config_status(&service)["problem"]), &[words]);
        }
        assert!(is_known(&service, ALICE_TOKEN) && !is_known(&service, "carol-test-token"));
        assert_eq!(service.completed(&service.start("hi").1)["output"], "done");
        assert_eq!(home.log().matches(words).count(), 1, "{words}");
        let doctor = home.run(&["doctor"]);
        assert_has(&doctor.out, &["fail  service", "last good config", words]);
        assert_ne!(doctor.code, 0);
    }
    assert_eq!(config_status(&service.with_token(ALICE_TOKEN)), Value::Null);
    std::fs::remove_file(home.path("layby.toml")).unwrap();
    assert_has(&text(&config_status(&service)["problem"]), &["No such file"]);
    assert_eq!(config_status(&service)["loaded_at"], loaded_at);

    home.write("layby.toml", good);
    assert_eq!(config_status(&service)["problem"], Value::Null);
    assert_eq!(home.run(&["doctor"]).code, 0);
}

#[test]
fn saving_in_place_never_drops_anyone() {
    let home = Home::scripted("[[turn]]\nsteps = [{ say = 'hi' }]", "");
    let (service, config) = (home.serve(), home.read("layby.toml").unwrap());
    std::thread::scope(|scope| {
        let editor = scope.spawn(|| {
            for round in 0..30 {
                home.write("layby.toml", format!("# {round}\n{config}"));
                config_status(&service);
            }
        });
        while !editor.is_finished() {
            assert!(is_known(&service, BOB_TOKEN));
        }
    });
}

#[test]
fn a_model_takes_over_from_the_tour_and_a_new_address_waits_for_a_restart() {
    let home = Home::empty();
    let service = home.serve();
    home.write("play.toml", "[[turn]]\nsteps = [{ say = 'mine' }]");
    append(
        &home,
        "[server]\nlisten = '127.0.0.1:1'\n[providers.p]\nkind = 'script'\nfile = 'play.toml'\n[models]\nmain = 'p/any'",
    );
    assert_eq!(service.completed(&service.start("hi").1)["output"], "mine");
    assert_eq!(config_status(&service)["needs_restart"], json!(["server.listen"]));
    until_true("the warning", || home.log().contains("server.listen was edited"));
    assert_has(&home.run(&["doctor"]).out, &["warn  service", "server.listen needs a restart"]);
    edit(&home, "\nlisten = '127.0.0.1:1'", "");
    assert_eq!(config_status(&service)["needs_restart"], json!([]));
}

#[test]
fn the_files_that_the_config_names_are_followed_too() {
    let script = |words: &str| format!("[[turn]]\nsteps = [{{ say = '{words}' }}]");
    let home = Home::scripted(&script("one"), "");
    let service = home.serve();
    home.write("play.toml", script("two"));
    until_true("the new script", || service.completed(&service.start("hi").1)["output"] == "two");

    append(&home, "[people.carol]\ntoken = 'file:carol.key'");
    assert_has(&text(&config_status(&service)["problem"]), &["carol.key"]);
    for (file, token) in
        [("carol.key", "one-token"), ("carol.key", "two-token"), ("admin.token", "new")]
    {
        home.write(file, token);
        until_true(token, || is_known(&service, token));
    }
    assert!(!is_known(&service, "one-token") && !is_known(&service, &service.token));
}

#[test]
fn secrets_are_lent_and_closed_as_edited_and_old_ones_stay_redacted() {
    let lend = rule("key", "allow", "command = 'printenv'; lend.secrets = ['KEY']");
    let office = Office::prepared("[secrets]\nKEY = 'the-first-secret'", |home| {
        home.team_policy(&format!("file_read = 'allow'\nshell = 'allow'{lend}"))
    });
    let read = |path: &str| office.goes(call("file_read", json!({"path": path})));
    office.home.write("workspace/notes", "the-first-secret the-second-secret the-third-secret");
    office.home.write("workspace/key", "the-third-secret");
    assert_has(&read("notes"), &["[redacted] the-second-secret the-third-secret"]);

    edit(&office.home, "the-first-secret", "the-second-secret");
    assert_eq!(office.goes(shell("printenv KEY")), "[redacted]\n");
    edit(&office.home, "the-second-secret", "file:workspace/key");
    assert_has(&read("notes"), &["[redacted] [redacted] [redacted]"]);
    assert_has(&read("key"), &["closed to tools"]);
    edit(&office.home, "KEY = 'file:workspace/key'", "");
    assert_has(&office.goes(shell("printenv KEY")), &["not under [secrets]"]);
}

#[test]
fn whoever_loses_a_token_or_a_role_loses_what_they_have_open() {
    let busy = Gate::default();
    let model = FakeModel::new([("slow", vec![busy.then(say("private"))])]);
    let home = Home::with(&model, &format!("{CAROL}roles = ['auditor']"));
    let service = home.serve();
    let (alice, carol) = (service.with_token(ALICE_TOKEN), service.with_token("carol-test-token"));
    let (session, run) = alice.start("slow");
    let [mut hers, mut auditors, mut admins] =
        [&alice, &carol, &service].map(|api| api.events(&session, ""));
    assert!(hers.next().is_some() && auditors.next().is_some());

    // Each is sent whole but for the last of its body, if it has one.
    let begin = |request: String| {
        let mut stream = std::net::TcpStream::connect(&service.url["http://".len()..]).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream
    };
    let head = format!("HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {ALICE_TOKEN}\r\n");
    let poll = begin(format!("GET /v1/runs/{run}?wait=10m {head}\r\n"));
    let mut post = begin(format!("POST /v1/runs/{run}/cancel {head}content-length: 2\r\n\r\n{{"));
    alice.run(&run);

    edit(&home, "roles = ['auditor']", "");
    edit(&home, &format!("token = '{ALICE_TOKEN}'"), "");
    post.write_all(b"}").unwrap();
    for mut stream in [post, poll] {
        let mut status = [0; 12];
        stream.read_exact(&mut status).unwrap();
        assert_eq!(String::from_utf8_lossy(&status), "HTTP/1.1 401");
    }
    assert_eq!((hers.next(), auditors.next()), (None, None));
    busy.open();
    assert!(admins.any(|(_, event)| event["output"] == "private"));
}

#[test]
fn roles_count_for_a_request_that_is_open_already() {
    let approvers = rule("r", "ask", "command = 'touch'; approvers = 'role:oncall'");
    let office = Office::open(&format!("shell = 'ask'{approvers}"));
    let request = office.asks(shell("touch x"));
    expect(403, office.answer("bob", &request, json!("once")));
    edit(&office.home, "roles = ['oncall']", "");
    edit(&office.home, "[people.bob]", "[people.bob]\nroles = ['oncall']");
    expect(403, office.answer("olga", &request, json!("once")));
    expect(200, office.answer("bob", &request, json!("once")));
    office.result(&text(&request["run"]));
    assert!(office.exists("x"));
}

#[test]
fn limits_and_retention_follow() {
    let busy = Gate::default();
    let model = FakeModel::new([
        (NOTICE, vec![]),
        ("delegate", vec![batch(vec![spawn("job"); 3])]),
        ("job", vec![busy.then(say("ok"))]),
        ("sleep", vec![shell("sleep 600")]),
    ]);
    let home = Home::with(&model, "[subagents]\nmax_concurrent = 1");
    home.team_policy("shell = 'allow'\nspawn_agent = 'allow'");
    let service = home.serve();
    let (session, turn) = service.start("delegate");
    service.completed(&turn);
    model.await_requests("job", 1);
    assert_eq!(model.seen("job").len(), 1);
    // No request follows, so the service finds this edit by itself.
    edit(&home, "max_concurrent = 1", "max_concurrent = 3\n[server]\nmax_active_runs = 3");
    model.await_requests("job", 3);
    expect(503, service.post(&format!("/v1/sessions/{session}/messages"), json!({"text": "hi"})));

    edit(&home, "max_active_runs = 3", "[tools]\nshell_timeout = '100ms'");
    service.completed(&service.start("sleep").1);
    assert_has(&model.last("sleep").results()[0], &["100ms"]);

    busy.open();
    service.all_ended(&session, 7);
    append(&home, "[retention]\nsessions = '100ms'");
    until_true("everything to go", || service.items("/v1/runs").is_empty());
}

#[test]
fn slack_and_its_channels_follow_and_a_post_that_waited_goes_out() {
    let (busy, slack) = (Gate::default(), FakeSlack::start());
    let model = FakeModel::new([("hello", vec![busy.then(say("at last"))])]);
    let home = Home::with(&model, "");
    let service = home.serve();
    append(&home, &slack.config().replace("C01", "C09"));
    service.slack_event(&slack_message("U01", "1.1", "<@UBOT> hello"));
    assert!(service.items("/v1/runs").is_empty());
    edit(&home, "C09", "C01");
    service.slack_event(&slack_message("U01", "1.2", "<@UBOT> hello"));

    edit(&home, &slack.config(), "");
    busy.open();
    until_true("the post to wait", || home.log().contains("a post waits for [chat.slack]"));
    append(&home, &slack.config());
    // Far sooner than it would try again by itself.
    until_within(PATIENCE / 2, "the post", || slack.with_words("at last").pop());
}
