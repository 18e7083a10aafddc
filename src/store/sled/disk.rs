//! sled's files: opening them, and getting writes onto stable storage.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::barrier;
use super::draft::Draft;
use super::overlay::Writes;
use super::watchdog::Watchdog;
use crate::store::{Result, StoreError};

/// sled's default is 1 GB.
const CACHE_BYTES: u64 = 32 << 20;
/// A process that was just killed, or a store that was just closed, lets go of the lock a moment later.
const LOCK_TRIES: u32 = 100;
const LOCK_PAUSE: Duration = Duration::from_millis(20);

pub struct Disk {
    pub db: sled::Db,
    watchdog: Watchdog,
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
        barrier::raise();
        let db = open_sled(folder)?;
        let log = File::open(folder.join("db"))?;
        let mut disk = Self {
            watchdog: Watchdog::start(db.clone())?,
            db,
            log,
            blobs: folder.join("blobs"),
            synced_blobs: HashSet::new(),
        };
        // What a killed process wrote is readable but may not be durable yet.
        if let Err(error) = disk.sync() {
            disk.abandon();
            return Err(error);
        }
        for path in [&folder.join("conf"), folder].into_iter().chain(folder.parent()) {
            File::open(path)?.sync_all()?;
        }
        Ok(disk)
    }

    /// One atomic, durable write, for use before the store has readers.
    pub fn write_now<T>(&mut self, write: impl FnOnce(&mut Draft) -> Result<T>) -> Result<T> {
        let mut draft = Draft::new(&self.db);
        let value = draft.attempt(write)?;
        let writes = draft.into_writes();
        if !writes.is_empty() {
            self.apply(&writes)?;
            self.sync()?;
        }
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
        Ok(self.watchdog.watch(|| self.db.apply_batch(batch))?)
    }

    /// The last sync is on a descriptor of our own, because the kernel reports a failed write once
    /// to each, and sled's background thread only logs what it is told.
    pub fn sync(&mut self) -> Result<()> {
        self.watchdog.watch(|| self.db.flush())?;
        self.sync_new_blobs()?;
        Ok(self.log.sync_data()?)
    }

    /// Closes after an error. The kernel marks a page that it failed to write as clean, so a
    /// second sync would pass without writing it. With the cached pages gone, the next open
    /// reads what is really on the disk.
    pub fn abandon(self) {
        let Self { db, watchdog, log, .. } = self;
        drop((watchdog, db));
        let _ = rustix::fs::fadvise(log, 0, None, rustix::fs::Advice::DontNeed);
    }

    /// Copies every key into a new store, which appears whole or not at all.
    pub fn copy_to(&self, folder: &Path) -> Result<()> {
        let draft = folder.with_added_extension("partial");
        remove_folder(&draft)?;
        let mut copy = Self::open(&draft)?;
        for pair in self.db.iter() {
            let (key, value) = pair?;
            copy.db.insert(key, value)?;
        }
        copy.sync()?;
        drop(copy);
        remove_folder(folder)?;
        Ok(move_into_place(&draft, folder)?)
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
        remove_half_written(folder)?;
        match config.open() {
            Err(error) if error.to_string().contains("could not acquire lock") => {
                std::thread::sleep(LOCK_PAUSE)
            }
            opened => return Ok(opened?),
        }
    }
    Err(StoreError::Unavailable("another process has it open".into()))
}

pub fn remove_folder(folder: &Path) -> io::Result<()> {
    fs::remove_dir_all(folder)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

pub fn move_into_place(draft: &Path, folder: &Path) -> io::Result<()> {
    fs::rename(draft, folder)?;
    File::open(folder.parent().unwrap_or(folder))?.sync_all()
}

/// sled trips over what a kill or a full disk leaves of an open: it takes a snapshot that it
/// had not finished for the newest one, and cannot read half a `conf`.
fn remove_half_written(folder: &Path) -> io::Result<()> {
    let never_opened = !folder.join("db").exists();
    for entry in fs::read_dir(folder).into_iter().flatten() {
        let path = entry?.path();
        if path.extension().is_some_and(|ending| ending == "generating")
            || (never_opened && path.ends_with("conf"))
        {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
