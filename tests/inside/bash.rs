//! The shell analysis: against a table of commands, and against bash itself.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::domain::limits::{SHELL_COMMAND, SHELL_NESTING};
use crate::policy::shell::{Analysis, Grantable, Program, Surroundings, Word, analyse};

const WORKSPACE: &str = "/srv/layby/workspace";

fn analysed(line: &str) -> Analysis {
    let closed = ["/srv/layby/token".into(), "/srv/layby/store".into()];
    let (user_home, layby_home) = (Path::new("/home/ada"), Path::new("/srv/layby"));
    let directory = Path::new(WORKSPACE);
    analyse(line, &Surroundings { directory, user_home, layby_home, closed: &closed })
}

fn table() -> Vec<(String, &'static str)> {
    let cases = include_str!("../data/commands.txt").lines().skip_while(|line| !line.is_empty());
    cases
        .filter_map(|case| case.split_once("  ⟹"))
        .map(|(line, expected)| (line.replace('⏎', "\n"), expected.trim()))
        .collect()
}

fn short(path: &Path) -> String {
    let path = path.strip_prefix(WORKSPACE).unwrap_or(path).to_str().unwrap();
    if path.is_empty() { "." } else { path }.to_owned()
}

fn summary(analysis: &Analysis) -> Vec<String> {
    let programs = analysis.programs.iter().map(|program| {
        let marks = [(program.read_only, ":r"), (program.wrapper, ":w"), (!program.bare, ":n")];
        let marks: String = marks.iter().filter(|(on, _)| *on).map(|(_, mark)| *mark).collect();
        format!("{}{marks}", program.words[0].known().unwrap())
    });
    let writes = analysis.writes.iter().map(|path| format!(">{}", short(path)));
    let reads = analysis.reads.iter().map(|path| format!("<{}", short(path)));
    programs.chain(writes).chain(reads).collect()
}

/// Describes the line in the form of its expectation, and returns that if they differ.
fn check(line: &str, expected: &str) -> Option<String> {
    let analysis = analysed(line);
    let last = || analysis.programs.last().unwrap();
    let (kind, rest) = expected.split_once(' ').unwrap_or((expected, ""));
    let rules: BTreeSet<_> = analysis.forbidden.iter().map(|it| it.rule.to_owned()).collect();
    let listed = |name: &&str| analysis.programs.iter().any(|program| program.name() == *name);
    let (kind, details) = match kind {
        _ if !rules.is_empty() => ("deny", rules.into_iter().collect()),
        _ if !analysis.unknown.is_empty() => {
            ("?", rest.split(' ').filter(listed).map(str::to_owned).collect())
        }
        "in" => (
            kind,
            vec![match last().directories.as_slice() {
                [only] => short(only),
                _ => "-".into(),
            }],
        ),
        "paths" => (kind, last().paths.iter().map(|path| short(path)).collect()),
        "words" => {
            let shown = |word: &Word| match word {
                Word::Known(value) => value.clone(),
                Word::Unknown(source) => format!("‹{source}›"),
            };
            (kind, vec![last().words.iter().map(shown).collect::<Vec<_>>().join("|")])
        }
        "grant" => match last().grantable() {
            Some(Grantable::Leading(words)) => (kind, [words, vec!["…".into()]].concat()),
            Some(Grantable::Exact(words)) => (kind, words),
            None => (kind, vec!["-".into()]),
        },
        _ => ("", summary(&analysis)),
    };
    let found = format!("{kind} {}", details.join(" "));
    let found = found.trim();
    (found != expected).then(|| format!("{line:?}: {found}, not {expected} {:?}", analysis.unknown))
}

