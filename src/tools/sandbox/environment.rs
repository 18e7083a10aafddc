//! The variables that a command starts with.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

const INHERITED: [&str; 4] = ["USER", "LANG", "LC_ALL", "TZ"];
const USUAL_PATH: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/bin"];
/// Settings given this way beat a repository's own. Without them a folder that only looks like a
/// bare repository, or one line in `.git/config`, makes `git status` run a program.
const GIT: [(&str, &str); 2] = [("safe.bareRepository", "explicit"), ("core.fsmonitor", "false")];
const READING_GIT: [(&str, &str); 1] = [("core.hooksPath", "/dev/null")];

/// The service's `PATH` without its relative entries, through which `ls` could be a file in the workspace.
pub fn search_path() -> Vec<PathBuf> {
    let written = env::var("PATH").unwrap_or_default();
    let folders: Vec<_> = env::split_paths(&written).filter(|it| it.is_absolute()).collect();
    if folders.is_empty() { USUAL_PATH.map(PathBuf::from).into() } else { folders }
}

pub fn variables(
    search_path: &[PathBuf],
    home: &Path,
    temporary: &Path,
    only_reads: bool,
) -> BTreeMap<String, String> {
    let inherited = |name: &str| Some((name.to_owned(), env::var(name).ok()?));
    let mut variables: BTreeMap<_, _> = INHERITED.into_iter().filter_map(inherited).collect();
    let mut set = |name: &str, value: &str| variables.insert(name.to_owned(), value.to_owned());
    set("PATH", &env::join_paths(search_path).unwrap_or_default().to_string_lossy());
    set("HOME", &home.to_string_lossy());
    set("TMPDIR", &temporary.to_string_lossy());
    // The JVM ignores TMPDIR.
    set("JAVA_TOOL_OPTIONS", &format!("-Djava.io.tmpdir=\"{}\"", temporary.display()));
    // As root, tar would give files to their first owners, and fail for want of the capability.
    set("TAR_OPTIONS", "--no-same-owner");

    let git: Vec<_> = GIT.iter().chain(READING_GIT.iter().filter(|_| only_reads)).collect();
    set("GIT_CONFIG_COUNT", &git.len().to_string());
    for (number, (key, value)) in git.into_iter().enumerate() {
        set(&format!("GIT_CONFIG_KEY_{number}"), key);
        set(&format!("GIT_CONFIG_VALUE_{number}"), value);
    }
    set("GIT_TERMINAL_PROMPT", "0");
    if only_reads {
        set("GIT_OPTIONAL_LOCKS", "0");
    }
    variables
}
