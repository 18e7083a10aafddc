//! Makes an agent from fields, whether they come from a file or from JSON.

use std::time::Duration;

use serde_json::Value;

use super::front_matter::{self, Fields};
use super::keys::Key;
use super::tool_names::{self, Dialect, Named};
use super::values::{self, quoted};
use crate::domain::{
    Agent, Isolation, Mode, Plan, Recall, Span, Thinking, is_listed, limits, text,
};

const COPILOT_ENDING: &str = ".agent.md";
const THINKING: [(&str, Option<Thinking>); 5] = [
    ("off none false", Some(Thinking::Off)),
    ("low minimal", Some(Thinking::Low)),
    ("medium on true", Some(Thinking::Medium)),
    ("high xhigh max", Some(Thinking::High)),
    ("inherit auto adaptive default", None),
];
/// `None` would loosen the policy.
const MODES: [(&str, Option<Mode>); 6] = [
    ("default manual", Some(Mode::Default)),
    ("dontAsk", Some(Mode::DontAsk)),
    ("plan", Some(Mode::Plan)),
    ("acceptEdits", None),
    ("auto", None),
    ("bypassPermissions", None),
];

/// Why a file defines no agent.
#[derive(Debug, PartialEq)]
pub struct Rejected {
    /// As far as it can be told, and otherwise the file's.
    pub name: String,
    pub reason: String,
}

pub fn from_file(file_name: &str, text: &str) -> Result<Agent, Rejected> {
    let (stem, dialect) = stem_and_dialect(file_name);
    let (mut fields, body) =
        front_matter::split(text).map_err(|reason| Rejected { name: stem.into(), reason })?;
    let named = name_in(&fields);
    if named.is_none() && dialect == Dialect::Copilot {
        fields.push(("name".into(), stem.into()));
    }
    if !body.trim().is_empty() {
        fields.push(("prompt".into(), body.into()));
    }
    read(&fields, dialect, "it has no prompt below the front matter")
        .map_err(|reason| Rejected { name: named.unwrap_or_else(|| stem.into()), reason })
}

pub fn stem_and_dialect(file_name: &str) -> (&str, Dialect) {
    let (stem, ending) = file_name
        .split_at_checked(file_name.len().saturating_sub(COPILOT_ENDING.len()))
        .unwrap_or_default();
    match ending.eq_ignore_ascii_case(COPILOT_ENDING) {
        true => (stem, Dialect::Copilot),
        false => (file_name.rsplit_once('.').map_or(file_name, |it| it.0), Dialect::Common),
    }
}

/// A definition that is passed in code, and its warnings. `name` is empty if the fields have it.
pub fn from_json(name: &str, fields: &Value) -> Result<(Agent, Vec<String>), String> {
    let fields =
        fields.as_object().ok_or("it must be an object with `description` and `prompt`")?;
    let given = fields.iter().filter(|(_, value)| !value.is_null());
    let mut fields: Fields = given.map(|(key, value)| (key.clone(), value.clone())).collect();
    match name_in(&fields) {
        None => fields.push(("name".into(), name.into())),
        Some(own) if name.is_empty() || Agent::key(&own) == Agent::key(name) => {}
        Some(own) => return Err(format!("its `name` is another: {}", quoted(&own))),
    }
    let mut agent = read(&fields, Dialect::Common, "it has no `prompt`")?;
    let warnings = std::mem::take(&mut agent.warnings);
    Ok((agent, warnings))
}

fn name_in(fields: &Fields) -> Option<String> {
    let (_, name) = fields.iter().find(|(key, _)| Key::of(key) == Some(Key::Name))?;
    values::text(name).ok()
}

