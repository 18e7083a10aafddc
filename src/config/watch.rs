use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// File times tick coarsely, so a second edit this soon after the first may not show in them.
const TICK: Duration = Duration::from_millis(20);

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
