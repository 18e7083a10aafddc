//! Cutting blocks into messages. Each piece is measured as it will be sent, and carries its own marks.

use std::mem;

use super::{Block, Dialect, Span};
use crate::domain::text;

/// No platform counts a character as less than this share of its bytes.
const BYTES_A_UNIT: usize = 4;

impl Dialect {
    /// Messages that each fit. A line or a code block is cut only if it fits no message whole.
    pub fn split(&self, blocks: Vec<Block>) -> Vec<Vec<Block>> {
        let (mut parts, mut part, mut used) = (Vec::new(), Vec::<Block>::new(), 0);
        for block in blocks.into_iter().flat_map(|block| self.cut(block, self.text_room)) {
            let size = (self.size)(&self.block(&block));
            if used + size > self.text_room {
                parts.push(mem::take(&mut part));
                used = 0;
            }
            if !part.is_empty() || !block.is_blank() {
                used += size + (self.size)(self.line_break);
                part.push(block);
            }
        }
        parts.push(part);
        for part in &mut parts {
            while part.pop_if(|last| last.is_blank()).is_some() {}
        }
        parts.retain(|part| !part.is_empty());
        parts
    }

    pub(super) fn cut(&self, block: Block, room: usize) -> Vec<Block> {
        match block {
            _ if (self.size)(&self.block(&block)) <= room => vec![block],
            Block::Code { language, text } => {
                let code = |text: &str| Block::Code {
                    language: language.clone(),
                    text: text.strip_suffix('\n').unwrap_or(text).to_owned(),
                };
                let fits = |text: &str| (self.size)(&self.block(&code(text))) <= room;
                pieces(&text, room, fits).map(code).collect()
            }
            Block::Line(spans) => self.cut_line(spans, room),
            Block::Footnote(text) => self.cut_line(vec![text.into()], room),
        }
    }

    fn cut_line(&self, spans: Vec<Span>, room: usize) -> Vec<Block> {
        let size = |span: &Span| (self.size)(&self.span(span));
        let cut = |span: Span| {
            let like = |text: &str| match &span {
                Span::Text(_, style) => Span::Text(text.to_owned(), *style),
                _ => Span::Code(text.to_owned()),
            };
            match &span {
                Span::Text(text, _) | Span::Code(text) => {
                    pieces(text, room, |text| size(&like(text)) <= room).map(like).collect()
                }
                Span::Person(_) => vec![span],
            }
        };
        let (mut lines, mut line, mut used) = (Vec::new(), Vec::new(), 0);
        for span in spans.into_iter().flat_map(cut) {
            if used + size(&span) > room {
                lines.push(Block::Line(mem::take(&mut line)));
                used = 0;
            }
            used += size(&span);
            line.push(span);
        }
        lines.push(Block::Line(line));
        lines
    }

    /// The longest start of a text that takes at most `room` once escaped.
    pub(super) fn start<'a>(&self, text: &'a str, room: usize) -> &'a str {
        longest_start(text, room, |start| (self.size)(&self.span(&start.into())) <= room)
    }
}

/// They join to `text`. Each ends after a line, or else a word, where one is near.
fn pieces(mut text: &str, room: usize, fits: impl Fn(&str) -> bool) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let longest = longest_start(text, room, &fits);
        let near = |end: char| longest.rfind(end).filter(|at| *at > longest.len() / 2);
        let end = near('\n').or_else(|| near(' ')).filter(|_| longest.len() < text.len());
        let end = end.map_or(longest.len(), |at| at + 1).max(text.chars().next()?.len_utf8());
        let piece;
        (piece, text) = text.split_at_checked(end)?;
        Some(piece)
    })
}

fn longest_start(text: &str, room: usize, fits: impl Fn(&str) -> bool) -> &str {
    let most = text::head(text, room.saturating_mul(BYTES_A_UNIT));
    if fits(most) {
        return most;
    }
    let (mut fitting, mut too_long) = (0, most.len());
    while too_long - fitting > 1 {
        match fitting.midpoint(too_long) {
            middle if fits(text::head(text, middle)) => fitting = middle,
            middle => too_long = middle,
        }
    }
    text::head(text, fitting)
}
