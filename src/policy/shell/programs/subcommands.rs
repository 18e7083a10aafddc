//! How much of a command a grant covers.

use crate::policy::shell::options::listed;
use crate::policy::shell::{Grantable, Word};

/// Stands for every subcommand.
const ALL: &str = "*";
/// Subcommands that run whatever follows them, so that only the exact command is granted.
const RUNNERS: &str = "exec run x dlx eval shell foreach debug ssh";

/// For a program with subcommands, those that have a second level.
fn groups(program: &str) -> Option<&'static str> {
    Some(match program {
        "git" => "remote stash submodule worktree bisect notes reflog lfs sparse-checkout",
        "docker" | "podman" => "compose container image network volume system buildx context",
        "npm" | "pnpm" | "yarn" | "bun" => "run run-script config cache",
        "kubectl" | "oc" => "config rollout auth set create",
        "helm" => "repo plugin dependency get",
        "terraform" | "tofu" => "state workspace",
        "go" => "mod work tool",
        "uv" => "pip tool python",
        "rustup" => "toolchain target component",
        "pip" | "pip3" | "poetry" => "config cache",
        "gh" | "glab" | "aws" => ALL,
        "cargo" | "docker-compose" | "systemctl" | "apt" | "apt-get" | "dnf" | "yum" | "apk"
        | "brew" | "gem" | "bundle" | "composer" | "deno" | "dotnet" | "mix" | "hg" | "svn" => "",
        _ => return None,
    })
}

pub fn grantable(words: &[Word]) -> Option<Grantable> {
    let known = |words: &[Word]| -> Option<Vec<String>> {
        words.iter().map(|word| word.known().map(str::to_owned)).collect()
    };
    match leading(words) {
        Some(length) => known(words.get(..length)?).map(Grantable::Leading),
        None => known(words).map(Grantable::Exact),
    }
}

/// How many words name the subcommand.
fn leading(words: &[Word]) -> Option<usize> {
    let word = |index: usize| {
        words
            .get(index)?
            .known()
            .filter(|it| it.starts_with(|first: char| first.is_ascii_alphabetic()))
    };
    let (program, first) = (word(0)?, word(1)?);
    let groups = groups(program)?;
    if groups == ALL || listed(groups, first) {
        // The scripts of a package are its own, whatever they are called.
        let second = word(2)?;
        return (first.starts_with("run") || !listed(RUNNERS, second)).then_some(3);
    }
    // `git config` can name a program for a later, read-only command to run.
    let runs = listed(RUNNERS, first) && (program, first) != ("cargo", "run")
        || (program, first) == ("git", "config");
    (!runs).then_some(2)
}
