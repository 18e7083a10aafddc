//! The system prompt and tool list that a new run gets. A definition narrows them, and never widens.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::wording::{self, fill};
use super::{Env, skills};
use crate::domain::{
    ATTACH_FILE, CheckAgentRun, ExecuteCode, LoadTool, NewReminder, Origin, SearchTools, UseMemory,
    UseSkill, mcp_server_of,
};
use crate::domain::{
    Agent, Agents, AgentsList, AskUser, Mode, ReportFailure, RunFolder, SendToAgent, Setup,
    SpawnAgent, Subject, ToolInfo, ToolKind, ToolOutputRead, ToolSpec, is_listed, limits,
};
use crate::policy::Caller;

const FINDERS: [&str; 2] = [SearchTools::NAME, LoadTool::NAME];
/// Beside what a script can call, these are never deferred.
const CORE: [&str; 9] = [
    ExecuteCode::NAME,
    SpawnAgent::NAME,
    CheckAgentRun::NAME,
    AgentsList::NAME,
    AskUser::NAME,
    UseSkill::NAME,
    UseMemory::NAME,
    ToolOutputRead::NAME,
    ReportFailure::NAME,
];

/// Its working directory, or the folder that its worktree stands for.
pub fn project(caller: &Caller, env: &Env) -> PathBuf {
    let shared = || env.policy.confinement(caller, env.site.layout).directory;
    caller.worktree.as_ref().map_or_else(shared, |it| it.origin.clone())
}

/// The definitions that a run can use, given those that were passed with its session.
pub fn agents<'a>(caller: &Caller, passed: &'a [Agent], env: &Env) -> Agents<'a> {
    Agents { catalog: env.shelf.catalog(&project(caller, env)), passed }
}

/// `agent` is the definition that the session's turns follow, if any.
pub fn for_turn(agent: Option<&Agent>, agents: &Agents, caller: &Caller, env: &Env) -> Setup {
    let plain = Agent::default();
    let agent = agent.unwrap_or(&plain);
    let own = if agent.prompt.is_empty() { &agents.catalog.persona } else { &agent.prompt };
    let mut setup = narrowed(agent, Mode::Default, None, caller, env);
    let shared = shared_parts(agent, &mut setup, agents, caller, env);
    Setup { system: paragraphs(&[wording::TURN_PROMPT, own, &shared]), ..setup }
}

/// What a spawn adds to a definition.
pub struct Narrowing<'a> {
    /// The parent's, which no child escapes.
    pub mode: Mode,
    pub tools: Option<&'a [String]>,
}

pub fn for_child(
    agent: &Agent,
    Narrowing { mode, tools }: Narrowing,
    agents: &Agents,
    caller: &Caller,
    env: &Env,
) -> Setup {
    let mut setup = narrowed(agent, mode, tools, caller, env);
    let shared = shared_parts(agent, &mut setup, agents, caller, env);
    let orchestrator = setup.offers(SpawnAgent::NAME).then(|| fill!("orchestrator.md"));
    let findings = agent.emit_findings.then(|| fill!("findings.md"));
    // Last, since it differs from run to run and all before it can be cached.
    let own = wording::child_prompt(&RunFolder::new(
        &env.site.layout.sessions,
        caller.session,
        caller.run,
    ));
    let parts = [
        &agent.prompt,
        &shared,
        &orchestrator.unwrap_or_default(),
        &findings.unwrap_or_default(),
        &own,
    ];
    Setup { system: paragraphs(&parts.map(String::as_str)), ..setup }
}

/// The rule by which no call of the tool can run for this caller, if there is one.
pub fn bar(tool: &ToolInfo, caller: &Caller, env: &Env) -> Option<String> {
    let (name, settings) = (&tool.spec.name, env.delegation);
    let is_barred = is_listed(&settings.deny_tools, name)
        || settings.allow_tools.as_ref().is_some_and(|allowed| !is_listed(allowed, name));
    let by_settings = match tool.kind {
        ToolKind::Delegation if !settings.enabled => Some("subagents_disabled"),
        _ if name == ATTACH_FILE && caller.origin != Origin::Chat => Some("no_chat"),
        _ if name == NewReminder::NAME && caller.job.is_some() && !env.jobs.nested => {
            Some("jobs_cannot_remind")
        }
        _ => (caller.depth > 0 && is_barred).then_some("barred_to_children"),
    };
    env.policy.bar(name, caller, &env.site).or(by_settings.map(str::to_owned))
}

/// Whether any list of tools has this one too. It reaches nothing new, and no list that was
/// written for another system names it.
pub fn is_implied(tool: &str) -> bool {
    [ToolOutputRead::NAME, ReportFailure::NAME].contains(&tool) || FINDERS.contains(&tool)
}

fn narrowed(
    agent: &Agent,
    mode: Mode,
    only: Option<&[String]>,
    caller: &Caller,
    env: &Env,
) -> Setup {
    let mode = mode.max(agent.mode);
    let is_usable = |tool: &&ToolInfo| {
        let name = tool.spec.name.as_str();
        let binding = agent.tools.as_deref().filter(|_| !env.delegation.advisory_tools);
        let is_opt_in = caller.depth > 0
            && (name == AskUser::NAME || (name == SendToAgent::NAME && !caller.orchestrates));
        let is_named = || agent.tools.iter().flatten().any(|listed| listed == name);
        // The gate tells the commands that only read from the others.
        let only_writes = matches!(tool.kind, ToolKind::SideEffects | ToolKind::Scheduling)
            && tool.subject != Subject::Command;
        let is_on = |list: &[String]| is_listed(list, name) || is_implied(name) && !list.is_empty();
        // A definition's `memory` gives the tool, and nothing else gives it to a child.
        let (is_memory, recalls) = (name == UseMemory::NAME, agent.memory.is_some());
        let is_picked =
            |server| agent.mcp_servers.is_empty() || is_listed(&agent.mcp_servers, server);
        binding.filter(|_| !(is_memory && recalls)).into_iter().chain(only).all(is_on)
            && (!is_memory || recalls || caller.depth == 0)
            && mcp_server_of(name).is_none_or(is_picked)
            && !is_listed(&agent.disallowed_tools, name)
            && (!is_opt_in || is_named())
            && !(mode == Mode::Plan && only_writes)
            && bar(tool, caller, env).is_none()
    };
    let tools = env.site.tools.iter().filter(is_usable).map(|tool| tool.spec.clone()).collect();
    let (allow_agents, recall) = (agent.allow_agents.clone(), agent.memory);
    let setup = Setup {
        tools,
        mode,
        allow_agents,
        recall,
        emits_findings: agent.emit_findings,
        ..Setup::default()
    };
    deferring(setup)
}

