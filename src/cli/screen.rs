//! The rows at the foot of a terminal that are drawn again and again. All else is printed above them.

use std::io::{Write, stdout};
use std::sync::{Mutex, MutexGuard, PoisonError};

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::tint::Tinted;
use crate::domain::text;

const USUAL_SIZE: Size = Size { columns: 80, rows: 24 };
/// In two steps, because some terminals keep a copy of a screen that is cleared from its corner.
const ERASE_DOWN: &str = "\r\x1b[K\x1b[C\x1b[J\r";

/// A process has one terminal, and a hosted service logs to it from other threads.
static DRAWN: Mutex<Option<Drawn>> = Mutex::new(None);

#[derive(Clone, Copy)]
pub struct Size {
    pub columns: usize,
    pub rows: usize,
}

#[derive(PartialEq)]
struct Drawn {
    codes: String,
    widths_above_cursor: Vec<usize>,
    cursor_column: usize,
}

impl Drawn {
    /// A window that was narrowed has folded the rows.
    fn erasure(&self) -> String {
        let columns = size().columns;
        let above = self.widths_above_cursor.iter().map(|width| width.div_ceil(columns).max(1));
        moved(above.sum::<usize>() + self.cursor_column / columns, 'A') + ERASE_DOWN
    }
}

pub fn size() -> Size {
    match rustix::termios::tcgetwinsize(stdout()) {
        Ok(it) if it.ws_col > 0 && it.ws_row > 0 => {
            Size { columns: it.ws_col.into(), rows: it.ws_row.into() }
        }
        _ => USUAL_SIZE,
    }
}

/// Each row must come from [`wrap`]. The cursor is left in the last row but `rows_below`.
pub fn draw(rows: &[Tinted], rows_below: usize, cursor_column: usize) {
    let painted: Vec<_> = rows.iter().map(|(tint, row)| tint.paint(row)).collect();
    let (up, right) = (moved(rows_below, 'A'), moved(cursor_column, 'C'));
    let above = rows.iter().rev().skip(rows_below + 1);
    replace(Some(Drawn {
        codes: format!("{}{up}\r{right}", painted.join("\n")),
        widths_above_cursor: above.map(|(_, row)| row.width()).collect(),
        cursor_column,
    }));
}

pub fn erase() {
    replace(None);
}

/// Lets `print` write whole lines.
pub fn above(print: impl FnOnce()) {
    let drawn = lock();
    drawn.iter().for_each(|drawn| send(&drawn.erasure()));
    print();
    drawn.iter().for_each(|drawn| send(&drawn.codes));
}

pub fn send(codes: &str) {
    let mut out = stdout().lock();
    let _ = out.write_all(codes.as_bytes()).and_then(|()| out.flush());
}

/// Escapes a text and breaks it into at least one row, none wider than `columns`.
pub fn wrap(words: &str, columns: usize) -> Vec<String> {
    let mut rows = Vec::new();
    for line in text::visible(words).replace('\t', "    ").split('\n') {
        let (mut row, mut width) = (String::new(), 0);
        for character in line.chars() {
            // This selector makes the sign before it a wide emoji.
            let needed = if character == '\u{fe0f}' { 1 } else { character.width().unwrap_or(0) };
            if width + needed > columns && width > 0 {
                rows.push(std::mem::take(&mut row));
                width = 0;
            }
            row.push(character);
            width += needed;
        }
        rows.push(row);
    }
    rows
}

fn replace(new: Option<Drawn>) {
    let mut drawn = lock();
    if *drawn != new {
        let erasure = drawn.as_ref().map(Drawn::erasure).unwrap_or_default();
        send(&(erasure + new.as_ref().map_or("", |new| &new.codes)));
        *drawn = new;
    }
}

/// A terminal takes a move by 0 for one by 1.
fn moved(cells: usize, direction: char) -> String {
    if cells == 0 { String::new() } else { format!("\x1b[{cells}{direction}") }
}

fn lock() -> MutexGuard<'static, Option<Drawn>> {
    DRAWN.lock().unwrap_or_else(PoisonError::into_inner)
}
