//! Making untrusted text safe to show.

use std::borrow::Cow;

use serde_json::Value;

use super::RATIONALE;

pub const MAY_HAVE_RUN: &str =
    "Warning: this request was restored from a backup, so the call may already have run.";

/// The longest start of `text` that has at most `bytes` bytes.
pub fn head(text: &str, bytes: usize) -> &str {
    (0..=bytes.min(text.len())).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}

/// The longest end of `text` that has at most `bytes` bytes.
pub fn tail(text: &str, bytes: usize) -> &str {
    (text.len().saturating_sub(bytes)..).find_map(|start| text.get(start..)).unwrap_or_default()
}

/// Cuts the middle out, down to about `bytes`, and says so.
pub fn ends(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    let (head, tail) = (head(text, bytes / 2), tail(text, bytes / 2));
    format!("{head}\n[cut: {} bytes]\n{tail}", text.len() - head.len() - tail.len()).into()
}

/// Cuts to about `bytes` and says so.
pub fn bounded(text: &str, bytes: usize) -> Cow<'_, str> {
    let kept = head(text, bytes);
    match text.len() - kept.len() {
        0 => text.into(),
        cut => format!("{kept}\n[cut: {cut} more bytes]").into(),
    }
}

/// Spells out characters that steer a terminal, hide text or change its direction.
pub fn visible(text: &str) -> String {
    escape_where(text, is_hidden)
}

fn escape_where(text: &str, is_hidden: impl Fn(char) -> bool) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_hidden(character) {
            shown.extend(character.escape_unicode());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// For what an approver reads. It also spells out joiners, selectors and unusual spaces, which
/// belong in prose but make two commands look alike.
pub fn exact(text: &str) -> String {
    escape_where(text, |character| {
        is_hidden(character)
            || is_joiner(character)
            || (character.is_whitespace() && !character.is_ascii())
    })
}

/// Like [`visible`], on one line.
pub fn one_line(text: &str) -> String {
    visible(&text.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// The start of a text, on one line, with any cut marked.
pub fn excerpt(text: &str, bytes: usize) -> String {
    let start = head(text.trim(), bytes);
    one_line(start) + if start.len() < text.trim().len() { "…" } else { "" }
}

/// It leaves no mark of its own.
pub fn is_unseen(character: char) -> bool {
    character.is_whitespace() || is_hidden(character) || is_joiner(character)
}

fn is_joiner(character: char) -> bool {
    matches!(character, '\u{200c}' | '\u{200d}' | '\u{fe0e}' | '\u{fe0f}' | '\u{2800}')
}

fn is_hidden(character: char) -> bool {
    match character {
        '\n' | '\t' => false,
        // Unicode's format characters and those that it lets a renderer ignore, but for the two
        // selectors that choose an emoji's look.
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{3164}' | '\u{feff}' => {
            true
        }
        '\u{17b4}'
        | '\u{17b5}'
        | '\u{180b}'..='\u{180f}'
        | '\u{200b}'
        | '\u{200e}'
        | '\u{200f}' => true,
        '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{fe00}'..='\u{fe0d}' => true,
        '\u{ffa0}' | '\u{fff0}'..='\u{fffb}' | '\u{1bca0}'..='\u{1bca3}' => true,
        '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}' => true,
        other => other.is_control(),
    }
}

/// A call's arguments as an approver reads them: a lone string bare, others with their
/// names, the short ones first so that a long one cannot push them out of sight.
pub fn describe_arguments(arguments: &Value) -> String {
    let Some(fields) = arguments.as_object() else {
        return "(the stored arguments cannot be read)".to_owned();
    };
    let fields: Vec<_> = fields.iter().filter(|(name, _)| *name != RATIONALE).collect();
    if let [(_, Value::String(only))] = fields.as_slice() {
        return exact(only);
    }
    let mut lines: Vec<_> = fields
        .iter()
        .map(|(name, value)| match value {
            // Indented, so that a value cannot pose as another argument.
            Value::String(text) => format!("{name}: {}", text.replace('\n', "\n    ")),
            other => format!("{name}: {other}"),
        })
        .collect();
    lines.sort_by_key(String::len);
    exact(&lines.join("\n"))
}

/// A string, number or boolean as it is compared and shown.
pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

/// The known word that an unknown one is probably a slip for.
pub fn closest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_COMPARED: usize = 64;
    let word = head(word, LONGEST_COMPARED).to_lowercase();
    let scored = known.into_iter().map(|it| (strsim::jaro_winkler(&word, it), it));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, it)| it)
}

/// The items that have any of a query's words, those with the most first. No words match all.
pub fn best_matches<Item>(
    query: &str,
    items: impl Iterator<Item = Item>,
    text: impl Fn(&Item) -> String,
) -> Vec<Item> {
    const MOST_WORDS: usize = 32;
    let query = query.to_lowercase();
    let words: Vec<_> = query
        .split(|it: char| !it.is_alphanumeric())
        .filter(|it| !it.is_empty())
        .take(MOST_WORDS)
        .collect();
    let scored = |item| {
        let text = text(&item).to_lowercase();
        (words.iter().filter(|word| text.contains(**word)).count(), item)
    };
    let mut found: Vec<_> =
        items.map(scored).filter(|(hits, _)| *hits > 0 || words.is_empty()).collect();
    found.sort_by_key(|(hits, _)| std::cmp::Reverse(*hits));
    found.into_iter().map(|(_, item)| item).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_cut_falls_between_characters_and_is_marked() {
        assert_eq!(bounded("aé", 2), "a\n[cut: 2 more bytes]");
        assert_eq!(bounded("aé", 3), "aé");
    }

    #[test]
    fn escapes_and_direction_changes_are_spelled_out() {
        assert_eq!(visible("a\x1b[2J\r\u{202e}b\n你"), "a\\u{1b}[2J\\u{d}\\u{202e}b\n你");
    }

    #[test]
    fn a_long_argument_neither_hides_nor_imitates_a_short_one() {
        let arguments = json!({"content": "x\npath: harmless", "path": "a", "_rationale": "r"});
        assert_eq!(describe_arguments(&arguments), "path: a\ncontent: x\n    path: harmless");
    }
}
