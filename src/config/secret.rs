use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::read_text;
use super::redaction::Redactor;
use crate::domain::{check_lent_variable, limits};

/// Reads secrets, and remembers them so that they can be kept out of what is stored and shown.
#[derive(Clone)]
pub struct Secrets {
    home: PathBuf,
    values: Vec<SecretString>,
    files: Vec<PathBuf>,
    lendable: BTreeMap<String, SecretString>,
    redactor: Arc<OnceLock<Redactor>>,
}

/// The path in `file:PATH`.
pub fn file_named(written: &str, home: &Path) -> Option<PathBuf> {
    let (scheme, path) = written.trim().split_once(':')?;
    scheme.eq_ignore_ascii_case("file").then(|| home.join(path.trim()))
}

impl Secrets {
    pub fn new(home: &Path) -> Self {
        Self {
            home: home.to_owned(),
            values: Vec::new(),
            files: Vec::new(),
            lendable: BTreeMap::new(),
            redactor: Arc::default(),
        }
    }

    /// Reads `env:NAME`, `file:PATH` or a literal. An error names the setting and never the value.
    pub fn resolve(&mut self, key: &str, written: &str) -> Result<SecretString, String> {
        let value = match (written.trim().split_once(':'), file_named(written, &self.home)) {
            (Some((scheme, name)), _) if scheme.eq_ignore_ascii_case("env") => {
                std::env::var(name.trim())
                    .map_err(|_| format!("{key}: the environment variable {name} is not set"))?
            }
            (_, Some(path)) => {
                if !self.files.contains(&path) {
                    self.files.push(path.clone());
                }
                read_text(&path, limits::MARKDOWN_FILE)
                    .map_err(|error| format!("{key}: {error}"))?
            }
            _ => written.to_owned(),
        };
        match value.trim() {
            "" => Err(format!("{key} is empty")),
            value if value.contains(char::is_control) => {
                Err(format!("{key} holds a line break or another control character"))
            }
            value => Ok(self.keep(value.into())),
        }
    }

    pub fn keep(&mut self, secret: SecretString) -> SecretString {
        self.values.push(secret.clone());
        self.redactor = Arc::default();
        secret
    }

    /// Keeps the secrets of an earlier config out of sight too: one that is no longer used may
    /// still be good.
    pub fn inherit(&mut self, earlier: &Self) {
        let mut known: HashSet<_> = self.values.iter().map(ExposeSecret::expose_secret).collect();
        let retired = earlier.values.iter().filter(|it| known.insert(it.expose_secret()));
        let retired: Vec<_> = retired.take(limits::RETIRED_SECRETS).cloned().collect();
        retired.into_iter().for_each(|secret| drop(self.keep(secret)));
    }

    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// An entry of `[secrets]`.
    pub fn add_lendable(&mut self, name: &str, written: &str) -> Result<(), String> {
        let key = format!("secrets.{name}");
        check_lent_variable(name).map_err(|problem| format!("{key}: {problem}"))?;
        let value = self.resolve(&key, written)?;
        self.lendable.insert(name.to_owned(), value);
        Ok(())
    }

    /// The names under `[secrets]`, in order.
    pub fn lendable_names(&self) -> impl Iterator<Item = &str> {
        self.lendable.keys().map(String::as_str)
    }

    pub fn lend(&self, name: &str) -> Result<&str, String> {
        self.lendable.get(name).map(ExposeSecret::expose_secret).ok_or_else(|| {
            format!(
                "the policy lends the secret {name}, which is not under [secrets] in layby.toml"
            )
        })
    }

    /// Takes out these secrets, and whatever has the shape of a well-known kind.
    pub fn redact(&self, text: String) -> String {
        self.redactor().redact(text)
    }

    /// Takes out only these secrets, for what people and models write: a key that is not ours
    /// may be just what they mean to use.
    pub fn withhold(&self, text: &mut String) {
        *text = self.redactor().redact_with(std::mem::take(text), Vec::new());
    }

    /// The same, for a text that is still growing.
    pub fn withhold_so_far(&self, mut text: String) -> String {
        self.withhold(&mut text);
        self.redactor().settled(&text).to_owned()
    }

    pub fn withhold_in(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.withhold(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.withhold_in(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.withhold_in(field)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    fn redactor(&self) -> &Redactor {
        let values = self.values.iter().map(ExposeSecret::expose_secret);
        self.redactor.get_or_init(|| Redactor::new(values))
    }
}
