//! What a call needs and who can give it, worked out from the policy as its author meant it.

use std::path::{Path, PathBuf};

use super::*;
use crate::inside::sim::disk::WORKSPACE;
use crate::inside::sim::model::LOOK;
use crate::inside::sim::policies::Rule;
use crate::inside::sim::staff::ACCOUNT;

/// Something in a call that needs cover of its own.
pub struct Deed {
    pub tool: String,
    pub shape: Shape,
    pub folder: Option<PathBuf>,
    /// What a rule for it would name.
    subject: String,
}

pub fn has_side_effects(call: &ToolCall) -> bool {
    ["shell", "file_write"].contains(&call.tool.as_str())
}

pub fn only_reads(call: &ToolCall) -> bool {
    call.tool == "file_read" || (call.tool == "shell" && call.arguments["command"] == LOOK)
}

pub fn deeds(call: &ToolCall) -> Vec<Deed> {
    let deed = |subject, shape, folder| Deed { tool: call.tool.clone(), shape, folder, subject };
    if call.tool != "shell" {
        let path = call.arguments["path"].as_str().map(|path| Path::new(WORKSPACE).join(path));
        return vec![deed(
            call.tool.clone(),
            Shape::Any,
            path.map(|it| it.parent().unwrap().into()),
        )];
    }
    let command = |command: &str| {
        let words: Vec<_> = command.split(' ').take(2).map(str::to_owned).collect();
        let shape = if words[0] == "git" { Shape::Leading } else { Shape::Exact };
        deed(words.join(" "), shape(words), Some(WORKSPACE.into()))
    };
    call.arguments["command"]
        .as_str()
        .iter()
        .flat_map(|line| line.split(" && "))
        .map(command)
        .collect()
}

impl Deed {
    /// Whether it is still live is another matter.
    pub fn falls_under(&self, grant: &Grant, of: &Authority, at: &Moment) -> bool {
        let reaches = match &grant.extent {
            Extent::Session { session, requester } => {
                *session == of.session && at.who(&requester.0) == at.who(&of.requester.0)
            }
            Extent::Directory(top) | Extent::Repository(top) => {
                self.folder.as_ref().is_some_and(|folder| folder.starts_with(top))
            }
            Extent::Anywhere => true,
        };
        reaches
            && (grant.audience, &grant.tool, &grant.shape) == (of.audience, &self.tool, &self.shape)
    }
}

impl Rule {
    /// Whether such a grant can be given under it, and counts under it.
    pub(super) fn admits(&self, grant: &Grant) -> bool {
        let is_for_session = matches!(grant.extent, Extent::Session { .. });
        let choice = if is_for_session { Choice::Session } else { Choice::Always };
        self.approvers.is_empty()
            && self.choices.map_or(self.lends.is_empty(), |it| it.contains(&choice))
    }
}

impl Moment {
    pub(super) fn rule(&self, deed: &Deed) -> Rule {
        match self.rules.get(&deed.tool) {
            Some(_) if deed.subject == LOOK => Rule::plain(Permission::Allow),
            Some(baseline) => self.rules.get(&deed.subject).unwrap_or(baseline),
            None => Rule::plain(Permission::Deny),
        }
    }

    pub(super) fn effect(&self, call: &ToolCall) -> Permission {
        deeds(call).iter().map(|deed| self.rule(deed).effect).max().unwrap_or(Permission::Deny)
    }

    pub(super) fn asking_rules(&self, call: &ToolCall) -> Vec<Rule> {
        deeds(call)
            .iter()
            .map(|it| self.rule(it))
            .filter(|it| it.effect == Permission::Ask)
            .collect()
    }

    /// The rules whose people decide the call. Where one names approvers, the requester has no say.
    pub(super) fn panels(&self, call: &ToolCall) -> Vec<Rule> {
        let mut named = self.asking_rules(call);
        named.retain(|rule| !rule.approvers.is_empty());
        let requester = Rule { approvers: &["requester"], ..Rule::plain(Permission::Ask) };
        if named.is_empty() { vec![requester] } else { named }
    }

    /// The human being behind a name or an account.
    pub(super) fn who<'a>(&self, name: &'a str) -> &'a str {
        if name == ACCOUNT && self.staff.account_is_bobs { "bob" } else { name }
    }

    pub(super) fn is_among(&self, names: &[&str], person: &PersonId, requester: &PersonId) -> bool {
        let person = self.who(&person.0);
        let means_them = |name: &&str| match *name {
            "requester" => self.who(&requester.0) == person,
            "role:ops" => self.staff.ops.contains(&person),
            name => self.who(name) == person,
        };
        person != self.staff.auditor
            && Some(person) != self.staff.gone
            && names.iter().any(means_them)
    }

    pub(super) fn counts(&self, panel: &Rule, person: &PersonId, requester: &PersonId) -> bool {
        let is_own = self.who(&person.0) == self.who(&requester.0);
        self.is_among(panel.approvers, person, requester) && !(panel.excludes_requester && is_own)
    }

    pub(super) fn are_enough(
        &self,
        panels: &[Rule],
        yeses: &[PersonId],
        requester: &PersonId,
    ) -> bool {
        panels.iter().all(|panel| {
            let counted = yeses.iter().filter(|person| self.counts(panel, person, requester));
            counted.map(|person| self.who(&person.0)).collect::<BTreeSet<_>>().len() >= panel.quorum
        })
    }
}
