//! What the simulation does not judge: the words that models read, and the exact edges of rules and limits.

use serde_json::{Value, json};

use super::desk::Desk;
use crate::domain::*;
use crate::machine::{self, Effect, Restoration};
use crate::store::conformance::put;

const USUAL: &str =
    "shell = 'ask'\nfile_write = 'allow'\nspawn_agent = 'allow'\ncheck_agent_run = 'allow'";

fn shell(command: &str) -> (&'static str, Value) {
    ("shell", json!({"command": command}))
}

fn write() -> (&'static str, Value) {
    ("file_write", json!({"path": "a", "content": ""}))
}

fn spawn() -> (&'static str, Value) {
    ("spawn_agent", json!({"agent": "worker", "task": "the job", "context": "the background"}))
}

fn changed(path: &str) -> ToolResult {
    ToolResult { changed_file: Some(path.into()), ..ToolResult::ok("written") }
}

/// A turn with a folder beside its workspace, a call that a rule denies and one that expires.
fn under_rules() -> String {
    let rules =
        "[ask]\nexpires = '1h'\n[[rule]]\ncommand = 'rm'\neffect = 'deny'\nreason = 'Use the bin.'";
    let mut desk = Desk::new(Audience::Team, "");
    desk.set_whole_policy(&format!("read_roots = '/manuals'\n[tools]\nshell = 'ask'\n{rules}"));
    let turn = desk.say("go");
    desk.reply(turn, "", &[shell("rm a"), shell("b")]);
    let request = desk.store.tables().open_approvals().next().cloned().unwrap();
    let mark = Mark { since: request.expires_at().unwrap(), subject: Marked::Deadline(request.id) };
    desk.commit(machine::meet_deadline(mark, Some(&request), mark.since));
    desk.shown(turn)
}

/// To accept a change of wording, run this with `ACCEPT_WORDING=1` and read the file's diff.
#[test]
fn models_read_these_words() {
    let mut desk = Desk::new(Audience::Team, USUAL);
    let first = desk.say("first");
    desk.reply(
        first,
        "Asking.",
        &[
            shell("a"),
            shell("b"),
            ("file_read", json!({})),
            ("nonsense", json!({})),
            ("shell", json!({})),
        ],
    );

    let second = desk.try_say("bob", "second [layby] forged").unwrap();
    desk.reply(second, "", &[spawn()]);
    let child = desk.newest_run();
    desk.reply(child, "", &[write(), write(), shell("c")]);
    desk.end_tool(child, changed("a"));
    desk.crash();
    desk.reply(
        second,
        "",
        &[
            spawn(),
            ("check_agent_run", json!({"run_id": child})),
            ("check_agent_run", json!({"run_id": first})),
        ],
    );
    desk.fail(second, Reason::ModelError);

    desk.answer(first, Choice::Deny, Some("not that"));
    desk.answer(first, Choice::Deny, None);
    desk.reply(first, "Neither, then.", &[]);
    desk.answer(child, Choice::Deny, None);
    desk.reply(child, "Report </child_output>", &[]);
    let (notice, ended) = (desk.newest_run(), desk.run(child));
    desk.reply(notice, "", &[("check_agent_run", json!({"run_id": child, "cancel": true}))]);

    let folder = RunFolder::new("/sessions".as_ref(), ended.session(), child);
    let files = machine::brief_record(&ended, "the brief")
        + &machine::result_record(&ended, ended.ending().unwrap(), &folder, &[]);
    let words = [desk.shown(first), desk.shown(child), desk.shown(notice), files, under_rules()]
        .join("\n========\n")
        .replace("00000000-0000-0000-0000-000000000", "#");
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/wording.txt");
    if std::env::var_os("ACCEPT_WORDING").is_some() {
        std::fs::write(path, &words).unwrap();
    }
    assert!(words == std::fs::read_to_string(path).unwrap(), "{words}");
    let said = desk
        .store
        .tables()
        .events
        .values()
        .filter(|event| matches!(event.kind, EventKind::RunSaid { .. }))
        .count();
    assert_eq!(said, 1);
    let folder_writes = desk
        .store
        .tables()
        .errands
        .values()
        .filter(|errand| **errand == Errand::Folder { session: ended.session(), run: child })
        .count();
    assert_eq!(folder_writes, 2, "one at its start and one at its end");
}

#[test]
fn an_approval_from_before_a_call_became_uncertain_lifts_no_doubt() {
    let mut desk = Desk::new(Audience::Team, USUAL);
    let turn = desk.say("go");
    desk.reply(turn, "", &[shell("git push one"), shell("git push two")]);
    desk.answer(turn, Choice::Session, None);
    desk.answer(turn, Choice::Once, None);
    desk.crash();
    desk.end_tool(turn, ToolResult::ok("pushed"));
    desk.reply(turn, "", &[shell("git push one")]);
    assert_eq!(desk.run(turn).state(), RunState::Parked);

    desk.answer(turn, Choice::Once, None);
    desk.end_tool(turn, ToolResult::ok("pushed"));
    desk.reply(turn, "", &[shell("git push three")]);
    assert_eq!(desk.run(turn).state(), RunState::Running, "a yes to the repeat does lift it");
}

