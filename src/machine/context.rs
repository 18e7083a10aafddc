//! Builds what a model is shown from a run's transcript and its session's history.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::wording::{self, fill};
use crate::domain::ModelName;
use crate::domain::{CallStatus, Context, Message, Run, RunId, Setup, Shown, ToolResult};

/// A position of the history, with what it points to.
#[derive(Debug, Clone)]
pub enum Past {
    Messages(RunId, Arc<[Arc<Shown>]>),
    Line(RunId, String),
    Summary(String),
    /// It is damaged, or too far back to be read.
    Missing,
}

impl Past {
    pub fn of_turn(run: RunId, messages: Vec<Message>) -> Self {
        // What that turn read meanwhile is in the history already.
        let shown = show((0..).zip(messages).collect(), |_| None);
        Self::Messages(run, shown.into_iter().map(|(_, entry)| Arc::new(entry)).collect())
    }
}

/// The stored things on this side of a run's horizon.
#[derive(Debug, Default)]
pub struct Sources {
    pub summary: Option<Past>,
    /// What precedes the opening message, by position.
    pub history: Vec<(u32, Past)>,
    /// The opening message and the later ones, by position.
    pub own: Vec<(u32, Message)>,
    /// What each `Meanwhile` among those stands for, by its position.
    pub meanwhile: BTreeMap<u32, Vec<Past>>,
}

/// A context, with where its entries come from.
#[derive(Debug)]
pub struct Conversation {
    pub context: Context,
    /// The first entry of each position of the history.
    pub(super) history: Vec<(usize, u32)>,
    /// The entries that no compaction hides.
    pub(super) opening: Range<usize>,
    /// The position in the transcript of each entry after those.
    pub(super) own: Vec<u32>,
}

impl Conversation {
    pub fn into_entries(self) -> Vec<Shown> {
        self.context.entries.into_iter().map(Arc::unwrap_or_clone).collect()
    }
}

pub fn assemble(run: &Run, setup: Arc<Setup>, sources: Sources) -> Conversation {
    let Sources { summary, history, mut own, mut meanwhile } = sources;
    let mut entries: Vec<_> = summary.into_iter().flat_map(show_past).collect();
    let mut starts = Vec::new();
    if let Some((_, Message::Inherited(earlier))) = own.get_mut(1) {
        starts.push((entries.len(), 0));
        entries.extend(earlier.drain(..).map(Arc::new));
    }
    for (position, past) in history {
        starts.push((entries.len(), position));
        entries.extend(show_past(past));
    }
    let shown = show(own, |position| said_by_others(run.id, meanwhile.remove(&position)?));
    let (opening, later): (Vec<_>, Vec<_>) =
        shown.into_iter().partition(|(position, _)| *position == 0);
    let opening_start = entries.len();
    entries.extend(opening.into_iter().map(|(_, entry)| Arc::new(entry)));
    entries
        .extend((run.horizon.own_from > 0).then(|| Arc::new(Shown::Note(fill!("recap_gap.md")))));
    let opening = opening_start..entries.len();
    let (own, later): (Vec<_>, Vec<_>) = later.into_iter().unzip();
    entries.extend(later.into_iter().map(Arc::new));
    let context = Context { setup, entries, hidden_replies: run.horizon.hidden_replies };
    Conversation { context, history: starts, opening, own }
}

pub(super) fn show_past(past: Past) -> Vec<Arc<Shown>> {
    let note = match past {
        Past::Messages(_, shown) => return shown.to_vec(),
        Past::Line(_, line) => line,
        Past::Summary(summary) => wording::recap(&summary),
        Past::Missing => fill!("history_missing.md"),
    };
    vec![Arc::new(Shown::Note(note))]
}

/// Results are stored as they come, a parked call's last. Here each returns to its call.
fn show(
    messages: Vec<(u32, Message)>,
    mut meanwhile: impl FnMut(u32) -> Option<String>,
) -> Vec<(u32, Shown)> {
    let mut results = BTreeMap::new();
    let mut shown = Vec::with_capacity(messages.len());
    for (position, message) in messages.into_iter().rev() {
        let mut add = |entry| shown.push((position, entry));
        match message {
            Message::Opening { text, speaker } => {
                add(Shown::User(text));
                if let Some(person) = speaker {
                    add(Shown::Note(fill!("speaker.md", person = person)));
                }
            }
            Message::Meanwhile { .. } => {
                meanwhile(position).into_iter().map(Shown::Note).for_each(add)
            }
            Message::Note(line) => add(Shown::Note(line)),
            Message::Heard(text) => add(Shown::User(text)),
            Message::Summary(_) | Message::Inherited(_) => {}
            Message::Result { call, result } => drop(results.insert(call, result)),
            Message::Reply(reply) => {
                let lost = || ToolResult::new(CallStatus::Uncertain, wording::UNCERTAIN.trim_end());
                let paired =
                    reply.calls.iter().map(|call| results.remove(&call.id).unwrap_or_else(lost));
                let results: Vec<_> = paired.collect();
                add(match reply.calls.first().zip(results.first()) {
                    Some((call, result)) if reply.model.name == ModelName::CHECK => {
                        Shown::Note(super::report::check_output(call, result))
                    }
                    _ => Shown::Exchange { results, reply },
                });
            }
        }
    }
    shown.reverse();
    shown
}

fn said_by_others(reader: RunId, history: Vec<Past>) -> Option<String> {
    let of_others = history.into_iter().filter(
        |past| !matches!(past, Past::Messages(run, _) | Past::Line(run, _) if *run == reader),
    );
    let said: Vec<_> = of_others.flat_map(show_past).map(Arc::unwrap_or_clone).collect();
    (!said.is_empty()).then(|| wording::meanwhile(&said))
}
