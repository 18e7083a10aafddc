//! Reading the audit through its index. The writer waits while a page is read, so a page ends
//! after a fixed amount of work, however little it has found.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::index::{self, BLOCK, Posting};
use super::{just_before, line};
use crate::domain::{AuditFilter, AuditLine, limits};
use crate::store::sled::keys::{self, Key};
use crate::store::sled::reader::Reader;
use crate::store::sled::record::Source;
use crate::store::{LogPage, Page, Result, StoreError, Window, unless_damaged};

struct Search<'a> {
    reader: &'a Reader<'a>,
    filter: &'a AuditFilter,
    /// The prefixes of the postings that a record has to be in. None, if any record will do.
    terms: Vec<Key>,
    unindexed: u64,
    /// Postings and records read so far.
    steps: usize,
}

/// The records that may match, out of all up to `through`. Without that, of all that there are.
struct Candidates {
    sequences: Vec<u64>,
    through: Option<u64>,
}

impl Reader<'_> {
    pub fn audit(&self, filter: &AuditFilter, window: Window<u64>) -> Result<LogPage<AuditLine>> {
        self.search(filter)?.page(window)
    }

    pub fn latest_audit(
        &self,
        filter: &AuditFilter,
        window: Window<u64>,
    ) -> Result<LogPage<AuditLine>> {
        self.search(filter)?.page_back(window)
    }

    fn search<'a>(&'a self, filter: &'a AuditFilter) -> Result<Search<'a>> {
        let mut terms: Vec<_> = filter.terms().iter().map(Some).map(index::postings).collect();
        if terms.is_empty() && *filter != AuditFilter::default() {
            terms.push(index::postings(None));
        }
        let unindexed = if terms.is_empty() { 0 } else { index::first_unindexed(self)? };
        Ok(Search { reader: self, filter, terms, unindexed, steps: 0 })
    }

    /// Looks at `limit` records, and returns those that some filter would wrongly pass over.
    pub fn audit_unindexed(&self, window: Window<u64>) -> Result<Page<u64, u64>> {
        let unindexed = index::first_unindexed(self)?;
        let Page { items, next } = self.audit(&AuditFilter::default(), window)?;
        let (mut postings, mut missed) = (BTreeMap::new(), Vec::new());
        for (sequence, line) in items.into_iter().filter(|(sequence, _)| *sequence < unindexed) {
            let Some(entry) = line.and_then(|line| line.entry()) else {
                continue;
            };
            for term in index::terms_of(&entry.record) {
                let posting = match postings.entry((index::block_start(sequence), term)) {
                    Entry::Occupied(known) => *known.get(),
                    Entry::Vacant(new) => {
                        let (start, term) = new.key();
                        let key = keys::with_number(&index::postings(term.as_ref()), *start);
                        *new.insert(self.posting(&key)?)
                    }
                };
                if !posting.is_some_and(|it: Posting| it.has(sequence) && it.spans(entry.record.at))
                {
                    missed.push(sequence);
                    break;
                }
            }
        }
        Ok(Page { items: missed, next })
    }

    fn posting(&self, key: &[u8]) -> Result<Option<Posting>> {
        match self.load(key) {
            Err(StoreError::Damaged(_)) => Ok(Some(Posting::FULL)),
            loaded => loaded,
        }
    }
}

