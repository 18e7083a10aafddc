//! What must hold for any input. Property tests and the fuzzer both call it.

use bytes::Bytes;

use super::record::{Source, encode};
use crate::domain::Run;
use crate::store::{Result, StoreError};

impl Source for [u8] {
    fn get(&self, _: &[u8]) -> Result<Option<Bytes>> {
        Ok(Some(Bytes::copy_from_slice(self)))
    }
}

pub fn record(input: &[u8]) {
    let _ = input.load::<Run>(b"key");

    let (number, value) = (crc32fast::hash(input) as usize, String::from_utf8_lossy(input));
    let mut stored = encode(&value).to_vec();
    assert_eq!(stored.load(b"key"), Ok(Some(value.into_owned())));

    let position = (number >> 8) % stored.len();
    stored[position] ^= 1 << (number % 8);
    assert!(
        matches!(stored.load::<String>(b"key"), Err(StoreError::Damaged(_))),
        "any changed bit is found"
    );
}
