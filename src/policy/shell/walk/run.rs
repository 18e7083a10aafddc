//! Simple commands: from words to a listed program.

use std::path::PathBuf;

use super::Walk;
use super::flow::Failure;
use super::wrappers::is_shell;
use crate::policy::shell::argument::{Argument, HOLE};
use crate::policy::shell::options::listed;
use crate::policy::shell::paths::{Place, without_folder};
use crate::policy::shell::programs::{self, Usage};
use crate::policy::shell::syntax::{Redirection, Text, assignment};
use crate::policy::shell::{Forbidden, Program};

/// Their arguments are read as assignments, without splitting.
pub const DECLARING: &str = "export declare typeset local readonly";
/// In a POSIX shell, an assignment in front of these stays in force.
const SPECIAL: &str = ": . break continue eval exec exit export readonly return set shift times \
    trap unset";

const MAY_KEEP_INPUT: &str = "exec eval command builtin";

/// The work of holding a path against every secret one.
const COMPARING_A_PATH: usize = 128;

impl Walk {
    pub(super) fn simple(
        &mut self,
        assignments: &[Text],
        words: &[Text],
        redirections: &[Redirection],
    ) -> Failure {
        let first = words.first().map_or("", |word| word.source);
        let declares = listed(DECLARING, first);
        let expand = |word: &Text| match declares && assignment(word.source).is_some() {
            true => self.unsplit(word),
            false => self.expand(word),
        };
        let arguments: Vec<Argument> = words.iter().map(expand).collect();
        let outer = (self.scope.prefixed, self.scope.redirected, self.scope.fed);
        let name = arguments.first().and_then(Argument::known);
        for text in assignments {
            let (variable, value) = self.assigned(text);
            match name {
                // This only tells `read` how to split, and no program sees it.
                Some("read") if variable == "IFS" => {}
                Some(name) if !listed(SPECIAL, name) => {
                    self.remember(variable, value);
                    self.scope.prefixed = true;
                }
                _ => {
                    self.assign(variable, value);
                    self.scope.prefixed |= !words.is_empty();
                }
            }
        }
        self.scope.redirected |= self.redirections(redirections);
        // If a redirection fails, the command does not run.
        let skipped = (!redirections.is_empty()).then(|| self.scope.place.clone());
        let mut failure = self.run(&arguments);
        if let Some(mut place) = skipped.filter(|place| *place != self.scope.place) {
            place.join(failure.unwrap_or_else(|| self.scope.place.clone()));
            failure = Some(place);
        }
        if name.is_some_and(|name| is_shell(without_folder(name))) && arguments.len() == 1 {
            self.fed_scripts(redirections);
        }
        // `exec` keeps its redirections for the rest of the line, and others can run one.
        let stays_fed = self.scope.fed && name.is_some_and(|name| listed(MAY_KEEP_INPUT, name));
        (self.scope.prefixed, self.scope.redirected, self.scope.fed) = outer;
        self.scope.fed |= stays_fed;
        failure
    }

    /// A shell that reads its input is unknown, but what a here-document gives it can be denied.
    fn fed_scripts(&mut self, redirections: &[Redirection]) {
        for redirection in redirections {
            let script = match redirection {
                Redirection::HereDocument { body, .. } => body.get().map(String::as_str),
                Redirection::HereString(text) => Some(text.source.trim_matches(['\'', '"'])),
                _ => None,
            };
            if let Some(script) = script {
                self.subshell(|walk| walk.script(script));
            }
        }
    }

