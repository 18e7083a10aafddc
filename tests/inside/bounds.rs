//! The clock, budgets, the loop guard and side-by-side calls, where restarts and parks meet them.

use std::time::Duration;

use chrono::TimeDelta;
use serde_json::{Value, json};

use super::desk::Desk;
use crate::domain::*;
use crate::machine::{Effect, Input};
use crate::runtime::model_call::Next;

const TOOLS: &str =
    "shell = 'ask'\nfile_read = 'allow'\nfile_write = 'allow'\nspawn_agent = 'allow'";

fn read(path: &str) -> (&'static str, Value) {
    ("file_read", json!({"path": path}))
}

fn gated() -> (&'static str, Value) {
    ("shell", json!({"command": "deploy"}))
}

fn spawn() -> (&'static str, Value) {
    ("spawn_agent", json!({"agent": "worker", "task": "the job"}))
}

fn reason(desk: &Desk, run: RunId) -> Option<Reason> {
    desk.run(run).ending().and_then(Ending::reason)
}

/// Whether the model call in hand is stopped by a budget.
fn meets_budget(desk: &mut Desk, run: RunId) -> bool {
    let Next::Take(input @ Input::OverBudget(_)) = desk.prepare(run) else {
        return false;
    };
    desk.step(run, input);
    true
}

#[test]
fn only_time_at_work_counts_and_it_survives_a_crash() {
    let mut desk = Desk::new(Audience::Team, TOOLS);
    desk.bounds.plan.timeout = Some(Span(Duration::from_secs(10)));
    let (turn, queued) = (desk.say("one"), desk.say("two"));
    desk.now += TimeDelta::seconds(9);
    desk.reply(turn, "Deploying.", &[gated()]);
    desk.now += TimeDelta::seconds(9);
    desk.reply(queued, "Fine.", &[]);
    assert_eq!(desk.run(queued).ending().unwrap().outcome(), Outcome::Completed);

    desk.now += TimeDelta::days(5);
    desk.crash();
    desk.answer(turn, Choice::Once, None);
    desk.now += TimeDelta::milliseconds(999);
    desk.step(turn, Input::Tick);
    assert!(matches!(desk.effects[&turn].last(), Some(Effect::RunTool(..))));
    desk.now += TimeDelta::milliseconds(1);
    desk.step(turn, Input::Tick);
    assert_eq!((desk.effects[&turn].last(), reason(&desk, turn)), (Some(&Effect::StopTool), None));
    desk.end_tool(turn, ToolResult::new(CallStatus::Uncertain, "killed"));
    assert_eq!(reason(&desk, turn), Some(Reason::RunTimeout));
    assert!(desk.run(turn).ending().unwrap().output.contains("Deploying."));
}

#[test]
fn the_guard_remembers_across_crashes_and_parks_until_a_person_speaks() {
    for (speaks, note, is_refused) in
        [(false, None, true), (true, None, false), (false, Some("again"), false)]
    {
        let mut desk = Desk::new(Audience::Team, TOOLS);
        let turn = desk.say("go");
        desk.reply(turn, "", &[gated()]);
        desk.answer(turn, Choice::Deny, note);
        desk.crash();
        desk.reply(turn, "", &[gated()]);
        if speaks {
            let other = desk.say("do try again");
            desk.reply(other, "Yes.", &[]);
        }
        desk.answer(turn, Choice::Deny, note);
        desk.reply(turn, "", &[gated()]);
        assert_eq!(desk.run(turn).state() != RunState::Parked, is_refused, "{speaks} {note:?}");
    }
}

#[test]
fn reads_run_side_by_side_up_to_a_limit_and_never_beside_a_write() {
    let mut desk = Desk::new(Audience::Team, TOOLS);
    let turn = desk.say("go");
    let mut calls: Vec<_> = (0..=limits::PARALLEL_CALLS).map(|it| read(&it.to_string())).collect();
    calls.extend([("file_write", json!({"path": "0", "content": ""})), read("a"), read("b")]);
    desk.reply(turn, "", &calls);
    let mut waves = Vec::new();
    while desk.run(turn).batch().is_some() {
        let stages = desk.run(turn).batch().unwrap().stages.clone();
        let wave = stages.iter().filter(|it| matches!(it, Stage::Started(_))).count();
        (0..wave).for_each(|_| desk.end_tool(turn, ToolResult::ok("done")));
        waves.push(wave);
    }
    assert_eq!(waves, [limits::PARALLEL_CALLS, 1, 1, 2]);
}

#[test]
fn a_spawn_past_the_budget_waits_for_leave_and_then_happens_once() {
    let mut desk = Desk::new(Audience::Team, TOOLS);
    desk.bounds.budgets.run.tokens = Some(10);
    let turn = desk.say("go");
    desk.reply(turn, "", &[spawn()]);
    assert_eq!((desk.run(turn).state(), desk.newest_run()), (RunState::Parked, turn));
    desk.crash();
    desk.answer(turn, Choice::Once, None);
    assert_eq!(desk.run(turn).children.len(), 1);
    assert!(!meets_budget(&mut desk, turn));
}

#[test]
fn a_chain_of_notices_and_spawns_shares_one_budget_and_a_no_is_not_asked_twice() {
    let mut desk = Desk::new(Audience::Team, TOOLS);
    desk.bounds.budgets.run.tokens = Some(45);
    let root = desk.say("go");
    desk.reply(root, "", &[spawn()]);
    let first = desk.newest_run();
    desk.reply(root, "Started.", &[]);
    desk.reply(first, "Half done.", &[]);
    let notice = desk.newest_run();
    desk.reply(notice, "", &[spawn()]);
    let second = desk.newest_run();
    desk.reply(notice, "Started again.", &[]);
    assert_eq!(desk.store.tables().meters[&Account::Tree(root)].used.tokens(), 50);

    assert!(meets_budget(&mut desk, second));
    desk.answer(second, Choice::Deny, None);
    let last = desk.newest_run();
    assert!(meets_budget(&mut desk, last));
    assert_eq!([second, last].map(|run| reason(&desk, run)), [Some(Reason::BudgetExhausted); 2]);
    assert!(desk.run(last).ending().unwrap().output.contains("alice allowed no more"));
    assert_eq!(desk.store.tables().approvals.len(), 1);
}

#[test]
fn a_days_budget_is_not_the_requesters_to_lift_and_ends_at_midnight() {
    let mut desk = Desk::new(Audience::Team, TOOLS);
    desk.bounds.budgets.day.tokens = Some(10);
    let first = desk.say("one");
    desk.reply(first, "Done.", &[]);
    let second = desk.say("two");
    assert!(meets_budget(&mut desk, second));
    desk.answer(second, Choice::Once, None);
    assert_eq!(desk.run(second).state(), RunState::Parked);
    desk.now += TimeDelta::days(1);
    let third = desk.say("three");
    assert!(!meets_budget(&mut desk, third));
}
