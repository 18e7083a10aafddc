//! The groups of writes that are not in the blocks yet, each as one parcel.

use super::pack::{self, Pack};
use super::{Writes, entry, parcel};
use crate::store::Result;

const ENTRIES: &[u8] = b"J";
/// What a key costs in memory, beyond its bytes.
const KEY_OVERHEAD: usize = 64;

#[derive(Default)]
pub struct Journal {
    length: u64,
    /// A bound on the memory that its writes take.
    pub bytes: usize,
}

impl Journal {
    /// Also returns the sum of its writes.
    pub fn read(db: &sled::Db) -> Result<(Self, Writes)> {
        let (mut journal, mut writes) = (Self::default(), Writes::new());
        for pair in db.scan_prefix(ENTRIES) {
            let (key, first) = pair?;
            let group = Pack::decode(parcel::open(db, &key, &first)?)
                .ok_or_else(|| parcel::unreadable(&key))?;
            for (key, value) in group.entries(0..group.len()) {
                writes.insert(key.to_vec(), value.map(|value| group.share(value)));
            }
            journal.count(group.bytes(), group.len());
        }
        Ok((journal, writes))
    }

    /// It is no batch, since sled gives each of those a sync of its own before it begins.
    pub fn append(&mut self, db: &sled::Db, writes: &Writes) -> Result<()> {
        let group = pack::encode(writes.iter().map(entry));
        for (key, value) in parcel::wrap(&[ENTRIES, &self.length.to_be_bytes()].concat(), &group) {
            db.insert(key, value)?;
        }
        self.count(group.len(), writes.len());
        Ok(())
    }

    /// Takes the chunks of an entry that a crash cut short too.
    pub fn clear(&mut self, db: &sled::Db, batch: &mut sled::Batch) -> Result<()> {
        for table in [ENTRIES.to_vec(), [parcel::CHUNKS, ENTRIES].concat()] {
            for key in db.scan_prefix(table).keys() {
                batch.remove(key?);
            }
        }
        *self = Self::default();
        Ok(())
    }

    fn count(&mut self, bytes: usize, keys: usize) {
        self.length += 1;
        self.bytes += bytes + keys * KEY_OVERHEAD;
    }
}
