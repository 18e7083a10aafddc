//! Puts a reply together from its output items. Each comes whole once it is done, so the pieces
//! before that only show progress.

use serde_json::{Map, Value};

use crate::provider::completion::{Completion, RawCall, Slot, Stop};
use crate::provider::error::ProviderError;
use crate::provider::tally::{Sign, Tally, Tokens};
use crate::provider::wire::{Decoder, Flow, count_at, text_at};

#[derive(Default)]
pub struct Items {
    done: Vec<Value>,
    /// All text so far, for a reply whose message was cut off before it was done.
    text: String,
    stop: Option<Stop>,
}

impl Decoder for Items {
    fn event(&mut self, mut event: Value, tally: &mut Tally) -> Result<Flow, ProviderError> {
        let delta = text_at(&event, "/delta");
        match text_at(&event, "/type").strip_prefix("response.").unwrap_or_default() {
            "output_text.delta" | "refusal.delta" => {
                tally.text(delta);
                self.text.push_str(delta);
            }
            "function_call_arguments.delta" => tally.output(delta),
            "reasoning_text.delta" | "reasoning_summary_text.delta" => tally.thinking(delta),
            "output_item.added" => tally.note(sign_of(&event)),
            "output_item.done" => {
                tally.note(sign_of(&event));
                let item = event.get_mut("item").map(Value::take).unwrap_or_default();
                tally.hold(item.to_string().len());
                self.done.push(item);
            }
            "completed" | "incomplete" | "failed" => {
                return self.end(event, tally).map(|()| Flow::End);
            }
            _ => {}
        }
        Ok(Flow::More)
    }

    fn finish(self: Box<Self>) -> Result<Completion, ProviderError> {
        let stop = self.stop.ok_or_else(ProviderError::cut_short)?;
        let mut completion = Completion { stop, ..Completion::default() };
        self.done.into_iter().for_each(|item| join(item, &mut completion));
        if completion.text.is_empty() && !self.text.is_empty() {
            completion.push_text(&self.text, None);
        }
        Ok(completion)
    }
}

impl Items {
    fn end(&mut self, mut event: Value, tally: &mut Tally) -> Result<(), ProviderError> {
        let mut response = event.get_mut("response").map(Value::take).unwrap_or_default();
        let count = |name| count_at(&response, &format!("/usage/{name}"));
        tally.tokens = Tokens {
            input: count("input_tokens"),
            cached: count("input_tokens_details/cached_tokens"),
            cache_written: count("input_tokens_details/cache_write_tokens"),
            output: count("output_tokens"),
        };
        let kind = text_at(&event, "/type");
        self.stop = Some(match (kind, text_at(&response, "/incomplete_details/reason")) {
            ("response.failed", _) => return Err(ProviderError::in_stream(&response)),
            ("response.completed", "") => Stop::Finished,
            (_, "max_output_tokens") => Stop::Truncated,
            (_, "content_filter") => return Err(ProviderError::filtered()),
            (_, other) => return Err(ProviderError::stopped(other)),
        });
        // Some servers leave this list empty.
        if let Some(Value::Array(output)) = response.get_mut("output").map(Value::take)
            && !output.is_empty()
        {
            self.done = output;
        }
        Ok(())
    }
}

fn sign_of(event: &Value) -> Sign {
    match text_at(event, "/item/type") {
        "reasoning" => Sign::Thinking,
        "function_call" => Sign::Output,
        _ => Sign::Keepalive,
    }
}

fn join(mut item: Value, completion: &mut Completion) {
    let field = |name| text_at(&item, name).to_owned();
    match text_at(&item, "/type") {
        "message" => {
            let parts = item.get("content").and_then(Value::as_array).into_iter().flatten();
            let text = parts.flat_map(|part| [text_at(part, "/text"), text_at(part, "/refusal")]);
            let phase = Some(field("/phase")).filter(|phase| !phase.is_empty());
            completion.push_text(&text.collect::<String>(), phase);
        }
        "function_call" => completion.push_call(RawCall {
            id: field("/call_id"),
            tool: field("/name"),
            arguments: field("/arguments"),
            extra: Map::new(),
        }),
        // Without its encrypted form it only points to something that was never stored.
        "reasoning" if !text_at(&item, "/encrypted_content").is_empty() => {
            if let Some(fields) = item.as_object_mut() {
                fields.retain(|name, _| name != "id" && name != "status");
            }
            completion.layout.push(Slot::Opaque(item));
        }
        _ => {}
    }
}
