//! Admins who pause, resume, grant and revoke, and the service's copy of the orders that stand.

use chrono::TimeDelta;

use super::checker::Author;
use super::disk::WORKSPACE;
use super::world::{World, trace};
use crate::domain::*;
use crate::machine;
use crate::policy::Standing;

impl World {
    /// A stored change reaches the copy only when its writer goes on, and in the store's order.
    pub fn copy_falls_behind(&mut self, changes: &[Change]) {
        let orders = changes.iter().filter(|change| Standing::is_changed_by(change));
        self.process.unfollowed.extend(orders.map(|change| (self.checker.commits, change.clone())));
    }

    pub fn copy_catches_up(&mut self, commit: u64) {
        let process = &mut self.process;
        let due = process.unfollowed.iter().take_while(|(number, _)| *number <= commit).count();
        process.unfollowed.drain(..due).for_each(|(_, change)| process.standing.apply(change));
    }

    /// One at a time, as under the hub's lock.
    pub fn pause_or_resume(&mut self) {
        if self.process.writes.iter().any(|write| matches!(write.author, Author::Switch { .. })) {
            return;
        }
        let (by, pauses) =
            (PersonId(Person::ADMIN.into()), self.process.standing.pause().is_none());
        let changes = match pauses {
            true => machine::pause(Pause { by, at: self.now, note: None }),
            false => machine::resume(&by, self.now),
        };
        self.stage(Author::Switch { pauses }, changes, Vec::new());
    }

    pub fn revoke_some(&mut self) {
        let grants: Vec<_> = self.process.standing.grants().map(Grant::key).collect();
        if let Some(key) = self.pick(grants) {
            self.revoke(key);
        }
    }

    /// Left to chance, a revocation would hardly ever meet a start that relies on its grant.
    pub fn perhaps_race(&mut self, changes: &[Change]) {
        for change in changes {
            if let Change::UseGrant(key, _) = change
                && self.chance(100 * self.weather.revocation)
            {
                self.revoke(*key);
            }
        }
    }

    fn revoke(&mut self, key: OrderKey) {
        let grant = self.process.standing.grants().find(|grant| grant.key() == key).unwrap();
        let changes = machine::revoke_grant(grant, &PersonId(Person::ADMIN.into()), self.now);
        self.stage(Author::Revocation(grant.id), changes, Vec::new());
    }

    pub fn grant_something(&mut self) {
        let words = |line: &str| line.split(' ').map(str::to_owned).collect();
        let kinds = [
            ("shell", Shape::Leading(words("git push"))),
            ("shell", Shape::Exact(words("deploy"))),
            ("file_write", Shape::Any),
        ];
        let (tool, shape) = self.pick(kinds).unwrap();
        let extents = [Extent::Anywhere, Extent::Directory(format!("{WORKSPACE}/folder").into())];
        let grant = Grant {
            id: self.fresh(),
            audience: self.some_audience(),
            tool: tool.into(),
            shape,
            given_at: self.now,
            expires_at: self.rng.bool().then(|| self.now + TimeDelta::seconds(self.rng.i64(5..90))),
            ..sample::grant(0, self.pick(extents).unwrap())
        };
        trace!(self, "an admin grants {grant}");
        self.stage(Author::Granting, machine::give_grant(grant), Vec::new());
    }
}
