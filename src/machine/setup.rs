//! The system prompt and tool list that a new run gets.

use std::sync::Arc;

use super::{Env, wording};
use crate::domain::{Agent, RunFolder, Setup, SpawnAgent, Subject, ToolInfo, ToolKind, ToolSpec};
use crate::policy::Caller;

pub fn for_turn(caller: &Caller, env: &Env) -> Setup {
    let tools = offered(caller, env);
    let spawns = tools.iter().any(|tool| tool.name == SpawnAgent::NAME);
    let roster = if spawns { wording::roster(&env.catalog.agents) } else { String::new() };
    let folders = folders(caller, &tools, env);
    let Env { catalog, .. } = env;
    let parts = [wording::TURN_PROMPT, &catalog.persona, &catalog.conventions, &folders, &roster];
    Setup { system: paragraphs(&parts), tools }
}

pub fn for_child(agent: &Agent, folder: &RunFolder, caller: &Caller, env: &Env) -> Setup {
    let tools = offered(caller, env);
    let folders = folders(caller, &tools, env);
    let parts: [&str; 4] =
        [&agent.prompt, &env.catalog.conventions, &folders, &wording::child_prompt(folder)];
    Setup { system: paragraphs(&parts), tools }
}

/// The rule by which no call of the tool can run for this caller, if there is one.
pub fn bar(tool: &ToolInfo, caller: &Caller, env: &Env) -> Option<String> {
    let is_off = tool.kind == ToolKind::Delegation && !env.delegation.enabled;
    let by_policy = env.policy.bar(&tool.spec.name, caller, &env.site);
    by_policy.or_else(|| is_off.then(|| "subagents_disabled".to_owned()))
}

fn offered(caller: &Caller, env: &Env) -> Vec<Arc<ToolSpec>> {
    let usable = env.site.tools.iter().filter(|tool| bar(tool, caller, env).is_none());
    usable.map(|tool| tool.spec.clone()).collect()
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
