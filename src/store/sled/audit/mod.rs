//! The audit on sled: the writer's end of the chain, the index, and reading through it.

mod index;
mod search;
#[cfg(test)]
mod tests;

use self::index::OpenBlock;
use super::disk::Disk;
use super::draft::{Draft, ensure};
use super::keys::{self, Key};
use super::reader::Reader;
use super::record::{Source, damaged};
use crate::domain::{AuditHead, AuditKey, AuditLine, Checkpoint};
use crate::store::chains::{Audited, Chains};
use crate::store::{Result, StoreError, unless_damaged};

/// Records that are indexed in one write when the index has to catch up.
const CATCH_UP: usize = 16 * index::BLOCK as usize;

/// Chains, seals and indexes a group's records, in the write that stores the group. Of the chains
/// that an import has brought, it goes on with the last.
pub struct Scribe {
    chains: Chains,
    block: OpenBlock,
}

impl Scribe {
    /// Checks the stored head before anything builds on it.
    pub fn start(disk: &mut Disk, key: AuditKey) -> Result<Self> {
        let mut scribe = Self { chains: Chains::new(key), block: OpenBlock::default() };
        let (last, heads, mut from) = disk.shared.read(|durable| {
            let view = durable.tree.view();
            let sequence = view.last(keys::AUDIT)?.map_or(0, |key| keys::last_number(&key));
            let hash = unless_damaged(line(&view, sequence))?
                .map_or(Checkpoint::START.hash, |line| line.place().hash);
            let from = index::first_unindexed(&view)?.min(index::block_start(sequence));
            Ok((Checkpoint { sequence, hash }, Reader::new(view).audit_heads()?, Some(from)))
        })?;
        while let Some(sequence) = from {
            from = disk.write(|draft| scribe.catch_up(draft, sequence))?;
        }
        let head = heads.into_iter().flatten().find(|head| head.end.chain() == last.chain());
        disk.write(|draft| {
            let is_used =
                head.is_some() || last.sequence > 0 || !draft.has_none_under(keys::RUNS)?;
            scribe.write(draft, &[Audited::Resumed { head, last, is_used }]);
            Ok(())
        })?;
        Ok(scribe)
    }

    /// Returns where to go on, if there may be more.
    fn catch_up(&mut self, draft: &mut Draft, from: u64) -> Result<Option<u64>> {
        let found = draft.view().scan(keys::AUDIT, just_before(keys::AUDIT, from), CATCH_UP)?;
        for sequence in found.iter().map(|key| keys::last_number(key)) {
            if let Some(entry) = unless_damaged(line(draft, sequence))?.and_then(|it| it.entry()) {
                self.block.add(draft, sequence, &entry.record);
            }
        }
        Ok(found.get(CATCH_UP - 1).and_then(|key| keys::last_number(key).checked_add(1)))
    }

    /// A store that was opened without a key has no scribe, and takes no records.
    pub fn finish_group(scribe: Option<&mut Self>, draft: &mut Draft) -> Result<()> {
        let audited = std::mem::take(&mut draft.audited);
        let no_key = || StoreError::Unavailable("it was opened without the audit's key".into());
        if !audited.is_empty() {
            scribe.ok_or_else(no_key)?.write(draft, &audited);
        }
        Ok(())
    }

    fn write(&mut self, draft: &mut Draft, audited: &[Audited]) {
        let written = self.chains.take(audited);
        for (line, record) in &written.lines {
            draft.put_line(line);
            record.iter().for_each(|record| self.block.add(draft, line.sequence(), record));
        }
        for (chain, head) in &written.heads {
            draft.put_twice(keys::audit_head(*chain), head);
        }
    }
}

impl Draft<'_> {
    pub fn restore_audit(&mut self, line: AuditLine) -> Result<()> {
        let later = self.view().scan(keys::AUDIT, just_before(keys::AUDIT, line.sequence()), 1)?;
        ensure(later.is_empty(), "the audit's records are out of order")?;
        self.put_line(&line);
        self.audited.push(Audited::Restored(line));
        Ok(())
    }

    fn put_line(&mut self, line: &AuditLine) {
        self.put_json(keys::with_number(keys::AUDIT, line.sequence()), line.as_str().as_bytes());
    }
}

impl Reader<'_> {
    /// `None` for one that is damaged.
    pub fn audit_heads(&self) -> Result<Vec<Option<AuditHead>>> {
        let found = self.scan(keys::AUDIT_HEADS, None, usize::MAX)?;
        found.iter().map(|key| unless_damaged(self.load_either(key))).collect()
    }
}

pub fn line(source: &impl Source, sequence: u64) -> Result<Option<AuditLine>> {
    let key = keys::with_number(keys::AUDIT, sequence);
    let parse = |json: bytes::Bytes| {
        let line =
            String::from_utf8(json.into()).ok().and_then(|text| AuditLine::try_from(text).ok());
        line.filter(|line| line.sequence() == sequence).ok_or_else(|| damaged(&key))
    };
    source.load_json(&key)?.map(parse).transpose()
}

/// The cursor from which a scan begins at this number.
fn just_before(prefix: &[u8], number: u64) -> Option<Key> {
    number.checked_sub(1).map(|before| keys::with_number(prefix, before))
}
