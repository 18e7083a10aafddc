//! How a value is laid on sled's keys.
//!
//! A record is `version: u8, checksum: u32, further chunks: u32` and then JSON, cut into
//! chunks. sled moves a tree node above about 128 KiB to a file of its own, which it never
//! syncs; with values of 4 KiB no node grows that large.

use serde::Serialize;
use serde::de::DeserializeOwned;
use sled::IVec;

use super::keys::{self, Key};
use crate::domain::to_json;
use crate::store::{Result, StoreError};

const VERSION: u8 = 1;
const CHUNK: usize = 4096;

/// Somewhere to read raw values from.
pub trait Source {
    fn get(&self, key: &[u8]) -> Result<Option<IVec>>;

    fn load<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        let parse = |json: Vec<u8>| serde_json::from_slice(&json).map_err(|_| damaged(key));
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

    fn load_json(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let Some(first) = self.get(key)? else {
            return Ok(None);
        };
        let (header, start) = Header::split(&first).ok_or_else(|| damaged(key))?;
        let mut json = start.to_vec();
        for index in 0..header.further_chunks {
            json.extend_from_slice(
                &self.get(&keys::chunk(key, index))?.ok_or_else(|| damaged(key))?,
            );
        }
        if crc32fast::hash(&json) != header.checksum {
            return Err(damaged(key));
        }
        Ok(Some(json))
    }

    /// The keys of a record's later chunks, as far as they exist.
    fn chunk_keys(&self, key: &[u8]) -> Result<Vec<Key>> {
        let first = self.get(key)?;
        let count =
            first.as_deref().and_then(Header::split).map_or(0, |(header, _)| header.further_chunks);
        let mut found = Vec::new();
        for chunk in (0..count).map(|index| keys::chunk(key, index)) {
            if self.get(&chunk)?.is_none() {
                break;
            }
            found.push(chunk);
        }
        Ok(found)
    }
}

impl Source for sled::Db {
    fn get(&self, key: &[u8]) -> Result<Option<IVec>> {
        Ok(sled::Tree::get(self, key)?)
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

/// Turns damage into absence, for a reader that can do without the record.
pub fn unless_damaged<T>(loaded: Result<Option<T>>) -> Result<Option<T>> {
    match loaded {
        Err(damage @ StoreError::Damaged(_)) => {
            tracing::error!("{damage}");
            Ok(None)
        }
        other => other,
    }
}

pub fn damaged(key: &[u8]) -> StoreError {
    StoreError::Damaged(format!("key {}", hex::encode(key)))
}

pub fn encode(key: Key, value: &impl Serialize) -> Vec<(Key, IVec)> {
    encode_json(key, &to_json(value))
}

pub fn encode_json(key: Key, json: &[u8]) -> Vec<(Key, IVec)> {
    let mut chunks = json.chunks(CHUNK);
    let start = chunks.next().unwrap_or_default();
    let mut pairs: Vec<_> =
        (0..).zip(chunks).map(|(index, chunk)| (keys::chunk(&key, index), chunk.into())).collect();
    let (checksum, further_chunks) = (crc32fast::hash(json), pairs.len() as u32);
    let first =
        [&[VERSION][..], &checksum.to_be_bytes(), &further_chunks.to_be_bytes(), start].concat();
    pairs.push((key, first.into()));
    pairs
}

struct Header {
    checksum: u32,
    further_chunks: u32,
}

impl Header {
    fn split(value: &[u8]) -> Option<(Self, &[u8])> {
        let (checksum, rest) = value.strip_prefix(&[VERSION])?.split_first_chunk()?;
        let (further_chunks, rest) = rest.split_first_chunk()?;
        let (checksum, further_chunks) =
            (u32::from_be_bytes(*checksum), u32::from_be_bytes(*further_chunks));
        Some((Self { checksum, further_chunks }, rest))
    }
}
