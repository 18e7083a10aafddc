//! How a value is stored: `version: u8, checksum: u32` and then JSON.

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::keys;
use crate::store::{Result, StoreError};

const VERSION: u8 = 1;
const HEADER: usize = 5;
/// Most records fit, and so are written with one allocation.
const USUAL: usize = 2048;

/// Somewhere to read raw values from.
pub trait Source {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>>;

    fn load<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        let parse = |json: Bytes| {
            let parsed = str::from_utf8(&json).ok().and_then(|it| serde_json::from_str(it).ok());
            parsed.ok_or_else(|| damaged(key))
        };
        self.load_json(key)?.map(parse).transpose()
    }

    /// For a record that another one refers to, whose absence is damage.
    fn require<T: DeserializeOwned>(&self, key: &[u8]) -> Result<T> {
        self.load(key)?.ok_or_else(|| damaged(key))
    }

    /// For a record that is stored twice.
    fn load_either<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        match self.load(key) {
            Err(StoreError::Damaged(_)) => self.require(&keys::mirror(key)).map(Some),
            loaded => loaded,
        }
    }

    fn require_either<T: DeserializeOwned>(&self, key: &[u8]) -> Result<T> {
        self.load_either(key)?.ok_or_else(|| damaged(key))
    }

    fn load_json(&self, key: &[u8]) -> Result<Option<Bytes>> {
        let check = |value: Bytes| match value.split_first_chunk() {
            Some((found, json)) if *found == header(json) => Ok(value.slice(HEADER..)),
            _ => Err(damaged(key)),
        };
        self.get(key)?.map(check).transpose()
    }
}

impl From<sled::Error> for StoreError {
    fn from(error: sled::Error) -> Self {
        match error {
            sled::Error::Io(error) => error.into(),
            other => Self::Unavailable(other.to_string()),
        }
    }
}

pub fn damaged(key: &[u8]) -> StoreError {
    StoreError::Damaged(format!("key {}", hex::encode(key)))
}

pub fn encode(value: &impl Serialize) -> Bytes {
    let mut json = Vec::with_capacity(USUAL);
    // As in `to_json`, this cannot fail.
    let _ = serde_json::to_writer(&mut json, value);
    encode_json(&json)
}

pub fn encode_json(json: &[u8]) -> Bytes {
    [&header(json), json].concat().into()
}

fn header(json: &[u8]) -> [u8; HEADER] {
    let [a, b, c, d] = crc32fast::hash(json).to_be_bytes();
    [VERSION, a, b, c, d]
}