    pub(super) fn run(&mut self, command: &[Argument]) -> Failure {
        let (first, arguments) = command.split_first()?;
        let size = command.iter().map(|argument| argument.text().len() + 8).sum::<usize>();
        let directories = self.scope.place.candidates.iter().map(|it| it.len()).sum::<usize>();
        if !self.spend(size + directories) {
            return None;
        }
        let Some(written) = first.known() else {
            self.doubt_about("the program is named by {}", first.text());
            // The word may well vanish, as `$DEBUG` does in `$DEBUG rm -r /`.
            self.nested(|walk| drop(walk.run(arguments)));
            arguments.iter().for_each(|argument| drop(self.locate(argument)));
            return None;
        };
        let name = without_folder(written);
        let shadowed = self.functions.contains(written);
        if shadowed {
            self.call(written);
        }
        let scope = &self.scope;
        let bare = name == written && !shadowed && !scope.altered && !scope.prefixed;
        let index = self.found.programs.len();
        self.found.programs.push(Program {
            words: command.iter().map(|argument| argument.word.clone()).collect(),
            bare,
            wrapper: false,
            directories: scope.place.directories(),
            is_fed: scope.fed,
            has_open_paths: false,
            read_only: false,
            paths: Vec::new(),
        });
        if let Some(rule) = programs::forbidden_use(name, arguments) {
            self.forbid(rule);
        }

        let prefixed = self.scope.prefixed;
        self.scope.prefixed |= !bare;
        let passed_on = self.pass_on(written, arguments);
        self.scope.prefixed = prefixed;
        if let Some(wrapper) = passed_on {
            if let Some(program) = self.found.programs.get_mut(index) {
                program.wrapper = wrapper && bare;
            }
            return None;
        }
        self.describe(index, name, arguments);
        if name == "find" {
            self.scope.prefixed |= !bare;
            self.find(arguments);
            self.scope.prefixed = prefixed;
        }
        self.builtin(written, arguments)
    }

    fn call(&mut self, function: &str) {
        if self.scope.prefixed {
            self.changes += 1;
        }
        if matches!(&self.scope.function, Some((own, true)) if **own == *function) {
            self.forbid("fork_bomb");
        }
    }

    /// Fills in what a program's arguments say about it.
    fn describe(&mut self, index: usize, name: &str, arguments: &[Argument]) {
        let Usage { mut read_only, paths: named, enters } = programs::usage(name, arguments);
        let (mut paths, mut is_open) = (Vec::new(), false);
        let only_filters = read_only || name == "tee";
        let outer = (!enters.is_empty()).then(|| self.scope.place.clone());
        for directory in &enters {
            let (located, complete) = self.locate(directory);
            paths.extend(located);
            read_only &= complete;
            self.scope.place = self.place_of(directory);
        }
        for argument in &named {
            let (located, complete) = self.locate(argument);
            is_open |= !complete || argument.known().is_none();
            paths.extend(located);
            read_only &= complete;
        }
        for (target, rule) in programs::targets(name, arguments) {
            let (located, _) = self.locate(&target);
            if located.iter().any(|path| self.protected.harms(rule, path, target.known().is_none()))
            {
                self.forbid(rule.name());
            }
        }
        if let Some(program) = self.found.programs.get_mut(index) {
            let to_file = self.scope.redirected || self.scope.diverted;
            program.read_only = read_only && program.bare && !to_file;
            program.is_fed &= !only_filters;
            program.has_open_paths = is_open;
            program.paths = paths.into_iter().map(PathBuf::from).collect();
            if outer.is_some() {
                program.directories = self.scope.place.directories();
            }
        }
        if let Some(outer) = outer {
            self.scope.place = outer;
        }
    }

    pub(super) fn place_of(&self, directory: &Argument) -> Place {
        let mut place = Place::LOST;
        match directory.known() {
            Some(directory) => place = self.scope.place.enter(directory),
            None => (directory.shapes().filter(|shape| !shape.contains(HOLE)))
                .for_each(|shape| place.join(self.scope.place.enter(shape))),
        }
        place
    }

    /// The paths that an argument may name, and whether those are all. Denies the secret ones.
    pub(super) fn locate(&mut self, argument: &Argument) -> (Vec<String>, bool) {
        let (mut paths, mut complete) = (Vec::new(), argument.is_bounded());
        // After `cd /e*` the glob is in the directory.
        let is_glob = argument.known().is_none() || self.scope.place.lost;
        for shape in argument.shapes().filter(|shape| !shape.starts_with(HOLE)) {
            complete &= self.scope.place.locates(shape);
            if self.work_left == 0 {
                return (paths, false);
            }
            for path in self.scope.place.resolve(shape).collect::<Vec<_>>() {
                self.spend(path.len() + COMPARING_A_PATH);
                if self.protected.is_secret(&path, is_glob) {
                    let path = Some(path.replace(HOLE, "*").into());
                    self.found.forbidden.push(Forbidden { rule: "reads_secrets", path });
                }
                paths.extend(Some(path).filter(|path| !path.contains(HOLE)));
            }
        }
        (paths, complete)
    }
}
