//! Puts a reply together from its chunks, tolerating the ways in which servers differ.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::classify;
use crate::domain::{Usage, limits};
use crate::model::{Completion, ProviderError, RawCall};
use crate::net::SseLines;

/// Parts of a reply that some servers want back with the next request.
const REPLAYED: [&str; 3] = ["reasoning_content", "reasoning", "reasoning_details"];

#[derive(Default)]
pub struct StreamReader {
    lines: SseLines,
    completion: Completion,
    /// The provider's index of each call so far.
    indexes: Vec<Option<u64>>,
    finish_reason: Option<String>,
    size: usize,
    done: bool,
}

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<ChunkUsage>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct ChunkUsage {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Delta {
    content: Option<String>,
    refusal: Option<String>,
    tool_calls: Option<Vec<CallDelta>>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize)]
struct CallDelta {
    index: Option<u64>,
    id: Option<String>,
    function: Option<FunctionDelta>,
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct FunctionDelta {
    name: Option<String>,
    arguments: Option<Value>,
}

impl StreamReader {
    pub fn is_done(&self) -> bool {
        self.done
    }

    pub fn feed(&mut self, bytes: &[u8]) -> Result<(), ProviderError> {
        self.lines.feed(bytes).into_iter().try_for_each(|line| self.line(line))?;
        if self.size + self.lines.pending() > limits::MODEL_REPLY
            || self.indexes.len() > limits::CALLS_PER_REPLY
        {
            let (bytes, calls) = (limits::MODEL_REPLY, limits::CALLS_PER_REPLY);
            return Err(ProviderError::lasting(format!(
                "the reply is past the limit of {bytes} bytes or {calls} calls"
            )));
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Completion, ProviderError> {
        self.lines.finish().map_or(Ok(()), |line| self.line(line))?;
        match self.finish_reason.as_deref() {
            None => Err(ProviderError::passing("the model's stream ended before the reply did")),
            Some("stop" | "tool_calls" | "function_call" | "eos") => Ok(self.completion),
            Some("length") => Ok(Completion { truncated: true, ..self.completion }),
            Some("content_filter") => {
                Err(ProviderError::lasting("the provider's content filter stopped the reply"))
            }
            Some(other) => Err(ProviderError::passing(format!(
                "the reply stopped early, with the reason {other:?}"
            ))),
        }
    }

    fn line(&mut self, (field, value): (String, String)) -> Result<(), ProviderError> {
        match (field.as_str(), value.as_str()) {
            // Whether it arrives in the same read is chance.
            _ if self.done => {}
            ("data", "[DONE]") => self.done = true,
            ("data", "") => {}
            ("data", json) => {
                let unreadable = |error| {
                    ProviderError::passing(format!(
                        "the model's stream has an unreadable chunk: {error}"
                    ))
                };
                self.chunk(serde_json::from_str(json).map_err(unreadable)?)?;
            }
            ("error", json) => {
                return Err(classify(
                    &serde_json::from_str(json).unwrap_or_else(|_| json.into()),
                    None,
                    None,
                ));
            }
            _ => {}
        }
        Ok(())
    }

    fn chunk(&mut self, chunk: Chunk) -> Result<(), ProviderError> {
        if let Some(error) = chunk.error {
            return Err(classify(&error, None, None));
        }
        if let Some(usage) = chunk.usage {
            let (input, output) =
                (usage.prompt_tokens.unwrap_or(0), usage.completion_tokens.unwrap_or(0));
            self.completion.usage =
                Usage { input_tokens: input, output_tokens: output, ..Usage::default() };
        }
        let Some(choice) = chunk.choices.into_iter().flatten().next() else {
            return Ok(());
        };
        if let Some(reason) = choice.finish_reason.filter(|reason| !reason.is_empty()) {
            self.finish_reason = Some(reason);
        }
        let Some(mut delta) = choice.delta else {
            return Ok(());
        };
        for text in delta.content.into_iter().chain(delta.refusal) {
            self.size += text.len();
            self.completion.text.push_str(&text);
        }
        REPLAYED
            .into_iter()
            .filter_map(|name| delta.rest.remove_entry(name))
            .for_each(|(name, part)| self.keep(name, part));
        delta.tool_calls.into_iter().flatten().for_each(|call| self.call(call));
        Ok(())
    }

    fn keep(&mut self, name: String, part: Value) {
        self.size += part.to_string().len();
        match (self.completion.extra.get_mut(&name), part) {
            (_, Value::Null) => {}
            (Some(Value::String(text)), Value::String(more)) => text.push_str(&more),
            (Some(Value::Array(items)), Value::Array(more)) => items.extend(more),
            (_, part) => drop(self.completion.extra.insert(name, part)),
        }
    }

    /// A new id starts a call whatever its index. Otherwise the index picks one, or it is the last.
    fn call(&mut self, delta: CallDelta) {
        let calls = &mut self.completion.calls;
        let id = delta.id.unwrap_or_default();
        let function = delta.function.unwrap_or_default();
        let name = function.name.unwrap_or_default();
        let continues = |(call, index): (&RawCall, &Option<u64>)| {
            let same_index = delta.index.is_none() || delta.index == *index;
            // With no id and no index, only a second name tells that a second call has begun.
            let renamed =
                id.is_empty() && delta.index.is_none() && !name.is_empty() && !call.tool.is_empty();
            same_index && !renamed && (id.is_empty() || call.id.is_empty() || id == call.id)
        };
        let position = calls.iter().zip(&self.indexes).rposition(continues).unwrap_or_else(|| {
            calls.push(RawCall::default());
            self.indexes.push(delta.index);
            calls.len() - 1
        });
        let Some(call) = calls.get_mut(position) else {
            return;
        };
        let arguments = match function.arguments {
            Some(Value::String(text)) => text,
            Some(whole) => whole.to_string(),
            None => String::new(),
        };
        self.size += arguments.len();
        call.arguments.push_str(&arguments);
        for (field, value) in [(&mut call.id, id), (&mut call.tool, name)] {
            if field.is_empty() {
                *field = value;
            }
        }
        call.extra.extend(delta.extra_content.map(|content| ("extra_content".to_owned(), content)));
    }
}

#[cfg(test)]
mod tests;
