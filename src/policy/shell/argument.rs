//! What is known of a word after expansion.

use super::Word;
use super::paths::{may_match, names};

/// Stands in a shape for text that is not known. No real argument can hold it.
pub const HOLE: char = '\0';
pub const WILDCARDS: [char; 3] = ['*', '?', '['];

#[derive(Clone)]
pub struct Argument {
    pub word: Word,
    /// For an unknown word, what it may become: globs, which may have holes.
    shapes: Vec<String>,
    pub spread: Spread,
}

/// How many words an argument becomes.
#[derive(Clone, Copy, PartialEq)]
pub enum Spread {
    One,
    /// Any number, and each fits a shape.
    Matches,
    /// Any number, with any text.
    Anything,
}

impl Argument {
    pub fn literal(value: impl Into<String>) -> Self {
        Self { word: Word::Known(value.into()), shapes: Vec::new(), spread: Spread::One }
    }

    pub fn shaped(source: &str, shapes: Vec<String>, spread: Spread) -> Self {
        Self { word: Word::Unknown(source.to_owned()), shapes, spread }
    }

    pub fn opaque(source: &str, spread: Spread) -> Self {
        Self::shaped(source, vec![HOLE.into()], spread)
    }

    /// Takes account of a marker that `xargs` or `find` replaces with input.
    pub fn fill_in(&mut self, marker: &str) {
        *self = match self.known() {
            Some(text) if !text.contains(marker) => return,
            Some(text) => Self::shaped(
                &text.replace(marker, "{}"),
                vec![text.replace(marker, "\0")],
                Spread::One,
            ),
            // Its value may hold the marker anywhere.
            None if self.spread == Spread::One => Self::opaque(self.text(), Spread::One),
            None => Self { spread: Spread::Anything, ..self.clone() },
        };
    }

    pub fn known(&self) -> Option<&str> {
        self.word.known()
    }

    pub fn is(&self, value: &str) -> bool {
        self.known() == Some(value)
    }

    /// The value, or failing that the source.
    pub fn text(&self) -> &str {
        let (Word::Known(text) | Word::Unknown(text)) = &self.word;
        text
    }

    pub fn shapes(&self) -> impl Iterator<Item = &str> {
        self.known().into_iter().chain(self.shapes.iter().map(String::as_str))
    }

    /// The shape that tells how the argument begins, or a hole if there are several.
    pub fn shape(&self) -> &str {
        let mut shapes = self.shapes();
        shapes.next().filter(|_| shapes.next().is_none()).unwrap_or("\0")
    }

    /// Whether its shapes, read as paths, cover every file that it may name.
    pub fn is_bounded(&self) -> bool {
        // Most shells let `.*` match `..`.
        let climbs = |name: &str| name != ".." && may_match(name, "..");
        let open = |shape: &String| shape.contains(HOLE) || names(shape).any(climbs);
        self.spread != Spread::Anything && !self.shapes.iter().any(open)
    }

    pub fn may_be_option(&self) -> bool {
        let open = |shape: &String| shape.starts_with(HOLE) || shape.starts_with(WILDCARDS);
        self.spread == Spread::Anything
            || self.shapes().any(|shape| shape.starts_with('-'))
            || self.shapes.iter().any(open)
    }

    pub fn may_be(&self, value: &str) -> bool {
        let fits = |shape: &String| may_match(&shape.replace(HOLE, "*"), value);
        self.is(value) || self.spread == Spread::Anything || self.shapes.iter().any(fits)
    }
}
