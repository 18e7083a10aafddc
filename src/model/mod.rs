//! Language models, and the script that stands in for one.

mod openai;
mod script;

use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Map, Value};
use uuid::Uuid;

#[cfg(any(test, fuzzing))]
pub use self::openai::properties;
use crate::config::{Config, ConfigError, ModelConfig};
use crate::domain::{
    Attempt, Casting, Context, Digest, Failure, ModelName, Reason, Reply, Spend, ToolCall, Usage,
    limits,
};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[async_trait]
trait Provider: Send + Sync {
    /// Returns only a reply that reached its proper end.
    async fn complete(&self, context: &Context) -> Result<Completion, ProviderError>;
}

#[derive(Debug, Default, PartialEq)]
struct Completion {
    text: String,
    calls: Vec<RawCall>,
    truncated: bool,
    usage: Usage,
    extra: Map<String, Value>,
}

#[derive(Debug, Default, PartialEq)]
struct RawCall {
    id: String,
    tool: String,
    arguments: String,
    extra: Map<String, Value>,
}

#[derive(Debug, PartialEq)]
enum ProviderError {
    Passing { cause: String, retry_after: Option<Duration> },
    Final(Failure),
}

impl ProviderError {
    fn passing(cause: impl Into<String>) -> Self {
        Self::Passing { cause: cause.into(), retry_after: None }
    }

    fn lasting(cause: impl Into<String>) -> Self {
        Self::Final(Failure::new(Reason::ModelError, cause))
    }
}

/// The configured models, and which of them answers whom.
pub struct Models {
    main: Model,
    child: Option<Model>,
}

impl Models {
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        let child = config.child_model.as_ref().map(Model::new).transpose()?;
        Ok(Self { main: Model::new(&config.main_model)?, child })
    }

    pub fn main(&self) -> &ModelName {
        &self.main.name
    }

    /// How many tokens a request may have.
    pub fn window(&self, _: Casting<'_>) -> u64 {
        128_000
    }

    pub async fn reply(&self, casting: Casting<'_>, context: &Context) -> Attempt {
        let model = self.child.as_ref().filter(|_| casting.agent.is_some()).unwrap_or(&self.main);
        let reply = model.reply(context).await;
        let spend = |it: &Reply| Spend { model: it.model.name.clone(), usage: it.usage };
        Attempt { spent: reply.iter().map(spend).collect(), reply }
    }
}

struct Model {
    name: ModelName,
    provider: Box<dyn Provider>,
}

impl Model {
    pub fn new(config: &ModelConfig) -> Result<Self, ConfigError> {
        let (name, provider): (String, Box<dyn Provider>) = match config {
            ModelConfig::OpenAi(config) => {
                (config.model.clone(), Box::new(openai::OpenAi::new(config)?))
            }
            ModelConfig::Script(path) => {
                let file = path.file_name().unwrap_or_default().display();
                (format!("script {file}"), Box::new(script::Script::read(path)?))
            }
            ModelConfig::Tour => (ModelName::TOUR.to_owned(), Box::new(script::Script::tour()?)),
        };
        Ok(Self {
            name: ModelName { name, scripted: !matches!(config, ModelConfig::OpenAi(_)) },
            provider,
        })
    }

    pub async fn reply(&self, context: &Context) -> Result<Reply, Failure> {
        let Completion { text, calls, truncated, usage, extra } = self.complete(context).await?;
        if calls.len() > limits::CALLS_PER_REPLY {
            let detail = format!(
                "the reply has {} calls; the limit is {}",
                calls.len(),
                limits::CALLS_PER_REPLY
            );
            return Err(Failure::new(Reason::ModelError, detail));
        }
        let calls = calls.into_iter().map(|call| ToolCall {
            id: Uuid::now_v7().into(),
            tool: call.tool,
            arguments: arguments(call.arguments),
            provider_id: call.id,
            extra: storable(call.extra),
        });
        let (model, prefix) = (self.name.clone(), Digest::of(context));
        Ok(Reply {
            text,
            calls: calls.collect(),
            truncated,
            usage,
            context_size: context.size(),
            model,
            prefix,
            extra: storable(extra),
        })
    }

    async fn complete(&self, context: &Context) -> Result<Completion, Failure> {
        let mut attempt = 1;
        loop {
            let (cause, retry_after) = match self.provider.complete(context).await {
                Ok(completion) => return Ok(completion),
                Err(ProviderError::Final(failure)) => return Err(failure),
                Err(ProviderError::Passing { cause, retry_after }) => (cause, retry_after),
            };
            if attempt == limits::MODEL_ATTEMPTS {
                return Err(Failure::new(
                    Reason::ModelError,
                    format!("{cause} (tried {attempt} times)"),
                ));
            }
            tokio::time::sleep(retry_after.unwrap_or(FIRST_PAUSE * attempt).min(LONGEST_PAUSE))
                .await;
            attempt += 1;
        }
    }
}

/// What is not a usable object stays text, which the gate hands back as bad arguments.
fn arguments(text: String) -> Value {
    match serde_json::from_str(&text) {
        Ok(object @ Value::Object(_)) if is_shallow(&object, limits::ARGUMENT_DEPTH) => object,
        _ if text.trim().is_empty() => Value::Object(Map::new()),
        _ => Value::String(text),
    }
}

fn storable(mut extra: Map<String, Value>) -> Map<String, Value> {
    extra.retain(|_, value| is_shallow(value, limits::ARGUMENT_DEPTH));
    extra
}

/// A value near the JSON parser's own depth limit could be stored but never read back.
fn is_shallow(value: &Value, depth: usize) -> bool {
    match value {
        Value::Array(items) => depth > 0 && items.iter().all(|item| is_shallow(item, depth - 1)),
        Value::Object(fields) => {
            depth > 0 && fields.values().all(|field| is_shallow(field, depth - 1))
        }
        _ => true,
    }
}
