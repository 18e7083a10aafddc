//! Sorted keys and values on sled, with few of sled's own keys.
//!
//! sled copies a tree node for each key that is written, and holds memory for every node that
//! exists. A commit has a dozen keys and a parked run some thirty, so neither is given to sled
//! key by key. A group of commits is one entry of a [`Journal`], and its writes stay in memory
//! until a few megabytes of them are folded into [`Blocks`]. By then most counters, letters and
//! states have been replaced, and what is left lies side by side.

mod blocks;
mod fold;
mod journal;
mod pack;
mod parcel;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Included};

use bytes::Bytes;

use self::blocks::Blocks;
pub use self::journal::Journal;
use super::keys::Key;
use super::record::Source;
use crate::store::Result;

/// `None` removes a key.
pub type Writes = BTreeMap<Key, Option<Bytes>>;

static NO_WRITES: Writes = Writes::new();

/// What is durable.
pub struct Tree {
    blocks: Blocks,
    journalled: Writes,
}

impl Tree {
    pub fn open(db: sled::Db) -> Result<(Self, Journal)> {
        let (journal, journalled) = Journal::read(&db)?;
        Ok((Self { blocks: Blocks::new(db), journalled }, journal))
    }

    pub fn view(&self) -> View<'_> {
        self.under(&NO_WRITES)
    }

    /// The tree as it would be with these writes.
    pub fn under<'a>(&'a self, layer: &'a Writes) -> View<'a> {
        View { blocks: &self.blocks, layers: [layer, &self.journalled] }
    }

    /// For writes that the journal holds.
    pub fn add(&mut self, writes: Writes) {
        self.journalled.extend(writes);
    }

    /// The batch that moves the journal into the blocks. [`Self::finish_fold`] has to follow.
    pub fn begin_fold(&self, journal: &mut Journal) -> Result<sled::Batch> {
        let mut batch = sled::Batch::default();
        fold::fold(&self.blocks, &self.journalled, &mut batch)?;
        journal.clear(&self.blocks.db, &mut batch)?;
        Ok(batch)
    }

    /// It needs no sync, since a crash that loses it leaves the journal. Returns the writes, so
    /// that they can be freed while no reader waits.
    pub fn finish_fold(&mut self, batch: sled::Batch) -> Result<Writes> {
        self.blocks.forget_cached();
        self.blocks.db.apply_batch(batch)?;
        Ok(std::mem::take(&mut self.journalled))
    }
}

/// The first layer that has a key decides its value.
#[derive(Clone, Copy)]
pub struct View<'a> {
    blocks: &'a Blocks,
    layers: [&'a Writes; 2],
}

impl Source for View<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        self.laid_over(key).map_or_else(|| self.blocks.get(key), |value| Ok(value.clone()))
    }
}

impl View<'_> {
    /// Reads no large value.
    pub fn has(&self, key: &[u8]) -> Result<bool> {
        match self.laid_over(key) {
            Some(value) => Ok(value.is_some()),
            None => Ok(self.blocks.holding(key)?.find(key).is_some()),
        }
    }

    /// The keys under `prefix`, in order, from just past `after`.
    pub fn scan(&self, prefix: &[u8], after: Option<Key>, limit: usize) -> Result<Vec<Key>> {
        let start = after.map_or_else(|| prefix.to_vec(), |key| [key.as_slice(), &[0]].concat());
        let (end, mut found) = (beyond(prefix), BTreeSet::new());
        if start >= end {
            return Ok(Vec::new());
        }
        self.blocks.walk(&start, &end, |key| self.note(key, &mut found) < limit)?;
        for layer in self.layers {
            found.extend(self.live(layer, &start, &end).take(limit).cloned());
        }
        Ok(found.into_iter().take(limit).collect())
    }

    /// The keys under `prefix` that come before `end`, last first. `end` starts with `prefix`.
    pub fn scan_back(&self, prefix: &[u8], end: Key, limit: usize) -> Result<Vec<Key>> {
        let mut found = BTreeSet::new();
        self.blocks.walk_back(prefix, &end, |key| self.note(key, &mut found) < limit)?;
        for layer in self.layers {
            found.extend(self.live(layer, prefix, &end).rev().take(limit).cloned());
        }
        Ok(found.into_iter().rev().take(limit).collect())
    }

    pub fn last(&self, prefix: &[u8]) -> Result<Option<Key>> {
        Ok(self.scan_back(prefix, beyond(prefix), 1)?.pop())
    }

    /// Returns how many have been found.
    fn note(&self, key: &[u8], found: &mut BTreeSet<Key>) -> usize {
        found.extend(self.stands(key).then(|| key.to_vec()));
        found.len()
    }

    fn live<'a>(
        &'a self,
        layer: &'a Writes,
        start: &[u8],
        end: &[u8],
    ) -> impl DoubleEndedIterator<Item = &'a Key> {
        let written = layer.range::<[u8], _>((Included(start), Excluded(end)));
        written.filter(|(key, value)| value.is_some() && self.stands(key)).map(|(key, _)| key)
    }

    fn stands(&self, key: &[u8]) -> bool {
        !matches!(self.laid_over(key), Some(None))
    }

    fn laid_over(&self, key: &[u8]) -> Option<&Option<Bytes>> {
        self.layers.iter().find_map(|layer| layer.get(key))
    }
}

/// The first key after all that start with `prefix`.
fn beyond(prefix: &[u8]) -> Key {
    let mut key = prefix.to_vec();
    while key.pop_if(|last| *last == u8::MAX).is_some() {}
    match key.last_mut() {
        Some(last) => *last += 1,
        None => key.push(u8::MAX),
    }
    key
}

fn entry<'a>((key, value): (&'a Key, &'a Option<Bytes>)) -> pack::Entry<'a> {
    (key, value.as_deref())
}
