//! What has been said in a run and in its session, and what a model must be shown of that.

use std::ops::Range;
use std::sync::Arc;

use super::commits::Seen;
use super::*;
use crate::inside::sim::coverage::{Coverage, Rare};
use crate::inside::sim::model::tags;

/// Of one session.
#[derive(Clone, Default)]
pub(super) struct Chronicle {
    /// The tags of all that has joined its history.
    told: Vec<u32>,
    pub heard: u32,
    /// Of its history, and of the part that `/compact` has last summarised.
    pub length: u32,
    pub compacted: u32,
    pub is_closed: bool,
    summaries: u32,
    /// A run of it is damaged, which leaves gaps.
    pub has_gaps: bool,
}

/// Of one run.
#[derive(Clone, Default)]
pub(super) struct Story {
    /// The tags of its replies' words, which other turns read too, and those of its calls.
    words: Vec<u32>,
    deeds: Vec<u32>,
    /// The tags of what it has been told, and of the conversation that it goes on from.
    given: Vec<u32>,
    inherits: bool,
    pub has_compacted: bool,
    /// How much its session had told when it last got the floor.
    owed: usize,
    /// How long the history was then.
    pub began_at: u32,
    /// How many of its messages the history has passed.
    joined: u32,
    /// What it was last shown, unless it has compacted since, and its session's summaries by then.
    last_shown: Option<(Arc<[Arc<Shown>]>, u32)>,
    /// Since its last reply.
    fitting: Vec<Cause>,
}

const OVERFLOW: Cause = Cause::ModelFailed(Reason::ContextOverflow);

fn tags_of_calls(reply: &Reply) -> impl Iterator<Item = u32> {
    reply.calls.iter().filter_map(|call| call.arguments.get(RATIONALE)?.as_str()).flat_map(tags)
}

fn tags_of_entries(entries: &[impl std::borrow::Borrow<Shown>]) -> BTreeSet<u32> {
    let mut shown = BTreeSet::new();
    for entry in entries {
        match entry.borrow() {
            Shown::User(text) | Shown::Note(text) => shown.extend(tags(text)),
            Shown::Exchange { reply, .. } => {
                shown.extend(tags(&reply.text).chain(tags_of_calls(reply)))
            }
        }
    }
    shown
}

impl Story {
    /// A fork begins with what its parent was shown for the reply that spawns it.
    pub fn forked(&self) -> Self {
        let shown = self.last_shown.iter().flat_map(|(entries, _)| tags_of_entries(entries));
        Self {
            given: shown.collect(),
            inherits: true,
            last_shown: self.last_shown.clone(),
            ..Self::default()
        }
    }

    pub fn resumed(&self) -> Self {
        Self { given: self.own().chain(&self.given).copied().collect(), ..self.forked() }
    }

    pub fn hear(&mut self, text: &str) {
        self.given.extend(tags(text));
    }

    pub fn add(&mut self, reply: &Reply) {
        self.words.extend(tags(&reply.text));
        self.deeds.extend(tags_of_calls(reply));
    }

    pub fn own(&self) -> impl Iterator<Item = &u32> {
        self.words.iter().chain(&self.deeds)
    }

    /// What has happened since the model first refused it as too long.
    fn since_overflow(&self) -> Option<&[Cause]> {
        self.fitting.iter().position(|it| *it == OVERFLOW).map(|first| &self.fitting[first + 1..])
    }
}

impl Checker {
    pub(super) fn chronicle(&mut self, run: RunId) -> &mut Chronicle {
        self.chronicles.entry(self.runs[&run].authority.session).or_default()
    }

    pub(super) fn got_floor(&mut self, id: RunId) {
        let chronicle = self.chronicle(id);
        let (told, heard, length) = (chronicle.told.len(), chronicle.heard, chronicle.length);
        self.run(id).story.began_at = length;
        self.run(id).story.owed = told;
        self.run(id).circles.got_floor(heard);
    }

    /// A turn is taken in when its history gets the last of its messages.
    pub(super) fn joined_history(&mut self, seen: &Seen, id: RunId, messages: &Range<u32>) {
        let Author::Session { read, .. } = seen.author else { panic!("history by no session") };
        let is_last = read.iter().any(|mail| {
            matches!(mail, SessionMail::TurnEnded { run, message_count, .. }
                if (*run, *message_count) == (id, messages.end))
        });
        let run = self.run(id);
        let joined = std::mem::replace(&mut run.story.joined, messages.end);
        assert!(
            joined <= messages.start || run.damaged,
            "promise 4: a turn joins the history twice"
        );
        let mut told: Vec<_> = tags(&run.opening).collect();
        if is_last {
            assert!(run.ending.is_some(), "promise 4: a turn is taken in before its end");
            run.taken_in = 1;
            told.extend(&run.story.words);
        }
        self.chronicle(id).told.extend(told);
    }

