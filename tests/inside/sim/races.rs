//! Races that are too rare for the fixed seeds, played by hand before the same checker.

use chrono::TimeDelta;
use serde_json::{Value, json};

use super::ceilings::Ceilings;
use super::checker::Author;
use super::coverage::{Coverage, Rare};
use super::policies::Rule;
use super::world::World;
use crate::domain::*;

/// A calm world in which the admin has just spoken. The model will read a file, under this rule, and
/// run a command that the admin must approve.
fn asked_for(rule: Rule, thread: Option<Address>) -> (World, Person) {
    let mut world = World::new(0, false);
    world.calm();
    world.set_ceilings(Ceilings::NONE);
    *world.rules[Audience::Team as usize].slot("file_read") = Some(rule);
    world.script = vec![
        ("file_read".into(), json!({"path": "top"})),
        ("shell".into(), json!({"command": "tidy"})),
    ];
    let (admin, session) = (world.person(Person::ADMIN).unwrap(), world.fresh());
    let opening = crate::machine::NewSession::plain(Audience::Team, admin.id.clone(), thread)
        .into_changes(session, world.now);
    world.stage(Author::Opening, opening, Vec::new());
    world.come_to_rest();
    world.speak(session, &admin);
    (world, admin)
}

/// A calm world in which the turn will make this spawn.
fn spawning(arguments: Value) -> World {
    let (mut world, _) = asked_for(Rule::plain(Permission::Allow), None);
    let settings = Delegation { max_depth: 2, max_per_tree: 3, ..Delegation::default() };
    (world.checker.settings, world.delegation, world.child_slots) = (settings.clone(), settings, 2);
    world.script = vec![("spawn_agent".into(), arguments)];
    world
}

fn work_until(world: &mut World, is_there: impl Fn(&World) -> bool) {
    while !is_there(world) {
        assert!(world.work());
    }
}

/// Two orchestrators each see room for one more child in their tree.
pub fn rival_spawns() -> Coverage {
    let task = json!({"agent": "worker", "task": "", "role": "orchestrator"});
    let mut world = spawning(json!({"tasks": [task, task], "wait": true}));
    world.weather.slow_commit = 1000;
    for _ in 0..2 {
        work_until(&mut world, |world| world.script.is_empty());
        world.script = vec![("spawn_agent".into(), task.clone())];
    }
    world.come_to_rest();
    world.check_at_rest(true);
    world.coverage
}

#[test]
fn of_two_spawns_for_a_trees_last_place_one_is_refused() {
    let reached = rival_spawns();
    assert!(reached.has(Rare::SpawnLostRace) && reached.has(Rare::TreeFull));
}

#[test]
fn retention_keeps_a_child_until_the_run_that_it_reports_to_has_ended() {
    let mut world = spawning(json!({"agent": "worker", "task": "", "wait": true}));
    work_until(&mut world, |world| world.unread_report().is_some());
    world.script = vec![("shell".into(), json!({"command": "tidy"}))];
    let runs_after_a_day = |world: &mut World| {
        world.come_to_rest();
        world.now += TimeDelta::days(1);
        world.sweep(TimeDelta::hours(12));
        world.store.tables().runs.len()
    };
    assert_eq!(runs_after_a_day(&mut world), 2);
    assert!(world.people_settle_a_request());
    assert_eq!(runs_after_a_day(&mut world), 1);
}

#[test]
fn a_damaged_run_with_a_report_to_read_ends() {
    let mut world = spawning(json!({"agent": "worker", "task": "", "wait": true}));
    work_until(&mut world, |world| world.unread_report().is_some());
    let owner = world.unread_report().unwrap();
    world.store.tables().damaged_runs.set(owner, Some(()));
    world.store.tables().settle(true);
    world.checker.damaged(owner, &mut world.coverage);
    world.crash();

    world.come_to_rest();
    world.check_at_rest(true);
    assert_eq!(
        world.checker.runs[&owner].ending.as_ref().unwrap().reason(),
        Some(Reason::ParkDamaged)
    );
}

#[test]
fn a_prompt_shows_no_result_from_after_a_restored_backup() {
    // With an approver each, no answer settles both.
    let rule = Rule { approvers: &["alice"], ..Rule::plain(Permission::Ask) };
    let (mut world, _) = asked_for(rule, Some(sample::address("t")));
    let results_shown = |world: &World| {
        world.chat.state().messages.iter().filter_map(|message| message.shows?.went).count()
    };
    world.come_to_rest();
    assert!(world.people_settle_a_request());
    world.back_up_or_restore();
    assert!(world.people_settle_a_request());
    assert_eq!(results_shown(&world), 2);

    world.back_up_or_restore();
    world.come_to_rest();
    assert_eq!(results_shown(&world), 0);
    world.check_at_rest(false);
}

#[test]
fn a_prompt_that_is_still_owed_when_retention_takes_its_run_is_not_posted() {
    let rule = Rule { posts_elsewhere: true, ..Rule::plain(Permission::Ask) };
    let (mut world, admin) = asked_for(rule, None);
    // The outbox never rests while chat is down.
    let work_a_while = |world: &mut World| assert!((0..200).all(|_| world.work()));
    world.chat.state().down = true;
    work_a_while(&mut world);
    let request = world.store.tables().open_approvals().next().cloned().unwrap();
    world.cancel(request.run, &admin.id);
    work_a_while(&mut world);
    world.now += TimeDelta::days(1);
    world.sweep(TimeDelta::hours(1));
    assert!(world.store.tables().approvals.is_empty());

    world.chat.state().down = false;
    world.come_to_rest();
    assert_eq!(world.chat.state().messages.len(), 0);
    world.check_at_rest(true);
}
