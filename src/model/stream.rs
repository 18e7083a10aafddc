//! Reads a stream of server-sent events into a reply, in any protocol.

use std::pin::pin;

use futures_util::{Stream, StreamExt};
use serde_json::Value;

use super::watchdog::Watch;
use crate::domain::limits;
use crate::net::SseLines;
use crate::provider::completion::Completion;
use crate::provider::error::ProviderError;
use crate::provider::tally::Tally;
use crate::provider::wire::{Decoder, Flow, unreadable};

const PLAIN_ERROR: usize = 16 * 1024;

/// Hears a reply's text while it is written.
pub trait Listener: Sync {
    /// What was heard before is void: the request is made anew.
    fn begin(&self) {}

    fn hear(&self, _words: &str) {}
}

impl Listener for () {}

pub struct Reader<'a> {
    lines: SseLines,
    decoder: Box<dyn Decoder>,
    tally: &'a mut Tally,
    done: bool,
    /// The start of the body, which may be a plain error where a stream should be.
    start: Vec<u8>,
}

impl<'a> Reader<'a> {
    pub fn new(decoder: Box<dyn Decoder>, tally: &'a mut Tally) -> Self {
        Self { lines: SseLines::default(), decoder, tally, done: false, start: Vec::new() }
    }

    pub async fn read<Bytes: AsRef<[u8]>>(
        mut self,
        body: impl Stream<Item = Result<Bytes, ProviderError>>,
        mut watch: Watch,
        listener: &dyn Listener,
    ) -> Result<Completion, ProviderError> {
        let mut body = pin!(body);
        while !self.done
            && let Some(bytes) = watch.guard(body.next()).await?
        {
            self.feed(bytes?.as_ref())?;
            listener.hear(&self.tally.take_words());
            watch.saw(self.tally.take_sign());
        }
        self.finish()
    }

    pub fn feed(&mut self, bytes: &[u8]) -> Result<(), ProviderError> {
        self.start.extend(bytes.iter().take(PLAIN_ERROR.saturating_sub(self.start.len())));
        self.lines.feed(bytes).into_iter().try_for_each(|line| self.line(line))?;
        let most = limits::MODEL_REPLY;
        if self.tally.size().max(self.lines.pending()) > most {
            return Err(ProviderError::lasting(format!(
                "the reply is past the limit of {most} bytes"
            )));
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Completion, ProviderError> {
        self.lines.finish().map_or(Ok(()), |line| self.line(line))?;
        match serde_json::from_slice(&self.start) {
            Ok(body) if is_error(&body) => Err(ProviderError::in_stream(&body)),
            _ => self.decoder.finish(),
        }
    }

    fn line(&mut self, (field, value): (String, String)) -> Result<(), ProviderError> {
        match (field.as_str(), value.as_str()) {
            // Whether it arrives in the same read is chance.
            _ if self.done => {}
            ("data", "[DONE]") => self.done = true,
            ("data", "") => {}
            ("data", json) => {
                let event = serde_json::from_str(json).map_err(unreadable)?;
                if is_error(&event) {
                    return Err(ProviderError::in_stream(&event));
                }
                self.done = matches!(self.decoder.event(event, self.tally)?, Flow::End);
            }
            // An old llama.cpp.
            ("error", json) => {
                let error = serde_json::from_str(json).unwrap_or_else(|_| json.into());
                return Err(ProviderError::in_stream(&error));
            }
            // A plain error in the middle of a stream. One of several lines is read at the end.
            ("{\"error\"", rest) => {
                if let Ok(error) = serde_json::from_str(&format!("{field}:{rest}")) {
                    return Err(ProviderError::in_stream(&error));
                }
            }
            _ => {}
        }
        Ok(())
    }
}

fn is_error(event: &Value) -> bool {
    event.get("error").is_some_and(|error| !error.is_null())
        || ["type", "object"].iter().any(|key| event.get(key).is_some_and(|it| it == "error"))
}
