//! People who type commands, mostly about work of their own.

use super::world::World;
use crate::domain::*;

impl World {
    pub fn type_a_command(&mut self, other: Person) {
        let Some((run, text)) = self.some_command() else {
            return;
        };
        let Authority { session, requester, .. } = self.store.tables().runs[&run].authority.clone();
        let who = self.person(&requester.0).filter(|_| self.chance(750)).unwrap_or(other);
        self.say(session, &who, text);
    }

    /// Left to chance, no other answer would come between a typed one and its commit.
    pub fn perhaps_outrun(&mut self, changes: &[Change]) {
        for change in changes {
            if let Change::Settle(id, _) = change
                && self.chance(400)
            {
                let request = self.store.tables().approvals[id].clone();
                self.answer(&request, self.person(Person::ADMIN).unwrap(), Choice::Deny.into());
            }
        }
    }

    /// With a run of the session in which it is typed.
    fn some_command(&mut self) -> Option<(RunId, String)> {
        let store = self.store.clone();
        let tables = store.tables();
        let questions = tables.open_approvals().filter(|it| it.kind == RequestKind::Question);
        if let Some(question) = self.pick(questions).filter(|_| self.chance(600)) {
            let name = if self.rng.bool() { question.id.to_string() } else { String::new() };
            let words = self.pick(["1", "2", "neither"])?;
            return Some((question.run, format!("/answer {name} {words}")));
        }
        let live =
            || tables.runs.values().filter(|it| it.child().is_some() && it.ending().is_none());
        if let Some(ending) =
            self.pick(live().filter(|it| !it.goes_on())).filter(|_| self.rng.bool())
        {
            return Some((ending.id, format!("/subagents send {} {}", ending.id, self.tag())));
        }
        if let Some(deep) =
            self.pick(live().filter(|it| it.depth() > 1)).filter(|_| self.rng.bool())
        {
            return Some((
                deep.id,
                format!("/subagents kill {}", self.pick([deep.id, deep.parent()?])?),
            ));
        }
        let recent = |is_it: fn(&&Run) -> bool| tables.runs.values().rev().filter(is_it).take(4);
        let run = self.pick(recent(|run| run.command().is_none()))?.id;
        let child = self.pick(recent(|run| run.child().is_some())).map(|it| it.id);
        let about = child.filter(|_| self.chance(900)).unwrap_or(run);
        let plain = |text: &str| (run, text.to_owned());
        Some(match (self.rng.u8(..24), child) {
            (0..6, Some(child)) => (about, format!("/subagents send {child} {}", self.tag())),
            (6..9, Some(child)) => (about, format!("/subagents kill {child}")),
            (9, _) => (about, "/subagents kill all".into()),
            (10..13, _) => plain("/stop"),
            (13, _) => plain("/new"),
            (14, _) => plain("/new confirm"),
            (0..3 | 15..17, _) => (run, format!("/review {}", self.tag())),
            (17, Some(child)) => {
                (about, format!("/subagents {} {child}", self.pick(["info", "log"])?))
            }
            (17 | 18, _) => {
                plain(self.pick(["/subagents list", "/approvals", "/stop now", "/answer 1"])?)
            }
            _ => plain("/compact"),
        })
    }
}
