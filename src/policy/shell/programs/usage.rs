//! The read-only list, and which arguments are paths. `options.rs` explains the tables.
//!
//! A program that has any option to write, to run something, or to read a list of further files
//! is read-only with the options in its table alone.

use super::find::Search;
use super::git;
use crate::policy::shell::argument::{Argument, Spread};
use crate::policy::shell::options::{Options, listed};
use crate::policy::shell::syntax::{assignment, is_number};

#[derive(Default)]
pub struct Usage {
    pub read_only: bool,
    pub paths: Vec<Argument>,
    /// The directories that it changes to first, in order.
    pub enters: Vec<Argument>,
}

type Test = fn(&str) -> bool;

enum Operands {
    Paths,
    /// A second one would be written to.
    OnePath,
    /// A pattern unless an option gives it, then paths. If it is a script, it must pass the test.
    Pattern(Option<Test>),
    /// No paths, and each must pass the test.
    Text(Test),
}

const GREP: &str = "-#EFGPiyvwxcLloqsbHhnTZzaIrU -e= -f< -m= -A= -B= -C= --extended-regexp \
    --fixed-strings --perl-regexp --ignore-case --invert-match --word-regexp --line-regexp --count \
    --color --colour --files-with-matches --files-without-match --only-matching --quiet --silent \
    --no-messages --with-filename --no-filename --line-number --null --text --recursive \
    --line-buffered --regexp= --file< --max-count= --after-context= --before-context= --context= \
    --include= --exclude= --exclude-dir= --binary-files=";
const RIPGREP: &str = "-FPiSsvwxcloqHInNaUu0.p -e= -f< -g= -t= -T= -m= -A= -B= -C= -M= -d= -r= -j= \
    --fixed-strings --pcre2 --ignore-case --smart-case --case-sensitive --invert-match --count \
    --word-regexp --count-matches --files --files-with-matches --files-without-match --quiet \
    --only-matching --with-filename --no-filename --line-number --no-line-number --column --text \
    --heading --no-heading --multiline --hidden --no-ignore --no-messages --null --json --stats \
    --vimgrep --trim --type-list --regexp= --file< --glob= --iglob= --type= --type-not= --color= \
    --max-count= --after-context= --before-context= --context= --max-columns= --max-depth= \
    --replace= --sort=";
const SORT: &str = "-bdfgiMhnRrVcCmsuz -k= -t= --numeric-sort --human-numeric-sort --version-sort \
    --reverse --unique --stable --ignore-case --check --key= --field-separator=";
const DIFF: &str = "-abBcdiNpqrstTuwyZ -U= -C= -W= -x= -I= --brief --recursive --unified --color \
    --new-file --side-by-side --ignore-case --ignore-all-space --ignore-space-change \
    --ignore-blank-lines --strip-trailing-cr --suppress-common-lines --exclude=";
const JQ: &str = "-cnrjasSCMeR --compact-output --null-input --raw-output --raw-input --slurp \
    --sort-keys --exit-status --tab --indent=";

