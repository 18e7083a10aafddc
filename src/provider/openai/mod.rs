//! OpenAI, and the many servers that speak one of its two protocols.

pub mod chat;
pub mod responses;

use std::sync::Arc;

use url::Url;

use super::{Protocol, ProviderKind, Tuning};
use crate::domain::{Thinking, keywords};

const OLLAMA_PORT: u16 = 11434;

pub const KIND: ProviderKind = ProviderKind {
    name: "openai",
    title: "OpenAI's API",
    usual_url: "https://api.openai.com/v1",
    usual_model: "gpt-4.1",
    family: "gpt",
    key_variable: "OPENAI_API_KEY",
    url_variable: None,
    keys: &["api", "dialect", "max_tokens_field"],
    protocol,
};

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

fn protocol(base_url: &str, _model: &str, tuning: Tuning) -> Arc<dyn Protocol> {
    let url = Url::parse(base_url).ok();
    let host = url.as_ref().and_then(Url::host_str).unwrap_or_default();
    let is_openai = host == "api.openai.com";
    if tuning.api.map_or(is_openai, |api| api == OpenAiApi::Responses) {
        return Arc::new(responses::Responses);
    }
    let dialect = tuning.dialect.unwrap_or(match host {
        "openrouter.ai" => Dialect::OpenRouter,
        "generativelanguage.googleapis.com" => Dialect::Gemini,
        "api.deepseek.com" => Dialect::DeepSeek,
        _ if url.as_ref().and_then(Url::port) == Some(OLLAMA_PORT) => Dialect::Ollama,
        _ => Dialect::Generic,
    });
    let usual_cap = if is_openai { TokenField::MaxCompletionTokens } else { TokenField::MaxTokens };
    Arc::new(chat::Chat { dialect, cap: tuning.max_tokens_field.unwrap_or(usual_cap) })
}

fn effort(level: Thinking) -> &'static str {
    if level == Thinking::Off { "none" } else { level.as_str() }
}
