//! The parts of `layby.toml` that are about models, as they are written.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::{Price, Thinking, described_as};
use crate::provider::openai::{Dialect, OpenAiApi, TokenField};
use crate::provider::{PROVIDERS, ProviderKind};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ModelsSection {
    pub main: Option<String>,
    pub compaction: Option<String>,
    pub fallback: Option<String>,
    /// From names such as `sonnet` to a model or a role.
    pub aliases: std::collections::BTreeMap<String, String>,
    pub thinking: Option<Thinking>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSection {
    pub model: Option<String>,
    pub base_url: Option<String>,
    pub api_key: Option<String>,
    pub thinking: Option<Thinking>,
    pub isolated: bool,
    pub children_model: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProviderSection {
    pub kind: Kind,
    pub base_url: Option<String>,
    pub api_key: Option<String>,
    pub api: Option<OpenAiApi>,
    pub dialect: Option<Dialect>,
    pub max_tokens_field: Option<TokenField>,
    pub file: Option<PathBuf>,
    // These three are the defaults of its models.
    pub context_window: Option<NonZeroU64>,
    pub max_tokens: Option<NonZeroU32>,
    pub price: Option<Price>,
    /// By name, in lower case.
    #[serde(default)]
    pub models: BTreeMap<String, ModelSection>,
}

impl ProviderSection {
    pub fn new(kind: Kind, base_url: Option<String>) -> Self {
        Self {
            kind,
            base_url,
            api_key: None,
            api: None,
            dialect: None,
            max_tokens_field: None,
            file: None,
            context_window: None,
            max_tokens: None,
            price: None,
            models: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ModelSection {
    pub context_window: Option<NonZeroU64>,
    pub max_tokens: Option<NonZeroU32>,
    pub price: Option<Price>,
    pub adaptive_thinking: Option<bool>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub enum Kind {
    Served(&'static ProviderKind),
    Script,
}

impl Kind {
    fn all() -> impl Iterator<Item = Self> {
        PROVIDERS.iter().map(Self::Served).chain([Self::Script])
    }

    fn names() -> Vec<&'static str> {
        Self::all().map(Self::name).collect()
    }

    pub fn name(self) -> &'static str {
        if let Self::Served(kind) = self { kind.name } else { "script" }
    }
}

impl TryFrom<String> for Kind {
    type Error = String;

    fn try_from(word: String) -> Result<Self, String> {
        let found = Self::all().find(|it| it.name().eq_ignore_ascii_case(word.trim()));
        found.ok_or_else(|| format!("`{word}` is not one of: {}", Self::names().join(", ")))
    }
}

described_as!(Kind, {"type": "string", "enum": Kind::names()});
