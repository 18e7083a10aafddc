//! `spawn_agent`. Its children are stored with its result, so a crash can neither lose one nor make two.

use serde_json::json;

use super::Transition;
use super::hire::{Hire, Hiring};
use super::internal::{Family, Handled};
use crate::domain::{
    Agent, Agents, Change, CheckAgentRun, Group, Member, Owner, RunFolder, RunKind, RunStatus,
    SendToAgent, SessionMail, Shown, SpawnAgent, ToolCall, is_listed, limits, text,
};
use crate::machine::ledger::NewRun;
use crate::machine::wording::{self, fill};
use crate::machine::{report, setup, skills};

impl Transition<'_> {
    pub(super) fn spawn(&mut self, call: &ToolCall, family: Family) -> Result<Handled, String> {
        let spawn: SpawnAgent = call.parse()?;
        let mut waits = spawn.wait.unwrap_or(false);
        let agents = setup::agents(&self.caller(), &family.passed, self.env);
        let mut hiring = Hiring::new(self, call.id, &agents);
        let mut children = Vec::new();
        for task in spawn.into_tasks()? {
            let skill = task.skill.as_ref().filter(|it| !it.trim().is_empty());
            let skill = skill.map(|name| self.find_skill(&agents, name)).transpose()?;
            skill
                .iter()
                .try_for_each(|it| Self::check_skill(it, &agents, task.agent.as_deref()))?;
            let agent = self.find_agent(&agents, task.agent.as_deref())?;
            if let Some(model) = &self.env.delegation.unpriced
                && task.budget.and_then(|it| it.cost).is_some_and(|cost| cost.0 > 0)
            {
                return Err(fill!("cost_unknown.md", model = model));
            }
            self.check_tools(task.tools.as_deref().unwrap_or_default())?;
            let is_apart = skill.as_ref().is_some_and(|it| it.subagent.is_some());
            if (agent.background || is_apart) && std::mem::take(&mut waits) {
                hiring.warn(fill!("runs_in_background.md", agent = agent.name));
            }
            let brief =
                wording::brief(task.context.as_deref(), task.task.as_deref().unwrap_or_default());
            let brief = skill.iter().fold(brief, |brief, skill| {
                format!(
                    "{brief}\n\n{}",
                    skills::instructions(skill, task.task.as_deref().unwrap_or_default())
                )
            });
            let inherited =
                family.conversation.as_deref().filter(|_| task.fork == Some(true)).map(before_call);
            let brief = if inherited.is_some() { fill!("forked.md", brief = brief) } else { brief };
            children.push(hiring.hire(Hire { agent, task, brief, inherited, resumes: None }));
        }
        let warnings = hiring.warnings;
        self.launch(call, children, waits, warnings, &family)
    }

    /// A list in another system's names would start a child that can do nothing.
    fn check_tools(&self, list: &[String]) -> Result<(), String> {
        if list.is_empty() || self.env.site.tools.iter().any(|it| is_listed(list, &it.spec.name)) {
            return Ok(());
        }
        let own: Vec<_> = self.machine.setup.tools.iter().map(|it| it.name.as_str()).collect();
        Err(fill!("unknown_tools.md", tools = own.join(", ")))
    }

    pub(super) fn find_agent<'a>(
        &self,
        agents: &'a Agents,
        name: Option<&str>,
    ) -> Result<&'a Agent, String> {
        let name = name.filter(|name| !name.trim().is_empty());
        let spawnable = setup::spawnable(agents, &self.machine.setup);
        let names = || {
            let closest =
                name.and_then(|it| text::closest(it, spawnable.iter().map(|it| it.name.as_str())));
            let others =
                spawnable.iter().map(|it| it.name.as_str()).filter(|it| Some(*it) != closest);
            let shown: Vec<_> =
                closest.into_iter().chain(others).take(limits::ROSTER_AGENTS).collect();
            match spawnable.len().saturating_sub(shown.len()) {
                0 => shown.join(", "),
                more => fill!("and_more.md", some = shown.join(", "), count = more),
            }
        };
        match (agents.named(name.unwrap_or(Agent::GENERAL_PURPOSE)), name) {
            (Some(agent), _) if spawnable.iter().any(|it| it.name == agent.name) => Ok(agent),
            (Some(agent), _) => {
                Err(fill!("agent_not_allowed.md", agent = agent.name, agents = names()))
            }
            (None, None) => Err(fill!("agent_needed.md", agents = names())),
            (None, Some(name)) => {
                let mut skipped = agents.catalog.skipped.iter();
                Err(match skipped.find(|it| Agent::key(&it.name) == Agent::key(name)) {
                    Some(it) => {
                        fill!("agent_skipped.md", agent = name, file = it.file, reason = it.reason)
                    }
                    None => fill!("unknown_agent.md", agent = name, agents = names()),
                })
            }
        }
    }

    /// Stores all of the children, or none.
    pub(super) fn launch(
        &mut self,
        call: &ToolCall,
        mut children: Vec<NewRun>,
        waits: bool,
        warnings: Vec<String>,
        family: &Family,
    ) -> Result<Handled, String> {
        let parent = &self.machine.run;
        let siblings: Vec<_> = family.live.iter().filter(|it| parent.is_above(&it.run)).collect();
        let at_once = self.room(children.len(), &siblings, family)?;
        introduce(&mut children, &siblings)?;
        // A firing is one run, whose outcome must count its children.
        let owner = if waits || parent.child().is_some() || parent.duty().is_some() {
            Owner::Parent
        } else {
            Owner::Session
        };
        let (batch_len, mut members) = (children.len(), Vec::new());
        for (place, new) in children.iter_mut().enumerate() {
            if let RunKind::Child(child) = &mut new.kind {
                (child.owner, child.batch_len, child.is_held) =
                    (owner, batch_len, place >= at_once);
                child.batch_places = at_once;
            }
            members.push(Member { run: new.id, is_held: place >= at_once, report: None });
        }

        let (env, parent) = (self.env, &mut self.machine.run);
        let ids: Vec<_> = members.iter().map(|member| member.run).collect();
        parent.children.extend(&ids);
        let most = env.delegation.max_per_tree;
        self.ledger.push(Change::Enrol { root: parent.root(), children: batch_len as u32, most });
        let group = Group { call: call.id, members };
        match owner {
            Owner::Parent => parent.groups.0.push(group),
            Owner::Session if batch_len > 1 => self
                .ledger
                .push(Change::MailSession(parent.session(), SessionMail::BatchSpawned(group))),
            Owner::Session => {}
        }
        self.ledger.changes.extend(children.into_iter().flat_map(|it| it.into_changes(env)));
        if waits {
            return Ok(Handled::Joined(warnings));
        }
        let mut accepted = serde_json::Map::new();
        let mut put = |key: &str, value| accepted.insert(key.to_owned(), value);
        if let [id] = ids.as_slice() {
            put("run_id", json!(id));
            put(
                "scope_id",
                RunFolder::new(&env.site.layout.sessions, parent.session(), *id).scope.into(),
            );
        } else {
            put("run_ids", json!(ids));
        }
        put("state", "accepted".into());
        put("control_tool", CheckAgentRun::NAME.into());
        put("note", fill!("spawn_accepted.md").into());
        if !warnings.is_empty() {
            put("warnings", warnings.into());
        }
        Ok(Handled::Done(json!(accepted).to_string()))
    }

    /// How many of the new children may be under way at once.
    fn room(
        &self,
        wanted: usize,
        siblings: &[&RunStatus],
        family: &Family,
    ) -> Result<usize, String> {
        let (parent, settings) = (&self.machine.run, self.env.delegation);
        let is_below =
            |it: &&RunStatus| parent.turn().is_some() || it.run.lineage.contains(&parent.id);
        // Or the later calls of a reply would race with the children of its earlier ones.
        let is_older = |it: &&RunStatus| {
            self.machine.calls.iter().all(|call| Some(call.id) != it.run.spawn_call())
        };
        let mut below = family.live.iter().filter(is_below).filter(is_older);
        let asking = below.find_map(|child| Some((child.run.id, child.open.first()?)));
        if let Some((run, approval)) = asking.filter(|_| !settings.spawn_while_asking) {
            return Err(fill!("spawn_while_asking.md", run = run, approval = approval));
        }
        if family.spawned as usize + wanted > settings.max_per_tree as usize {
            return Err(fill!(
                "tree_full.md",
                most = settings.max_per_tree,
                count = family.spawned,
                wanted = wanted
            ));
        }
        let count = places_taken(siblings);
        match settings.max_children.saturating_sub(count) {
            0 => Err(fill!("spawn_too_many.md", most = settings.max_children, count = count)),
            free => Ok(free.min(settings.batch_size)),
        }
    }
}

