//! Our messages as Slack blocks. Lengths are counted in UTF-16 units, after escaping.

use serde_json::{Value, json};

use super::prompt;
use crate::chat::{Content, Mention};
use crate::domain::text;

/// A section holds 3,000. The rest is room for a code fence or a mark.
pub const PART: usize = 2900;
pub const NAME: usize = 200;

/// Without `<` there can be no mention and no link with a false label.
pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

pub fn sentence(text: &str, person: Option<Mention>) -> String {
    format!(
        "{}{}.",
        escape(text),
        person.map(|person| format!(" {}", mention(&person))).unwrap_or_default()
    )
}

pub fn split(text: &str) -> Vec<String> {
    parts(text, PART).map(str::to_owned).collect()
}

/// Pieces that join to `text`, each at most `limit` long once escaped, and cut after a line where one is near.
pub fn parts(mut text: &str, limit: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut length = 0;
        let overflow = text.char_indices().find(|(_, character)| {
            length += match character {
                '&' => "&amp;".len(),
                '<' | '>' => "&lt;".len(),
                other => other.len_utf16(),
            };
            length > limit
        });
        let end = overflow.map_or(text.len(), |(end, _)| {
            let line_end = text.get(..end).and_then(|fitting| fitting.rfind('\n'));
            line_end.filter(|at| *at > end / 2).map_or(end, |at| at + 1)
        });
        let (part, rest) = text.split_at_checked(end)?;
        text = rest;
        (!part.is_empty()).then_some(part)
    })
}

/// The notification text and the blocks.
pub fn message(content: &Content) -> (String, Vec<Value>) {
    match content {
        Content::Text { text, scripted } => {
            let label = scripted.then(|| footnote("Scripted reply, not from a model"));
            (escape(text), [markup(&escape(text))].into_iter().chain(label).collect())
        }
        Content::Prompt(prompt) => prompt::message(prompt),
        Content::Reminder(prompt) => prompt::reminder(prompt),
    }
}

pub fn mention(person: &Mention) -> String {
    let name = person.name.as_ref().map(|name| line(name, NAME));
    match (name, person.user.as_ref().map(|user| format!("<@{}>", line(user, NAME)))) {
        (Some(name), Some(user)) => format!("{name} ({user})"),
        (name, user) => name.or(user).unwrap_or_default(),
    }
}

/// Untrusted text on one line, escaped, with any cut marked.
pub fn line(untrusted: &str, limit: usize) -> String {
    let whole = text::one_line(untrusted);
    let start = parts(&whole, limit).next().unwrap_or_default();
    escape(start) + if start.len() < whole.len() { " [cut]" } else { "" }
}

/// `verbatim` keeps Slack from turning a bare `@here` into a mention.
pub fn markup(escaped: &str) -> Value {
    json!({"type": "section", "text": {"type": "mrkdwn", "text": escaped, "verbatim": true}})
}

pub fn plain(escaped: &str) -> Value {
    json!({"type": "section", "text": {"type": "plain_text", "text": escaped, "emoji": false}})
}

pub fn footnote(text: &str) -> Value {
    json!({"type": "context", "elements": [{"type": "plain_text", "text": text}]})
}
