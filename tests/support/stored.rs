//! The records in a stopped service's store, read with none of its code.

use std::collections::BTreeMap;

use super::{Home, until};

/// A record's version and checksum.
pub const RECORD_HEADER: usize = 5;
const NO_VALUE: u32 = u32::MAX;

pub type Stored = BTreeMap<Vec<u8>, Vec<u8>>;

/// With a checksum that fits.
pub fn stored_record(json: &[u8]) -> Vec<u8> {
    [&[1][..], &crc32fast::hash(json).to_be_bytes(), json].concat()
}

impl Home {
    /// Changes stored values, and removes those that are left empty. Returns how many it changed.
    pub fn tamper(&self, change: impl Fn(&[u8], &mut Vec<u8>)) -> usize {
        let db = until("the store's lock", || sled::open(self.path("store")).ok());
        let (mut group, mut changed) = (vec![0; 5], 0);
        for (key, stored) in read_all(&db) {
            let mut value = stored.clone();
            change(&key, &mut value);
            if value != stored {
                let length = if value.is_empty() { NO_VALUE } else { value.len() as u32 };
                group.extend((key.len() as u16).to_be_bytes().into_iter().chain(key));
                group.extend(length.to_be_bytes().into_iter().chain(value));
                changed += 1;
            }
        }
        let number = db.scan_prefix(b"J").count() as u64;
        db.insert([&b"J"[..], &number.to_be_bytes()].concat(), group).unwrap();
        db.flush().unwrap();
        changed
    }

    pub fn stored(&self) -> Stored {
        read_all(&until("the store's lock", || sled::open(self.path("store")).ok()))
    }
}

fn read_all(db: &sled::Db) -> Stored {
    let packs =
        |table: &[u8]| db.scan_prefix(table).keys().map(|key| unpack(&parcel(db, &key.unwrap())));
    let mut stored = Stored::new();
    for (key, value) in packs(b"B").flat_map(|block| block.into_iter().skip(1)) {
        let value = value.unwrap_or_else(|| parcel(db, &[b"V", key.as_slice()].concat()));
        stored.insert(key, value);
    }
    for (key, value) in packs(b"J").flatten() {
        match value {
            Some(value) => stored.insert(key, value),
            None => stored.remove(&key),
        };
    }
    stored
}

fn parcel(db: &sled::Db, key: &[u8]) -> Vec<u8> {
    let first = db.get(key).unwrap().unwrap();
    let mut bytes = first[5..].to_vec();
    for index in 0..u32::from_be_bytes(first[1..5].try_into().unwrap()) {
        bytes.extend(db.get([b"~", key, &index.to_be_bytes()].concat()).unwrap().unwrap().iter());
    }
    if first[0] == 1 { lz4_flex::block::decompress_size_prepended(&bytes).unwrap() } else { bytes }
}

fn unpack(mut pack: &[u8]) -> Vec<(Vec<u8>, Option<Vec<u8>>)> {
    let mut take = |count: usize| Some(pack.split_off(..count)?.to_vec());
    let mut entries = Vec::new();
    while let Some(length) = take(2) {
        let key = take(u16::from_be_bytes(length.try_into().unwrap()).into()).unwrap();
        let length = u32::from_be_bytes(take(4).unwrap().try_into().unwrap());
        entries.push((key, (length != NO_VALUE).then(|| take(length as usize).unwrap())));
    }
    entries
}
