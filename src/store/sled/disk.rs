//! sled's files: opening them, and getting writes onto stable storage.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::barrier;
use super::draft::Draft;
use super::shared::Shared;
use super::tree::{Journal, Tree};
use super::watchdog::Watchdog;
use crate::store::{Result, StoreError};

/// sled's default is 1 GB.
const CACHE_BYTES: u64 = 8 << 20;
/// sled's periodic flush empties at most one 512 KiB segment of its file. At its default of 500 ms,
/// a few dozen cycles a second outrun it, and the file grows by what is already deleted.
const RECLAIM_EVERY_MS: u64 = 100;
/// A longer journal saves work, but takes memory, and commits wait while it is folded.
const JOURNAL_BYTES: usize = 4 << 20;
/// A process that was just killed, or a store that was just closed, lets go of the lock a moment later.
const LOCK_TRIES: u32 = 100;
const LOCK_PAUSE: Duration = Duration::from_millis(20);

pub struct Disk {
    db: sled::Db,
    pub shared: Arc<Shared>,
    journal: Journal,
    watchdog: Watchdog,
    log: Arc<File>,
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
        let log = Arc::new(File::open(folder.join("db"))?);
        let (tree, journal) = Tree::open(db.clone())?;
        let mut disk = Self {
            shared: Arc::new(Shared::new(tree)),
            journal,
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

    pub fn is_empty(&self) -> bool {
        self.db.is_empty()
    }

    /// One atomic, durable write.
    pub fn write<T>(&mut self, write: impl FnOnce(&mut Draft) -> Result<T>) -> Result<T> {
        let (value, writes) = self.shared.read(|durable| {
            let mut draft = Draft::new(&durable.tree);
            Ok((write(&mut draft)?, draft.into_writes()))
        })?;
        if writes.is_empty() {
            return Ok(value);
        }
        self.watchdog.watch(|| self.journal.append(&self.db, &writes))?;
        self.sync()?;
        self.shared.change(|durable| {
            if let Some(old_values) = &mut durable.old_values {
                old_values.keep(&durable.tree, &writes)?;
            }
            durable.tree.add(writes);
            Ok(value)
        })
    }

    pub fn fold_if_due(&mut self) -> Result<()> {
        if self.journal.bytes < JOURNAL_BYTES {
            return Ok(());
        }
        self.watchdog.watch(|| {
            let batch = self.shared.read(|durable| durable.tree.begin_fold(&mut self.journal))?;
            self.shared.change(|durable| durable.tree.finish_fold(batch)).map(drop)
        })
    }

    /// The last sync is on a descriptor of our own, because the kernel reports a failed write once
    /// to each, and sled's background thread only logs what it is told.
    fn sync(&mut self) -> Result<()> {
        self.watchdog.watch(|| self.db.flush())?;
        self.sync_new_blobs()?;
        Ok(self.log.sync_data()?)
    }

    /// Closes after an error. The kernel marks a page that it failed to write as clean, so a
    /// second sync would pass without writing it. With the cached pages gone, the next open
    /// reads what is really on the disk.
    pub fn abandon(self) {
        let log = self.log.clone();
        drop(self);
        let _ = rustix::fs::fadvise(&*log, 0, None, rustix::fs::Advice::DontNeed);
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

/// Readers must not keep the files open.
impl Drop for Disk {
    fn drop(&mut self) {
        self.shared.close();
    }
}

fn open_sled(folder: &Path) -> Result<sled::Db> {
    let config = sled::Config::new().path(folder).cache_capacity(CACHE_BYTES);
    let config = config.flush_every_ms(Some(RECLAIM_EVERY_MS));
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
