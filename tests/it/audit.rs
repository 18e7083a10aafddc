//! Reading the audit: filters, formats, one call's story, and who may.

use sha2::{Digest, Sha256};

use crate::support::*;

const AUDITOR: &str = "[people.carol]\nroles = ['auditor']\ntoken = 'carol-test-token'";
const HOSTILE: &str = "=cmd|'/c calc'!A1 \u{1b}[2J\u{202e}\n9  forged, \"line\"";

/// alice's call, which bob tries to approve before she does. Returns the run and the request.
fn approved_call(service: &Service) -> (String, String) {
    let alice = service.with_token(ALICE_TOKEN);
    let (_, run) = alice.start("go");
    let request = alice.parked(&run).remove(0);
    expect(403, service.with_token(BOB_TOKEN).answer(&request, "once"));
    alice.approve(&request);
    alice.completed(&run);
    (run, request)
}

fn model() -> FakeModel {
    let arguments = json!({"command": format!("touch '{}'", HOSTILE.replace(['\'', '/'], "")), "_rationale": HOSTILE});
    FakeModel::new([("go", vec![call("shell", arguments)])])
}

#[track_caller]
fn printed(home: &Home, arguments: &[&str]) -> String {
    let printed = home.run(&[&["audit"], arguments].concat());
    assert_eq!(printed.code, 0, "{}{}", printed.out, printed.err);
    printed.out
}

fn listed(home: &Home, filter: &[&str]) -> Vec<Value> {
    let list: Value = printed(home, &[&["list", "--json"], filter].concat()).parse().unwrap();
    list["items"].as_array().unwrap().clone()
}

#[test]
fn filters_give_the_same_with_the_service_running_and_stopped() {
    let model = model();
    let home = Home::with(&model, "");
    let service = home.serve();
    let (run, request) = approved_call(&service);
    let (session, other) = service.start("go");
    expect(200, service.answer(&service.parked(&other)[0], "deny"));
    service.completed(&other);
    let call = text(&service.audit("approval_opened")[0]["call"]);
    let today = text(&service.audit("run_ended")[1]["at"])[..10].to_owned();
    let cases: [(&[&str], &str); 11] = [
        (&["--person", "BOB"], "answer_refused"),
        (&["--person", "alice", "--kind", "approval_answered"], "approval_answered"),
        (
            &["--session", &session, "--tool", "shell"],
            "decision approval_opened approval_answered call_ended",
        ),
        (&["--effect", "allow", "--audience", "team", "--since", "1h"], "decision"),
        (&["--run", &run, "--kind", "run_ended", "--until", &today], "run_ended"),
        (
            &["--call", &call],
            "decision approval_opened approval_answered decision call_started call_ended",
        ),
        (
            &["--approval", &request],
            "approval_opened answer_refused approval_answered decision call_started",
        ),
        (&["--audience", "public", "--tool", "shell"], ""),
        (&["--until", "1h"], ""),
        (&["--since", "2999-01-01T00:00:00+02:00"], ""),
        (&["--after", "999"], ""),
    ];
    let check = || {
        for (filter, kinds) in cases {
            let found: Vec<_> = listed(&home, filter).iter().map(|it| text(&it["kind"])).collect();
            assert_eq!(found.join(" "), kinds, "{filter:?}");
        }
    };
    check();
    let all = service.items("/v1/audit");
    assert_eq!(service.items("/v1/audit?since=30d&person=bob&tool=").len(), 1);
    service.kill_9();
    check();
    assert_eq!(listed(&home, &[]), all);
    assert_eq!(printed(&home, &["list", "--until", "1h"]), "No records.\n");
}

#[test]
fn a_filter_that_makes_no_sense_is_refused_by_name() {
    let home = Home::scripted("turn = []", "");
    assert_has(&home.run(&["audit", "list"]).err, &["no store"]);
    let service = home.serve();
    for (name, value, why) in [
        ("kind", "decisions", "one of: decision, approval_opened"),
        ("effect", "maybe", "allow, ask, deny"),
        ("audience", "all", "personal, team, public"),
        ("since", "yesterday", "like 30d"),
        ("session", "12", "invalid"),
        ("persons", "bob", "person"),
    ] {
        let problem = expect(400, service.get(&format!("/v1/audit?{name}={value}")));
        assert_has(&text(&problem["detail"]), &[name, why]);
        let refused = home.run(&["audit", "list", &format!("--{name}"), value]);
        assert_has(&refused.err, &[name, why]);
        assert_eq!(refused.code, 2);
    }
    expect(400, service.get("/v1/audit?tool=a&tool=b"));
}

