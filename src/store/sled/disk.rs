//! sled's files: opening them, and getting writes onto stable storage.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::draft::{Draft, Writes};
use crate::store::{Result, StoreError};

/// sled's default is 1 GB.
const CACHE_BYTES: u64 = 32 << 20;
/// A process that was just killed, or a store that was just closed, lets go of the lock a moment later.
const LOCK_TRIES: u32 = 100;
const LOCK_PAUSE: Duration = Duration::from_millis(20);

pub struct Disk {
    pub db: sled::Db,
    log: File,
    blobs: PathBuf,
    synced_blobs: HashSet<OsString>,
}

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl Disk {
    pub fn open(folder: &Path) -> Result<Self> {
        let db = open_sled(folder)?;
        let log = File::open(folder.join("db"))?;
        let mut disk = Self { db, log, blobs: folder.join("blobs"), synced_blobs: HashSet::new() };
        // What a killed process wrote is readable but may not be durable yet.
        disk.sync()?;
        for path in [&folder.join("conf"), folder].into_iter().chain(folder.parent()) {
            File::open(path)?.sync_all()?;
        }
        Ok(disk)
    }

    /// One atomic, durable write, for use before the store has readers.
    pub fn write_now<T>(&mut self, write: impl FnOnce(&mut Draft) -> Result<T>) -> Result<T> {
        let mut draft = Draft::new(&self.db);
        let value = draft.attempt(write)?;
        self.apply(&draft.into_writes())?;
        self.sync()?;
        Ok(value)
    }

    /// Atomic, but visible to readers before it is durable.
    pub fn apply(&self, writes: &Writes) -> Result<()> {
        let mut batch = sled::Batch::default();
        for (key, value) in writes {
            match value {
                Some(value) => batch.insert(key.as_slice(), value),
                None => batch.remove(key.as_slice()),
            }
        }
        Ok(self.db.apply_batch(batch)?)
    }

    /// sled's own flush ends in `sync_file_range`, which does not reach stable storage.
    pub fn sync(&mut self) -> Result<()> {
        self.db.flush()?;
        self.sync_new_blobs()?;
        Ok(self.log.sync_data()?)
    }

    /// Chunking should leave this folder empty, but sled would never sync what does appear in it.
    fn sync_new_blobs(&mut self) -> io::Result<()> {
        let names = fs::read_dir(&self.blobs)?.map(|entry| Ok(entry?.file_name()));
        let present = names.collect::<io::Result<HashSet<_>>>()?;
        for name in present.difference(&self.synced_blobs) {
            match File::open(self.blobs.join(name)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                blob => blob?.sync_data()?,
            }
        }
        if !present.is_subset(&self.synced_blobs) {
            File::open(&self.blobs)?.sync_all()?;
        }
        self.synced_blobs = present;
        Ok(())
    }
}

fn open_sled(folder: &Path) -> Result<sled::Db> {
    // The periodic flush stays on, because it also reclaims space.
    let config = sled::Config::new().path(folder).cache_capacity(CACHE_BYTES);
    for _ in 0..LOCK_TRIES {
        match config.open() {
            Err(error) if error.to_string().contains("could not acquire lock") => {
                std::thread::sleep(LOCK_PAUSE)
            }
            opened => return Ok(opened?),
        }
    }
    Err(StoreError::Unavailable("another process has it open".into()))
}
