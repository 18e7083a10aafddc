//! `layby policy lint`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::json;

use super::counted;
use super::desk::{Desk, Loaded, call_line, shown};
use crate::catalog::STARTER_AGENTS;
use crate::cli::{Fault, Output};
use crate::config::{ConfigError, lines_of_keys};
use crate::domain::{Audience, text};
use crate::policy::review::{Known, Slip, SlipKind, Trial, lint, outgrows};

#[derive(Serialize)]
struct Item {
    file: String,
    line: usize,
    audience: Audience,
    kind: SlipKind,
    problem: String,
    example: Option<Trial>,
}

pub fn run(
    desk: &Desk,
    mut files: Vec<PathBuf>,
    audience: Option<Audience>,
    output: Output,
) -> Result<bool, Fault> {
    let is_whole_home = files.is_empty();
    // So that `policies/*.toml` can be given.
    files.retain(|file| !file.to_string_lossy().ends_with(".test.toml"));
    if files.is_empty() && !is_whole_home {
        return Err(ConfigError::new("policy lint", "these are cases; give the policies").into());
    }
    if is_whole_home && !desk.home.root().is_dir() {
        return Err(ConfigError::in_file(desk.home.root(), "there is no such home").into());
    }
    let all: Vec<Loaded> = match is_whole_home {
        true => Audience::ALL.iter().map(|it| desk.policy(*it)).collect::<Result<_, _>>()?,
        false => files.iter().map(|file| desk.file(file, audience)).collect::<Result<_, _>>()?,
    };
    let (setting, agents) = (desk.setting(), agents(desk));
    let known = Known {
        agents: &agents,
        secrets: &desk.outline.lendable,
        platforms: &desk.outline.platforms,
    };
    let wanted = |it: &&Loaded| audience.is_none_or(|wanted| wanted == it.audience);
    let (mut items, mut sources) = (Vec::new(), Vec::new());
    for loaded in all.iter().filter(wanted) {
        let mut slips = lint(&setting, loaded.version(), &known);
        if let Some(wider) = next_wider(loaded, &all) {
            slips.extend(outgrows(&setting, loaded.version(), wider.version()));
        }
        let line_of = lines_of_keys(&loaded.policy.text);
        let item = |Slip { kind, flaw, example }| Item {
            file: shown(&loaded.path),
            line: line_of(&flaw.at),
            audience: loaded.audience,
            kind,
            problem: flaw.problem,
            example,
        };
        let mut own: Vec<_> = slips.into_iter().map(item).collect();
        own.sort_by_key(|item| item.line);
        items.extend(own);
        sources.push(loaded.source());
    }
    sources.dedup();
    output.show(&json!({"ok": items.is_empty(), "items": items}), || {
        let summary = format!("{} in {}.", counted(items.len(), "finding"), sources.join(", "));
        items.iter().map(describe).chain([summary]).collect::<Vec<_>>().join("\n")
    });
    Ok(items.is_empty())
}

/// A team that keeps only its own file is not held to a personal policy that it never wrote.
fn next_wider<'a>(narrower: &Loaded, all: &'a [Loaded]) -> Option<&'a Loaded> {
    let counts = |it: &&Loaded| !it.is_default || it.audience == Audience::Team;
    let wider = all.iter().filter(|it| it.audience < narrower.audience).filter(counts);
    wider.max_by_key(|it| it.audience).filter(|_| !narrower.is_default)
}

/// With the starters, if `serve` would add them.
fn agents(desk: &Desk) -> Vec<String> {
    let (library, sources) = (desk.library(), &desk.outline.agent_sources);
    let catalogs: Vec<_> = desk.projects().iter().map(|it| library.catalog(sources, it)).collect();
    let starters = STARTER_AGENTS.iter().filter(|_| desk.home.is_new());
    let starters = starters.map(|(file, _)| file.trim_end_matches(".md").to_owned());
    let names = catalogs.iter().flat_map(|it| it.agents.values()).map(|agent| agent.name.clone());
    names.chain(starters).collect::<BTreeSet<_>>().into_iter().collect()
}

fn describe(Item { file, line, kind, problem, example, .. }: &Item) -> String {
    let example = example.as_ref().map(|call| format!("\n    call  {}", call_line(call)));
    text::one_line(&format!("{file}:{line}: {problem} [{kind}]")) + &example.unwrap_or_default()
}
