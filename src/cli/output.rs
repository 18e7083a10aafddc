//! Printing. Nothing reaches a terminal with its control characters, and a closed pipe is no error.

use std::io::{Write, stderr, stdout};

use chrono::Utc;
use serde::Serialize;

use crate::domain::{Pause, Time, text, to_json};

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
            drop(writeln!(stdout(), "{}", text::visible(words)))
        }
    }

    pub fn aside(self, words: &str) {
        let _ = writeln!(stderr(), "{}", text::visible(words));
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
    let rows: Vec<Vec<_>> =
        rows.map(|row| row.iter().map(|cell| text::one_line(cell)).collect()).collect();
    let mut widths = vec![0; rows.first().map_or(0, Vec::len)];
    for row in &rows {
        widths
            .iter_mut()
            .zip(row)
            .for_each(|(width, cell)| *width = cell.chars().count().max(*width));
    }
    let padded = |(column, (cell, width)): (usize, (&String, &usize))| match column < names {
        true => format!("{cell:width$}  "),
        false => format!("{cell:>width$}  "),
    };
    let line =
        |row: &Vec<String>| row.iter().zip(&widths).enumerate().map(padded).collect::<String>();
    rows.iter().map(|row| line(row).trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

/// One labelled value a line. Those that are `None` are left out.
pub fn fields(fields: &[(&str, Option<String>)]) -> String {
    let line = |(label, value): &(&str, Option<String>)| {
        Some(format!("{label:11}{}", value.as_ref()?.replace('\n', "\n           ")))
    };
    fields.iter().filter_map(line).collect::<Vec<_>>().join("\n")
}

pub fn age(since: Time) -> String {
    let seconds = (Utc::now() - since).num_seconds().max(0);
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
