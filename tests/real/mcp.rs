//! The reference MCP servers, called by a scripted model.

use tempfile::TempDir;

use crate::support::*;

fn program(name: &str) -> String {
    let folder = std::env::var("REAL_MCP_PROGRAMS").expect("run scripts/test-real");
    format!("{folder}/mcp-server-{name}")
}

#[test]
fn an_edit_through_the_filesystem_server_waits_across_a_restart_and_is_made_once() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("tally");
    std::fs::write(&file, "count: end\n").unwrap();
    let config = format!("[mcp.fs]\ncommand = [{:?}, {:?}]", program("filesystem"), folder.path());
    let mut office = Office::prepared(&config, |home| {
        home.team_policy("'mcp__fs__*' = 'ask'\nmcp__fs__read_text_file = 'allow'");
    });
    let edits = json!([{"oldText": "end", "newText": "one end"}]);
    let request = office.asks(call("mcp__fs__edit_file", json!({"path": file, "edits": edits})));
    office.crash();
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "count: end\n");

    assert_has(&office.settle(&request, json!("once")), &["+count: one end"]);
    office.crash();
    let read = office.goes(call("mcp__fs__read_text_file", json!({"path": file})));
    assert_has(&read, &["count: one end"]);
}

#[test]
fn a_call_to_the_everything_server_waits_across_a_restart_and_its_grant_outlives_the_next() {
    let config = format!("[mcp.all]\ncommand = [{:?}, 'stdio']", program("everything"));
    let mut office = Office::prepared(&config, |home| home.team_policy("'mcp__all__*' = 'ask'"));
    let sum = |b: u32| call("mcp__all__get-sum", json!({"a": 40, "b": b}));
    let request = office.asks(sum(2));
    office.crash();
    assert_has(&office.settle(&request, json!("always")), &["42"]);
    office.crash();
    assert_has(&office.goes(sum(3)), &["43"]);
    office.asks(call("mcp__all__echo", json!({"message": "not granted"})));
}
