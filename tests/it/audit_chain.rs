//! What `layby audit verify` finds in a store that someone has been at.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering};

use sha2::{Digest, Sha256};

use crate::support::*;

const SCRIPT: &str = "[[turn]]\nsteps = [{ call = 'file_list' }, { say = 'done' }]";
const HEAD: &[u8] = b"!audit/head";

/// Starts the service, adds records, and kills it. Returns the number of the last.
fn work(home: &Home) -> u64 {
    let service = home.serve();
    (0..2).for_each(|_| drop(service.completed(&service.start("go").1)));
    service.items("/v1/audit").last().unwrap()["sequence"].as_u64().unwrap()
}

fn used_home() -> (Home, u64) {
    let home = Home::scripted(SCRIPT, "");
    let last = work(&home);
    (home, last)
}

fn record(sequence: u64) -> Vec<u8> {
    [b"u".as_slice(), &sequence.to_be_bytes()].concat()
}

/// With a checksum that fits, as someone would who means it.
fn edit(home: &Home, wanted: &[u8], change: impl Fn(&str) -> String) {
    let changed = home.tamper(|key, value| {
        if key.strip_prefix(b"^").unwrap_or(key) == wanted {
            let json = change(str::from_utf8(&value[RECORD_HEADER..]).unwrap()).into_bytes();
            *value = stored_record(&json);
        }
    });
    assert!(changed > 0);
}

fn remove(home: &Home, key: &[u8]) -> Value {
    let value = home.stored().remove(key).unwrap();
    home.tamper(|found, value| value.truncate(if found == key { 0 } else { usize::MAX }));
    serde_json::from_slice(&value[RECORD_HEADER..]).unwrap()
}

#[track_caller]
fn verify(home: &Home, more: &[&str], code: i32, parts: &[&str]) {
    let printed = home.run(&[&["audit", "verify"], more].concat());
    assert_eq!(printed.code, code, "{}{}", printed.out, printed.err);
    assert_has(&(printed.out + &printed.err), parts);
}

fn checkpoint(home: &Home) -> String {
    home.run(&["audit", "checkpoint"]).out.trim().to_owned()
}

fn export(home: &Home) -> String {
    let file = home.path("backup").display().to_string();
    home.run(&["export", &file]);
    file
}

/// A fresh home with this one's backup, and the import's exit code.
fn moved(home: &Home) -> (Home, i32) {
    let other = Home::scripted(SCRIPT, "");
    let code = other.run(&["import", &export(home)]).code;
    (other, code)
}

#[test]
fn it_verifies_under_load_and_after_every_kill() {
    let home = Home::scripted(SCRIPT, "");
    let mut kept = String::from("\u{feff}");
    for _ in 0..3 {
        let (service, busy) = (home.serve(), AtomicBool::new(true));
        (0..40).for_each(|_| drop(service.start("go")));
        let verified = std::thread::scope(|scope| {
            scope.spawn(|| {
                while busy.load(Ordering::Relaxed) {
                    service.completed(&service.start("go").1);
                }
            });
            let verified = home.run(&["audit", "verify"]);
            busy.store(false, Ordering::Relaxed);
            verified
        });
        assert_eq!(verified.code, 0, "{}", verified.out);
        (0..20).for_each(|_| drop(service.start("go")));
        kept += &format!("{}\r\n", checkpoint(&home));
        service.kill_9();
        home.write("kept", &kept);
        let file = home.path("kept").display().to_string();
        verify(&home, &["--checkpoint", &file], 0, &["intact", "matches the checkpoint"]);
    }
    verify(&home, &["--checkpoint", "no-such-file"], 2, &["no file `no-such-file`"]);
}

