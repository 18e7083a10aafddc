//! `layby policy show`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::Args;
use serde::Serialize;
use serde_json::json;

use super::desk::Desk;
use super::history::History;
use super::service::{Live, OPEN_STORE_HELP};
use super::{counted, lines, short};
use crate::cli::audit::{self, Trail};
use crate::cli::{Fault, Output, output};
use crate::config::{ConfigError, parse_policy};
use crate::domain::{Audience, Digest, Grant, Permission, Time};
use crate::http::view::GrantView;
use crate::policy::review::{RuleSummary, Version};
use crate::policy::{Policy, Sandbox};

#[derive(Args)]
pub struct Options {
    /// personal, team or public [default: all]
    #[arg(long)]
    audience: Option<Audience>,
    /// As the audit has it at this time: 30d for that long ago, the end of a date in UTC, or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = audit::until)]
    at: Option<Time>,
    /// The stored version whose hash starts with this
    #[arg(long, conflicts_with = "at", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    hash: Option<String>,
    /// Print one policy as it was written
    #[arg(long)]
    text: bool,
    #[arg(long, help = OPEN_STORE_HELP)]
    open_store: bool,
}

/// What there is to show, from files or from the audit.
struct Sources {
    /// Each with words for where it comes from.
    policies: Vec<(Audience, Policy, String)>,
    grants: Option<Vec<Grant>>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Item {
    audience: Audience,
    policy: Digest,
    source: String,
    tools: Vec<Cell>,
    roots: Vec<PathBuf>,
    read_roots: Vec<PathBuf>,
    network: bool,
    sandbox: Sandbox,
    approvers: String,
    rules: Vec<RuleSummary>,
    grants: Vec<GrantView>,
}

#[derive(Serialize)]
struct Cell {
    tool: String,
    /// For a call that no rule with conditions matches.
    effect: Permission,
    rules: Vec<String>,
    grants: usize,
}

pub async fn run(desk: &Desk, options: Options, output: Output) -> Result<(), Fault> {
    let Sources { policies, grants, notes } = match options.at.is_some() || options.hash.is_some() {
        true => Trail::with(&desk.home, async |trail| past(desk, trail, &options).await).await?,
        false => present(desk, &options, output).await?,
    };
    if options.text {
        let [(audience, policy, _)] = policies.as_slice() else {
            return Err(ConfigError::new("--text", "it prints one policy; add --audience").into());
        };
        let report = json!({"audience": audience, "policy": policy.digest, "text": policy.text});
        output.show(&report, || policy.text.trim_end().to_owned());
        return Ok(());
    }
    let tools = tool_names(desk, policies.iter().map(|(_, policy, _)| policy));
    let item = |(audience, policy, source)| {
        let own = grants.iter().flatten().filter(|grant| grant.audience == audience);
        Item::new(desk, (audience, &policy, source), &tools, own.cloned().collect())
    };
    let items: Vec<_> = policies.into_iter().map(item).collect();
    let counted = grants.is_some();
    let report =
        json!({"at": options.at, "items": items, "grants_counted": counted, "notes": notes});
    output.show(&report, || {
        let sections = items.iter().map(|item| item.words(desk, counted));
        [matrix(&items, &tools)]
            .into_iter()
            .chain(sections)
            .chain(lines(notes))
            .collect::<Vec<_>>()
            .join("\n\n")
    });
    Ok(())
}

async fn present(desk: &Desk, options: &Options, output: Output) -> Result<Sources, Fault> {
    let (mut live, mut policies) = (Live::of(desk, options.open_store).await?, Vec::new());
    for audience in options.audience.as_ref().map_or(Audience::ALL, std::slice::from_ref) {
        let loaded = live.load(desk, *audience, output)?;
        let source = loaded.source();
        policies.push((*audience, loaded.policy, source));
    }
    Ok(Sources { policies, grants: live.grants, notes: live.notes })
}

async fn past(desk: &Desk, trail: &Trail, options: &Options) -> Result<Sources, Fault> {
    let mut history = History { trail, audience: options.audience, until: options.at, damaged: 0 };
    let hash = options.hash.as_deref().unwrap_or_default().trim().to_ascii_lowercase();
    let mut policies = Vec::new();
    for (audience, stored) in history.policies(&hash).await? {
        let since = output::time(stored.since);
        let policy = parse_policy(&stored.text, &desk.layout).map_err(|problem| {
            Fault::Failed(format!("the {audience} policy of {since}: {problem}"))
        })?;
        policies.push((audience, policy, format!("in force from {since}")));
    }
    if policies.is_empty() {
        let which = options
            .at
            .map_or(format!("with the hash {hash}"), |at| format!("as of {}", output::time(at)));
        return Err(Fault::Failed(format!("the audit has no policy {which}")));
    }
    let grants = match options.at {
        Some(at) => Some(history.live_grants(at).await?),
        None => None,
    };
    Ok(Sources { policies, grants, notes: history.warning().into_iter().collect() })
}

/// The built-in tools, and then all else that a policy names.
fn tool_names<'a>(desk: &Desk, policies: impl Iterator<Item = &'a Policy>) -> Vec<String> {
    let built_in: Vec<_> =
        desk.setting().site.tools.iter().map(|it| it.spec.name.clone()).collect();
    let named = policies.flat_map(Policy::tools_named).map(|name| name.to_ascii_lowercase());
    let is_shown_already = |name: &String| match name.strip_suffix('*') {
        Some(start) => !start.is_empty() && built_in.iter().any(|it| it.starts_with(start)),
        None => built_in.contains(name),
    };
    let others: BTreeSet<_> = named.filter(|name| !is_shown_already(name)).collect();
    built_in.into_iter().chain(others).collect()
}

