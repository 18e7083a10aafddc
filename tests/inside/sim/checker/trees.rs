//! Who may have children and how many, what a child starts from, and who may stop it.

use super::commits::Seen;
use super::*;
use crate::inside::sim::ceilings::HASTY;
use crate::inside::sim::coverage::{Coverage, Rare};
use crate::inside::sim::kin::{CHATTY, signature};

/// A child's place in its tree, worked out from the call that asked for it.
#[derive(Clone)]
pub(super) struct Kin {
    pub parent: RunId,
    pub call: CallId,
    /// `None` for its session.
    pub owner: Option<RunId>,
    pub depth: u8,
    /// The run that began its work, however often that has been resumed.
    first: RunId,
    /// The `first` of its orchestrator. The children of turns are their session's.
    head: Option<RunId>,
    /// The number of its commit.
    born: u64,
    /// As the spawn gave them. A resume takes them over.
    task: serde_json::Value,
    orchestrates: bool,
    pub is_held: bool,
    pub is_quiet: bool,
    /// Its owner has read its report.
    pub is_heard: bool,
    pub archive_at: Option<Time>,
    /// The number of that commit.
    pub archived: Option<u64>,
}

impl Kin {
    pub fn is_deleted(&self) -> bool {
        self.task["cleanup"] == "delete"
    }
}

impl KnownRun {
    pub(super) fn may_call(&self, tool: &str) -> bool {
        let is_chatty = self.kin.as_ref().is_none_or(|kin| kin.task["agent"] == CHATTY);
        let orchestrates = self.kin.as_ref().is_none_or(|kin| kin.orchestrates);
        let is_public = self.authority.audience == Audience::Public;
        match tool {
            "spawn_agent" | "check_agent_run" => orchestrates && !is_public,
            "send_to_agent" => (orchestrates || is_chatty) && !is_public,
            "ask_user" => is_chatty,
            _ => true,
        }
    }

    pub(super) fn is_held(&self) -> bool {
        self.kin.as_ref().is_some_and(|kin| kin.is_held)
    }

    fn is_under_way(&self) -> bool {
        self.ending.is_none() && !self.is_held()
    }
}

impl Checker {
    pub(super) fn kin(&self, id: RunId) -> &Kin {
        self.runs[&id].kin.as_ref().expect("a turn is taken for a child")
    }

    pub(super) fn kin_mut(&mut self, id: RunId) -> &mut Kin {
        self.run(id).kin.as_mut().expect("a turn is taken for a child")
    }

    pub(super) fn batch_of(&self, child: RunId) -> &[RunId] {
        &self.calls[&self.kin(child).call].children
    }

    /// Whether the second is a child of the first or, if that is a turn, of its session.
    pub(super) fn is_over(&self, id: RunId, child: RunId) -> bool {
        let run = &self.runs[&id];
        run.authority.session == self.runs[&child].authority.session
            && self.kin(child).head == run.kin.as_ref().map(|kin| kin.first)
    }

    pub(super) fn are_siblings(&self, one: RunId, other: RunId) -> bool {
        let place = |id| (self.runs[&id].authority.session, self.kin(id).head);
        one != other && place(one) == place(other)
    }

    pub fn looked(&mut self, id: RunId) {
        let commits = self.commits;
        let run = self.run(id);
        (run.looked, run.purse.may_spawn, run.purse.bars_spawn) = (commits, false, false);
    }

    pub(super) fn child(
        &mut self,
        parent: RunId,
        run: &Run,
        opening: String,
        at: &Moment,
        coverage: &mut Coverage,
    ) -> KnownRun {
        let (id, place) = match self.runs[&parent].command {
            Some(_) => (self.call_in_hand(parent).unwrap().call.id, 0),
            None => signature(&opening),
        };
        let stored = run.child().unwrap();
        let call = self.calls.get_mut(&id).unwrap();
        assert!(
            call.run == parent && call.start_stored && call.children.len() == place,
            "promise 2: one task made two children"
        );
        call.children.push(run.id);
        call.places += usize::from(!stored.is_held);
        assert!(call.places <= self.settings.batch_size, "too much of a batch is under way");
        let (arguments, resumes) = (call.call.arguments.clone(), call.call.tool == "send_to_agent");
        let of = &self.runs[&parent];
        assert!(of.purse.may_spawn, "a run spawns with no look at its budgets");
        let mut known = KnownRun::new(of.authority.clone(), opening);
        let task = if resumes {
            let old = stored.resumes.unwrap();
            self.check_resume(parent, old, &arguments, coverage);
            (known.pace, known.story) = (self.runs[&old].pace, self.runs[&old].story.resumed());
            self.kin(old).task.clone()
        } else {
            let task = arguments["tasks"].get(place).unwrap_or(&arguments);
            if task["agent"] == HASTY.0 {
                known.pace = HASTY.1.within(at.ceilings.pace);
            }
            if task["fork"] == true {
                known.story = of.story.forked();
                coverage.count(Rare::Forked);
            }
            task.clone()
        };
        known.purse = of.purse.for_child(run.id, task["budget"]["tokens"].as_u64(), at);
        let depth = of.kin.as_ref().map_or(0, |kin| kin.depth) + 1;
        assert!(depth <= self.settings.max_depth, "a tree grows past `max_depth`");
        let may_nest = self.settings.orchestrators && depth < self.settings.max_depth;
        let wants_to = task["role"] == "orchestrator";
        (wants_to && !may_nest).then(|| coverage.count(Rare::KeptALeaf));
        (depth == 2).then(|| coverage.count(Rare::Grandchild));
        (depth == 3).then(|| coverage.count(Rare::GreatGrandchild));
        match stored.is_held {
            true => coverage.count(Rare::Held),
            false => self.check_places(parent, id, coverage),
        }
        known.kin = Some(Kin {
            parent,
            call: id,
            owner: (depth > 1 || arguments["wait"] == true).then_some(parent),
            depth,
            first: stored.resumes.map_or(run.id, |old| self.kin(old).first),
            head: of.kin.as_ref().map(|kin| kin.first),
            born: self.commits,
            task,
            orchestrates: wants_to && may_nest,
            is_held: stored.is_held,
            is_quiet: false,
            is_heard: false,
            archive_at: None,
            archived: None,
        });
        self.enrol(known.purse.payers[0], coverage);
        known
    }

