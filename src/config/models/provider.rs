//! A provider, and how it makes a whole description of any model from the model's name.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;

use secrecy::SecretString;

use super::environment::Environment;
use super::schema::{Kind, ModelSection, ProviderSection};
use crate::config::{Home, Secrets, base_url};
use crate::domain::Price;
use crate::provider::{ProviderKind, Remote, Tuning, USUAL_WINDOW};

#[derive(Clone, PartialEq)]
pub struct ModelConfig {
    /// `provider/model`.
    pub id: String,
    pub window: u64,
    pub price: Option<Price>,
    pub source: Source,
}

#[derive(Clone, PartialEq)]
pub enum Source {
    Remote(Remote),
    Script(PathBuf),
    /// The built-in script that plays when no model is set.
    Tour,
}

impl ModelConfig {
    pub(super) fn tour() -> Self {
        Self { id: "script/tour".into(), window: USUAL_WINDOW, price: None, source: Source::Tour }
    }
}

/// What an agent has in place of its provider's settings.
#[derive(Default)]
pub struct Overrides {
    pub base_url: Option<String>,
    /// `Some(None)` sends no key.
    pub api_key: Option<Option<SecretString>>,
}

pub struct Provider {
    pub name: String,
    section: ProviderSection,
    /// The key of a provider that no model uses need not be there.
    api_key: Result<Option<SecretString>, String>,
    /// Its key is one of the environment's, which all share.
    pub is_ambient: bool,
}

impl Provider {
    pub fn new(
        name: String,
        mut section: ProviderSection,
        environment: &Environment,
        home: &Home,
        secrets: &mut Secrets,
    ) -> Result<Self, String> {
        check_keys(&name, &section)?;
        section.file = section.file.map(|file| home.root().join(file));
        if section.api_key.is_none() && section.base_url.is_none() {
            let (base_url, key) = environment.url_and_key(section.kind);
            return Ok(Self::ambient(&name, ProviderSection { base_url, ..section }, key));
        }
        let written = section.api_key.as_ref();
        let api_key = written.map(|key| secrets.resolve(&format!("providers.{name}.api_key"), key));
        Ok(Self { name, api_key: api_key.transpose(), section, is_ambient: false })
    }

    pub fn ambient(name: &str, section: ProviderSection, key: Option<SecretString>) -> Self {
        Self { name: name.to_owned(), section, api_key: Ok(key), is_ambient: true }
    }

    pub fn script(&self) -> Option<&PathBuf> {
        self.section.file.as_ref()
    }

    pub fn model(&self, model: &str, own: Overrides) -> Result<ModelConfig, String> {
        let Self { name, section, .. } = self;
        let listed = section.models.get(&model.to_ascii_lowercase()).copied().unwrap_or_default();
        let source = match section.kind {
            Kind::Script if own.base_url.is_some() || matches!(own.api_key, Some(Some(_))) => {
                return Err(format!("{name} is a script, which has no base_url or api_key"));
            }
            Kind::Script => Source::Script(section.file.clone().unwrap_or_default()),
            Kind::Served(_) if model.is_empty() => {
                return Err(format!("name the model too, as \"{name}/<model>\""));
            }
            Kind::Served(kind) => Source::Remote(self.remote(kind, model, listed, own)?),
        };
        let usual_window = match &source {
            Source::Remote(remote) => remote.protocol.usual_window(),
            _ => USUAL_WINDOW,
        };
        let window = listed.context_window.or(section.context_window);
        Ok(ModelConfig {
            id: format!("{name}/{model}"),
            window: window.map_or(usual_window, NonZeroU64::get),
            price: listed.price.or(section.price),
            source,
        })
    }

    fn remote(
        &self,
        kind: &ProviderKind,
        model: &str,
        listed: ModelSection,
        own: Overrides,
    ) -> Result<Remote, String> {
        let Self { name, section, .. } = self;
        let url = own.base_url.as_deref().or(section.base_url.as_deref()).unwrap_or(kind.usual_url);
        let base_url = base_url(&format!("providers.{name}.base_url"), url)?;
        let ProviderSection { api, dialect, max_tokens_field, .. } = *section;
        let tuning =
            Tuning { api, dialect, max_tokens_field, adaptive_thinking: listed.adaptive_thinking };
        Ok(Remote {
            protocol: (kind.protocol)(&base_url, model, tuning),
            base_url,
            api_key: own.api_key.map_or_else(|| self.api_key.clone(), Ok)?,
            model: model.to_owned(),
            max_tokens: listed.max_tokens.or(section.max_tokens).map(NonZeroU32::get),
        })
    }
}

/// A key that its kind would ignore is a mistake.
fn check_keys(name: &str, section: &ProviderSection) -> Result<(), String> {
    let keys = [
        ("base_url", section.base_url.is_some()),
        ("api_key", section.api_key.is_some()),
        ("api", section.api.is_some()),
        ("dialect", section.dialect.is_some()),
        ("max_tokens_field", section.max_tokens_field.is_some()),
        ("adaptive_thinking", section.models.values().any(|it| it.adaptive_thinking.is_some())),
        ("file", section.file.is_some()),
    ];
    let known = match section.kind {
        Kind::Served(kind) => [&["base_url", "api_key"], kind.keys].concat(),
        Kind::Script => vec!["file"],
    };
    match keys.iter().find(|(key, is_set)| *is_set && !known.contains(key)) {
        Some((key, _)) => Err(format!(
            "[providers.{name}] is of kind {}, which has no `{key}`",
            section.kind.name()
        )),
        None if matches!(section.kind, Kind::Script) && section.file.is_none() => {
            Err(format!("[providers.{name}] needs a `file`"))
        }
        None if name.contains('/') => Err(format!("the provider's name {name} cannot hold a `/`")),
        None => Ok(()),
    }
}
