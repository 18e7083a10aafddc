use std::collections::BTreeSet;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Digest, Worktree};

/// What one call that has passed the gate may reach. All paths are absolute and real.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Confinement {
    /// Where a command starts, and what relative paths start at.
    pub directory: PathBuf,
    pub writable: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    pub network: bool,
    /// Where there is no sandbox, a command is refused rather than run without one.
    pub sandbox_required: bool,
    pub loan: Loan,
    /// Of the MCP tool that was judged.
    pub version: Option<Digest>,
}

impl Confinement {
    /// A commit in a worktree is written to the repository. This is for commands alone: file
    /// tools must not get a root that another run could swap for a link.
    pub fn open_repository(&mut self, worktree: &Worktree) {
        if self.writable.contains(&worktree.path) {
            self.writable.push(worktree.origin.join(".git"));
        }
    }
}

/// What rules lend to one call alone.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Loan {
    /// Names under `[secrets]` in the config. Each becomes the variable of that name.
    pub secrets: BTreeSet<String>,
    /// Readable.
    pub paths: BTreeSet<PathBuf>,
    /// Unix sockets.
    pub sockets: BTreeSet<PathBuf>,
}

impl Loan {
    pub fn is_empty(&self) -> bool {
        self.is_within(&Self::default())
    }

    pub fn is_within(&self, other: &Self) -> bool {
        self.secrets.is_subset(&other.secrets)
            && self.paths.is_subset(&other.paths)
            && self.sockets.is_subset(&other.sockets)
    }

    /// One phrase for each thing that is lent.
    pub fn items(&self) -> Vec<String> {
        let secrets = self.secrets.iter().map(|name| format!("the secret {name}"));
        let paths = self.paths.iter().map(|path| format!("{} (read-only)", path.display()));
        let sockets = self.sockets.iter().map(|path| format!("the socket {}", path.display()));
        secrets.chain(paths).chain(sockets).collect()
    }
}
