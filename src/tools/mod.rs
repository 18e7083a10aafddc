//! The tools. Nothing here decides whether a call may run: that is settled before it arrives.

mod attach;
mod bounds;
pub mod custom;
mod edit;
pub mod mcp;
mod process;
mod read;
pub mod sandbox;
mod schema;
pub mod script;
mod search;
mod shell;
pub mod supervisor;
pub mod web;
pub mod worktree;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

pub use self::sandbox::Sandbox;
use self::schema::{rationale_schema, schema};
use crate::config::{SearchEngine, Secrets};
use crate::domain::{
    AgentsList, AskUser, CallId, CallStatus, CheckAgentRun, Confinement, PersonId, ReportFailure,
    Rewrite, RunHistory, SendToAgent, SpawnAgent, Subject, ToolCall, ToolInfo, ToolKind,
    ToolOutputRead, ToolResult, ToolSpec,
};
use crate::domain::{
    ExecuteCode, LoadTool, NewReminder, ReminderList, ReminderManage, SearchTools, UseMemory,
    UseSkill,
};
use crate::policy::Layout;

/// A tool is the type of its arguments. The doc comments on its fields describe them to the model.
trait Tool: DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &str;
    const DESCRIPTION: &str;
    const KIND: ToolKind;
    const SUBJECT: Subject;

    /// For a tool that changes a file: what it would make of this text, for approvers to see.
    fn rewrite(self, _text: &str) -> Option<Rewrite> {
        None
    }

    fn run(self, reach: Reach) -> impl Future<Output = ToolResult> + Send;
}

/// What one call may reach.
pub struct Reach {
    pub call: CallId,
    pub requester: PersonId,
    pub confinement: Confinement,
    pub layout: Arc<Layout>,
    pub secrets: Arc<Secrets>,
    /// Whether a rule keeps `file_read` from a real path.
    pub is_guarded: Box<dyn Fn(&Path) -> bool + Send + Sync>,
    /// Agent files and folders that lie elsewhere than in the home.
    pub linked_agents: Vec<PathBuf>,
    /// Projects' agent folders that lie in the writable roots.
    pub agent_folders: Vec<PathBuf>,
    /// Where `attach_file` keeps its copy.
    pub attachment: PathBuf,
    pub hosts: Box<dyn web::Hosts>,
    pub search: Option<SearchEngine>,
    pub shell_timeout: Duration,
    pub sandbox: Arc<Sandbox>,
    /// The call should stop when this turns true or its sender is dropped.
    pub stop: watch::Receiver<bool>,
}

type Runner = fn(&ToolCall, Reach) -> BoxFuture<'static, ToolResult>;