/// A batch keeps its places while it hands them on from one child to the next.
fn places_taken(siblings: &[&RunStatus]) -> usize {
    let mut batches = std::collections::BTreeMap::new();
    for child in siblings.iter().filter_map(|it| it.run.child()) {
        let (live, places) = batches.entry(child.call).or_insert((0, 0));
        (*live, *places) = (*live + 1, child.batch_places);
    }
    batches.into_values().map(|(live, places)| places.min(live)).sum()
}

/// A fork leaves out the reply that spawns it, whose calls have no results yet.
fn before_call(entries: &[Shown]) -> Vec<Shown> {
    let reply = entries.iter().rposition(|entry| matches!(entry, Shown::Exchange { .. }));
    entries.iter().take(reply.unwrap_or(entries.len())).cloned().collect()
}

/// Checks that labels are unique, and tells those who can send of the others that have one.
fn introduce(children: &mut [NewRun], siblings: &[&RunStatus]) -> Result<(), String> {
    let old = siblings.iter().map(|it| (it.run.id, &it.run.kind, &it.run.authority.requester));
    let mut named = Vec::<(_, String, _, _)>::new();
    for (id, kind, requester) in
        old.chain(children.iter().map(|it| (it.id, &it.kind, &it.authority.requester)))
    {
        if let RunKind::Child(child) = kind
            && let Some(label) = &child.label
        {
            if named.iter().any(|(_, taken, ..)| taken.eq_ignore_ascii_case(label)) {
                return Err(fill!("label_taken.md", label = label));
            }
            named.push((id, label.clone(), report::title(child), requester.clone()));
        }
    }
    for new in children.iter_mut().filter(|new| new.setup.offers(SendToAgent::NAME)) {
        let others = named
            .iter()
            .filter(|(id, .., requester)| *id != new.id && *requester == new.authority.requester);
        let lines: Vec<_> =
            others.map(|(id, _, title, _)| format!("- {title}: run {id}")).collect();
        if !lines.is_empty() {
            new.setup.system +=
                &format!("\n\n{}", fill!("siblings.md", siblings = lines.join("\n")));
        }
    }
    Ok(())
}
