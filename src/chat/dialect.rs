//! How each platform marks text up, and how it measures that.

use super::message::Style;
use super::{Block, Mention, Span};

/// After `@` it stops a mention, and between backticks a fence.
const BREAK: char = '\u{200b}';

#[derive(Clone)]
pub struct Dialect {
    pub(super) escape: fn(&str) -> String,
    /// What opens and closes bold, italic and struck text.
    pub(super) marks: [[&'static str; 2]; 3],
    /// `None` for a text that it cannot hold.
    pub(super) code: fn(&str) -> Option<String>,
    pub(super) fence: fn(language: &str, text: &str) -> String,
    /// Gets the escaped name, if there is one, and the user's id.
    pub(super) person: fn(Option<&str>, &str) -> String,
    pub(super) line_break: &'static str,
    /// Of marked-up text. The size of a whole is at most the sum of its parts'.
    pub(super) size: fn(&str) -> usize,
    pub(super) text_room: usize,
    pub(super) card_room: usize,
    pub(super) has_buttons: bool,
    /// Its clients pass on a message that begins with a slash.
    pub(super) has_slashes: bool,
}

impl Dialect {
    pub const PLAIN: Self = Self {
        escape: str::to_owned,
        marks: [[""; 2]; 3],
        code: |_| None,
        fence: |_, text| text.to_owned(),
        person: |name, user| name.unwrap_or(user).to_owned(),
        line_break: "\n",
        size: str::len,
        text_room: 1 << 30,
        card_room: 1 << 30,
        has_buttons: true,
        has_slashes: false,
    };

    pub(super) const MARKDOWN: Self = Self {
        escape: escape_markdown,
        marks: [["**"; 2], ["*"; 2], ["~~"; 2]],
        code: |text| (!text.contains('`')).then(|| format!("`{text}`")),
        fence: |language, text| format!("```{language}\n{}\n```", without_fences(text)),
        size: code_points,
        ..Self::PLAIN
    };

    pub(super) const HTML: Self = Self {
        escape: escape_html,
        marks: [["<b>", "</b>"], ["<i>", "</i>"], ["<s>", "</s>"]],
        code: |text| Some(format!("<code>{}</code>", escape_html(text))),
        fence: |language, text| match language {
            "" => format!("<pre>{}</pre>", escape_html(text)),
            _ => format!(
                "<pre><code class=\"language-{language}\">{}</code></pre>",
                escape_html(text)
            ),
        },
        ..Self::PLAIN
    };

    pub fn render(&self, blocks: &[Block]) -> String {
        blocks.iter().map(|block| self.block(block)).collect::<Vec<_>>().join(self.line_break)
    }

    pub(super) fn block(&self, block: &Block) -> String {
        match block {
            Block::Line(spans) => self.line(spans),
            Block::Code { language, text } => (self.fence)(language, text),
            Block::Footnote(text) => self.text(text, Style { italic: true, ..Style::default() }),
        }
    }

    pub(super) fn line(&self, spans: &[Span]) -> String {
        spans.iter().map(|span| self.span(span)).collect()
    }

    pub(super) fn span(&self, span: &Span) -> String {
        match span {
            Span::Text(text, style) => self.text(text, *style),
            Span::Code(text) => (self.code)(text).unwrap_or_else(|| (self.escape)(text)),
            Span::Person(Mention { name, user }) => {
                let name = name.as_deref().map(self.escape);
                match user {
                    Some(user) => (self.person)(name.as_deref(), user),
                    None => name.unwrap_or_default(),
                }
            }
        }
    }

    /// No platform takes a mark that has a space on its inner side.
    fn text(&self, text: &str, Style { bold, italic, struck }: Style) -> String {
        let escaped = (self.escape)(text);
        let words = escaped.trim();
        let wanted = [bold, italic, struck].into_iter().zip(self.marks).filter(|(is_on, _)| *is_on);
        let marked =
            wanted.fold(words.to_owned(), |it, (_, [open, close])| [open, &it, close].concat());
        let whole =
            if words.is_empty() { escaped.clone() } else { escaped.replacen(words, &marked, 1) };
        whole.replace('\n', self.line_break)
    }
}

pub fn utf16_units(text: &str) -> usize {
    text.encode_utf16().count()
}

pub fn code_points(text: &str) -> usize {
    text.chars().count()
}

pub fn escape_html(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// A name beside the platform's own mention, which alone may be just an id.
pub fn named(name: Option<&str>, mention: String) -> String {
    name.map_or(mention.clone(), |name| format!("{name} ({mention})"))
}

/// An id as far as it is safe inside markup.
pub fn bare_id(id: &str) -> String {
    id.chars().filter(|it| it.is_ascii_alphanumeric() || "._-".contains(*it)).take(64).collect()
}

/// Leaves mail addresses alone, and links in working order.
pub fn without_mentions(text: &str) -> String {
    let (mut safe, mut last, mut in_link) = (String::new(), ' ', false);
    for next in text.chars() {
        in_link = !next.is_whitespace() && (in_link || safe.ends_with("://"));
        match next {
            '@' if last.is_ascii_alphanumeric() => safe.push(next),
            '@' if in_link => safe.push_str("%40"),
            '@' => safe.extend([next, BREAK]),
            _ => safe.push(next),
        }
        last = next;
    }
    safe
}

pub fn without_fences(text: &str) -> String {
    let mut run = 0;
    let broken = text.chars().flat_map(|next| {
        run = if next == '`' { run + 1 } else { 0 };
        [(run > 2 && run % 2 == 1).then_some(BREAK), Some(next)]
    });
    broken.flatten().collect()
}

fn escape_markdown(text: &str) -> String {
    let (mut escaped, mut begins_line) = (String::new(), true);
    for word in without_mentions(text).split_inclusive(char::is_whitespace) {
        // A backslash would become a part of the link.
        let address = word.strip_prefix('(').unwrap_or(word);
        let is_link = address.starts_with("https://") || address.starts_with("http://");
        let is_in_link = |it: char| it.is_alphanumeric() || "-._~:/?#&=%+,(".contains(it);
        let link_end = if is_link { word.find(|it| !is_in_link(it)) } else { Some(0) };
        for (at, next) in word.char_indices() {
            let is_mark = "\\*_~`|[]<>&$".contains(next) || (begins_line && "#-+=".contains(next));
            escaped.extend((is_mark && link_end.is_some_and(|end| at >= end)).then_some('\\'));
            escaped.push(next);
            begins_line = next == '\n' || (begins_line && next == ' ');
        }
    }
    escaped
}
