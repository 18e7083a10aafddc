use std::collections::{HashMap, HashSet};

use regex::Regex;

use crate::image::{Disk, Fate};
use crate::strace::{Syscall, Traced};
use crate::support::*;

/// Something that the service told a client or did to the world, which its store must then hold.
struct Debt {
    moment: usize,
    kind: &'static str,
    id: String,
}

const ID: &str = "([0-9a-f-]{36})";

fn debts(trace: &[Syscall]) -> Vec<Debt> {
    let replies = [
        ("session", format!(r#"(?s)^HTTP/1.1 201.*\{{"id":"{ID}"#)),
        ("run", format!(r#"(?s)^HTTP/1.1 202.*\{{"run":"{ID}"#)),
        ("approval_opened", format!(r#""state":"parked","approvals":\["{ID}"#)),
        ("approval_answered", format!(r#"\{{"id":"{ID}","kind":"\w+","run":"#)),
        ("run_ended", format!(r#"\{{"id":"{ID}".*"state":"ended""#)),
    ];
    let replies = replies.map(|(kind, pattern)| (kind, Regex::new(&pattern).unwrap()));
    let (mut debts, mut written) = (Vec::new(), HashSet::new());
    for call in trace {
        let mut owe =
            |kind, id: &str| debts.push(Debt { moment: call.began, kind, id: id.to_owned() });
        if let Some(reply) = call.success_reply() {
            replies
                .iter()
                .filter_map(|(kind, pattern)| Some((kind, pattern.captures(&reply)?)))
                .for_each(|(kind, found)| owe(kind, &found[1]));
        } else if call.name == "execve" && call.strings.iter().any(|word| word == b"__supervise") {
            let id = call
                .strings
                .iter()
                .find_map(|variable| variable.strip_prefix(b"LAYBY_CALL_ID="))
                .unwrap();
            owe("call_started", str::from_utf8(id).unwrap());
        } else if call.name == "write"
            && call.path().contains("/workspace/large-")
            && written.insert(call.path())
        {
            owe("file_write_started", &written.len().to_string());
        }
    }
    debts
}

/// Opens the store, checks that no commit is there in part, and returns the debts that it can pay.
fn contents(home: &Home) -> Result<HashSet<(String, String)>, String> {
    let export = home.run(&["export", home.path("backup").to_str().unwrap()]);
    if export.code != 0 {
        return Err(export.err);
    }
    let (mut held, mut messages, mut audited, mut file_writes) =
        (HashSet::new(), HashMap::<String, i64>::new(), 0, 0);
    // The large values are whole if the export found no damage.
    for line in home.read("backup").unwrap().lines() {
        if let Some(rest) = line.strip_prefix(r#"{"message":{"run":""#) {
            *messages.entry(rest[..36].to_owned()).or_default() -= 1;
        }
        if !["{\"session\"", "{\"run\"", "{\"audit\""].iter().any(|kind| line.starts_with(kind)) {
            continue;
        }
        let record: Value = serde_json::from_str(line).unwrap();
        let (kind, record) = record.as_object().unwrap().iter().next().unwrap();
        if kind == "run" {
            *messages.entry(text(&record["id"])).or_default() +=
                record["message_count"].as_i64().unwrap();
        }
        if kind != "audit" {
            held.insert((kind.clone(), text(&record["id"])));
            continue;
        }
        audited += 1;
        let entry: Value = text(record).parse().unwrap();
        if entry["sequence"] != audited {
            return Err(format!("the audit has a gap at {audited}"));
        }
        held.extend(
            ["approval", "call", "run"]
                .iter()
                .filter_map(|id| Some((text(&entry["kind"]), entry[id].as_str()?.to_owned()))),
        );
        file_writes +=
            usize::from(entry["kind"] == "call_started" && entry["tool"] == "file_write");
        held.insert(("file_write_started".to_owned(), file_writes.to_string()));
    }
    match messages.iter().find(|(_, unmatched)| **unmatched != 0) {
        Some((run, _)) => Err(format!("run {run} and its messages are from different commits")),
        None => Ok(held),
    }
}

fn survives(
    disk: &Disk,
    debts: &[Debt],
    moment: usize,
    fate: Fate,
    rng: &mut fastrand::Rng,
) -> Result<(), String> {
    let held = contents(&disk.after_power_loss(moment, fate, rng))
        .map_err(|problem| format!("line {moment}, {fate:?}: {problem}"))?;
    match debts.iter().find(|debt| {
        debt.moment <= moment && !held.contains(&(debt.kind.to_owned(), debt.id.clone()))
    }) {
        Some(lost) => Err(format!(
            "line {moment}, {fate:?}: {} {} from line {} is lost",
            lost.kind, lost.id, lost.moment
        )),
        None => Ok(()),
    }
}

fn setting() -> (FakeModel, Home) {
    let large = |seen: &Seen| {
        let (name, size) = seen
            .place()
            .0
            .split_once(' ')
            .map(|(name, size)| (name.to_owned(), size.parse().unwrap()))
            .unwrap();
        call("file_write", json!({"path": name, "content": "x".repeat(size), "append": true}))
    };
    let model = FakeModel::new([("large-", vec![Step::From(large)]), ("", vec![shell("true")])]);
    // A window in which the largest park needs no summary.
    let provider = model.provider("fake", "kind = 'openai'\ncontext_window = 100000000");
    let home = Home::configured(&(provider + "[models]\nmain = 'fake/m1'"));
    home.team_policy("shell = 'ask'\nfile_write = 'ask'");
    (model, home)
}

fn cycle(service: &Api, words: &str) {
    let (_, run) = service.start(words);
    service.approve(&service.parked(&run)[0]);
    service.completed(&run);
}

/// Every file of the store but `db` is written before the service listens, and synced then.
fn check_other_files(trace: &[Syscall], first_debt: usize) {
    let elsewhere = |call: &&Syscall| {
        call.name.contains("write")
            && call.path().contains("/store/")
            && !call.path().ends_with("/db")
    };
    for write in trace.iter().filter(elsewhere) {
        let synced = trace.iter().any(|sync| {
            sync.is_sync()
                && sync.path() == write.path()
                && (write.ended..first_debt).contains(&sync.began)
        });
        assert!(synced, "{} is written and not synced", write.path());
    }
}

#[test]
fn no_acknowledgement_and_no_tool_start_precedes_the_sync_of_its_commit() {
    let (_model, home) = setting();
    let service = Traced::start(&home, &[]);
    ["small", &format!("large-park {}", 3 << 20), "small"]
        .iter()
        .for_each(|words| cycle(&service.0, words));
    let trace = service.finish(&home);
    let (disk, debts) = (Disk::new(&home, Vec::new(), &trace), debts(&trace));
    assert_eq!(debts.len(), 3 * 6, "each cycle has five replies and a tool start");
    check_other_files(&trace, debts[0].moment);
    let syncs_in_part = trace.iter().any(|call| call.name == "sync_file_range" && !call.failed);
    assert!(!syncs_in_part, "sled takes a write for stable that may be only in the disk's cache");

    for debt in &debts {
        survives(&disk, &debts, debt.moment, Fate::AllDropped, &mut fastrand::Rng::new()).unwrap();
    }
    // The check can fail: a reply sent after its commit's write and before the sync would be found out.
    let Debt { kind, id, .. } = &debts[0];
    let holds_it = |write: &&&Syscall| {
        write.strings.last().unwrap().windows(id.len()).any(|it| it == id.as_bytes())
    };
    let moment = disk.writes.iter().find(holds_it).unwrap().ended + 1;
    let too_early = [Debt { moment, kind, id: id.clone() }];
    assert_has(
        &survives(&disk, &too_early, moment, Fate::AllDropped, &mut fastrand::Rng::new())
            .unwrap_err(),
        &["is lost"],
    );
}

#[test]
fn a_store_with_unsynced_writes_dropped_or_torn_opens_with_all_that_was_acknowledged() {
    let number =
        |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (images, seed) = (number("DISK_IMAGES", 60) as usize, number("DISK_SEED", 1));
    let (_model, home) = setting();
    // An earlier life, so that sled has a snapshot to start from and old segments to use again.
    let load = |service: &Api, life: usize| {
        let client = |client: usize| {
            (0..8).for_each(|round| {
                cycle(
                    service,
                    &if (client + round) % 4 > 0 {
                        "small".repeat(2000)
                    } else {
                        format!("large-{life}{client}{round} 300000")
                    },
                )
            })
        };
        std::thread::scope(|clients| {
            (0..3).for_each(|number| drop(clients.spawn(move || client(number))))
        });
    };
    load(&home.serve(), 0);
    let base = std::fs::read(home.path("store/db")).unwrap();
    // A slow sync gives sled's own background writes the time to get in ahead of it.
    let slow =
        ["inject=fdatasync:delay_enter=600ms:when=5+8", "inject=fsync:delay_enter=50ms:when=2+4"];
    let service = Traced::start(&home, &["-e", slow[0], "-e", slow[1]]);
    load(&service.0, 1);
    cycle(&service.0, &format!("large-park {}", 3 << 20));
    let trace = service.finish(&home);
    let (disk, debts) = (Disk::new(&home, base, &trace), debts(&trace));
    check_other_files(&trace, debts[0].moment);

    // Just before a sync returns, the most is at stake. Half of the images are from the worst such moments.
    let mut moments: Vec<_> = disk
        .syncs
        .iter()
        .map(|sync| sync.ended)
        .filter(|moment| *moment > debts[0].moment)
        .collect();
    moments.sort_by_cached_key(|moment| std::cmp::Reverse(disk.unsynced(*moment).count()));
    let mut rng = fastrand::Rng::with_seed(seed);
    let failures: Vec<_> = (0..images)
        .filter_map(|image| {
            let moment = moments[rng.usize(..if image % 2 == 0 { 20 } else { moments.len() })];
            survives(
                &disk,
                &debts,
                moment,
                [Fate::SomeDropped, Fate::Torn, Fate::OneDropped][image % 3],
                &mut rng,
            )
            .err()
        })
        .collect();
    println!(
        "{images} images from {} writes and {} syncs, against {} acknowledgements and tool starts",
        disk.writes.len(),
        disk.syncs.len(),
        debts.len()
    );
    assert!(
        failures.is_empty(),
        "{} of {images} images failed:\n{}",
        failures.len(),
        failures.join("\n")
    );
}
