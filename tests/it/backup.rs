use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

fn export(home: &Home) -> String {
    let file = home.path("backup.jsonl").display().to_string();
    let exported = home.run(&["export", &file]);
    assert_eq!(exported.code, 0, "{}", exported.err);
    file
}

#[test]
fn old_buttons_work_after_an_import_and_warn_that_the_call_may_have_run() {
    let (model, slack) = (
        FakeModel::new([("delegate", vec![spawn("job")]), ("job", vec![shell("echo x >> n")])]),
        FakeSlack::start(),
    );
    let home = Home::with(&model, &slack.config());
    let service = home.serve();
    let message = slack_message("U01", "1.1", "<@UBOT> delegate");
    service.slack_event(&message);
    let prompt = slack.await_prompt();
    slack.await_words("done");
    let (audit, file) = (service.items("/v1/audit"), export(&home));
    assert_eq!(std::fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    service.kill_9();

    let restored = Home::with(&model, &slack.config());
    assert_eq!(restored.run(&["import", &file]).code, 0);
    let service = restored.serve();
    assert_eq!(service.items("/v1/audit")[..audit.len()], audit);
    assert_eq!(buttons(&slack.await_words("may already have run")).len(), 4);
    let request = service.items("/v1/approvals?state=open").remove(0);
    assert_has(
        &restored.run(&["approvals", "show", &text(&request["id"])]).out,
        &["may already have run"],
    );
    let (session, child) = (text(&request["session"]), text(&request["run"]));
    restored.await_file(&format!("sessions/{session}/subagents/{child}/task.md"));

    service.slack_event(&message);
    service.slack_click("U01", &prompt, "once");
    service.all_ended(&session, 3);
    assert_eq!(restored.read("workspace/n").unwrap(), "x\n");
    assert_eq!(slack.await_words("Approved by alice")["ts"], prompt["ts"]);
}

#[test]
fn calls_that_were_approved_and_unfinished_are_uncertain_after_an_import() {
    let model = FakeModel::new([
        ("running", vec![batch([shell("echo x > started; sleep 300"), shell("touch second")])]),
        ("half", vec![batch([shell("touch approved"), shell("touch open")])]),
    ]);
    let home = Home::with(&model, "");
    let service = home.serve();
    let ((_, running), (_, half)) = (service.start("running"), service.start("half"));
    service.parked(&running).iter().for_each(|request| service.approve(request));
    let [approved, open] = service.parked(&half).try_into().unwrap();
    service.approve(&approved);
    home.await_file("workspace/started");
    service.kill_9();

    let restored = Home::with(&model, "");
    assert_eq!(restored.run(&["import", &export(&home)]).code, 0);
    let service = restored.serve();
    assert_eq!(service.completed(&running)["uncertain_calls"], 2);
    service.approve(&open);
    assert_eq!(service.completed(&half)["uncertain_calls"], 1);
    assert_has(&model.last("half").results()[0], &["uncertain", "restored from a backup"]);
    let made: Vec<_> = restored
        .path("workspace")
        .read_dir()
        .unwrap()
        .map(|file| file.unwrap().file_name())
        .collect();
    assert_eq!(made, ["open"]);
}

#[test]
fn an_export_under_load_is_of_one_moment() {
    let script = "[[turn]]\nsteps = [{ call = 'file_list' }, { say = 'done' }]";
    let home = Home::scripted(script, "");
    let service = home.serve();
    (0..300).for_each(|_| drop(service.start("hello")));
    let exporting = AtomicBool::new(true);
    let file = std::thread::scope(|scope| {
        scope.spawn(|| {
            while exporting.load(Ordering::Relaxed) {
                service.start("hello");
            }
        });
        let exported = home.run(&["export", home.path("backup").to_str().unwrap()]);
        exporting.store(false, Ordering::Relaxed);
        assert_eq!(exported.code, 0, "{}", exported.err);
        home.path("backup")
    });

    let restored = Home::scripted(script, "");
    assert_eq!(restored.run(&["import", file.to_str().unwrap()]).code, 0);
    let service = restored.serve();
    let runs = until("every run to end", || {
        Some(service.items("/v1/runs"))
            .filter(|runs| runs.iter().all(|run| run["state"] == "ended"))
    });
    assert!(runs.len() >= 300 && runs.iter().all(|run| run["outcome"] == "completed"));
    assert_eq!(service.audit("run_ended").len(), runs.len());
}

#[test]
fn a_backup_that_is_not_whole_is_refused_and_leaves_no_store() {
    let home = Home::empty();
    assert_has(&home.run(&["export", home.path("unused").to_str().unwrap()]).err, &["no store"]);
    home.run(&["chat"]);
    let whole = std::fs::read_to_string(export(&home)).unwrap();
    assert_has(&home.run(&["import", &export(&home)]).err, &["has a store already"]);
    expect(403, Home::scripted("turn = []", "").serve().with_token(BOB_TOKEN).get("/v1/export"));

    let restored = Home::empty();
    let import = |content: &str| {
        restored.write("file", content);
        restored.run(&["import", restored.path("file").to_str().unwrap()])
    };
    for (content, why) in [
        (whole[..whole.len() - 20].to_owned(), "cut short"),
        (whole[..whole.trim_end().rfind('\n').unwrap()].to_owned(), "cut short"),
        (whole.replace("tour.txt", "your.txt"), "checksum"),
        (whole.replace("\"layby_backup\":1", "\"layby_backup\":2"), "another version"),
        (whole.repeat(2), "follows its end"),
        ("hello".to_owned(), "not a Layby backup"),
    ] {
        let refused = import(&content);
        assert_has(&refused.err, &[why]);
        assert!(
            refused.code == 1
                && !restored.path("store").exists()
                && !restored.path("store.partial").exists()
        );
    }
    assert_eq!(import(&format!("\u{feff}{}", whole.replace('\n', "\r\n\r\n"))).code, 0);
}

#[test]
fn an_export_replaces_only_an_older_backup_and_only_by_a_complete_one() {
    let home = Home::empty();
    home.run(&["chat"]);
    for (path, why) in
        [("layby.toml", "left alone"), ("store/db", "store's folder"), ("agents", "name a file")]
    {
        assert_has(&home.run(&["export", home.path(path).to_str().unwrap()]).err, &[why]);
    }
    let file = export(&home);
    let complete = home.read("backup.jsonl");
    home.tamper(|key, value| value.truncate(if key.starts_with(b"u") { 20 } else { usize::MAX }));
    let exported = home.run(&["export", &file]);
    assert_has(&(exported.out + &exported.err), &["backup.jsonl.incomplete", "were damaged"]);
    assert_eq!((exported.code, home.read("backup.jsonl")), (3, complete));
}

#[test]
fn a_restore_in_place_leaves_no_result_of_a_run_that_is_parked_again() {
    let home = Home::empty();
    home.run(&["chat"]);
    let file = export(&home);
    home.run_with_input(&["chat"], "y\n");
    std::fs::rename(home.path("store"), home.path("store.old")).unwrap();
    assert_eq!(home.run(&["import", &file]).code, 0);
    let request = home.serve().items("/v1/approvals?state=open").remove(0);
    let folder =
        format!("sessions/{}/subagents/{}", text(&request["session"]), text(&request["run"]));
    let _service = home.serve();
    assert_has(&home.await_file(&format!("{folder}/result.before-restore.md")), &["completed"]);
    assert_eq!(home.read(&format!("{folder}/result.md")), None);
}
