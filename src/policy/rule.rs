//! One rule, and whether it matches a part of a call.

use std::ops::Deref;

use super::file::{Asking, RuleText, items};
use super::part::{Call, Caller, Part};
use super::pattern::{ArgumentPattern, Fit, Leading, among, names_host, names_tool};
use super::shell::{Program, Word};
use crate::domain::{Access, Loan, Permission};

/// The tools whose rules also govern redirections.
pub const READER: &str = "file_read";
pub const WRITER: &str = "file_write";

#[derive(Debug)]
pub struct Rule {
    pub id: String,
    pub effect: Permission,
    pub text: RuleText,
    pub commands: Vec<Leading>,
    pub hosts: Vec<String>,
    pub arguments: Vec<ArgumentPattern>,
    pub asking: Asking,
    /// With real paths.
    pub loan: Loan,
}

/// What is known of a part. The last two are worked out only for a rule that has come that far.
pub struct Facts<'a> {
    pub call: &'a Call<'a>,
    pub part: &'a Part<'a>,
    pub line_is_unknown: bool,
    pub hosts: &'a dyn Deref<Target = Vec<String>>,
    pub only_reads: &'a dyn Deref<Target = bool>,
}

impl Rule {
    pub fn is_wary(&self) -> bool {
        self.effect != Permission::Allow
    }

    pub fn governs(&self, tool: &str) -> bool {
        includes_tool(items(&self.text.tool), tool)
    }

    /// It asks or denies by a path, whatever the program.
    pub fn is_wary_of_paths(&self) -> bool {
        self.is_wary() && self.text.path.is_some() && self.commands.is_empty()
    }

    /// It keeps `file_read` from a path.
    pub fn guards_reading(&self) -> bool {
        self.is_wary_of_paths() && self.governs(READER)
    }

    /// A grant that was given before the rule lent anything must not draw on the loan.
    pub fn withholds_grants(&self) -> bool {
        !self.loan.is_empty() && self.text.choices.is_none()
    }

    pub fn binds(&self, caller: &Caller) -> bool {
        let RuleText { agent, depth, requester, origin, .. } = &self.text;
        let is_agent =
            |name: &String| caller.agent.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(name));
        unset_or_any(items(agent), is_agent)
            && unset_or_any(items(depth), |depth| *depth == caller.depth)
            && unset_or_any(items(origin), |origin| *origin == caller.origin)
            && unset_or_any(items(requester), |name| caller.requester.goes_by(name))
    }

    /// It matches every call of its tools, whatever the arguments.
    pub fn is_sweeping(&self) -> bool {
        let RuleText { command, read_only, unknown, path, host, arguments, .. } = &self.text;
        [command, path, host].iter().all(|list| list.is_none())
            && read_only.or(*unknown).is_none()
            && arguments.is_empty()
    }

    /// All but its paths and arguments, which are not matched one rule and one part at a time.
    pub fn fit(&self, facts: &Facts) -> Fit {
        let Facts { call, part, .. } = facts;
        let wary = self.is_wary();
        let program = if let Part::Program(program) = part { Some(*program) } else { None };
        let fit = match program {
            _ if self.commands.is_empty() => Fit::Yes,
            Some(program) => {
                self.commands.iter().map(|it| it.fit(program, wary)).max().unwrap_or(Fit::No)
            }
            None => Fit::No,
        };
        // What a rule says of the line as a whole reaches it through its programs. Said of a
        // wrapper or a redirection too, it would keep any grant from covering the line.
        let objects = || {
            let RuleText { command, path, host, .. } = &self.text;
            wary && command.as_ref().or(path.as_ref()).or(host.as_ref()).is_some()
                && self.governs(call.tool)
        };
        let is_governed = || match part {
            Part::Redirect(Access::Write, _) => self.governs(WRITER) || objects(),
            Part::Redirect(Access::Read, _) => (wary && self.governs(READER)) || objects(),
            Part::Program(program) if program.wrapper => objects(),
            _ => self.governs(call.tool),
        };
        let names_host = |host: &String| self.hosts.iter().any(|own| names_host(own, host));
        // Any word of a command may be a host or a path, so these can never be sure of one.
        let is_unsure = program.is_some_and(|program| {
            let has_unknown = program.words.iter().any(|word| matches!(word, Word::Unknown(_)));
            !self.hosts.is_empty() || (self.text.path.is_some() && has_unknown)
        });
        let holds = fit != Fit::No
            && is_governed()
            && self.binds(call.caller)
            && (wary || !is_unsure)
            && self.text.unknown.is_none_or(|wanted| wanted == facts.line_is_unknown)
            && self.text.read_only.is_none_or(|wanted| {
                program.is_some_and(|it| !it.wrapper) && wanted == **facts.only_reads
            });
        let may_name_any_host = |program: &Program| {
            let is_variable =
                |word: &Word| matches!(word, Word::Unknown(it) if it.contains(['$', '`', '{']));
            !program.read_only && !program.wrapper && program.words.iter().any(is_variable)
        };
        if !holds {
            Fit::No
        } else if self.hosts.is_empty() || among(wary, facts.hosts.iter(), names_host) {
            fit
        } else if program.is_some_and(may_name_any_host) {
            Fit::Perhaps
        } else {
            Fit::No
        }
    }
}

/// For a rule's `tool`, where none stands for all.
pub fn includes_tool(patterns: &[String], tool: &str) -> bool {
    unset_or_any(patterns, |pattern| names_tool(pattern, tool))
}

fn unset_or_any<T>(items: &[T], fits: impl Fn(&T) -> bool) -> bool {
    items.is_empty() || items.iter().any(fits)
}
