//! A child's place in its tree, and how its owner hears of it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Authority, CallId, Reason, Run, RunId, Span, Tally, Thinking, Usage, Workplace};

/// The settings that govern children.
#[derive(Debug, Clone, PartialEq)]
pub struct Delegation {
    pub enabled: bool,
    pub max_depth: u8,
    /// Children of one owner that may be under way at once.
    pub max_children: usize,
    /// Children that one message may lead to, in all.
    pub max_per_tree: u32,
    /// Tasks of one batch that are under way at once.
    pub batch_size: usize,
    /// Allows `spawn_agent` while a child's request is open.
    pub spawn_while_asking: bool,
    /// If not, every child is a leaf.
    pub orchestrators: bool,
    /// A definition's `tools` narrows nothing.
    pub advisory_tools: bool,
    pub deny_tools: Vec<String>,
    pub allow_tools: Option<Vec<String>>,
    pub isolation: Isolation,
    pub archive_after: Span,
    /// A model in use that has no price, if there is one.
    pub unpriced: Option<String>,
    /// By [`super::Agent::key`].
    pub agents: BTreeMap<String, AgentSettings>,
}

impl Default for Delegation {
    fn default() -> Self {
        Self {
            enabled: true,
            max_depth: 1,
            max_children: 5,
            max_per_tree: 100,
            batch_size: 3,
            spawn_while_asking: false,
            orchestrators: true,
            advisory_tools: false,
            deny_tools: Vec::new(),
            allow_tools: None,
            isolation: Isolation::Shared,
            archive_after: Span(Duration::from_secs(3600)),
            unpriced: None,
            agents: BTreeMap::new(),
        }
    }
}

impl Delegation {
    /// Whether an orchestrator at this depth may have children.
    pub fn nests_below(&self, depth: u8) -> bool {
        self.orchestrators && depth < self.max_depth
    }
}

/// What the config says of one agent, which goes before its definition.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct AgentSettings {
    pub has_own_model: bool,
    pub thinking: Option<Thinking>,
    pub children_model: Option<String>,
}

super::keywords! {
    Role { Leaf = "leaf", Orchestrator = "orchestrator" }
}

super::keywords! {
    Cleanup { Keep = "keep", Delete = "delete" }
}

super::keywords! {
    Isolation { Shared = "shared", Worktree = "worktree" }
}

super::keywords! {
    /// Who takes in a child's report.
    Owner { Session = "session", Parent = "parent" }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Child {
    pub parent: RunId,
    /// The call that spawned it.
    pub call: CallId,
    pub owner: Owner,
    pub agent: String,
    pub label: Option<String>,
    /// How many spawns lie between it and a turn.
    pub depth: u8,
    pub role: Role,
    pub cleanup: Cleanup,
    pub workplace: Box<Workplace>,
    /// How many children that call spawned.
    pub batch_len: usize,
    /// How many of them may be under way at once.
    pub batch_places: usize,
    /// It waits for one of those places.
    pub is_held: bool,
    /// Its second message is a conversation that it goes on from.
    pub inherits: bool,
    /// The ended child whose work it takes up.
    pub resumes: Option<RunId>,
    /// The run that began that work, however often it has been resumed.
    pub first: Option<RunId>,
    /// Its parent's `first`.
    pub parents_first: Option<RunId>,
    pub is_archived: bool,
}

/// How a child ended, as its owner is told.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub run: RunId,
    pub call: CallId,
    pub authority: Authority,
    pub root: RunId,
    pub reason: Option<Reason>,
    /// It failed or, though it completed, has something to count that people should see.
    pub has_notes: bool,
    /// With its descendants'.
    pub usage: Usage,
    /// Likewise.
    pub tally: Tally,
    pub cleanup: Cleanup,
    /// All of its session was stopped, so no model need hear of it.
    pub is_quiet: bool,
    /// For the model.
    pub notice: String,
    /// For people.
    pub footer: String,
}

/// The children of one call, whose owner hears of them together.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub call: CallId,
    /// In the order of their tasks.
    pub members: Vec<Member>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub run: RunId,
    pub is_held: bool,
    pub report: Option<Report>,
}

/// Those that an owner has yet to hear the last of.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Groups(pub Vec<Group>);

/// What follows from one report.
#[derive(Default)]
pub struct Joining {
    /// It takes the place that has come free.
    pub released: Option<RunId>,
    /// Those of the whole group, once it has ended.
    pub reports: Vec<Report>,
}

impl Groups {
    /// A child that is in no group is one by itself.
    pub fn take(&mut self, report: Report) -> Joining {
        let mut groups = self.0.iter_mut().enumerate();
        let Some((index, group)) = groups.find(|(_, group)| group.call == report.call) else {
            return Joining { released: None, reports: vec![report] };
        };
        let Some(member) = group.members.iter_mut().find(|it| it.run == report.run) else {
            return Joining::default();
        };
        let had_place = !std::mem::take(&mut member.is_held);
        member.report = Some(report);
        let next = group.members.iter_mut().find(|it| had_place && it.is_held);
        let released = next.map(|next| {
            next.is_held = false;
            next.run
        });
        let reports = match group.members.iter().all(|it| it.report.is_some()) {
            true => self.0.remove(index).members.into_iter().filter_map(|it| it.report).collect(),
            false => Vec::new(),
        };
        Joining { released, reports }
    }

    /// All that can be told of an owner's groups from its live children alone.
    pub fn of_live<'a>(owner: RunId, live: impl Iterator<Item = &'a Run>) -> Self {
        let group = |run: &Run| {
            let child = run.child().filter(|it| (it.parent, it.owner) == (owner, Owner::Parent))?;
            let members = vec![Member { run: run.id, is_held: child.is_held, report: None }];
            Some(Group { call: child.call, members })
        };
        Self(live.filter_map(group).collect())
    }

    pub fn unreported(&self) -> impl Iterator<Item = RunId> {
        let members = self.0.iter().flat_map(|group| &group.members);
        members.filter(|it| it.report.is_none()).map(|it| it.run)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// What a turn that is opened by reports knows of them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub children: Vec<RunId>,
    pub footer: String,
    /// If so, the footer is posted whatever the model says.
    pub has_notes: bool,
}

impl Notice {
    /// A reply of just this posts nothing.
    pub const SKIP: &str = "ANNOUNCE_SKIP";
}
