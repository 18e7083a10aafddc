use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use crate::support::*;

#[track_caller]
fn check(home: &Home, code: i32, words: &[&str]) {
    let printed = home.run(&["doctor"]);
    assert_has(&printed.out, words);
    assert_eq!(printed.code, code, "{}", printed.out);
}

#[test]
fn doctor_checks_a_home_that_was_never_served_and_creates_nothing() {
    let home = Home::empty();
    check(&home, 0, &["warn  token", "`layby serve` creates it", "tour", "none is running"]);
    assert_eq!(home.path("").read_dir().unwrap().count(), 0);
    home.write("layby.toml", "[tools]\nsystem_paths = ['nowhere']");
    check(&home, 0, &["warn  config", "nowhere, which does not exist"]);
    home.write("layby.toml", "[server]\nlisen = 'x'");
    check(&home, 2, &["fail  config", "line 2", "sandbox"]);
}

#[test]
fn doctor_finds_each_fault_of_a_served_home() {
    let home =
        Home::scripted("[[turn]]\nsteps = [{ say = 'hi' }]", "[secrets]\nMy_Key = 'some-value'");
    let service = home.serve();
    check(
        &home,
        0,
        &["rules can lend My_Key", "ok    policies", &format!("healthy at {}", service.url)],
    );
    let report: Value = serde_json::from_str(&home.run(&["doctor", "--json"]).out).unwrap();
    assert_eq!(report["ok"], true);
    assert_eq!(
        (&report["items"][1]["check"], &report["items"][1]["status"]),
        (&json!("token"), &json!("ok"))
    );

    service.process.signal(Signal::STOP);
    check(&home, 1, &["fail  service"]);
    service.kill_9();
    fs::set_permissions(home.path("admin.token"), PermissionsExt::from_mode(0o644)).unwrap();
    check(&home, 1, &["fail  token", "mode 644"]);
    home.write("policies/public.toml", "nonsense");
    check(&home, 2, &["fail  policies", "public.toml"]);
    fs::remove_file(home.path("play.toml")).unwrap();
    check(&home, 2, &["fail  model", "play.toml"]);
}
