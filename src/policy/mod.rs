//! May this call run, and who may say so? Pure: a decision depends on its arguments alone, and
//! the little that it must know of the disk comes in through [`Files`].
//!
//! [`Policy::decide`] cuts a call into parts, such as the programs of a shell line. Each part
//! needs cover of its own, and the strictest finding is the call's.

mod ask;
mod compile;
mod decide;
mod file;
mod judge;
mod matching;
pub mod panel;
mod part;
mod pattern;
pub mod review;
mod rule;
pub mod shell;
mod site;
mod standing;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

pub use self::compile::Flaw;
pub use self::decide::{Decision, Finding};
pub use self::file::{List, PolicyFile, Sandbox};
pub use self::part::{Call, Caller, grantable_shapes};
use self::pattern::PathPatterns;
use self::rule::Rule;
pub use self::site::{Barrier, Files, Layout, Site};
pub use self::standing::Standing;
use crate::domain::{Digest, Permission};

/// One version of one audience's policy.
#[derive(Debug)]
pub struct Policy {
    /// Of what the file means, so a new comment is no new version.
    pub digest: Digest,
    pub text: String,
    pub file: PolicyFile,
    /// Real paths, in which `{person}` is still to be filled in.
    roots: Vec<PathBuf>,
    read_roots: Vec<PathBuf>,
    rules: Vec<Rule>,
    /// The positions of the rules that name a program, by its name.
    by_program: BTreeMap<String, Vec<usize>>,
    paths: PathPatterns,
    /// The positions of the rules that name neither a program nor a path, by their tools.
    general: BTreeMap<Vec<String>, Vec<usize>>,
    /// The tools of the rules that name a path.
    tools_with_paths: BTreeSet<Vec<String>>,
    /// The positions of the rules that ask or deny by a path, and name no program.
    wary_of_paths: Vec<usize>,
    /// Some rule keeps `file_read` from a path.
    guards_reading: bool,
}

impl Policy {
    /// A tool's own entry decides, and failing that the strictest pattern. `None` if it is not listed.
    pub fn baseline(&self, tool: &str) -> Option<(&str, Permission)> {
        let tools = &self.file.tools;
        let strictest_pattern = || {
            let covering = tools.iter().filter(|(key, _)| pattern::names_tool(key, tool));
            covering.max_by_key(|(_, effect)| **effect)
        };
        let own = tools.get_key_value(&tool.to_ascii_lowercase());
        own.or_else(strictest_pattern).map(|(key, effect)| (key.as_str(), *effect))
    }
}
