//! `layby feeds`, which needs no service.

use std::path::PathBuf;
use std::process::ExitCode;

use chrono::Utc;
use clap::Subcommand;
use serde_json::json;

use super::output::Output;
use super::{Fault, PARTIAL};
use crate::catalog::feeds::{self, Synced};
use crate::config::{Config, Home};
use crate::domain::text;

#[derive(Subcommand)]
pub enum Command {
    /// Fetch the configured feeds now
    Sync,
    /// Write a feed that any static web server can serve
    Build {
        /// Holds agents/ and skills/, or agent files and skills' folders
        dir: PathBuf,
        /// The folder to write it to
        out: PathBuf,
        /// Where it will be served, for clients that need absolute URLs
        #[arg(long, value_name = "URL")]
        base_url: Option<url::Url>,
    },
}

pub async fn run(home: &Home, command: Command, output: Output) -> Result<ExitCode, Fault> {
    if let Command::Build { dir, out, base_url } = command {
        let built =
            feeds::build(&dir, &out, base_url.as_ref().map_or("", url::Url::as_str), Utc::now())
                .map_err(Fault::Failed)?;
        output.show(&built, || {
            format!(
                "wrote {}: agents {}, skills {}",
                out.display(),
                built.agents.len(),
                built.skills.len()
            )
        });
        return Ok(ExitCode::SUCCESS);
    }
    let all = feeds::sync_all(&Config::preview(home)?.feeds, home).await;
    output.show(&json!({"items": all}), || {
        all.iter()
            .map(told)
            .reduce(|all, it| all + "\n" + &it)
            .unwrap_or_else(|| "No [[feeds]] are configured.".to_owned())
    });
    let has_worked = |it: &Synced| it.problems.is_empty() || it.installed.len() + it.unchanged > 0;
    Ok(match all.iter().any(|it| !it.problems.is_empty()) {
        false => ExitCode::SUCCESS,
        true => ExitCode::from(if all.iter().any(has_worked) { PARTIAL } else { 1 }),
    })
}

fn told(Synced { feed, installed, unchanged, removed, problems }: &Synced) -> String {
    let lines = [("installed", installed), ("removed", removed), ("failed", problems)].into_iter();
    let lines = lines.flat_map(|(verb, items)| {
        items.iter().map(move |it| format!("\n  {verb} {}", text::one_line(it)))
    });
    let kept = if problems.is_empty() { "" } else { "; what it had is kept" };
    format!(
        "{feed}: {} installed, {unchanged} unchanged, {} removed{kept}{}",
        installed.len(),
        removed.len(),
        lines.collect::<String>()
    )
}
