//! `layby audit verify` and `checkpoint`. The checking is done here, with the key as it is on
//! disk, so a running service only hands out pages.

use std::path::Path;
use std::process::ExitCode;

use serde_json::json;

use super::Trail;
use crate::cli::{Fault, Output};
use crate::config::{ConfigError, Home, read_text};
use crate::domain::verify::{Flaw, Verification, Verifier};
use crate::domain::{AuditFilter, Checkpoint, limits};

pub async fn run(
    home: &Home,
    trail: &Trail,
    given: &[String],
    output: Output,
) -> Result<ExitCode, Fault> {
    let checkpoints = given.iter().map(|it| read_checkpoints(it)).collect::<Result<Vec<_>, _>>()?;
    let mut report = examine_chain(home, trail, checkpoints.concat()).await?;
    let (mut after, meter) = (Some(0), trail.meter("Checking the index").await);
    while let Some(cursor) = after {
        meter.inc(if cursor == 0 { 0 } else { limits::PAGE_ITEMS as u64 });
        let page = trail.unindexed(cursor).await?;
        page.items.into_iter().for_each(|it| report.add(it, it, Flaw::Unindexed));
        after = page.next;
    }
    drop(meter);
    output.show(&report, || report.to_string());
    Ok(if report.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub async fn checkpoint(home: &Home, trail: &Trail, output: Output) -> Result<ExitCode, Fault> {
    let (heads, key) = (trail.heads().await?, home.load_audit_key()?);
    if heads.is_empty() || !key.is_some_and(|key| heads.iter().all(|head| key.sealed_head(head))) {
        let problem =
            "audit.key does not vouch for the audit's head; `layby audit verify` says why";
        return Err(Fault::Failed(problem.to_owned()));
    }
    let ends = Vec::from_iter(heads.iter().map(|head| head.end));
    let line = ends.iter().map(Checkpoint::to_string).collect::<Vec<_>>().join(" ");
    output.show(&json!({"checkpoint": line, "chains": ends}), || line.clone());
    Ok(ExitCode::SUCCESS)
}

/// A backup whose audit is broken is still imported, since it may be the only one, and stays broken.
pub async fn check_import(home: &Home, output: Output) -> Result<bool, Fault> {
    let report = Trail::with(home, async |trail| examine_chain(home, trail, Vec::new()).await);
    let report = report.await?;
    match report.imports.last().filter(|_| report.ok) {
        Some(import) => output.line(&format!("The audit holds together. {import}")),
        None => output.aside(&format!("layby: {report}")),
    }
    Ok(report.ok)
}

async fn examine_chain(
    home: &Home,
    trail: &Trail,
    checkpoints: Vec<Checkpoint>,
) -> Result<Verification, Fault> {
    let mut verifier = Verifier::new(home.load_audit_key()?, &trail.heads().await?, &checkpoints);
    let everything = AuditFilter::default();
    let (mut pages, meter) = (trail.pages(&everything, 0), trail.meter("Verifying").await);
    while let Some(page) = pages.next().await? {
        meter.inc(page.len() as u64);
        page.iter().for_each(|(sequence, line)| verifier.take(*sequence, line.as_ref()));
    }
    Ok(verifier.finish(&trail.heads().await?))
}

fn read_checkpoints(given: &str) -> Result<Vec<Checkpoint>, ConfigError> {
    let path = Path::new(given);
    if path.exists() {
        let text = read_text(path, limits::SETTINGS_FILE)?;
        return Checkpoint::all_in(&text).map_err(|problem| ConfigError::in_file(path, problem));
    }
    Checkpoint::all_in(given).map_err(|problem| {
        ConfigError::new(
            "--checkpoint",
            format!("there is no file `{given}`, and as text {problem}"),
        )
    })
}