impl Search<'_> {
    fn page(mut self, window: Window<u64>) -> Result<LogPage<AuditLine>> {
        let (mut items, mut after) = (Vec::new(), window.after.unwrap_or(0));
        while let Some(from) = after.checked_add(1) {
            if self.is_spent() {
                return Ok(Page { items, next: Some(after) });
            }
            let Candidates { sequences, through } =
                if from < self.unindexed { self.look_up(from)? } else { self.scan(from)? };
            for sequence in sequences {
                // Cursors must move on, so a page that has only looked things up reads one record.
                if items.len() >= window.limit || (self.is_spent() && after >= from) {
                    return Ok(Page { items, next: Some(after) });
                }
                items.extend(self.read(sequence)?.map(|line| (sequence, line)));
                after = sequence;
            }
            let Some(through) = through else { break };
            after = through;
        }
        Ok(Page { items, next: None })
    }

    fn page_back(mut self, window: Window<u64>) -> Result<LogPage<AuditLine>> {
        let (mut items, mut before) = (Vec::new(), window.after.unwrap_or(u64::MAX));
        while let Some(last) = self.last_before(keys::AUDIT, before)? {
            if self.is_spent() {
                return Ok(Page { items, next: Some(before) });
            }
            let (sequences, reached) =
                if last < self.unindexed { self.look_back(last)? } else { (vec![last], last) };
            for sequence in sequences.into_iter().rev() {
                if items.len() >= window.limit || (self.is_spent() && before <= last) {
                    return Ok(Page { items, next: Some(before) });
                }
                items.extend(self.read(sequence)?.map(|line| (sequence, line)));
                before = sequence;
            }
            before = reached;
        }
        Ok(Page { items, next: None })
    }

    /// It is less than `before` even for a key of another shape, so a cursor always moves.
    fn last_before(&self, prefix: &[u8], before: u64) -> Result<Option<u64>> {
        let last = self.reader.scan_back(prefix, keys::with_number(prefix, before), 1)?.pop();
        Ok(last.zip(before.checked_sub(1)).map(|(key, most)| keys::last_number(&key).min(most)))
    }

    /// The candidates in the block of `last`, and the number below which the search goes on.
    fn look_back(&mut self, last: u64) -> Result<(Vec<u64>, u64)> {
        let start = index::block_start(last);
        let mut sequences: Vec<_> = (start..=last).collect();
        for term in &self.terms {
            self.steps += 1;
            let found = self.last_before(term, start + 1)?;
            if found != Some(start) {
                return Ok((Vec::new(), found.map_or(0, |it| it.saturating_add(BLOCK).min(start))));
            }
            let posting = self.reader.posting(&keys::with_number(term, start))?;
            let posting = posting.filter(|posting| posting.overlaps(self.filter));
            sequences.retain(|sequence| posting.is_some_and(|posting| posting.has(*sequence)));
        }
        Ok((sequences, start))
    }

    fn is_spent(&self) -> bool {
        self.steps >= limits::AUDIT_STEPS || self.reader.has_read_a_page()
    }

    /// A record that cannot be read might have matched, so it is not left out.
    fn read(&mut self, sequence: u64) -> Result<Option<Option<AuditLine>>> {
        self.steps += 1;
        let is_wanted = |line: &AuditLine| {
            self.terms.is_empty() || line.entry().is_none_or(|it| self.filter.admits(&it.record))
        };
        let found = line(self.reader, sequence).map(|line| line.filter(is_wanted));
        found.transpose().map(|line| unless_damaged(line.map(Some))).transpose()
    }

    fn scan(&self, from: u64) -> Result<Candidates> {
        let found =
            self.reader.scan(keys::AUDIT, just_before(keys::AUDIT, from), BLOCK as usize)?;
        // A key of another shape would make the cursor jump.
        let sequences: Vec<_> = found
            .iter()
            .filter(|key| key.len() == keys::AUDIT.len() + size_of::<u64>())
            .map(|key| keys::last_number(key))
            .collect();
        let through = sequences.last().copied().filter(|_| found.len() == BLOCK as usize);
        Ok(Candidates { sequences, through })
    }

    /// Looks at the block of `from`, and leaps to a term's next block if this one lacks it.
    fn look_up(&mut self, from: u64) -> Result<Candidates> {
        let start = index::block_start(from);
        let mut sequences: Vec<_> = (from..start + BLOCK).collect();
        for term in &self.terms {
            self.steps += 1;
            let next = self.reader.scan(term, just_before(term, start), 1)?.pop();
            let next_start = next.as_deref().map_or(u64::MAX, keys::last_number);
            if next_start > start {
                let through = Some(next_start.min(self.unindexed).max(from + 1) - 1);
                return Ok(Candidates { sequences: Vec::new(), through });
            }
            let posting = self.reader.posting(&keys::with_number(term, start))?;
            let posting = posting.filter(|posting| posting.overlaps(self.filter));
            sequences.retain(|sequence| posting.is_some_and(|posting| posting.has(*sequence)));
        }
        Ok(Candidates { sequences, through: Some(start + BLOCK - 1) })
    }
}
