use crate::support::*;

#[test]
fn a_pause_holds_every_start_through_a_crash_and_the_calls_are_judged_when_it_ends() {
    let mut office = Office::open("shell = 'ask'\nfile_write = 'allow'\nfile_list = 'allow'");
    expect(403, office.alice().post("/v1/pause", json!({})));
    let paused = office.home.run(&["pause", "--note", "an incident"]);
    assert_has(&paused.out, &["Paused by admin", "an incident"]);
    let allowed = office.start(call("file_write", json!({"path": "a", "content": ""})));
    let doomed = office.start(call("file_list", json!({})));
    let request = office.asks(shell("touch b"));
    expect(200, office.answer("alice", &request, json!("once")));
    office.model.await_requests("", 3);
    for _ in 0..3 {
        office.crash();
        // A turn that needs no tool shows that the others have had their chance.
        office.admin().completed(&office.alice().start("hello").1);
    }
    assert_has(&office.home.log(), &["admin paused the service"]);
    assert_has(&office.home.run(&["doctor"]).out, &["Paused by admin"]);
    assert_eq!(office.admin().audit("call_started").len(), 0);

    office.home.team_policy("shell = 'ask'\nfile_write = 'allow'");
    for _ in 0..2 {
        assert_has(&office.home.run(&["resume"]).out, &["Not paused"]);
    }
    office.admin().completed(&allowed);
    office.admin().completed(&text(&request["run"]));
    assert_eq!(office.admin().completed(&doomed)["denied_calls"], 1);
    assert!(office.exists("a") && office.exists("b"));
    assert_eq!(
        (
            office.admin().audit("service_paused").len(),
            office.admin().audit("service_resumed").len()
        ),
        (1, 1)
    );
}
