//! What a platform tells about itself, so that the config and `layby init` need not know it.

use std::collections::BTreeMap;
use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};

use super::Platform;
use crate::domain::Digest;

pub struct PlatformKind {
    /// As in its routes, its config table and people's account ids.
    pub name: &'static str,
    /// `None` for one that people host themselves.
    pub usual_base: Option<&'static str>,
    /// Those of its table beyond the ones that all platforms have.
    pub keys: &'static [Key],
    /// Whether its groups can be roles.
    pub has_groups: bool,
    pub example_channel: &'static str,
    pub is_user_id: fn(&str) -> bool,
    /// What is wrong with its table, given the ids of its channels.
    pub check: fn(&Account, &[&str]) -> Result<(), String>,
    pub connect: fn(&Account) -> Result<Arc<dyn Platform>, String>,
}

pub struct Key {
    pub name: &'static str,
    pub form: KeyForm,
    /// `layby init` asks these in order, until one is answered.
    pub question: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum KeyForm {
    Secret,
    Secrets,
    /// The service's own address, which gets this route unless it has it.
    Url(&'static str),
}

/// All that an adapter knows of the config.
pub struct Account {
    pub api_base: String,
    pub bot_token: SecretString,
    /// By the name of each [`Key`] that is set.
    pub own: BTreeMap<&'static str, Vec<SecretString>>,
}

impl Account {
    pub fn secrets(&self, key: &Key) -> Vec<SecretString> {
        self.own.get(key.name).cloned().unwrap_or_default()
    }

    pub fn secret(&self, key: &Key) -> Option<SecretString> {
        self.secrets(key).pop()
    }

    pub fn url(&self, key: &Key) -> Option<String> {
        self.secret(key).map(|url| url.expose_secret().to_owned())
    }

    /// While it stays the same, an edit of the config keeps the connection.
    pub fn digest(&self) -> Digest {
        let own = self.own.iter().flat_map(|(key, all)| all.iter().map(move |it| (key, it)));
        let own = Vec::from_iter(own.map(|(key, value)| (key, value.expose_secret())));
        Digest::of(&(&self.api_base, self.bot_token.expose_secret(), own))
    }
}
