//! The writes of a group of commits, laid over the tree so that each commit sees those before it.

use bytes::Bytes;
use serde::Serialize;
use uuid::Uuid;

use super::keys::{self, Key};
use super::record::{self, Source};
use super::tree::{Tree, View, Writes};
use crate::store::chains::Audited;
use crate::store::{Result, StoreError};

pub struct Draft<'a> {
    tree: &'a Tree,
    writes: Writes,
    /// What the present attempt has replaced among those, in order.
    undo: Vec<(Key, Option<Option<Bytes>>)>,
    pub audited: Vec<Audited>,
}

impl Source for Draft<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        self.view().get(key)
    }
}

impl<'a> Draft<'a> {
    pub fn new(tree: &'a Tree) -> Self {
        Self { tree, writes: Writes::new(), undo: Vec::new(), audited: Vec::new() }
    }

    /// Keeps all that `write` does, or none of it.
    pub fn attempt<T>(&mut self, write: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let audited_before = self.audited.len();
        self.undo.clear();
        write(self).inspect_err(|_| {
            self.audited.truncate(audited_before);
            for (key, before) in self.undo.drain(..).rev() {
                match before {
                    Some(value) => self.writes.insert(key, value),
                    None => self.writes.remove(&key),
                };
            }
        })
    }

    pub fn into_writes(self) -> Writes {
        self.writes
    }

    pub fn view(&self) -> View<'_> {
        self.tree.under(&self.writes)
    }

    pub fn has(&self, key: &[u8]) -> Result<bool> {
        self.view().has(key)
    }

    pub fn keys_under(&self, prefix: &[u8]) -> Result<Vec<Key>> {
        self.view().scan(prefix, None, usize::MAX)
    }

    pub fn has_none_under(&self, prefix: &[u8]) -> Result<bool> {
        Ok(self.view().scan(prefix, None, 1)?.is_empty())
    }

    pub fn index(&mut self, index: &[u8], id: Uuid, listed: bool) {
        self.set(keys::with_id(index, id), listed.then(Bytes::new));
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
        if self.has(&key)? {
            return Err(StoreError::Conflict(format!("the {what} exists already")));
        }
        self.put(key, value);
        Ok(())
    }

    pub fn put(&mut self, key: Key, value: &impl Serialize) {
        self.set(key, Some(record::encode(value)));
    }

    /// For bytes that must be stored as they are.
    pub fn put_json(&mut self, key: Key, json: &[u8]) {
        self.set(key, Some(record::encode_json(json)));
    }

    pub fn remove(&mut self, key: Key) {
        self.set(key, None);
    }

    /// For a record whose damage would reach beyond one run.
    pub fn put_twice(&mut self, key: Key, value: &impl Serialize) {
        let value = record::encode(value);
        self.set(keys::mirror(&key), Some(value.clone()));
        self.set(key, Some(value));
    }

    pub fn remove_twice(&mut self, key: Key) {
        self.remove(keys::mirror(&key));
        self.remove(key);
    }

    pub fn set(&mut self, key: Key, value: Option<Bytes>) {
        let before = self.writes.insert(key.clone(), value);
        self.undo.push((key, before));
    }
}

pub fn ensure(holds: bool, otherwise: &str) -> Result<()> {
    holds.then_some(()).ok_or_else(|| StoreError::Conflict(otherwise.to_owned()))
}
