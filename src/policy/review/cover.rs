//! What can be told of rules without a call. Where it cannot be sure, it says that one rule does
//! not cover another, and that two may overlap.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use super::Setting;
use super::trial::SHELL;
use crate::domain::{Permission, Subject};
use crate::policy::Policy;
use crate::policy::file::items;
use crate::policy::pattern::{Leading, names_host, values};
use crate::policy::rule::{Rule, WRITER};
use crate::policy::shell::{self, Analysis, Surroundings};

pub const GLOB_SIGNS: [char; 5] = ['*', '?', '[', '{', '\\'];

/// Parts of calls that have the same baseline, and that the same rules govern.
#[derive(Debug, Clone, PartialEq)]
pub enum Lane {
    Tool(String, Subject),
    /// A shell line's output to a file.
    Redirect,
}

impl Lane {
    /// One for each tool that the policies can tell from the others.
    pub fn all(policies: &[&Policy], setting: &Setting) -> Vec<Self> {
        let written = policies.iter().flat_map(|policy| {
            let of_rules = policy.rules.iter().flat_map(|rule| items(&rule.text.tool));
            policy.file.tools.keys().chain(of_rules)
        });
        let example = |name: &String| name.to_ascii_lowercase().replace('*', "example");
        let built_in: Vec<_> = setting.site.tools.iter().map(|it| it.spec.name.clone()).collect();
        let mut others: BTreeSet<_> = written.map(example).collect();
        others.retain(|name| !built_in.contains(name));
        let lane = |name: String| Self::Tool(name.clone(), setting.subject(&name));
        built_in.into_iter().chain(others).map(lane).chain([Self::Redirect]).collect()
    }

    pub fn shell() -> Self {
        Self::Tool(SHELL.to_owned(), Subject::Command)
    }

    pub fn tool(&self) -> &str {
        match self {
            Self::Tool(name, _) => name,
            Self::Redirect => SHELL,
        }
    }

    /// `None` if its tool is not listed.
    pub fn baseline<'a>(&self, policy: &'a Policy) -> Option<(&'a str, Permission)> {
        let own = policy.baseline(self.tool())?;
        Some(policy.baseline(WRITER).filter(|_| *self == Self::Redirect).unwrap_or(own))
    }

    pub fn is_governed_by(&self, rule: &Rule) -> bool {
        let needs_program = !rule.commands.is_empty() || rule.text.read_only.is_some();
        match self {
            Self::Redirect => {
                !needs_program && (rule.governs(WRITER) || (rule.is_wary() && rule.governs(SHELL)))
            }
            Self::Tool(name, subject) => {
                let has_what_it_needs = match subject {
                    Subject::Command => true,
                    Subject::Path(_) => !needs_program,
                    Subject::Opaque => !needs_program && rule.text.path.is_none(),
                };
                has_what_it_needs && rule.governs(name)
            }
        }
    }
}

impl Rule {
    /// Where both match, the other has no say. A rule lends even where another makes the call ask.
    pub(super) fn overrules(&self, other: &Self) -> bool {
        self.effect > if other.loan.is_empty() { other.effect } else { Permission::Ask }
    }
}

/// Each of a rule's commands, which can be judged one by one. `None` stands for any command.
pub fn commands(rule: &Rule) -> impl Iterator<Item = Option<&Leading>> {
    rule.commands.iter().map(Some).chain(rule.commands.is_empty().then_some(None))
}

/// In a lane that both govern, `wide` matches all that `narrow` does with this command.
pub fn covers(wide: &Rule, narrow: &Rule, command: Option<&Leading>) -> bool {
    let (own, other) = (&wide.text, &narrow.text);
    let leads = |own: &Leading| {
        command
            .is_some_and(|it| it.program == own.program && it.arguments.starts_with(&own.arguments))
    };
    let same_name = |a: &String, b: &String| a.eq_ignore_ascii_case(b);
    let takes_argument = |(name, own): (&String, &Value)| {
        let takes = |value: &Value| {
            let is_literal = !value.as_str().is_some_and(|it| it.contains(GLOB_SIGNS));
            let pattern = wide.arguments.iter().find(|pattern| pattern.name == *name);
            values(own).contains(value)
                || (is_literal && pattern.is_some_and(|it| it.fits(&json!({name: value}), true)))
        };
        other.arguments.get(name).is_some_and(|other| values(other).iter().all(takes))
    };
    (wide.commands.is_empty() || wide.commands.iter().any(leads))
        // A wary rule also matches what merely resembles its patterns.
        && (wide.is_wary() || !narrow.is_wary() || wide.is_sweeping())
        && own.read_only.is_none_or(|it| other.read_only == Some(it))
        && own.unknown.is_none_or(|it| other.unknown == Some(it))
        && includes(&wide.hosts, &narrow.hosts, |own, other| names_host(own, other))
        && includes(items(&own.path), items(&other.path), |own, other| holds_path(own, other))
        && includes(items(&own.requester), items(&other.requester), same_name)
        && includes(items(&own.agent), items(&other.agent), same_name)
        && includes(items(&own.depth), items(&other.depth), PartialEq::eq)
        && includes(items(&own.origin), items(&other.origin), PartialEq::eq)
        && own.arguments.iter().all(takes_argument)
}

/// An empty list is a condition that is not set.
fn includes<T>(wide: &[T], narrow: &[T], holds: impl Fn(&T, &T) -> bool) -> bool {
    let is_held = |item| wide.iter().any(|own| holds(own, item));
    wide.is_empty() || (!narrow.is_empty() && narrow.iter().all(is_held))
}

fn holds_path(wide: &str, narrow: &str) -> bool {
    let folder = wide.trim_end_matches("/**").trim_end_matches('/');
    // A name with no slash is found at any depth, and with one only where it is written.
    let is_anchored = |glob: &str| glob.trim_end_matches('/').contains('/');
    let is_below = |rest: &str| rest.starts_with('/') && !folder.is_empty();
    wide == narrow
        || (narrow.strip_prefix(folder).is_some_and(is_below)
            && is_anchored(narrow)
            && !folder.contains(GLOB_SIGNS)
            && folder != "~")
}

/// One part of a call could match both.
pub fn may_overlap(one: &Rule, other: &Rule) -> bool {
    fn meet<T>(one: &[T], other: &[T], meets: impl Fn(&T, &T) -> bool) -> bool {
        one.is_empty() || other.is_empty() || one.iter().any(|a| other.iter().any(|b| meets(a, b)))
    }
    meet(&one.commands, &other.commands, |a, b| a.program == b.program)
        && meet(items(&one.text.agent), items(&other.text.agent), |a, b| a.eq_ignore_ascii_case(b))
        && meet(items(&one.text.depth), items(&other.text.depth), PartialEq::eq)
        && meet(items(&one.text.origin), items(&other.text.origin), PartialEq::eq)
}

/// It can pass on to another program, and then no baseline applies to it.
pub fn may_wrap(command: &Leading) -> bool {
    ["ls", "1 ls", "-c ls", "-- ls", ". -exec ls {} +"].iter().any(|rest| {
        analyse(&format!("{} {rest}", command.line())).programs.iter().any(|it| it.wrapper)
    })
}

/// Far from anything that is closed.
pub fn analyse(line: &str) -> Analysis {
    let [directory, user_home, layby_home] = ["/work/here", "/user", "/service"].map(Path::new);
    shell::analyse(line, &Surroundings { directory, user_home, layby_home, closed: &[] })
}
