//! How much of the sandbox this machine gives.

use std::io;
use std::process::Stdio;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::tools::supervisor;

// The versions of Landlock that brought each thing.
const TRUNCATION: u32 = 3;
const SIGNALS: u32 = 6;
const UNIX_SOCKETS: u32 = 9;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Status {
    /// Its ABI version, up to the newest that we know, or 0.
    pub(super) landlock: u32,
    pub(super) seccomp: bool,
    /// A command can be given mounts of its own.
    pub mounts: bool,
    /// Why it could not be tried.
    pub(super) failure: Option<String>,
}

/// Tried once, for real, in a process of its own.
pub fn status() -> &'static Status {
    static STATUS: OnceLock<Status> = OnceLock::new();
    STATUS.get_or_init(|| {
        try_in_a_process().unwrap_or_else(|error| Status {
            failure: Some(error.to_string()),
            ..Status::default()
        })
    })
}

fn try_in_a_process() -> io::Result<Status> {
    let trial = supervisor::ourselves(supervisor::TRY_SANDBOX)?.stdin(Stdio::null()).output()?;
    serde_json::from_slice(&trial.stdout).map_err(|_| {
        io::Error::other(format!(
            "{} ({})",
            String::from_utf8_lossy(&trial.stdout).trim(),
            trial.status
        ))
    })
}

impl Status {
    /// What is missing, as a sentence. Only a sandbox with `None` satisfies `sandbox = "required"`.
    pub fn shortfall(&self) -> Option<String> {
        if let Some(failure) = &self.failure {
            return Some(format!("the sandbox for shell commands does not work: {failure}"));
        }
        if self.landlock == 0 {
            return Some(
                "there is no sandbox for shell commands, since this system has no Landlock: a command can reach every file that Layby can, admin.token included".into(),
            );
        }
        let gaps = [
            (self.landlock < TRUNCATION, "empty files outside its roots (closed by Linux 6.2)"),
            (self.landlock < SIGNALS, "signal the service (closed by Linux 6.12)"),
            (!self.seccomp, "use the network whatever the policy says (seccomp is not available)"),
        ];
        let gaps: Vec<_> =
            gaps.iter().filter(|(is_open, _)| *is_open).map(|(_, gap)| *gap).collect();
        (!gaps.is_empty()).then(|| {
            format!(
                "the sandbox for shell commands is partial: a command can {}",
                gaps.join(", and ")
            )
        })
    }

    /// For a sandbox with no shortfall.
    pub fn summary(&self) -> String {
        let caveat = if self.tells_sockets_apart() {
            ""
        } else {
            "; on this kernel a lent socket opens all Unix sockets"
        };
        format!("Landlock and seccomp hold{caveat}")
    }

    pub(super) fn tells_sockets_apart(&self) -> bool {
        self.landlock >= UNIX_SOCKETS
    }
}
