//! The providers and the model that environment variables stand for.

use secrecy::SecretString;

use super::provider::Provider;
use super::schema::{ProviderKind, ProviderSection};
use crate::config::{Secrets, base_url};

const OPENAI_MODEL: &str = "gpt-4.1";
const ANTHROPIC_MODEL: &str = "claude-sonnet-5-5";
/// The name of the provider at `LAYBY_BASE_URL`.
const SERVER: &str = "env";

pub struct Environment {
    openai_key: Option<SecretString>,
    anthropic_key: Option<SecretString>,
    anthropic_url: Option<String>,
    url: Option<String>,
    model: Option<String>,
}

impl Environment {
    /// A key is a secret whether or not it is used.
    pub fn read(variable: impl Fn(&str) -> Option<String>, secrets: &mut Secrets) -> Self {
        let set = |name| Some(variable(name)?.trim().to_owned()).filter(|value| !value.is_empty());
        let mut key = |name| set(name).map(|key| secrets.keep(key.into()));
        Self {
            openai_key: key("OPENAI_API_KEY"),
            anthropic_key: key("ANTHROPIC_API_KEY"),
            anthropic_url: set("ANTHROPIC_BASE_URL"),
            url: set("LAYBY_BASE_URL"),
            model: set("LAYBY_MODEL"),
        }
    }

    /// For a provider that names neither. With a URL beside it, a key is that server's.
    pub fn url_and_key(&self, kind: ProviderKind) -> (Option<String>, Option<SecretString>) {
        match kind {
            ProviderKind::OpenAi => (None, self.openai_key.clone()),
            ProviderKind::Anthropic => (self.anthropic_url.clone(), self.anthropic_key.clone()),
            ProviderKind::Script => (None, None),
        }
    }

    pub fn providers(&self) -> Vec<Provider> {
        let provider = |name: &str, kind, url: &Option<String>, key: &Option<SecretString>| {
            Provider::ambient(name, ProviderSection::new(kind, url.clone()), key.clone())
        };
        let (openai, anthropic) = (ProviderKind::OpenAi, ProviderKind::Anthropic);
        let mut providers = Vec::new();
        if self.url.is_some() {
            providers.push(provider(SERVER, openai, &self.url, &self.openai_key));
        } else if self.openai_key.is_some() {
            providers.push(provider("openai", openai, &None, &self.openai_key));
        }
        if self.anthropic_key.is_some() {
            let (url, key) = (&self.anthropic_url, &self.anthropic_key);
            providers.push(provider("anthropic", anthropic, url, key));
        }
        providers
    }

    /// The main model of a home that names none, as `provider/model`.
    pub fn choice(&self) -> Result<Option<String>, String> {
        let model = self.model.as_deref();
        if let Some(url) = &self.url {
            base_url("LAYBY_BASE_URL", url)?;
            let unnamed = "no model is named here, and LAYBY_BASE_URL is set without LAYBY_MODEL";
            return Ok(Some(format!("{SERVER}/{}", model.ok_or(unnamed)?)));
        }
        let is_claude = model.is_some_and(|it| it.to_ascii_lowercase().starts_with("claude"));
        if self.anthropic_key.is_some() && (is_claude || self.openai_key.is_none()) {
            self.anthropic_url
                .iter()
                .try_for_each(|url| base_url("ANTHROPIC_BASE_URL", url).map(drop))?;
            return Ok(Some(format!("anthropic/{}", model.unwrap_or(ANTHROPIC_MODEL))));
        }
        match (&self.openai_key, model) {
            (Some(_), model) => Ok(Some(format!("openai/{}", model.unwrap_or(OPENAI_MODEL)))),
            (None, None) => Ok(None),
            (None, Some(_)) => Err("no model is named here, and LAYBY_MODEL is set without LAYBY_BASE_URL, OPENAI_API_KEY or ANTHROPIC_API_KEY".into()),
        }
    }
}
