use std::cell::RefCell;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::ConfigError;
use crate::domain::Digest;

/// File times tick coarsely, so a second edit this soon after the first may not show in them.
pub(super) const TICK: Duration = Duration::from_millis(20);

/// Tells cheaply whether a file may have changed since it was read.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stamp {
    Missing,
    Settled {
        inode: u64,
        size: u64,
        changed: (i64, i64),
    },
    /// Differs from every stamp that is taken at another moment.
    Fresh(SystemTime),
}

impl Stamp {
    pub fn of(path: &Path) -> Self {
        let Ok(file) = fs::metadata(path) else {
            return Self::Missing;
        };
        let now = SystemTime::now();
        if file.modified().is_ok_and(|at| now.duration_since(at).is_ok_and(|age| age < TICK)) {
            return Self::Fresh(now);
        }
        Self::Settled {
            inode: file.ino(),
            size: file.size(),
            changed: (file.ctime(), file.ctime_nsec()),
        }
    }
}

/// A file as it was when it was read.
pub(super) struct Source {
    pub path: PathBuf,
    /// From before the reading, so that an edit during it shows.
    pub stamp: Stamp,
    /// `None` if it could not be read.
    pub content: Option<Digest>,
}

thread_local! {
    static NOTED: RefCell<Option<Vec<Source>>> = const { RefCell::new(None) };
}

impl Source {
    /// Also returns the files that `load` read or tried to, in order. They are noted where they are
    /// read, so a new setting that names a file is watched with no list to keep.
    pub fn all_of<T>(load: impl FnOnce() -> T) -> (T, Vec<Self>) {
        NOTED.set(Some(Vec::new()));
        let loaded = load();
        (loaded, NOTED.take().unwrap_or_default())
    }

    /// Notes the file for [`Self::all_of`], if that is under way.
    pub fn noting(
        path: &Path,
        read: impl FnOnce() -> Result<String, ConfigError>,
    ) -> Result<String, ConfigError> {
        NOTED.with_borrow_mut(|noted| {
            let Some(sources) = noted else { return read() };
            let (stamp, text) = (Stamp::of(path), read());
            let content = text.as_ref().ok().map(|text| Digest::of_bytes(text.as_bytes()));
            sources.push(Self { path: path.to_owned(), stamp, content });
            text
        })
    }

    pub fn may_have_changed(&self) -> bool {
        Stamp::of(&self.path) != self.stamp
    }
}
