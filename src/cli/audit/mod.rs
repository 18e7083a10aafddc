//! `layby audit`.

mod explain;
mod list;
mod trail;
mod verify;

use std::process::ExitCode;

use chrono::Utc;
use clap::Subcommand;

pub use self::trail::Trail;
pub use self::verify::check_import;
use super::short_id::ShortId;
use super::{Fault, Output};
use crate::config::Home;
use crate::domain::{Time, parse_since, parse_until};

#[derive(Subcommand)]
pub enum Command {
    /// List records, oldest first
    List(Box<list::Options>),
    /// Tell one call's story, from request to result
    Explain {
        /// The id of the call, or of a request for its approval
        id: ShortId,
    },
    /// Print one line that stands for the audit so far, to keep elsewhere
    Checkpoint,
    /// Check that no record was changed, removed or cut from the end
    Verify {
        /// Also check against checkpoints: a file of them, or one as it was printed
        #[arg(long, value_name = "FILE_OR_TEXT")]
        checkpoint: Vec<String>,
    },
}

pub async fn run(home: &Home, command: Command, output: Output) -> Result<ExitCode, Fault> {
    Trail::with(home, async |trail| match command {
        Command::List(options) => list::run(trail, *options, output).await,
        Command::Explain { id } => explain::run(trail, &id, output).await,
        Command::Checkpoint => verify::checkpoint(home, trail, output).await,
        Command::Verify { checkpoint } => verify::run(home, trail, &checkpoint, output).await,
    })
    .await
}

/// A value parser for a time at which something begins.
pub fn since(text: &str) -> Result<Time, String> {
    parse_since(text, Utc::now())
}

/// A value parser for a time at which something ends.
pub fn until(text: &str) -> Result<Time, String> {
    parse_until(text, Utc::now())
}