#[test]
fn every_command_of_the_table_is_analysed_as_it_says() {
    let table = table();
    assert!(table.len() >= 300);
    let wrong: Vec<_> = table.iter().filter_map(|(line, expected)| check(line, expected)).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_denial_names_the_secret_and_a_doubt_names_its_cause() {
    let forbidden = analysed("cat ~/.kube/config ~/.kube/../.kube/config").forbidden;
    let paths: Vec<_> = forbidden.into_iter().map(|it| it.path.unwrap()).collect();
    assert_eq!(paths, [Path::new("/home/ada/.kube/config")]);
    assert_eq!(analysed("$cmd").unknown, ["the program is named by `$cmd`"]);
}

#[test]
fn nesting_of_any_depth_fits_a_small_stack_and_hides_no_denial() {
    let nestings = [
        ("( ", " )"),
        ("{ ", "; }"),
        ("echo $(", ")"),
        ("echo \"${x:-$(", ")}\""),
        ("cat <(", ")"),
        ("a=($(", "))"),
        ("echo $(($(", ")))"),
        ("if a; then ", "; fi"),
        ("case a in a) ", "\nesac"),
        ("while cd a; do ", "; done"),
        ("f() ", ""),
        ("coproc ", ""),
        ("eval ", ""),
        ("env ", ""),
        ("$x ", ""),
        ("find -exec ", ""),
    ];
    let check = move || {
        for (open, close) in nestings {
            for depth in (1..=SHELL_NESTING + 1).chain([1_000]) {
                let line = format!("{}ls{}\nsudo id", open.repeat(depth), close.repeat(depth));
                let analysis = analysed(&line);
                assert!(depth <= SHELL_NESTING || !analysis.unknown.is_empty(), "{open}");
                assert!(!analysis.forbidden.is_empty(), "{depth} of {open}");
            }
        }
    };
    std::thread::Builder::new().stack_size(1 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn the_longest_ordinary_line_is_known() {
    let piece = "git status && cat a b c; echo \"$(date)\" >> log\n";
    assert_eq!(analysed(&piece.repeat(SHELL_COMMAND / piece.len())).unknown, [""; 0]);
}

/// The only real programs on the `PATH` of a trial. Without one, its lines just run less.
const REAL: &str = "bash sh dash env xargs timeout nice nohup stdbuf setsid flock find ionice \
    taskset chrt time";
/// With these a line could reach other real programs or processes, or have `find` change files.
const UNSAFE_TO_TRY: [&str; 8] =
    ["PATH", "env -i", "command -p", "kill", "-delete", "-fprint", "/dev/tcp", "/dev/udp"];
const STAND_IN: &str = r#"#!/bin/sh
record=$(pwd -P; printf '\037%s' "${0##*/}" "$@"; printf '\036')
printf %s "$record" >> "$TRIAL_LOG"
"#;

/// A temporary folder with a `PATH` of stand-ins that only log how they were called.
struct Bench {
    folder: tempfile::TempDir,
    trials: usize,
}

/// What bash did with a line.
struct Trial {
    analysis: Analysis,
    /// Each call's directory and words.
    calls: Vec<(PathBuf, Vec<String>)>,
    created: Vec<PathBuf>,
}

fn real(name: &str) -> Option<PathBuf> {
    ["/usr/bin", "/bin"].iter().map(|it| Path::new(it).join(name)).find(|path| path.exists())
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

impl Bench {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (bin, text) = (folder.path().join("bin"), folder.path().join("text"));
        fs::create_dir(&bin).unwrap();
        // A script that this process wrote could be "busy" while another test's child holds it.
        fs::write(&text, STAND_IN).unwrap();
        let script = folder.path().join("stand-in");
        assert!(Command::new("cp").args([&text, &script]).status().unwrap().success());
        fs::set_permissions(script, fs::Permissions::from_mode(0o755)).unwrap();
        for name in REAL.split(' ') {
            real(name).inspect(|path| symlink(path, bin.join(name)).unwrap());
        }
        Self { folder, trials: 0 }
    }

    /// Nothing if the analysis promises nothing about the line, or it is not safe to run.
    fn run(&mut self, line: &str) -> Option<Trial> {
        self.trials += 1;
        let top = self.folder.path().canonicalize().unwrap();
        let root = top.join(self.trials.to_string());
        let (user_home, layby_home) = (&root.join("home/ada"), &root.join("srv/a/b/layby"));
        let directory = &layby_home.join("workspace");
        let analysis =
            analyse(line, &Surroundings { directory, user_home, layby_home, closed: &[] });
        let outside = |path: &PathBuf| !path.starts_with(&root);
        let leaves = |program: &Program| {
            program.words[0].known() != Some(program.name())
                || matches!(program.name(), "find" | "cd") && program.paths.iter().any(outside)
        };
        if !analysis.unknown.is_empty()
            || !analysis.forbidden.is_empty()
            || analysis.writes.iter().chain(&analysis.reads).any(outside)
            || analysis.programs.iter().any(leaves)
            || UNSAFE_TO_TRY.iter().any(|text| line.contains(text))
        {
            return None;
        }

        // Any word of the line may turn out to be a program.
        let words = line.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
        for name in words.chain(analysis.programs.iter().map(Program::name)) {
            symlink(top.join("stand-in"), top.join("bin").join(name)).ok();
        }
        for folder in [user_home, &directory.join("sub/sub"), &directory.join("src")] {
            fs::create_dir_all(folder).unwrap();
        }
        let given = ["in", "a.rs", "src/b.rs"].map(|name| directory.join(name));
        given.iter().for_each(|file| fs::write(file, "one\n").unwrap());
        let log = top.join(format!("{}.log", self.trials));
        // The output ends when the last background job has.
        Command::new(real("timeout").unwrap())
            .args(["-s", "KILL", "10", "bash", "-c", "--", &line.replace("bash -lc", "bash -c")])
            .env_clear()
            .envs([("PATH", &top.join("bin")), ("HOME", user_home), ("TRIAL_LOG", &log)])
            .current_dir(directory)
            .stdin(Stdio::null())
            .output()
            .unwrap();

        let log = String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).into_owned();
        let calls = log.split_terminator('\x1e').filter_map(|record| {
            let (directory, words) = record.split_once("\n\x1f")?;
            Some((directory.into(), words.split('\x1f').map(str::to_owned).collect()))
        });
        let created = files(&root).into_iter().filter(|file| !given.contains(file)).collect();
        Some(Trial { analysis, calls: calls.collect(), created })
    }
}

fn fits(words: &[Word], call: &[String]) -> bool {
    match words {
        [] => call.is_empty(),
        [Word::Known(word), rest @ ..] => call.first() == Some(word) && fits(rest, &call[1..]),
        [Word::Unknown(_), rest @ ..] => (0..=call.len()).any(|used| fits(rest, &call[used..])),
    }
}

impl Trial {
    /// What bash did that the analysis did not list.
    fn surprises(&self) -> Vec<String> {
        let foreseen = |(directory, words): &&(PathBuf, Vec<String>)| {
            self.analysis.programs.iter().any(|program| {
                // `git -C` changes directory by itself, which its stand-in does not.
                let moves = program.words.contains(&Word::Known("-C".into()));
                fits(&program.words, words)
                    && (moves
                        || program.directories.is_empty()
                        || program.directories.iter().any(|it| it == directory))
            })
        };
        let calls = self.calls.iter().filter(|call| !foreseen(call));
        let files = self.created.iter().filter(|file| !self.analysis.writes.contains(file));
        let calls = calls.map(|call| format!("ran {call:?}"));
        calls.chain(files.map(|file| format!("wrote {file:?}"))).collect()
    }
}

/// Returns how many calls bash made.
fn compare_with_bash(lines: impl Iterator<Item = String>) -> usize {
    let mut bench = Bench::new();
    let (mut calls, mut surprises) = (0, Vec::new());
    for line in lines {
        if let Some(trial) = bench.run(&line) {
            calls += trial.calls.len();
            surprises.extend(trial.surprises().iter().map(|it| format!("{line:?} {it}")));
        }
    }
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
    calls
}

#[test]
fn bash_does_nothing_unlisted_with_the_table() {
    let safe = table().into_iter().filter(|(_, expected)| !expected.starts_with("deny"));
    assert!(compare_with_bash(safe.map(|(line, _)| line)) > 200);
}

/// `§` takes a command, and `¶` a command in single quotes.
const FRAMES: &[&str] = &[
    "§; §",
    "§ && §",
    "§ || §",
    "§ | §",
    "§ & §",
    "§\n§",
    "( § )",
    "{ §; }",
    "! §",
    "time §",
    "§ # §",
    "if §; then §; else §; fi",
    "for v in 1 2; do §; done",
    "until §; p; do §; done",
    "case a in b) §;; a) §;& c) §;; esac",
    "f() { §; }; f",
    "p $( § )",
    "p \"$( § )\"",
    "p `§`",
    "p <( § )",
    "p ${u:-$( § )}",
    "p \"${u:-\"$( § )\"}\"",
    "p ${HOME#$( § )}",
    "v=$( § )",
    "a=(1 $( § ))",
    "[[ $( § ) == a ]]",
    "[[ a =~ (b|$( § )) ]]",
    "p <<< $( § )",
    "{ p <<E\n$( § )\nE\n}",
    "{ p <<'E'\n§\nE\n}",
    "{ p <<-E; §\n\tE\n}",
    "p ¶",
    "eval ¶",
    "sh -c ¶",
    "bash -c ¶",
    "trap ¶ EXIT",
    "env A=1 sh -c ¶",
    "timeout 9 nice bash -c ¶",
    "flock lock -c ¶",
    "xargs sh -c ¶ < in",
    "find in -exec sh -c ¶ \\;",
    "env -C sub sh -c ¶",
    "command eval ¶",
    "cd sub && §",
    ": $((1/0)); cd sub || exit\n§",
    "cd sub; §",
    "cd none || §",
    "cd sub || exit; §",
    "{ §; } > o1",
    "exec 3> o2; §",
];
const LEAVES: &[&str] = &[
    "p",
    "q a 'b c'",
    "\\r \"d\\\"\" e\\ f",
    "'s' ~ $PWD",
    "t > o3",
    "u 2>> o4 x",
    "false",
    "cd sub",
    "w $'\\x41\\'' *.rs",
    "env y {a,b}",
    "i=1; z $((i + 1)) ${i:0}",
    "xargs -I % q % < in",
];
const NOISE: &[&str] = &[
    "'", "\"", "\\", "`", "$", "#", "(", ")", "{", "}", ";", "\n", "\\\n", " ", "&", "|", "<", ">",
    "$(", "${", "=", "[", "]", "-", "!", "~", "\t", "E", "2", " q ", "$'", ",",
];

fn composed(random: &mut fastrand::Rng, depth: usize) -> String {
    if depth == 0 {
        return random.choice(LEAVES).unwrap().to_string();
    }
    let frame = random.choice(FRAMES).unwrap();
    let fill = |character| {
        let inner = random.usize(..depth);
        match character {
            '§' => composed(random, inner),
            '¶' => format!("'{}'", composed(random, inner).replace('\'', r"'\''")),
            _ => character.to_string(),
        }
    };
    frame.chars().map(fill).collect()
}

/// `LAYBY_BASH_LINES` sets the number of lines for a longer run.
#[test]
fn bash_does_nothing_unlisted_with_generated_lines() {
    let count = std::env::var("LAYBY_BASH_LINES").map_or(600, |count| count.parse().unwrap());
    let lines = (0..count).map(|seed| {
        let random = &mut fastrand::Rng::with_seed(seed);
        let mut line = composed(random, 3);
        // Stray characters find the places where two parsers disagree.
        for _ in 0..random.usize(..4) {
            line.insert_str(random.usize(..=line.len()), random.choice(NOISE).unwrap());
        }
        line
    });
    assert!(compare_with_bash(lines) > count as usize / 3);
}

#[test]
fn the_comparison_with_bash_notices_a_wrong_analysis() {
    let mut trial = Bench::new().run("cd sub && p $(q a) > out").unwrap();
    assert_eq!(trial.surprises(), [""; 0]);
    let right = trial.analysis.clone();
    let faults: [fn(&mut Analysis); 4] = [
        |analysis| drop(analysis.programs.remove(1)),
        |analysis| analysis.programs[1].words[1] = Word::Known("b".into()),
        |analysis| analysis.programs[2].directories = vec!["/".into()],
        |analysis| analysis.writes.clear(),
    ];
    for fault in faults {
        trial.analysis = right.clone();
        fault(&mut trial.analysis);
        assert_eq!(trial.surprises().len(), 1);
    }
}