#[derive(Clone)]
pub struct Toolbox {
    infos: Vec<ToolInfo>,
    runners: Vec<(&'static str, Runner)>,
    custom: Vec<custom::Tool>,
}

impl Toolbox {
    pub fn new() -> Self {
        let mut tools = Self { infos: Vec::new(), runners: Vec::new(), custom: Vec::new() };
        tools.add::<shell::Shell>();
        tools.add::<read::FileRead>();
        tools.add::<edit::FileWrite>();
        tools.add::<edit::FileEdit>();
        tools.add::<read::FileList>();
        tools.add::<search::FileSearch>();
        tools.add::<attach::AttachFile>();
        tools.add::<web::WebFetch>();
        tools.add::<web::WebSearch>();
        macro_rules! built_in {
            ($tool:ty, $file:literal, $kind:ident) => {
                info::<$tool>(<$tool>::NAME, include_str!($file), ToolKind::$kind)
            };
        }
        tools.infos.extend([
            ToolInfo {
                check: |call| call.parse::<SpawnAgent>()?.into_tasks().map(drop),
                ..built_in!(SpawnAgent, "descriptions/spawn_agent.md", Delegation)
            },
            built_in!(CheckAgentRun, "descriptions/check_agent_run.md", Delegation),
            built_in!(SendToAgent, "descriptions/send_to_agent.md", Delegation),
            built_in!(RunHistory, "descriptions/run_history.md", Delegation),
            built_in!(AgentsList, "descriptions/agents_list.md", Delegation),
            ToolInfo {
                check: |call| call.parse::<AskUser>()?.check(),
                ..built_in!(AskUser, "descriptions/ask_user.md", Internal)
            },
            built_in!(NewReminder, "descriptions/reminder_create.md", Scheduling),
            built_in!(ReminderList, "descriptions/reminder_list.md", Internal),
            built_in!(ReminderManage, "descriptions/reminder_manage.md", Scheduling),
            ToolInfo {
                check: |call| call.parse::<ExecuteCode>()?.check(),
                ..built_in!(ExecuteCode, "descriptions/execute_code.md", Script)
            },
            built_in!(UseSkill, "descriptions/skills.md", Internal),
            ToolInfo {
                check: |call| call.parse::<UseMemory>()?.check(),
                ..built_in!(UseMemory, "descriptions/memory.md", Internal)
            },
            built_in!(SearchTools, "descriptions/search_tools.md", Internal),
            built_in!(LoadTool, "descriptions/load_tool.md", Internal),
            built_in!(ToolOutputRead, "descriptions/tool_output_read.md", Internal),
            built_in!(ReportFailure, "descriptions/report_failure.md", Internal),
        ]);
        tools
    }

    fn add<T: Tool>(&mut self) {
        self.infos.push(ToolInfo {
            subject: T::SUBJECT,
            rewrite: |call, text| call.parse::<T>().ok()?.rewrite(text),
            ..info::<T>(T::NAME, T::DESCRIPTION, T::KIND)
        });
        self.runners.push((T::NAME, |call, reach| match call.parse::<T>() {
            Ok(tool) => tool.run(reach).boxed(),
            Err(problem) => std::future::ready(failure(problem)).boxed(),
        }));
    }

    pub fn add_custom(&mut self, tool: custom::Tool) -> Result<(), String> {
        tool.check()?;
        if self.infos.iter().any(|other| other.spec.name == tool.name()) {
            return Err("there is a tool of that name already".into());
        }
        self.infos.push(tool.info.clone());
        self.custom.push(tool);
        Ok(())
    }

    pub fn infos(&self) -> &[ToolInfo] {
        &self.infos
    }

    pub async fn run(&self, call: &ToolCall, reach: Reach) -> ToolResult {
        if let Some(tool) = self.custom.iter().find(|tool| tool.name() == call.tool) {
            return tool.run(call, reach).await;
        }
        match self.runners.iter().find(|(name, _)| *name == call.tool) {
            Some((_, run)) => run(call, reach).await,
            None => failure(format!("there is no tool `{}`", call.tool)),
        }
    }
}

fn info<Arguments: DeserializeOwned + JsonSchema>(
    name: &str,
    description: &str,
    kind: ToolKind,
) -> ToolInfo {
    let spec = ToolSpec {
        name: name.to_owned(),
        description: description.trim().to_owned(),
        parameters: schema::<Arguments>().to_string(),
    };
    ToolInfo {
        spec: Arc::new(spec),
        kind,
        subject: Subject::Opaque,
        check: |call| call.parse::<Arguments>().map(drop),
        rewrite: |_, _| None,
        version: None,
    }
}

fn failure(problem: impl std::fmt::Display) -> ToolResult {
    ToolResult::error(format!("error: {problem}"))
}

/// Runs file work off the actors' threads.
async fn blocking(
    work: impl FnOnce() -> Result<ToolResult, String> + Send + 'static,
) -> ToolResult {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result.unwrap_or_else(failure),
        Err(error) => ToolResult::new(
            CallStatus::Uncertain,
            format!("uncertain: the tool broke off: {error}"),
        ),
    }
}
