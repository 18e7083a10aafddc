//! Rules, and parts of rules, that never decide anything.

use std::collections::BTreeMap;

use super::{Slip, SlipKind};
use crate::domain::{Audience, Digest, Permission, Subject, ToolKind, text};
use crate::policy::file::items;
use crate::policy::pattern::{Leading, names_tool};
use crate::policy::review::cover::{Lane, analyse, commands, covers};
use crate::policy::review::suspects::essence;
use crate::policy::review::{Setting, Version};
use crate::policy::rule::{READER, Rule, WRITER};

pub struct Autopsy<'a> {
    setting: &'a Setting<'a>,
    version: Version<'a>,
    lanes: Vec<Lane>,
    /// The position of the first rule that says each thing.
    firsts: BTreeMap<Digest, usize>,
}

fn dead(key: &str, problem: String) -> Slip {
    Slip::new(SlipKind::DeadRule, key, problem)
}

impl<'a> Autopsy<'a> {
    pub fn new(setting: &'a Setting<'a>, version: Version<'a>) -> Self {
        let mut lanes = Lane::all(&[version.policy], setting);
        lanes.retain(|lane| lane.baseline(version.policy).is_some());
        let firsts = version.policy.rules.iter().map(essence).enumerate().rev();
        Self { setting, version, lanes, firsts: firsts.map(|(at, it)| (it, at)).collect() }
    }

    pub fn of(&self, position: usize, rule: &Rule) -> Vec<Slip> {
        let first = self.firsts.get(&essence(rule)).filter(|first| **first != position);
        if let Some(twin) = first.and_then(|first| self.version.policy.rules.get(*first)) {
            return vec![dead("", format!("it repeats `{}`; delete one", twin.id))];
        }
        let unlisted = self.unlisted(rule);
        if !unlisted.is_empty() {
            return unlisted;
        }
        let lanes: Vec<_> = self.lanes.iter().filter(|lane| lane.is_governed_by(rule)).collect();
        if let Some(slip) = self.impossible(rule, &lanes) {
            return vec![slip];
        }
        let overruled =
            |command| forbidden(rule, command).or_else(|| self.shadowed(rule, command, &lanes));
        commands(rule).filter_map(overruled).collect()
    }

    fn unlisted(&self, rule: &Rule) -> Vec<Slip> {
        let governs_redirections = |tool: &str| {
            let is_about = |name| names_tool(tool, name) && rule.commands.is_empty();
            self.lanes.contains(&Lane::Redirect)
                && (is_about(WRITER) || (is_about(READER) && rule.is_wary()))
        };
        let is_unlisted = |tool: &&String| {
            !self.lanes.iter().any(|lane| names_tool(tool, lane.tool()))
                && !governs_redirections(tool)
        };
        let slip = |tool| {
            dead(
                "tool",
                format!("`{tool}` is not under [tools], so it is denied whatever a rule says"),
            )
        };
        items(&rule.text.tool).iter().filter(is_unlisted).map(slip).collect()
    }

    fn impossible(&self, rule: &Rule, lanes: &[&Lane]) -> Option<Slip> {
        let (text, depths) = (&rule.text, items(&rule.text.depth));
        let never = |key, why: &str| Some(dead(key, format!("it never matches: {why}")));
        let at_depth = |depth| depths.is_empty() || depths.contains(&depth);
        let binds_turns = text.agent.is_none() && at_depth(0);
        let all =
            |is: &dyn Fn(&Lane) -> bool| !lanes.is_empty() && lanes.iter().all(|lane| is(lane));
        let delegates = |lane: &Lane| {
            self.setting.site.tool(lane.tool()).is_some_and(|it| it.kind == ToolKind::Delegation)
        };
        let has_no_url = |lane: &Lane| {
            let schema = self.setting.schema(lane.tool()).filter(|_| *lane != Lane::shell());
            schema.is_some_and(|schema| schema.pointer("/properties/url").is_none())
        };
        let has_no_line = |lane: &Lane| self.setting.subject(lane.tool()) != Subject::Command;
        let no_commands = "none of its tools is both listed and runs commands";
        match lanes {
            [] if text.command.is_some() => never("command", no_commands),
            [] if text.read_only.is_some() => never("read_only", no_commands),
            [] if text.path.is_some() && !rule.guards_reading() => {
                never("path", "none of its tools takes a path; for other tools, use `arguments`")
            }
            _ if text.unknown == Some(true) && all(&has_no_line) => never("unknown", no_commands),
            _ if text.host.is_some() && all(&has_no_url) => {
                never("host", "none of its tools takes a URL")
            }
            _ if !binds_turns && !(1..=crate::domain::limits::DEPTH).any(at_depth) => never(
                "depth",
                "a turn has depth 0 and no agent, and a child has a depth from 1 to 5",
            ),
            _ if self.version.audience == Audience::Public && (!binds_turns || all(&delegates)) => {
                never("", "public sessions cannot delegate")
            }
            _ => self.missing_argument(rule, lanes),
        }
    }

    fn missing_argument(&self, rule: &Rule, lanes: &[&Lane]) -> Option<Slip> {
        let (mut names, mut wanted) = (Vec::new(), rule.text.arguments.keys().peekable());
        wanted.peek()?;
        for lane in lanes {
            let schema = self.setting.schema(lane.tool())?;
            names.extend(schema.get("properties")?.as_object()?.keys().cloned());
        }
        let missing = wanted.find(|name| !names.contains(name))?;
        let meant =
            super::names::suggestion(text::closest(missing, names.iter().map(String::as_str)));
        Some(dead(
            "arguments",
            format!("it never matches: none of its tools takes `{missing}`{meant}"),
        ))
    }

    fn shadowed(&self, rule: &Rule, command: Option<&Leading>, lanes: &[&Lane]) -> Option<Slip> {
        let rules = self.version.policy.rules.iter();
        let over: Vec<_> =
            rules.filter(|it| it.overrules(rule) && covers(it, rule, command)).collect();
        let winners = lanes.iter().map(|lane| over.iter().find(|it| lane.is_governed_by(it)));
        let winner = *winners.collect::<Option<Vec<_>>>()?.first()?;
        let what =
            command.map_or("all that it matches".to_owned(), |it| format!("`{}`", it.line()));
        let problem = format!(
            "`{}` says {} for {what}, and the strictest rule wins in any order",
            winner.id, winner.effect
        );
        Some(dead(if command.is_some() { "command" } else { "" }, problem))
    }
}

fn forbidden(rule: &Rule, command: Option<&Leading>) -> Option<Slip> {
    let line = command.filter(|_| rule.effect != Permission::Deny)?.line();
    // A path that is closed can still be lent.
    let found = analyse(&line).forbidden.into_iter().find(|it| it.path.is_none())?;
    Some(dead("command", format!("`{line}` is always denied ({})", found.rule)))
}
