use crate::support::*;

const ASKS: &str = "shell = 'ask'\n'file_*' = 'allow'";

fn grants(office: &Office) -> Vec<Value> {
    office.admin().items("/v1/grants")
}

#[test]
fn always_stores_what_the_prompt_showed_survives_a_crash_counts_uses_and_can_be_revoked() {
    let mut office = Office::open(ASKS);
    let request = office.asks(shell("git init -q one"));
    let covers =
        format!("`git init` with any arguments in {}", office.home.path("workspace").display());
    assert_eq!(request["offers"][1], format!("Always: {covers}"));
    office.settle(&request, json!("always"));
    office.crash();

    office.result(&office.person("bob").start(&words_for(shell("git init -q two"))).1);
    assert!(office.exists("two/.git"));
    let [grant] = grants(&office).try_into().unwrap();
    assert_eq!(
        (&grant["covers"], &grant["given_by"], &grant["uses"]),
        (&json!(covers), &json!("alice"), &json!(1))
    );
    let decision = office.admin().audit("decision").pop().unwrap();
    assert_eq!(decision["grants"], json!([grant["id"]]));
    assert_has(
        &office.home.run(&["audit", "explain", &text(&decision["call"])]).out,
        &[&text(&grant["id"]), "alice"],
    );
    for other in [
        "git push",
        "/usr/bin/git init x",
        "GIT_DIR=y git init x",
        "git -c a=b init x",
        "git init x; touch y",
    ] {
        office.asks(shell(other));
    }
    let personal =
        office.alice().say(&office.alice().session("personal"), &words_for(shell("git init x")));
    office.request(&personal);

    let id = text(&grant["id"]);
    assert_has(&office.home.run(&["grants", "list"]).out, &[&id, "alice", &covers]);
    expect(404, office.person("bob").post(&format!("/v1/grants/{id}/revoke"), json!({})));
    assert_eq!(office.home.run(&["grants", "revoke", &id]).code, 0);
    office.asks(shell("git init -q three"));
    assert_eq!(office.home.run(&["grants", "revoke", &id]).code, 1);
    assert_eq!(office.admin().audit("grant_revoked")[0]["person"], "admin");
}

#[test]
fn a_session_grant_is_for_its_requester_in_its_session() {
    let office = Office::open(ASKS);
    let request = office.asks(shell("echo x >> n"));
    office.settle(&request, json!("session"));
    let (session, again) = (text(&request["session"]), words_for(shell("echo x >> n")));
    office.result(&office.alice().say(&session, &again));
    assert_eq!(office.home.read("workspace/n").unwrap(), "x\nx\n");
    office.request(&office.admin().say(&session, &again));
    office.request(&office.alice().say(&session, &words_for(shell("echo y >> n"))));
    office.asks(shell("echo x >> n"));
}

#[test]
fn a_wrapper_alone_is_never_granted() {
    let office = Office::open(ASKS);
    for wrap in ["sh -c 'CMD'", "env CMD", "timeout 5 CMD", "xargs CMD < /dev/null"] {
        let request = office.asks(shell(&wrap.replace("CMD", "whoami")));
        let choice = if request["offers"] == json!([]) { "once" } else { "always" };
        office.settle(&request, json!(choice));
        office.asks(shell(&wrap.replace("CMD", "touch x")));
        for grant in grants(&office) {
            assert_eq!(grant["shape"], json!({"exact": ["whoami"]}));
            office.home.json(&["grants", "revoke", &text(&grant["id"])]);
        }
    }
    assert_eq!(office.admin().audit("grant_given").len(), 3);
}

#[test]
fn always_reaches_as_far_as_its_scope() {
    for (scope, reached) in [("directory", 1), ("repository", 2), ("anywhere", 3)] {
        let office = Office::open(&format!("{ASKS}{}", rule("cd", "allow", "command = 'cd'")));
        for file in ["repo/.git/HEAD", "repo/a/deeper/file", "repo/ab/file", "elsewhere/file"] {
            office.home.write(&format!("workspace/{file}"), "");
        }
        let touch = |folder: &str| shell(&format!("cd {folder} && touch x"));
        office.settle(&office.asks(touch("repo/a")), json!({"choice": "always", "scope": scope}));
        for (position, folder) in ["repo/a/deeper", "repo/ab", "elsewhere"].into_iter().enumerate()
        {
            if position < reached {
                drop(office.goes(touch(folder)))
            } else {
                drop(office.asks(touch(folder)))
            }
        }
    }
}

#[test]
fn a_grant_beats_neither_a_deny_nor_named_approvers_nor_a_rule_that_offers_none() {
    let office = Office::open(ASKS);
    office.home.json(&["grants", "add", "--audience", "team", "touch x"]);
    office.goes(shell("touch x"));
    for more in ["approvers = 'role:oncall'", "choices = ['once', 'deny']"] {
        office.home.team_policy(&format!(
            "{ASKS}{}",
            rule("r", "ask", &format!("command = 'touch'; {more}"))
        ));
        assert_eq!(office.asks(shell("touch x"))["choices"], json!(["once", "deny"]));
    }
    office.home.team_policy(&format!("{ASKS}{}", rule("r", "deny", "command = 'touch'")));
    assert_has(&office.goes(shell("touch x")), &["denied"]);
    assert_eq!(grants(&office)[0]["uses"], 1);
}

