//! What must hold for any input. Property tests and the fuzzer both call it.

use std::collections::BTreeMap;

use sled::IVec;

use super::keys::Key;
use super::record::{Source, encode};
use crate::domain::Run;
use crate::store::{Result, StoreError};

impl Source for BTreeMap<Key, IVec> {
    fn get(&self, key: &[u8]) -> Result<Option<IVec>> {
        Ok(BTreeMap::get(self, key).cloned())
    }
}

pub fn record(input: &[u8]) {
    let key = b"key".as_slice();
    let _ = BTreeMap::from([(key.to_vec(), input.into())]).load::<Run>(key);

    let number = crc32fast::hash(input) as usize;
    let value = String::from_utf8_lossy(input).repeat(1 + number % 50);
    let mut stored: BTreeMap<_, _> = encode(key.to_vec(), &value).into_iter().collect();
    assert_eq!(stored.load(key), Ok(Some(value)));
    assert_eq!(stored.chunk_keys(key).unwrap().len(), stored.len() - 1);

    let chunks = stored.len();
    let chunk = stored.values_mut().nth(number % chunks).unwrap();
    let position = (number >> 8) % chunk.len();
    chunk[position] ^= 1 << ((number >> 29) % 8);
    assert!(
        matches!(stored.load::<String>(key), Err(StoreError::Damaged(_))),
        "any changed bit is found"
    );
}
