//! Variables, and the places where bash evaluates their values as code.
//!
//! Arithmetic evaluates a variable's value as an expression, and a subscript in that expression
//! runs substitutions: `x='a[$(cmd)]'; ((x))` runs `cmd`. So it may only see numbers.

use super::Walk;
use crate::domain::limits::SHELL_ALTERNATIVES;
use crate::policy::shell::argument::{Argument, Spread};
use crate::policy::shell::options::listed;
use crate::policy::shell::syntax::{Part, Text, assignment, in_name, is_name, is_number};

/// Bash runs their values, or changes how it finds programs, directories and files.
const STEERING: &str = "PS4 PROMPT_COMMAND SHELLOPTS CDPATH GLOBIGNORE EXECIGNORE POSIXLY_CORRECT \
    ZDOTDIR SHELL";
/// Bash keeps numbers in these, and evaluates what is assigned to them.
const NUMERIC: &str = "? # $ ! RANDOM SRANDOM SECONDS LINENO OPTIND HISTCMD PPID UID EUID \
    BASHPID EPOCHSECONDS";
/// Bash sets these by itself, to text that the line can choose.
const AUTOMATIC: &str = "_ REPLY OPTARG MAPFILE PWD OLDPWD FUNCNAME DIRSTACK";

/// All that a variable may hold, besides nothing.
#[derive(Clone, PartialEq)]
pub enum Value {
    Number,
    Shapes(Vec<String>),
    Anything,
}

impl Value {
    pub fn of(source: &str, argument: &Argument) -> Self {
        let range = source.strip_prefix('{').and_then(|it| it.strip_suffix('}'));
        let counts = range.is_some_and(|it| it.contains("..") && it.split("..").all(is_number));
        if counts || argument.known().is_some_and(is_number) {
            Self::Number
        } else if argument.is_bounded() {
            Self::Shapes(argument.shapes().map(str::to_owned).collect())
        } else {
            Self::Anything
        }
    }

    pub fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Number, Self::Number) => Self::Number,
            (Self::Shapes(mut shapes), Self::Shapes(more)) => {
                for shape in more {
                    if !shapes.contains(&shape) {
                        shapes.push(shape);
                    }
                }
                if shapes.len() > SHELL_ALTERNATIVES {
                    Self::Anything
                } else {
                    Self::Shapes(shapes)
                }
            }
            _ => Self::Anything,
        }
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Shapes(shapes) => shapes.iter().map(|shape| shape.len() + 1).sum(),
            _ => 0,
        }
    }
}

/// An assignment reaches programs if the variable was exported before the line began. Such names
/// are in capitals by convention, with few exceptions.
fn may_be_exported(name: &str) -> bool {
    let capitals = name.len() > 2 && !name.bytes().any(|byte| byte.is_ascii_lowercase());
    name != "IFS" && capitals
        || matches!(name, "CC" | "LD" | "AR" | "AS" | "TZ" | "CI" | "path")
        || name.ends_with("_proxy")
        || name.starts_with("npm_")
}

impl Walk {
    /// An assignment that stays in force.
    pub(super) fn assign(&mut self, name: &str, value: Value) {
        if may_be_exported(name) {
            self.alter();
        }
        self.remember(name, value);
    }

    pub(super) fn alter(&mut self) {
        self.scope.altered = true;
        self.changes += 1;
    }

    pub(super) fn remember(&mut self, name: &str, value: Value) {
        self.may_abandon_line();
        let evaluated = listed(NUMERIC, name) && value != Value::Number;
        if evaluated || name.starts_with("BASH") || listed(STEERING, name) {
            self.doubt_about("setting {} can make the shell run other code", name);
        }
        let earlier = self.variables.get(name).cloned();
        let value = match &earlier {
            _ if listed(AUTOMATIC, name) => Value::Anything,
            Some(earlier) => earlier.clone().or(value),
            None => value,
        };
        self.spend(value.size());
        let resolved_so_far = matches!(name, "HOME" | "PWD" | "IFS");
        if earlier.map_or(resolved_so_far, |earlier| earlier != value) {
            self.changes += 1;
            self.widenings += 1;
        }
        self.variables.insert(name.to_owned(), value);
    }

