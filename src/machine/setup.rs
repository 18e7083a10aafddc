//! The system prompt and tool list that a new run gets.

use std::sync::Arc;

use super::{Env, wording};
use crate::domain::{
    Agent, Audience, Permission, RunFolder, Setup, SpawnAgent, ToolInfo, ToolKind, ToolSpec,
};
use crate::policy::Decision;

pub fn for_turn(audience: Audience, env: &Env) -> Setup {
    let tools = offered(audience, false, env);
    let spawns = tools.iter().any(|tool| tool.name == SpawnAgent::NAME);
    let roster = if spawns { wording::roster(&env.catalog.agents) } else { String::new() };
    let parts = [wording::TURN_PROMPT, &env.catalog.persona, &env.catalog.conventions, &roster];
    Setup { system: paragraphs(&parts), tools }
}

pub fn for_child(agent: &Agent, folder: &RunFolder, audience: Audience, env: &Env) -> Setup {
    let parts: [&str; 3] =
        [&agent.prompt, &env.catalog.conventions, &wording::child_prompt(folder)];
    Setup { system: paragraphs(&parts), tools: offered(audience, true, env) }
}

/// The policy's word on a tool, under the bars that no policy file can lift.
pub fn permission(tool: &ToolInfo, audience: Audience, is_child: bool, env: &Env) -> Decision {
    match tool.kind {
        ToolKind::Delegation if is_child => Decision::deny("children_cannot_delegate"),
        ToolKind::Delegation if audience == Audience::Public => {
            Decision::deny("public_cannot_delegate")
        }
        ToolKind::Delegation if !env.delegation.enabled => Decision::deny("subagents_disabled"),
        _ => env.policy.decide(&tool.spec.name),
    }
}

fn offered(audience: Audience, is_child: bool, env: &Env) -> Vec<Arc<ToolSpec>> {
    let usable =
        |tool: &&ToolInfo| permission(tool, audience, is_child, env).effect != Permission::Deny;
    env.tools.iter().filter(usable).map(|tool| tool.spec.clone()).collect()
}

fn paragraphs(parts: &[&str]) -> String {
    let parts: Vec<_> =
        parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty()).collect();
    parts.join("\n\n")
}
