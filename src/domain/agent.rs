use schemars::JsonSchema;
use serde::Deserialize;

/// An agent definition.
#[derive(Debug, Clone, PartialEq)]
pub struct Agent {
    pub name: String,
    pub description: String,
    pub prompt: String,
    pub plan: super::Plan,
}

/// What the home's Markdown files say.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Catalog {
    pub agents: Vec<Agent>,
    /// `AGENTS.md`, which every run gets.
    pub conventions: String,
    /// `SOUL.md`, which only turns get.
    pub persona: String,
}

impl Catalog {
    pub fn agent(&self, name: &str) -> Option<&Agent> {
        self.agents.iter().find(|agent| agent.name.eq_ignore_ascii_case(name.trim()))
    }
}

/// The settings that govern children.
#[derive(Debug, Clone, PartialEq)]
pub struct Delegation {
    pub enabled: bool,
    /// Children of one session that may be unfinished at once.
    pub max_children: usize,
    /// Allows `spawn_agent` while a child's request is open.
    pub spawn_while_asking: bool,
}

// The doc comments on the fields of these two are what a model reads in the tools' schemas.

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SpawnAgent {
    /// The agent's name.
    pub agent: String,
    /// What it should do and report.
    pub task: String,
    /// Background that it needs. It sees nothing of this conversation.
    pub context: Option<String>,
}

impl SpawnAgent {
    pub const NAME: &str = "spawn_agent";
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckAgentRun {
    /// The `run_id` that `spawn_agent` returned.
    pub run_id: String,
    /// Stop the run.
    #[serde(default)]
    pub cancel: bool,
}

impl CheckAgentRun {
    pub const NAME: &str = "check_agent_run";
}
