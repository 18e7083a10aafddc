//! `layby policy`. Only `replay` and a look at the past need the audit; the rest read files.

mod check;
mod desk;
mod diff;
mod history;
mod lint;
mod replay;
mod service;
mod show;
mod test;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Subcommand;

pub(super) use self::desk::Desk;
use super::{Fault, Output};
use crate::config::Home;
use crate::domain::{Audience, Digest, text};
use crate::policy::review::Ruling;
use crate::runtime::Extensions;

const AUDIENCE_HELP: &str = "personal, team or public [default: from the file's name, else team]";
const HASH_SHOWN: usize = 12;

#[derive(Subcommand)]
pub enum Command {
    /// Show what each audience can do, now or at a past time
    Show(show::Options),
    /// Decide one call without making it, and say why
    Check(Box<check::Options>),
    /// Run the cases that are kept beside the policies; exits 1 if one fails
    Test {
        /// Files of cases, or policies that have them [default: the home's]
        files: Vec<PathBuf>,
        #[arg(long, help = AUDIENCE_HELP)]
        audience: Option<Audience>,
    },
    /// Find dead rules, unknown names and other slips; exits 1 if there are any
    Lint {
        /// Policy files [default: the home's]
        files: Vec<PathBuf>,
        #[arg(long, help = AUDIENCE_HELP)]
        audience: Option<Audience>,
    },
    /// Say what an edit widens and narrows; exits 1 if it widens anything
    Diff {
        /// A policy file, or a folder of them
        old: PathBuf,
        /// The same, after the edit
        new: PathBuf,
        #[arg(long, help = AUDIENCE_HELP)]
        audience: Option<Audience>,
    },
    /// List the recorded calls that another policy would decide differently
    Replay(replay::Options),
}

pub async fn run(
    home: &Home,
    extensions: &Extensions,
    command: Command,
    output: Output,
) -> Result<ExitCode, Fault> {
    let desk = &Desk::open(home, extensions)?;
    let passes = match command {
        Command::Show(options) => show::run(desk, options, output).await.map(|()| true),
        Command::Check(options) => check::run(desk, *options, output).await.map(|()| true),
        Command::Test { files, audience } => test::run(desk, files, audience, output),
        Command::Lint { files, audience } => lint::run(desk, files, audience, output),
        Command::Diff { old, new, audience } => diff::run(desk, &old, &new, audience, output),
        Command::Replay(options) => replay::run(desk, options, output).await,
    };
    Ok(if passes? { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn short(hash: Digest) -> String {
    hex::encode(hash.0).chars().take(HASH_SHOWN).collect()
}

fn ruling(Ruling { effect, rules }: &Ruling) -> String {
    if rules.is_empty() { effect.to_string() } else { format!("{effect} ({})", rules.join(", ")) }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `None` for no lines.
fn lines(lines: impl IntoIterator<Item = String>) -> Option<String> {
    let lines: Vec<_> = lines.into_iter().map(|line| text::one_line(&line)).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}