    /// An overflow is met with one compaction, and only what follows that may end the run.
    pub(super) fn fitted(&mut self, id: RunId, cause: Cause, coverage: &mut Coverage) {
        let run = self.run(id);
        if cause.is_reply() {
            return run.story.fitting.clear();
        } else if ![OVERFLOW, Cause::Summary, Cause::SummaryFailed].contains(&cause) {
            return;
        }
        match (run.story.since_overflow(), cause) {
            (None, _) => {}
            (Some(_), Cause::Summary) => coverage.count(Rare::Squeezed),
            (Some(since), _) => {
                (!since.is_empty()).then(|| coverage.count(Rare::OverflowedAgain));
                run.must_stop_for(Reason::ContextOverflow);
            }
        }
        run.story.fitting.push(cause);
        if cause == Cause::Summary {
            coverage.count(if run.kin.is_some() { Rare::ChildCompacted } else { Rare::Compacted });
            (run.story.last_shown, run.story.has_compacted) = (None, true);
            run.story.inherits.then(|| coverage.count(Rare::InheritanceCompacted));
            let is_turn = run.kin.is_none();
            self.chronicle(id).summaries += u32::from(is_turn);
        } else if cause == Cause::SummaryFailed {
            coverage.count(Rare::SummaryFailed);
        }
    }

    pub fn summarising(&self, id: RunId) {
        let story = &self.runs[&id].story;
        assert!(
            story.since_overflow().unwrap_or(&story.fitting).is_empty(),
            "a conversation is compacted again and again"
        );
    }

    pub fn shown(&mut self, id: RunId, context: Context, at: &Moment, coverage: &mut Coverage) {
        self.check_entries(id, &context, coverage);
        let (run, chronicle) =
            (&self.runs[&id], &self.chronicles[&self.runs[&id].authority.session]);
        let story = &run.story;
        assert!(run.command.is_none(), "a model reads a command");
        assert!(
            story.since_overflow().is_none_or(|since| since == [Cause::Summary]),
            "what has overflowed is sent again as it was"
        );
        let rounds = context.entries.iter().filter(|it| matches!(***it, Shown::Exchange { .. }));
        let is_near_full = context.size() >= at.ceilings.window * Usage::BYTES_PER_TOKEN * 3 / 4;
        assert!(
            !is_near_full || !story.fitting.is_empty() || rounds.count() <= 1,
            "a conversation that nearly fills the window is not compacted"
        );

        let shown = tags_of_entries(&context.entries);
        let told =
            chronicle.told[..story.owed].iter().chain(&story.given).filter(|_| !chronicle.has_gaps);
        // A call that is about to be abandoned lacks what the run took in as it ended.
        let is_excused = run.damaged || run.ending.is_some();
        let lost = story.own().chain(told).find(|tag| !shown.contains(tag) && !is_excused);
        assert_eq!(lost, None, "promise 3: something said is neither shown nor summarised");

        if let Some((before, summaries)) = story.last_shown.as_ref().filter(|_| !chronicle.has_gaps)
        {
            assert!(
                context.entries.starts_with(before),
                "what a run was shown has changed, though it has not compacted"
            );
            let is_resumed = run.kin.is_none() && *summaries < chronicle.summaries;
            is_resumed.then(|| coverage.count(Rare::ResumedPastCompaction));
        }
        self.run(id).story.last_shown = Some((context.entries.into(), chronicle.summaries));
    }

    /// It is its own run's story, with each call's true result, and no message twice.
    fn check_entries(&self, id: RunId, context: &Context, coverage: &mut Coverage) {
        let run = &self.runs[&id];
        let mut openings = Vec::new();
        for entry in &context.entries {
            match &**entry {
                Shown::User(text) => openings.push(text),
                Shown::Note(note) => {
                    note.contains("<meanwhile>").then(|| coverage.count(Rare::ReadMeanwhile));
                }
                Shown::Exchange { reply, results } => {
                    assert_eq!(
                        reply.calls.len(),
                        results.len(),
                        "a call is parted from its result"
                    );
                    for (call, result) in
                        reply.calls.iter().map(|call| &self.calls[&call.id]).zip(results)
                    {
                        assert_eq!(
                            self.runs[&call.run].authority.session, run.authority.session,
                            "a model sees another session"
                        );
                        assert!(
                            call.result == Some(result.status) || self.runs[&call.run].damaged,
                            "a model is shown a false result"
                        );
                    }
                }
            }
        }
        let own = openings.iter().rposition(|text| **text == run.opening);
        let own = own.expect("a model is not shown its task");
        assert!(
            openings[own + 1..].iter().all(|text| run.tray.read.contains(text))
                && (own == 0 || run.kin.is_none() || run.story.inherits),
            "a model is shown another run"
        );
        let twice =
            openings.iter().enumerate().find(|(index, text)| openings[..*index].contains(text));
        let excused =
            |text: &String| self.runs.values().any(|run| run.damaged && run.opening == *text);
        assert!(
            twice.is_none_or(|(_, text)| excused(text)),
            "promise 4: a model is shown a message twice"
        );
    }
}
