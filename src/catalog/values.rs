//! The values of fields. In a file most are text, and in JSON they have types. An error
//! completes "its `key` ...".

use std::ops::RangeInclusive;

use serde_json::Value;

use super::keys::plain;
use crate::domain::text;

const SHOWN: usize = 60;

pub fn text(value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.trim().to_owned()),
        Value::Null => Ok(String::new()),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
        Value::Array(_) | Value::Object(_) => Err(wrong("text", value)),
    }
}

/// `None` if it is blank.
pub fn line(value: &Value) -> Result<Option<String>, String> {
    match text(value)? {
        line if line.contains('\n') => Err("runs over more than one line".into()),
        line => Ok(Some(line).filter(|_| !is_blank(value))),
    }
}

pub fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_str().is_some_and(|it| ["", "null", "~"].contains(&it.trim()))
}

/// Each choice is its spellings, the usual one first, and what they stand for.
pub fn choice<T: Copy>(value: &Value, choices: &[(&str, T)]) -> Result<T, String> {
    let word = plain(&text(value)?);
    let found = choices.iter().find(|(words, _)| words.split(' ').any(|it| plain(it) == word));
    found.map(|(_, meant)| *meant).ok_or_else(|| {
        let usual: Vec<_> = choices.iter().filter_map(|(it, _)| it.split(' ').next()).collect();
        wrong(&format!("one of {}", usual.join(", ")), value)
    })
}

pub fn flag(value: &Value) -> Result<bool, String> {
    choice(value, &[("true yes on", true), ("false no off", false)])
}

pub fn number(value: &Value, range: RangeInclusive<u32>) -> Result<u32, String> {
    let read = text(value)?.trim_end_matches(".0").parse().ok().filter(|it| range.contains(it));
    read.ok_or_else(|| {
        wrong(&format!("a whole number from {} to {}", range.start(), range.end()), value)
    })
}

/// A list, or text with commas. `none` is the empty list.
pub fn list(value: &Value) -> Result<Vec<String>, String> {
    let items = match value {
        _ if is_blank(value) => Vec::new(),
        Value::String(text) => pieces(text, |it| ",;\n".contains(it)),
        Value::Array(items) => {
            let items =
                items.iter().map(|it| text(it).map_err(|_| wrong("a list of names", value)));
            // YAML cuts `[Agent(a, b)]` at the comma.
            pieces(&items.collect::<Result<Vec<_>, _>>()?.join(","), |it| it == ',')
        }
        _ => return Err(wrong("a list of names", value)),
    };
    // What is left of a table that is not valid YAML, whose names may be those to leave out.
    let is_key = |it: &String| !it.contains('(') && (it.ends_with(':') || it.contains(": "));
    let is_open = |it: &String| it.matches('(').count() != it.matches(')').count();
    match items.as_slice() {
        _ if items.iter().any(is_open) => Err("has parentheses that do not pair".into()),
        _ if items.iter().any(is_key) => Err(wrong("a list of names", value)),
        [only] if only.eq_ignore_ascii_case("none") => Ok(Vec::new()),
        _ => Ok(items),
    }
}

/// Cuts at separators outside parentheses, and takes off the marks of a list.
pub fn pieces(text: &str, is_separator: impl Fn(char) -> bool) -> Vec<String> {
    let mut depth = 0_usize;
    let cuts = |sign: char| {
        depth = (depth + usize::from(sign == '(')).saturating_sub(usize::from(sign == ')'));
        depth == 0 && is_separator(sign)
    };
    let is_mark = |sign: char| sign.is_whitespace() || "[]\"'`“”‘’".contains(sign);
    let bare = |piece: &str| {
        let piece = piece.trim();
        let item = piece.strip_prefix('-').filter(|it| it.starts_with(char::is_whitespace));
        item.unwrap_or(piece).trim_end_matches('.').trim_matches(is_mark).to_owned()
    };
    text.split(cuts).map(bare).filter(|piece| !piece.is_empty()).collect()
}

pub fn wrong(wanted: &str, value: &Value) -> String {
    let written = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    format!("must be {wanted}, not {}", quoted(&written))
}

pub fn quoted(written: &str) -> String {
    let cut = if written.len() > SHOWN { "…" } else { "" };
    format!("`{}{cut}`", text::one_line(text::head(written, SHOWN)))
}
