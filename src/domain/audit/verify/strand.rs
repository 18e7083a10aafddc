//! The check of one chain.

use super::{Flaw, Import, Verification};
use crate::domain::{AuditHead, AuditKey, AuditLine, Breach, Checkpoint, Digest, Fact, Time};

/// Spares parsing every record to find the few that tell of the chain.
const MARKS: [&str; 2] = [r#""kind":"imported""#, r#""kind":"chain_broken""#];

pub struct Strand {
    /// As it was before the first record was read.
    head: Option<AuditHead>,
    /// Those not yet reached, the next one last.
    checkpoints: Vec<Checkpoint>,
    last: u64,
    /// The last record's hash, unless that record is damaged.
    previous: Option<Digest>,
    /// The first of the records in a row, up to the last, that this key has not sealed.
    unsealed_from: Option<u64>,
}

fn word_on_the_chain(line: &AuditLine) -> Option<(Time, Fact)> {
    let is_marked = MARKS.iter().any(|mark| line.as_str().contains(mark));
    let record = is_marked.then(|| line.entry())??.record;
    Some((record.at, record.fact))
}

impl Strand {
    pub fn new(
        chain: u64,
        head: Option<AuditHead>,
        mut checkpoints: Vec<Checkpoint>,
        report: &mut Verification,
    ) -> Self {
        checkpoints.sort_by(|one, other| other.cmp(one));
        checkpoints.dedup();
        let start = Checkpoint::start_of(chain);
        let (last, previous) = (start.sequence, Some(start.hash));
        let mut strand = Self { head, checkpoints, last, previous, unsealed_from: None };
        strand.reach(start, report);
        strand
    }

    pub fn take(
        &mut self,
        key: Option<&AuditKey>,
        sequence: u64,
        line: Option<&AuditLine>,
        report: &mut Verification,
    ) {
        let expected = self.last.saturating_add(1);
        if sequence > expected {
            report.add(expected, sequence - 1, Flaw::Missing);
            self.previous = None;
        }
        self.last = sequence;
        report.records += 1;
        let previous = std::mem::replace(&mut self.previous, line.map(|line| line.place().hash));
        let Some(line) = line else {
            return report.add(sequence, sequence, Flaw::Damaged);
        };
        if previous.is_some_and(|previous| !line.follows(previous)) {
            report.add(sequence, sequence, Flaw::Edited);
        }
        self.check_seal(line, key.is_some_and(|key| key.sealed_line(line)), report);
        self.reach(line.place(), report);
    }

    /// A seal vouches for the hash of every record before it, so the question about records
    /// without one is only whether the next sealed record accounts for them.
    fn check_seal(&mut self, line: &AuditLine, is_sealed: bool, report: &mut Verification) {
        let sequence = line.sequence();
        let is_accounted_for = match word_on_the_chain(line) {
            Some((at, Fact::ChainBroken { cause, .. })) => {
                report.add(sequence, sequence, Flaw::Broken { cause, at });
                cause == Breach::KeyChanged
            }
            Some((at, Fact::Imported { previous_key })) if is_sealed => {
                let same_key = Some(previous_key) == report.key;
                report.import(Import { sequence, at, previous_key, same_key });
                !same_key
            }
            _ => false,
        };
        if !is_sealed {
            self.unsealed_from.get_or_insert(sequence);
        } else if let Some(first) = self.unsealed_from.take().filter(|_| !is_accounted_for) {
            report.add(first, sequence - 1, Flaw::Unsealed);
        }
    }

    fn reach(&mut self, place: Checkpoint, report: &mut Verification) {
        let sequence = place.sequence;
        if self.head.is_some_and(|head| head.end.sequence == sequence && head.end != place) {
            report.add(sequence, sequence, Flaw::HeadDiffers);
        }
        while let Some(kept) = self.checkpoints.pop_if(|kept| kept.sequence <= sequence) {
            if kept == place {
                report.matches_checkpoint = Some(sequence);
            } else {
                report.add(kept.sequence, kept.sequence, Flaw::CheckpointDiffers);
            }
        }
    }

    /// A chain that `is_new` had no head yet when the reading began.
    pub fn finish(
        self,
        key: Option<&AuditKey>,
        latest: Option<AuditHead>,
        is_new: bool,
        report: &mut Verification,
    ) {
        let Self { head: first, checkpoints, last, unsealed_from, .. } = self;
        let head = if is_new { latest } else { first };
        let (first_unsealed, after) = (unsealed_from.unwrap_or(last), last.saturating_add(1));
        match (key, head) {
            (None, _) => report.add(first_unsealed, last, Flaw::NoKey),
            (Some(key), Some(head)) if head.key != key.id() => {
                report.add(first_unsealed, last, Flaw::OtherKey { key: head.key });
            }
            (Some(key), _) => {
                if let Some(first) = unsealed_from {
                    report.add(first, last, Flaw::Unsealed);
                }
                if head.is_some_and(|head| !key.sealed_head(&head)) {
                    report.add(last, last, Flaw::HeadForged);
                }
            }
        }
        match head.zip(latest).map(|(head, latest)| (head.end.sequence, latest.end.sequence)) {
            None => report.add(last, last, Flaw::HeadMissing),
            Some((end, _)) if end > last && !is_new => report.add(after, end, Flaw::Cut),
            Some((_, end)) if end < last => report.add(end + 1, last, Flaw::PastTheHead),
            Some(_) => {}
        }
        if let Some(furthest) = checkpoints.first() {
            report.add(after.min(furthest.sequence), furthest.sequence, Flaw::RolledBack);
        }
    }
}
