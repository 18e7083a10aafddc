use std::path::Path;

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::ConfigError;
use super::text::{line_of, read_text};
use crate::domain::limits;

/// Tables whose keys are the user's own names, and keep their case.
const NAME_TABLES: [&str; 4] = ["providers", "people", "channels", "secrets"];
/// A table that is passed on untouched.
const DATA_TABLE: &str = "arguments";

pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T, ConfigError> {
    parse_toml(&read_text(path, limits::SETTINGS_FILE)?)
        .map_err(|problem| ConfigError::in_file(path, problem))
}

/// Keys may be in any letter case. An error gives the line's number but not its text, which may hold a secret.
pub fn parse_toml<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let at = |offset: usize, problem: &str| {
        format!("line {}: {problem}", line_of(text.as_bytes(), offset))
    };
    let explain =
        |error: toml::de::Error| at(error.span().map_or(0, |span| span.start), error.message());
    let mut root = DeTable::parse(text).map_err(explain)?;
    fold_keys(root.get_mut(), false).map_err(|key| {
        at(
            key.span().start,
            &format!("`{}` is there twice, in different letter case", key.get_ref()),
        )
    })?;
    T::deserialize(Deserializer::from(root)).map_err(explain)
}

fn fold_keys(table: &mut DeTable, are_names: bool) -> Result<(), Spanned<String>> {
    for (mut key, mut value) in std::mem::take(table) {
        if !are_names {
            key.get_mut().to_mut().make_ascii_lowercase();
        }
        let name = key.get_ref().as_ref();
        if are_names || name != DATA_TABLE {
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
