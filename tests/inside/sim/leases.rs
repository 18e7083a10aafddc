//! A node that is paused past its lease. Unlike one that crashed, it comes back, at any later
//! moment, and goes on with what it had in hand.

use super::coverage::Rare;
use super::work::Work;
use super::world::{World, at_once, trace};
use crate::domain::*;
use crate::store::Store;

pub enum Straggler {
    Commit(Commit),
    /// Its start is stored, and the pause came after the look at the lease.
    Tool(RunId, ToolCall),
}

impl World {
    pub fn lose_lease(&mut self) {
        trace!(self, "the node LOSES ITS LEASE");
        let (epoch, mut stragglers) = (self.store.epoch(), Vec::new());
        for write in self.process.writes.iter().filter(|it| it.stored.is_none()) {
            let changes = write.changes.clone();
            stragglers.push(Straggler::Commit(Commit { id: sample::id(0), epoch, changes }));
        }
        for (id, actor) in &self.process.actors {
            for work in &actor.work {
                if let (ActorId::Run(run), Work::Tool { call, ran: false, .. }) = (id, work) {
                    stragglers.push(Straggler::Tool(*run, call.clone()));
                }
            }
        }
        self.stragglers.extend(stragglers);
        self.crash();
    }

    pub fn straggle(&mut self) {
        match self.stragglers.swap_remove(self.rng.usize(..self.stragglers.len())) {
            Straggler::Commit(commit) => {
                self.coverage.count(Rare::StaleCommit);
                let verdict = at_once(self.store.commit(commit));
                assert!(verdict.is_err(), "a node that had lost its lease has committed");
            }
            Straggler::Tool(run, call) => {
                trace!(self, "the tool of call {} runs on the node that was paused", call.id);
                let has_ended =
                    self.store.tables().runs.get(&run).is_none_or(|it| it.ending().is_some());
                self.coverage.count(if has_ended {
                    Rare::StragglerOvertaken
                } else {
                    Rare::StragglingTool
                });
                self.run_tool(&call);
            }
        }
    }
}
