//! The writes of a group of commits, laid over the tree so that each commit sees those before it.

use std::mem;

use serde::Serialize;
use sled::IVec;
use uuid::Uuid;

use super::audit::Audited;
use super::keys::{self, Key};
use super::overlay::{Overlay, Writes};
use super::record::{self, Source};
use crate::store::{Result, StoreError};

pub struct Draft<'a> {
    db: &'a sled::Db,
    accepted: Writes,
    current: Writes,
    pub audited: Vec<Audited>,
}

impl Source for Draft<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<IVec>> {
        self.view().get(key)
    }
}

impl<'a> Draft<'a> {
    pub fn new(db: &'a sled::Db) -> Self {
        Self { db, accepted: Writes::new(), current: Writes::new(), audited: Vec::new() }
    }

    /// Keeps all that `write` does, or none of it.
    pub fn attempt<T>(&mut self, write: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let audited_before = self.audited.len();
        let outcome = write(self);
        let written = mem::take(&mut self.current);
        if outcome.is_ok() {
            self.accepted.extend(written);
        } else {
            self.audited.truncate(audited_before);
        }
        outcome
    }

    pub fn into_writes(self) -> Writes {
        self.accepted
    }

    pub fn view(&self) -> Overlay<'_, 2> {
        Overlay { db: self.db, layers: [&self.current, &self.accepted] }
    }

    pub fn keys_under(&self, prefix: &[u8]) -> Result<Vec<Key>> {
        self.view().scan(prefix, None, usize::MAX)
    }

    pub fn has_none_under(&self, prefix: &[u8]) -> Result<bool> {
        Ok(self.view().scan(prefix, None, 1)?.is_empty())
    }

    pub fn index(&mut self, index: &[u8], id: Uuid, listed: bool) {
        self.current.insert(keys::with_id(index, id), listed.then(IVec::default));
    }

    pub fn append(&mut self, log: &[u8], counter: &[u8], entry: &impl Serialize) -> Result<()> {
        let number = self.count(counter)?;
        self.put(keys::with_number(log, number), entry);
        Ok(())
    }

    /// Raises a counter by one and returns it.
    pub fn count(&mut self, counter: &[u8]) -> Result<u64> {
        let number = self.load_either::<u64>(counter)?.unwrap_or(0).saturating_add(1);
        self.put_twice(counter.to_vec(), &number);
        Ok(number)
    }

    pub fn insert(&mut self, key: Key, value: &impl Serialize, what: &str) -> Result<()> {
        if self.get(&key)?.is_some() {
            return Err(StoreError::Conflict(format!("the {what} exists already")));
        }
        self.put(key, value);
        Ok(())
    }

    pub fn replace(&mut self, key: Key, value: &impl Serialize) -> Result<()> {
        self.remove(key.clone())?;
        self.put(key, value);
        Ok(())
    }

    pub fn remove(&mut self, key: Key) -> Result<()> {
        let chunks = self.chunk_keys(&key)?;
        self.current.extend(chunks.into_iter().chain([key]).map(|key| (key, None)));
        Ok(())
    }

    /// For a record whose damage would reach beyond one run.
    pub fn put_twice(&mut self, key: Key, value: &impl Serialize) {
        self.put(keys::mirror(&key), value);
        self.put(key, value);
    }

    pub fn replace_twice(&mut self, key: Key, value: &impl Serialize) -> Result<()> {
        self.remove_twice(key.clone())?;
        self.put_twice(key, value);
        Ok(())
    }

    pub fn remove_twice(&mut self, key: Key) -> Result<()> {
        self.remove(keys::mirror(&key))?;
        self.remove(key)
    }

    /// For a key that holds no longer record, whose later chunks would stay behind.
    pub fn put(&mut self, key: Key, value: &impl Serialize) {
        self.write(record::encode(key, value));
    }

    /// Like [`Self::put`], for bytes that must be stored as they are.
    pub fn put_json(&mut self, key: Key, json: &[u8]) {
        self.write(record::encode_json(key, json));
    }

    fn write(&mut self, pairs: Vec<(Key, IVec)>) {
        self.current.extend(pairs.into_iter().map(|(key, value)| (key, Some(value))));
    }
}

pub fn ensure(holds: bool, otherwise: &str) -> Result<()> {
    holds.then_some(()).ok_or_else(|| StoreError::Conflict(otherwise.to_owned()))
}
