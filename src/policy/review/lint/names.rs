//! Names that stand for nothing, and quorums for which there are too few people.

use std::collections::BTreeSet;

use super::{Known, Slip, SlipKind};
use crate::domain::{Panel, Permission, Person, PersonId, text};
use crate::policy::file::{Asking, items};
use crate::policy::pattern::names_tool;
use crate::policy::review::Setting;
use crate::policy::review::trial::role_in;
use crate::policy::rule::Rule;
use crate::policy::{Policy, ask, panel};

/// They are known only while their servers run.
const OTHER_TOOLS: [&str; 1] = ["mcp__*"];

pub fn in_file(setting: &Setting, policy: &Policy, known: &Known) -> Vec<Slip> {
    let tools = policy.file.tools.keys().filter_map(|key| tool(setting, key, key));
    let mut asked = asking(setting, &policy.file.ask, known);
    if asked.is_empty() {
        asked.extend(quorum(setting, &policy.file.ask.panel(), &[]));
    }
    let asked = asked.into_iter().map(|slip| slip.under("ask"));
    tools.map(|slip| slip.under("tools")).chain(asked).collect()
}

pub fn in_rule(setting: &Setting, rule: &Rule, known: &Known) -> Vec<Slip> {
    let (text, own) = (&rule.text, rule.text.asking(&Asking::default()));
    let mut slips = asking(setting, &own, known);
    let has_group = rule.asking.panel().approvers.iter().any(|it| setting.roster.is_group(it));
    if rule.effect == Permission::Ask && own.names_approvers() && !has_group {
        slips.extend(quorum(setting, &rule.asking.panel(), items(&text.requester)));
    }
    slips.extend(items(&text.tool).iter().filter_map(|name| tool(setting, "tool", name)));
    slips.extend(items(&text.requester).iter().filter_map(|it| person(setting, "requester", it)));
    for agent in items(&text.agent) {
        if !known.agents.iter().any(|it| it.eq_ignore_ascii_case(agent)) {
            let problem =
                format!("no file defines the agent `{agent}`{}", meant(agent, known.agents));
            slips.push(Slip::new(SlipKind::UnknownAgent, "agent", problem));
        }
    }
    for secret in text.lend.secrets.iter().filter(|it| !known.secrets.contains(it)) {
        let meant = meant(secret, known.secrets);
        let problem = format!("`{secret}` is not under [secrets] in layby.toml{meant}");
        slips.push(Slip::new(SlipKind::UnknownSecret, "lend", problem));
    }
    slips
}

pub fn suggestion(meant: Option<&str>) -> String {
    meant.map(|meant| format!(". Did you mean `{meant}`?")).unwrap_or_default()
}

/// In any letter case.
fn meant(word: &str, known: &[String]) -> String {
    let folded: Vec<_> = known.iter().map(|it| it.to_lowercase()).collect();
    let closest = text::closest(word, folded.iter().map(String::as_str));
    suggestion(
        known.iter().map(String::as_str).find(|it| Some(it.to_lowercase().as_str()) == closest),
    )
}

fn tool(setting: &Setting, key: &str, name: &str) -> Option<Slip> {
    let names = || setting.site.tools.iter().map(|it| it.spec.name.as_str()).chain(OTHER_TOOLS);
    let is_known = names().any(|known| names_tool(name, known) || names_tool(known, name));
    let problem =
        || format!("there is no tool `{name}`{}", suggestion(text::closest(name, names())));
    (!is_known).then(|| Slip::new(SlipKind::UnknownTool, key, problem()))
}

fn asking(setting: &Setting, own: &Asking, known: &Known) -> Vec<Slip> {
    let mut slips = Vec::new();
    for (key, names) in [("approvers", &own.approvers), ("always_by", &own.always_by)] {
        let others = items(names).iter().filter(|it| !it.eq_ignore_ascii_case(Panel::REQUESTER));
        slips.extend(others.filter_map(|name| person(setting, key, name)));
    }
    let platform = own.post_to.as_deref().and_then(ask::address).map(|address| address.platform);
    if let Some(platform) = platform.filter(|it| !known.platforms.contains(it)) {
        let problem =
            format!("layby.toml has no [chat.{platform}]{}", meant(&platform, known.platforms));
        slips.push(Slip::new(SlipKind::UnknownPlatform, "post_to", problem));
    }
    slips
}

fn person(setting: &Setting, key: &str, name: &str) -> Option<Slip> {
    let people = || setting.roster.all();
    if setting.roster.named(name).next().is_some() || setting.roster.is_group(name) {
        return None;
    }
    let roles: Vec<_> = people().flat_map(|person| person.roles.clone()).collect();
    if let Some(role) = role_in(name) {
        let problem = format!("nobody in layby.toml has the role `{role}`{}", meant(role, &roles));
        return Some(Slip::new(SlipKind::UnknownRole, key, problem));
    }
    let meant = match roles.iter().any(|role| role.eq_ignore_ascii_case(name)) {
        true => suggestion(Some(&format!("role:{name}"))),
        false => meant(name, &people().map(|person| person.id.0.clone()).collect::<Vec<_>>()),
    };
    let problem = format!("`{name}` is not under [people] in layby.toml{meant}");
    // An account needs no entry.
    (!name.contains(':')).then(|| Slip::new(SlipKind::UnknownPerson, key, problem))
}

/// `requesters` are those whom the rule binds, or empty for anyone.
fn quorum(setting: &Setting, panel: &Panel, requesters: &[String]) -> Option<Slip> {
    let roster = setting.roster;
    let accounts = panel.approvers.iter().filter(|name| role_in(name).is_none());
    let accounts = accounts.filter_map(|name| roster.find(&PersonId(name.clone())));
    let people: Vec<_> = roster.all().cloned().chain(accounts).collect();
    let voters = |requester: &Person| {
        let counts = |person: &&Person| panel::counts_on(panel, person, &requester.id);
        people
            .iter()
            .chain([requester])
            .filter(counts)
            .map(|it| &it.id)
            .collect::<BTreeSet<_>>()
            .len()
    };
    let needed = usize::from(panel.quorum);
    let stranger = Person::unlisted(PersonId(String::new()));
    let (count, when) = match voters(&stranger) {
        count if count < needed => (count, String::new()),
        _ => {
            let is_bound = |it: &&Person| {
                requesters.is_empty() || requesters.iter().any(|name| it.goes_by(name))
            };
            let may_ask = people.iter().filter(|it| !it.is_auditor()).filter(is_bound);
            let (requester, count) = may_ask.map(|it| (it, voters(it))).find(|it| it.1 < needed)?;
            (count, format!(" when {} asks", requester.id))
        }
    };
    let problem = format!("the quorum of {needed} cannot be met{when}: {count} can approve");
    Some(Slip::new(
        SlipKind::UnreachableQuorum,
        if needed > 1 { "quorum" } else { "approvers" },
        problem,
    ))
}
