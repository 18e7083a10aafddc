//! The tree as it would be with other values laid over it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use sled::IVec;

use super::keys::Key;
use super::record::Source;
use crate::store::Result;

/// `None` removes a key.
pub type Writes = BTreeMap<Key, Option<IVec>>;

/// The first layer that has a key decides its value.
pub struct Overlay<'a, const LAYERS: usize> {
    pub db: &'a sled::Db,
    pub layers: [&'a Writes; LAYERS],
}

impl<const LAYERS: usize> Source for Overlay<'_, LAYERS> {
    fn get(&self, key: &[u8]) -> Result<Option<IVec>> {
        self.laid_over(key).map_or_else(|| Source::get(self.db, key), |value| Ok(value.clone()))
    }
}

impl<const LAYERS: usize> Overlay<'_, LAYERS> {
    /// The keys under `prefix`, in order, from just past `after`.
    pub fn scan(&self, prefix: &[u8], after: Option<Key>, limit: usize) -> Result<Vec<Key>> {
        let range = (
            after.map_or_else(|| Bound::Included(prefix.to_vec()), Bound::Excluded),
            Bound::Unbounded,
        );
        let exists = |key: &Key| !matches!(self.laid_over(key), Some(None));
        let mut found = BTreeSet::new();
        for key in self.db.range(range.clone()).keys() {
            let key = key?.to_vec();
            if !key.starts_with(prefix) || found.len() == limit {
                break;
            }
            found.extend(Some(key).filter(exists));
        }
        for layer in self.layers {
            let keys = layer
                .range(range.clone())
                .map(|(key, _)| key)
                .take_while(|key| key.starts_with(prefix));
            found.extend(keys.filter(|key| exists(key)).take(limit).cloned());
        }
        Ok(found.into_iter().take(limit).collect())
    }

    /// The keys under `prefix` that come before `end`, last first. `end` starts with `prefix`.
    pub fn scan_back(&self, prefix: &[u8], end: Key, limit: usize) -> Result<Vec<Key>> {
        let range = prefix.to_vec()..end;
        let exists = |key: &Key| !matches!(self.laid_over(key), Some(None));
        let mut found = BTreeSet::new();
        for key in self.db.range(range.clone()).keys().rev() {
            if found.len() == limit {
                break;
            }
            found.extend(Some(key?.to_vec()).filter(exists));
        }
        for layer in self.layers {
            let keys = layer.range(range.clone()).rev().map(|(key, _)| key);
            found.extend(keys.filter(|key| exists(key)).take(limit).cloned());
        }
        Ok(found.into_iter().rev().take(limit).collect())
    }

    fn laid_over(&self, key: &[u8]) -> Option<&Option<IVec>> {
        self.layers.iter().find_map(|layer| layer.get(key))
    }
}
