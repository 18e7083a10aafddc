//! The web console, over plain HTTP. `tests/real/browser.rs` has its script.

use std::io::{BufRead, BufReader};

use reqwest::Method;

use crate::support::*;

#[test]
fn every_page_keeps_hostile_text_as_text_changes_nothing_and_needs_a_sign_in() {
    let (office, paths) = furnished(HOSTILE);
    let (admin, nobody) = (Tab::of(office.admin(), "admin"), Tab::new(&office.admin().url));
    let (head, mut escaped) = (office.admin().get("/v1/audit/heads"), 0);
    for path in &paths {
        let response = admin.request(Method::GET, path).send().unwrap();
        let policy = response.headers()["content-security-policy"].to_str().unwrap();
        assert_has(policy, &["default-src 'none'", "script-src 'self';", "frame-ancestors 'none'"]);
        let page = admin.page(path);
        assert!(!["<script>", "<img src=//"].iter().any(|it| page.contains(it)), "{path}: {page}");
        // A field holds what its own visitor has typed.
        assert!(!page.contains('\u{202e}') || page.contains("filters"), "{path}: {page}");
        escaped += usize::from(page.contains("&lt;script&gt;"));
        assert_eq!(nobody.get(path).0, 303, "{path}");
    }
    assert!(escaped >= 15, "only {escaped} pages had the text");
    assert_eq!(office.admin().get("/v1/audit/heads"), head);

    let page = |start: &str, number| {
        admin.page(paths.iter().filter(|it| it.starts_with(start)).nth(number).unwrap())
    };
    assert_has(
        &admin.page("/"),
        &["1 of 2", "olga", r#"class="added">+replicas: 4"#, "Which region"],
    );
    assert_has(&page("/runs/", 1), &["A call of this run is uncertain", "restart at"]);
    assert_has(&page("/policies/versions", 0), &["widens", "in force"]);
    assert_has(&page("/policies/try", 0), &["production", "2 of"]);
    assert_has(&page("/audit/verify", 0), &["banner good"]);
    assert_has(&page("/jobs/reminders", 0), &["03:00", "layby grants add --refused"]);
    assert_has(&page("/agents", 0), &["release-notes", "broken.md"]);
    let artifact = found(&page("/runs/", 0), r#"href="([^"]*artifact\?[^"]*)""#);
    let response = admin.request(Method::GET, &artifact).send().unwrap();
    assert_has(response.headers()["content-disposition"].to_str().unwrap(), &["attachment"]);
    assert_eq!(response.text().unwrap(), "<b>Found</b>");
    assert_eq!(admin.get(&(found(&artifact, "(.*=)") + "../task.md")).0, 404);
    let exported = status_and_text(
        office.admin().request(Method::GET, "/v1/audit?format=jsonl&kind=approval_answered"),
    );
    assert_eq!(admin.get("/audit/export?kind=approval_answered&tool="), exported);

    // Bob has no part in any of it.
    let bob = Tab::of(office.admin(), "bob");
    for path in &paths {
        let (status, page) = bob.get(path);
        let is_a_list = ["/", "/conversations", "/runs", "/grants", "/jobs", "/agents", "/spend"]
            .contains(&path.split('?').next().unwrap());
        assert!(
            if is_a_list { status == 200 } else { [403, 404].contains(&status) },
            "{path}: {status}"
        );
        assert!(
            !["alice", "kubectl", "broken.md"].iter().any(|it| page.contains(it)),
            "{path}: {page}"
        );
    }
    assert_eq!([bob.get(&artifact).0, bob.get("/audit/export").0], [404, 403]);
}

#[test]
fn a_link_works_once_and_a_sign_in_outlasts_a_restart_but_not_a_sign_out_or_a_new_token() {
    let mut office = Office::open("");
    let link = office.home.run(&["login", "--person", "Alice"]).out;
    let (blank, path) = (Tab::new(&office.admin().url), found(&link, "(/login.*)"));
    let shown = blank.request(Method::GET, &path).send().unwrap();
    assert_eq!(shown.headers()["referrer-policy"], "origin");
    (0..2).for_each(|_| assert_has(&blank.page(&path), &["Sign in as <bdi>alice"]));
    let alice = blank.clone().signed_in(&link);
    assert_has(&blank.page(&path), &["has been used"]);
    assert_eq!(
        status_and_text(blank.form("/sign-in", &[("code", &found(&link, "code=(\\w+)"))])).0,
        403
    );
    assert_has(&office.home.run(&["login", "--person", "alcie"]).err, &["Did you mean `alice`"]);
    expect(403, office.alice().post("/v1/logins", json!({})));
    assert!(!office.home.log().contains("code="));

    let (bob, olga) = (Tab::of(office.admin(), "bob"), Tab::of(office.admin(), "olga"));
    office.crash();
    let [alice, bob, olga] = [alice, bob, olga].map(|mut tab| {
        tab.url = office.admin().url.clone();
        assert_eq!(tab.get("/").0, 200);
        tab
    });
    let with_cookie = alice.request(Method::GET, "/v1/runs");
    assert_eq!(status_and_text(with_cookie).0, 401, "a cookie is no token");
    let mut forged = alice.clone();
    forged.cookie = forged.cookie.replacen("WyJhbGljZSIs", "WyJhZG1pbiIs", 1);
    assert!(forged.cookie != alice.cookie && forged.get("/").0 == 303);
    assert_eq!((alice.post("/sign-out", &[]).0, alice.get("/").0), (303, 303));
    office.home.write(
        "layby.toml",
        office.home.read("layby.toml").unwrap().replace(BOB_TOKEN, "bobs-next-token"),
    );
    assert_eq!((bob.get("/").0, olga.get("/").0), (303, 200));
}

#[test]
fn a_forged_post_and_a_strange_host_are_refused() {
    let office = Office::prepared("[server]\npublic_url = 'https://Layby.example.org/'", |home| {
        home.team_policy("shell = 'ask'")
    });
    let (request, alice) = (office.asks(shell("touch a")), Tab::of(office.admin(), "alice"));
    let id = text(&request["id"]);
    let answer = |proof: &str| {
        alice.form("/requests/answer", &[("id", &id), ("choice", "once"), ("proof", proof)])
    };
    for forged in [
        answer(""),
        answer(&Tab::of(office.admin(), "bob").proof()),
        answer(&alice.proof()).header("origin", "https://other.example"),
        answer(&alice.proof()).header("sec-fetch-site", "same-site"),
    ] {
        assert_eq!(status_and_text(forged).0, 403);
    }
    assert_eq!(office.approval(&id)["state"], "open");
    for (host, status) in [
        ("other.example", 421),
        ("localhost.other.example", 421),
        ("layby.example.org", 200),
        ("[::1]:80", 200),
    ] {
        for path in ["/", "/login"] {
            assert_eq!(
                status_and_text(alice.request(Method::GET, path).header("host", host)).0,
                status,
                "{host}"
            );
        }
    }
}

#[test]
fn the_inbox_answers_as_the_api_does() {
    let office = Office::open("shell = 'ask'");
    let requests = ["touch a", "touch b", "touch c", "mkdir d"].map(|it| office.asks(shell(it)));
    let [a, b, c, d] = requests.each_ref().map(|it| text(&it["id"]));
    let [alice, bob, audrey, admin] =
        ["alice", "bob", "audrey", "admin"].map(|it| Tab::of(office.admin(), it));
    let inbox = alice.page("/");
    assert!(inbox.find(&a).unwrap() < inbox.find(&d).unwrap());
    assert!(!audrey.page("/").contains(&a) && !admin.page("/").contains("Approve once"));
    for other in [&bob, &audrey, &admin] {
        assert_eq!(other.post("/requests/answer", &[("id", &a), ("choice", "once")]).0, 403);
    }
    assert_eq!(
        alice.post("/requests/answer", &[("id", &a), ("choice", "deny"), ("note", "use b")]).0,
        303
    );
    assert_has(&office.result(&text(&requests[0]["run"])), &["use b"]);
    let picked =
        alice.post("/requests/answer", &[("id", &a), ("id", &b), ("id", &c), ("choice", "once")]);
    assert_has(&picked.1, &["2 of 3 answers were taken"]);
    assert_eq!(
        alice.post("/requests/answer", &[("id", &d), ("choice", "always directory")]).0,
        303
    );
    until_true("the calls", || ["b", "c", "d"].iter().all(|it| office.exists(it)));
    assert!(!office.exists("a") && alice.page("/").contains("Nothing waits for you"));

    let revoke = found(&alice.page("/grants"), r#"action="(/grants/[^"]+)""#);
    assert_eq!([&bob, &audrey, &alice].map(|it| it.post(&revoke, &[]).0), [404, 403, 303]);
    let replay = admin.post(
        "/policies/replay",
        &[("audience", "team"), ("text", "\u{feff}[tools]\r\nshell = 'deny'")],
    );
    assert_has(&replay.1, &["4 of 4 calls would be decided differently", "narrows"]);
    assert_has(
        &admin.post("/policies/replay", &[("text", "[tools")]).1,
        &["line 1", "[tools</textarea>"],
    );

    let long = office.asks(shell(&format!("echo {} last", "x".repeat(20_000))));
    assert!(!alice.page("/").contains("Approve once"));
    assert_has(
        &alice.page(&format!("/requests/{}", text(&long["id"]))),
        &["x last", "Approve once"],
    );
    let run = text(&long["run"]);
    assert_eq!([&bob, &alice].map(|it| it.post(&format!("/runs/{run}/cancel"), &[]).0), [404, 303]);
    office.admin().failed(&run, "cancelled");
}

#[test]
fn a_reply_is_shown_while_it_is_written_without_any_part_of_a_secret() {
    let start = chunk(json!({"content": format!("It is {ALICE_TOKEN} or alice-t")}), None);
    let model = FakeModel::new([("hello", vec![Step::Stall(start)])]);
    let home = Home::with(&model, "");
    let service = home.serve();
    let (session, admin) = (service.session("team"), Tab::of(&service, "admin"));
    let streams = [
        service.request(Method::GET, &format!("/v1/sessions/{session}/events?drafts=true")),
        admin.request(Method::GET, &format!("/live?session={session}")),
    ];
    let streams = streams.map(|it| BufReader::new(it.send().unwrap()).lines());
    assert_eq!(
        admin.post("/conversations/say", &[("session", &session), ("text", "hello")]).0,
        303
    );
    for mut lines in streams {
        let draft = lines.find(|line| line.as_ref().unwrap().contains(r#""type":"draft""#));
        assert_has(&draft.unwrap().unwrap(), &[r#""text":"It is [redacted] or ""#]);
    }
    assert_has(&admin.page(&format!("/conversations/{session}")), &["It is [redacted] or <"]);
    assert_eq!(Tab::of(&service, "bob").get(&format!("/live?session={session}")).0, 404);
}

#[test]
fn a_child_is_resumed_from_its_page_and_runs_come_in_pages() {
    let model = FakeModel::new([(NOTICE, vec![]), ("hand over", vec![spawn("count")])]);
    let home = Home::with(&model, "");
    let service = home.serve();
    let ((session, first), admin) = (service.start("hand over"), Tab::of(&service, "admin"));
    let child = service.children(&session, 1).remove(0);
    service.all_ended(&session, 3);
    assert_eq!(admin.post(&format!("/runs/{child}/steer"), &[("text", "count again")]).0, 303);
    assert_eq!(service.ended(&service.children(&session, 2)[1])["resumes"], child);

    (0..50).for_each(|number| drop(service.start(&format!("number {number}"))));
    let newest = admin.page("/runs");
    assert!(
        newest.find("number 49").unwrap() < newest.find("number 48").unwrap()
            && !newest.contains(&first)
    );
    assert_has(&admin.page(&found(&newest, r#"rel="next" href="([^"]+)""#)), &[&first]);
}

#[test]
fn chat_gives_a_link_only_in_a_direct_message_and_a_cut_prompt_links_to_its_page() {
    let office = Office::prepared("[server]\npublic_url = 'https://layby.example.org'", |home| {
        home.team_policy("shell = 'ask'")
    });
    let mut message = slack_message("U01", "2.1", "<@UBOT> login");
    message["event"].as_object_mut().unwrap().remove("thread_ts");
    office.admin().slack_event(&message);
    office.slack.await_whisper("U01", "in a direct message");
    (message["event"]["ts"], message["event"]["text"]) = ("2.2".into(), "Login".into());
    (message["event"]["channel"], message["event"]["channel_type"]) =
        (direct("U01").into(), "im".into());
    office.admin().slack_event(&message);
    let link = office.slack.await_whisper("U01", "https://layby.example.org/login?code=");
    assert_has(&Tab::new(&office.admin().url).signed_in(&link).page("/"), &["alice"]);

    let prompt = office.asks_in_slack(shell(&format!("echo {}", "x".repeat(9000))));
    assert_has(&shown(&prompt), &["https://layby.example.org/requests/"]);
}

#[test]
fn without_a_token_a_visitor_talks_only_with_the_audience_that_their_chat_gives_them() {
    let office = Office::open("");
    let config = office.home.read("layby.toml").unwrap();
    let direct = found(&config, r"(?m)^(direct = \{)");
    office.home.write("layby.toml", config.replace(&direct, "direct = { U07 = 'team',"));
    let [guest, stranger] = ["slack:U07", "slack:U08"].map(|it| Tab::of(office.admin(), it));
    let begin = |tab: &Tab, audience| {
        tab.post("/conversations/say", &[("audience", audience), ("text", "hi")]).0
    };
    assert_eq!(["personal", "team", "public"].map(|it| begin(&guest, it)), [403, 303, 303]);
    assert_eq!(begin(&stranger, "public"), 403);
    assert!(!stranger.page("/conversations").contains("<textarea"));
    let list = guest.page("/conversations");
    assert!(!list.contains(">personal</option>") && list.contains(">team</option>"));

    office.home.write("layby.toml", config);
    let session = found(&list, r#"href="/conversations/([^"]+)""#);
    assert_eq!(guest.post("/conversations/say", &[("session", &session), ("text", "more")]).0, 403);
}

#[test]
fn the_audits_key_alone_makes_no_link_that_signs_in() {
    let (ours, theirs) = (Home::empty(), Home::empty());
    let service = ours.serve();
    std::fs::copy(ours.path("audit.key"), theirs.path("audit.key")).unwrap();
    let _other = theirs.serve();
    let page =
        |home: &Home| Tab::new(&service.url).get(&found(&home.run(&["login"]).out, "(/login.*)")).1;
    assert_eq!([&ours, &theirs].map(|home| page(home).contains("has been used")), [false, true]);
}
