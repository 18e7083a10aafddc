//! The parts of `layby.toml` that are about models, as they are written.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;

use serde::Deserialize;

use crate::domain::{Money, Thinking, keywords};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelsSection {
    pub main: Option<String>,
    pub compaction: Option<String>,
    pub fallback: Option<String>,
    /// From names such as `sonnet` to a model or a role.
    pub aliases: std::collections::BTreeMap<String, String>,
    pub thinking: Option<Thinking>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSection {
    pub model: Option<String>,
    pub base_url: Option<String>,
    pub api_key: Option<String>,
    pub thinking: Option<Thinking>,
    pub isolated: bool,
    pub children_model: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProviderSection {
    pub kind: ProviderKind,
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
    pub fn new(kind: ProviderKind, base_url: Option<String>) -> Self {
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

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelSection {
    pub context_window: Option<NonZeroU64>,
    pub max_tokens: Option<NonZeroU32>,
    pub price: Option<Price>,
    pub adaptive_thinking: Option<bool>,
}

/// Of a million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: Money,
    pub output: Money,
    pub cached_input: Option<Money>,
    pub cache_write: Option<Money>,
}

keywords! {
    ProviderKind { OpenAi = "openai", Anthropic = "anthropic", Script = "script" }
}

keywords! {
    OpenAiApi { Chat = "chat", Responses = "responses" }
}

keywords! {
    /// Servers of Chat Completions differ in what a request must hold.
    Dialect {
        Generic = "generic",
        LlamaCpp = "llama.cpp",
        Ollama = "ollama",
        Vllm = "vllm",
        OpenRouter = "openrouter",
        Gemini = "gemini",
        DeepSeek = "deepseek",
    }
}

keywords! {
    /// Servers disagree on the name of the output cap.
    TokenField { MaxTokens = "max_tokens", MaxCompletionTokens = "max_completion_tokens" }
}
