//! Which model to use: the one that the config names, else the environment's, else the tour.

use std::collections::BTreeMap;
use std::path::PathBuf;

use secrecy::SecretString;

use super::schema::{ProviderKind, ProviderSection, TokenField};
use super::{Home, Secrets, base_url};

const OPENAI_URL: &str = "https://api.openai.com/v1";
const OPENAI_MODEL: &str = "gpt-4.1";

pub enum ModelConfig {
    OpenAi(OpenAiConfig),
    Script(PathBuf),
    /// The built-in script that plays when no model is set.
    Tour,
}

#[derive(Clone)]
pub struct OpenAiConfig {
    pub base_url: String,
    pub api_key: Option<SecretString>,
    pub model: String,
    pub max_tokens: Option<(TokenField, u32)>,
}

pub fn from_file(
    choice: &str,
    providers: &BTreeMap<String, ProviderSection>,
    home: &Home,
    secrets: &mut Secrets,
) -> Result<ModelConfig, String> {
    let (name, model) = choice.split_once('/').unwrap_or((choice, ""));
    let found = providers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
    let (_, provider) = found.ok_or_else(|| format!("there is no [providers.{name}]"))?;
    match provider.kind {
        ProviderKind::Script => {
            let file = provider
                .file
                .as_ref()
                .ok_or_else(|| format!("[providers.{name}] needs a `file`"))?;
            Ok(ModelConfig::Script(home.root().join(file)))
        }
        ProviderKind::OpenAi if model.is_empty() => {
            Err(format!("name the model too, as \"{name}/<model>\""))
        }
        ProviderKind::OpenAi => {
            let api_key = provider
                .api_key
                .as_ref()
                .map(|key| secrets.resolve(&format!("providers.{name}.api_key"), key));
            let url = provider.base_url.as_deref().unwrap_or(OPENAI_URL);
            Ok(ModelConfig::OpenAi(OpenAiConfig {
                base_url: base_url(&format!("providers.{name}.base_url"), url)?,
                api_key: api_key.transpose()?,
                model: model.to_owned(),
                max_tokens: provider
                    .max_tokens
                    .map(|cap| (provider.max_tokens_field.unwrap_or(TokenField::MaxTokens), cap)),
            }))
        }
    }
}

/// The model of a home that names none.
pub fn from_env(secrets: &mut Secrets) -> Result<ModelConfig, String> {
    let variable = |name| {
        std::env::var(name)
            .ok()
            .map(|value| value.trim().to_owned())
            .filter(|value| !value.is_empty())
    };
    let api_key = variable("OPENAI_API_KEY").map(|key| secrets.keep(key.into()));
    let (url, model) = match (variable("LAYBY_BASE_URL"), variable("LAYBY_MODEL"), &api_key) {
        (None, None, None) => return Ok(ModelConfig::Tour),
        (Some(url), Some(model), _) => (url, model),
        (None, model, Some(_)) => (OPENAI_URL.to_owned(), model.unwrap_or(OPENAI_MODEL.to_owned())),
        (Some(_), None, _) => {
            return Err(
                "no model is named here, and LAYBY_BASE_URL is set without LAYBY_MODEL".into()
            );
        }
        (None, Some(_), None) => {
            return Err("no model is named here, and LAYBY_MODEL is set without LAYBY_BASE_URL or OPENAI_API_KEY".into());
        }
    };
    Ok(ModelConfig::OpenAi(OpenAiConfig {
        base_url: base_url("LAYBY_BASE_URL", &url)?,
        api_key,
        model,
        max_tokens: None,
    }))
}
