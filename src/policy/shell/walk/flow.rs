//! Lists, branches and loops.
//!
//! After a command, `scope.place` is where the shell is if it succeeded. A function that returns
//! `Failure` adds where it is otherwise, so that `cd a && b` is certain and `cd a; b` is not.

use std::mem::replace;

use super::Walk;
use super::variables::Value;
use crate::policy::shell::paths::Place;
use crate::policy::shell::syntax::{Chain, Command, Form, Pipeline, Text};

/// Where the shell is after a failure, if that differs from where it is after a success.
pub type Failure = Option<Place>;

impl Walk {
    pub(super) fn list(&mut self, list: &[Chain]) {
        self.nested(|walk| {
            for chain in list {
                if chain.background {
                    walk.fork(|walk| walk.chain(chain));
                } else {
                    walk.chain(chain);
                }
            }
        });
    }

    fn fork(&mut self, walk: impl FnOnce(&mut Self)) {
        self.subshell(|inner| {
            if let Some((_, forked)) = &mut inner.scope.function {
                *forked = true;
            }
            walk(inner);
        });
    }

    fn chain(&mut self, chain: &Chain) {
        let mut failure: Failure = None;
        for (index, pipeline) in chain.pipelines.iter().enumerate() {
            if index == 0 {
                failure = self.pipeline(pipeline);
                continue;
            }
            let failed = failure.take().unwrap_or_else(|| self.scope.place.clone());
            if pipeline.on_failure {
                let succeeded = replace(&mut self.scope.place, failed);
                let failed_again = self.pipeline(pipeline);
                if self.exits(pipeline) {
                    self.scope.place = succeeded;
                } else {
                    failure = Some(failed_again.unwrap_or_else(|| self.scope.place.clone()));
                    self.scope.place.join(succeeded);
                }
            } else {
                let mut place = self.pipeline(pipeline).unwrap_or_else(|| self.scope.place.clone());
                place.join(failed);
                failure = Some(place);
            }
        }
        self.either_way(failure);
    }

    pub(super) fn either_way(&mut self, failure: Failure) {
        if let Some(place) = failure {
            self.scope.place.join(place);
        }
    }

    /// Whether nothing runs after it, as in `cd a || exit 1`.
    fn exits(&self, pipeline: &Pipeline) -> bool {
        let [Command { form, redirections }] = pipeline.commands.as_slice() else {
            return false;
        };
        let is_exit = |words: &[Text]| match words {
            [name] => name.source == "exit",
            [name, code] => name.source == "exit" && code.source.parse::<u8>().is_ok(),
            _ => false,
        };
        redirections.is_empty()
            && match form {
                Form::Simple { assignments, words } => assignments.is_empty() && is_exit(words),
                Form::Group(list) => list.last().is_some_and(|chain| {
                    !chain.background && chain.pipelines.first().is_some_and(|it| self.exits(it))
                }),
                _ => false,
            }
    }

    fn pipeline(&mut self, pipeline: &Pipeline) -> Failure {
        let [only] = pipeline.commands.as_slice() else {
            for (position, command) in pipeline.commands.iter().enumerate() {
                self.fork(|walk| {
                    walk.scope.fed |= position > 0;
                    walk.command(command);
                });
            }
            return None;
        };
        let failure = self.command(only)?;
        Some(if pipeline.negated { replace(&mut self.scope.place, failure) } else { failure })
    }

    fn command(&mut self, command: &Command) -> Failure {
        if !self.spend(0) {
            return None;
        }
        if let Form::Simple { assignments, words } = &command.form {
            return self.simple(assignments, words, &command.redirections);
        }
        let outer = self.scope.redirected;
        // If a redirection fails, the command does not run.
        let skipped = (!command.redirections.is_empty()).then(|| self.scope.place.clone());
        self.scope.redirected |= self.redirections(&command.redirections);
        self.compound(&command.form);
        self.scope.redirected = outer;
        self.either_way(skipped);
        None
    }

    fn compound(&mut self, form: &Form) {
        match form {
            Form::Simple { .. } => {}
            Form::Group(list) => self.list(list),
            Form::Subshell(list) => self.subshell(|walk| walk.list(list)),
            Form::Choice { words, lists } => self.choice(words, lists),
            Form::Loop { arithmetic, body } => self.repeatedly(|walk| {
                walk.arithmetic(arithmetic);
                walk.list(body);
            }),
            Form::Each { name, values, body } => {
                let value = self.loop_values(values);
                self.assign(name, value);
                self.repeatedly(|walk| walk.list(body));
            }
            Form::Test(words) => self.extended_test(words),
            Form::Arithmetic(parts) => self.arithmetic(parts),
            Form::Function { name, body } => self.function(name, body),
            Form::Coprocess(command) => {
                self.nested(|walk| walk.fork(|walk| drop(walk.command(command))));
            }
        }
    }

    fn choice(&mut self, words: &[Text], lists: &[Vec<Chain>]) {
        let changes = self.changes;
        words.iter().for_each(|word| drop(self.unsplit(word)));
        for list in lists {
            let skipped = self.scope.place.clone();
            self.list(list);
            self.scope.place.join(skipped);
        }
        // After `;;&`, a pattern is expanded when a branch has already run.
        if self.changes != changes {
            words.iter().skip(1).for_each(|pattern| drop(self.unsplit(pattern)));
        }
    }

    /// Walks a loop's body until that changes nothing, and keeps the programs of the last pass.
    fn repeatedly(&mut self, body: impl Fn(&mut Self)) {
        let state = |walk: &Self| {
            (walk.scope.altered, walk.scope.diverted, walk.functions.len(), walk.widenings)
        };
        let listed = self.found.programs.len();
        loop {
            let (before, moves, start) = (state(self), self.scope.moves, self.scope.place.clone());
            body(self);
            let moved = self.scope.moves != moves;
            let settled = state(self) == before && (!moved || start.lost);
            self.scope.place.join(start);
            self.scope.place.lost |= moved;
            if settled || self.work_left == 0 {
                return;
            }
            self.found.programs.truncate(listed);
        }
    }

    fn loop_values(&mut self, values: &[Text]) -> Value {
        let values = values.iter().map(|text| Value::of(text.source, &self.expand(text)));
        values.reduce(Value::or).unwrap_or(Value::Anything)
    }

    fn function(&mut self, name: &str, body: &Command) {
        if matches!(name, "cd" | "pushd" | "exit" | "builtin" | "command" | "eval") {
            self.doubt_about("a function takes the place of {}", name);
        }
        self.functions.insert(name.to_owned());
        let outer = self.scope.function.replace((name.into(), false));
        self.nested(|walk| {
            walk.deferred(|walk| {
                let uncalled = walk.scope.place.clone();
                walk.command(body);
                walk.scope.place.join(uncalled);
            });
        });
        self.scope.function = outer;
    }
}
