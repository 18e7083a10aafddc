//! Rules, as the running service applies them. `tests/inside/rules.rs` has the fine points of matching.

use std::os::unix::fs::symlink;

use crate::support::*;

fn read(path: &str) -> Step {
    call("file_read", json!({"path": path}))
}

#[test]
fn every_program_of_a_line_needs_cover_and_no_part_runs_first() {
    let rules = rule("git", "allow", "command = ['git', 'cd', 'mkdir']")
        + &rule("no-rm", "deny", "command = 'rm'");
    let office = Office::open(&format!("shell = 'ask'{rules}"));
    for line in ["mkdir first && touch x", "mkdir first $(touch x)"] {
        assert_eq!(office.asks(shell(line))["rules"], json!(["tools.shell"]));
    }
    for line in ["(rm x)", "mkdir first; rm x", "mkdir first | /bin/rm x"] {
        assert_has(&office.goes(shell(line)), &["denied", "no-rm"]);
    }
    assert!(!office.exists("first") && !office.exists("x"));
    office.goes(shell("mkdir sub && cd sub && git init -q . && git log --grep 'a && b'"));
    assert!(office.exists("sub/.git"));
}

#[test]
fn some_things_are_denied_whatever_the_policy_says() {
    let office = Office::open(&format!(
        "'*' = 'allow'{}",
        rule("all", "allow", "command = ['sudo', 'cat']")
    ));
    for (line, rule) in
        [("sudo -n true", "privilege_escalation"), ("cat ../admin.token", "reads_secrets")]
    {
        assert_has(&office.goes(shell(line)), &[rule, "No approval can allow this"]);
    }
    assert_has(&office.goes(shell("echo x > ../policies/team.toml")), &["read_only_file"]);
    let unknown = office.asks(shell("$(echo touch) x"));
    assert_eq!(
        (&unknown["rules"], &unknown["choices"]),
        (&json!(["cannot_be_known"]), &json!(["once", "deny"]))
    );
    assert_eq!(
        expect(400, office.answer("alice", &unknown, json!("always")))["code"],
        "not_offered"
    );
}

#[test]
fn an_edit_governs_the_next_call_a_broken_one_changes_nothing_and_every_version_is_stored() {
    let office = Office::open("shell = 'allow'");
    office.goes(shell("touch one"));
    office.home.team_policy(&format!("shell = 'allow'{}", rule("no", "deny", "comand = 'touch'")));
    office.goes(shell("touch two"));
    assert!(office.exists("two"));
    let problem = ["team.toml: line 6: unknown key `comand`", "Did you mean `command`?"];
    assert_has(&office.home.log(), &problem);
    assert_has(&office.admin().get("/v1/status").1["policies"][1].to_string(), &problem);

    office.home.team_policy(&format!("shell = 'allow'{}", rule("no", "deny", "command = 'touch'")));
    assert_has(&office.goes(shell("touch three")), &["denied"]);
    assert_eq!(office.admin().get("/v1/status").1["policies"][1]["problem"], Value::Null);

    let versions = office.admin().items("/v1/audit?kind=policy_adopted&audience=team");
    assert_eq!(text(&versions[1]["text"]), office.home.read("policies/team.toml").unwrap());
    let made_by = |record: &Value| (record["policy"].clone(), record["rules"][0].clone());
    assert_eq!(
        office.admin().audit("decision").iter().map(made_by).collect::<Vec<_>>(),
        [(0, "tools.shell"), (0, "tools.shell"), (1, "no")]
            .map(|(it, rule)| (versions[it]["policy"].clone(), json!(rule)))
    );
    assert_eq!(versions.len(), 2);
}

#[test]
fn an_edit_is_recorded_although_no_call_comes_and_a_restart_records_nothing() {
    let mut office = Office::open("shell = 'allow'");
    office.home.team_policy("shell = 'ask'");
    until_true("the new version", || office.admin().audit("policy_adopted").len() == 4);
    office.crash();
    assert_eq!(office.admin().audit("policy_adopted").len(), 4);
}

#[test]
fn the_defaults_widen_from_public_to_personal() {
    let office = Office::prepared("", |home| home.write("workspace/shared", "for the team"));
    let goes = |name: &str, audience: &str, step: Step| {
        let api = office.person(name);
        office.result(&api.say(&api.session(audience), &words_for(step)))
    };
    let shared = office.home.path("workspace/shared").display().to_string();
    assert_has(&goes("alice", "public", read(&shared)), &["outside_roots"]);
    assert_eq!(
        office.model.last("").tools(),
        ["file_read", "file_list", "file_search", "tool_output_read", "report_failure"]
    );
    assert_eq!(goes("alice", "public", call("file_list", json!({}))), "(empty)");
    assert_has(&goes("alice", "public", spawn("job")), &["public_cannot_delegate"]);
    assert_eq!(goes("alice", "team", shell("cat shared | wc -w")), "3\n");

    let diary = office.home.path("people/alice/diary").display().to_string();
    goes("alice", "personal", call("file_write", json!({"path": diary, "content": "mine"})));
    assert_has(&office.model.last("").system(), &["people/alice"]);
    assert_eq!(goes("alice", "personal", read(&diary)), "mine");
    for (name, audience) in [("bob", "personal"), ("alice", "team")] {
        assert_has(&goes(name, audience, read(&diary)), &["outside_roots"]);
    }
    for line in ["touch x", "git branch -D main", "echo x > x", "cat /etc/hostname"] {
        office.asks(shell(line));
    }
    let hook = office.asks(call("file_write", json!({"path": "a/.git/config", "content": ""})));
    assert_eq!(hook["rules"], json!(["git-internals"]));
}

