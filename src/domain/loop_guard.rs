//! Notices a model that goes round in circles, or keeps failing.

use serde::{Deserialize, Serialize};

use super::{CallStatus, Digest, RATIONALE, ToolCall, ToolResult, limits};

/// In half points, since a thing that was not found counts half.
const NUDGE_AT: u8 = 2 * (limits::FAILURE_SCORE - 4);
const WARN_AT: u8 = 2 * (limits::FAILURE_SCORE - 2);
const STOP_AT: u8 = 2 * limits::FAILURE_SCORE;
/// A failure's cause is at one end of its text.
const CAUSE_BYTES: usize = 512;

#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct LoopGuard {
    /// The latest rounds that ran.
    rounds: Vec<Round>,
    open: Option<(Round, Vec<Went>)>,
    refused: u8,
    half_points: u8,
}

/// Sums of hashes, so that the order of a batch's calls makes no difference.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Round {
    calls: u64,
    results: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Went {
    /// People or the policy stopped it, which says nothing of the approach.
    Neither,
    Ok,
    NotFound,
    Failed,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Repeat {
    Refuse,
    Stop,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Failing {
    Nudge,
    Warn,
    Stop,
}

impl LoopGuard {
    /// A round that it refuses leaves the cycle as it is, so trying again is refused again.
    pub fn begin(&mut self, calls: &[ToolCall]) -> Option<Repeat> {
        let round = Round { calls: calls.iter().map(sign).fold(0, u64::wrapping_add), results: 0 };
        if self.cycles().flatten().any(|earlier| earlier.calls == round.calls) {
            self.refused = self.refused.saturating_add(1);
            let is_last = self.refused >= limits::REFUSED_REPEATS;
            return Some(if is_last { Repeat::Stop } else { Repeat::Refuse });
        }
        self.open = Some((round, vec![Went::Neither; calls.len()]));
        None
    }

    /// Each stretch of rounds that has just been run twice over, with the same results.
    fn cycles(&self) -> impl Iterator<Item = &[Round]> {
        (1..=limits::CYCLE_ROUNDS).filter_map(|length| {
            let mut stretches = self.rounds.rchunks_exact(length);
            stretches.next().filter(|last| Some(*last) == stretches.next())
        })
    }

    pub fn note(&mut self, index: usize, call: &ToolCall, result: &ToolResult) {
        let Some((round, all)) = &mut self.open else {
            return;
        };
        // Nobody knows what an interrupted call would have given.
        let unique = (result.status == CallStatus::Uncertain).then_some(call.id);
        round.results =
            round.results.wrapping_add(short(&(sign(call), result.status, &result.text, unique)));
        if let Some(went) = all.get_mut(index) {
            *went = match result.status {
                CallStatus::Ok => Went::Ok,
                CallStatus::Error if says_not_found(&result.text) => Went::NotFound,
                CallStatus::Error => Went::Failed,
                _ => Went::Neither,
            };
        }
    }

    /// It stops only a model that has been nudged, however many calls of one batch fail.
    pub fn finish(&mut self) -> Option<Failing> {
        let (round, all) = self.open.take()?;
        self.rounds.push(round);
        self.rounds.drain(..self.rounds.len().saturating_sub(2 * limits::CYCLE_ROUNDS));
        let was_nudged = self.half_points >= NUDGE_AT && !all.contains(&Went::Ok);
        for went in &all {
            self.half_points = match went {
                Went::Ok => 0,
                Went::Neither => self.half_points,
                Went::NotFound => self.half_points.saturating_add(1),
                Went::Failed => self.half_points.saturating_add(2),
            };
        }
        match self.half_points {
            _ if all.iter().all(|went| *went == Went::Neither) => None,
            STOP_AT.. if was_nudged => Some(Failing::Stop),
            WARN_AT.. => Some(Failing::Warn),
            NUDGE_AT.. => Some(Failing::Nudge),
            _ => None,
        }
    }

    /// For when a person has said something new.
    pub fn reset(&mut self) {
        *self = Self { open: self.open.take(), ..Self::default() };
    }
}

fn sign(call: &ToolCall) -> u64 {
    match call.arguments.as_object() {
        Some(fields) => {
            let own: Vec<_> = fields.iter().filter(|(name, _)| *name != RATIONALE).collect();
            short(&(&call.tool, own))
        }
        None => short(&(&call.tool, &call.arguments)),
    }
}

fn short(value: &impl Serialize) -> u64 {
    u64::from_be_bytes(Digest::of(value).0.first_chunk().copied().unwrap_or_default())
}

fn says_not_found(text: &str) -> bool {
    let ends = [super::text::head(text, CAUSE_BYTES), super::text::tail(text, CAUSE_BYTES)];
    let ends = ends.join("\n").to_ascii_lowercase();
    ends.contains("not found") || ends.contains("no such file")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::sample;

    /// A word is a round. Each letter is a call: `f` fails, `n` finds nothing, `d` is denied and
    /// `t` tells the time, all with new arguments; `c` is always the same call, with a new result.
    fn play(rounds: &str) -> String {
        let (mut guard, mut clock) = (LoopGuard::default(), 0);
        let mut round = |word: &str| {
            let calls = word.chars().map(|letter| {
                clock += 1;
                let fresh = "fndt".contains(letter).then_some(clock);
                let arguments = json!({"letter": letter, "fresh": fresh, RATIONALE: clock});
                let result = match letter {
                    'f' => ToolResult::error("it broke"),
                    'n' => ToolResult::error("x: No such file or directory"),
                    'd' => ToolResult::new(CallStatus::Denied, "denied"),
                    'c' => ToolResult::ok(clock.to_string()),
                    _ => ToolResult::ok("same"),
                };
                (
                    ToolCall { arguments, ..sample::approval(clock, &sample::run(1), "").call },
                    result,
                )
            });
            let (calls, results): (Vec<_>, Vec<_>) = calls.unzip();
            if word == "!" {
                guard.reset();
                return '!';
            }
            let repeat = guard.begin(&calls);
            (0..).zip(calls.iter().zip(&results)).for_each(|(at, it)| guard.note(at, it.0, it.1));
            match (repeat, guard.finish()) {
                (Some(Repeat::Stop), _) | (_, Some(Failing::Stop)) => 'X',
                (Some(Repeat::Refuse), _) => 'r',
                (_, Some(Failing::Nudge)) => '1',
                (_, Some(Failing::Warn)) => '2',
                (None, None) => '.',
            }
        };
        rounds.split(' ').map(&mut round).collect()
    }

    #[test]
    fn repeats_and_failures_are_counted() {
        for (rounds, verdicts) in [
            ("a a a a a a a a", "..rrrrrX"),
            ("ab ba ab", "..r"),
            ("a b a b a b", "....rr"),
            ("a b e a b e a b e", "......rrr"),
            ("a b e g a b e g a", "........."),
            ("c c c c", "...."),
            ("a t a t a t", "......"),
            ("a a a t a a a", "..r...r"),
            ("a a a ! a a a a a a a a", "..r!..rrrrrX"),
            ("f f f f f f f f", "...1122X"),
            ("n n n n n n n n", ".......1"),
            ("f f f t f f f ft f", "........."),
            ("f f f ! f", "...!."),
            ("ffffffffff f", "2X"),
            ("dddddddddd d f f f f d", ".....1."),
        ] {
            assert_eq!(play(rounds), verdicts, "{rounds}");
        }
    }
}
