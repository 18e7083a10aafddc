//! Plays a model from a file. It keeps no state: its place follows from the conversation,
//! so it goes on correctly after a restart.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::config::{ConfigError, parse_toml, read_toml};
use crate::domain::{CallStatus, Context, Digest, Failure, Purpose, Shown};
use crate::provider::completion::{Answer, Completion, RawCall};
use crate::provider::error::model_error;
use crate::provider::tally::Tally;

const SUMMARY: &str = include_str!("wording/script_summary.md");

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

    pub fn play(&self, purpose: Purpose, context: &Context) -> Result<(Answer, Tally), Failure> {
        let completion = match purpose {
            Purpose::Reply => self.next_step(context)?,
            Purpose::Summary => {
                Completion { text: SUMMARY.trim_end().into(), ..Completion::default() }
            }
        };
        let mut tally = Tally::default();
        let calls = completion.calls.iter().flat_map(|call| [&call.tool, &call.arguments]);
        calls.chain([&completion.text]).for_each(|piece| tally.output(piece));
        // A script attaches nothing to its replies, so nothing depends on what preceded them.
        Ok((Answer { completion, prefix: Digest::of_bytes(&[]) }, tally))
    }

    fn next_step(&self, context: &Context) -> Result<Completion, Failure> {
        let mut hidden = context.hidden_replies as usize;
        let (mut message, mut replies, mut went_wrong) = ("", hidden, false);
        for entry in &context.entries {
            match &**entry {
                Shown::User(text) => {
                    (message, replies, went_wrong) = (text, std::mem::take(&mut hidden), false);
                }
                Shown::Exchange { results, .. } => {
                    replies += 1;
                    went_wrong = results.iter().any(|result| result.status != CallStatus::Ok);
                }
                Shown::Note(_) => {}
            }
        }
        let turn = self.turn.iter().find(|turn| message.contains(&turn.when));
        let turn = turn.ok_or_else(|| model_error("no turn of the script fits this message"))?;
        let missing = || model_error(format!("the script's turn has no step {}", replies + 1));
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
