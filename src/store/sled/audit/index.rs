//! The audit's index: for each block of records, one posting per term. It is written when the
//! block is full, because a key per term and record would cost the writer more than the records do.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::domain::{AuditFilter, AuditRecord, Digest, Term, Time};
use crate::store::sled::draft::Draft;
use crate::store::sled::keys::{self, Key};
use crate::store::sled::record::Source;
use crate::store::{Result, unless_damaged};

pub const BLOCK: u64 = 256;

pub fn block_start(sequence: u64) -> u64 {
    sequence - sequence % BLOCK
}

/// Records from here on are found by reading them. If this is lost, that is all of them until
/// the next start has indexed them again.
pub fn first_unindexed(source: &impl Source) -> Result<u64> {
    Ok(block_start(unless_damaged(source.load(keys::AUDIT_INDEXED))?.unwrap_or(0)))
}

/// The prefix of a term's postings, each of which ends in its block's start. `None` is the term
/// that every record has. Ids stay as they are, so that new ones land side by side in the tree.
pub fn postings(term: Option<&Term>) -> Key {
    let word = |word: &str| Digest::of_bytes(word.as_bytes()).0.first_chunk().copied();
    let (field, value) = match term {
        None => (b'*', None),
        Some(Term::Call(id)) => (b'c', Some(id.0.into_bytes())),
        Some(Term::Approval(id)) => (b'a', Some(id.0.into_bytes())),
        Some(Term::Grant(id)) => (b'g', Some(id.0.into_bytes())),
        Some(Term::Run(id)) => (b'r', Some(id.0.into_bytes())),
        Some(Term::Session(id)) => (b's', Some(id.0.into_bytes())),
        Some(Term::Kind(kind)) => (b'k', word(kind.as_str())),
        Some(Term::Person(person)) => (b'p', word(person)),
        Some(Term::Tool(tool)) => (b't', word(tool)),
        Some(Term::Effect(effect)) => (b'e', word(effect.as_str())),
        Some(Term::Audience(audience)) => (b'u', word(audience.as_str())),
    };
    [keys::AUDIT_INDEX, &[field], &value.unwrap_or_default()].concat()
}

pub fn terms_of(record: &AuditRecord) -> impl Iterator<Item = Option<Term>> {
    record.terms().into_iter().map(Some).chain([None])
}

/// The records of a block that have a term, a bit each, and the whole seconds of the earliest
/// and the latest. Times are only roughly in order, so no one place divides old from new.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Posting([u64; 4], i64, i64);

impl Posting {
    const EMPTY: Self = Self([0; 4], i64::MAX, i64::MIN);
    /// Stands in for a damaged one, which then costs time and hides nothing.
    pub const FULL: Self = Self([u64::MAX; 4], i64::MIN, i64::MAX);

    fn add(&mut self, sequence: u64, at: Time) {
        let Self(bits, earliest, latest) = self;
        if let Some(word) = bits.get_mut((sequence % BLOCK / 64) as usize) {
            *word |= 1 << (sequence % 64);
        }
        (*earliest, *latest) = (at.timestamp().min(*earliest), at.timestamp().max(*latest));
    }

    pub fn has(&self, sequence: u64) -> bool {
        let word = self.0.get((sequence % BLOCK / 64) as usize);
        word.is_some_and(|word| word & (1 << (sequence % 64)) != 0)
    }

    pub fn spans(&self, at: Time) -> bool {
        (self.1..=self.2).contains(&at.timestamp())
    }

    pub fn overlaps(&self, filter: &AuditFilter) -> bool {
        filter.since.is_none_or(|since| since.timestamp() <= self.2)
            && filter.until.is_none_or(|until| self.1 <= until.timestamp())
    }
}

/// The postings of the block that is still filling.
#[derive(Default)]
pub struct OpenBlock {
    start: u64,
    postings: BTreeMap<Option<Term>, Posting>,
}

impl OpenBlock {
    /// The first record of a later block has this one written.
    pub fn add(&mut self, draft: &mut Draft, sequence: u64, record: &AuditRecord) {
        if block_start(sequence) != self.start && !self.postings.is_empty() {
            for (term, posting) in std::mem::take(&mut self.postings) {
                draft.put(keys::with_number(&postings(term.as_ref()), self.start), &posting);
            }
            draft.put(keys::AUDIT_INDEXED.to_vec(), &block_start(sequence));
        }
        self.start = block_start(sequence);
        for term in terms_of(record) {
            self.postings.entry(term).or_insert(Posting::EMPTY).add(sequence, record.at);
        }
    }
}
