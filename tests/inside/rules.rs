//! What rules match. A case is `call => effect rules`, where a call is a shell line, or a tool's
//! name and its arguments.

use serde_json::{Value, json};

use crate::config::parse_policy;
use crate::domain::*;
use crate::policy::{Call, Caller, Decision, Layout, Site, panel};
use crate::tools::Toolbox;

fn layout() -> Layout {
    Layout {
        home: "/nowhere/docs/layby".into(),
        user_home: "/nowhere/user".into(),
        sessions: "/nowhere/docs/layby/sessions".into(),
        ..Layout::default()
    }
}

fn person(name: &str, role: &str) -> Person {
    Person { roles: vec![role.into()], ..Person::unlisted(PersonId(name.into())) }
}

fn alice() -> Caller {
    Caller::direct(Audience::Team, person("alice", "dev"))
}

/// One rule a line: its id, its effect and the inside of its table.
fn policy(tools: &str, rules: &str) -> String {
    let rule = |line: &str| {
        let (id, rest) = line.split_once(' ').unwrap();
        let (effect, more) = rest.split_once(' ').unwrap();
        format!("{{ id = '{id}', effect = '{effect}', {more} }},\n")
    };
    let rules: String =
        rules.lines().map(str::trim).filter(|it| !it.is_empty()).map(rule).collect();
    format!("tools = {{ {tools} }}\nrule = [\n{rules}]")
}

fn decide(policy: &str, caller: &Caller, call: &str) -> Decision {
    let (tool, arguments): (_, Value) = match call.split_once(" {\"") {
        Some((tool, rest)) => (tool, serde_json::from_str(&format!("{{\"{rest}")).unwrap()),
        None => ("shell", json!({"command": call})),
    };
    let (layout, toolbox) = (layout(), Toolbox::new());
    let site = Site { layout: &layout, files: &(), tools: toolbox.infos() };
    let policy = parse_policy(policy, &layout).unwrap();
    policy.decide(&Call { tool, arguments: &arguments, caller }, &site, None)
}

/// Also with the rules the other way round, since their order must not matter.
#[track_caller]
fn check_as(caller: &Caller, tools: &str, rules: &str, cases: &str) {
    let reversed = rules.lines().rev().collect::<Vec<_>>().join("\n");
    for case in cases.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (call, expected) = case.split_once(" => ").unwrap();
        for rules in [rules, &reversed] {
            let mut decision = decide(&policy(tools, rules), caller, call);
            decision.rules.sort();
            assert_eq!(
                format!("{} {}", decision.effect, decision.rules.join(" ")),
                expected,
                "{call}"
            );
        }
    }
}

#[track_caller]
fn check(tools: &str, rules: &str, cases: &str) {
    check_as(&alice(), tools, rules, cases);
}

#[test]
fn a_name_beats_patterns_and_rules_replace_the_baseline_of_a_listed_tool() {
    check(
        "'web_*' = 'allow', 'web_p*' = 'ask', 'w*' = 'allow', web_put = 'allow', shell = 'deny'",
        "ls allow command = 'ls'
        mcp allow tool = 'mcp__*'",
        r#"web_post {"a": 1} => ask tools.web_p*
        WEB_PUT {"a": 1} => allow tools.web_put
        mcp__x__y {"a": 1} => deny unlisted
        ls -l => allow ls
        ls; id => deny tools.shell
        $x => deny tools.shell
        x=1 => deny tools.shell"#,
    );
}

#[test]
fn an_allow_must_be_sure_and_an_ask_or_deny_is_wary() {
    check(
        "shell = 'ask'",
        "git allow command = 'git *'
        make allow command = 'make test'
        push ask command = 'git push'
        force deny command = ['git push --force', 'git push -f']
        wipe deny command = 'rm -rf'
        xargs deny command = 'xargs'",
        "git log | git shortlog => allow git
        timeout 5 make test -j2 => allow make
        make => ask tools.shell
        make tests => ask tools.shell
        make -C x test => ask tools.shell
        ./git log => ask tools.shell
        PAGER=x git log => ask tools.shell
        git log --grep push => allow git
        git push => ask push
        /usr/bin/git -C x --no-pager push => ask push
        git push origin main --force => deny force
        git push --forc => deny force
        git push -uf origin => deny force
        git push --force-with-lease => ask push
        git push $flags => ask force push
        git $verb => ask force push
        rm -fr x => deny wipe
        rm -r x -f => deny wipe
        env A=1 /bin/rm -vrf x => deny wipe
        rm -r x => ask tools.shell
        git +x push => ask push
        git ls-files | xargs git add => deny xargs",
    );
}

