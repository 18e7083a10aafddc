use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, prlimit};

use crate::support::*;

/// Notes its own pid and that of a process outside its group, and then waits.
pub const LINGERS: &str =
    "echo x >> n; setsid sleep 300 & echo $$ $! > pids; sleep 300; touch late";

#[track_caller]
pub fn await_death_of_the_lingering(home: &Home) {
    let pids = home.await_file("workspace/pids");
    until_true("the tool's processes to die", || !pids.split_whitespace().any(is_running));
}

#[test]
fn a_call_that_a_crash_cuts_off_is_killed_and_reported_uncertain_and_not_run_again() {
    let model = FakeModel::new([("go", vec![shell(LINGERS)])]);
    let home = Home::with(&model, "");
    let service = home.serve();
    let (_, run) = service.start("go");
    service.approve(&service.parked(&run)[0]);
    assert!(home.await_file("workspace/pids").split_whitespace().all(is_running));
    service.kill_9();
    await_death_of_the_lingering(&home);

    let service = home.serve();
    assert_eq!(service.completed(&run)["uncertain_calls"], 1);
    assert_has(&model.last("go").results()[0], &["uncertain", "may have taken effect"]);
    assert_eq!(
        (home.read("workspace/n").unwrap().as_str(), home.read("workspace/late")),
        ("x\n", None)
    );
}

#[test]
fn running_and_queued_turns_go_on_from_their_last_stored_step() {
    let gate = Gate::default();
    let model = FakeModel::new([("first", vec![shell("echo x >> n"), gate.then(say("finished"))])]);
    let home = Home::with(&model, "");
    home.team_policy("shell = 'allow'");
    let service = home.serve();
    let (session, first) = service.start("first");
    let second = service.say(&session, "second");
    model.await_requests("first", 2);

    let service = service.crash(&home);
    gate.open();
    assert_eq!(service.completed(&first)["output"], "finished");
    service.completed(&second);
    assert_eq!(home.read("workspace/n").unwrap(), "x\n");
}

#[test]
fn a_run_that_is_live_in_three_crashes_without_progress_ends() {
    let model = FakeModel::new([("go", vec![shell("echo x >> n; sleep 300"); 4])]);
    let home = Home::with(&model, "");
    home.team_policy("shell = 'allow'");
    let mut service = home.serve();
    let (_, run) = service.start("go");
    for crashes in 1..=3 {
        until_true("the next call", || home.read("workspace/n") == Some("x\n".repeat(crashes)));
        service = service.crash(&home);
    }
    assert_eq!(service.failed(&run, "owner_restarted")["uncertain_calls"], 3);
}

#[test]
fn progress_resets_the_count_and_neither_a_park_nor_a_clean_stop_adds_to_it() {
    let (early, late) = (Gate::default(), Gate::default());
    let model = FakeModel::new([(
        "go",
        vec![early.then(call("file_list", json!({}))), late.then(shell("touch a"))],
    )]);
    let home = Home::with(&model, "[server]\nshutdown_grace = '0s'");
    let mut service = home.serve();
    let (_, run) = service.start("go");
    for gate in [early, late] {
        service = service.crash(&home).crash(&home);
        for _ in 0..3 {
            service.terminate();
            service = home.serve();
        }
        gate.open();
        until_true("progress", || !service.audit("call_ended").is_empty());
    }
    let requests = service.parked(&run);
    let service = service.crash(&home).crash(&home).crash(&home);
    service.approve(&requests[0]);
    service.completed(&run);
}

#[test]
fn sigterm_lets_a_running_call_finish_and_starts_no_other() {
    let waits = shell("echo x > started; until [ -e go-on ]; do sleep 0.01; done; echo whole");
    let model = FakeModel::new([("go", vec![batch([waits, shell("touch next")])])]);
    let home = Home::with(&model, "[server]\nshutdown_grace = '5m'");
    home.team_policy("shell = 'allow'");
    let mut service = home.serve();
    let (_, run) = service.start("go");
    home.await_file("workspace/started");
    service.process.signal(Signal::TERM);
    until_true("the drain", || service.get("/healthz").0 == 503);
    home.write("workspace/go-on", "");
    assert!(service.process.exit().success());
    assert_eq!(home.read("workspace/next"), None);

    assert_eq!(home.serve().completed(&run)["uncertain_calls"], 0);
    assert_eq!(model.last("go").results(), ["whole\n", "[exit code 0]"]);
}