fn table(name: &str) -> Option<(&'static str, Operands)> {
    use Operands::{OnePath, Paths, Pattern, Text};
    Some(match name {
        "head" | "tail" => {
            ("-#qvzfF -n= -c= -s= --quiet --follow --retry --lines= --bytes= --pid=", Paths)
        }
        "wc" => ("-cmlLw --bytes --chars --lines --words --max-line-length", Paths),
        "cut" => (
            "-nsz -b= -c= -d= -f= --complement --delimiter= --fields= --characters= --output-delimiter=",
            Paths,
        ),
        "paste" => ("-sz -d= --serial --delimiters=", Paths),
        "column" => ("-tx -s= -o= -c=", Paths),
        "stat" => ("-Lft -c= --format= --printf=", Paths),
        "du" => (
            "-abchkmsSx0 -d= -B= -t= --all --summarize --human-readable --total --apparent-size --max-depth= --exclude=",
            Paths,
        ),
        "df" => ("-ahHiklPT -t= -x= --human-readable --total --output", Paths),
        "file" => ("-bhikL --brief --mime --mime-type --mime-encoding", Paths),
        // It takes values from the next word even in a bundle: `-Lo 2 file`. So `-L` is a switch here.
        "tree" => ("-adfFiphsugDCnrtJL  --dirsfirst --noreport --prune --du --gitignore", Paths),
        "md5sum" | "sha1sum" | "sha256sum" | "sha512sum" | "b2sum" | "cksum" => {
            ("-btz --tag", Paths)
        }
        "base64" => ("-d -w= --decode --wrap=", Paths),
        "sort" => (SORT, Paths),
        "diff" => (DIFF, Paths),
        "uniq" => ("-cdDiuz -f= -s= -w= --count --repeated --unique --ignore-case", OnePath),
        "xxd" => ("-l= -s= -c= -g=", OnePath),
        "grep" | "egrep" | "fgrep" => (GREP, Pattern(None)),
        "rg" => (RIPGREP, Pattern(None)),
        "sed" => (
            "-nErsuz -e= --quiet --silent --regexp-extended --expression=",
            Pattern(Some(only_prints)),
        ),
        "jq" => (JQ, Pattern(Some(loads_no_module))),
        "date" => (
            "-uR -d= -r< --utc --iso-8601 --rfc-email --rfc-3339= --date=",
            Text(|it| it.starts_with('+')),
        ),
        "hostname" => ("-sfdiI --short --fqdn", Text(|_| false)),
        "pgrep" => ("-acfilnovx -u= -P= -d=", Text(|_| true)),
        // The operand `e` would show other programs' environments.
        "ps" => (
            "-AefFHlw -o= -p=  -C= --forest --no-headers --sort= --pid= --ppid=",
            Text(|it| it.chars().all(|letter| "auxwf".contains(letter))),
        ),
        _ => return None,
    })
}

pub fn usage(name: &str, arguments: &[Argument]) -> Usage {
    let harmless = |paths| Usage { read_only: true, paths, enters: Vec::new() };
    match name {
        "echo" | "printf" | "true" | "false" | ":" | "pwd" | "sleep" | "seq" | "expr" | "tr"
        | "basename" | "dirname" | "whoami" | "id" | "groups" | "uname" | "nproc" | "uptime"
        | "free" | "tty" | "which" | "type" | "command" | "exit" | "return" | "break"
        | "continue" | "shift" | "wait" | "read" => harmless(Vec::new()),
        "set" if !arguments.is_empty() => harmless(Vec::new()),
        "cat" | "ls" | "tac" | "nl" | "rev" | "od" | "cmp" | "comm" | "fold" | "expand"
        | "readlink" | "realpath" => harmless(likely_paths(arguments)),
        "cd" => {
            let paths = likely_paths(arguments);
            let plain = matches!(arguments, [only] if !only.may_be_option());
            Usage { read_only: plain, paths, enters: Vec::new() }
        }
        "test" | "[" => harmless(tested_files(arguments)),
        "git" => git::usage(arguments),
        "find" => {
            let search = Search::of(arguments);
            let paths = search.starts.iter().chain(search.paths).cloned().collect();
            Usage { read_only: search.read_only, paths, enters: Vec::new() }
        }
        _ => match table(name) {
            Some((table, operands)) => by_table(table, &operands, arguments),
            None => Usage { paths: likely_paths(arguments), ..Usage::default() },
        },
    }
}

