//! When a conversation is compacted, where it is cut, and how a model is asked for the summary.
//! A cut falls between entries, and an entry holds a reply with all its results.

use std::sync::Arc;

use super::context::Conversation;
use super::wording::{self, fill};
use crate::domain::{Context, Fit, Run, Setup, Shown, Usage, limits, text};

const COMPACT_AT_PERCENT: u64 = 75;
/// Up to here a model still gets to see the results that it has just asked for.
const FULL_PERCENT: u64 = 90;
const WORTHWHILE_PERCENT: u64 = 10;
/// The opening stays, so a summary needs only its gist.
const OPENING_RETOLD: usize = 2048;
/// A model that cannot take this much can summarise nothing.
const SMALLEST_PIECE: usize = 1024;
const BYTES_PER_WORD: usize = 8;

/// A horizon, but for its summary.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Cut {
    pub history_from: u32,
    pub own_from: u32,
    pub hidden_replies: u32,
}

pub struct Compaction {
    pub cut: Cut,
    /// All that precedes the cut, as text.
    pub hidden: String,
}

impl Conversation {
    /// `None` if it needs none, or nothing can be hidden. `window` is in tokens.
    pub fn compaction(&self, run: &Run, window: u64) -> Option<Compaction> {
        if let Some(turn) = run.turn().filter(|turn| turn.command.is_some()) {
            let cut = Cut { history_from: turn.began.history_len, own_from: 0, hidden_replies: 0 };
            return Some(self.cut_at(self.opening.start, cut));
        }
        let room = self.bytes_in(window);
        let share = |percent| room * percent / 100;
        // The size of the entries from each one on.
        let mut tails = vec![0];
        for entry in self.context.entries.iter().rev() {
            tails.push(tails.last().unwrap_or(&0) + entry.size());
        }
        tails.reverse();
        let tail = |index: usize| tails.get(index).copied().unwrap_or(0);
        let setup = self.context.setup.size();
        let opening = tail(self.opening.start) - tail(self.opening.end);
        let hideable = tail(0) - opening;
        let keep = match run.course.fit {
            Fit::Untouched if setup + tail(0) >= share(COMPACT_AT_PERCENT) => {
                (room / 4).min(hideable / 2)
            }
            // The window is smaller than the config says, and nobody knows by how much.
            Fit::Overflowed(_) => room.min(hideable) / 4,
            _ => return None,
        };
        let mut cuts = self.cuts(run);
        let latest = self.context.entries.len().saturating_sub(1);
        let least = setup + opening + tail(latest);
        if run.course.fit == Fit::Untouched && least <= share(FULL_PERCENT) {
            cuts.retain(|(index, _)| *index <= latest);
        }
        let (index, cut) = *cuts.iter().find(|(index, _)| tail(*index) <= keep).or(cuts.last())?;
        // What always stays can keep it near the mark, and a summary each round would only cost.
        let stays = if cut.own_from > 0 { opening } else { 0 };
        let frees_little = tail(0) - tail(index) - stays < share(WORTHWHILE_PERCENT);
        let can_wait = run.course.fit == Fit::Untouched && setup + tail(0) < share(FULL_PERCENT);
        if frees_little && can_wait && run.horizon.recap.is_some() {
            return None;
        }
        Some(self.cut_at(index, cut))
    }

    fn cut_at(&self, index: usize, cut: Cut) -> Compaction {
        let retell = |(at, entry): (usize, &Arc<Shown>)| match wording::retell(
            entry,
            limits::TOOL_OUTPUT_SHOWN,
        ) {
            opening if self.opening.contains(&at) => {
                text::ends(&opening, OPENING_RETOLD).into_owned()
            }
            other => other,
        };
        let hidden: Vec<_> =
            self.context.entries.iter().enumerate().take(index).map(retell).collect();
        Compaction { cut, hidden: hidden.join("\n") }
    }

    /// By the provider's last count, where that shows denser text than usual. A lower count is
    /// not believed, since some servers drop what does not fit and count the rest.
    fn bytes_in(&self, tokens: u64) -> u64 {
        let counted = self.context.entries.iter().rev().find_map(|entry| match &**entry {
            Shown::Exchange { reply, .. } => {
                tokens.saturating_mul(reply.context_size).checked_div(reply.usage.input_tokens)
            }
            _ => None,
        });
        let usual = tokens.saturating_mul(Usage::BYTES_PER_TOKEN).min(limits::CONTEXT as u64);
        counted.map_or(usual, |counted| counted.min(usual))
    }

