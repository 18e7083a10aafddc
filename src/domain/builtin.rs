//! Tools that the run machine carries out itself. The doc comments on their fields are what a
//! model reads in their schemas.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Budget, Cleanup, Isolation, Money, Role, Thinking, limits, text};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReportFailure {
    /// Why it cannot be done, and what you did manage.
    pub reason: String,
}

impl ReportFailure {
    pub const NAME: &str = "report_failure";
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolOutputRead {
    /// From the note at the cut.
    pub call_id: String,
    /// The first byte to read, from 0.
    #[serde(default)]
    pub offset: usize,
}

impl ToolOutputRead {
    pub const NAME: &str = "tool_output_read";
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an object with a `task`")]
pub struct SpawnAgent {
    /// The agent's name.
    pub agent: Option<String>,
    /// What it should do and report.
    pub task: Option<String>,
    /// In place of `task`: a batch, with one joined result. Each may set any option.
    #[schemars(with = "Option<Vec<TaskOutline>>")]
    pub tasks: Option<Vec<SpawnAgent>>,
    /// Background that it needs. It sees nothing of this conversation.
    pub context: Option<String>,
    /// Get its result as this call's result, and not later.
    pub wait: Option<bool>,
    /// A short name for this run.
    pub label: Option<String>,
    /// Start it from this conversation.
    pub fork: Option<bool>,
    #[schemars(with = "Option<String>", extend("enum" = ["leaf", "orchestrator"]))]
    pub role: Option<Role>,
    pub model: Option<String>,
    #[schemars(with = "Option<String>", extend("enum" = ["off", "low", "medium", "high"]))]
    pub thinking: Option<Thinking>,
    /// A skill that it is to follow.
    pub skill: Option<String>,
    /// Only these of its tools.
    pub tools: Option<Vec<String>>,
    pub timeout_seconds: Option<u32>,
    pub max_turns: Option<u32>,
    pub budget: Option<Allowance>,
    /// `worktree` gives it a git branch and folder of its own.
    #[schemars(with = "Option<String>", extend("enum" = ["shared", "worktree"]))]
    pub isolation: Option<Isolation>,
    #[schemars(with = "Option<String>", extend("enum" = ["keep", "delete"]))]
    pub cleanup: Option<Cleanup>,
}

// The usual fields of a task, since a schema with all of them would be in every request twice.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct TaskOutline {
    task: String,
    agent: Option<String>,
    context: Option<String>,
    label: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Allowance {
    pub tokens: Option<u64>,
    #[schemars(with = "Option<f64>")]
    pub cost: Option<Money>,
}

impl Allowance {
    /// A limit of 0 is none.
    pub fn into_budget(self, approvers: Option<Vec<String>>) -> Budget {
        let (tokens, cost) = (self.tokens.filter(|it| *it > 0), self.cost.filter(|it| it.0 > 0));
        Budget { tokens, cost, approvers }
    }
}

impl SpawnAgent {
    pub const NAME: &str = "spawn_agent";

    /// One for each child, with what it leaves open filled in from the call.
    pub fn into_tasks(mut self) -> Result<Vec<Self>, String> {
        let tasks = match (self.tasks.take(), &self.task) {
            (Some(tasks), None) if !tasks.is_empty() => tasks,
            (Some(tasks), Some(_)) if !tasks.is_empty() => {
                return Err("give `task` or `tasks`, not both".into());
            }
            _ => vec![Self::default()],
        };
        if tasks.len() > limits::BATCH_TASKS {
            return Err(format!("a batch has at most {} tasks", limits::BATCH_TASKS));
        }
        let is_batch = tasks.len() > 1;
        tasks.into_iter().map(|own| own.filled(&self, is_batch)).collect()
    }

