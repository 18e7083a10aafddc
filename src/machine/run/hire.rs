//! Makes a child from a definition, the options of its spawn and the settings.

use std::time::Duration;

use super::Transition;
use crate::domain::{
    Agent, AgentSettings, Agents, CallId, Child, Cleanup, Course, Isolation, Message, Mode, Owner,
    Plan, Role, Run, RunId, RunKind, Shown, Span, SpawnAgent, Tally, Workplace, Worktree,
    WorktreeStage, is_listed, mcp_server_of, text,
};
use crate::machine::Env;
use crate::machine::ledger::NewRun;
use crate::machine::setup::{self, Narrowing};
use crate::machine::wording::fill;
use crate::policy::Caller;

const INHERIT: &str = "inherit";

pub struct Hire<'a> {
    pub agent: &'a Agent,
    pub task: SpawnAgent,
    pub brief: String,
    pub inherited: Option<Vec<Shown>>,
    pub resumes: Option<&'a Run>,
}

pub struct Hiring<'a> {
    parent: &'a Run,
    mode: Mode,
    call: CallId,
    agents: &'a Agents<'a>,
    env: &'a Env<'a>,
    /// For the model that spawns: what was not done as it asked.
    pub warnings: Vec<String>,
}

impl<'a> Hiring<'a> {
    pub fn new(of: &'a Transition, call: CallId, agents: &'a Agents) -> Self {
        let (parent, mode) = (&of.machine.run, of.machine.setup.mode);
        Self { parent, mode, call, agents, env: of.env, warnings: Vec::new() }
    }

    pub fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Its owner and its place in its batch are left to the launch.
    pub fn hire(&mut self, Hire { agent, task, brief, inherited, resumes }: Hire) -> NewRun {
        let (env, parent) = (self.env, self.parent);
        let (id, depth) = (env.ids.next(), parent.depth() + 1);
        let wants_children = task.role == Some(Role::Orchestrator);
        let orchestrates = wants_children && env.delegation.nests_below(depth);
        if wants_children && !orchestrates {
            self.warn(fill!("kept_a_leaf.md"));
        }
        let caller = Caller::new(&parent.authority, id, Some(&agent.name), depth, env.people);
        let narrowing = Narrowing { mode: self.mode, tools: task.tools.as_deref() };
        let setup = setup::for_child(
            agent,
            narrowing,
            self.agents,
            &Caller { orchestrates, ..caller },
            env,
        );
        let has_list = agent.tools.as_ref().is_some_and(|it| !it.is_empty());
        if has_list && task.tools.is_none() && setup.names().all(setup::is_implied) {
            self.warn(fill!("no_tools_left.md", agent = agent.name));
        }
        for name in task.tools.iter().flatten().filter(|_| resumes.is_none()) {
            if !setup.names().any(|tool| is_listed(&[name], tool)) {
                self.warn(fill!(
                    "tool_not_had.md",
                    agent = agent.name,
                    tool = text::one_line(name)
                ));
            }
        }
        for name in agent.skills.iter().filter(|it| self.agents.catalog.skill(it).is_none()) {
            self.warn(fill!("skill_not_had.md", agent = agent.name, name = text::one_line(name)));
        }
        let has = |server: &String| {
            setup.names().filter_map(mcp_server_of).any(|it| it.eq_ignore_ascii_case(server))
        };
        for name in agent.mcp_servers.iter().filter(|it| !has(it)) {
            self.warn(fill!("server_not_had.md", agent = agent.name, name = text::one_line(name)));
        }
        let child = Child {
            parent: parent.id,
            call: self.call,
            owner: Owner::Session,
            agent: agent.name.clone(),
            label: task
                .label
                .as_deref()
                .map(str::trim)
                .filter(|it| !it.is_empty())
                .map(str::to_owned),
            depth,
            role: if orchestrates { Role::Orchestrator } else { Role::Leaf },
            cleanup: task.cleanup.unwrap_or(Cleanup::Keep),
            workplace: Box::new(self.workplace(id, task.isolation.or(agent.isolation))),
            batch_len: 1,
            batch_places: 1,
            is_held: false,
            inherits: inherited.is_some(),
            resumes: resumes.map(|old| old.id),
            first: resumes.map(Run::first),
            parents_first: parent.child().and_then(|it| it.first),
            is_archived: false,
        };
        let cap = task.budget.map(|it| it.into_budget(env.bounds.budgets.run.approvers.clone()));
        NewRun {
            id,
            authority: parent.authority.clone(),
            kind: RunKind::Child(child),
            lineage: parent.lineage.iter().copied().chain([parent.id]).collect(),
            setup,
            plan: self.plan(agent, &task),
            course: Course::default(),
            floor: None,
            opening: Message::opening(brief),
            inherited,
            caps: parent.caps.iter().cloned().chain(cap.map(|cap| (id, cap))).collect(),
            tally: Tally::default(),
        }
    }

