//! Colour. Text is escaped as it is painted, so the only control codes are our own.

use std::io::{IsTerminal, stdout};

use crate::domain::text;

#[derive(Clone, Copy, PartialEq)]
pub enum Tint {
    Plain,
    Strong,
    Faint,
    Good,
    Bad,
    Attention,
    Accent,
}

pub type Tinted = (Tint, String);

/// Standard output is a terminal that can move its cursor.
pub fn is_capable() -> bool {
    stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

impl Tint {
    /// For standard output.
    pub fn paint(self, words: &str) -> String {
        let words = text::visible(words);
        let code = match self {
            Self::Plain => return words,
            Self::Strong => "1",
            Self::Faint => "2",
            Self::Good => "32",
            Self::Bad => "31",
            Self::Attention => "1;33",
            Self::Accent => "36",
        };
        let is_wanted = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        if is_wanted && is_capable() { format!("\x1b[{code}m{words}\x1b[0m") } else { words }
    }
}

/// The lines of a unified diff, each after `indent`.
pub fn diff(diff: &str, indent: &str) -> Vec<Tinted> {
    let tinted = |(number, line): (usize, &str)| {
        let tint = match line.chars().next() {
            _ if number < 2 => Tint::Strong,
            Some('+') => Tint::Good,
            Some('-') => Tint::Bad,
            Some('@') => Tint::Accent,
            _ => Tint::Plain,
        };
        (tint, format!("{indent}{line}"))
    };
    diff.split('\n').enumerate().map(tinted).collect()
}