impl Item {
    fn new(
        desk: &Desk,
        (audience, policy, source): (Audience, &Policy, String),
        tools: &[String],
        grants: Vec<Grant>,
    ) -> Self {
        let setting = desk.setting();
        let cell = |tool: &String| {
            let grants = grants.iter().filter(|grant| grant.tool == *tool).count();
            match setting.usual_effect(Version { audience, policy }, tool) {
                Some(effect) => Cell {
                    tool: tool.clone(),
                    effect,
                    rules: policy.rules_for(tool, &setting),
                    grants,
                },
                None => Cell {
                    tool: tool.clone(),
                    effect: Permission::Deny,
                    rules: Vec::new(),
                    grants: 0,
                },
            }
        };
        let (roots, read_roots) = policy.roots();
        Self {
            audience,
            policy: policy.digest,
            source,
            tools: tools.iter().map(cell).collect(),
            roots: roots.to_vec(),
            read_roots: read_roots.to_vec(),
            network: policy.file.network.unwrap_or(true),
            sandbox: policy.file.sandbox.unwrap_or(Sandbox::Preferred),
            approvers: policy.default_approvers(),
            rules: policy.rule_summaries(),
            grants: grants.into_iter().map(GrantView::from).collect(),
        }
    }

    fn words(&self, desk: &Desk, grants_counted: bool) -> String {
        let folder =
            |it: &PathBuf| it.strip_prefix(&desk.layout.home).unwrap_or(it).display().to_string();
        let rule = |it: &RuleSummary| {
            let terms =
                if it.terms.is_empty() { String::new() } else { format!(" -> {}", it.terms) };
            vec![it.effect.to_string(), it.id.clone(), format!("{}{terms}", it.matches)]
        };
        let grant = |GrantView { grant, covers }: &GrantView| {
            let until = grant.expires_at.map(|end| format!(" until {}", output::time(end)));
            format!(
                "{covers}, given by {}{} ({})",
                grant.given_by,
                until.unwrap_or_default(),
                grant.id
            )
        };
        let readable =
            self.read_roots.iter().map(folder).chain(["the session's folder".to_owned()]);
        let no_grants = if grants_counted { "none" } else { "not counted" };
        output::fields(&[
            (self.audience.as_str(), Some(format!("{}, {}", short(self.policy), self.source))),
            ("  roots", lines(self.roots.iter().map(folder)).or(Some("none".to_owned()))),
            ("  reads", lines(readable)),
            ("  network", Some(if self.network { "on" } else { "off" }.to_owned())),
            ("  sandbox", Some(self.sandbox.to_string())),
            ("  asks", Some(self.approvers.clone())),
            (
                "  rules",
                (!self.rules.is_empty()).then(|| output::columns(self.rules.iter().map(rule))),
            ),
            ("  grants", lines(self.grants.iter().map(grant)).or(Some(no_grants.to_owned()))),
        ])
    }
}

fn matrix(items: &[Item], tools: &[String]) -> String {
    let words = |cell: &Cell| {
        let more =
            [(cell.rules.len(), "rule"), (cell.grants, "grant")].into_iter().filter(|it| it.0 > 0);
        more.fold(cell.effect.to_string(), |words, (count, noun)| {
            format!("{words} +{}", counted(count, noun))
        })
    };
    let row = |(position, tool): (usize, &String)| {
        let cells = items.iter().filter_map(|item| item.tools.get(position)).map(words);
        [tool.clone()].into_iter().chain(cells).collect()
    };
    let heads = items.iter().map(|item| item.audience.as_str().to_uppercase());
    let heads = ["TOOL".to_owned()].into_iter().chain(heads).collect();
    output::columns([heads].into_iter().chain(tools.iter().enumerate().map(row)))
}
