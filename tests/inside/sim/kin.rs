//! What a model does with children: it spawns, steers, resumes and cancels them.

use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::ceilings::HASTY;
use super::world::World;
use crate::domain::*;

/// An agent whose definition names the tools that a child must opt in to.
pub const CHATTY: &str = "chatty";
const LABELS: [&str; 3] = ["one", "two", "three"];

pub fn draw_settings(rng: &mut Rng) -> Delegation {
    Delegation {
        enabled: rng.u8(..20) > 0,
        max_depth: rng.choice([1, 2, 3, 3, 3]).unwrap(),
        max_children: rng.usize(1..5),
        max_per_tree: rng.u32(3..12),
        batch_size: rng.usize(1..3),
        spawn_while_asking: rng.u8(..3) > 0,
        orchestrators: rng.u8(..20) > 0,
        archive_after: Span(Duration::from_secs(rng.choice([20, 3600]).unwrap())),
        ..Delegation::default()
    }
}

/// Each task and message ends in its call's id and its place, by which the checker knows a child.
pub fn sign(arguments: &mut Value, call: CallId, tag: &str) {
    let line = |place: usize| json!(format!("{tag}\n{call} {place}"));
    for field in ["task", "message"] {
        arguments.get_mut(field).into_iter().for_each(|text| *text = line(0));
    }
    let tasks = arguments.get_mut("tasks").and_then(Value::as_array_mut);
    tasks.into_iter().flatten().enumerate().for_each(|(place, it)| it["task"] = line(place));
}

pub fn signature(opening: &str) -> (CallId, usize) {
    let (call, place) = opening.trim_end().lines().last().unwrap().split_once(' ').unwrap();
    (call.parse().unwrap(), place.parse().unwrap())
}

impl World {
    /// The calls of a reply that is given over to delegation. With none, the run has no part in that.
    pub fn delegate(&mut self, run: &Run, setup: &Setup) -> Vec<(String, Value)> {
        let has_kin = !self.kin_of(run).is_empty();
        let mut calls = Vec::new();
        if setup.offers("send_to_agent") && has_kin && self.chance(700) {
            calls.push(self.steer(run));
        } else if setup.offers("spawn_agent") {
            calls.push(self.spawn());
        } else {
            return calls;
        }
        calls.extend(match self.rng.u8(..8) {
            0 | 1 => Some(self.spawn()),
            2 => Some(self.steer(run)),
            3 => Some(self.wish(run)),
            _ => None,
        });
        // It thinks better of a child, and still has something to say to it.
        if calls[0].0 == "send_to_agent" && self.chance(250) {
            let cancel = json!({"run_id": calls[0].1["run_id"], "cancel": true});
            calls.insert(0, ("check_agent_run".into(), cancel));
        }
        calls
    }

    pub fn spawn(&mut self) -> (String, Value) {
        let mut call = match self.chance(300) {
            true => json!({"tasks": Vec::from_iter((0..self.rng.u8(2..4)).map(|_| self.task()))}),
            false => self.task(),
        };
        call["wait"] = self.chance(350).into();
        ("spawn_agent".into(), call)
    }

    fn task(&mut self) -> Value {
        let agent = self.pick(["worker", "worker", CHATTY, CHATTY, HASTY.0]).unwrap();
        json!({
            "agent": agent,
            "task": "",
            "timeout_seconds": HASTY.1.seconds.filter(|_| agent == HASTY.0),
            "role": self.chance(550).then_some("orchestrator"),
            "fork": self.chance(200),
            "label": self.pick(LABELS).filter(|_| self.chance(150)),
            "cleanup": self.chance(150).then_some("delete"),
            "budget": self.chance(100).then(|| json!({"tokens": self.rng.u64(1..300)})),
        })
    }

    /// Its children and siblings.
    fn kin_of(&self, run: &Run) -> Vec<RunId> {
        let is_kin = |other: &&Run| run.is_above(other) || run.is_beside(other);
        self.store.tables().runs.values().filter(is_kin).map(|it| it.id).collect()
    }

    /// Mostly one of its kin, and sometimes a run that is none of its business.
    fn name_a_run(&mut self, run: &Run) -> Value {
        let (kin, all) =
            (self.kin_of(run), Vec::from_iter(self.store.tables().runs.keys().copied()));
        match self.rng.u8(..10) {
            0 => json!(self.pick(LABELS)),
            2.. if !kin.is_empty() => json!(self.pick(kin)),
            _ => json!(self.pick(all)),
        }
    }

    pub fn steer(&mut self, run: &Run) -> (String, Value) {
        ("send_to_agent".into(), json!({"run_id": self.name_a_run(run), "message": ""}))
    }

    pub fn check_on(&mut self, run: &Run) -> (String, Value) {
        (
            "check_agent_run".into(),
            json!({"run_id": self.name_a_run(run), "cancel": self.rng.bool()}),
        )
    }
}
