//! `layby policy diff`.

use std::path::Path;

use serde::Serialize;
use serde_json::json;

use super::desk::{Desk, Loaded, audience_in, call_line, is_there};
use super::ruling;
use crate::cli::{Fault, Output};
use crate::config::ConfigError;
use crate::domain::{Audience, text};
use crate::policy::review::{Difference, Direction, diff};

#[derive(Serialize)]
struct Item {
    audience: Audience,
    #[serde(flatten)]
    difference: Difference,
}

pub fn run(
    desk: &Desk,
    old: &Path,
    new: &Path,
    audience: Option<Audience>,
    output: Output,
) -> Result<bool, Fault> {
    let (setting, mut items) = (desk.setting(), Vec::new());
    for [old, new] in pairs(desk, [old, new], audience)? {
        let differences = diff(&setting, old.version(), new.version());
        items.extend(
            differences.into_iter().map(|difference| Item { audience: new.audience, difference }),
        );
    }
    let (widens, narrows): (Vec<_>, Vec<_>) =
        items.iter().partition(|it| it.difference.direction.is_widening());
    output.show(&json!({"ok": widens.is_empty(), "widens": widens, "narrows": narrows}), || {
        let summary = match (widens.len(), narrows.len()) {
            (0, 0) => "The two decide every call alike.".to_owned(),
            (wider, narrower) => format!("{wider} wider, {narrower} narrower."),
        };
        widens
            .iter()
            .chain(&narrows)
            .map(|item| describe(item))
            .chain([summary])
            .collect::<Vec<_>>()
            .join("\n\n")
    });
    Ok(widens.is_empty())
}

fn pairs(
    desk: &Desk,
    [old, new]: [&Path; 2],
    audience: Option<Audience>,
) -> Result<Vec<[Loaded; 2]>, ConfigError> {
    if !old.is_dir() || !new.is_dir() {
        let audience = audience.or_else(|| audience_in(new)).or_else(|| audience_in(old));
        return Ok(vec![[desk.file(old, audience)?, desk.file(new, audience)?]]);
    }
    let file = |folder: &Path, audience: Audience| folder.join(format!("{audience}.toml"));
    let has_any = |folder: &Path| Audience::ALL.iter().any(|it| is_there(&file(folder, *it)));
    // Two wrong folders would otherwise pass as two sets of defaults.
    if !has_any(old) && !has_any(new) {
        return Err(ConfigError::in_file(new, "holds no personal.toml, team.toml or public.toml"));
    }
    let pair = |audience: &Audience| {
        let load = |folder| desk.file_or_default(&file(folder, *audience), *audience);
        Ok([load(old)?, load(new)?])
    };
    audience.as_ref().map_or(Audience::ALL, std::slice::from_ref).iter().map(pair).collect()
}

fn describe(Item { audience, difference }: &Item) -> String {
    let Difference { direction, subject, shifts, example, .. } = difference;
    let verb = direction.as_str().replace('_', " ");
    let shifts = shifts.iter().filter(|shift| shift.what != "effect");
    let mut lines: Vec<_> =
        shifts.map(|it| format!("{}: {} -> {}", it.what, it.old, it.new)).collect();
    match example {
        Some(it) => lines.push(format!("{} -> {}", ruling(&it.old), ruling(&it.new))),
        None if matches!(direction, Direction::MayWiden | Direction::MayNarrow) => {
            lines.push("No example was found, but one cannot be ruled out.".to_owned());
        }
        None => {}
    }
    let call = example.iter().map(|it| format!("call  {}", call_line(&it.call)));
    let head = format!("{verb} {audience}: {subject}");
    [head]
        .iter()
        .chain(&lines)
        .map(|it| text::one_line(it))
        .chain(call)
        .collect::<Vec<_>>()
        .join("\n    ")
}
