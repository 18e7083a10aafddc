//! The `[mcp.<name>]` tables.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::secret::file_named;
use super::{Home, Secrets, base_url};
use crate::domain::{Digest, Span};

const USUAL_TIMEOUT: Duration = Duration::from_secs(120);
/// A literal is a secret if its key has one of these words, and it is too long to be a mere setting.
const CREDENTIALS: [&str; 5] = ["authorization", "key", "token", "secret", "password"];
const SHORTEST_CREDENTIAL: usize = 8;
const LONGEST_NAME: usize = 32;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct McpSection {
    command: Option<Vec<String>>,
    env: BTreeMap<String, String>,
    roots: Option<Vec<PathBuf>>,
    read_roots: Vec<PathBuf>,
    network: Option<bool>,
    sandbox: Option<bool>,
    url: Option<String>,
    token: Option<String>,
    headers: BTreeMap<String, String>,
    timeout: Option<Span>,
}

#[derive(Clone)]
pub struct McpConfig {
    pub name: String,
    pub transport: Transport,
    pub timeout: Duration,
    /// While it stays the same, an edit of the config leaves the server running.
    pub digest: Digest,
}

#[derive(Clone)]
pub enum Transport {
    Stdio(Launch),
    Http { url: String, headers: Vec<(String, SecretString)> },
}

#[derive(Clone)]
pub struct Launch {
    pub command: Vec<String>,
    pub environment: Vec<(String, SecretString)>,
    /// `None` is all that is not closed.
    pub roots: Option<Vec<PathBuf>>,
    pub read_roots: Vec<PathBuf>,
    pub network: bool,
    pub sandbox: bool,
}

impl McpSection {
    pub fn written_secrets(&self) -> impl Iterator<Item = &String> {
        self.env.values().chain(self.headers.values()).chain(&self.token)
    }

    pub fn resolve(
        self,
        name: String,
        home: &Home,
        secrets: &mut Secrets,
    ) -> Result<McpConfig, String> {
        let is_word = |word: &str| {
            !word.is_empty() && word.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-')
        };
        if name.len() > LONGEST_NAME || !name.split('_').all(is_word) {
            return Err(format!(
                "mcp.{name}: a server's name is up to {LONGEST_NAME} letters, digits, hyphens and single underscores"
            ));
        }
        // A plain value such as `debug` must not be redacted wherever it appears.
        let mut read = |(key, written): (&String, &String)| {
            let is_credential = CREDENTIALS.iter().any(|it| key.to_ascii_lowercase().contains(it));
            let is_secret = is_credential && written.trim().len() >= SHORTEST_CREDENTIAL
                || written.trim().to_ascii_lowercase().starts_with("env:")
                || file_named(written, home.root()).is_some();
            let value = if is_secret {
                secrets.resolve(&format!("mcp.{name}: {key}"), written)?
            } else {
                written.as_str().into()
            };
            Ok::<_, String>((key.clone(), value))
        };
        let mut values: Vec<_> =
            self.env.iter().chain(&self.headers).map(&mut read).collect::<Result<_, _>>()?;
        if let Some(token) = &self.token {
            let token = secrets.resolve(&format!("mcp.{name}.token"), token)?;
            values.push((
                "authorization".to_owned(),
                format!("Bearer {}", token.expose_secret()).into(),
            ));
        }
        let exposed: Vec<_> =
            values.iter().map(|(key, value)| (key, value.expose_secret())).collect();
        let digest = Digest::of(&(
            &self.command,
            &self.url,
            exposed,
            &self.roots,
            &self.read_roots,
            self.network,
            self.sandbox,
            self.timeout,
        ));
        let timeout =
            self.timeout.map(|it| it.0).filter(|it| !it.is_zero()).unwrap_or(USUAL_TIMEOUT);
        let transport =
            self.transport(values, home).map_err(|problem| format!("mcp.{name}: {problem}"))?;
        Ok(McpConfig { name, transport, timeout, digest })
    }

    fn transport(
        self,
        values: Vec<(String, SecretString)>,
        home: &Home,
    ) -> Result<Transport, String> {
        let is_confined = self.roots.is_some() || !self.read_roots.is_empty();
        let paths = |written: &[PathBuf]| {
            written.iter().map(|it| home.resolve(it)).collect::<Result<Vec<_>, _>>()
        };
        match (self.command, &self.url) {
            (Some(command), None) if command.is_empty() => Err("`command` is empty".into()),
            (Some(_), None) if self.token.is_some() || !self.headers.is_empty() => {
                Err("`token` and `headers` go with `url`; a command takes `env`".into())
            }
            (Some(_), None)
                if self.sandbox == Some(false) && (is_confined || self.network.is_some()) =>
            {
                Err("`roots`, `read_roots` and `network` need the sandbox".into())
            }
            (Some(command), None) => Ok(Transport::Stdio(Launch {
                command,
                environment: values,
                roots: is_confined.then(|| paths(&self.roots.unwrap_or_default())).transpose()?,
                read_roots: paths(&self.read_roots)?,
                network: self.network.unwrap_or(true),
                sandbox: self.sandbox.unwrap_or(true),
            })),
            (None, Some(_))
                if is_confined
                    || !self.env.is_empty()
                    || self.network.or(self.sandbox).is_some() =>
            {
                Err("`env`, `roots`, `read_roots`, `network` and `sandbox` go with `command`"
                    .into())
            }
            // Some servers tell a final slash from none.
            (None, Some(url)) => base_url("`url`", url)
                .map(|_| Transport::Http { url: url.trim().to_owned(), headers: values }),
            _ => Err("give either `command` or `url`".into()),
        }
    }
}
