//! Sorted keys, many to each of sled's.
//!
//! The blocks divide all keys among them. Each is stored under the first key that is beyond it,
//! and begins with an entry that only names the first key that is within it. An entry with no
//! value has a large one, which is a parcel of its own.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;

use super::pack::{self, Entry, Pack};
use super::{Key, parcel};
use crate::store::Result;

const BLOCKS: &[u8] = b"B";
const LARGE_VALUES: &[u8] = b"V";
/// Beyond every key, since a table's name is ASCII.
const END: &[u8] = &[0xff];
/// Twice this is held at most.
const CACHED_BYTES: usize = 2 << 20;

pub struct Block {
    pub end: Key,
    pack: Pack,
}

impl Block {
    pub fn start(&self) -> &[u8] {
        self.pack.entries(0..1).next().unwrap_or_default().0
    }

    pub fn is_last(&self) -> bool {
        self.end == END
    }

    /// Those from `start` on and before `end`.
    pub fn between(
        &self,
        start: &[u8],
        end: &[u8],
    ) -> impl DoubleEndedIterator<Item = Entry<'_>> + Clone {
        self.pack.entries(self.pack.position(start).max(1)..self.pack.position(end))
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.pack.entries(1..self.pack.len())
    }

    pub fn find(&self, key: &[u8]) -> Option<Entry<'_>> {
        let position = self.pack.position(key).max(1);
        self.pack.entries(position..position + 1).find(|(found, _)| *found == key)
    }

    pub fn bytes(&self) -> usize {
        self.pack.bytes()
    }
}

pub struct Blocks {
    pub db: sled::Db,
    cache: Mutex<Cache>,
}

/// A block that has not been used while the young ones filled up is dropped.
#[derive(Default)]
struct Cache {
    young: BTreeMap<Key, Arc<Block>>,
    old: BTreeMap<Key, Arc<Block>>,
    young_bytes: usize,
}

impl Blocks {
    pub fn new(db: sled::Db) -> Self {
        Self { db, cache: Mutex::default() }
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        let block = self.holding(key)?;
        let value = |(_, value): Entry| match value {
            Some(value) => Ok(block.pack.share(value)),
            None => parcel::read(&self.db, &large_value(key)),
        };
        block.find(key).map(value).transpose()
    }

    /// Shows `go_on` the keys from `start` on and before `end`, for as long as it returns true.
    pub fn walk(
        &self,
        start: &[u8],
        end: &[u8],
        mut go_on: impl FnMut(&[u8]) -> bool,
    ) -> Result<()> {
        let mut block = self.holding(start)?;
        while block.between(start, end).all(|(key, _)| go_on(key))
            && *block.end < *end
            && !block.is_last()
        {
            block = self.holding(&block.end)?;
        }
        Ok(())
    }

    /// The same, last first.
    pub fn walk_back(
        &self,
        start: &[u8],
        end: &[u8],
        mut go_on: impl FnMut(&[u8]) -> bool,
    ) -> Result<()> {
        let mut block = self.holding(end)?;
        while block.between(start, end).rev().all(|(key, _)| go_on(key)) && block.start() > start {
            let key = block_key(block.start());
            block = Arc::new(decode(&key, parcel::read(&self.db, &key)?)?);
        }
        Ok(())
    }

    pub fn holding(&self, key: &[u8]) -> Result<Arc<Block>> {
        if let Some(block) = self.cache().find(key) {
            return Ok(block);
        }
        let block = Arc::new(match self.db.get_gt(block_key(key))? {
            Some((key, first)) if key.starts_with(BLOCKS) => {
                decode(&key, parcel::open(&self.db, &key, &first)?)?
            }
            _ => decode(&block_key(END), encode(&[], &[]).into())?,
        });
        self.cache().keep(block.clone());
        Ok(block)
    }

    pub fn forget_cached(&mut self) {
        self.cache = Mutex::default();
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Cache {
    fn find(&mut self, key: &[u8]) -> Option<Arc<Block>> {
        let among = |blocks: &BTreeMap<Key, Arc<Block>>| {
            let (_, block) = blocks.range::<[u8], _>((Excluded(key), Unbounded)).next()?;
            (block.start() <= key).then(|| block.clone())
        };
        among(&self.young).or_else(|| among(&self.old).inspect(|block| self.keep(block.clone())))
    }

    fn keep(&mut self, block: Arc<Block>) {
        if self.young_bytes > CACHED_BYTES {
            (self.old, self.young_bytes) = (std::mem::take(&mut self.young), 0);
        }
        self.young_bytes += block.bytes();
        self.young.insert(block.end.clone(), block);
    }
}

pub fn block_key(end: &[u8]) -> Key {
    [BLOCKS, end].concat()
}

pub fn large_value(key: &[u8]) -> Key {
    [LARGE_VALUES, key].concat()
}

pub fn encode(start: &[u8], entries: &[Entry]) -> Vec<u8> {
    pack::encode([(start, None)].into_iter().chain(entries.iter().copied()))
}

fn decode(key: &[u8], bytes: Bytes) -> Result<Block> {
    let end = key.strip_prefix(BLOCKS).unwrap_or_default().to_vec();
    Ok(Block { end, pack: Pack::decode(bytes).ok_or_else(|| parcel::unreadable(key))? })
}