fn read(fields: &Fields, dialect: Dialect, no_prompt: &str) -> Result<Agent, String> {
    let mut draft = Draft { agent: Agent::default(), dialect, role: None, spawnable: None };
    let (mut seen, mut unknown) = (Vec::<(Key, &str, &Value)>::new(), Vec::new());
    for (written, value) in fields {
        let Some(key) = Key::of(written) else {
            if let Some(meant) = Key::meant_by(written) {
                return Err(format!("unknown key {}. Did you mean `{meant}`?", quoted(written)));
            }
            unknown.push(quoted(written));
            continue;
        };
        match seen.iter().find(|(earlier, ..)| *earlier == key) {
            Some((.., earlier)) if *earlier == value => continue,
            Some((_, earlier, _)) if earlier.eq_ignore_ascii_case(written) => {
                return Err(format!("it has two `{earlier}` fields that differ"));
            }
            Some((_, earlier, _)) => {
                return Err(format!("it has both `{earlier}` and `{written}`"));
            }
            None => seen.push((key, written, value)),
        }
        draft.set(key, value).map_err(|problem| format!("its `{written}` {problem}"))?;
    }
    if !unknown.is_empty() {
        draft.warn(format!("these keys have no effect: {}", unknown.join(", ")));
    }
    draft.finish(no_prompt)
}

struct Draft {
    agent: Agent,
    dialect: Dialect,
    role: Option<&'static str>,
    /// Whom the `tools` list lets it spawn.
    spawnable: Option<Vec<String>>,
}

impl Draft {
    fn warn(&mut self, warning: impl Into<String>) {
        self.agent.warnings.push(warning.into());
    }

    fn set(&mut self, key: Key, value: &Value) -> Result<(), String> {
        let agent = &mut self.agent;
        match key {
            Key::Tools => self.set_tools(value)?,
            Key::AllowAgents => agent.allow_agents = Some(names(value)?),
            _ if values::is_blank(value) => {}
            Key::Name => agent.name = name(value)?,
            Key::Description => agent.description = values::text(value)?,
            Key::Prompt => agent.prompt = values::text(value)?,
            Key::InitialPrompt => agent.initial_prompt = Some(values::text(value)?),
            // Copilot takes a list, in order of preference.
            Key::Model => agent.model = values::line(value.get(0).unwrap_or(value))?,
            Key::ModelRole => {
                let roles = [("Main", Plan::MAIN), ("Compaction", Plan::COMPACTION)];
                self.role = Some(values::choice(value, &roles)?);
            }
            Key::Thinking => agent.plan.thinking = values::choice(value, &THINKING)?,
            Key::DisallowedTools => self.deny(value)?,
            Key::PermissionMode => match values::choice(value, &MODES)? {
                Some(mode) => agent.mode = agent.mode.max(mode),
                None => self.warn(format!(
                    "the permission mode {} has no effect: a definition can only tighten the policy",
                    quoted(&values::text(value)?)
                )),
            },
            Key::ReadOnly if values::flag(value)? => agent.mode = Mode::Plan,
            Key::ReadOnly => {}
            Key::MaxTurns => agent.plan.max_turns = Some(values::number(value, 1..=1_000_000)?),
            Key::PrefillTimeout => {
                let seconds = values::number(value, 5..=3600)?;
                agent.plan.first_token = Some(Span(Duration::from_secs(seconds.into())));
            }
            Key::Timeout => self.warn(
                "`timeoutSeconds` is ignored; a spawn's `timeout_seconds` or `[runs]` limits a run",
            ),
            Key::Background => agent.background = values::flag(value)?,
            Key::OmitConventions => agent.omit_conventions = values::flag(value)?,
            Key::EmitFindings => agent.emit_findings = values::flag(value)?,
            Key::Isolation => {
                let kinds = [("shared none", Isolation::Shared), ("worktree", Isolation::Worktree)];
                agent.isolation = Some(values::choice(value, &kinds)?);
            }
            Key::Visibility => {
                let kinds = [("user-facing public", false), ("internal", true)];
                agent.internal = values::choice(value, &kinds)?;
            }
            Key::Skills => agent.skills = names(value)?,
            Key::Memory => {
                let scopes = Recall::ALL.iter().map(|it| (it.as_str(), Some(*it)));
                agent.memory = values::choice(value, &Vec::from_iter(scopes.chain([("none false off", None)])))?;
            }
            Key::McpServers => self.set_servers(value)?,
        }
        Ok(())
    }

