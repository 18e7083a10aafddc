//! Agent definitions, and the other Markdown that runs are given.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Isolation, Plan, Recall, Skill, ToolInfo};

/// Folders of a project in which agent tools look for definitions.
pub const PROJECT_AGENTS: [[&str; 2]; 2] = [[".layby", "agents"], [".claude", "agents"]];

pub fn project_agent_folders(project: &Path) -> [PathBuf; 2] {
    PROJECT_AGENTS.map(|[owner, agents]| project.join(owner).join(agents))
}

#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Agent {
    pub name: String,
    pub description: String,
    pub prompt: String,
    pub level: Level,
    /// The file that it was read from.
    pub file: Option<String>,
    /// As written: `main`, `compaction`, `inherit`, an alias or an id.
    pub model: Option<String>,
    pub plan: Plan,
    /// Names of our tools, which may end in `*`. `None` is all that the policy offers.
    pub tools: Option<Vec<String>>,
    pub disallowed_tools: Vec<String>,
    pub mode: Mode,
    /// Whom it may spawn; `*` or `None` is anyone.
    pub allow_agents: Option<Vec<String>>,
    /// Nobody waits for it.
    pub background: bool,
    /// It is neither listed nor spawned.
    pub internal: bool,
    pub omit_conventions: bool,
    pub emit_findings: bool,
    pub initial_prompt: Option<String>,
    pub skills: Vec<String>,
    pub memory: Option<Recall>,
    pub mcp_servers: Vec<String>,
    pub isolation: Option<Isolation>,
    /// What in it has no effect, or not the one that its author may expect.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

impl Agent {
    /// Takes the spawns that name no agent.
    pub const GENERAL_PURPOSE: &str = "general-purpose";

    /// A definition is read without knowing of the tools that an embedding program adds.
    pub fn warnings_among(&self, tools: &[ToolInfo]) -> Vec<String> {
        let holds = |warning: &&String| {
            tools.iter().all(|tool| **warning != format!("unknown tool `{}`", tool.spec.name))
        };
        self.warnings.iter().filter(holds).cloned().collect()
    }

    /// Names are the same in any letter case.
    pub fn key(name: &str) -> String {
        name.trim().to_lowercase()
    }

    /// Its file, or else its level.
    pub fn source(&self) -> &str {
        self.file.as_deref().unwrap_or(self.level.as_str())
    }
}

super::keywords! {
    /// Where a definition comes from, from the highest precedence to the lowest.
    #[derive(Default)]
    Level {
        Managed = "managed",
        #[default]
        Code = "code",
        Project = "project",
        Home = "home",
        Extra = "extra",
        Feed = "feed",
        BuiltIn = "built-in",
    }
}

super::keywords! {
    /// How far a definition tightens the policy, from least to most.
    #[derive(Default)]
    Mode {
        #[default]
        Default = "default",
        /// What would ask is denied.
        DontAsk = "dontAsk",
        /// So is whatever could change something.
        Plan = "plan",
    }
}

/// A definition that is not in use.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Skipped {
    pub file: String,
    /// As far as it can be told, and otherwise the file's.
    pub name: String,
    pub reason: String,
}

impl Skipped {
    pub fn shadowed(agent: &Agent, winner: &Agent) -> Self {
        let by = winner.file.as_deref().unwrap_or("a definition that is passed in code");
        let reason = format!("`{}` is shadowed by {by}", agent.name);
        Self { file: agent.source().to_owned(), name: agent.name.clone(), reason }
    }

    pub fn reserved(agent: &Agent, managed: &str) -> Self {
        let reason = format!("`{}` is kept for {managed}, which is skipped", agent.name);
        Self { file: agent.source().to_owned(), name: agent.name.clone(), reason }
    }
}

/// What the files say to the runs that work in one folder.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Catalog {
    /// By [`Agent::key`].
    pub agents: BTreeMap<String, Arc<Agent>>,
    pub skipped: Vec<Skipped>,
    pub skills: BTreeMap<String, Arc<Skill>>,
    pub skipped_skills: Vec<Skipped>,
    /// The path of each skipped managed file, by the key of its name. No lower level gets that
    /// name, or a slip in the file would hand the rules that favour it to anyone's definition.
    pub reserved: BTreeMap<String, String>,
    /// The home's `AGENTS.md` and `TOOLS.md`, and the project's convention file.
    pub conventions: String,
    /// `SOUL.md`, which only turns get.
    pub persona: String,
}

impl Catalog {
    pub fn skill(&self, name: &str) -> Option<&Skill> {
        self.skills.get(&Agent::key(name)).map(Arc::as_ref)
    }
}

/// Gives the catalog for a project, which is a run's working directory.
pub trait Shelf {
    fn catalog(&self, project: &Path) -> Arc<Catalog>;
}

/// The same for every project.
impl Shelf for Arc<Catalog> {
    fn catalog(&self, _: &Path) -> Arc<Catalog> {
        self.clone()
    }
}

/// The definitions of one session: a catalog, and those that were passed when it was made.
pub struct Agents<'a> {
    pub catalog: Arc<Catalog>,
    pub passed: &'a [Agent],
}

impl Agents<'_> {
    pub fn named(&self, name: &str) -> Option<&Agent> {
        let key = Agent::key(name);
        let passed = self.passed.iter().find(|agent| Agent::key(&agent.name) == key);
        let passed = passed.filter(|_| !self.catalog.reserved.contains_key(&key));
        let filed = self.catalog.agents.get(&key).map(Arc::as_ref);
        passed.into_iter().chain(filed).min_by_key(|agent| agent.level).filter(|it| !it.internal)
    }

    /// Those in force, the passed ones first.
    pub fn listed(&self) -> impl Iterator<Item = &Agent> {
        let is_in_force =
            |agent: &&Agent| self.named(&agent.name).is_some_and(|it| std::ptr::eq(it, *agent));
        let passed: BTreeSet<_> = self.passed.iter().map(|it| Agent::key(&it.name)).collect();
        let filed = self.catalog.agents.iter().filter(move |(key, agent)| {
            !agent.internal && (!passed.contains(*key) || is_in_force(&agent.as_ref()))
        });
        self.passed.iter().filter(is_in_force).chain(filed.map(|(_, agent)| agent.as_ref()))
    }

    /// Of each passed definition and the catalog's one of that name, that which gives way.
    pub fn shadowed(&self) -> impl Iterator<Item = Skipped> {
        self.passed.iter().filter_map(|passed| {
            let key = Agent::key(&passed.name);
            let Some(filed) = self.catalog.agents.get(&key) else {
                return Some(Skipped::reserved(passed, self.catalog.reserved.get(&key)?));
            };
            match filed.level {
                Level::Managed => Some(Skipped::shadowed(passed, filed)),
                Level::BuiltIn => None,
                _ => Some(Skipped::shadowed(filed, passed)),
            }
        })
    }

    pub fn skipped(&self) -> Vec<Skipped> {
        self.catalog.skipped.iter().cloned().chain(self.shadowed()).collect()
    }
}

/// Whether a list of names, each of which may end in `*`, has this one.
pub fn is_listed(list: &[impl AsRef<str>], name: &str) -> bool {
    list.iter().any(|entry| match entry.as_ref().strip_suffix('*') {
        Some(start) => name.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start)),
        None => entry.as_ref().eq_ignore_ascii_case(name),
    })
}
