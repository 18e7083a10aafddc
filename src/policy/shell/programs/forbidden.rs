//! Commands that no approval allows.

use super::find::Search;
use crate::policy::shell::argument::Argument;
use crate::policy::shell::options::{Options, listed};
use crate::policy::shell::paths::{may_match, without_folder};
use crate::policy::shell::syntax::is_number;

const ESCALATES: &str = "privilege_escalation";
const STOPS_LAYBY: &str = "stops_layby";
const POWER: &str =
    "reboot shutdown halt poweroff kexec soft-reboot suspend hibernate rescue emergency";
const STOPPING: &str = "stop restart try-restart reload-or-restart try-reload-or-restart \
    condrestart force-reload kill disable mask freeze pause rm down unload bootout";

/// What a program does to a path, which is forbidden for some paths.
#[derive(Clone, Copy, PartialEq)]
pub enum Harm {
    Wipes,
    Overwrites,
}

impl Harm {
    pub fn name(self) -> &'static str {
        match self {
            Self::Wipes => "wipes_root_or_home",
            Self::Overwrites => "wipes_disk",
        }
    }
}

/// The rule that a command breaks wherever it runs.
pub fn forbidden_use(name: &str, arguments: &[Argument]) -> Option<&'static str> {
    let words = || arguments.iter().map(Argument::text);
    let (rule, broken) = match name {
        "sudo" | "sudoedit" | "su" | "doas" | "pkexec" | "run0" | "runuser" | "nsenter"
        | "chroot" | "setcap" | "setpriv" | "capsh" | "visudo" => (ESCALATES, true),
        "chmod" => {
            let mode = words().find(|word| {
                !word.starts_with('-') || word.contains(['+', '=']) && !word.starts_with("--")
            });
            (ESCALATES, mode.is_some_and(sets_id))
        }
        "install" => {
            let options = Options::anywhere("-m= --mode=", arguments);
            (ESCALATES, options.value(&["m", "mode"]).is_some_and(|mode| sets_id(mode.text())))
        }
        "layby" => ("runs_layby", true),
        "reboot" | "shutdown" | "halt" | "poweroff" | "killall5" | "telinit" | "init" => {
            (STOPS_LAYBY, true)
        }
        "kill" => (STOPS_LAYBY, kills_layby(arguments)),
        "pkill" | "killall" => {
            // `pkill` matches any part of a name.
            let part = |word: &str| {
                name == "pkill"
                    && !word.is_empty()
                    && ("layby".contains(word) || listed(". .* ^", word))
            };
            (STOPS_LAYBY, words().any(|word| names_layby(word) || part(word)))
        }
        "systemctl" | "service" | "launchctl" | "supervisorctl" | "docker" | "podman" => {
            let powers_off = name == "systemctl"
                && words()
                    .find(|word| !word.starts_with('-'))
                    .is_some_and(|verb| listed(POWER, verb));
            let mut verbs = words().filter(|word| !word.starts_with('-')).take(2);
            (
                STOPS_LAYBY,
                powers_off || verbs.any(|verb| listed(STOPPING, verb)) && words().any(names_layby),
            )
        }
        "mke2fs" | "mkswap" | "mkdosfs" | "blkdiscard" | "wipefs" => ("wipes_disk", true),
        _ => ("wipes_disk", name == "mkfs" || name.starts_with("mkfs.")),
    };
    broken.then_some(rule)
}

fn sets_id(mode: &str) -> bool {
    let digits = mode.trim_start_matches(['+', '=']);
    if is_number(digits) {
        return u32::from_str_radix(digits, 8).is_ok_and(|bits| bits & 0o6000 != 0);
    }
    let mut adds = false;
    mode.chars().all(|it| "ugoa+-=,rwxXst".contains(it))
        && mode.chars().any(|it| {
            adds = matches!(it, '+' | '=') || adds && !matches!(it, '-' | ',');
            adds && it == 's'
        })
}

/// As a process, a unit or a pattern for one. A file below Layby's home does not count.
fn names_layby(word: &str) -> bool {
    let name = without_folder(word.split(' ').next().unwrap_or(word)).to_ascii_lowercase();
    let name = name.trim_start_matches('^').trim_end_matches('$').trim_end_matches(".*");
    let name = name.trim_start_matches(".*");
    name.starts_with("layby@") || may_match(name, "layby") || may_match(name, "layby.service")
}

fn kills_layby(arguments: &[Argument]) -> bool {
    let looks_up = |source: &str| {
        source.contains("PPID")
            || source.split([' ', '(', ')', '`', '"', '\'']).any(|it| it == "layby")
    };
    // In first place, `-1` is the signal; later it is every process.
    arguments.iter().skip(1).any(|it| it.is("-1"))
        || arguments.iter().any(|it| it.known().is_none() && looks_up(it.text()))
}

/// The arguments that a command would wipe or overwrite.
pub fn targets(name: &str, arguments: &[Argument]) -> Vec<(Argument, Harm)> {
    let all = |targets: &[&Argument], harm| {
        targets.iter().filter(|it| !it.is("")).map(|it| ((*it).clone(), harm)).collect()
    };
    match name {
        "rm" | "chmod" | "chown" | "chgrp" => {
            let options = Options::anywhere("", arguments);
            let recursive = options.given.iter().any(|it| {
                it.name == "R"
                    || "recursive".starts_with(it.name) && (name == "rm" || it.name.len() > 2)
            });
            let may_be_recursive =
                recursive || arguments.iter().any(|it| it.known().is_none() && it.may_be("-r"));
            if may_be_recursive { all(&options.operands, Harm::Wipes) } else { Vec::new() }
        }
        "mv" => {
            let mut options = Options::anywhere("-t= -S= --target-directory=", arguments);
            if !options.has(&["t", "target-directory"]) {
                options.operands.pop();
            }
            all(&options.operands, Harm::Wipes)
        }
        "find" => match Search::of(arguments) {
            Search { wipes: false, .. } => Vec::new(),
            Search { starts: [], .. } => vec![(Argument::literal("."), Harm::Wipes)],
            Search { starts, .. } => all(&starts.iter().collect::<Vec<_>>(), Harm::Wipes),
        },
        "dd" => {
            let outputs = arguments.iter().filter_map(|it| it.shape().strip_prefix("of="));
            outputs.map(|path| (Argument::literal(path), Harm::Overwrites)).collect()
        }
        "shred" | "tee" => all(&arguments.iter().collect::<Vec<_>>(), Harm::Overwrites),
        "cp" => all(arguments.last().as_slice(), Harm::Overwrites),
        _ => Vec::new(),
    }
}
