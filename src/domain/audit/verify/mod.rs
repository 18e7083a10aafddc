//! Checks the audit's chains in one pass, holding one record of each at a time.

mod report;
mod strand;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use self::report::{Flaw, Import, Verification};
use self::strand::Strand;
use super::{AuditHead, AuditKey, AuditLine, Checkpoint};

pub struct Verifier {
    key: Option<AuditKey>,
    strands: BTreeMap<u64, Strand>,
    /// The chains after these have begun while the records were read.
    chains_at_start: u64,
    report: Verification,
}

impl Verifier {
    pub fn new(key: Option<AuditKey>, heads: &[AuditHead], checkpoints: &[Checkpoint]) -> Self {
        let mut report = Verification::new(key.as_ref().map(AuditKey::id));
        let mut known = BTreeMap::<u64, (_, Vec<_>)>::from([(0, (None, Vec::new()))]);
        heads.iter().for_each(|head| known.entry(head.end.chain()).or_default().0 = Some(*head));
        let chains_at_start = known.last_key_value().map_or(0, |(chain, _)| chain + 1);
        checkpoints.iter().for_each(|kept| known.entry(kept.chain()).or_default().1.push(*kept));
        let strands = known
            .into_iter()
            .map(|(chain, (head, kept))| (chain, Strand::new(chain, head, kept, &mut report)))
            .collect();
        Self { key, strands, chains_at_start, report }
    }

    /// Takes each chain's records in their order; `None` for a damaged one.
    pub fn take(&mut self, sequence: u64, line: Option<&AuditLine>) {
        let (chain, Self { key, strands, report, .. }) = (Checkpoint::chain_of(sequence), self);
        let strand =
            strands.entry(chain).or_insert_with(|| Strand::new(chain, None, Vec::new(), report));
        strand.take(key.as_ref(), sequence, line, report);
    }

    /// `latest` are the heads after the last record was read, which commits may have moved on.
    pub fn finish(self, latest: &[AuditHead]) -> Verification {
        let Self { key, strands, chains_at_start, mut report } = self;
        let head_of = |chain| latest.iter().find(|head| head.end.chain() == chain).copied();
        let mut expected = 0;
        for (chain, strand) in strands {
            if let Some(lost) = (expected..chain).find(|chain| head_of(*chain).is_none()) {
                let start = Checkpoint::start_of(lost).sequence;
                report.add(start, start, Flaw::HeadMissing);
            }
            strand.finish(key.as_ref(), head_of(chain), chain >= chains_at_start, &mut report);
            (expected, report.chains) = (chain + 1, report.chains + 1);
        }
        report
    }
}