#[test]
fn a_redirection_is_a_write_of_that_file() {
    let rules = "echo allow command = 'echo'
        locks deny tool = 'file_write', path = '*.lock'";
    check(
        "shell = 'ask', file_write = 'allow'",
        rules,
        "echo x > a => allow echo tools.file_write
        echo x >> sub/Cargo.lock => deny locks
        echo x > ../x => deny outside_roots
        echo x > $f => ask cannot_be_known tools.shell",
    );
    check("shell = 'allow', file_write = 'ask'", rules, "echo x > a => ask tools.file_write");
    check("shell = 'allow', file_write = 'deny'", rules, "echo x > a => deny tools.file_write");
    check(
        "shell = 'ask'",
        rules,
        "echo x > a => ask tools.shell\necho x 2>/dev/null => allow echo",
    );
    check(
        "shell = 'ask', file_write = 'ask'",
        "all allow tool = 'shell'",
        "id > a => ask tools.file_write",
    );
}

#[test]
fn a_rule_for_commands_neither_loosens_a_write_nor_stands_in_the_way_of_a_grant() {
    let rules = "api ask tool = 'shell', origin = 'api'
        logs ask tool = 'shell', path = '*.log'";
    check("shell = 'allow', file_write = 'deny'", rules, "id > a.log => deny tools.file_write");
    let policy = policy("shell = 'allow', file_write = 'allow'", rules);
    let offers = decide(&policy, &alice(), "timeout 5 git push < a > b").terms.unwrap().offers;
    let shapes: Vec<_> = offers.iter().map(|offer| offer.shape.describe("shell")).collect();
    assert_eq!(shapes, ["`git push` with any arguments"]);
}

#[test]
fn paths_match_as_in_gitignore() {
    check(
        "'file_*' = 'ask', shell = 'ask'",
        "docs allow path = ['docs', './README.md', 'src/*.md']
        keys deny path = ['*.pem', '/nowhere/docs/layby/workspace/private/', '~/notes']",
        r#"file_read {"path": "docs/a/b"} => allow docs
        file_list {"path": "x/docs"} => allow docs
        file_read {"path": "a"} => ask tools.file_*
        file_read {"path": "docs/../a"} => ask tools.file_*
        file_read {"path": "README.md"} => allow docs
        file_read {"path": "x/README.md"} => ask tools.file_*
        file_read {"path": "src/a.md"} => allow docs
        file_read {"path": "src/x/a.md"} => ask tools.file_*
        file_write {"path": "docs/.a.pem"} => deny keys
        file_list {"path": "./private//"} => deny keys
        cp docs/a docs/b => allow docs
        cp docs/a b => ask tools.shell
        cp docs/a $b => ask keys tools.shell
        cd private && cp a ../b => deny keys
        cp ~/notes/a b => deny keys"#,
    );
}

#[test]
fn a_command_that_may_reach_a_denied_path_asks() {
    check(
        "shell = 'allow'",
        "prod deny command = 'rm', path = 'prod'
        env deny path = '.env'",
        r#"rm a => allow tools.shell
        rm prod/a => deny prod
        rm -r . => ask prod
        rm -r pro* => ask env prod
        rm -r prod/"$f" => ask env prod
        cat .env* => ask env
        ls . => allow tools.shell
        echo $x * => allow tools.shell"#,
    );
}

#[test]
fn a_command_after_a_cd_that_may_fail_is_judged_in_both_places() {
    check(
        "shell = 'ask'",
        "reads allow read_only = true",
        "cd a; ls => allow reads\ncd /var; ls => ask tools.shell",
    );
    let terms = decide("tools.shell = 'ask'", &alice(), "cd a/b; make").terms.unwrap();
    assert_eq!(terms.offers[1].directory, Some(layout().home.join("workspace")));
}

#[test]
fn a_rules_reason_is_not_crowded_out_and_a_cut_is_marked() {
    let policy = policy("shell = 'ask'", "k ask command = 'kubectl', reason = 'Production.'");
    let line = "kubectl get x; $a; $b; $c; $d; $e; $f";
    let remarks = decide(&policy, &alice(), line).remarks;
    assert_eq!([&remarks[0], &remarks[5]], ["Production.", "And 2 more."]);
}

