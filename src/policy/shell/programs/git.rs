//! Which uses of `git` only read.

use super::usage::{Usage, likely_paths};
use crate::policy::shell::argument::{Argument, Spread};
use crate::policy::shell::options::{Options, listed};

/// These have too many options to list, so it is the dangerous ones that are listed.
const READING: &str = "status log show diff blame annotate shortlog describe rev-parse rev-list \
    ls-files ls-tree cat-file merge-base name-rev show-ref for-each-ref count-objects grep \
    check-ignore diff-tree whatchanged";
const DANGEROUS: [&str; 9] = [
    "output",
    "ext-diff",
    "textconv",
    "filters",
    "open-files-in-pager",
    "show-signature",
    "help",
    "alternate-refs",
    "exec-path",
];
const BRANCHES: &str = "-arvli --all --remotes --verbose --list --show-current --color --no-color \
    --merged --no-merged --contains= --no-contains= --points-at= --sort= --format=";
const CONFIG: &str = "-lz --get --get-all --get-regexp --list --local --show-origin --name-only";
const TAGS: &str = "-lin --list --merged --no-merged --contains= --points-at= --sort= --format=";

pub fn usage(arguments: &[Argument]) -> Usage {
    let table = "-P -C= -c= --no-pager --no-optional-locks --git-dir< --work-tree<";
    let (options, rest) = Options::leading(table, arguments);
    let entered = options.given.iter().filter(|given| given.name == "C");
    let enters = entered.filter_map(|given| given.value.clone()).collect();
    let plain = options.stranger.is_none() && !options.has(&["c", "git-dir", "work-tree"]);
    let (subcommand, rest) = rest.split_first().map_or(("", rest), |(it, rest)| (it.text(), rest));
    let mut paths = likely_paths(&without_texts(subcommand, rest));
    paths.extend(options.paths().cloned());
    Usage { read_only: plain && only_reads(subcommand, rest), paths, enters }
}

/// Leaves out messages and patterns, which may well mention a path.
fn without_texts(subcommand: &str, arguments: &[Argument]) -> Vec<Argument> {
    // Elsewhere the same letters are switches, as in `git diff -m` and `git blame -e`.
    let takes_text = |option: &str| match subcommand {
        "commit" | "tag" | "stash" | "merge" => listed("-m -am --message", option),
        "log" | "show" => listed("--grep --author --format -S -G", option),
        _ => subcommand == "grep" && option == "-e",
    };
    let mut is_text = false;
    let kept = arguments.iter().filter(|argument| {
        let attached =
            argument.shape().split_once('=').is_some_and(|(option, _)| takes_text(option));
        let dropped = (is_text || attached) && argument.spread == Spread::One;
        is_text = !is_text && argument.known().is_some_and(takes_text);
        !dropped
    });
    kept.cloned().collect()
}

fn only_reads(subcommand: &str, arguments: &[Argument]) -> bool {
    let words = || arguments.iter().map(Argument::text);
    match (subcommand, arguments) {
        ("branch" | "tag", _) => {
            let table = if subcommand == "tag" { TAGS } else { BRANCHES };
            let options = Options::anywhere(table, arguments);
            options.stranger.is_none()
                && (options.operands.is_empty() || options.has(&["l", "list"]))
        }
        ("config", _) => {
            // After an operand, `--get` would be the value to set.
            let (options, rest) = Options::leading(CONFIG, arguments);
            options.stranger.is_none()
                && options.has(&["l", "list", "get", "get-all", "get-regexp"])
                && !rest.iter().any(Argument::may_be_option)
        }
        ("remote", [first, rest @ ..]) if first.is("get-url") => is_safe(rest),
        ("remote", _) => words().all(|word| word == "-v"),
        ("reflog", []) => true,
        ("stash" | "reflog", [first, rest @ ..]) => {
            listed("list show", first.text()) && is_safe(rest)
        }
        ("worktree", [first, rest @ ..]) => first.is("list") && is_safe(rest),
        _ => listed(READING, subcommand) && is_safe(arguments),
    }
}

fn is_safe(arguments: &[Argument]) -> bool {
    let (mut options_ended, mut after_option) = (false, false);
    arguments.iter().all(|argument| {
        // After an option, `--` may be its value.
        options_ended |= argument.is("--") && !after_option;
        after_option = argument.shape().starts_with('-') && !argument.shape().contains('=');
        match argument.known() {
            Some(text) => !is_dangerous(text),
            None => options_ended || !argument.may_be_option(),
        }
    })
}

/// Git accepts abbreviations, and short options in a bundle.
fn is_dangerous(word: &str) -> bool {
    match word.strip_prefix("--").map(|long| long.split('=').next().unwrap_or(long)) {
        Some("" | "text") => false,
        Some(name) => DANGEROUS.iter().any(|option| option.starts_with(name)),
        None => word.starts_with('-') && word.contains('O'),
    }
}
