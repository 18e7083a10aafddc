//! The sandbox on a kernel that reports an older Landlock, and is then asked for no more than that has.

use std::os::unix::net::{UnixDatagram, UnixListener};

use crate::support::*;

fn supervise_with_abi(abi: u32, home: &Home, plan: &Value) -> String {
    let injection = format!("inject=landlock_create_ruleset:retval={abi}:when=1");
    supervise(home, &["strace", "-f", "-o", "/dev/null", "-e", &injection], plan)
}

#[test]
fn seccomp_closes_unix_sockets_where_landlock_cannot_and_a_loan_opens_them_all() {
    let (home, folder) = (Home::empty(), tempfile::tempdir().unwrap());
    let [lent, other, log] = ["lent", "other", "log"].map(|name| folder.path().join(name));
    let _listeners = [&lent, &other].map(|path| UnixListener::bind(path).unwrap());
    let _log = UnixDatagram::bind(&log).unwrap();
    let attempts = [
        python("socketpair()"),
        connect_to(&lent),
        connect_to(other),
        python(&format!("socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', '{}')", log.display())),
    ];
    let mut plan = plan(&home, &probe(&attempts));
    plan["required"] = json!(true);
    assert_only_these_succeed(&supervise_with_abi(6, &home, &plan), &attempts[..1]);
    plan["reach"]["sockets"] = json!([lent]);
    assert_only_these_succeed(&supervise_with_abi(6, &home, &plan), &attempts);
}

#[test]
fn an_old_landlock_still_closes_files_but_does_not_satisfy_required() {
    let home = Home::empty();
    home.write("secret", "text");
    let attempts = ["echo x > own", "kill -0 $PPID", "cat ../secret"];
    let mut plan = plan(&home, &probe(&attempts));
    assert_only_these_succeed(&supervise_with_abi(2, &home, &plan), &attempts[..2]);
    plan["required"] = json!(true);
    assert_has(
        &supervise_with_abi(2, &home, &plan),
        &["not run", "empty files", "signal the service"],
    );
}

#[test]
fn without_openat2_no_command_runs_and_the_cause_is_named() {
    let home = Home::empty();
    let refusing = ["strace", "-f", "-o", "/dev/null", "-e", "inject=openat2:error=ENOSYS"];
    assert_has(&supervise(&home, &refusing, &plan(&home, "touch ran")), &["openat2 is refused"]);
    assert_eq!(home.read("workspace/ran"), None);
    let doctor = home.command_under(&refusing, &["doctor"]).output().unwrap();
    assert_has(&String::from_utf8_lossy(&doctor.stdout), &["does not work", "openat2 is refused"]);
}
