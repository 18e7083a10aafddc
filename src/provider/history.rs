//! A conversation as one model may be shown it, whichever models took part in it.
//!
//! What a provider attaches to a reply is good only for that model, and for some only after the
//! very same conversation. So each reply is stored with a running hash of the model and of all
//! that it was sent, and gets its attachments back only where that hash comes out the same.

use std::borrow::Cow;
use std::collections::HashSet;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::Remote;
use super::completion::{Completion, LAYOUT, Slot};
use crate::domain::{Context, Digest, Reply, Setup, Shown, ToolCall, ToolResult, text};

const LONGEST_ID: usize = 40;
const LONGEST_NAME: usize = 64;

pub struct History<'a> {
    pub setup: &'a Setup,
    pub entries: Vec<Entry<'a>>,
    /// For the reply to it.
    pub prefix: Digest,
}

pub enum Entry<'a> {
    User(&'a str),
    Exchange(Exchange<'a>),
}

#[derive(Default)]
pub struct Exchange<'a> {
    pub text: &'a str,
    pub calls: Vec<Call<'a>>,
    pub fields: Map<String, Value>,
    layout: Vec<Slot>,
}

/// In a form that every protocol accepts.
pub struct Call<'a> {
    pub id: String,
    pub name: String,
    /// Always an object.
    pub arguments: Cow<'a, Value>,
    pub fields: Map<String, Value>,
    pub result: &'a ToolResult,
}

pub enum Part<'a> {
    Opaque(&'a Value),
    Text { text: &'a str, phase: Option<&'a str> },
    Call(&'a Call<'a>),
}

impl<'a> History<'a> {
    /// Without `replay`, no reply gets its attachments back.
    pub fn new(context: &'a Context, remote: &Remote, replay: bool) -> Self {
        let model = (remote.protocol.name(), &remote.base_url, &remote.model);
        let mut prefix = Digest::of(&(model, &context.setup));
        let mut used_ids = HashSet::new();
        let entries = context.entries.iter().map(|entry| match &**entry {
            Shown::User(text) | Shown::Note(text) => {
                prefix = Digest::of(&(prefix, text));
                Entry::User(text)
            }
            Shown::Exchange { reply, results } => {
                let is_own = replay && reply.prefix == prefix;
                let attached = is_own.then_some(&reply.extra);
                prefix = Digest::of(&(prefix, &reply.text, &reply.calls, attached, results));
                Entry::Exchange(Exchange::new(reply, results, is_own, &mut used_ids))
            }
        });
        Self { setup: &context.setup, entries: entries.collect(), prefix }
    }

    /// Each tool's name, description and schema.
    pub fn tools(&self) -> impl Iterator<Item = (&str, &str, Value)> {
        self.setup.tools.iter().map(|tool| {
            let schema = serde_json::from_str(&tool.parameters).unwrap_or_default();
            (tool.name.as_str(), tool.description.as_str(), schema)
        })
    }
}

impl<'a> Exchange<'a> {
    fn new(
        reply: &'a Reply,
        results: &'a [ToolResult],
        is_own: bool,
        used_ids: &mut HashSet<&'a str>,
    ) -> Self {
        let if_own = |extra: &Map<_, _>| if is_own { extra.clone() } else { Map::new() };
        let calls = reply.calls.iter().zip(results).map(|(call, result)| Call {
            id: wire_id(call, is_own, used_ids),
            name: wire_name(&call.tool),
            // Several servers refuse a history with arguments that are not JSON.
            arguments: match &call.arguments {
                object @ Value::Object(_) => Cow::Borrowed(object),
                _ => Cow::Owned(Value::Object(Map::new())),
            },
            fields: if_own(&call.extra),
            result,
        });
        let mut fields = if_own(&reply.extra);
        let layout = fields.remove(LAYOUT).and_then(|layout| Vec::deserialize(layout).ok());
        Self {
            text: &reply.text,
            calls: calls.collect(),
            fields,
            layout: layout.unwrap_or_default(),
        }
    }

    /// A reply that the provider paused.
    pub fn begun(completion: &'a Completion) -> Self {
        Self { text: &completion.text, layout: completion.layout.clone(), ..Self::default() }
    }

    /// In the order in which they came, with no blank text.
    pub fn parts(&self) -> Vec<Part<'_>> {
        let (mut unplaced, mut calls) = (self.text, self.calls.iter());
        let last_text = self.layout.iter().rposition(|slot| matches!(slot, Slot::Text { .. }));
        let mut parts = Vec::new();
        for (position, slot) in self.layout.iter().enumerate() {
            match slot {
                Slot::Opaque(part) => parts.push(Part::Opaque(part)),
                Slot::Call => parts.extend(calls.next().map(Part::Call)),
                Slot::Text { bytes, phase } => {
                    // Taking a secret out of the text has changed its length.
                    let bytes = if Some(position) == last_text { usize::MAX } else { *bytes };
                    let text = text::head(unplaced, bytes);
                    unplaced = unplaced.get(text.len()..).unwrap_or_default();
                    parts.push(Part::Text { text, phase: phase.as_deref() });
                }
            }
        }
        parts.push(Part::Text { text: unplaced, phase: None });
        parts.extend(calls.map(Part::Call));
        parts.retain(|part| !matches!(part, Part::Text { text, .. } if text.trim().is_empty()));
        parts
    }
}

fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-".contains(character)
}

/// The provider's own id where that is unique, since some servers accept only their own shape.
fn wire_id<'a>(call: &'a ToolCall, is_own: bool, used: &mut HashSet<&'a str>) -> String {
    let id = call.provider_id.as_str();
    let is_accepted = is_own || (id.len() <= LONGEST_ID && id.chars().all(is_plain));
    if !id.is_empty() && is_accepted && used.insert(id) {
        return id.to_owned();
    }
    format!("call_{}", call.id.0.simple())
}

/// A model can make up any name, and one that the protocol forbids would fail every later request.
fn wire_name(tool: &str) -> String {
    let plain = tool.chars().map(|character| if is_plain(character) { character } else { '_' });
    plain.chain(tool.is_empty().then_some('_')).take(LONGEST_NAME).collect()
}
