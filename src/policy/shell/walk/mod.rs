//! Follows a parsed line through every branch, keeping what is known of the shell's state.

mod builtins;
mod expansion;
mod find;
mod flow;
mod redirections;
mod run;
mod variables;
mod wrappers;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::argument::Argument;
use super::paths::Place;
use super::programs::Protected;
use super::syntax::{self, TOO_DEEP};
use super::{Analysis, Forbidden, Surroundings};
use crate::domain::limits::{SHELL_NESTING, SHELL_REASONS, SHELL_WORK};

/// The work that a word or a command costs besides its text.
const OVERHEAD: usize = 32;
/// Even a short line may need a few long paths.
const SHORTEST_BUDGETED: usize = 512;
const LONGEST_QUOTATION: usize = 40;

pub struct Walk {
    protected: Protected,
    found: Analysis,
    scope: Scope,
    /// All that the line may have assigned so far, in any branch or subshell.
    variables: BTreeMap<String, variables::Value>,
    functions: BTreeSet<String>,
    /// Counts the changes of state that could give code already walked another meaning.
    changes: usize,
    /// Counts those of them that made less known of a variable.
    widenings: usize,
    /// `changes` when the first function or trap was walked.
    deferred_at: Option<usize>,
    /// The line writes to `/dev/stdout` or `/dev/stderr`, which opens that file anew.
    reopens_output: bool,
    /// The line may have put an input file in their place.
    swaps_output: bool,
    depth: usize,
    work_left: usize,
}

/// The state that a subshell inherits and cannot hand back.
#[derive(Clone)]
struct Scope {
    place: Place,
    /// Where the shell is if an error makes it skip the rest of this line.
    abandoned: Option<Place>,
    /// Counts changes of directory.
    moves: usize,
    /// An earlier command changed the environment.
    altered: bool,
    /// An enclosing command sets a variable, or is a wrapper that is not bare.
    prefixed: bool,
    /// An earlier `exec` sent output to a file.
    diverted: bool,
    /// An enclosing command sends output to a file.
    redirected: bool,
    /// Input comes from a pipe, a file or a here-document.
    fed: bool,
    /// The shell may not be bash.
    plain_sh: bool,
    /// The function whose body this is, and whether it has forked since it began.
    function: Option<(Rc<str>, bool)>,
}

impl Walk {
    pub fn new(at: &Surroundings) -> Self {
        Self {
            protected: Protected::new(at),
            found: Analysis::default(),
            scope: Scope {
                place: Place::at(&at.directory.to_string_lossy()),
                abandoned: None,
                moves: 0,
                altered: false,
                prefixed: false,
                diverted: false,
                redirected: false,
                fed: false,
                plain_sh: false,
                function: None,
            },
            variables: BTreeMap::new(),
            functions: BTreeSet::new(),
            changes: 0,
            widenings: 0,
            deferred_at: None,
            reopens_output: false,
            swaps_output: false,
            depth: 0,
            work_left: 0,
        }
    }

    pub fn line(mut self, line: &str) -> Analysis {
        let budget = SHELL_WORK.saturating_mul(line.len().max(SHORTEST_BUDGETED));
        self.work_left = budget;
        // Bash marks quoting with the last two, and has confused them with input.
        if line.contains(['\0', '\x01', '\x7f']) {
            self.doubt("it holds a control character");
        }
        self.script(line);
        if self.work_left == 0 {
            self.doubt("it is too involved to follow");
            // Otherwise padding would hide what comes after it from the denials.
            self.work_left = budget;
            self.scope.place = Place::LOST;
            self.guess(line);
        }
        if self.deferred_at.is_some_and(|changes| changes < self.changes) {
            self.doubt("a function or a trap may run after the directory or a variable changed");
        }
        if self.reopens_output && self.swaps_output {
            self.doubt("`/dev/stdout` or `/dev/stderr` may stand for another file");
        }
        for paths in [&mut self.found.writes, &mut self.found.reads] {
            let mut seen = BTreeSet::new();
            paths.retain(|path| seen.insert(path.clone()));
        }
        self.found.forbidden.sort();
        self.found.forbidden.dedup();
        self.found
    }

    /// Walks text that the current shell would parse and run.
    fn script(&mut self, source: &str) {
        if !self.spend(source.len()) {
            return;
        }
        let script = syntax::script(source, self.depth);
        self.check_dialect(script.needs_bash);
        let outer = self.scope.abandoned.take();
        for line in &script.lines {
            self.list(line);
            let abandoned = self.scope.abandoned.take();
            self.either_way(abandoned);
        }
        self.scope.abandoned = outer;
        if let Some((refusal, rest)) = script.refused {
            self.doubt(refusal);
            self.guess(rest);
        }
    }

    /// After `$((1/0))` and a few other errors bash goes on with the next line, past any `cd`.
    fn may_abandon_line(&mut self) {
        let here = self.scope.place.clone();
        self.scope.abandoned.get_or_insert_with(|| here.clone()).join(here);
    }

    fn check_dialect(&mut self, needs_bash: bool) {
        if needs_bash && self.scope.plain_sh {
            self.doubt("it gives bash's syntax to another shell");
        }
    }

    fn guess(&mut self, text: &str) {
        for words in syntax::rough_commands(text) {
            let argument = |word: String| self.guess_argument(word);
            let arguments: Vec<Argument> = words.into_iter().map(argument).collect();
            self.run(&arguments);
        }
    }

    fn doubt(&mut self, reason: &str) {
        let reasons = &mut self.found.unknown;
        if reasons.len() < SHELL_REASONS && !reasons.iter().any(|it| it == reason) {
            reasons.push(reason.to_owned());
        }
    }

    /// The `{}` of `reason` stands for the quoted source.
    fn doubt_about(&mut self, reason: &str, source: &str) {
        let mut characters = source.chars();
        let start: String = characters.by_ref().take(LONGEST_QUOTATION).collect();
        let cut = if characters.next().is_some() { "…" } else { "" };
        self.doubt(&reason.replace("{}", &format!("`{start}{cut}`")));
    }

    fn forbid(&mut self, rule: &'static str) {
        self.found.forbidden.push(Forbidden { rule, path: None });
    }

    /// Whether the work may be done. Loops and scripts within scripts walk text more than once.
    fn spend(&mut self, bytes: usize) -> bool {
        self.work_left = self.work_left.saturating_sub(bytes + OVERHEAD);
        self.work_left > 0
    }

    fn nested<T: Default>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        if self.depth >= SHELL_NESTING {
            self.doubt(TOO_DEEP);
            return T::default();
        }
        self.depth += 1;
        let result = walk(self);
        self.depth -= 1;
        result
    }

    fn subshell(&mut self, walk: impl FnOnce(&mut Self)) {
        let outer = self.scope.clone();
        walk(self);
        self.scope = outer;
    }

    /// Walks a function or a trap where it is defined. That holds while the state stays as it is.
    fn deferred(&mut self, walk: impl FnOnce(&mut Self)) {
        self.deferred_at.get_or_insert(self.changes);
        let outer = std::mem::replace(&mut self.scope.redirected, true);
        let was_fed = std::mem::replace(&mut self.scope.fed, true);
        walk(self);
        (self.scope.redirected, self.scope.fed) = (outer, was_fed);
    }
}