/// Many tools cost a model its window and its aim. It needs both finders to do with fewer.
fn deferring(mut setup: Setup) -> Setup {
    if setup.tools.len() > limits::TOOLS_SHOWN + FINDERS.len()
        && FINDERS.iter().all(|it| setup.offers(it))
    {
        let is_core = |name: &str| {
            [&CORE[..], &FINDERS, &ExecuteCode::TOOLS].iter().any(|it| it.contains(&name))
        };
        setup.deferred =
            setup.tools.extract_if(.., |it| !is_core(&it.name)).map(|it| it.name.clone()).collect();
    } else {
        setup.tools.retain(|it| !FINDERS.contains(&it.name.as_str()));
    }
    setup
}

/// What the prompt says of skills, notes and deferred tools.
fn resources(agent: &Agent, setup: &Setup, agents: &Agents) -> String {
    let servers: BTreeSet<_> = setup.deferred.iter().filter_map(|it| mcp_server_of(it)).collect();
    let servers = Some(Vec::from_iter(servers).join(", ")).filter(|it| !it.is_empty());
    let servers = servers.map(|it| format!(" (MCP servers: {it})")).unwrap_or_default();
    let parts = [
        (!setup.deferred.is_empty())
            .then(|| fill!("deferred.md", count = setup.deferred.len(), servers = servers)),
        setup.offers(UseSkill::NAME).then(|| skills::roster(&agents.catalog)),
        setup.recall.filter(|_| setup.offers(UseMemory::NAME)).map(|_| fill!("recall.md")),
    ];
    let preloaded = agent.skills.iter().filter_map(|name| agents.catalog.skill(name));
    let parts: Vec<_> = parts
        .into_iter()
        .flatten()
        .chain(preloaded.map(|it| skills::instructions(it, "")))
        .collect();
    paragraphs(&Vec::from_iter(parts.iter().map(String::as_str)))
}

/// Those of them that a run may spawn.
pub fn spawnable<'a>(agents: &'a Agents, setup: &Setup) -> Vec<&'a Agent> {
    let is_allowed =
        |agent: &&Agent| setup.allow_agents.as_ref().is_none_or(|it| is_listed(it, &agent.name));
    agents.listed().filter(is_allowed).collect()
}

/// It also takes `agents_list` away where the roster is whole.
fn shared_parts(
    agent: &Agent,
    setup: &mut Setup,
    agents: &Agents,
    caller: &Caller,
    env: &Env,
) -> String {
    let spawns = setup.offers(SpawnAgent::NAME);
    let mut listed = if spawns { spawnable(agents, setup) } else { Vec::new() };
    let more = listed.len().saturating_sub(limits::ROSTER_AGENTS);
    if more == 0 {
        setup.tools.retain(|tool| tool.name != AgentsList::NAME);
    } else {
        listed.sort_by_key(|agent| (agent.name != Agent::GENERAL_PURPOSE, agent.level));
    }
    let shown =
        wording::roster(listed.into_iter().take(limits::ROSTER_AGENTS), limits::ROSTER_DESCRIPTION);
    let roster = if spawns { fill!("roster.md", agents = shown) } else { String::new() };
    let rest = match (more, setup.offers(AgentsList::NAME)) {
        (0, _) => String::new(),
        (_, true) => fill!("roster_more.md", count = more),
        (_, false) => fill!("roster_cut.md", count = more),
    };
    let conventions = if agent.omit_conventions { "" } else { &agents.catalog.conventions };
    paragraphs(&[
        conventions,
        &folders(caller, &setup.tools, env),
        &roster,
        &rest,
        &resources(agent, setup, agents),
    ])
}

/// The roots that a model could not guess: all but its working directory.
fn folders(caller: &Caller, tools: &[Arc<ToolSpec>], env: &Env) -> String {
    let layout = env.site.layout;
    let uses_files = |spec: &Arc<ToolSpec>| {
        env.site.tool(&spec.name).is_some_and(|it| it.subject != Subject::Opaque)
    };
    let reach = env.policy.confinement(caller, layout);
    let roots = reach
        .writable
        .iter()
        .map(|it| (it, ""))
        .chain(reach.readable.iter().map(|it| (it, " (read-only)")));
    let roots: Vec<_> = roots
        .filter(|(root, _)| **root != reach.directory && !root.starts_with(&layout.sessions))
        .filter(|(root, _)| Some(*root) != layout.skills.as_ref())
        .map(|(root, note)| format!("{}{note}", root.display()))
        .collect();
    match roots.is_empty() || !tools.iter().any(uses_files) {
        true => String::new(),
        false => wording::fill!("folders.md", folders = roots.join(", ")),
    }
}

fn paragraphs(parts: &[&str]) -> String {
    let parts: Vec<_> =
        parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty()).collect();
    parts.join("\n\n")
}
