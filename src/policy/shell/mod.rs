//! What would this bash line do? `docs/shell.md` describes the answers and their limits.
//!
//! `syntax` parses the line, `walk` follows it as bash would, and `programs` knows what single
//! programs do with their arguments. One promise binds them: whatever bash runs or opens for a
//! redirection is listed, or the line is unknown.

mod argument;
mod options;
mod paths;
mod programs;
#[cfg(any(test, fuzzing))]
pub mod properties;
mod syntax;
mod walk;

use std::path::{Path, PathBuf};

/// Where a line would run. Every path is absolute.
#[derive(Debug, Clone, PartialEq)]
pub struct Surroundings<'a> {
    pub directory: &'a Path,
    /// What `~` and `$HOME` stand for.
    pub user_home: &'a Path,
    pub layby_home: &'a Path,
    /// Layby's own secrets. Each closes all below it.
    pub closed: &'a [PathBuf],
}

#[derive(Debug, Clone, PartialEq, Default)]
pub struct Analysis {
    /// Every simple command that could run, builtins too, in order.
    pub programs: Vec<Program>,
    /// The targets of output redirections, absolute and lexically normalised.
    pub writes: Vec<PathBuf>,
    /// The sources of input redirections.
    pub reads: Vec<PathBuf>,
    /// Why the other fields may be incomplete, in phrases for a person.
    pub unknown: Vec<String>,
    pub forbidden: Vec<Forbidden>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Program {
    /// The first is always known, and is as written: `/bin/chmod`, `git`.
    pub words: Vec<Word>,
    /// Its name means what it usually does: no folder, no changed environment, no function.
    pub bare: bool,
    /// It only passes on to other programs of the analysis, so it needs no cover of its own.
    pub wrapper: bool,
    /// Where it may run; empty if that cannot be known.
    pub directories: Vec<PathBuf>,
    /// The line gives it input that it may take for code, as in `python3 - <<EOF`.
    pub is_fed: bool,
    /// It changes nothing, and `paths` holds every file that its arguments name.
    pub read_only: bool,
    /// Its arguments read as paths, from each directory that it may run in. A glob stays a glob.
    pub paths: Vec<PathBuf>,
    /// A glob or a variable may name files that `paths` does not.
    pub has_open_paths: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Word {
    /// The value, after quote removal.
    Known(String),
    /// The source text of what may become any number of words.
    Unknown(String),
}

/// What a grant would cover.
#[derive(Debug, Clone, PartialEq)]
pub enum Grantable {
    /// Every command that begins with these words.
    Leading(Vec<String>),
    Exact(Vec<String>),
}

/// Something that no approval allows.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Forbidden {
    pub rule: &'static str,
    /// For `reads_secrets`, the path that was named.
    pub path: Option<PathBuf>,
}

pub fn analyse(line: &str, at: &Surroundings) -> Analysis {
    walk::Walk::new(at).line(line)
}

impl Program {
    /// The first word without its folder.
    pub fn name(&self) -> &str {
        self.words.first().and_then(Word::known).map_or("", paths::without_folder)
    }

    /// Nothing for a wrapper, a program that is not bare, or when a needed word is unknown. Nor
    /// when the grant would say "exactly" of a program that gets more than its words.
    pub fn grantable(&self) -> Option<Grantable> {
        let grantable = programs::grantable(&self.words).filter(|_| self.bare && !self.wrapper)?;
        (!self.is_fed || matches!(grantable, Grantable::Leading(_))).then_some(grantable)
    }
}

impl Word {
    pub fn known(&self) -> Option<&str> {
        match self {
            Self::Known(value) => Some(value),
            Self::Unknown(_) => None,
        }
    }
}