    /// Each place past the present horizon, with the first entry that it keeps.
    fn cuts(&self, run: &Run) -> Vec<(usize, Cut)> {
        let began_at = run.turn().map_or(0, |turn| turn.began.history_len);
        let in_history = self.history.iter().copied().chain([(self.opening.start, began_at)]);
        let in_history = in_history.skip(1).map(|(index, history_from)| {
            (index, Cut { history_from, own_from: 0, hidden_replies: 0 })
        });
        let mut hidden_replies = run.horizon.hidden_replies;
        let next_positions = self.own.iter().copied().skip(1).chain([run.message_count]);
        let own =
            self.context.entries.iter().enumerate().skip(self.opening.end).zip(next_positions);
        let in_own = own.map(|((index, entry), own_from)| {
            hidden_replies += u32::from(matches!(**entry, Shown::Exchange { .. }));
            (index + 1, Cut { history_from: began_at, own_from, hidden_replies })
        });
        in_history.chain(in_own).collect()
    }

    /// What a run that was stopped early has to show.
    pub(super) fn handover(&self, run: &Run) -> String {
        const DETAIL: usize = 400;
        let entries: Vec<&Shown> = self.context.entries.iter().map(AsRef::as_ref).collect();
        let summary = entries.first().filter(|_| run.horizon.own_from > 0);
        let is_notice = run.notice().is_some();
        let notice = entries.get(self.opening.start).filter(|_| is_notice);
        let work = entries.iter().skip(self.opening.end).filter(|it| !matches!(it, Shown::Note(_)));
        let retell = |entry: &Shown| match entry {
            Shown::User(notice) => notice.clone(),
            other => wording::retell(other, DETAIL),
        };
        let all: Vec<_> =
            summary.into_iter().chain(notice).chain(work).copied().map(retell).collect();
        match all.is_empty() {
            true => String::new(),
            false => fill!("handover.md", work = text::ends(&all.join("\n"), limits::HANDOVER)),
        }
    }
}

/// Folds a text of any length into one summary, a piece at a time, for a model whose window may be
/// much smaller than the conversation.
pub struct Summariser {
    rest: String,
    summary: Option<String>,
    piece: usize,
    requests_left: usize,
}

impl Summariser {
    /// `window` is in tokens.
    pub fn new(text: String, window: u64) -> Self {
        let half = (window.saturating_mul(Usage::BYTES_PER_TOKEN) / 2).min(limits::CONTEXT as u64);
        let piece = (half as usize).max(SMALLEST_PIECE);
        Self { rest: text, summary: None, piece, requests_left: limits::SUMMARY_REQUESTS }
    }

    /// `None` once the summary is whole.
    pub fn request(&mut self) -> Option<Context> {
        if self.rest.is_empty() || self.requests_left == 0 {
            return None;
        }
        // A little under, for the mark of the cut and for pieces that end before a whole character.
        let most = self.requests_left * (self.piece - SMALLEST_PIECE / 16);
        if self.rest.len() > self.requests_left * self.piece {
            self.rest = text::ends(&self.rest, most).into_owned();
        }
        self.requests_left -= 1;
        let before = self.summary.iter().map(|summary| {
            fill!("summary_so_far.md", summary = text::ends(summary, self.longest())) + "\n"
        });
        let piece = before.collect::<String>() + text::head(&self.rest, self.piece);
        let request =
            fill!("summary_request.md", conversation = wording::fenced(&piece, "conversation"));
        let system = fill!("summary_prompt.md", words = self.longest() / BYTES_PER_WORD);
        let setup = Arc::new(Setup { system, ..Setup::default() });
        Some(Context { setup, entries: vec![Shown::User(request).into()], hidden_replies: 0 })
    }

    fn longest(&self) -> usize {
        (self.piece / 4).min(limits::SUMMARY)
    }

    pub fn take(&mut self, summary: &str) {
        self.summary = Some(text::ends(summary.trim(), self.longest()).into_owned());
        self.rest.drain(..text::head(&self.rest, self.piece).len());
    }

    /// After an overflow. False if no smaller request can be made.
    pub fn shrink(&mut self) -> bool {
        self.piece = self.piece.min(self.rest.len()) / 2;
        self.piece >= SMALLEST_PIECE && self.requests_left > 0
    }

    pub fn finish(self) -> String {
        self.summary.unwrap_or_default()
    }
}
