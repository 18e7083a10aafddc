//! Reads a program's options against a table.
//!
//! A table is a list with spaces between: `-abc` for short options without a value, `-n=` and
//! `--lines=` for options that take one, and `-f<` and `--file<` where that value is a path.
//! A long option without a mark may still be given a value after `=`. `-#` allows `-5`.
//! Abbreviations are never recognised, since a later version may give them another meaning.

use super::argument::{Argument, Spread};
use super::syntax::is_number;

#[derive(Default)]
pub struct Options<'a> {
    pub given: Vec<Given<'a>>,
    pub operands: Vec<&'a Argument>,
    /// The first argument that is, or may be, an option that the table lacks.
    pub stranger: Option<&'a Argument>,
}

pub struct Given<'a> {
    /// Without dashes.
    pub name: &'a str,
    pub value: Option<Argument>,
    pub is_path: bool,
}

impl<'a> Options<'a> {
    /// Options may stand anywhere before `--`.
    pub fn anywhere(table: &str, arguments: &'a [Argument]) -> Self {
        let mut options = Self::default();
        let mut rest = arguments;
        while let Some((first, more)) = rest.split_first() {
            if first.is("--") {
                options.operands.extend(more);
                break;
            }
            rest = options.read(table, first, more).unwrap_or_else(|| {
                options.operands.push(first);
                more
            });
        }
        options
    }

    /// Options end at the first operand, which begins the arguments returned.
    pub fn leading(table: &str, mut rest: &'a [Argument]) -> (Self, &'a [Argument]) {
        let mut options = Self::default();
        while let Some((first, more)) = rest.split_first() {
            if first.is("--") {
                return (options, more);
            }
            match options.read(table, first, more) {
                Some(after) => rest = after,
                None => break,
            }
        }
        (options, rest)
    }

    pub fn has(&self, names: &[&str]) -> bool {
        self.given.iter().any(|given| names.contains(&given.name))
    }

    /// As with the programs, the last one counts.
    pub fn value(&self, names: &[&str]) -> Option<&Argument> {
        self.given.iter().rfind(|given| names.contains(&given.name))?.value.as_ref()
    }

    pub fn paths(&self) -> impl Iterator<Item = &Argument> {
        self.given.iter().filter(|given| given.is_path).filter_map(|given| given.value.as_ref())
    }

    /// Returns what follows the option and its value, or nothing if `first` is an operand.
    fn read(
        &mut self,
        table: &str,
        first: &'a Argument,
        rest: &'a [Argument],
    ) -> Option<&'a [Argument]> {
        let Some(text) = first.known() else {
            return self.read_unknown(table, first).then_some(rest);
        };
        let letters = text.strip_prefix('-').filter(|letters| !letters.is_empty())?;
        if let Some(long) = letters.strip_prefix('-') {
            let (name, value) = long.split_once('=').map_or((long, None), |(a, b)| (a, Some(b)));
            let mark = long_mark(table, name);
            return Some(self.record(first, name, mark, value, rest));
        }
        if is_number(letters) && short_mark(table, "#").is_some() {
            return Some(rest);
        }
        let mut remaining = letters;
        for name in letters.split_inclusive(|_| true) {
            remaining = remaining.strip_prefix(name).unwrap_or_default();
            let mark = short_mark(table, name);
            if matches!(mark, Some("=" | "<")) {
                let value = Some(remaining).filter(|value| !value.is_empty());
                return Some(self.record(first, name, mark, value, rest));
            }
            self.record(first, name, mark, None, rest);
        }
        Some(rest)
    }

    /// In `--include=*.rs` only the value is unknown.
    fn read_unknown(&mut self, table: &str, argument: &'a Argument) -> bool {
        let long = argument.shape().strip_prefix("--").and_then(|it| it.split_once('='));
        match long.filter(|(name, _)| long_mark(table, name) == Some("=")) {
            Some((name, _)) if argument.spread != Spread::Anything => {
                let value = Some(Argument::opaque(argument.text(), Spread::One));
                self.given.push(Given { name, value, is_path: false });
                true
            }
            _ => {
                self.stranger = self.stranger.or(argument.may_be_option().then_some(argument));
                false
            }
        }
    }

    fn record(
        &mut self,
        argument: &'a Argument,
        name: &'a str,
        mark: Option<&str>,
        attached: Option<&str>,
        mut rest: &'a [Argument],
    ) -> &'a [Argument] {
        let mut value = attached.map(Argument::literal);
        if mark.is_none() {
            self.stranger.get_or_insert(argument);
        }
        if let (None, Some("=" | "<"), [next, more @ ..]) = (&value, mark, rest) {
            if next.spread != Spread::One {
                self.stranger.get_or_insert(next);
            }
            (value, rest) = (Some(next.clone()), more);
        }
        self.given.push(Given { name, value, is_path: matches!(mark, Some("<") | None) });
        rest
    }
}

fn long_mark<'t>(table: &'t str, name: &str) -> Option<&'t str> {
    let marks = table.split(' ').filter_map(|entry| entry.strip_prefix("--")?.strip_prefix(name));
    marks.into_iter().find(|mark| matches!(*mark, "" | "=" | "<"))
}

fn short_mark<'t>(table: &'t str, letter: &str) -> Option<&'t str> {
    table.split(' ').find_map(|entry| {
        let entry = entry.strip_prefix('-').filter(|entry| !entry.starts_with('-'))?;
        let letters = entry.trim_end_matches(['=', '<']);
        entry.strip_prefix(letters).filter(|_| letters.contains(letter))
    })
}

/// Whether a list with spaces between has this entry.
pub fn listed(list: &str, entry: &str) -> bool {
    list.as_bytes().split(|byte| *byte == b' ').any(|it| it == entry.as_bytes())
}
