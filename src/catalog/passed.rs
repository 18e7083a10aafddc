//! The definitions that come with a session.

use serde_json::Value;

use super::from_json;
use super::values::quoted;
use crate::domain::{Agent, limits};

#[derive(Default)]
pub struct Passed {
    pub agents: Vec<Agent>,
    pub warnings: Vec<String>,
}

impl Passed {
    /// An object with a definition under each name, or a list of definitions that have names.
    pub fn read(given: &Value) -> Result<Self, String> {
        let entries: Vec<_> = match given {
            Value::Null => Vec::new(),
            Value::Object(named) => named.iter().map(|(name, it)| (name.as_str(), it)).collect(),
            Value::Array(listed) => listed.iter().map(|fields| ("", fields)).collect(),
            _ => return Err("give an object with a definition under each name, or a list".into()),
        };
        if entries.len() > limits::PASSED_AGENTS || given.to_string().len() > limits::PASSED_BYTES {
            return Err(format!(
                "a session takes at most {} definitions, of {} bytes in all",
                limits::PASSED_AGENTS,
                limits::PASSED_BYTES
            ));
        }
        let mut passed = Self::default();
        for (number, (name, fields)) in (1..).zip(entries) {
            let place = if name.is_empty() { format!("definition {number}") } else { quoted(name) };
            let (agent, warnings) =
                from_json(name, fields).map_err(|problem| format!("{place}: {problem}"))?;
            let name = quoted(&agent.name);
            if passed.agents.iter().any(|it| Agent::key(&it.name) == Agent::key(&agent.name)) {
                return Err(format!("{name} is defined twice"));
            }
            passed.warnings.extend(warnings.iter().map(|warning| format!("{name}: {warning}")));
            passed.agents.push(agent);
        }
        Ok(passed)
    }
}
