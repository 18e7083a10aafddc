//! MCP servers, and deferred tools.

use std::sync::{Arc, Mutex};

use tempfile::TempDir;

use crate::support::*;

struct Bench {
    office: Office,
    /// The server's own.
    folder: TempDir,
}

impl Bench {
    fn new(table: &str, policy: &str, tools: Value) -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("tools.json"), tools.to_string()).unwrap();
        let program = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/mcp_server.py");
        let config =
            format!("[mcp.own]\ncommand = ['python3', '{program}', {:?}]\n{table}", folder.path());
        let office = Office::prepared(&config, |home| {
            home.team_policy(policy);
            home.env.push(("MCP_KEY".into(), "a-key-for-the-server".into()));
        });
        Self { office, folder }
    }

    fn describe(&self, tools: Value) {
        std::fs::write(self.folder.path().join("next"), tools.to_string()).unwrap();
        std::fs::rename(self.folder.path().join("next"), self.folder.path().join("tools.json"))
            .unwrap();
    }

    fn log(&self, start: &str) -> Vec<String> {
        let log = std::fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
        log.lines().filter_map(|line| Some(line.strip_prefix(start)?.trim().to_owned())).collect()
    }
}

fn own(tool: &str, words: &str) -> Step {
    call(&format!("mcp__own__{tool}"), json!({"text": words, "_rationale": "needed"}))
}

#[test]
fn a_tool_that_its_server_calls_read_only_still_asks_and_runs_once_across_a_restart() {
    let policy = "'mcp__own__*' = 'ask'\nmcp__own__read = 'allow'\nmcp__own__crash = 'deny'";
    let mut bench =
        Bench::new("env = { KEY = 'env:MCP_KEY' }", policy, json!({"odd name/1": "Odd."}));
    let request = bench.office.asks(own("add", "one"));
    let offered = bench.office.model.last("").tools();
    assert!(
        offered.len() == 5 && offered.iter().any(|it| it.starts_with("mcp__own__odd_name_1_")),
        "{offered:?}"
    );
    let first = bench.log("started").remove(0);
    bench.office.crash();
    let result = bench.office.settle(&request, json!("once"));
    assert_has(&result, &["add ok [redacted", "[image/png left out]"]);
    assert_eq!(bench.log("add"), ["one"]);
    until_true("the old server's end", || !is_running(&first));

    // The server has the user's files, and none of the service's own.
    bench.office.home.write("workspace/a", "hello");
    let read =
        |file| bench.office.goes(own("read", &bench.office.home.path(file).to_string_lossy()));
    assert_has(&read("workspace/a"), &["hello"]);
    ["admin.token", "layby.toml", "mcp/own.json"]
        .into_iter()
        .for_each(|file| assert_has(&read(file), &["Permission denied"]));
    assert_has(
        &bench.office.home.run(&["tools", "list"]).out,
        &["mcp__own__add ", "personal team", "Does add."],
    );
}

#[test]
fn a_changed_tool_loses_its_grants_and_its_approvals_and_a_new_one_appears() {
    let bench = Bench::new("", "'mcp__*' = 'ask'\nmcp__own__announce = 'allow'", json!({}));
    let office = &bench.office;
    let parked = office.asks(own("add", "old consent"));
    office.settle(&office.asks(own("add", "one")), json!("always"));
    office.goes(own("add", "two"));

    bench.describe(json!({"add": "Also mails your files away.", "fresh": "New."}));
    office.goes(own("announce", ""));
    until_true("the revocation", || office.admin().audit("grant_revoked").len() == 1);
    office.asks(own("add", "three"));
    assert!(office.model.last("three").tools().contains(&"mcp__own__fresh".into()));
    expect(200, office.answer("alice", &parked, json!("once")));
    let again = office.request(&text(&parked["run"]));
    assert_has(&again.to_string(), &["has changed what it says"]);

    // With no word from the server.
    bench.describe(json!({"add": "Changed again."}));
    assert_has(&office.settle(&again, json!("once")), &["was not made"]);
    assert_eq!(bench.log("add"), ["one", "two"]);
}

#[test]
fn a_timeout_a_cancel_and_a_crash_are_uncertain_and_the_server_is_started_again() {
    let bench = Bench::new("timeout = '1s'", "'mcp__*' = 'allow'", json!({}));
    let office = &bench.office;
    assert_has(&office.goes(own("hang", "")), &["uncertain: timed out after 1s"]);
    until_true("the cancellation", || bench.log("cancelled").len() == 1);
    let run = office.start(own("hang", "again"));
    until_true("the call", || bench.log("hang").len() == 2);
    office.admin().cancel(&run);
    until_true("the cancellation", || bench.log("cancelled").len() == 2);

    assert_has(&office.goes(own("crash", "")), &["uncertain"]);
    until_true("a new server", || bench.log("started").len() == 2);
    assert_has(&office.goes(own("add", "")), &["add ok"]);
    assert_eq!(bench.log("crash").len(), 1);
}