    fn set_tools(&mut self, value: &Value) -> Result<(), String> {
        if let Some(lists) = value.as_object().filter(|it| !it.is_empty()) {
            return lists.iter().try_for_each(|(kind, list)| match kind.to_lowercase().as_str() {
                "allow" if !list.is_object() => self.set_tools(list),
                "deny" => self.deny(list),
                _ => Err(values::wrong("a list of names, or `allow` and `deny` lists", value)),
            });
        }
        let entries = names(value)?;
        if let Some(negated) = entries.iter().find(|it| it.starts_with(['!', '-'])) {
            return Err(format!("has {}; name it under `disallowedTools`", quoted(negated)));
        }
        if !matches!(entries.as_slice(), [only] if is_listed(&["all", "inherit"], only) || only == "*")
        {
            let Named { tools, agents, warnings } = Named::allowed(&entries, self.dialect);
            (self.agent.tools, self.spawnable) = (Some(tools), agents);
            self.agent.warnings.extend(warnings);
        }
        Ok(())
    }

    fn deny(&mut self, value: &Value) -> Result<(), String> {
        let all = |it: String| if it.eq_ignore_ascii_case("all") { "*".to_owned() } else { it };
        let entries: Vec<_> = names(value)?.into_iter().map(all).collect();
        let Named { tools, warnings, .. } = Named::denied(&entries, self.dialect);
        self.agent.disallowed_tools.extend(tools);
        self.agent.warnings.extend(warnings);
        Ok(())
    }

    /// Only names are kept: a definition must not be able to start a program.
    fn set_servers(&mut self, value: &Value) -> Result<(), String> {
        for entry in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            match entry.as_object() {
                None => self.agent.mcp_servers.extend(names(entry)?),
                Some(servers) => servers.keys().for_each(|server| {
                    self.agent.mcp_servers.push(server.clone());
                    self.warn(format!(
                        "only the name of the MCP server {} counts: a definition cannot start one",
                        quoted(server)
                    ));
                }),
            }
        }
        Ok(())
    }

    fn finish(self, no_prompt: &str) -> Result<Agent, String> {
        let Self { mut agent, role, spawnable, .. } = self;
        let needed = [
            (&agent.name, "it has no `name`"),
            (&agent.description, "it has no `description`"),
            (&agent.prompt, no_prompt),
        ];
        if let Some((_, lack)) = needed.iter().find(|(field, _)| field.is_empty()) {
            return Err((*lack).to_owned());
        }
        agent.model = agent.model.or(role.map(str::to_owned));
        if let Some(mut names) = spawnable {
            names.retain(|name| agent.allow_agents.as_ref().is_none_or(|it| is_listed(it, name)));
            agent.allow_agents = Some(names);
        }
        if agent
            .tools
            .as_ref()
            .is_some_and(|it| !tool_names::leaves_any(it, &agent.disallowed_tools))
        {
            agent.warnings.push(
                "its `tools` leaves it no built-in tool; `[subagents] advisory_tools = true` makes such lists advice only".into(),
            );
        }
        Ok(agent)
    }
}

fn name(value: &Value) -> Result<String, String> {
    match values::line(value)?.unwrap_or_default() {
        name if name.len() > limits::AGENT_NAME => {
            Err(format!("has more than {} bytes", limits::AGENT_NAME))
        }
        name if text::visible(&name) != name => Err("has a character that cannot be seen".into()),
        name => Ok(name),
    }
}

fn names(value: &Value) -> Result<Vec<String>, String> {
    let names = values::list(value)?;
    let words = names.iter().map(|it| it.split_whitespace().count()).sum::<usize>();
    match words > limits::AGENT_LIST {
        true => Err(format!("has more than {} names", limits::AGENT_LIST)),
        false => Ok(names),
    }
}
