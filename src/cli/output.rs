//! Printing. Nothing reaches a terminal with its control characters, and a closed pipe is no error.

use std::io::{IsTerminal, Write, stderr, stdout};

use chrono::Utc;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::screen;
use super::tint::Tinted;
use crate::domain::{Pause, Time, text, to_json};

/// How much of a long text a table shows.
pub const CELL: usize = 60;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    pub fn show(self, value: &impl Serialize, for_people: impl FnOnce() -> String) {
        if self.json { self.json_line(value) } else { self.line(&for_people()) }
    }

    pub fn json_line(self, value: &impl Serialize) {
        let _ = stdout().write_all(&[to_json(value), b"\n".to_vec()].concat());
    }

    /// For people. With `--json` it goes to standard error, so that standard output stays JSON.
    pub fn line(self, words: &str) {
        if self.json {
            self.aside(words)
        } else {
            screen::above(|| drop(writeln!(stdout(), "{}", text::visible(words))))
        }
    }

    /// Like [`Self::line`], in colour where that is wanted.
    pub fn tinted(self, lines: &[Tinted]) {
        if self.json {
            return lines.iter().for_each(|(_, words)| self.aside(words));
        }
        let painted: String = lines.iter().map(|(tint, words)| tint.paint(words) + "\n").collect();
        screen::above(|| drop(stdout().write_all(painted.as_bytes())));
    }

    pub fn aside(self, words: &str) {
        screen::above(|| drop(writeln!(stderr(), "{}", text::visible(words))));
    }
}

pub fn table<const COLUMNS: usize>(
    heads: [&str; COLUMNS],
    rows: impl Iterator<Item = [String; COLUMNS]>,
) -> String {
    columns([heads.map(str::to_owned)].into_iter().chain(rows).map(Vec::from))
}

/// The first row sets the number of columns.
pub fn columns(rows: impl Iterator<Item = Vec<String>>) -> String {
    columns_of_figures(usize::MAX, rows)
}

/// The columns after the first `names` are set flush right.
pub fn columns_of_figures(names: usize, rows: impl Iterator<Item = Vec<String>>) -> String {
    let rows = rows.map(|row| row.iter().map(|cell| text::one_line(cell)).collect());
    aligned(names, rows.collect()).join("\n")
}

/// Pads cells that are safe to show, by the room that they take on a screen.
pub fn aligned(names: usize, rows: Vec<Vec<String>>) -> Vec<String> {
    let mut widths = vec![0; rows.first().map_or(0, Vec::len)];
    for row in &rows {
        widths.iter_mut().zip(row).for_each(|(width, cell)| *width = cell.width().max(*width));
    }
    let padded = |(column, (cell, width)): (usize, (&String, &usize))| {
        let padding = " ".repeat(width - cell.width());
        if column < names { format!("{cell}{padding}  ") } else { format!("{padding}{cell}  ") }
    };
    let line =
        |row: &Vec<String>| row.iter().zip(&widths).enumerate().map(padded).collect::<String>();
    rows.iter().map(|row| line(row).trim_end().to_owned()).collect()
}

/// One labelled value a line. Those that are `None` are left out.
pub fn fields(fields: &[(&str, Option<String>)]) -> String {
    let line = |(label, value): &(&str, Option<String>)| {
        Some(format!("{label:11}{}", value.as_ref()?.replace('\n', "\n           ")))
    };
    fields.iter().filter_map(line).collect::<Vec<_>>().join("\n")
}

pub fn age(since: Time) -> String {
    roughly((Utc::now() - since).num_seconds().max(0))
}

/// For a table: counted from now for a person, and exact for a pipe, which may be read later.
pub fn when(at: Time) -> String {
    when_or(at, time)
}

pub fn when_or(at: Time, exact: impl FnOnce(Time) -> String) -> String {
    match (at - Utc::now()).num_seconds() {
        _ if !stdout().is_terminal() => exact(at),
        ahead @ 1.. => format!("in {}", roughly(ahead)),
        _ => format!("{} ago", age(at)),
    }
}

fn roughly(seconds: i64) -> String {
    let units = [(86_400, "d"), (3600, "h"), (60, "m")];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= *size).unwrap_or((1, "s"));
    format!("{}{unit}", seconds / size)
}

pub fn time(at: Time) -> String {
    at.format("%F %T UTC").to_string()
}

pub fn moment(at: Time) -> String {
    format!("{} ({} ago)", time(at), age(at))
}

pub fn paused(Pause { by, at, note }: &Pause) -> String {
    let note = note.as_ref().map(|note| format!(" ({})", text::one_line(note))).unwrap_or_default();
    format!("Paused by {by} at {}{note}. No tool starts until `layby resume`.", time(*at))
}