fn by_table(table: &str, kind: &Operands, arguments: &[Argument]) -> Usage {
    let options = Options::anywhere(table, arguments);
    let mut read_only = options.stranger.is_none();
    let mut operands = options.operands.as_slice();

    match kind {
        Operands::Paths => {}
        Operands::OnePath => {
            // Some of these stop reading options at the first operand.
            let last = |only: &Argument| arguments.last().is_some_and(|it| std::ptr::eq(it, only));
            read_only &= match operands {
                [] => true,
                [only] => only.spread == Spread::One && last(only),
                _ => false,
            };
        }
        Operands::Pattern(test) => {
            let given = options.given.iter().filter(|it| listed("e regexp expression", it.name));
            let mut patterns: Vec<&Argument> = given.filter_map(|it| it.value.as_ref()).collect();
            if patterns.is_empty()
                && !options.has(&["f", "file", "files"])
                && let [first, rest @ ..] = operands
            {
                patterns.push(first);
                // Beside an option that is not known, a lone operand may be a file after all.
                if first.spread == Spread::One && (read_only || !rest.is_empty()) {
                    operands = rest;
                }
            }
            read_only &=
                test.is_none_or(|test| patterns.iter().all(|it| it.known().is_some_and(test)));
        }
        Operands::Text(test) => {
            read_only &= operands.iter().all(|it| it.known().is_some_and(test));
            operands = &[];
        }
    }
    let files = operands.iter().copied().filter(|it| !it.is("-"));
    Usage { read_only, paths: files.chain(options.paths()).cloned().collect(), enters: Vec::new() }
}

fn loads_no_module(filter: &str) -> bool {
    !["import", "include", "modulemeta"].iter().any(|keyword| filter.contains(keyword))
}

/// Whether a `sed` script is one of a few forms that neither write, read nor run anything.
fn only_prints(script: &str) -> bool {
    let is_address = |text: &str| {
        text.split(',')
            .all(|it| it == "$" || it.is_empty() || is_number(it.trim_start_matches('+')))
    };
    let on_lines =
        |command: &str| command.trim().strip_suffix(['p', 'd', 'q', '=']).is_some_and(is_address);
    // A slash in brackets or after a backslash leaves too few delimiters, which `sed` rejects.
    let pieces: Vec<&str> = script.split('/').collect();
    !script.contains('\n')
        && match pieces.as_slice() {
            [_] => script.split(';').all(on_lines),
            ["", _, "p" | "d"] => true,
            ["", from, ",", to, "p" | "d"] => {
                !from.contains(['[', '\\']) && !to.contains(['[', '\\'])
            }
            ["s", _, _, flags] => flags.chars().all(|flag| "gIp123456789".contains(flag)),
            _ => false,
        }
}

fn tested_files(arguments: &[Argument]) -> Vec<Argument> {
    let file = |pair: &[Argument]| match pair {
        [test, file] if listed("-e -f -d -r -w -x -s -L -h -p -S -b -c", test.text()) => {
            Some(file.clone())
        }
        _ => None,
    };
    arguments.windows(2).filter_map(file).collect()
}

/// For a program whose options are not known: its operands, and the values inside its options.
pub fn likely_paths(arguments: &[Argument]) -> Vec<Argument> {
    let mut paths = Vec::new();
    let mut options_ended = false;
    for argument in arguments {
        let shape = argument.shape();
        let is_option = !options_ended && shape.starts_with('-');
        options_ended |= argument.is("--");
        if !is_option && !argument.is("") {
            paths.push(argument.clone());
        }
        let inner = match shape.split_once('=') {
            Some((_, value)) if is_option || assignment(shape).is_some() => Some(value),
            // `-f/etc/x` and `-rf../x`.
            _ if is_option => {
                Some(shape.trim_start_matches(|it: char| it == '-' || it.is_ascii_alphanumeric()))
                    .filter(|it| it.starts_with(['/', '.']))
            }
            _ => Some(shape).filter(|it| it.starts_with('@') || it.starts_with("file://")),
        };
        // As `curl` names files, and as `docker` mounts them.
        let inner = inner.map(|it| it.trim_start_matches('@').trim_start_matches("file://"));
        let mounted = inner
            .unwrap_or(shape)
            .split_once(":/")
            .map(|(host, _)| host)
            .filter(|it| it.starts_with('/'));
        for text in inner.into_iter().chain(mounted).filter(|it| !it.is_empty()) {
            paths.push(match argument.known() {
                Some(_) => Argument::literal(text),
                None => Argument::shaped(argument.text(), vec![text.to_owned()], argument.spread),
            });
        }
        if is_option && argument.spread == Spread::Anything {
            paths.push(Argument::opaque(argument.text(), Spread::Anything));
        }
    }
    paths
}
