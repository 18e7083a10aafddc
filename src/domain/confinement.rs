use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Digest, Worktree};

/// Variables that the sandbox sets, or that decide which code a command runs.
const RESERVED: &str = "PATH HOME USER LANG TZ TMPDIR SHELL ENV IFS CDPATH PWD PS4 SHELLOPTS \
    BASHOPTS GLOBIGNORE GCONV_PATH NODE_OPTIONS PYTHONPATH PYTHONHOME PERL5OPT PERL5LIB RUBYOPT \
    JAVA_TOOL_OPTIONS TAR_OPTIONS GIT_EXEC_PATH GIT_OPTIONAL_LOCKS GIT_TERMINAL_PROMPT LAYBY_CALL_ID";
const RESERVED_STARTS: [&str; 5] = ["LD_", "DYLD_", "LC_", "BASH_", "GIT_CONFIG"];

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
    /// Variables that are no secrets.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// Readable.
    pub paths: BTreeSet<PathBuf>,
    /// Unix sockets.
    pub sockets: BTreeSet<PathBuf>,
}

impl Loan {
    /// The error is a variable to which they give two values, since order must not pick one.
    pub fn joined<'a>(loans: impl IntoIterator<Item = &'a Self>) -> Result<Self, String> {
        let mut all = Self::default();
        for loan in loans {
            for (name, value) in &loan.env {
                if all.env.insert(name.clone(), value.clone()).is_some_and(|old| old != *value) {
                    return Err(name.clone());
                }
            }
            all.secrets.extend(loan.secrets.iter().cloned());
            all.paths.extend(loan.paths.iter().cloned());
            all.sockets.extend(loan.sockets.iter().cloned());
        }
        match all.secrets.iter().find(|name| all.env.contains_key(*name)) {
            Some(name) => Err(name.clone()),
            None => Ok(all),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.is_within(&Self::default())
    }

    pub fn is_within(&self, other: &Self) -> bool {
        self.secrets.is_subset(&other.secrets)
            && self.env.iter().all(|(name, value)| other.env.get(name) == Some(value))
            && self.paths.is_subset(&other.paths)
            && self.sockets.is_subset(&other.sockets)
    }

    /// One phrase for each thing that is lent.
    pub fn items(&self) -> Vec<String> {
        let secrets = self.secrets.iter().map(|name| format!("the secret {name}"));
        let paths = self.paths.iter().map(|path| format!("{} (read-only)", path.display()));
        let sockets = self.sockets.iter().map(|path| format!("the socket {}", path.display()));
        let env = self.env.iter().map(|(name, value)| format!("{name}={value}"));
        secrets.chain(env).chain(paths).chain(sockets).collect()
    }
}

pub fn check_lent_variable(name: &str) -> Result<(), &'static str> {
    let is_plain = |each: char| each.is_ascii_alphanumeric() || each == '_';
    if !name.starts_with(|first: char| !first.is_ascii_digit()) || !name.chars().all(is_plain) {
        Err("the name must be a variable's: letters, digits and `_`, with no digit first")
    } else if RESERVED.split(' ').any(|reserved| reserved == name)
        || RESERVED_STARTS.iter().any(|start| name.starts_with(start))
    {
        Err("that variable steers commands, so it cannot be lent")
    } else {
        Ok(())
    }
}