    fn filled(self, call: &Self, is_batch: bool) -> Result<Self, String> {
        if self.tasks.is_some() || self.wait.is_some() {
            return Err("`tasks` and `wait` belong to the call, not to one of its tasks".into());
        }
        let call = call.clone();
        let contexts = call.context.into_iter().chain(self.context);
        let task = Self {
            agent: self.agent.or(call.agent),
            task: self.task.or(call.task).filter(|task| !task.trim().is_empty()),
            tasks: None,
            context: contexts.reduce(|shared, own| format!("{shared}\n\n{own}")),
            wait: call.wait,
            label: self.label.or(call.label.filter(|_| !is_batch)),
            fork: self.fork.or(call.fork),
            role: self.role.or(call.role),
            model: self.model.or(call.model),
            thinking: self.thinking.or(call.thinking),
            skill: self.skill.or(call.skill),
            tools: self.tools.or(call.tools),
            timeout_seconds: self.timeout_seconds.or(call.timeout_seconds),
            max_turns: self.max_turns.or(call.max_turns),
            budget: self.budget.or(call.budget),
            isolation: self.isolation.or(call.isolation),
            cleanup: self.cleanup.or(call.cleanup),
        };
        match &task {
            Self { task: None, .. } => Err("`task` is missing or empty".into()),
            Self { label: Some(label), .. } if label.len() > limits::LABEL => {
                Err(format!("a `label` has at most {} bytes", limits::LABEL))
            }
            Self { label: Some(label), .. } if label.trim().eq_ignore_ascii_case("all") => {
                Err("the `label` cannot be `all`, which commands take for every child".into())
            }
            _ => Ok(task),
        }
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckAgentRun {
    /// The `run_id` that `spawn_agent` returned, or a label.
    pub run_id: String,
    /// Stop the run.
    #[serde(default)]
    pub cancel: bool,
}

impl CheckAgentRun {
    pub const NAME: &str = "check_agent_run";
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SendToAgent {
    /// A run's id or label.
    pub run_id: String,
    pub message: String,
}

impl SendToAgent {
    pub const NAME: &str = "send_to_agent";
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunHistory {
    /// A run's id or label.
    pub run_id: String,
    /// The first message, from 0. Left out: the latest ones.
    pub offset: Option<u32>,
    pub limit: Option<u32>,
}

impl RunHistory {
    pub const NAME: &str = "run_history";
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentsList {
    /// Words to look for in names and descriptions.
    #[serde(default)]
    pub query: String,
}

impl AgentsList {
    pub const NAME: &str = "agents_list";
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AskUser {
    pub question: String,
    /// Answers to choose from. The person may also write their own.
    #[serde(default)]
    pub options: Vec<String>,
}

impl AskUser {
    pub const NAME: &str = "ask_user";

    /// What someone means who types this. A number picks an option, unless it is one itself.
    pub fn meant<'a>(options: &'a [String], typed: &'a str) -> &'a str {
        let picked = typed.parse::<usize>().ok().and_then(|it| options.get(it.checked_sub(1)?));
        picked
            .filter(|_| !options.iter().any(|option| option == typed))
            .map_or(typed, String::as_str)
    }

    /// The question, and below it the options with their numbers.
    pub fn posed(question: &str, options: &[String]) -> String {
        let line =
            |(number, option): (usize, &String)| format!("\n{number}. {}", text::one_line(option));
        text::visible(question.trim()) + &(1..).zip(options).map(line).collect::<String>()
    }

    pub fn check(&self) -> Result<(), String> {
        let is_unfit = |text: &String| text.trim().is_empty() || text.len() > limits::NOTE;
        match self.options.len() > limits::OPTIONS
            || self.options.iter().chain([&self.question]).any(is_unfit)
        {
            true => Err(format!(
                "the question and each of at most {} options must have 1 to {} bytes",
                limits::OPTIONS,
                limits::NOTE
            )),
            false => Ok(()),
        }
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchTools {
    /// Words to look for in names and descriptions.
    #[serde(default)]
    pub query: String,
}

impl SearchTools {
    pub const NAME: &str = "search_tools";
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LoadTool {
    pub name: String,
}

impl LoadTool {
    pub const NAME: &str = "load_tool";
}