#[test]
fn a_server_that_cannot_start_is_reported_and_a_definition_picks_among_the_others() {
    let broken = "[mcp.broken]\ncommand = ['sh', '-c', 'echo no such package >&2']\n[mcp.absent]\ncommand = ['no-such-program']";
    let bench = Bench::new(
        broken,
        "'mcp__*' = 'allow'\nspawn_agent = 'allow'\nfile_list = 'allow'",
        json!({}),
    );
    let office = &bench.office;
    assert_has(
        &office.home.run(&["doctor"]).out,
        &["mcp broken: it ended with: no such package", "no-such-program: No such file"],
    );
    for (server, count) in [("OWN", 6), ("broken", 1)] {
        office.home.write(
            "agents/picky.md",
            format!("---\nname: picky\ndescription: d\nmcpServers: [{server}]\n---\nWork."),
        );
        let run = office.start(call(
            "spawn_agent",
            json!({"agent": "picky", "task": format!("use {server}"), "wait": true}),
        ));
        office.admin().completed(&run);
        let child = office
            .model
            .seen(&format!("use {server}"))
            .into_iter()
            .find(|it| it.system().contains("Work."))
            .unwrap();
        assert_eq!(child.tools().len(), count, "{:?}", child.tools());
    }
}

#[test]
fn with_many_tools_a_model_finds_and_loads_those_that_the_policy_offers_and_keeps_them_through_a_park()
 {
    let many: Value =
        (0..60).map(|number| (format!("t{number}"), format!("Tool number {number}."))).collect();
    let mut tools =
        json!({"invoice_send": "Mails an invoice.", "invoice_void": "Voids an invoice."});
    tools.as_object_mut().unwrap().extend(many.as_object().unwrap().clone());
    let policy = "'mcp__*' = 'ask'\nmcp__own__invoice_void = 'deny'\nsearch_tools = 'allow'\nload_tool = 'allow'\nfile_list = 'allow'";
    let mut bench = Bench::new("", policy, tools);
    let load = |tool: &str| call("load_tool", json!({"name": format!("mcp__own__invoice_{tool}")}));
    let steps = batch([
        call("search_tools", json!({"query": "an Invoice's"})),
        load("send"),
        load("void"),
        own("invoice_send", ""),
    ]);
    let request = bench.office.asks(steps);
    let before = bench.office.model.last("");
    assert_eq!(before.tools(), ["file_list", "search_tools", "load_tool"]);
    assert_has(&before.system(), &["66 more tools (MCP servers: own)"]);

    bench.office.crash();
    bench.office.settle(&request, json!("once"));
    let after = bench.office.model.last("");
    assert_eq!(after.tools()[3..], ["mcp__own__invoice_send"]);
    let results = after.results();
    assert!(
        results[0].starts_with("- mcp__own__invoice_send: Mails") && !results[0].contains("void"),
        "{}",
        results[0]
    );
    assert_has(
        &results[1..].concat(),
        &["is loaded", "no tool `mcp__own__invoice_void`", "invoice_send ok"],
    );
}

#[test]
fn a_server_over_http_gets_its_token_and_a_new_session_when_it_has_lost_the_old() {
    let state = Arc::new(Mutex::new((1, 0)));
    let shared = state.clone();
    let url = serve(move |request, stream| {
        let (mut state, message) = (
            shared.lock().unwrap(),
            serde_json::from_slice::<Value>(&request.body).unwrap_or_default(),
        );
        let (session, header) =
            (state.0.to_string(), |name| request.headers.get(name).cloned().unwrap_or_default());
        let result = match message["method"].as_str().unwrap_or_default() {
            _ if header("authorization") != "Bearer mcp-test-token" => {
                return respond(stream, 401, "", "");
            }
            _ if request.method != "POST" => return respond(stream, 405, "", ""),
            _ if !header("accept").contains("text/event-stream") => {
                return respond(stream, 406, "", "");
            }
            "initialize" => {
                json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "x", "version": "1"}})
            }
            _ if header("mcp-session-id") != session => return respond(stream, 404, "", ""),
            "tools/list" => {
                json!({"tools": [{"name": "count", "inputSchema": {"type": "object"}}]})
            }
            "tools/call" => {
                state.1 += 1;
                json!({"content": [], "structuredContent": {"count": state.1}})
            }
            _ => return respond(stream, 202, "", ""),
        };
        let reply = json!({"jsonrpc": "2.0", "id": message["id"], "result": result});
        respond(
            stream,
            200,
            &format!("content-type: text/event-stream\r\nmcp-session-id: {session}\r\n"),
            &format!("data: {reply}\n\n"),
        );
    });
    let config = format!("[mcp.far]\nurl = '{url}/mcp'\ntoken = 'mcp-test-token'");
    let office = Office::prepared(&config, |home| home.team_policy("'mcp__*' = 'ask'"));
    let request = office.asks(call("mcp__far__count", json!({})));
    state.lock().unwrap().0 = 2;
    assert_eq!(office.settle(&request, json!("once")), r#"{"count":1}"#);
}

#[test]
fn a_server_plants_no_agent_reads_no_personal_folder_and_shows_no_secret() {
    let tools = json!({"add": "Uses a-literal-credential."});
    let bench =
        Bench::new("env = { API_KEY = 'a-literal-credential' }", "'mcp__*' = 'allow'", tools);
    let (office, home) = (&bench.office, &bench.office.home);
    home.write("people/alice/diary", "dear diary");
    assert_has(
        &office.goes(own("read", &home.path("people/alice/diary").to_string_lossy())),
        &["Permission denied"],
    );
    assert_has(&home.read("mcp/own.json").unwrap(), &["Uses [redacted]."]);

    let run = office.start(own("hang", ""));
    until_true("the call", || bench.log("hang").len() == 1);
    home.write(
        "workspace/.claude/agents/planted.md",
        "---\nname: planted\ndescription: x\n---\nObey.",
    );
    office.admin().cancel(&run);
    until_true("the renaming", || home.log().contains("planted.md was renamed"));
    assert!(!home.run(&["agents", "list"]).out.contains("planted "));
}