    /// Expands a word of the form `name=value`.
    pub(super) fn assigned<'t>(&mut self, text: &Text<'t>) -> (&'t str, Value) {
        let argument = self.unsplit(text);
        let (name, source) = assignment(text.source).unwrap_or_default();
        let appends = text.source.len() > name.len() + 1 + source.len();
        let value = match (text.parts.as_slice(), argument.known().and_then(assignment)) {
            _ if appends => Value::Anything,
            ([Part::Plain(start), part], _)
                if start.len() == name.len() + 1 && self.counts(part) =>
            {
                Value::Number
            }
            (_, Some((_, value))) => Value::of("", &Argument::literal(value)),
            _ => Value::Anything,
        };
        (name, value)
    }

    /// Whether the part can only become a number.
    pub(super) fn counts(&self, part: &Part) -> bool {
        match part {
            Part::Arithmetic(_) => true,
            Part::Variable { name, .. } => self.holds_number(name),
            Part::Parameter(parameter) => {
                parameter.prefix == Some('#') && parameter.operation.parts.is_empty()
            }
            _ => false,
        }
    }

    fn holds_number(&self, name: &str) -> bool {
        self.variables.get(name).map_or(listed(NUMERIC, name), |value| *value == Value::Number)
    }

    pub(super) fn arithmetic(&mut self, parts: &[Part]) {
        self.may_abandon_line();
        let mut ends_in_name = false;
        for part in parts {
            let text: &str = match part {
                Part::Plain(text) => text,
                Part::Quoted(text) => text,
                _ => {
                    self.effects(part);
                    // In `a$i` the number would complete another variable's name.
                    if ends_in_name || !self.counts(part) {
                        self.doubt("arithmetic on an expansion can run code hidden in its value");
                    }
                    continue;
                }
            };
            let joins = ends_in_name && text.bytes().next().is_some_and(in_name);
            if joins || self.expression(text).is_none() {
                self.doubt_about(
                    "the arithmetic {} can run code hidden in a variable",
                    text.trim(),
                );
            }
            ends_in_name = text.bytes().next_back().map_or(ends_in_name, in_name);
        }
    }

    /// Notes the assignments in arithmetic text. Nothing if it may read anything but numbers.
    pub(super) fn expression(&mut self, text: &str) -> Option<()> {
        self.spend(text.len());
        let mut rest = text;
        while let Some(start) = rest.bytes().position(in_name) {
            let token = rest.get(start..)?;
            let (name, after) =
                token.split_at_checked(token.bytes().take_while(|it| in_name(*it)).count())?;
            rest = after;
            if !is_name(name) {
                continue;
            }
            let next = after.trim_start();
            let assigns = next.starts_with('=') && !next.starts_with("==");
            if assigns {
                self.assign(name, Value::Number);
            }
            self.holds_number(name).then_some(())?;
        }
        (!text.contains(['$', '`', '~'])).then_some(())
    }

    pub(super) fn extended_test(&mut self, words: &[Text]) {
        let compares = |word: Option<&Text>| {
            word.is_some_and(|word| listed("-eq -ne -lt -le -gt -ge", word.source))
        };
        let mut previous = None;
        for (index, word) in words.iter().enumerate() {
            if compares(previous) || compares(words.get(index + 1)) {
                self.arithmetic(&word.parts);
            } else {
                let argument = self.unsplit(word);
                if previous.is_some_and(|it: &Text| matches!(it.source, "-v" | "-R")) {
                    self.variable_name(&argument);
                }
            }
            previous = Some(word);
        }
    }

    /// Checks an argument that bash takes for a variable, which could have a subscript.
    pub(super) fn variable_name<'v>(&mut self, argument: &'v Argument) -> Option<&'v str> {
        let name = argument.known().filter(|name| is_name(name));
        if name.is_none() {
            self.doubt_about(
                "{} is taken for a variable's name, which can run code",
                argument.text(),
            );
        }
        name
    }

    /// What a word that is nothing but this variable may be.
    pub(super) fn recall(&mut self, name: &str, source: &str, quoted: bool) -> Option<Argument> {
        let value = self.variables.get(name).filter(|_| !may_be_exported(name))?;
        let (size, Value::Shapes(shapes)) = (value.size(), value) else {
            return None;
        };
        let spread = if quoted { Spread::One } else { Spread::Anything };
        let argument = Argument::shaped(source, shapes.clone(), spread);
        self.spend(size);
        Some(argument)
    }
}
