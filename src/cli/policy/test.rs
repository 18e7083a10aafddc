//! `layby policy test`.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;

use super::desk::{Desk, audience_in, call_line, is_there, shown};
use super::{counted, ruling};
use crate::cli::{Fault, Output};
use crate::config::{ConfigError, lines_of_keys, parse_toml, read_text};
use crate::domain::{Audience, limits, text};
use crate::policy::Flaw;
use crate::policy::review::{Case, CaseFile, Ruling, Trial};

const CASES_ENDING: &str = ".test.toml";

#[derive(Serialize)]
struct Failure {
    file: String,
    line: usize,
    name: Option<String>,
    call: Trial,
    expected: Ruling,
    got: Ruling,
}

pub fn run(
    desk: &Desk,
    mut files: Vec<PathBuf>,
    audience: Option<Audience>,
    output: Output,
) -> Result<bool, Fault> {
    if files.is_empty() {
        let audiences = audience.as_ref().map_or(Audience::ALL, std::slice::from_ref);
        for audience in audiences {
            // A broken policy must not pass for want of cases.
            desk.policy(*audience)?;
            files.extend(Some(desk.home.policy_cases(*audience)).filter(|path| is_there(path)));
        }
    }
    let (mut total, mut failures, mut empty) = (0, Vec::new(), Vec::new());
    for file in &files {
        let (policy, cases) = pair(file);
        let (count, failed) = run_file(desk, &policy, &cases, audience)?;
        total += count;
        failures.extend(failed);
        empty.extend((count == 0).then(|| shown(&cases)));
    }
    let missing = match files.is_empty() {
        true => Some(format!(
            "No cases: {} has no <audience>{CASES_ENDING}.",
            shown(&desk.home.policies())
        )),
        false => (!empty.is_empty()).then(|| format!("No [[case]] in {}.", empty.join(", "))),
    };
    let (ok, passed) = (failures.is_empty() && missing.is_none(), total - failures.len());
    let report = json!({"ok": ok, "passed": passed, "failed": failures.len(), "items": failures, "detail": missing});
    output.show(&report, || {
        let summary =
            format!("{}: {passed} passed, {} failed.", counted(total, "case"), failures.len());
        failures
            .iter()
            .map(describe)
            .chain((total > 0).then_some(summary))
            .chain(missing)
            .collect::<Vec<_>>()
            .join("\n")
    });
    Ok(ok)
}

/// A policy and its cases, from the name of either.
fn pair(file: &Path) -> (PathBuf, PathBuf) {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    match name.strip_suffix(CASES_ENDING) {
        Some(stem) => (file.with_file_name(format!("{stem}.toml")), file.to_owned()),
        None => (file.to_owned(), file.with_extension(CASES_ENDING.trim_start_matches('.'))),
    }
}

/// Returns the number of cases, and those that fail.
fn run_file(
    desk: &Desk,
    policy: &Path,
    cases: &Path,
    audience: Option<Audience>,
) -> Result<(usize, Vec<Failure>), ConfigError> {
    let text = read_text(cases, limits::SETTINGS_FILE)?;
    let line_of = lines_of_keys(&text);
    let placed = |Flaw { at, problem }| format!("line {}: {problem}", line_of(&at));
    let parsed = parse_toml::<CaseFile>(&text).and_then(|file| file.cases().map_err(placed));
    let parsed = parsed.map_err(|problem| ConfigError::in_file(cases, problem))?;
    let loaded = match is_there(policy) {
        true => desk.file(policy, audience)?,
        false => desk.policy(audience.or_else(|| audience_in(cases)).unwrap_or(Audience::Team))?,
    };
    let (setting, count) = (desk.setting(), parsed.len());
    let failure = |(position, case): (usize, Case)| {
        let decision = setting.try_out(loaded.version(), &case.trial);
        (!case.is_met_by(&decision)).then(|| Failure {
            file: shown(cases),
            line: line_of(&["case".to_owned(), position.to_string()]),
            name: case.name,
            call: case.trial,
            expected: Ruling { effect: case.effect, rules: case.rules.unwrap_or_default() },
            got: Ruling { effect: decision.effect, rules: decision.rules },
        })
    };
    Ok((count, parsed.into_iter().enumerate().filter_map(failure).collect()))
}

fn describe(Failure { file, line, name, call, expected, got }: &Failure) -> String {
    let name = name.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
    let head = format!("{file}:{line}: {name}expected {}, got {}", ruling(expected), ruling(got));
    format!("{}\n    call  {}", text::one_line(&head), call_line(call))
}