#[test]
fn sigterm_kills_a_call_that_outlasts_the_grace_time() {
    let model = FakeModel::new([("go", vec![shell(LINGERS)])]);
    let home = Home::with(&model, "[server]\nshutdown_grace = '50ms'");
    home.team_policy("shell = 'allow'");
    let service = home.serve();
    let (_, run) = service.start("go");
    home.await_file("workspace/pids");
    service.terminate();
    await_death_of_the_lingering(&home);
    assert_eq!(home.serve().completed(&run)["uncertain_calls"], 1);
}

#[test]
fn a_second_process_on_the_same_home_is_refused() {
    let home = Home::empty();
    let service = home.serve();
    let second = home.run(&["serve", "--listen", "127.0.0.1:0"]);
    assert_eq!(second.code, 1);
    assert_has(&second.err, &["another Layby process is already running", &service.url]);
    assert_eq!(home.run(&["runs", "list"]).out, "No runs.\n");
}

#[test]
fn a_store_from_a_newer_version_is_refused() {
    let home = Home::empty();
    home.serve().terminate();
    home.tamper(|key, value| {
        if key == b"!format" {
            *value = stored_record(b"99");
        }
    });
    let refused = home.run(&["serve", "--listen", "127.0.0.1:0"]);
    assert_eq!(refused.code, 1);
    assert_has(&refused.err, &["newer version", "format 99"]);
}

#[test]
fn crashes_do_not_count_against_a_child_that_waits_for_a_slot() {
    let gate = Gate::default();
    let model = FakeModel::new([
        ("delegate", vec![batch(vec![spawn("job"); 5])]),
        ("job", vec![gate.then(say("finished"))]),
    ]);
    let home = Home::with(&model, "[subagents]\nmax_concurrent = 1");
    let mut service = home.serve();
    let (session, turn) = service.start("delegate");
    service.completed(&turn);
    for crashes in 1..=3 {
        model.await_requests("job", crashes);
        service = service.crash(&home);
    }
    gate.open();
    let failed =
        service.all_ended(&session, 11).iter().filter(|run| run["outcome"] == "failed").count();
    assert!(failed <= 1, "{failed} children failed");
}

#[test]
fn a_command_does_not_outlive_its_supervisor() {
    let waits = shell("sleep 300 & echo $$ $! > pids; echo $PPID > supervisor; wait");
    let model = FakeModel::new([("go", vec![waits])]);
    for signal in [Signal::TERM, Signal::KILL] {
        let home = Home::with(&model, "");
        home.team_policy("shell = 'allow'");
        let service = home.serve();
        let run = service.start("go").1;
        let supervisor = home.await_file("workspace/supervisor").trim().parse().unwrap();
        kill_process(Pid::from_raw(supervisor).unwrap(), signal).unwrap();
        service.completed(&run);
        await_death_of_the_lingering(&home);
        assert_eq!(home.path("scratch").read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_store_that_cannot_be_written_acknowledges_nothing_and_comes_back_whole() {
    let model = FakeModel::new([("", vec![shell("echo $LAYBY_CALL_ID >> ran")])]);
    let home = Home::with(&model, "");
    let service = home.serve();
    let limit_file_size = |current| {
        let limit = Rlimit { current, ..getrlimit(Resource::Fsize) };
        prlimit(Some(Pid::from_child(&service.process.0)), Resource::Fsize, limit).unwrap();
    };
    ride_out_sick_disk(&home, &service, || limit_file_size(Some(4096)), || limit_file_size(None));
}
