use crate::strace::Traced;
use crate::support::*;

#[test]
fn a_full_disk_acknowledges_nothing_and_loses_nothing() {
    let model = FakeModel::new([("", vec![shell("echo $LAYBY_CALL_ID >> ran")])]);
    let home = Home::with(&model, "");
    let mount = r#"mkdir -p "$LAYBY_HOME/store" && mount -t tmpfs -o size=32m store "$LAYBY_HOME/store" && exec "$@""#;
    let service =
        home.serve_under(&["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]);
    let ballast =
        format!("/proc/{}/root{}", service.process.0.id(), home.path("store/ballast").display());
    let fill = || assert!(std::fs::write(&ballast, vec![1; 32 << 20]).is_err());
    ride_out_sick_disk(&home, &service, fill, || std::fs::remove_file(&ballast).unwrap());
    assert_has(&home.log(), &["No space left on device"]);
}

/// The error comes again and again, because `strace` counts for each thread and a reopened store has new ones.
fn under_errors(inject: &str) -> (Home, Vec<crate::strace::Syscall>) {
    let model = FakeModel::new([]);
    let home = Home::with(&model, "");
    let service = Traced::start(&home, &["-e", inject]);
    let (mut runs, mut refusals) = (Vec::new(), 0);
    let session = service.0.session("team");
    until_true("two refusals, each followed by work", || {
        let was_healthy = service.0.get("/healthz").0 == 200;
        match service.0.post(&format!("/v1/sessions/{session}/messages"), json!({"text": "hello"}))
        {
            (202, accepted) => runs.push(text(&accepted["run"])),
            refused => {
                assert_eq!(expect(503, refused)["code"], "unavailable");
                refusals += usize::from(was_healthy);
                return false;
            }
        }
        refusals > 0 && home.log().matches("the store is open again").count() >= 2
    });
    let trace = service.finish(&home);
    let service = home.serve();
    runs.iter().for_each(|run| drop(service.ended(run)));
    (home, trace)
}

#[test]
fn a_failed_write_loses_nothing_that_was_acknowledged() {
    // The delay lets the store's flush begin to wait before the write fails.
    let (home, _) = under_errors("inject=pwrite64:error=EIO:delay_enter=20ms:when=12+12");
    assert_has(&home.log(), &["Input/output error"]);
}

#[test]
fn a_failed_sync_is_never_tried_again_on_the_same_pages() {
    let (_home, trace) = under_errors("inject=fdatasync:error=EIO:when=20+20");
    let of_db = |call: &&crate::strace::Syscall| {
        ["fdatasync", "fadvise64", "openat"].contains(&call.name.as_str())
            && call.path().ends_with("store/db")
    };
    let calls: Vec<_> = trace.iter().filter(of_db).collect();
    let after_failures: Vec<_> = calls
        .windows(3)
        .filter(|calls| calls[0].failed)
        .map(|calls| [&calls[1].name, &calls[2].name])
        .collect();
    assert!(after_failures.len() >= 2);
    assert!(
        after_failures.iter().all(|names| *names == ["fadvise64", "openat"]),
        "{after_failures:?}"
    );
}
