//! `layby policy check`, `show`, `test`, `lint` and `replay`.

use crate::support::*;

const TOOLS: &str = "[tools]\nshell = 'ask'\nfile_read = 'allow'\n";

#[track_caller]
fn report(home: &Home, code: i32, arguments: &[&str]) -> Value {
    let printed = home.run(&[&["policy", "--json"], arguments].concat());
    assert_eq!(printed.code, code, "{}{}", printed.out, printed.err);
    printed.out.parse().unwrap()
}

fn path(home: &Home, relative: &str) -> String {
    home.path(relative).display().to_string()
}

fn grant(service: &Service, command: &str) -> String {
    let grant = json!({"audience": "team", "command": command});
    text(&expect(201, service.post("/v1/grants", grant))["id"])
}

#[test]
fn a_bare_home_is_enough_and_stays_bare() {
    let home = Home::empty();
    home.write(
        "layby.toml",
        "[people.eve]\nroles = ['oncall']\ntoken = 'env:UNSET'\n[secrets]\nKEY = 'file:keys/key'",
    );
    let rule = "[[rule]]\nid = 'restarts'\ncommand = 'systemctl restart'\neffect = 'ask'\napprovers = 'role:oncall'\nlend.secrets = ['KEY']";
    home.write("policies/team.toml", format!("{TOOLS}'mcp__*' = 'allow'\n{rule}"));
    let check = |tool, arguments| {
        let found = report(
            &home,
            0,
            &["check", "--audience", "team", "--tool", tool, "--arguments", arguments],
        );
        format!("{} {} {}", found["effect"], found["rules"], found["remarks"])
    };
    std::thread::scope(|scope| {
        for (tool, arguments, expected) in [
            ("shell", r#"{"command": "sudo ls"}"#, r#""deny" ["privilege_escalation"]"#),
            ("file_read", r#"{"path": "../keys/key"}"#, r#""deny" ["closed_file"]"#),
            (
                "file_read",
                r#"{"pat": "a"}"#,
                r#""allow" ["tools.file_read"] ["The gate would first"#,
            ),
            ("mcp__x__y", "{}", r#""allow" ["tools.mcp__*"]"#),
            ("web_fetch", "{}", r#""deny" ["unlisted"]"#),
        ] {
            scope.spawn(move || assert_has(&check(tool, arguments), &[expected]));
        }
    });
    let asked = report(&home, 0, &["check", "systemctl restart web"]);
    assert_eq!(
        (&asked["approvers"], &asked["lends"]),
        (&json!("role:oncall"), &json!(["the secret KEY"]))
    );
    assert_eq!(report(&home, 0, &["check", "make", "--unattended"])["effect"], "deny");
    assert_eq!(report(&home, 0, &["check", "ls", "--audience", "personal"])["effect"], "allow");
    report(&home, 0, &["lint"]);
    report(&home, 0, &["show"]);
    assert_has(&text(&report(&home, 1, &["test"])["detail"]), &["No cases"]);
    assert_eq!(std::fs::read_dir(home.path("")).unwrap().count(), 2);
}

#[test]
fn a_broken_policy_or_call_is_wrong_usage() {
    let home = Home::empty();
    for wrong in [
        &["check"][..],
        &["check", "ls", "--tool", "x"],
        &["check", "--tool", "x", "--arguments", "[]"],
    ] {
        assert_eq!(home.run(&[&["policy"], wrong].concat()).code, 2, "{wrong:?}");
    }
    home.write("policies/team.toml", format!("{TOOLS}[[rule]]\nefect = 'ask'"));
    let file = &path(&home, "policies/team.toml");
    for command in [
        &["check", "ls"][..],
        &["show"],
        &["test"],
        &["lint"],
        &["diff", file, file],
        &["replay", file],
    ] {
        let detail = text(&report(&home, 2, command)["detail"]);
        assert_has(&detail, &["team.toml: line 5", "Did you mean `effect`?"]);
    }
}

#[test]
fn a_new_home_has_cases_that_pass_for_each_default_policy() {
    let home = Home::empty();
    home.serve().terminate();
    assert!(report(&home, 0, &["test"])["passed"].as_u64() > Some(40));
    assert_eq!(report(&home, 0, &["lint"])["items"], json!([]));

    let own = Home::empty();
    own.write("policies/team.toml", TOOLS);
    own.serve().terminate();
    assert!(own.read("policies/team.test.toml").is_none());
    assert!(own.read("policies/public.test.toml").is_some());
}

#[test]
fn a_failing_case_names_its_line() {
    let home = Home::empty();
    home.write("policies/team.toml", TOOLS);
    let cases = "\u{feff}[[Case]]\nCommand = 'make'\neffect = 'ASK'\n[[Case]]\nname = \"a\\u001b[2J\"\ncommand = 'make'\neffect = 'allow'\n[[Case]]\ncommand = 'make'\neffect = 'ask'\nrules = 'other'\n";
    home.write("policies/team.test.toml", cases.replace('\n', "\r\n"));
    let printed = home.run(&["policy", "test"]);
    assert_eq!(printed.code, 1);
    let first = r"team.test.toml:4: a\u{1b}[2J: expected allow, got ask (tools.shell)";
    assert_has(&printed.out, &[first, ":8: expected ask (other)", "1 passed, 2 failed"]);
    for (cases, code, words) in [
        ("", 1, "No [[case]]"),
        ("[[case]]\ncomand = 'ls'", 2, "line 2: unknown key `comand`"),
        ("\n[[case]]\neffect = 'ask'", 2, "line 2: give a shell command"),
    ] {
        home.write("policies/team.test.toml", cases);
        assert_has(&text(&report(&home, code, &["test"])["detail"]), &[words]);
    }
}

#[test]
fn lint_finds_each_slip_at_its_line() {
    let home = Home::empty();
    home.write("layby.toml", "[people.ann]\nroles = ['oncall']\n[people.ben]\nroles = ['oncall']\n[people.cy]\nroles = ['oncall', 'auditor']");
    let before = format!(
        "{TOOLS}[[rule]]\nid = 'git'\ncommand = 'git'\neffect = 'deny'\n[[rule]]\nread_only = true\neffect = 'allow'\n[[rule]]\n"
    );
    // The first key of each is the one at fault.
    for (rule, kind, words) in [
        ("tool = 'file_write'; command = 'x'", "dead_rule", "is not under [tools]"),
        ("command = 'git push'", "dead_rule", "`git` says deny for `git push`"),
        ("command = 'sudo ls'", "dead_rule", "always denied (privilege_escalation)"),
        ("command = 'ls'; tool = 'file_read'", "dead_rule", "runs commands"),
        ("depth = 0; agent = 'summarizer'", "dead_rule", "never matches"),
        ("arguments = { pth = 'x' }; tool = 'file_read'", "dead_rule", "Did you mean `path`?"),
        ("tool = 'shel'", "unknown_tool", "Did you mean `shell`?"),
        ("requester = 'role:oncal'", "unknown_role", "Did you mean `oncall`?"),
        ("always_by = 'oncall'; command = 'x'", "unknown_person", "Did you mean `role:oncall`?"),
        ("agent = 'summariser'", "unknown_agent", "Did you mean `summarizer`?"),
        ("lend = { secrets = ['KEY'] }; command = 'gh'", "unknown_secret", "KEY"),
        ("post_to = 'slack:C1'; command = 'x'", "unknown_platform", "[chat.slack]"),
        (
            "quorum = 3; approvers = 'role:oncall'; command = 'x'",
            "unreachable_quorum",
            "2 can approve",
        ),
        (
            "quorum = 2; approvers = 'role:oncall'; exclude_requester = true; command = 'x'",
            "unreachable_quorum",
            "when ann asks",
        ),
        ("path = 'workspace/a'; tool = 'shell'", "path_from_home", "`./a`"),
        ("path = '.env'; tool = 'file_read'", "readable_by_command", "grep"),
    ] {
        home.write(
            "policies/team.toml",
            format!("{before}{}\neffect = 'ask'", rule.replace(';', "\n")),
        );
        let items = report(&home, 1, &["lint"])["items"].take();
        assert_eq!(
            (&items[0]["kind"], &items[0]["line"], &items[1]),
            (&json!(kind), &json!(12), &Value::Null),
            "{items}"
        );
        assert_has(&text(&items[0]["problem"]), &[words]);
    }
    home.write("policies/team.toml", format!("{before}command = 'git'\neffect = 'deny'"));
    assert_has(
        &home.run(&["policy", "lint"]).out,
        &["team.toml:11: rule `rule.3`: it repeats `git`"],
    );

    home.write("policies/team.toml", TOOLS);
    home.write("policies/public.toml", "roots = []\n[tools]\nshell = 'allow'");
    let items = report(&home, 1, &["lint"])["items"].take();
    assert_eq!((&items[0]["kind"], &items[0]["line"]), (&json!("audience_order"), &json!(3)));
    assert_eq!(items[0]["example"]["tool"], "shell");
}

#[test]
fn check_and_show_count_grants_and_show_remembers() {
    let home = Home::empty();
    home.write("policies/team.toml", TOOLS);
    let service = home.serve();
    let id = grant(&service, "git push");
    let given = text(&service.audit("grant_given")[0]["at"]);
    let check = |more: &[&str]| {
        let found = report(&home, 0, &[&["check", "git push origin"], more].concat());
        (text(&found["effect"]), found["grants_counted"] == true)
    };
    assert_eq!(check(&[]), ("allow".into(), true));
    assert_has(
        &home.run(&["policy", "show"]).out,
        &["ask +1 grant", "`git push` with any arguments anywhere"],
    );
    let hash = text(&report(&home, 0, &["check", "ls"])["policy"]);
    home.write("policies/team.toml", "[tools");
    assert_has(&home.run(&["policy", "show"]).err, &["The service goes on with", &hash[..12]]);
    assert_eq!(report(&home, 0, &["show", "--hash", &hash[..12], "--text"])["text"], TOOLS);
    home.write("policies/team.toml", TOOLS);
    service.terminate();
    assert_eq!(check(&[]), ("ask".into(), false));
    assert_eq!(check(&["--open-store"]), ("allow".into(), true));

    home.team_policy("shell = 'deny'");
    let service = home.serve();
    expect(200, service.post(&format!("/v1/grants/{id}/revoke"), json!({})));
    for (at, effect, grants) in [(given.as_str(), "ask", 1), ("0s", "deny", 0)] {
        let shown = report(&home, 0, &["show", "--audience", "team", "--at", at]);
        let shell = &shown["items"][0]["tools"][0];
        assert_eq!(
            (&shell["effect"], &shell["grants"]),
            (&json!(effect), &json!(grants)),
            "{shown}"
        );
    }
    report(&home, 1, &["show", "--at", "2001-01-01"]);
}

#[test]
fn check_agrees_with_the_gate_and_replay_compares_like_with_like() {
    let shell = |line: &str| call("shell", json!({"command": line}));
    let steps = vec![
        shell("touch granted"),
        shell("sudo ls"),
        call("file_read", json!({"path": "a"})),
        call("file_read", json!({"wrong": "a"})),
        call("file_read", json!({"path": "a", "_rationale": "x".repeat(20_000)})),
        call("nonsense", json!({})),
        shell("touch asked"),
    ];
    let model = FakeModel::new([("go", steps)]);
    let home = Home::with(&model, "");
    home.write("policies/team.toml", TOOLS);
    let service = home.serve();
    let id = grant(&service, "touch granted");
    let (_, run) = service.start("go");
    service.approve(&service.parked(&run)[0]);
    service.completed(&run);
    let decisions = service.audit("decision");
    for record in [0, 1, 2, 6].map(|position| &decisions[position]) {
        let (tool, arguments) = (text(&record["tool"]), record["arguments"].to_string());
        let found = report(&home, 0, &["check", "--tool", &tool, "--arguments", &arguments]);
        for key in ["effect", "rules", "policy"] {
            assert_eq!(found[key], record[key], "{record}");
        }
    }
    expect(200, service.post(&format!("/v1/grants/{id}/revoke"), json!({})));

    let replay = |policy: &str, code, more: &[&str]| {
        home.write("draft.toml", policy);
        report(&home, code, &[&["replay", &path(&home, "draft.toml")], more].concat())
    };
    for alike in [TOOLS.to_owned(), format!("{TOOLS}file_list = 'allow'")] {
        let same = replay(&alike, 0, &["--fail-on-change"]);
        assert_eq!(
            ["replayed", "changed", "too_large", "refused"].map(|key| &same[key]),
            [4, 0, 1, 2]
        );
    }
    service.terminate();
    let edited = "[tools]\nshell = 'allow'";
    let changes = replay(edited, 0, &["--since", "1h"])["items"].take();
    let change =
        |it: &Value| [&it["tool"], &it["old"]["effect"], &it["new"]["effect"]].map(text).join(" ");
    let changes: Vec<_> = changes.as_array().unwrap().iter().map(change).collect();
    assert_eq!(changes, ["file_read allow deny", "shell ask allow"]);
    assert_eq!(replay(edited, 1, &["--fail-on-change", "--limit", "1"])["items"][1], Value::Null);
    assert_eq!(replay(edited, 0, &["--audience", "public"])["replayed"], 0);
    assert_has(
        &home.run(&["policy", "replay", &path(&home, "draft.toml")]).out,
        &["touch asked", "1 more leniently"],
    );
}
