use std::path::Path;

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::ConfigError;
use super::text::{line_of, read_text};
use crate::domain::limits;
use crate::domain::text::closest;

/// Tables whose keys are the user's own names, and keep their case.
const NAME_TABLES: [&str; 6] = ["providers", "people", "channels", "secrets", "mcp", "env"];
/// Tables whose keys belong to others, and are passed on untouched.
const DATA_TABLES: [&str; 3] = ["arguments", "filter", "ignore"];

pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T, ConfigError> {
    parse_toml(&read_text(path, limits::SETTINGS_FILE)?)
        .map_err(|problem| ConfigError::in_file(path, problem))
}

/// Keys may be in any letter case. An error gives the line's number but not its text, which may hold a secret.
pub fn parse_toml<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let at = |offset: usize, problem: &str| {
        format!("line {}: {problem}", line_of(text.as_bytes(), offset))
    };
    let explain = |error: toml::de::Error| {
        at(error.span().map_or(0, |span| span.start), &with_suggestion(error.message()))
    };
    let mut root = DeTable::parse(text).map_err(explain)?;
    fold_keys(root.get_mut(), false).map_err(|key| {
        at(
            key.span().start,
            &format!("`{}` is there twice, in different letter case", key.get_ref()),
        )
    })?;
    T::deserialize(Deserializer::from(root)).map_err(explain)
}

/// Says which of the expected words was probably meant.
fn with_suggestion(message: &str) -> String {
    let suggestion = || {
        let (word, rest) = message.split_once('`')?.1.split_once('`')?;
        let (_, expected) = rest.split_once("one of").or_else(|| rest.split_once("expected `"))?;
        let is_edge = |c: char| !c.is_ascii_alphanumeric() && c != '_';
        closest(word, expected.split(is_edge).filter(|it| !["", "or"].contains(it)))
    };
    let message = message.replace("unknown field", "unknown key");
    let message = match message.rsplit_once("expected ") {
        Some((start, "u8")) => format!("{start}expected a whole number from 0 to 255"),
        Some((start, "u16" | "u32" | "u64" | "usize")) => format!("{start}expected a whole number"),
        Some((start, "f32" | "f64")) => format!("{start}expected a number"),
        _ => message,
    };
    match suggestion() {
        Some(meant) => format!("{message}. Did you mean `{meant}`?"),
        None => message,
    }
}

/// The line of the last of these keys and list positions that the text has.
pub fn line_of_key(text: &str, keys: &[String]) -> usize {
    lines_of_keys(text)(keys)
}

/// Like [`line_of_key`], with the text parsed only once.
pub fn lines_of_keys(text: &str) -> impl Fn(&[String]) -> usize {
    let root = DeTable::parse(text).map(Spanned::into_inner).unwrap_or_default();
    let root = Spanned::new(0..0, DeValue::Table(root));
    let ends: Vec<_> = text.match_indices('\n').map(|(offset, _)| offset).collect();
    move |keys| {
        let mut found = &root;
        for key in keys {
            let next = match found.get_ref() {
                DeValue::Array(items) => key.parse().ok().and_then(|at: usize| items.get(at)),
                DeValue::Table(table) => {
                    let mut entries = table.iter();
                    entries.find(|(own, _)| own.get_ref().eq_ignore_ascii_case(key)).map(|it| it.1)
                }
                _ => None,
            };
            let Some(next) = next else { break };
            found = next;
        }
        1 + ends.partition_point(|end| *end < found.span().start)
    }
}

fn fold_keys(table: &mut DeTable, are_names: bool) -> Result<(), Spanned<String>> {
    for (mut key, mut value) in std::mem::take(table) {
        if !are_names {
            key.get_mut().to_mut().make_ascii_lowercase();
        }
        let name = key.get_ref().as_ref();
        if are_names || !DATA_TABLES.contains(&name) {
            fold_value(value.get_mut(), !are_names && NAME_TABLES.contains(&name))?;
        }
        let clash = Spanned::new(key.span(), name.to_owned());
        if table.insert(key, value).is_some() {
            return Err(clash);
        }
    }
    Ok(())
}

fn fold_value(value: &mut DeValue, holds_names: bool) -> Result<(), Spanned<String>> {
    match value {
        DeValue::Table(table) => fold_keys(table, holds_names),
        DeValue::Array(items) => {
            items.iter_mut().try_for_each(|item| fold_value(item.get_mut(), false))
        }
        _ => Ok(()),
    }
}
