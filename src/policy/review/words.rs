//! Rules and terms as people read them.

use std::path::PathBuf;

use serde::Serialize;

use crate::domain::{Panel, Permission, PersonId};
use crate::policy::Policy;
use crate::policy::file::{List, items};
use crate::policy::rule::Rule;

#[derive(Serialize)]
pub struct RuleSummary {
    pub id: String,
    pub effect: Permission,
    /// Its conditions.
    pub matches: String,
    /// Who is asked and how, and what is lent.
    pub terms: String,
}

pub fn describe_panels(panels: &[Panel]) -> String {
    let requester = PersonId("the requester".to_owned());
    panels.iter().map(|panel| panel.describe(&requester)).collect::<Vec<_>>().join(" and ")
}

impl Policy {
    pub fn rule_summaries(&self) -> Vec<RuleSummary> {
        let summary = |rule: &Rule| RuleSummary {
            id: rule.id.clone(),
            effect: rule.effect,
            matches: conditions(rule),
            terms: terms(rule),
        };
        self.rules.iter().map(summary).collect()
    }

    /// The ids of the rules that can decide a call of the tool.
    pub fn rules_for(&self, tool: &str, setting: &super::Setting) -> Vec<String> {
        let lane = super::cover::Lane::Tool(tool.to_owned(), setting.subject(tool));
        self.rules.iter().filter(|rule| lane.is_governed_by(rule)).map(|it| it.id.clone()).collect()
    }

    /// Every tool and pattern of tools that the file names.
    pub fn tools_named(&self) -> impl Iterator<Item = &String> {
        self.file.tools.keys().chain(self.rules.iter().flat_map(|rule| items(&rule.text.tool)))
    }

    /// Those that can be written, and those that can only be read.
    pub fn roots(&self) -> (&[PathBuf], &[PathBuf]) {
        (&self.roots, &self.read_roots)
    }

    /// Who answers where no rule says.
    pub fn default_approvers(&self) -> String {
        describe_panels(&[self.file.ask.panel()])
    }
}

fn listed<T: ToString>(label: &str, list: &Option<List<T>>) -> Option<String> {
    let items: Vec<_> = list.as_ref()?.0.iter().map(T::to_string).collect();
    Some(format!("{label}{}", items.join(", ")))
}

fn conditions(rule: &Rule) -> String {
    let text = &rule.text;
    let either =
        |is: Option<bool>, yes: &str, no: &str| is.map(|is| if is { yes } else { no }.to_owned());
    let conditions = [
        listed("", &text.tool).or_else(|| Some("any tool".to_owned())),
        listed("command ", &text.command),
        either(text.read_only, "read-only", "not read-only"),
        either(text.unknown, "cannot be known", "can be known"),
        listed("path ", &text.path),
        listed("host ", &text.host),
        listed("agent ", &text.agent),
        listed("depth ", &text.depth),
        listed("requester ", &text.requester),
        listed("origin ", &text.origin),
    ];
    let arguments = text.arguments.iter().map(|(name, value)| format!("{name} = {value}"));
    conditions.into_iter().flatten().chain(arguments).collect::<Vec<_>>().join("; ")
}

fn terms(rule: &Rule) -> String {
    let asking = &rule.asking;
    let terms = [
        Some(describe_panels(&[asking.panel()])),
        listed("choices ", &asking.choices),
        listed("always by ", &asking.always_by),
        asking.expires.map(|span| format!("expires in {span}")),
        asking.grant_expires.map(|span| format!("grants last {span}")),
        asking.post_to.as_ref().map(|place| format!("posted to {place}")),
        asking.escalates().then(|| "also when unattended".to_owned()),
    ];
    let terms = terms.into_iter().flatten().filter(|_| rule.effect == Permission::Ask);
    let loan = (!rule.loan.is_empty()).then(|| format!("lends {}", rule.loan.items().join(", ")));
    terms.chain(loan).collect::<Vec<_>>().join("; ")
}
