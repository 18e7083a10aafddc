//! When a model goes round in circles or keeps failing, worked out from its calls and their results.

use super::commits::Seen;
use super::*;
use crate::inside::sim::coverage::{Coverage, Rare};

/// Calls less their rationales, with their results.
type Round = Vec<(String, Option<(&'static str, String)>)>;

#[derive(Clone, Default)]
pub(super) struct Circles {
    /// Those that ran since a person last said something new, each sorted.
    rounds: Vec<Round>,
    open: Round,
    refusals: u8,
    score: f32,
    pub owes_nudge: bool,
    /// How many messages its session had had when it last looked, and when it last got the floor.
    heard: Option<(u32, u32)>,
}

fn essence(call: &ToolCall) -> String {
    let mut arguments = call.arguments.clone();
    arguments.as_object_mut().map(|fields| fields.remove(RATIONALE));
    format!("{} {arguments}", call.tool)
}

impl Circles {
    pub fn got_floor(&mut self, heard: u32) {
        self.heard.get_or_insert((heard, heard)).1 = heard;
    }

    /// Someone has said something new.
    pub fn reset(&mut self) {
        *self = Self { open: std::mem::take(&mut self.open), heard: self.heard, ..Self::default() };
    }

    /// The length of the cycle that this round would go on with.
    fn cycle(&self, round: &Round) -> Option<usize> {
        let mut calls: Vec<_> = round.iter().map(|(call, _)| call).collect();
        calls.sort();
        (1..=3.min(self.rounds.len() / 2)).find(|length| {
            let (before, last) = self.rounds[self.rounds.len() - 2 * length..].split_at(*length);
            let is_same =
                |round: &Round| round.iter().map(|(call, _)| call).eq(calls.iter().copied());
            before == last && last.iter().any(is_same)
        })
    }
}

impl KnownRun {
    /// True if the round must be refused.
    pub(super) fn begins_round(
        &mut self,
        seen: &Seen,
        calls: &[ToolCall],
        coverage: &mut Coverage,
    ) -> bool {
        let circles = &mut self.circles;
        if let Some((_, heard)) = circles.heard.filter(|(then, now)| then != now) {
            (!circles.rounds.is_empty()).then(|| coverage.count(Rare::GuardReset));
            *circles = Circles { heard: Some((heard, heard)), ..Circles::default() };
        }
        let round = calls.iter().map(|call| (essence(call), None)).collect();
        let cycle = circles.cycle(&round);
        let refuses =
            |it: &Fact| matches!(it, Fact::Decision { rules, .. } if *rules == ["repeated_call"]);
        assert_eq!(
            seen.facts().any(refuses),
            cycle.is_some(),
            "a round is not refused exactly when it repeats"
        );
        let Some(length) = cycle else {
            circles.open = round;
            return false;
        };
        coverage.count(if length == 1 { Rare::RepeatRefused } else { Rare::CycleRefused });
        circles.refusals += 1;
        if circles.refusals == 6 {
            coverage.count(Rare::RepeatsStopped);
            self.must_stop_for(Reason::ToolCycleStopped);
        }
        true
    }

    pub(super) fn notes_result(&mut self, place: usize, status: CallStatus, text: &str) {
        // What an interrupted call gave is unknown, so it is like no other round's result.
        let text = match status {
            CallStatus::Uncertain => self.circles.rounds.len().to_string(),
            _ => text.to_owned(),
        };
        if let Some((_, result)) = self.circles.open.get_mut(place) {
            *result = Some((status.as_str(), text));
        }
    }

    /// Only after all the letters of a step, since one of them may reset the count.
    pub(super) fn ends_round(&mut self, coverage: &mut Coverage) {
        let circles = &mut self.circles;
        if circles.open.is_empty() || circles.open.iter().any(|(_, result)| result.is_none()) {
            return;
        }
        let mut round = std::mem::take(&mut circles.open);
        let (mut was_nudged, mut has_failed) = (circles.score >= 4.0, false);
        for (status, text) in round.iter().flat_map(|(_, result)| result) {
            if *status == "ok" {
                (circles.score, was_nudged) = (0.0, false);
            } else if *status == "error" {
                // A cause is looked for at the two ends.
                let is_missing = [text::head(text, 512), text::tail(text, 512)]
                    .iter()
                    .any(|end| end.contains("not found"));
                circles.score += if is_missing { 0.5 } else { 1.0 };
                has_failed = true;
            }
        }
        round.sort();
        circles.rounds.push(round);
        if has_failed && was_nudged && circles.score >= 8.0 {
            coverage.count(Rare::FailuresStopped);
            return self.must_stop_for(Reason::ToolCycleStopped);
        }
        circles.owes_nudge = has_failed && circles.score >= 4.0;
    }

    pub(super) fn is_nudged(&mut self, coverage: &mut Coverage) {
        self.ends_round(coverage);
        assert!(
            std::mem::take(&mut self.circles.owes_nudge),
            "a nudge that no failures have earned"
        );
        coverage.count(Rare::Nudged);
    }
}
