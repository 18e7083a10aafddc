//! The foot of the screen: the reply so far, the tree, a hint and the line that is being typed.

use unicode_width::UnicodeWidthStr;

use super::editor::Editor;
use crate::cli::screen::{self, Size};
use crate::cli::tint::{Tint, Tinted};
use crate::domain::text;

/// While a request is asked, so that its call stays in sight.
const ROWS_BESIDE_REQUEST: usize = 6;
/// More bytes than a screen shows.
const DRAFT_TAIL: usize = 32 * 1024;

pub struct Frame<'a> {
    pub draft: Option<String>,
    pub tree: Vec<Tinted>,
    pub hint: Option<Tinted>,
    pub is_asking: bool,
    pub prefix: &'a str,
    pub editor: &'a Editor,
}

impl Frame<'_> {
    pub fn draw(self) {
        // Rows that scroll off the top cannot be erased, and one that fills its last column may wrap.
        let Size { columns, rows: height } = screen::size();
        let (columns, height) = (columns.saturating_sub(1).max(2), height.saturating_sub(1).max(1));
        let wrapped = |tint: Tint, words: &str| -> Vec<Tinted> {
            screen::wrap(words, columns).into_iter().map(|row| (tint, row)).collect()
        };

        let to_cursor =
            wrapped(Tint::Plain, &(self.prefix.to_owned() + &self.editor.before_cursor()));
        let cursor_column = to_cursor.last().map_or(0, |(_, row)| row.width());
        let mut line = wrapped(Tint::Plain, &(self.prefix.to_owned() + self.editor.line()));
        let most = height.div_ceil(2);
        line.truncate(to_cursor.len().max(most));
        let rows_below = line.len().saturating_sub(to_cursor.len());
        let hint = self.hint.map(|(tint, words)| wrapped(tint, &words)).unwrap_or_default();
        let foot = last(height, [hint, last(most, line)].concat());

        let mut room = height - foot.len();
        if self.is_asking {
            room = room.min(ROWS_BESIDE_REQUEST);
        }
        let tree = first(if self.draft.is_some() { room / 2 } else { room }, self.tree);
        let tree = tree.iter().filter_map(|(tint, row)| wrapped(*tint, row).into_iter().next());
        let tree: Vec<_> = tree.collect();
        let draft =
            self.draft.map(|it| wrapped(Tint::Plain, text::tail(it.trim_end(), DRAFT_TAIL)));
        let draft = last(room - tree.len(), draft.unwrap_or_default());
        screen::draw(&[draft, tree, foot].concat(), rows_below, cursor_column);
    }
}

fn last(count: usize, mut rows: Vec<Tinted>) -> Vec<Tinted> {
    rows.split_off(rows.len().saturating_sub(count))
}

/// The last of them counts those that are left out.
fn first(count: usize, mut rows: Vec<Tinted>) -> Vec<Tinted> {
    if rows.len() > count {
        let left_out = rows.split_off(count.saturating_sub(1)).len();
        rows.extend((count > 0).then(|| (Tint::Faint, format!("and {left_out} more"))));
    }
    rows
}
