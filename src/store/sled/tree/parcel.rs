//! Bytes of any length under one of sled's keys.
//!
//! A parcel is `encoding: u8, further chunks: u32` and then its bytes, cut into chunks. sled moves
//! a tree node above about 128 KiB to a file of its own, which it never syncs. A node has at most
//! 20 values, so with these chunks none grows that large.

use bytes::Bytes;
use sled::IVec;

use crate::store::{Result, StoreError};

/// The table of all chunks but the first, so that a search for a parcel meets none.
pub const CHUNKS: &[u8] = b"~";
const CHUNK: usize = 5 * 1024;

const PLAIN: u8 = 0;
const LZ4: u8 = 1;

pub fn read(db: &sled::Db, key: &[u8]) -> Result<Bytes> {
    open(db, key, &db.get(key)?.ok_or_else(|| unreadable(key))?)
}

/// `first` is what lies under the key itself.
pub fn open(db: &sled::Db, key: &[u8], first: &[u8]) -> Result<Bytes> {
    let (encoding, further, start) = split(first).ok_or_else(|| unreadable(key))?;
    let mut bytes = start.to_vec();
    for index in 0..further {
        bytes.extend_from_slice(&db.get(chunk_key(key, index))?.ok_or_else(|| unreadable(key))?);
    }
    match encoding {
        PLAIN => Some(bytes),
        LZ4 => lz4_flex::block::decompress_size_prepended(&bytes).ok(),
        _ => None,
    }
    .map(Bytes::from)
    .ok_or_else(|| unreadable(key))
}

/// The key itself comes last. sled recovers a prefix of its writes, so a new parcel that is
/// written in this order is there whole or not at all.
pub fn wrap(key: &[u8], bytes: &[u8]) -> Vec<(Vec<u8>, IVec)> {
    let packed = (bytes.len() > CHUNK).then(|| lz4_flex::block::compress_prepend_size(bytes));
    let (encoding, bytes) = packed.as_deref().map_or((PLAIN, bytes), |packed| (LZ4, packed));
    let mut chunks = bytes.chunks(CHUNK);
    let start = chunks.next().unwrap_or_default();
    let mut pairs: Vec<_> =
        (0..).zip(chunks).map(|(index, chunk)| (chunk_key(key, index), chunk.into())).collect();
    let first = [&[encoding][..], &(pairs.len() as u32).to_be_bytes(), start].concat();
    pairs.push((key.to_vec(), first.into()));
    pairs
}

/// Of two writes of a key in one batch, the later counts.
pub fn put(batch: &mut sled::Batch, key: &[u8], bytes: &[u8]) {
    wrap(key, bytes).into_iter().for_each(|(key, value)| batch.insert(key, value));
}

pub fn remove(batch: &mut sled::Batch, db: &sled::Db, key: &[u8]) -> Result<()> {
    let further = db.get(key)?.as_deref().and_then(split).map_or(0, |(_, further, _)| further);
    (0..further).for_each(|index| batch.remove(chunk_key(key, index)));
    batch.remove(key);
    Ok(())
}

/// Like sled's own checksums, which would have to fail for this to be seen, it stops the store.
pub fn unreadable(key: &[u8]) -> StoreError {
    StoreError::Unavailable(format!(
        "its part {} is damaged, or from a newer version of Layby",
        hex::encode(key)
    ))
}

fn chunk_key(parcel: &[u8], index: u32) -> Vec<u8> {
    [CHUNKS, parcel, &index.to_be_bytes()].concat()
}

fn split(first: &[u8]) -> Option<(u8, u32, &[u8])> {
    let (encoding, rest) = first.split_first()?;
    let (further, rest) = rest.split_first_chunk()?;
    Some((*encoding, u32::from_be_bytes(*further), rest))
}