#[test]
fn only_admins_and_auditors_read_it() {
    let mut home = Home::scripted("turn = []", AUDITOR);
    let service = home.serve();
    for path in ["/v1/audit", "/v1/audit?person=bob", "/v1/audit/heads", "/v1/audit/unindexed"] {
        expect(200, service.with_token("carol-test-token").get(path));
        expect(403, service.with_token(BOB_TOKEN).get(path));
        expect(401, service.with_token("nobody").get(path));
    }
    for (token, code) in [("carol-test-token", 0), (BOB_TOKEN, 1)] {
        home.env = vec![("LAYBY_TOKEN".into(), token.into())];
        for command in ["list", "verify", "checkpoint"] {
            assert_eq!(home.run(&["audit", command]).code, code, "{command}");
        }
    }
}

#[test]
fn csv_is_safe_in_a_spreadsheet_and_the_table_in_a_terminal() {
    let model = model();
    let home = Home::with(&model, "");
    let service = home.serve();
    approved_call(&service);
    let csv = printed(&home, &["list", "--format", "csv", "--tool", "shell"]);
    let mut reader = csv::Reader::from_reader(csv.as_bytes());
    let column = reader.headers().unwrap().iter().position(|name| name == "rationale").unwrap();
    let rows: Vec<_> = reader.records().map(Result::unwrap).collect();
    assert_eq!(
        (rows.len(), &rows[0][column]),
        (6, "'=cmd|'/c calc'!A1 \\u{1b}[2J\\u{202e}\n9  forged, \"line\"")
    );
    assert!(rows.iter().flatten().all(|cell| !cell.starts_with(['=', '+', '-', '@', '\t', '\r'])));
    assert_eq!(printed(&home, &["list", "--format", "csv", "--tool", "none"]).lines().count(), 1);

    let table = printed(&home, &["list", "--tool", "shell"]);
    assert!(table.lines().count() == 7 && !table.contains(['\u{1b}', '\u{202e}']), "{table}");

    let full = std::fs::OpenOptions::new().write(true).open("/dev/full").unwrap();
    let cut_short = home.command(&["audit", "list"]).stdout(full).output().unwrap();
    assert_eq!(cut_short.status.code(), Some(1));
}

/// By the recipe in docs/audit.md, over several pages.
#[test]
fn an_outsider_can_check_a_json_lines_export_against_a_checkpoint() {
    let model = FakeModel::new([(
        "go",
        vec![
            batch(vec![call("file_list", json!({})); 128]),
            shell("true"),
            batch(vec![call("file_list", json!({"path": "."})); 128]),
            batch(vec![call("file_list", json!({})); 128]),
        ],
    )]);
    let home = Home::with(&model, "");
    let service = home.serve();
    service.completed(&service.start("go").1);
    let export = printed(&home, &["list", "--format", "jsonl"]);
    let own_fields =
        regex::Regex::new(r#""hash":"([0-9a-f]{64})","seal":"[0-9a-f]{32}","#).unwrap();
    let mut hash = vec![0; 32];
    for line in export.lines() {
        hash = Sha256::digest([&hash, own_fields.replace(line, "").as_bytes()].concat()).to_vec();
        assert_eq!(hex::encode(&hash), own_fields.captures(line).unwrap()[1]);
    }
    let count = export.lines().count();
    assert!(count > 1000 && listed(&home, &[]).len() == count);
    let checkpoint = format!("layby-audit:{count}:{}\n", hex::encode(hash));
    assert_eq!(printed(&home, &["checkpoint"]), checkpoint);
    assert_eq!(listed(&home, &["--kind", "call_ended"]).len(), 385);
}

#[test]
fn a_calls_story_is_told_after_its_run_is_gone() {
    let model = model();
    let home = Home::with(&model, "");
    let service = home.serve();
    let (run, request) = approved_call(&service);
    let call = text(&service.audit("approval_opened")[0]["call"]);
    let story = printed(&home, &["explain", &call]);
    let mut rest = story.as_str();
    for part in [
        "Requester  alice",
        "Origin     api",
        "Reason     =cmd",
        "Allowed by alice",
        "Needs approval (rule",
        "Asked alice",
        "An answer from bob (once) was refused",
        "alice approved it (once)",
        "Checked again after approval, and allowed",
        "Started",
        "Ended",
        "The run ended: completed",
    ] {
        rest =
            rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in turn in:\n{story}")).1;
    }
    assert!(!story.contains(['\u{1b}', '\u{202e}']) && !story.contains("\n9  forged"), "{story}");

    service.terminate();
    let config = home.read("layby.toml").unwrap();
    home.write("layby.toml", config + "\n[retention]\nsessions = '1s'\n");
    let service = home.serve();
    until_true("the run to go", || service.get(&format!("/v1/runs/{run}")).0 == 404);
    assert_eq!(printed(&home, &["explain", &request]), story);
    let json: Value = printed(&home, &["explain", &call, "--json"]).parse().unwrap();
    assert_eq!(
        (&json["allowed_by"]["people"], &json["rationale"], &json["outcome"]),
        (&json!(["alice"]), &json!(HOSTILE), &json!("completed"))
    );
    printed(&home, &["verify"]);

    let unknown = home.run(&["audit", "explain", &run]);
    assert!(unknown.code == 1 && unknown.err.contains("no call or request"), "{}", unknown.err);
}