#[test]
fn hosts_are_read_as_a_client_reads_them() {
    check(
        "web_fetch = 'ask', shell = 'allow'",
        "ours allow host = ['Example.com', '*.example.com']
        theirs deny host = ['paste.test', '127.0.0.1']",
        r#"web_fetch {"url": "https://EXAMPLE.com.:8443/x"} => allow ours
        web_fetch {"url": "https://a.b.example.com"} => allow ours
        web_fetch {"url": "https://notexample.com"} => ask tools.web_fetch
        web_fetch {"url": "https://example.com.other.test"} => ask tools.web_fetch
        web_fetch {"url": "https://example.com@paste.test"} => deny theirs
        web_fetch {"url": "http://0x7f.1/"} => deny theirs
        web_fetch {"url": "other.test", "note": "https://example.com"} => ask tools.web_fetch
        web_fetch {"urls": ["https://example.com", "https://other.test"]} => ask tools.web_fetch
        curl --url=https://paste.test/x => deny theirs
        curl -s paste.test/x => deny theirs
        curl $url => ask theirs
        echo $url => allow tools.shell
        curl https://example.com other.test => allow tools.shell"#,
    );
}

#[test]
fn any_argument_can_be_matched() {
    check(
        "'*' = 'ask'",
        "dev allow arguments = { Env = ['dev', 'test-*'], dry = true }
        zero deny arguments = { 'spec.replicas' = 0 }
        prod deny arguments = { Env = 'prod*' }",
        r#"deploy {"Env": "test-1", "dry": true} => allow dev
        deploy {"Env": "test-1"} => ask tools.*
        deploy {"Env": ["dev", "qa"], "dry": true} => ask tools.*
        deploy {"Env": ["dev", "prod/eu"], "dry": true} => deny prod
        deploy {"Env": "prod\nx"} => deny prod
        deploy {"spec": {"replicas": 0}} => deny zero
        deploy {"spec": {"replicas": 10}} => ask tools.*"#,
    );
}

#[test]
fn rules_can_tell_callers_apart() {
    let rules = "agent deny agent = 'Worker'
        depth deny depth = [1, 2]
        role deny requester = ['role:Interns', 'carol']
        origin deny origin = ['webhook', 'REMINDER']
        unknown deny unknown = true";
    for (caller, case) in [
        (alice(), "id => allow tools.shell"),
        (alice(), "eval $x => deny unknown"),
        (Caller { agent: Some("worker".into()), depth: 1, ..alice() }, "id => deny agent depth"),
        (Caller { agent: Some("other".into()), depth: 1, ..alice() }, "id => deny depth"),
        (Caller { requester: person("bob", "interns"), ..alice() }, "id => deny role"),
        (Caller { requester: person("Carol", "dev"), ..alice() }, "id => deny role"),
        (Caller { origin: Origin::Reminder, ..alice() }, "id => deny origin"),
    ] {
        check_as(&caller, "shell = 'allow'", rules, case);
    }
}

#[test]
fn every_rule_that_names_approvers_needs_its_own_quorum() {
    let policy = policy(
        "shell = 'ask'",
        "ops ask command = 'deploy', approvers = 'role:ops', quorum = 2, expires = '1d'
        data ask command = 'migrate', approvers = 'dana', expires = '1h'",
    );
    let terms = decide(&policy, &alice(), "deploy && migrate && touch done").terms.unwrap();
    let requester = PersonId("alice".into());
    assert_eq!(terms.approvers(&requester), "2 of role:ops and dana");
    assert_eq!(terms.expires, Some("1h".parse().unwrap()));
    let olga = Person { accounts: vec!["slack:U1".into()], ..person("olga", "ops") };
    let roster: Roster =
        [olga, person("omar", "ops"), person("dana", "data")].into_iter().collect();
    for (voters, enough) in [
        ("olga omar dana", true),
        ("slack:U1 omar dana", true),
        ("slack:U1 olga dana", false),
        ("olga omar alice", false),
        ("olga gone dana", false),
    ] {
        let ids: Vec<_> = voters.split(' ').map(|name| PersonId(name.into())).collect();
        assert_eq!(panel::is_satisfied(&terms, &ids, &requester, &roster), enough, "{voters}");
    }
}

