//! Puts a reply together from its chunks, tolerating the ways in which servers differ.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::SIGNED;
use crate::domain::limits;
use crate::provider::completion::{Completion, RawCall, Stop};
use crate::provider::error::ProviderError;
use crate::provider::tally::{Sign, Tally, Tokens};
use crate::provider::wire::{Decoder, Flow, count_at, unreadable};

/// Parts of a reply that some servers want back with the next request.
const REPLAYED: [&str; 4] = ["reasoning_content", "reasoning", "reasoning_details", SIGNED];

#[derive(Default)]
pub struct Chunks {
    completion: Completion,
    /// The provider's index of each call so far.
    indexes: Vec<Option<u64>>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    finish_reason: Option<String>,
    error: Option<Value>,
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

impl Decoder for Chunks {
    fn event(&mut self, event: Value, tally: &mut Tally) -> Result<Flow, ProviderError> {
        let chunk = Chunk::deserialize(event).map_err(unreadable)?;
        if let Some(tokens) = chunk.usage.as_ref().map(tokens).filter(|it| *it != Tokens::default())
        {
            tally.tokens = tokens;
        }
        if let Some(choice) = chunk.choices.into_iter().flatten().next() {
            if let Some(error) = choice.error {
                return Err(ProviderError::in_stream(&error));
            }
            if let Some(reason) = choice.finish_reason.filter(|reason| !reason.is_empty()) {
                self.finish_reason = Some(reason);
            }
            choice.delta.map_or(Ok(()), |delta| self.delta(delta, tally))?;
        }
        Ok(Flow::More)
    }

    fn finish(self: Box<Self>) -> Result<Completion, ProviderError> {
        match self.finish_reason.as_deref().ok_or_else(ProviderError::cut_short)? {
            "stop" | "tool_calls" | "function_call" | "eos" => Ok(self.completion),
            "length" => Ok(Completion { stop: Stop::Truncated, ..self.completion }),
            "content_filter" => Err(ProviderError::filtered()),
            other => Err(ProviderError::stopped(other)),
        }
    }
}

impl Chunks {
    fn delta(&mut self, mut delta: Delta, tally: &mut Tally) -> Result<(), ProviderError> {
        for text in delta.content.into_iter().chain(delta.refusal) {
            tally.text(&text);
            self.completion.text.push_str(&text);
        }
        for (name, part) in REPLAYED.into_iter().filter_map(|name| delta.rest.remove_entry(name)) {
            self.keep(name, part, tally);
        }
        for call in delta.tool_calls.into_iter().flatten() {
            self.call(call, tally);
            let most = limits::CALLS_PER_REPLY;
            if self.indexes.len() > most {
                return Err(ProviderError::lasting(format!(
                    "the reply is past the limit of {most} calls"
                )));
            }
        }
        Ok(())
    }

    fn keep(&mut self, name: String, part: Value, tally: &mut Tally) {
        match &part {
            Value::Null => return,
            Value::Array(items) if items.is_empty() => return,
            Value::String(text) => tally.thinking(text),
            other => {
                tally.hold(other.to_string().len());
                tally.note(Sign::Thinking);
            }
        }
        match (self.completion.fields.get_mut(&name), part) {
            (Some(Value::String(text)), Value::String(more)) => text.push_str(&more),
            (Some(Value::Array(items)), Value::Array(more)) => items.extend(more),
            (_, part) => drop(self.completion.fields.insert(name, part)),
        }
    }

    fn call(&mut self, delta: CallDelta, tally: &mut Tally) {
        let function = delta.function.unwrap_or_default();
        let piece = RawCall {
            id: delta.id.unwrap_or_default(),
            tool: function.name.unwrap_or_default(),
            arguments: match function.arguments {
                Some(Value::String(text)) => text,
                Some(whole) => whole.to_string(),
                None => String::new(),
            },
            extra: delta.extra_content.map(|it| (SIGNED.to_owned(), it)).into_iter().collect(),
        };
        if piece == RawCall::default() {
            return;
        }
        let position = self.continued_by(&piece, delta.index).unwrap_or_else(|| {
            self.completion.calls.push(RawCall::default());
            self.indexes.push(delta.index);
            self.indexes.len() - 1
        });
        let Some(call) = self.completion.calls.get_mut(position) else {
            return;
        };
        if call.tool.is_empty() {
            tally.output(&piece.tool);
            call.tool = piece.tool;
        }
        if call.id.is_empty() {
            tally.hold(piece.id.len());
            call.id = piece.id;
        }
        tally.output(&piece.arguments);
        call.arguments.push_str(&piece.arguments);
        tally.hold(piece.extra.values().map(|it| it.to_string().len()).sum());
        call.extra.extend(piece.extra);
    }

    /// A new id starts a call whatever its index. Otherwise the index picks one, or it is the last.
    fn continued_by(&self, piece: &RawCall, index: Option<u64>) -> Option<usize> {
        let fits = |(call, own_index): (&RawCall, &Option<u64>)| {
            (index.is_none() || index == *own_index)
                && (piece.id.is_empty() || call.id.is_empty() || piece.id == call.id)
        };
        let mut calls = self.completion.calls.iter().zip(&self.indexes);
        if piece.id.is_empty() && piece.tool.is_empty() && piece.arguments.is_empty() {
            // Only a signature, which belongs to the first of parallel calls.
            return calls.position(fits);
        }
        let position = calls.rposition(fits)?;
        let call = self.completion.calls.get(position)?;
        // With no id, only a second name tells that a second call has begun. Some servers repeat
        // the name in each piece, so under the same index the first call must also be whole.
        let is_another = piece.id.is_empty()
            && !piece.tool.is_empty()
            && !call.tool.is_empty()
            && (index.is_none() || (piece.arguments.starts_with('{') && is_whole(&call.arguments)));
        (!is_another).then_some(position)
    }
}

fn is_whole(arguments: &str) -> bool {
    arguments.ends_with('}') && serde_json::from_str::<IgnoredAny>(arguments).is_ok()
}

fn tokens(usage: &Value) -> Tokens {
    let count = |pointer| count_at(usage, pointer);
    let input = count("/prompt_tokens");
    // Gemini counts thinking only in the total.
    let beyond_input = if input == 0 { 0 } else { count("/total_tokens").saturating_sub(input) };
    Tokens {
        input,
        cached: count("/prompt_tokens_details/cached_tokens")
            .max(count("/prompt_cache_hit_tokens")),
        cache_written: count("/prompt_tokens_details/cache_write_tokens"),
        output: count("/completion_tokens").max(beyond_input),
    }
}
