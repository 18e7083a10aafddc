//! Builtins that change the shell's state, or that evaluate an argument.

use std::mem::replace;

use super::Walk;
use super::flow::Failure;
use super::run::DECLARING;
use super::variables::Value;
use crate::policy::shell::argument::{Argument, HOLE, Spread, WILDCARDS};
use crate::policy::shell::options::{Options, listed};
use crate::policy::shell::paths::Place;
use crate::policy::shell::syntax::{assignment, is_name};

/// The values of `set -o` that leave the meaning of commands alone.
pub const HARMLESS_SETTINGS: &str = "errexit nounset pipefail xtrace verbose noclobber errtrace";
const UNKNOWN_OPTION: &str = "{} can change how the shell reads or runs commands";

impl Walk {
    pub(super) fn builtin(&mut self, name: &str, arguments: &[Argument]) -> Failure {
        match name {
            "cd" | "pushd" | "popd" | "chdir" => return self.change_directory(name, arguments),
            "source" | "." => {
                let script = arguments.first().map_or(name, Argument::text);
                self.doubt_about("it runs the script {}", script);
                self.alter();
            }
            "alias" | "hash" | "enable" | "shopt" | "fc" | "bind" | "complete" | "compgen"
            | "jobs"
                if !arguments.iter().all(|it| name == "jobs" && (it.is("-p") || it.is("-l"))) =>
            {
                self.doubt_about(UNKNOWN_OPTION, name);
                self.alter();
            }
            "exit" | "return" | "break" | "continue" | "shift"
                if !matches!(arguments, [] | [Argument { spread: Spread::One, .. }]) =>
            {
                self.may_abandon_line()
            }
            "set" => self.set(arguments),
            "read" => self.read_into("-rse -a= -d= -n= -N= -p= -t= -u=", arguments),
            "mapfile" | "readarray" => self.read_into("-t -d= -n= -s= -u=", arguments),
            "unset" => self.read_into("-fv", arguments),
            // Unless the first argument is one word and no `--`, the name may be any of them.
            "getopts" => match arguments {
                [letters, name, ..] if letters.known().is_some_and(|it| it != "--") => {
                    self.overwrite([name].into_iter());
                }
                _ => self.overwrite(arguments.iter()),
            },
            "wait" => {
                if let Some(option) = arguments.iter().find(|it| it.may_be_option() && !it.is("-n"))
                {
                    self.doubt_about(
                        "`wait` with {} may set a variable, or run code",
                        option.text(),
                    );
                }
            }
            "let" => {
                for argument in arguments {
                    if argument.known().and_then(|text| self.expression(text)).is_none() {
                        self.doubt_about("the arithmetic {} can run hidden code", argument.text());
                    }
                }
            }
            "printf" => self.printf(arguments),
            "test" | "[" => self.test(arguments),
            _ if listed(DECLARING, name) => self.declare(name, arguments),
            _ => {}
        }
        None
    }

    fn change_directory(&mut self, name: &str, arguments: &[Argument]) -> Failure {
        let (options, operands) = Options::leading("-L", arguments);
        let place = match operands {
            _ if options.stranger.is_some() || matches!(name, "popd" | "chdir") => Place::LOST,
            [] if name == "cd" && !self.variables.contains_key("HOME") => {
                Place::at(&self.protected.user_home)
            }
            [only] if !only.text().starts_with(['-', '+']) => self.place_of(only),
            _ => Place::LOST,
        };
        self.scope.moves += 1;
        self.changes += 1;
        Some(replace(&mut self.scope.place, place))
    }

    fn set(&mut self, arguments: &[Argument]) {
        let mut arguments = arguments.iter();
        while let Some(argument) = arguments.next() {
            let letters = argument.known().map(|text| text.strip_prefix(['-', '+']));
            let harmless = match letters {
                Some(None | Some("-")) => return,
                Some(Some(letters)) => letters.chars().all(|letter| match letter {
                    'o' => arguments.next().is_none_or(|it| listed(HARMLESS_SETTINGS, it.text())),
                    _ => "euxvCE".contains(letter),
                }),
                None => false,
            };
            if !harmless {
                self.doubt_about(UNKNOWN_OPTION, &format!("set {}", argument.text()));
                self.alter();
            }
        }
    }

    /// For builtins whose operands are variables to set.
    fn read_into(&mut self, table: &str, arguments: &[Argument]) {
        let (options, names) = Options::leading(table, arguments);
        if let Some(stranger) = options.stranger {
            self.doubt_about(UNKNOWN_OPTION, stranger.text());
        }
        let arrays = options.given.iter().filter(|given| given.name == "a");
        self.overwrite(names.iter().chain(arrays.filter_map(|given| given.value.as_ref())));
    }

    fn overwrite<'v>(&mut self, names: impl Iterator<Item = &'v Argument>) {
        for argument in names {
            if let Some(name) = self.variable_name(argument) {
                self.assign(name, Value::Anything);
            }
        }
    }

    fn printf(&mut self, arguments: &[Argument]) {
        let (options, operands) = Options::leading("-v=", arguments);
        self.overwrite(options.given.iter().filter_map(|given| given.value.as_ref()));
        // `%n` assigns to the variable that its argument names.
        let assigns = |format: &Argument| {
            let flag = |it: char| it.is_ascii_digit() || "#'-+ .*hjlLtz".contains(it);
            let counts = |after: &str| after.trim_start_matches(flag).starts_with('n');
            format.known().is_none_or(|format| format.split('%').skip(1).any(counts))
        };
        let format = operands.first().filter(|format| operands.len() > 1 && assigns(format));
        if let Some(format) = options.stranger.filter(|it| it.known().is_none()).or(format) {
            self.doubt_about("`printf` with {} may set a variable, or run code", format.text());
        }
    }

    /// `test -v 'a[$(cmd)]'` runs `cmd`, and expansions can supply both words.
    fn test(&mut self, arguments: &[Argument]) {
        let has_subscript = |it: &Argument| it.known().is_none_or(|text| text.contains('['));
        let pair = arguments.windows(2).find_map(|pair| match pair {
            [option, name] if option.may_be("-v") && has_subscript(name) => Some(name),
            _ => None,
        });
        let spread = |it: &&Argument| it.spread != Spread::One && it.may_be("-v");
        if let Some(argument) = pair.or(arguments.iter().find(spread)) {
            self.doubt_about("`test` may take {} for a variable, and run code", argument.text());
        }
    }

    fn declare(&mut self, builtin: &str, arguments: &[Argument]) {
        let (options, operands) = Options::leading("-rxgp", arguments);
        if let Some(stranger) = options.stranger {
            self.doubt_about(UNKNOWN_OPTION, &format!("{builtin} {}", stranger.text()));
        }
        if builtin == "export" || options.has(&["x"]) {
            self.alter();
        }
        for operand in operands {
            let (name, value) = assignment(operand.shape()).unwrap_or((operand.shape(), ""));
            // If the variable is an array, all but `export` expand a value in parentheses anew.
            let open = value.starts_with(['(', HOLE]) || value.starts_with(WILDCARDS);
            let reread = builtin != "export" && open;
            if reread || !is_name(name) || operand.spread != Spread::One {
                self.doubt_about("declaring {} can run code", operand.text());
            } else if operand.known().is_some()
                && !value.is_empty()
                && !operand.text().contains("+=")
            {
                self.assign(name, Value::of("", &Argument::literal(value)));
            } else {
                self.assign(name, Value::Anything);
            }
        }
    }
}