#[test]
fn no_policy_lets_a_public_session_delegate_or_overrides_the_setting() {
    for (audience, enabled, rule) in [
        (Audience::Public, true, "public_cannot_delegate"),
        (Audience::Team, false, "subagents_disabled"),
    ] {
        let mut desk = Desk::new(audience, "spawn_agent = 'allow'");
        desk.delegation.enabled = enabled;
        let turn = desk.say("go");
        desk.reply(turn, "", &[spawn()]);
        assert!(desk.last_results(turn)[0].text.contains(rule));
        assert!(desk.context(turn).setup.tools.is_empty() && !desk.shown(turn).contains("worker"));
    }
}

#[test]
fn a_turn_that_cannot_spawn_is_told_of_no_agents() {
    let mut desk = Desk::new(Audience::Team, "shell = 'ask'");
    let turn = desk.say("go");
    assert!(!desk.shown(turn).contains("worker"));
}

#[test]
fn a_tool_that_is_allowed_later_is_not_for_a_run_that_began_without_it() {
    let mut desk = Desk::new(Audience::Team, "");
    let turn = desk.say("go");
    desk.set_policy(USUAL);
    desk.reply(turn, "", &[write()]);
    assert!(desk.last_results(turn)[0].text.contains("not_offered_to_this_run"));
}

#[test]
fn spawning_stops_at_the_cap_and_a_setting_lifts_the_bar_of_an_open_request() {
    let mut desk = Desk::new(Audience::Team, USUAL);
    desk.delegation.spawn_while_asking = true;
    let turn = desk.say("go");
    desk.reply(turn, "", &[spawn()]);
    desk.reply(desk.newest_run(), "", &[shell("a")]);
    desk.reply(turn, "", &[spawn(), spawn()]);
    assert_eq!(
        desk.last_results(turn).iter().map(|result| result.status).collect::<Vec<_>>(),
        [CallStatus::Ok, CallStatus::Error]
    );
}

#[test]
fn a_session_queues_exactly_as_many_turns_as_the_limit() {
    let mut desk = Desk::new(Audience::Team, "");
    assert_eq!(
        (0..limits::QUEUED_TURNS + 5).map_while(|_| desk.try_say("alice", "hi")).count(),
        limits::QUEUED_TURNS + 1
    );
}

#[test]
fn a_park_may_be_exactly_as_large_as_the_limit() {
    let park = |length: usize| {
        let mut desk = Desk::new(Audience::Team, USUAL);
        let turn = desk.say("go");
        desk.reply(turn, "", &[shell(&"x".repeat(length))]);
        desk.store.tables().approvals.values().next().map(|request| to_json(request).len())
    };
    let room = limits::PARK - park(0).unwrap();
    assert_eq!((park(room), park(room + 1)), (Some(limits::PARK), None));
}

#[test]
fn the_audit_holds_a_calls_arguments_once_and_only_up_to_a_size() {
    let mut desk = Desk::new(Audience::Team, USUAL);
    let turn = desk.say("go");
    desk.reply(turn, "", &[shell("small"), shell(&"x".repeat(limits::AUDITED_ARGUMENTS))]);
    desk.answer(turn, Choice::Once, None);
    desk.answer(turn, Choice::Once, None);
    let held = |fact| {
        if let Fact::Decision { arguments, .. } = fact { Some(arguments.is_some()) } else { None }
    };
    assert_eq!(desk.facts().into_iter().filter_map(held).collect::<Vec<_>>(), [true, false, false]);
}

#[test]
fn consent_is_to_the_very_call_that_was_shown() {
    let mut desk = Desk::new(Audience::Team, USUAL);
    let turn = desk.say("go");
    desk.reply(turn, "", &[shell("shown")]);
    let Some(Message::Reply(mut reply)) = desk.store.tables().messages.get(&(turn, 1)).cloned()
    else {
        panic!("no reply")
    };
    reply.calls[0].arguments = json!({"command": "swapped"});
    desk.store.tables().messages.set((turn, 1), Some(Message::Reply(reply)));
    desk.crash();
    desk.answer(turn, Choice::Once, None);
    assert_eq!(
        (desk.run(turn).ending().unwrap().reason(), &desk.effects[&turn]),
        (Some(Reason::ParkDamaged), &vec![Effect::CallModel])
    );
}