    fn workplace(&self, id: RunId, isolation: Option<Isolation>) -> Workplace {
        let (env, above) = (self.env, self.parent.worktree().cloned());
        let wanted = || {
            let caller = Caller::of(self.parent, env.people);
            let shared = || env.policy.confinement(&caller, env.site.layout).directory;
            let origin = above.as_ref().map_or_else(shared, |it| it.origin.clone());
            (Worktree::new(id, &env.site.layout.home, origin), WorktreeStage::Wanted)
        };
        let asked = [isolation, Some(env.delegation.isolation)];
        Workplace { own: asked.contains(&Some(Isolation::Worktree)).then(wanted), above }
    }

    /// A limit is the least of those that the spawn, the definition and the config set; 0 sets none.
    fn plan(&mut self, agent: &Agent, task: &SpawnAgent) -> Plan {
        let (own, config) = (self.settings_of(Some(&agent.name)), &self.env.bounds.plan);
        let seconds = task.timeout_seconds.filter(|it| *it > 0);
        let timeout = seconds.map(|it| Span(Duration::from_secs(it.into())));
        let max_turns =
            task.max_turns.filter(|it| *it > 0).into_iter().chain(agent.plan.max_turns).min();
        let configured = own.and_then(|own| own.thinking);
        let of_job = self.parent.plan.timeout.filter(|_| self.parent.authority.cause.is_some());
        let timeout = timeout.into_iter().chain(of_job).min();
        Plan {
            model: self.model(agent, task),
            thinking: task
                .thinking
                .or(configured)
                .or(agent.plan.thinking)
                .or(self.parent.plan.thinking),
            first_token: agent.plan.first_token,
            max_turns: max_turns.map(|own| config.max_turns.map_or(own, |most| own.min(most))),
            timeout: timeout.map(|own| config.timeout.map_or(own, |most| own.min(most))),
        }
    }

    /// `None` leaves it to the config: the agent's own, `[subagents] model`, or the compaction role.
    fn model(&mut self, agent: &Agent, task: &SpawnAgent) -> Option<String> {
        let has_own = self.settings_of(Some(&agent.name)).is_some_and(|own| own.has_own_model);
        let parents =
            self.settings_of(self.parent.agent()).and_then(|it| it.children_model.as_ref());
        let defaults = [agent.model.as_ref(), parents].into_iter().flatten().filter(|_| !has_own);
        let costs = self.parent.caps.iter().map(|(_, cap)| cap.cost);
        let needs_price = costs.chain(task.budget.map(|it| it.cost)).any(|cost| cost.is_some());
        for name in task.model.iter().chain(defaults).filter(|name| !name.trim().is_empty()) {
            if name.eq_ignore_ascii_case(INHERIT) {
                let of_turn = self.parent.turn().map(|_| Plan::MAIN.to_owned());
                return self.parent.plan.model.clone().or(of_turn);
            }
            match (self.env.model_named)(name, needs_price) {
                None => self.warn(fill!("unknown_model.md", model = name)),
                found => return found,
            }
        }
        None
    }

    fn settings_of(&self, agent: Option<&str>) -> Option<&'a AgentSettings> {
        self.env.delegation.agents.get(&Agent::key(agent?))
    }
}
