//! Builds what a model is shown from a run's transcript and its session's history.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::wording::{self, fill};
use crate::domain::{CallStatus, Context, Message, Run, RunId, Setup, Shown, ToolResult};

/// A position of the history, with the messages that it points to.
#[derive(Debug, Clone)]
pub enum Past {
    Messages(RunId, Vec<Message>),
    Line(RunId, String),
    Damaged,
}

/// `history` holds the positions that the run has read.
pub fn assemble(
    run: &Run,
    setup: Arc<Setup>,
    mut history: Vec<Past>,
    own: Vec<Message>,
) -> Context {
    let began_at = run.turn().map_or(0, |turn| turn.began_at);
    let later = history.split_off(history.len().min(began_at as usize));
    let mut entries: Vec<_> = history.into_iter().flat_map(show_past).collect();
    entries.extend(show(own, |range| {
        let skipped = range.start.saturating_sub(began_at) as usize;
        meanwhile(run.id, later.iter().skip(skipped).take(range.len()))
    }));
    Context { setup, entries, hidden_replies: 0 }
}

fn show_past(past: Past) -> Vec<Shown> {
    match past {
        // What that turn read meanwhile is in the history already.
        Past::Messages(_, messages) => show(messages, |_| None),
        Past::Line(_, line) => vec![Shown::Note(line)],
        Past::Damaged => vec![Shown::Note(wording::HISTORY_DAMAGED.trim_end().to_owned())],
    }
}

/// Results are stored as they come, a parked call's last. Here each returns to its call.
fn show(messages: Vec<Message>, meanwhile: impl Fn(Range<u32>) -> Option<String>) -> Vec<Shown> {
    let mut results = BTreeMap::new();
    let mut shown = Vec::with_capacity(messages.len());
    for message in messages.into_iter().rev() {
        match message {
            Message::Opening { text, speaker } => {
                shown.push(Shown::User(text));
                shown.extend(
                    speaker.map(|person| Shown::Note(fill!("speaker.md", person = person))),
                );
            }
            Message::Meanwhile(range) => shown.extend(meanwhile(range).map(Shown::Note)),
            Message::Result { call, result } => drop(results.insert(call, result)),
            Message::Reply(reply) => {
                let lost = || ToolResult::new(CallStatus::Uncertain, wording::UNCERTAIN.trim_end());
                let paired =
                    reply.calls.iter().map(|call| results.remove(&call.id).unwrap_or_else(lost));
                shown.push(Shown::Exchange { results: paired.collect(), reply });
            }
        }
    }
    shown.reverse();
    shown
}

fn meanwhile<'a>(reader: RunId, history: impl Iterator<Item = &'a Past>) -> Option<String> {
    let of_others = history.filter(
        |past| !matches!(past, Past::Messages(run, _) | Past::Line(run, _) if *run == reader),
    );
    let said: Vec<_> = of_others.cloned().flat_map(show_past).collect();
    (!said.is_empty()).then(|| wording::meanwhile(&said))
}
