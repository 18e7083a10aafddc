use std::path::{Path, PathBuf};

use secrecy::{ExposeSecret, SecretString};

use super::read_text;
use crate::domain::limits;

/// A shorter secret would match ordinary text.
const SHORTEST_REDACTED: usize = 8;

/// Reads secrets, and remembers them so that they can be kept out of what is stored and shown.
#[derive(Clone)]
pub struct Secrets {
    home: PathBuf,
    values: Vec<SecretString>,
    files: Vec<PathBuf>,
}

impl Secrets {
    pub fn new(home: &Path) -> Self {
        Self { home: home.to_owned(), values: Vec::new(), files: Vec::new() }
    }

    /// Reads `env:NAME`, `file:PATH` or a literal. An error names the setting and never the value.
    pub fn resolve(&mut self, key: &str, written: &str) -> Result<SecretString, String> {
        let value = match written.trim().split_once(':') {
            Some((scheme, name)) if scheme.eq_ignore_ascii_case("env") => {
                std::env::var(name.trim())
                    .map_err(|_| format!("{key}: the environment variable {name} is not set"))?
            }
            Some((scheme, path)) if scheme.eq_ignore_ascii_case("file") => {
                let path = self.home.join(path.trim());
                self.files.push(path.clone());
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
        secret
    }

    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    pub fn redact(&self, mut text: String) -> String {
        for secret in self.values.iter().map(ExposeSecret::expose_secret) {
            if secret.len() >= SHORTEST_REDACTED && text.contains(secret) {
                text = text.replace(secret, "[redacted]");
            }
        }
        text
    }
}
