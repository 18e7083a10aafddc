//! Other systems' names for tools, in ours.

use super::values::{self, quoted};
use crate::domain::is_listed;

/// Each of our tools, and the names that stand for it or for a group that has it.
const TOOLS: [(&str, &str); 22] = [
    (
        "shell",
        "Bash PowerShell shell_execute exec terminal execute runCommands runInTerminal \
         group:runtime",
    ),
    ("file_read", "Read NotebookRead read_file readFile view file group:fs"),
    ("file_write", "Write write_file create createFile editFiles file group:fs"),
    ("file_edit", "Edit MultiEdit NotebookEdit patch apply_patch editFiles file group:fs"),
    (
        "file_list",
        "Glob LS list_files listDirectory fileSearch search_files search codebase file group:fs",
    ),
    ("file_search", "Grep textSearch search_files search codebase file group:fs"),
    ("spawn_agent", SPAWNING),
    ("agents_list", SPAWNING),
    ("check_agent_run", "TaskOutput TaskStop subagents session_status delegation group:sessions"),
    ("send_to_agent", "SendMessage sessions_send group:sessions"),
    ("run_history", "sessions_history group:sessions"),
    ("ask_user", "AskUserQuestion clarify askQuestions"),
    ("tool_output_read", ""),
    ("report_failure", ""),
    ("web_fetch", "WebFetch web_extract fetch web group:web"),
    ("web_search", "WebSearch web group:web"),
    ("execute_code", "code_execution"),
    ("memory", "memory_search memory_get group:memory"),
    ("skills", "Skill skill_view skills_list skill_load"),
    ("search_tools", "ToolSearch"),
    ("load_tool", "ToolSearch"),
    ("attach_file", ""),
];
const SPAWNING: &str =
    "Task Agent sessions_spawn delegate_task delegation custom-agent runSubagent group:sessions";

const MCP: &str = "mcp__";
/// Copilot writes its own tools as `set/tool`, and those of MCP servers as `server/tool`.
const COPILOT_SETS: [&str; 8] =
    ["read", "edit", "search", "execute", "runCommands", "web", "agent", "vscode"];

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Common,
    /// Its `edit` also creates files.
    Copilot,
}

/// What a list comes to.
#[derive(Default)]
pub struct Named {
    /// An unknown name stays, since a program that embeds the service may add that tool.
    pub tools: Vec<String>,
    /// From `Agent(a, b)`.
    pub agents: Option<Vec<String>>,
    pub warnings: Vec<String>,
}

impl Named {
    pub fn allowed(entries: &[String], dialect: Dialect) -> Self {
        let mut named = Self::default();
        let is_known = |word: &String| ours(split_scope(word).0, dialect).is_some();
        for entry in entries {
            // Only if each is a tool, or `all but Bash` would grant a shell.
            let words = values::pieces(entry, char::is_whitespace);
            let words = if words.iter().all(is_known) { words } else { vec![entry.clone()] };
            words.iter().for_each(|word| named.allow(word, dialect));
        }
        named
    }

    pub fn denied(entries: &[String], dialect: Dialect) -> Self {
        let mut named = Self::default();
        for word in entries.iter().flat_map(|it| values::pieces(it, char::is_whitespace)) {
            let (name, scope) = split_scope(&word);
            if scope.is_some() {
                named.warnings.push(format!(
                    "{} takes the whole tool away; to deny a part of it, write a policy rule",
                    quoted(&word)
                ));
            }
            named.add(name, dialect);
        }
        named
    }

    fn allow(&mut self, word: &str, dialect: Dialect) {
        let (name, scope) = split_scope(word);
        let spawns = ours(name, dialect).is_some_and(|it| is_listed(&it, "spawn_agent"));
        match scope {
            None => self.add(name, dialect),
            Some(agents) if spawns => {
                self.agents.get_or_insert_default().extend(values::pieces(agents, |it| it == ','));
                self.add(name, dialect);
            }
            Some(_) => self.warnings.push(format!(
                "{} gives no tool, since a list cannot give a part of one; name the whole tool, and limit it with a policy rule for this agent",
                quoted(word)
            )),
        }
    }

    fn add(&mut self, name: &str, dialect: Dialect) {
        let tools = ours(name, dialect).unwrap_or_else(|| {
            self.warnings.push(format!("unknown tool {}", quoted(name)));
            vec![name.to_owned()]
        });
        for tool in tools {
            if !self.tools.contains(&tool) {
                self.tools.push(tool);
            }
        }
    }
}

/// `Bash(git:*)` has a scope, and `Bash(*)` has none.
fn split_scope(word: &str) -> (&str, Option<&str>) {
    match word.split_once('(') {
        None => (word, None),
        Some((name, "*)" | "**)")) => (name.trim(), None),
        Some((name, scope)) => (name.trim(), Some(scope.trim_end_matches(')'))),
    }
}

fn ours(name: &str, dialect: Dialect) -> Option<Vec<String>> {
    if is_mcp(name) {
        let is_server = name.matches("__").count() == 1 && !name.ends_with('*');
        return Some(vec![if is_server { format!("{name}__*") } else { name.to_owned() }]);
    }
    match name.split_once('/') {
        Some((set, "*")) if is_listed(&COPILOT_SETS, set) => return ours(set, Dialect::Copilot),
        Some((set, tool)) if is_listed(&COPILOT_SETS, set) => return ours(tool, dialect),
        Some((server, tool)) => return Some(vec![format!("{MCP}{server}__{tool}")]),
        None if name.ends_with('*') => return is_known(name).then(|| vec![name.to_owned()]),
        None => {}
    }
    let creates_too = dialect == Dialect::Copilot && name.eq_ignore_ascii_case("edit");
    let name = if creates_too { "editFiles" } else { name };
    let stands_for = |(tool, others): &&(&str, &str)| {
        others.split_whitespace().chain([*tool]).any(|it| it.eq_ignore_ascii_case(name))
    };
    let tools = TOOLS.iter().filter(stands_for).map(|it| it.0.to_owned());
    Some(tools.collect::<Vec<_>>()).filter(|tools| !tools.is_empty())
}

fn is_mcp(name: &str) -> bool {
    name.get(..MCP.len()).is_some_and(|start| start.eq_ignore_ascii_case(MCP))
}

/// Whether an entry of a translated list stands for any tool of ours.
pub fn is_known(entry: &str) -> bool {
    is_mcp(entry) || TOOLS.iter().any(|(tool, _)| is_listed(&[entry], tool))
}

pub fn leaves_any(allowed: &[String], denied: &[String]) -> bool {
    TOOLS.iter().any(|(tool, _)| is_listed(allowed, tool) && !is_listed(denied, tool))
}