#[test]
fn a_child_passes_the_same_gate_and_rules_can_tell_it_from_a_turn() {
    let rules = rule("workers", "deny", "tool = 'file_read'; agent = 'Worker'")
        + &rule("children", "ask", "tool = 'shell'; depth = 1");
    let mut office = Office::open(&format!("'*' = 'allow'{rules}"));
    office.goes(shell("touch by-turn"));
    let job = words_for(batch([shell("touch by-child"), read("by-turn"), spawn("more")]));
    let session = office.alice().start(&words_for(spawn(&job))).0;
    let child = office.admin().children(&session, 1).remove(0);
    let request = office.request(&child);
    assert_eq!((&request["rules"], &request["agent"]), (&json!(["children"]), &json!("worker")));
    office.crash();
    expect(200, office.answer("alice", &request, json!("once")));
    assert_eq!(office.admin().completed(&child)["denied_calls"], 2);
    let seen = office.model.seen(&job).into_iter().filter(|it| it.system().contains("the worker"));
    assert!(
        seen.flat_map(|it| it.tools()).all(|tool| !["file_read", "spawn_agent"].contains(&&*tool))
    );
    assert!(office.exists("by-child"));
}

#[test]
fn origin_tells_chat_from_the_api_and_an_unattended_call_is_denied_unless_it_escalates() {
    let rules = rule("in-chat", "ask", "command = 'touch'; origin = 'chat'")
        + &rule("mkdir", "ask", "command = 'mkdir'")
        + &rule(
            "night",
            "ask",
            "command = 'ln'; approvers = 'role:oncall'; unattended = 'escalate'",
        );
    let office = Office::open(&format!("shell = 'allow'{rules}"));
    office.goes(shell("touch a"));
    assert_has(&shown(&office.asks_in_slack(shell("touch b"))), &["Rule: in-chat"]);
    let unattended = |line| {
        let path = format!("/v1/sessions/{}/messages", office.alice().session("team"));
        text(
            &office
                .alice()
                .post(&path, json!({"text": words_for(shell(line)), "unattended": true}))
                .1["run"],
        )
    };
    assert_has(&office.result(&unattended("mkdir d")), &["approval_required_unattended"]);
    let run = unattended("ln a c");
    expect(200, office.answer("olga", &office.request(&run), json!("once")));
    office.result(&run);
    assert!(office.exists("c") && !office.exists("d"));
}

#[test]
fn a_path_rule_holds_through_links_searches_and_read_only_commands() {
    let rules = rule("env", "deny", "tool = 'file_*'; path = '.env'")
        + &rule("reads", "allow", "read_only = true");
    let office = Office::open(&format!("'file_*' = 'allow'\nshell = 'ask'{rules}"));
    office.home.write("workspace/app/.env", "colour=mauve");
    office.home.write("workspace/app/plain", "colour=plain");
    symlink("app/.env", office.home.path("workspace/alias")).unwrap();
    for step in [read("app/.env"), read("alias"), shell("wc < alias"), shell("echo x > app/.env")] {
        assert_has(&office.goes(step), &["denied", "(env)"]);
    }
    assert_eq!(
        office.goes(call("file_search", json!({"pattern": "colour"}))),
        "app/plain:1: colour=plain\n"
    );
    assert_eq!(office.goes(shell("cat app/plain")), "colour=plain");
    for line in ["cat alias", "cat app/.e*"] {
        office.asks(shell(line));
    }
}

#[test]
fn a_root_that_holds_the_home_or_its_files_is_refused() {
    for (policy, problem) in [
        ("roots = ['..']", "contains the home"),
        ("roots = '{person}'", "contains the home"),
        ("read_roots = '/'", "contains the home"),
        ("roots = ['workspace', 'policies']", "the service's own"),
        ("read_roots = ['sessions']", "the service's own"),
        (
            "[[rule]]\neffect = 'ask'\ncommand = 'cat'\nlend.paths = ['admin.token']",
            "line 4: `admin.token` would open",
        ),
    ] {
        let home = Home::empty();
        home.write("policies/team.toml", policy);
        let refused = home.run(&["serve", "--listen", "127.0.0.1:0"]);
        assert_eq!(refused.code, 2);
        assert_has(&refused.err, &["team.toml: line ", problem]);
    }
    let home = Home::empty();
    symlink(home.path(""), home.path("workspace")).unwrap();
    assert_has(
        &home.run(&["serve", "--listen", "127.0.0.1:0"]).err,
        &["`workspace` contains the home"],
    );
}

#[test]
fn a_policy_under_a_name_that_is_nearly_right_is_not_passed_over() {
    for name in ["Team.toml", "teams.toml"] {
        let home = Home::empty();
        home.write(&format!("policies/{name}"), "[tools]");
        for command in [&["serve", "--listen", "127.0.0.1:0"][..], &["policy", "lint"]] {
            let refused = home.run(command);
            assert_eq!(refused.code, 2);
            assert_has(&refused.err, &[name, "`team.toml`"]);
        }
    }
    assert_eq!(Home::empty().run(&["--home", "/nonexistent", "policy", "lint"]).code, 2);
}