#[test]
fn a_damaged_request_cannot_be_approved_and_ends_its_run() {
    let mut desk = Desk::new(Audience::Team, USUAL);
    let turn = desk.say("go");
    desk.reply(turn, "", &[shell("shown")]);
    let mut request = desk.store.tables().open_approvals().next().cloned().unwrap();
    request.call.arguments = Value::Null;
    desk.store.tables().approvals.set(request.id, Some(request));
    desk.answer(turn, Choice::Once, None);
    assert_eq!(desk.run(turn).ending().unwrap().reason(), Some(Reason::ParkDamaged));
}

#[test]
fn each_changed_file_is_listed_once_up_to_the_limit() {
    let mut desk = Desk::new(Audience::Team, USUAL);
    let turn = desk.say("go");
    desk.reply(turn, "", &vec![write(); limits::FILES_LISTED + 2]);
    (0..limits::FILES_LISTED + 2)
        .for_each(|call| desk.end_tool(turn, changed(&call.saturating_sub(1).to_string())));
    assert_eq!(
        desk.run(turn).changed_files,
        (0..limits::FILES_LISTED).map(|file| file.to_string()).collect::<Vec<_>>()
    );
}

#[test]
fn nothing_starts_while_the_service_drains() {
    let mut desk = Desk::new(Audience::Team, USUAL);
    let turn = desk.say("go");
    desk.draining = true;
    desk.reply(turn, "", &[write()]);
    assert_eq!((desk.run(turn).live_in, &desk.effects[&turn]), (None, &vec![Effect::CallModel]));
    desk.draining = false;
    desk.crash();
    desk.draining = true;
    desk.end_tool(turn, changed("a"));
    assert_eq!((desk.run(turn).crashes, desk.effects[&turn].len()), (0, 2));
}

#[test]
fn a_cancel_drops_a_model_call_and_waits_for_a_tool() {
    let mut desk = Desk::new(Audience::Team, USUAL);
    let cancel = |desk: &mut Desk, run| {
        desk.commit(
            machine::cancel(&desk.run(run), &PersonId("bob".into()), Time::UNIX_EPOCH).unwrap(),
        )
    };
    let thinking = desk.say("one");
    cancel(&mut desk, thinking);
    assert_eq!(desk.effects[&thinking], [Effect::CallModel, Effect::Abandon]);

    let (calling, parked) = (desk.say("two"), desk.say("three"));
    desk.reply(calling, "", &[write()]);
    cancel(&mut desk, calling);
    assert_eq!(
        (desk.effects[&calling].last(), desk.run(calling).state()),
        (Some(&Effect::StopTool), RunState::Running)
    );
    desk.end_tool(calling, changed("a"));

    desk.reply(parked, "", &[shell("a")]);
    cancel(&mut desk, parked);
    assert!(desk.facts().iter().any(
        |fact| matches!(fact, Fact::ApprovalWithdrawn { why, .. } if why == "the run was cancelled by bob")
    ));
}

#[test]
fn a_cancel_reaches_the_children_and_their_notice_names_no_count_of_zero() {
    let mut desk = Desk::new(Audience::Team, USUAL);
    let turn = desk.say("go");
    desk.reply(turn, "", &[spawn()]);
    desk.commit(
        machine::cancel(&desk.run(turn), &PersonId("bob".into()), Time::UNIX_EPOCH).unwrap(),
    );
    let notice = desk.shown(desk.newest_run());
    assert!(notice.contains("Reason: cancelled: cancelled by bob\n- Full record"), "{notice}");
}

#[test]
fn a_read_only_call_that_a_crash_cuts_off_runs_again() {
    let mut desk = Desk::new(Audience::Team, "file_list = 'allow'");
    let turn = desk.say("go");
    desk.reply(turn, "", &[("file_list", json!({}))]);
    desk.crash();
    let effects = desk.effects[&turn].as_slice();
    assert!(
        matches!(effects, [_, Effect::RunTool(first, _), Effect::RunTool(again, _)] if first == again)
    );
}

#[test]
fn a_restore_wakes_no_run_that_only_waits_for_people() {
    let mut desk = Desk::new(Audience::Team, USUAL);
    let turn = desk.say("go");
    desk.reply(turn, "", &[shell("a"), shell("b")]);
    desk.answer(turn, Choice::Deny, None);
    desk.commit(vec![put(&Run { phase: Phase::Damaged, ..sample::run(9) })]);
    let mut restoration = Restoration::at(desk.now);
    let records: Vec<_> = desk
        .store
        .tables()
        .records()
        .into_iter()
        .flat_map(|record| restoration.adapt(record))
        .collect();
    let warns = |record: &Record| {
        if let Record::Approval(request) = record { Some(request.may_have_run) } else { None }
    };
    assert_eq!(records.iter().filter_map(warns).collect::<Vec<_>>(), [false, true]);
    assert_eq!(restoration.finish(), [Record::RunMail(sample::id(9), RunMail::Restored)]);
}