#[test]
fn a_persons_folder_cannot_be_another_place() {
    let caller = Caller { requester: person("../bob", ""), ..alice() };
    let decision = decide("roots = 'people/{person}'\ntools.shell = 'ask'", &caller, "id");
    assert_eq!(decision.confinement.writable, [layout().home.join("people/%2E.%2Fbob")]);
}

#[test]
fn a_flaw_is_reported_with_its_line_and_a_remedy() {
    for (last_lines, problem) in [
        ("efect = 'ask'", "Did you mean `effect`?"),
        ("effect = 'alow'", "Did you mean `allow`?"),
        ("effect = 'ask'\norigin = ['api', 'webhok']", "Did you mean `webhook`?"),
        ("effect = 'ask'\n[tool]", "Did you mean `tools`?"),
        ("effect = 'ask'\nid = 'First'", "an earlier rule has the id"),
        ("effect = 'ask'\ntool = '*_write'", "only at the end"),
        ("effect = 'ask'\ncommand = []", "leave it out"),
        ("effect = 'ask'\ncommand = 'git * push'", "plain leading words"),
        ("effect = 'allow'\ncommand = 'ls; rm'", "plain leading words"),
        ("effect = 'allow'\ncommand = './deploy'", "bare name"),
        ("effect = 'ask'\npath = '../x'", "`..`"),
        ("effect = 'ask'\npath = 'a['", "unclosed"),
        ("effect = 'ask'\nhost = 'https://example.com'", "no scheme"),
        ("effect = 'allow'\ncommand = 'curl'\nhost = 'example.com'", "ask or deny"),
        ("effect = 'allow'\nQuorum = 2", "only with effect"),
        ("effect = 'ask'\nquorum = 0", "at least 1"),
        ("effect = 'deny'\npath = '!docs/**'", "negates nothing"),
        ("effect = 'allow'\narguments.command = 'git *'", "`command = [...]`"),
        ("effect = 'ask'\nnetwork = false", "top of the file"),
        ("effect = 'ask'\n[tools]\nnetwork = false", "top of the file"),
        ("effect = 'ask'\nexpires = '3 dais'", "not a duration"),
        ("effect = 'ask'\nquorum = '2'", "expected a whole number"),
        ("effect = 'ask'\npost_to = '#ops'", "slack:C01"),
        ("effect = 'ask'\napprovers = 'bob'\nchoices = ['once', 'always']", "named approvers"),
        ("effect = 'ask'\nlend.secrets = ['KEY']", "`command`"),
        ("effect = 'ask'\ncommand = 'gh'\nlend.env.LD_PRELOAD = 'x'", "steers commands"),
        ("effect = 'ask'\ncommand = 'gh'\nlend.env.A = 'env:B'", "`lend.secrets`"),
        ("effect = 'ask'\ncommand = 'gh'\nlend = { env.A = 'x', secrets = ['A'] }", "secret too"),
    ] {
        let text = format!("[[rule]]\nid = 'first'\neffect = 'deny'\n\n[[rule]]\n{last_lines}");
        let error = parse_policy(&text, &layout()).unwrap_err();
        let line = format!("line {}: ", text.lines().count());
        assert!(error.starts_with(&line) && error.contains(problem), "{last_lines}: {error}");
    }
    assert!(parse_policy("\n[[rule]]\nid = 'a'", &layout()).unwrap_err().starts_with("line 2: "));
    assert!(parse_policy("[rule]\nid = 'a'", &layout()).unwrap_err().contains("`[[rule]]`"));
}

#[test]
fn under_a_baseline_that_denies_what_may_be_denied_is_and_a_denial_says_why() {
    let rules = "look allow command = 'kubectl get'\nelsewhere deny command = 'kubectl --server'";
    check("shell = 'deny'", rules, "kubectl get $x => deny elsewhere");
    check("shell = 'ask'", rules, "kubectl get $x => ask elsewhere");
    let why = |call| decide(&policy("shell = 'deny'", rules), &alice(), call).remarks.concat();
    assert_eq!(why("kubectl get pods | wc -l"), "No rule allows `wc -l`.");
    assert!(why("kubectl get --serv x").contains("`--server` counts also when it is cut short"));
    assert_eq!(why("kubectl get --server=x"), "");
}