#[test]
fn an_edit_damage_and_a_gap_are_named_and_no_import_mends_them() {
    let (home, last) = used_home();
    let (edited, damaged, missing) = (last - 6, last - 4, last - 2);
    edit(&home, &record(edited), |line| line.replace("admin", "alice"));
    home.tamper(|key, value| value.truncate(if key == record(damaged) { 20 } else { usize::MAX }));
    remove(&home, &record(missing));
    let (edited, missing) =
        (format!("record {edited}: edited"), format!("record {missing}: missing"));
    let damaged = format!("record {damaged}: damaged");
    let all = [edited.as_str(), &missing, &damaged];
    verify(&home, &[], 1, &all);
    let service = home.serve();
    service.completed(&service.start("go").1);
    verify(&home, &[], 1, &all);
    verify(&home, &["--json"], 1, &[r#""ok":false"#, r#""flaw":"edited""#]);
    assert_eq!(service.audit("damaged").len(), 1);

    let (other, code) = moved(&home);
    assert_eq!(code, 3);
    verify(&other, &[], 1, &[&edited, &missing]);
}

#[test]
fn a_cut_tail_is_found_before_and_after_the_next_commit() {
    let (home, last) = used_home();
    remove(&home, &record(last));
    verify(&home, &[], 1, &[&format!("record {last}: cut from the end")]);
    work(&home);
    verify(&home, &[], 1, &[&format!("record {last}: missing")]);
}

#[test]
fn a_head_moved_to_hide_a_cut_is_laundered_by_neither_a_commit_nor_a_backup() {
    for by_backup in [false, true] {
        let (home, last) = used_home();
        remove(&home, &record(last));
        let list: Value = home.run(&["audit", "list", "--json"]).out.parse().unwrap();
        let new_last = list["items"].as_array().unwrap().last().unwrap();
        edit(&home, HEAD, |head| {
            let mut head: Value = head.parse().unwrap();
            ["sequence", "hash", "seal"].iter().for_each(|it| head[it] = new_last[it].clone());
            head.to_string()
        });
        verify(&home, &[], 1, &["the head's seal is false"]);
        assert_eq!(home.run(&["audit", "checkpoint"]).code, 1);
        let home = if by_backup { moved(&home).0 } else { home };
        work(&home);
        verify(&home, &[], 1, &[&format!("record {last}: at "), "a false head"]);
    }
}

#[test]
fn an_audit_that_was_removed_whole_is_missed() {
    let (home, last) = used_home();
    (1..=last).map(record).chain([HEAD.to_vec()]).for_each(|key| drop(remove(&home, &key)));
    verify(&home, &[], 1, &["the head is missing"]);
    work(&home);
    verify(&home, &[], 1, &["without its head"]);
}

#[test]
fn a_store_put_back_to_an_older_copy_fails_its_checkpoint() {
    let (home, older) = used_home();
    fs::create_dir(home.path("older")).unwrap();
    for file in home.path("store").read_dir().unwrap().map(Result::unwrap) {
        if file.path().is_file() {
            fs::copy(file.path(), home.path("older").join(file.file_name())).unwrap();
        }
    }
    let (last, kept) = (work(&home), checkpoint(&home));
    fs::remove_dir_all(home.path("store")).unwrap();
    fs::rename(home.path("older"), home.path("store")).unwrap();
    verify(&home, &[], 0, &["Without --checkpoint"]);
    let lost = format!("records {} to {last}: in the checkpoint but not in the store", older + 1);
    verify(&home, &["--checkpoint", &kept], 1, &[&lost]);
    work(&home);
    verify(
        &home,
        &["--checkpoint", &kept],
        1,
        &[&format!("record {last}: not as in the checkpoint")],
    );
}

#[test]
fn a_lost_or_replaced_key_is_never_passed_over() {
    let (home, last) = used_home();
    let key = home.read("audit.key").unwrap();
    home.write("audit.key", "another key");
    verify(&home, &[], 1, &[&format!("records 1 to {last}: sealed by key")]);
    fs::remove_file(home.path("audit.key")).unwrap();
    verify(&home, &[], 1, &["audit.key is missing"]);
    home.write("audit.key", format!("\u{feff}{}\r\n", key.trim()));
    verify(&home, &[], 0, &["intact"]);

    fs::remove_file(home.path("audit.key")).unwrap();
    work(&home);
    work(&home);
    verify(&home, &[], 1, &[&format!("record {}: at ", last + 1), "lost or replaced"]);
    assert_has(&home.log(), &["the audit's chain is broken"]);
    let (other, code) = moved(&home);
    assert_eq!(code, 0);
    verify(&other, &[], 0, &["Accepted by a later import", "lost or replaced"]);
}

#[test]
fn an_import_verifies_and_says_what_vouches_for_it() {
    let (home, last) = used_home();
    let (kept, imported) = (checkpoint(&home), format!("precedes record {}", last + 1));
    let (other, code) = moved(&home);
    assert!(code == 0 && other.read("audit.key") != home.read("audit.key"));
    verify(&other, &["--checkpoint", &kept], 0, &[&imported, "another key", "matches"]);
    work(&other);
    verify(&other, &["--checkpoint", &kept], 0, &[&imported]);

    let file = export(&home);
    fs::remove_dir_all(home.path("store")).unwrap();
    assert_eq!(home.run(&["import", &file]).code, 0);
    verify(&home, &[], 0, &[&imported, "this same key"]);
}

#[test]
fn a_backup_that_was_edited_and_summed_again_is_not_blessed() {
    let (home, _) = used_home();
    let backup = fs::read_to_string(export(&home)).unwrap();
    let whole: Vec<_> = backup.lines().map(str::to_owned).collect();
    let head = whole.iter().position(|line| line.starts_with(r#"{"audit_head""#)).unwrap();
    type Change<'a> = &'a dyn Fn(&mut Vec<String>);
    let changes: [(Change, _); 3] = [
        (&|lines| lines[head - 2] = lines[head - 2].replace("admin", "alice"), "edited"),
        (&|lines| drop(lines.remove(head - 1)), "missing"),
        (&|lines| drop(lines.drain(head - 1..=head)), "head"),
    ];
    for (change, why) in changes {
        let mut lines = whole[..whole.len() - 1].to_vec();
        change(&mut lines);
        let sum = hex::encode(Sha256::digest(lines[1..].concat()));
        let end = json!({"end": {"records": lines.len() - 1, "damaged": 0}, "sha256": sum});
        let other = Home::scripted(SCRIPT, "");
        other.write("backup", format!("{}\n{end}\n", lines.join("\n")));
        let imported = other.run(&["import", other.path("backup").to_str().unwrap()]);
        assert!(imported.code == 3 && imported.err.contains(why), "{}", imported.err);
        work(&other);
        verify(&other, &[], 1, &[why]);
    }
}

#[test]
fn the_key_is_private_and_in_no_backup_log_or_tool_result() {
    let steps = vec![call("file_read", json!({"path": "../audit.key"})), shell("cat ../audit.key")];
    let model = FakeModel::new([("go", steps)]);
    let home = Home::with(&model, "");
    home.team_policy("file_read = 'allow'\nshell = 'allow'");
    let service = home.serve();
    service.completed(&service.start("go").1);
    assert_eq!(home.path("audit.key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let (key, backup) =
        (home.read("audit.key").unwrap(), fs::read_to_string(export(&home)).unwrap());
    assert!(key.trim().len() == 64 && !(backup + &home.log()).contains(key.trim()));
}
