//! Puts a reply together from its content blocks.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::provider::completion::{Completion, RawCall, Slot, Stop};
use crate::provider::error::ProviderError;
use crate::provider::tally::{Sign, Tally, Tokens};
use crate::provider::wire::{Decoder, Flow, count_at, text_at};

#[derive(Default)]
pub struct Blocks {
    blocks: BTreeMap<u64, Block>,
    /// Each count as it was last given. They are totals, and a later event may leave some out.
    counts: [u64; COUNTS.len()],
    stop_reason: String,
    has_ended: bool,
}

struct Block {
    fields: Value,
    /// The pieces of its `input`.
    json: String,
}

const COUNTS: [&str; 4] =
    ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"];

impl Decoder for Blocks {
    fn event(&mut self, event: Value, tally: &mut Tally) -> Result<Flow, ProviderError> {
        let index = count_at(&event, "/index");
        match text_at(&event, "/type") {
            "message_start" => {
                self.count(event.pointer("/message/usage"), tally);
                // Its count of the output is a placeholder. A broken stream is better estimated.
                tally.tokens.output = 0;
            }
            "content_block_start" => {
                let fields = event.get("content_block").cloned().unwrap_or_default();
                tally.hold(fields.to_string().len());
                match text_at(&fields, "/type") {
                    "text" => tally.text(text_at(&fields, "/text")),
                    // Its text may be withheld, so that this is all there is to see.
                    "thinking" | "redacted_thinking" => tally.note(Sign::Thinking),
                    _ => tally.note(Sign::Output),
                }
                self.blocks.insert(index, Block { fields, json: String::new() });
            }
            "content_block_delta" => {
                let stray = || {
                    ProviderError::passing("the model's stream adds to a block that it never began")
                };
                self.blocks.get_mut(&index).ok_or_else(stray)?.add(&event, tally);
            }
            "message_delta" => {
                self.count(event.get("usage"), tally);
                let reason = event.pointer("/delta/stop_reason").and_then(Value::as_str);
                self.stop_reason = reason.unwrap_or(&self.stop_reason).to_owned();
            }
            "message_stop" => {
                self.has_ended = true;
                return Ok(Flow::End);
            }
            _ => {}
        }
        Ok(Flow::More)
    }

    fn finish(self: Box<Self>) -> Result<Completion, ProviderError> {
        let stop = match self.stop_reason.as_str() {
            _ if !self.has_ended => return Err(ProviderError::cut_short()),
            "end_turn" | "tool_use" | "stop_sequence" => Stop::Finished,
            "max_tokens" => Stop::Truncated,
            "pause_turn" => Stop::Paused,
            "refusal" => return Err(ProviderError::lasting("the model refused to answer")),
            "model_context_window_exceeded" => {
                return Err(ProviderError::overflow("the reply filled the model's context window"));
            }
            other => return Err(ProviderError::stopped(other)),
        };
        let mut completion = Completion { stop, ..Completion::default() };
        self.blocks.into_values().for_each(|block| block.join(&mut completion));
        Ok(completion)
    }
}

impl Blocks {
    fn count(&mut self, usage: Option<&Value>, tally: &mut Tally) {
        for (count, name) in self.counts.iter_mut().zip(COUNTS) {
            let given = usage.and_then(|usage| usage.get(name)?.as_u64());
            *count = given.filter(|given| *given > 0).unwrap_or(*count);
        }
        let [fresh, cached, cache_written, output] = self.counts;
        let input = fresh.saturating_add(cached).saturating_add(cache_written);
        tally.tokens = Tokens { input, cached, cache_written, output };
    }
}

impl Block {
    fn add(&mut self, event: &Value, tally: &mut Tally) {
        let piece = |name| text_at(event, &format!("/delta/{name}"));
        let name = match piece("type") {
            "text_delta" => "text",
            "thinking_delta" => "thinking",
            "signature_delta" => "signature",
            "input_json_delta" => "partial_json",
            _ => return,
        };
        let piece = piece(name);
        match name {
            "thinking" => tally.thinking(piece),
            "signature" => {
                tally.hold(piece.len());
                tally.note(Sign::Thinking);
            }
            "text" => tally.text(piece),
            _ => tally.output(piece),
        }
        if name == "partial_json" {
            self.json.push_str(piece);
        } else if let Some(fields) = self.fields.as_object_mut() {
            match fields.get_mut(name) {
                Some(Value::String(text)) => text.push_str(piece),
                _ => drop(fields.insert(name.to_owned(), piece.into())),
            }
        }
    }

    fn join(self, completion: &mut Completion) {
        let Self { mut fields, json } = self;
        match text_at(&fields, "/type") {
            "" => {}
            "text" => completion.push_text(text_at(&fields, "/text"), None),
            "tool_use" => {
                let whole = fields.get("input").filter(|input| json.is_empty() && !input.is_null());
                completion.push_call(RawCall {
                    id: text_at(&fields, "/id").to_owned(),
                    tool: text_at(&fields, "/name").to_owned(),
                    arguments: whole.map(Value::to_string).unwrap_or(json),
                    extra: Map::new(),
                });
            }
            _ => {
                if let (Some(fields), Ok(input)) =
                    (fields.as_object_mut(), serde_json::from_str(&json))
                {
                    fields.insert("input".into(), input);
                }
                completion.layout.push(Slot::Opaque(fields));
            }
        }
    }
}
