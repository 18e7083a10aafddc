//! Checks the audit's chain in one pass, holding one record at a time.

mod report;
#[cfg(test)]
mod tests;

pub use self::report::{Flaw, Import, Report};
use super::{AuditHead, AuditKey, AuditLine, Breach, Checkpoint, Digest, Fact, FactKind, Time};

pub struct Verifier {
    key: Option<AuditKey>,
    /// As it was before the first record was read.
    head: Option<AuditHead>,
    /// Those not yet reached, the next one last.
    checkpoints: Vec<Checkpoint>,
    last: u64,
    /// The last record's hash, unless that record is damaged.
    previous: Option<Digest>,
    /// The first of the records in a row, up to the last, that this key has not sealed.
    unsealed_from: Option<u64>,
    /// Spares parsing every record to find the few that tell of the chain.
    marks: [String; 2],
    report: Report,
}

impl Verifier {
    pub fn new(
        key: Option<AuditKey>,
        head: Option<AuditHead>,
        mut checkpoints: Vec<Checkpoint>,
    ) -> Self {
        checkpoints.sort_by(|one, other| other.cmp(one));
        checkpoints.dedup();
        let mut verifier = Self {
            report: Report::new(key.as_ref().map(AuditKey::id)),
            key,
            head,
            checkpoints,
            last: 0,
            previous: Some(Checkpoint::START.hash),
            unsealed_from: None,
            marks: [FactKind::Imported, FactKind::ChainBroken]
                .map(|kind| format!(r#""kind":"{kind}""#)),
        };
        verifier.reach(Checkpoint::START);
        verifier
    }

    /// Takes the records in their order; `None` for a damaged one.
    pub fn take(&mut self, sequence: u64, line: Option<&AuditLine>) {
        let expected = self.last.saturating_add(1);
        if sequence > expected {
            self.report.add(expected, sequence - 1, Flaw::Missing);
            self.previous = None;
        }
        self.last = sequence;
        self.report.records += 1;
        let previous = std::mem::replace(&mut self.previous, line.map(|line| line.place().hash));
        let Some(line) = line else {
            return self.report.add(sequence, sequence, Flaw::Damaged);
        };
        if previous.is_some_and(|previous| !line.follows(previous)) {
            self.report.add(sequence, sequence, Flaw::Edited);
        }
        self.check_seal(line);
        self.reach(line.place());
    }

    /// A seal vouches for the hash of every record before it, so the question about records
    /// without one is only whether the next sealed record accounts for them.
    fn check_seal(&mut self, line: &AuditLine) {
        let sequence = line.sequence();
        let is_sealed = self.key.as_ref().is_some_and(|key| key.sealed_line(line));
        let is_accounted_for = match self.word_on_the_chain(line) {
            Some((at, Fact::ChainBroken { cause, .. })) => {
                self.report.add(sequence, sequence, Flaw::Broken { cause, at });
                cause == Breach::KeyChanged
            }
            Some((at, Fact::Imported { previous_key })) if is_sealed => {
                let same_key = Some(previous_key) == self.report.key;
                self.report.import(Import { sequence, at, previous_key, same_key });
                !same_key
            }
            _ => false,
        };
        if !is_sealed {
            self.unsealed_from.get_or_insert(sequence);
        } else if let Some(first) = self.unsealed_from.take().filter(|_| !is_accounted_for) {
            self.report.add(first, sequence - 1, Flaw::Unsealed);
        }
    }

    fn word_on_the_chain(&self, line: &AuditLine) -> Option<(Time, Fact)> {
        let is_marked = self.marks.iter().any(|mark| line.as_str().contains(mark));
        let record = is_marked.then(|| line.entry())??.record;
        Some((record.at, record.fact))
    }

    fn reach(&mut self, place: Checkpoint) {
        let sequence = place.sequence;
        if self.head.is_some_and(|head| head.end.sequence == sequence && head.end != place) {
            self.report.add(sequence, sequence, Flaw::HeadDiffers);
        }
        while let Some(kept) = self.checkpoints.pop_if(|kept| kept.sequence <= sequence) {
            if kept == place {
                self.report.matches_checkpoint = Some(sequence);
            } else {
                self.report.add(kept.sequence, kept.sequence, Flaw::CheckpointDiffers);
            }
        }
    }

    /// `latest` is the head after the last record was read, which commits may have moved on.
    pub fn finish(self, latest: Option<AuditHead>) -> Report {
        let Self { key, head, checkpoints, last, unsealed_from, mut report, .. } = self;
        let (first_unsealed, after) = (unsealed_from.unwrap_or(last), last.saturating_add(1));
        match (&key, head) {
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
            Some((end, _)) if end > last => report.add(after, end, Flaw::Cut),
            Some((_, end)) if end < last => report.add(end + 1, last, Flaw::PastTheHead),
            Some(_) => {}
        }
        if let Some(furthest) = checkpoints.first() {
            report.add(after.min(furthest.sequence), furthest.sequence, Flaw::RolledBack);
        }
        report
    }
}
