//! What we post, in no platform's markup. Every text in it is untrusted.

use super::Action;
use crate::domain::{ApprovalId, ApprovalState};

pub enum Content {
    /// It fits one message.
    Text(Vec<Block>),
    Card(Card),
    File {
        name: String,
        bytes: Vec<u8>,
    },
}

/// A prompt, cut to fit one message of its platform.
pub struct Card {
    pub request: ApprovalId,
    pub state: ApprovalState,
    /// Its state, and who asks for what.
    pub heading: Vec<Span>,
    /// Whom it waits for. Empty once it is settled.
    pub waiting: Vec<Span>,
    /// All below the heading.
    pub body: Vec<Block>,
    pub buttons: Vec<Button>,
    /// A part of the call or the question is left out.
    pub is_cut: bool,
}

pub struct Button {
    pub label: String,
    pub action: Action,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Block {
    Line(Vec<Span>),
    Code {
        language: String,
        text: String,
    },
    /// Small print of the service's own.
    Footnote(String),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Span {
    Text(String, Style),
    Code(String),
    Person(Mention),
}

#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub struct Style {
    pub bold: bool,
    pub italic: bool,
    pub struck: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Mention {
    /// From the config, if it names them.
    pub name: Option<String>,
    /// Their id on this platform, if they have one.
    pub user: Option<String>,
}

impl<Text: Into<String>> From<Text> for Span {
    fn from(text: Text) -> Self {
        Self::Text(text.into(), Style::default())
    }
}

impl Span {
    pub fn bold(text: impl Into<String>) -> Self {
        Self::Text(text.into(), Style { bold: true, ..Style::default() })
    }

    pub fn is_plain(&self) -> bool {
        matches!(self, Self::Text(_, style) if *style == Style::default())
    }

    pub fn user(&self) -> Option<&str> {
        match self {
            Self::Person(person) => person.user.as_deref(),
            _ => None,
        }
    }
}

impl Block {
    pub fn plain(text: impl Into<String>) -> Self {
        Self::Line(vec![Span::from(text)])
    }

    pub fn spans(&self) -> &[Span] {
        match self {
            Self::Line(spans) => spans,
            _ => &[],
        }
    }

    pub fn is_blank(&self) -> bool {
        let is_blank = |span: &Span| matches!(span, Span::Text(text, _) if text.trim().is_empty());
        matches!(self, Self::Line(spans) if spans.iter().all(is_blank))
    }
}

impl Card {
    pub fn blocks(&self) -> Vec<Block> {
        [Block::Line(self.heading.clone())].into_iter().chain(self.body.clone()).collect()
    }

    /// Its buttons, with the extra ones in rows of their own.
    pub fn rows(&self, width: usize) -> impl Iterator<Item = &[Button]> {
        let alike = |one: &Button, next: &Button| one.action.is_extra() == next.action.is_extra();
        self.buttons.chunk_by(alike).flat_map(move |group| group.chunks(width))
    }

    /// For the bar beside it, as RGB.
    pub fn colour(&self) -> u32 {
        match self.state {
            ApprovalState::Open => 0xE8_A3_17,
            ApprovalState::Approved => 0x2E_9E_5B,
            ApprovalState::Denied => 0xD9_3F_3F,
            ApprovalState::Expired | ApprovalState::Withdrawn => 0x8A_8F_98,
        }
    }
}

impl Content {
    /// A line that begins by naming that user.
    pub fn addressed(user: &str, words: Vec<Span>) -> Self {
        let to = Span::Person(Mention { name: None, user: Some(user.to_owned()) });
        Self::Text(vec![Block::Line([to, ": ".into()].into_iter().chain(words).collect())])
    }

    pub fn blocks(&self) -> Vec<Block> {
        match self {
            Self::Text(blocks) => blocks.clone(),
            Self::Card(card) => card.blocks(),
            Self::File { .. } => Vec::new(),
        }
    }

    /// The users whom the service itself names in it, who alone may be notified.
    pub fn mentioned(&self) -> Vec<String> {
        let blocks = self.blocks();
        let users = blocks.iter().flat_map(Block::spans).filter_map(Span::user).map(str::to_owned);
        users.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }
}

/// Text that is no Markdown.
pub fn verbatim(text: &str) -> Vec<Block> {
    text.lines().map(Block::plain).collect()
}
