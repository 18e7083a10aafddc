//! Plays a model from a file. It keeps no state: its place follows from the conversation,
//! so it goes on correctly after a restart.

use std::path::Path;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Completion, Provider, ProviderError, RawCall};
use crate::config::{ConfigError, parse_toml, read_toml};
use crate::domain::{CallStatus, Context, Shown};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Script {
    turn: Vec<Turn>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Turn {
    #[serde(default)]
    when: String,
    steps: Vec<Step>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    #[serde(default)]
    say: String,
    /// Said in place of `say` when a call of the step before did not succeed.
    otherwise: Option<String>,
    call: Option<String>,
    #[serde(default)]
    arguments: Map<String, Value>,
    /// Several calls in one reply.
    #[serde(default)]
    calls: Vec<Call>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    call: String,
    #[serde(default)]
    arguments: Map<String, Value>,
}

impl Script {
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        read_toml(path)
    }

    pub fn tour() -> Result<Self, ConfigError> {
        parse_toml(include_str!("tour.toml"))
            .map_err(|problem| ConfigError::new("the built-in tour", problem))
    }
}

#[async_trait]
impl Provider for Script {
    async fn complete(&self, context: &Context) -> Result<Completion, ProviderError> {
        let (mut message, mut replies, mut went_wrong) = ("", 0, false);
        for entry in &context.entries {
            match entry {
                Shown::User(text) => (message, replies, went_wrong) = (text, 0, false),
                Shown::Exchange { results, .. } => {
                    replies += 1;
                    went_wrong = results.iter().any(|result| result.status != CallStatus::Ok);
                }
                Shown::Note(_) => {}
            }
        }
        let turn = self.turn.iter().find(|turn| message.contains(&turn.when));
        let turn =
            turn.ok_or_else(|| ProviderError::lasting("no turn of the script fits this message"))?;
        let missing =
            || ProviderError::lasting(format!("the script's turn has no step {}", replies + 1));
        let step = turn.steps.get(replies).ok_or_else(missing)?;

        let single = step.call.iter().map(|tool| (tool, &step.arguments));
        let calls = single.chain(step.calls.iter().map(|call| (&call.call, &call.arguments))).map(
            |(tool, arguments)| RawCall {
                tool: tool.clone(),
                arguments: Value::Object(arguments.clone()).to_string(),
                ..RawCall::default()
            },
        );
        let text = step.otherwise.as_ref().filter(|_| went_wrong).unwrap_or(&step.say).clone();
        Ok(Completion { text, calls: calls.collect(), ..Completion::default() })
    }
}
