//! The audit on sled: the writer's end of the chain, the index, and reading through it.

mod index;
mod search;
#[cfg(test)]
mod tests;

use chrono::Utc;
use uuid::Uuid;

use self::index::OpenBlock;
use super::disk::Disk;
use super::draft::{Draft, ensure};
use super::keys::{self, Key};
use super::record::{Source, damaged, unless_damaged};
use crate::domain::{AuditEntry, AuditHead, AuditKey, AuditLine, Chain, Checkpoint, Fact};
use crate::store::{Result, StoreError};

/// Records that are indexed in one write when the index has to catch up.
const CATCH_UP: usize = 16 * index::BLOCK as usize;

/// What a commit leaves for the [`Scribe`], who sees it only if the commit is accepted.
pub enum Audited {
    New(Box<AuditEntry>),
    /// From a backup, and stored already.
    Restored(AuditLine),
    /// Ends the records of a backup.
    RestoredHead(AuditHead),
}

/// Chains, seals and indexes a group's records, in the write that stores the group.
pub struct Scribe {
    chain: Chain,
    block: OpenBlock,
    /// The last record from a backup, until its head has come.
    restored_to: Option<Checkpoint>,
}

impl Scribe {
    /// Checks the stored head before anything builds on it.
    pub fn start(disk: &mut Disk, key: AuditKey) -> Result<Self> {
        let mut scribe =
            Self { chain: Chain::new(key), block: OpenBlock::default(), restored_to: None };
        let (sequence, hash, mut from) = disk.shared.read(|durable| {
            let view = durable.tree.view();
            let sequence = view.last(keys::AUDIT)?.map_or(0, |key| keys::last_number(&key));
            let hash = unless_damaged(line(&view, sequence))?
                .map_or(Checkpoint::START.hash, |line| line.place().hash);
            let from = index::first_unindexed(&view)?.min(index::block_start(sequence));
            Ok((sequence, hash, Some(from)))
        })?;
        while let Some(sequence) = from {
            from = disk.write(|draft| scribe.catch_up(draft, sequence))?;
        }
        disk.write(|draft| {
            let head = head(draft)?;
            if head.is_some() || sequence > 0 || !draft.has_none_under(keys::RUNS)? {
                let Some(breach) = scribe.chain.resume(head, Checkpoint { sequence, hash }) else {
                    return Ok(());
                };
                tracing::error!("the audit's chain is broken; `layby audit verify` says how");
                scribe.note(draft, [breach]);
            }
            draft.put_twice(keys::AUDIT_HEAD.to_vec(), &scribe.chain.head());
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
        match scribe {
            _ if audited.is_empty() => Ok(()),
            Some(scribe) => scribe.write(draft, audited),
            None => Err(StoreError::Unavailable("it was opened without the audit's key".into())),
        }
    }

    fn write(&mut self, draft: &mut Draft, audited: Vec<Audited>) -> Result<()> {
        for item in audited {
            match item {
                Audited::New(entry) => {
                    let breach = self.restored_to.take().and_then(|it| self.chain.resume(None, it));
                    self.note(draft, breach);
                    self.append(draft, &entry);
                }
                Audited::Restored(line) => {
                    self.restored_to = Some(line.place());
                    if let Some(entry) = line.entry() {
                        self.block.add(draft, line.sequence(), &entry.record);
                    }
                }
                Audited::RestoredHead(head) => {
                    let last = self.restored_to.take().unwrap_or(self.chain.head().end);
                    let facts = self.chain.adopt(head, last);
                    self.note(draft, facts);
                }
            }
        }
        draft.put_twice(keys::AUDIT_HEAD.to_vec(), &self.chain.head());
        Ok(())
    }

    fn note(&mut self, draft: &mut Draft, facts: impl IntoIterator<Item = Fact>) {
        for fact in facts {
            self.append(draft, &AuditEntry::of_the_chain(Uuid::now_v7(), Utc::now(), fact));
        }
    }

    fn append(&mut self, draft: &mut Draft, entry: &AuditEntry) {
        let line = self.chain.append(entry);
        draft.put_line(&line);
        self.block.add(draft, line.sequence(), &entry.record);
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

pub fn head(source: &impl Source) -> Result<Option<AuditHead>> {
    unless_damaged(source.load_either(keys::AUDIT_HEAD))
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