#[test]
fn the_policy_says_who_may_give_always_and_for_how_long() {
    let office =
        Office::open(&format!("{ASKS}\n[ask]\nalways_by = 'role:oncall'\ngrant_expires = '1s'"));
    let request = office.asks(shell("touch x"));
    assert_has(
        &text(&expect(403, office.answer("alice", &request, json!("always")))["detail"]),
        &["role:oncall"],
    );
    assert_eq!(office.approval(&text(&request["id"]))["state"], "open");

    let own = office.request(&office.person("olga").start(&words_for(shell("touch x"))).1);
    assert_has(
        &text(&expect(200, office.answer("olga", &own, json!("always")))["granted"]),
        &["for 1s"],
    );
    until_true("the grant to expire", || grants(&office).is_empty());
    office.asks(shell("touch x"));
    assert_eq!(office.admin().items("/v1/grants?all=true").len(), 1);
}

#[test]
fn the_repeat_of_an_uncertain_call_asks_whatever_the_grants_say() {
    let mut office =
        Office::open(&format!("{ASKS}{}", rule("wait", "allow", "command = ['test', 'sleep']")));
    office.home.json(&["grants", "add", "--audience", "team", "echo x"]);
    let line = || words_for(shell("echo x >> n; test -e quick || sleep 300"));
    let (session, run) = office.alice().start(&line());
    office.home.await_file("workspace/n");
    office.crash();
    assert_eq!(office.admin().completed(&run)["uncertain_calls"], 1);

    office.home.write("workspace/quick", "");
    let request = office.request(&office.alice().say(&session, &line()));
    assert_has(&request["rules"].to_string(), &["repeats_uncertain_call"]);
    office.settle(&request, json!("once"));
    office.result(&office.alice().say(&session, &line()));
    assert_eq!(office.home.read("workspace/n").unwrap(), "x\nx\nx\n");
}

#[test]
fn only_an_admin_adds_a_grant_and_only_one_that_a_prompt_could_have_offered() {
    let office = Office::open("shell = 'ask'\nfile_write = 'ask'");
    let add =
        |more: &[&str]| office.home.run(&[&["grants", "add", "--audience", "team"], more].concat());
    for (arguments, problem) in [
        (&["sudo true"][..], "always denied"),
        (&["./deploy"], "bare name"),
        (&["touch a; touch b"], "one command at a time"),
        (&["$X"], "cannot be granted"),
        (&["--tool", "file_wirte"], "Did you mean `file_write`?"),
        (&[], "needs a command"),
        (&["git push origin main"], "give just \"git push\""),
    ] {
        assert_has(&add(arguments).err, &[problem]);
    }
    expect(
        403,
        office.alice().post("/v1/grants", json!({"audience": "team", "command": "touch a"})),
    );
    assert_eq!(grants(&office).len(), 0);

    for _ in 0..2 {
        assert_eq!(add(&["--tool", "file_write", "--directory", "notes"]).code, 0);
    }
    assert_eq!((grants(&office).len(), office.alice().items("/v1/grants").len()), (1, 0));
    let write = |path| call("file_write", json!({"path": path, "content": "x"}));
    office.goes(write("notes/a/b"));
    office.asks(write("notes/../c"));
}

#[test]
fn grants_and_a_pause_are_in_a_backup() {
    let office = Office::open(ASKS);
    office.home.json(&["grants", "add", "--audience", "team", "git push"]);
    office.home.json(&["pause"]);
    let file = office.home.path("backup").display().to_string();
    office.home.json(&["export", &file]);
    let restored = Office::prepared("", |home| drop(home.json(&["import", &file])));
    assert_eq!(grants(&restored), grants(&office));
    assert_eq!(restored.admin().get("/v1/status").1["paused"]["by"], "admin");
}

#[test]
fn a_grant_for_any_call_does_not_cover_what_a_rule_singles_out() {
    let office =
        Office::open(&format!("file_write = 'ask'{}", rule("keys", "ask", "path = '*.pem'")));
    let write = |path| call("file_write", json!({"path": path, "content": "x"}));
    office.settle(&office.asks(write("a.txt")), json!("always"));
    office.goes(write("b.txt"));
    office.settle(&office.asks(write("a.pem")), json!("always"));
    office.goes(write("a.pem"));
    office.asks(write("b.pem"));
}

#[test]
fn no_grant_is_stored_unseen_or_against_a_policy_that_has_tightened() {
    let office = Office::open(ASKS);
    let request = office.asks(shell("touch x"));
    expect(400, office.answer("alice", &request, json!({"choice": "always", "all": true})));
    for edit in [rule("no", "deny", "command = 'touch'"), "\n[ask]\ngrant_expires = '1h'".into()] {
        office.home.team_policy(&format!("{ASKS}{edit}"));
        assert_eq!(
            expect(400, office.answer("alice", &request, json!("always")))["code"],
            "not_offered"
        );
    }
    assert_eq!(
        office.asks(shell("python3 - <<EOF\nprint(1)\nEOF"))["choices"],
        json!(["once", "deny"])
    );
}
