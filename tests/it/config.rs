use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[test]
fn serve_creates_what_is_missing_and_overwrites_nothing() {
    let home = Home::empty();
    home.team_policy("# mine");
    let first = home.serve();
    assert_eq!(home.path("admin.token").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    for agent in ["research-assistant", "code-analyst", "summarizer"] {
        assert_has(
            &home.read(&format!("agents/{agent}.md")).unwrap(),
            &[&format!("name: {agent}")],
        );
    }
    std::fs::remove_file(home.path("agents/summarizer.md")).unwrap();
    std::fs::remove_file(home.path("policies/public.toml")).unwrap();
    let token = first.token.clone();

    assert_eq!(first.crash(&home).token, token);
    assert_eq!(
        (home.read("agents/summarizer.md"), home.read("policies/team.toml").unwrap().as_str()),
        (None, "[tools]\n# mine\n")
    );
    assert!(home.read("policies/public.toml").is_some());
}

#[test]
fn a_bad_file_is_refused_with_its_place_and_cause_and_without_its_secrets() {
    for (file, content, words) in [
        ("layby.toml", "[server]\n\nlisen = 'x'", "line 3: unknown key `lisen`"),
        ("layby.toml", "[people.a]\ntoken = hunter2-secret", "line 2"),
        ("layby.toml", "[server]\nshutdown_grace = 'soon'", "`soon` is not a duration"),
        ("layby.toml", "[server]\n[SERVER]", "twice"),
        ("layby.toml", "[secrets]\nmy-key = 'hunter2-secret'", "secrets.my-key: the name must"),
        ("layby.toml", "[secrets]\nPATH = 'hunter2-secret'", "steers commands"),
        ("layby.toml", "[secrets]\nLD_PRELOAD = 'hunter2-secret'", "steers commands"),
        ("layby.toml", "[models]\nmain = 'nope/m'", "there is no [providers.nope]"),
        ("layby.toml", "[providers.p]\nkind = 'openai'", "no `main"),
        (
            "layby.toml",
            "[people.a]\ntoken = 'env:UNSET'",
            "people.a.token: the environment variable UNSET is not set",
        ),
        (
            "layby.toml",
            "[people.a]\nids = ['slack:U1']\n[people.b]\nids = ['Slack:U1']",
            "listed twice",
        ),
        (
            "layby.toml",
            "[people.a]\ntoken = 'hunter2-secret'\n[people.b]\ntoken = 'hunter2-secret'",
            "someone else's token",
        ),
        (
            "layby.toml",
            "[chat.slack]\nbot_token = 'a'\nsigning_secret = ''",
            "signing_secret is empty",
        ),
        (
            "policies/team.toml",
            "[tools]\nshell = 'maybe'",
            "line 2: `maybe` is not one of: allow, ask, deny",
        ),
        ("admin.token", "\n", "empty"),
    ] {
        let home = Home::empty();
        home.write(file, content);
        let refused = home.run(&["serve", "--listen", "127.0.0.1:0"]);
        assert_has(&refused.err, &[file, words]);
        assert!(refused.code == 2 && !refused.err.contains("hunter2"), "{}", refused.err);
    }
}

#[test]
fn files_read_alike_however_an_editor_saved_them() {
    let savers: [fn(&str) -> Vec<u8>; 2] = [
        |text| format!("\u{feff}\r\n{}", text.replace('\n', "\r\n\r\n")).into_bytes(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for save in savers {
        let model = FakeModel::new([]);
        let home = Home::empty();
        let config = format!(
            "[Providers.Fake]\nKIND = 'OpenAI'\nBase_URL = '{}/'\napi_key = 'file:key'\n[MODELS]\nMain = 'fake/m1'\n",
            model.url()
        );
        home.write("layby.toml", save(&config));
        home.write("key", save(&format!("{}\n", FakeModel::KEY)));
        home.write("policies/team.toml", save("[Tools]\nShell = 'Ask'\nspawn_agent = 'ALLOW'\n"));
        home.write(
            "agents/sub/Odd.MD",
            save("---\nName: odd\nDescription: Use when: it is odd\n---\nBe odd."),
        );
        let service = home.serve();
        service.completed(&service.start("hi").1);
        assert_eq!(model.last("hi").tools(), ["shell", "spawn_agent"]);
        assert_has(&model.last("hi").system(), &["- odd: Use when: it is odd"]);
    }
}

#[test]
fn edits_to_agents_count_from_the_next_turn_and_a_broken_file_spoils_nothing() {
    let model = FakeModel::new([]);
    let home = Home::with(&model, "");
    let service = home.serve();
    home.write("agents/new.md", "---\nname: newcomer\ndescription: Fresh.\n---\nHello.");
    home.write("agents/broken.md", "---\nname: broken\n");
    home.write("policies/team.toml", "[tools");
    service.completed(&service.start("hi").1);
    assert_has(&model.last("hi").system(), &["newcomer: Fresh.", "worker"]);
    assert_eq!(model.last("hi").tools().len(), 20);
    assert_has(
        &home.log(),
        &["broken.md: its front matter has no closing", "team.toml: line 1", "last good policy"],
    );
}
