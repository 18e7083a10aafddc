use schemars::JsonSchema;
use serde::Serialize;

use crate::catalog::is_known_tool;
use crate::domain::{Agent, Level, Mode, ToolInfo, is_listed};

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Agent")]
pub struct AgentView {
    pub name: String,
    pub description: String,
    /// `None` is all that the policy offers.
    pub tools: Option<Vec<String>>,
    pub disallowed_tools: Vec<String>,
    pub permission_mode: Mode,
    pub model: Option<String>,
    pub source: String,
    pub level: Level,
    pub warnings: Vec<String>,
}

impl AgentView {
    /// Names that stand for no tool are left to the warnings.
    pub fn new(agent: &Agent, present: &[ToolInfo]) -> Self {
        let is_tool = |name: &&String| {
            is_known_tool(name) || present.iter().any(|tool| is_listed(&[name], &tool.spec.name))
        };
        let known = |names: &Vec<String>| names.iter().filter(is_tool).cloned().collect();
        Self {
            name: agent.name.clone(),
            description: agent.description.clone(),
            tools: agent.tools.as_ref().map(known),
            disallowed_tools: known(&agent.disallowed_tools),
            permission_mode: agent.mode,
            model: agent.model.clone(),
            source: agent.source().to_owned(),
            level: agent.level,
            warnings: agent.warnings_among(present),
        }
    }
}
