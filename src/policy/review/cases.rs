//! The cases of `layby policy test`, as they are written.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::Trial;
use crate::domain::{Origin, Permission};
use crate::policy::file::List;
use crate::policy::{Decision, Flaw};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CaseFile {
    case: Vec<CaseText>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CaseText {
    name: Option<String>,
    command: Option<String>,
    tool: Option<String>,
    arguments: Option<Map<String, Value>>,
    agent: Option<String>,
    depth: Option<u8>,
    #[serde(default)]
    orchestrator: bool,
    requester: Option<String>,
    origin: Option<Origin>,
    #[serde(default)]
    unattended: bool,
    effect: Permission,
    rules: Option<List<String>>,
}

pub struct Case {
    pub name: Option<String>,
    pub trial: Trial,
    pub effect: Permission,
    /// All that make the decision, in any order.
    pub rules: Option<Vec<String>>,
}

impl CaseFile {
    pub fn cases(self) -> Result<Vec<Case>, Flaw> {
        let read = |(position, text): (usize, CaseText)| {
            let CaseText { name, command, tool, arguments, effect, rules, .. } = text;
            let CaseText { agent, depth, orchestrator, requester, origin, unattended, .. } = text;
            let call = Trial::written(
                command.as_deref(),
                tool.as_deref(),
                arguments.map(Value::Object),
            )
            .map_err(|problem| Flaw::new("command", problem).under(position).under("case"))?;
            let trial = Trial { agent, depth, orchestrator, requester, origin, unattended, ..call };
            Ok(Case { name, trial, effect, rules: rules.map(|rules| rules.0) })
        };
        self.case.into_iter().enumerate().map(read).collect()
    }
}

impl Case {
    pub fn is_met_by(&self, decision: &Decision) -> bool {
        let set = |rules: &[String]| -> BTreeSet<_> {
            rules.iter().map(|rule| rule.trim().to_lowercase()).collect()
        };
        self.effect == decision.effect
            && self.rules.as_ref().is_none_or(|rules| set(rules) == set(&decision.rules))
    }
}
