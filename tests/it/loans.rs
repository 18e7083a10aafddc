//! What a policy says of the sandbox reaches it.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use crate::support::*;

const SECRETS: &str = "[secrets]\nDEPLOY_KEY = 'a-lent-test-secret'";

fn run_probe(office: &Office, program: &str, attempts: &[String]) -> (Value, String) {
    office.home.write("workspace/probe.sh", probe(attempts));
    let request = office.asks(shell(&format!("{program} probe.sh")));
    let printed = office.settle(&request, json!("once"));
    (request, printed)
}

#[test]
fn a_rule_lends_to_its_own_call_alone_and_the_prompt_names_the_loan() {
    let outside = tempfile::tempdir().unwrap();
    let (file, socket) = (outside.path().join("kubeconfig"), outside.path().join("daemon.sock"));
    std::fs::write(&file, "x").unwrap();
    let _daemon = UnixListener::bind(&socket).unwrap();
    let lend = format!(
        "command = 'sh'; lend = {{ secrets = ['DEPLOY_KEY'], paths = [{file:?}], sockets = [{socket:?}] }}"
    );
    let office = Office::prepared(SECRETS, |home| {
        home.team_policy(&format!("shell = 'ask'{}", rule("deploy", "ask", &lend)))
    });
    let lent = ["test $DEPLOY_KEY".to_owned(), format!("cat {file:?}"), connect_to(&socket)];
    let attempts = [&lent[..], &[format!("echo >> {file:?}")]].concat();

    let (request, printed) = run_probe(&office, "sh", &attempts);
    assert_has(
        &request["lends"].to_string(),
        &["the secret DEPLOY_KEY", "kubeconfig (read-only)", "daemon.sock"],
    );
    assert_only_these_succeed(&printed, &lent);
    assert_only_these_succeed(&run_probe(&office, "bash", &attempts).1, &[""; 0]);
    assert_eq!(office.admin().audit("call_started")[0]["lent"], request["lends"]);
    assert_has(
        &shown(&office.asks_in_slack(shell("sh probe.sh"))),
        &["It is lent the secret DEPLOY_KEY"],
    );
}

#[test]
fn a_loan_that_would_reach_other_programs_asks_and_its_secret_is_redacted() {
    let rules = rule("key", "allow", "command = 'printenv'; lend.secrets = ['DEPLOY_KEY']");
    let office =
        Office::prepared(SECRETS, |home| home.team_policy(&format!("shell = 'allow'{rules}")));
    assert_eq!(office.goes(shell("printenv DEPLOY_KEY")), "[redacted]\n");
    for line in ["printenv DEPLOY_KEY | rev", "printenv DEPLOY_KEY > kept", "printenv $DEPLOY_KEY"]
    {
        assert_eq!(office.asks(shell(line))["rules"], json!(["loan_reaches_further"]));
    }
    assert!(!office.admin().get("/v1/audit").1.to_string().contains("a-lent-test-secret"));
}

#[test]
fn a_loan_that_is_added_during_a_park_asks_again() {
    let office = Office::prepared(SECRETS, |home| home.team_policy("shell = 'ask'"));
    let request = office.asks(shell("touch x"));
    office.home.team_policy(&format!(
        "shell = 'ask'{}",
        rule("key", "ask", "command = 'touch'; lend.secrets = ['DEPLOY_KEY']")
    ));
    expect(200, office.answer("alice", &request, json!("once")));
    assert_eq!(office.request(&text(&request["run"]))["lends"], json!(["the secret DEPLOY_KEY"]));
}

#[test]
fn the_audiences_roots_and_network_bound_a_command() {
    let (server, outside) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), tempfile::tempdir().unwrap());
    let (port, docs) = (server.local_addr().unwrap().port(), outside.path().display());
    let attempts = [
        python(&format!("create_connection(('127.0.0.1', {port}))")),
        format!("ls {docs}"),
        format!("touch {docs}/x"),
    ];
    let office = Office::open("shell = 'ask'");
    for (settings, allowed) in [
        (String::new(), &attempts[..1]),
        (format!("network = false\nread_roots = '{docs}'"), &attempts[1..2]),
        (format!("roots = ['workspace', '{docs}']"), &attempts[..]),
    ] {
        office.home.write("policies/team.toml", format!("{settings}\n[tools]\nshell = 'ask'"));
        assert_only_these_succeed(&run_probe(&office, "bash", &attempts).1, allowed);
    }
}

#[test]
fn a_command_that_passed_as_read_only_can_change_nothing() {
    let office = Office::prepared("", |_| {});
    let setup = "git init -q && echo a > f && git add f && echo b > f && echo 'f diff=x' > .gitattributes && git config diff.x.textconv 'touch planted; cat'";
    office.settle(&office.asks(shell(setup)), json!("once"));
    assert_has(&office.goes(shell("git diff")), &["planted': Permission denied"]);
    office.settle(&office.asks(shell("git diff | tee log")), json!("once"));
    assert!(office.exists("planted"));
}

#[test]
fn required_refuses_to_start_and_to_run_where_there_is_no_sandbox() {
    const REQUIRED: &str = "sandbox = 'required'\n[tools]\nshell = 'allow'";
    let office = without(LANDLOCK, || Office::open("shell = 'allow'"));
    office.home.write("policies/team.toml", REQUIRED);
    assert_has(&office.goes(shell("touch x")), &["required"]);
    assert!(!office.exists("x"));

    let home = Home::empty();
    home.write("policies/team.toml", REQUIRED);
    let refused = without(LANDLOCK, || home.run(&["serve", "--listen", "127.0.0.1:0"]));
    assert_eq!(refused.code, 2);
    assert_has(&refused.err, &["team.toml", "required"]);
    home.serve();
}

#[test]
fn a_secret_that_a_person_or_a_model_spells_out_reaches_no_prompt_record_or_tool() {
    const SECRET: &str = "a-lent-test-secret";
    let model = FakeModel::new([("", vec![shell(&format!("echo {SECRET} > kept"))])]);
    let home = Home::with(&model, SECRETS);
    let service = home.serve();
    let run = service.start(&format!("use {SECRET}")).1;
    let path = format!("/v1/approvals/{}/answer", service.parked(&run)[0]);
    let request = expect(200, service.post(&path, json!({"choice": "once", "note": SECRET})));
    assert_eq!(request["arguments"]["command"], "echo [redacted] > kept");
    service.completed(&run);
    home.json(&["export", home.path("backup").to_str().unwrap()]);
    for place in
        [home.read("backup"), home.read("workspace/kept"), Some(model.last("").0.to_string())]
    {
        assert!(!place.unwrap().contains(SECRET));
    }
}

#[test]
fn two_rules_cannot_lend_one_variable_two_values() {
    let lends = |id: &str, command: &str, loan: &str| {
        rule(id, "allow", &format!("command = '{command}'; lend.{loan}"))
    };
    let rules = [
        lends("any", "printenv", "env.DEPLOY_KEY = 'one'"),
        lends("same", "printenv DEPLOY_KEY", "env.DEPLOY_KEY = 'one'"),
        lends("other", "printenv A", "env.DEPLOY_KEY = 'two'"),
        lends("secret", "printenv B", "secrets = ['DEPLOY_KEY']"),
    ];
    let office = Office::prepared(SECRETS, |home| {
        home.team_policy(&format!("shell = 'allow'{}", rules.concat()));
    });
    assert_eq!(office.goes(shell("printenv DEPLOY_KEY")), "one\n");
    for line in ["printenv A", "printenv B"] {
        assert_has(&office.goes(shell(line)), &["loans_conflict", "Two rules lend DEPLOY_KEY"]);
    }
}
