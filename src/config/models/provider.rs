//! A provider, and how it makes a whole description of any model from the model's name.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;

use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::environment::Environment;
use super::schema::{
    Dialect, ModelSection, OpenAiApi, Price, ProviderKind, ProviderSection, TokenField,
};
use crate::config::{Home, Secrets, base_url};

const OPENAI_URL: &str = "https://api.openai.com/v1";
const ANTHROPIC_URL: &str = "https://api.anthropic.com/v1";
const OLLAMA_PORT: u16 = 11434;

const WINDOW: u64 = 128_000;
const ANTHROPIC_WINDOW: u64 = 200_000;
/// What Ollama gives a model on most machines, unless its owner has set more.
const OLLAMA_WINDOW: u64 = 4_096;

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

#[derive(Clone, PartialEq)]
pub struct Remote {
    pub protocol: Protocol,
    pub base_url: String,
    pub api_key: Option<ApiKey>,
    pub model: String,
    pub max_tokens: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Protocol {
    Chat { dialect: Dialect, cap: TokenField },
    Responses,
    Anthropic { adaptive_thinking: bool },
}

#[derive(Clone)]
pub struct ApiKey(pub SecretString);

impl PartialEq for ApiKey {
    fn eq(&self, other: &Self) -> bool {
        self.0.expose_secret() == other.0.expose_secret()
    }
}

impl Protocol {
    pub fn name(self) -> &'static str {
        match self {
            Self::Chat { .. } => "Chat Completions",
            Self::Responses => "Responses",
            Self::Anthropic { .. } => "Anthropic Messages",
        }
    }
}

impl ModelConfig {
    pub(super) fn tour() -> Self {
        Self { id: "script/tour".into(), window: WINDOW, price: None, source: Source::Tour }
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
        let source = match self.script() {
            Some(_) if own.base_url.is_some() || matches!(own.api_key, Some(Some(_))) => {
                return Err(format!("{name} is a script, which has no base_url or api_key"));
            }
            Some(file) => Source::Script(file.clone()),
            None if model.is_empty() => {
                return Err(format!("name the model too, as \"{name}/<model>\""));
            }
            None => Source::Remote(self.remote(model, listed, own)?),
        };
        let usual_window = match &source {
            Source::Remote(remote) => match remote.protocol {
                Protocol::Anthropic { .. } => ANTHROPIC_WINDOW,
                Protocol::Chat { dialect: Dialect::Ollama, .. } => OLLAMA_WINDOW,
                _ => WINDOW,
            },
            _ => WINDOW,
        };
        let window = listed.context_window.or(section.context_window);
        Ok(ModelConfig {
            id: format!("{name}/{model}"),
            window: window.map_or(usual_window, NonZeroU64::get),
            price: listed.price.or(section.price),
            source,
        })
    }

    fn remote(&self, model: &str, listed: ModelSection, own: Overrides) -> Result<Remote, String> {
        let Self { name, section, .. } = self;
        let is_anthropic = section.kind == ProviderKind::Anthropic;
        let url = own.base_url.as_ref().or(section.base_url.as_ref()).map(String::as_str);
        let url = url.unwrap_or(if is_anthropic { ANTHROPIC_URL } else { OPENAI_URL });
        let mut base_url = base_url(&format!("providers.{name}.base_url"), url)?;
        let protocol = if is_anthropic {
            // Anthropic's own clients take the URL without it.
            if !base_url.ends_with("/v1") {
                base_url.push_str("/v1");
            }
            let adaptive_thinking = listed.adaptive_thinking.unwrap_or(!needs_a_budget(model));
            Protocol::Anthropic { adaptive_thinking }
        } else {
            openai_protocol(section, &base_url)
        };
        Ok(Remote {
            protocol,
            base_url,
            api_key: own.api_key.map_or_else(|| self.api_key.clone(), Ok)?.map(ApiKey),
            model: model.to_owned(),
            max_tokens: listed.max_tokens.or(section.max_tokens).map(NonZeroU32::get),
        })
    }
}

/// A key that its kind would ignore is a mistake.
fn check_keys(name: &str, section: &ProviderSection) -> Result<(), String> {
    use ProviderKind::{Anthropic, OpenAi, Script};
    let adaptive = section.models.values().any(|model| model.adaptive_thinking.is_some());
    let keys: [(_, _, &[_]); 7] = [
        ("base_url", section.base_url.is_some(), &[OpenAi, Anthropic]),
        ("api_key", section.api_key.is_some(), &[OpenAi, Anthropic]),
        ("api", section.api.is_some(), &[OpenAi]),
        ("dialect", section.dialect.is_some(), &[OpenAi]),
        ("max_tokens_field", section.max_tokens_field.is_some(), &[OpenAi]),
        ("adaptive_thinking", adaptive, &[Anthropic]),
        ("file", section.file.is_some(), &[Script]),
    ];
    let kind = section.kind;
    match keys.iter().find(|(_, is_set, kinds)| *is_set && !kinds.contains(&kind)) {
        Some((key, ..)) => {
            Err(format!("[providers.{name}] is of kind {kind}, which has no `{key}`"))
        }
        None if kind == Script && section.file.is_none() => {
            Err(format!("[providers.{name}] needs a `file`"))
        }
        None if name.contains('/') => Err(format!("the provider's name {name} cannot hold a `/`")),
        None => Ok(()),
    }
}

fn openai_protocol(section: &ProviderSection, base_url: &str) -> Protocol {
    let url = Url::parse(base_url).ok();
    let host = url.as_ref().and_then(Url::host_str).unwrap_or_default();
    let is_openai = host == "api.openai.com";
    if section.api.map_or(is_openai, |api| api == OpenAiApi::Responses) {
        return Protocol::Responses;
    }
    let dialect = section.dialect.unwrap_or(match host {
        "openrouter.ai" => Dialect::OpenRouter,
        "generativelanguage.googleapis.com" => Dialect::Gemini,
        "api.deepseek.com" => Dialect::DeepSeek,
        _ if url.as_ref().and_then(Url::port) == Some(OLLAMA_PORT) => Dialect::Ollama,
        _ => Dialect::Generic,
    });
    let usual_cap = if is_openai { TokenField::MaxCompletionTokens } else { TokenField::MaxTokens };
    Protocol::Chat { dialect, cap: section.max_tokens_field.unwrap_or(usual_cap) }
}

/// Claude models before 4.6, whose names go `claude-3-7-sonnet` or `claude-opus-4-5-20251101`.
fn needs_a_budget(model: &str) -> bool {
    let mut version = model.split(['-', '.']).filter_map(|part| part.parse::<u8>().ok());
    model.contains("claude")
        && version.next().is_some_and(|major| (major, version.next().unwrap_or(0)) < (4, 6))
}