    fn check_resume(
        &self,
        by: RunId,
        old: RunId,
        arguments: &serde_json::Value,
        coverage: &mut Coverage,
    ) {
        let (sender, run, kin) = (&self.runs[&by], &self.runs[&old], self.kin(old));
        assert!(
            run.ending.is_some() && self.is_over(by, old) && self.is_named(old, arguments),
            "a run resumes what is not an ended child of its own"
        );
        assert!(kin.archived.is_none_or(|it| it > sender.looked), "an archived child is resumed");
        coverage.count(Rare::Resumed);
        run.story.has_compacted.then(|| coverage.count(Rare::ResumedCompacted));
    }

    pub(super) fn is_named(&self, child: RunId, arguments: &serde_json::Value) -> bool {
        let name = &arguments["run_id"];
        let named = name.as_str().and_then(|it| self.runs.get(&it.parse().ok()?)?.kin.as_ref());
        named.is_some_and(|it| it.first == self.kin(child).first)
            || *name == self.kin(child).task["label"]
    }

    /// For one more. Two turns of a session may spawn at the same moment, and neither then counts
    /// the other's children.
    fn check_places(&self, parent: RunId, call: CallId, coverage: &mut Coverage) {
        let looked = self.runs[&parent].looked;
        let counts = |(id, run): &(&RunId, &KnownRun)| {
            run.kin.as_ref().is_some_and(|kin| kin.born <= looked || kin.call == call)
                && run.is_under_way()
                && self.is_over(parent, **id)
        };
        let taken = self.runs.iter().filter(counts).count() + 1;
        assert!(taken <= self.settings.max_children, "more than `max_children` are under way");
        (taken == self.settings.max_children).then(|| coverage.count(Rare::PlacesFull));
    }

    pub(super) fn released(&mut self, id: RunId, coverage: &mut Coverage) {
        let call = &self.calls[&self.kin(id).call];
        let next =
            call.children.iter().find(|it| self.kin(**it).is_held && !self.kin(**it).is_heard);
        let under_way = call.children.iter().filter(|it| self.runs[it].is_under_way()).count();
        assert!(under_way < call.places, "too much of a batch is under way");
        assert!(next == Some(&id) || self.has_damaged_owner(id), "a batch starts out of its order");
        self.kin_mut(id).is_held = false;
        coverage.count(Rare::Released);
    }

    pub(super) fn cancel_sent(&mut self, seen: &Seen, target: RunId, coverage: &mut Coverage) {
        match *seen.author {
            Author::Run { id, cause: Cause::Mail, .. } => {
                assert!(
                    self.kin(target).parent == id && self.runs[&id].cancelled,
                    "a run passes on a cancel that it did not get, or not to its child"
                );
                coverage.count(Rare::CancelCascaded);
                (self.kin(target).depth > 1).then(|| coverage.count(Rare::CascadedDeep));
            }
            Author::Run { id, .. } => {
                assert!(self.is_over(id, target), "a run cancels what it does not own")
            }
            _ => {}
        }
        self.run(target).hands_over.then(|| coverage.count(Rare::CancelInHandover));
        self.run(target).cancelled = true;
    }

    pub(super) fn owner_stopped(&mut self, seen: &Seen, child: RunId, coverage: &mut Coverage) {
        let fails = |change: &Change| {
            matches!(change, Change::Run(run) if Some(run.id) == self.kin(child).owner
                && matches!(&run.phase, Phase::Closing(it) | Phase::Ended(it) if it.failure.is_some()))
        };
        assert!(
            seen.changes.iter().any(fails) || self.has_damaged_owner(child),
            "a child is stopped though its owner goes on"
        );
        self.run(child).cancelled = true;
        coverage.count(Rare::OwnerStopped);
    }

    /// At rest, a run that has not ended and has no open request must wait for one that has.
    pub(super) fn waits_for_kin(&self, id: RunId) -> bool {
        let is_live = |it: &RunId| self.runs[it].ending.is_none();
        match self.runs[&id].is_held() {
            true => self.batch_of(id).iter().any(|it| self.runs[it].is_under_way()),
            false => self.awaited_by(id).any(|it| is_live(&it)),
        }
    }

    /// A cancel has reached its parent, or its owner has its outcome.
    pub(super) fn is_orphan(&self, id: RunId) -> bool {
        self.runs[&id].kin.as_ref().is_some_and(|kin| {
            let parent = &self.runs[&kin.parent];
            (parent.cancelled && !parent.damaged)
                || (kin.owner.is_some() && parent.closing.is_some())
        })
    }
}
