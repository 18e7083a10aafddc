//! Tells whether anything in a tree of folders has changed, without a look at each file.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use crate::config::Stamp;

#[derive(Default)]
pub struct Watch {
    /// The kernel queues an event before the write returns, so no edit is seen late.
    events: Option<OwnedFd>,
    /// What events do not tell of.
    stamps: Vec<(PathBuf, Stamp)>,
    has_begun: bool,
}

impl Watch {
    /// If so, whoever reads the tree again must name each part of it anew, before reading that part.
    pub fn take_change(&mut self) -> bool {
        let mut has_changed = !std::mem::replace(&mut self.has_begun, true);
        while let Some(events) = &self.events
            && rustix::io::read(events, &mut [0_u8; 4096]).is_ok_and(|bytes| bytes > 0)
        {
            has_changed = true;
        }
        has_changed |= self.stamps.iter().any(|(path, stamp)| Stamp::of(path) != *stamp);
        if has_changed {
            self.stamps.clear();
        }
        has_changed
    }

    pub fn path(&mut self, path: &Path) {
        self.stamps.push((path.to_owned(), Stamp::of(path)));
    }

    /// False if each file in it has to be named too.
    pub fn folder(&mut self, folder: &Path) -> bool {
        let has_events = self.subscribe(folder).is_some();
        if !has_events {
            self.path(folder);
        }
        has_events
    }

    #[cfg(target_os = "linux")]
    fn subscribe(&mut self, folder: &Path) -> Option<()> {
        use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

        /// ext4, XFS, Btrfs, tmpfs, overlay, ZFS and F2FS. A network's gives no event for another
        /// machine's write.
        const LOCAL: [u32; 7] =
            [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x794c_7630, 0x2fc1_2fc1, 0xf2f5_2010];
        let kind = rustix::fs::statfs(folder).ok()?.f_type as u32;
        LOCAL.contains(&kind).then_some(())?;
        if self.events.is_none() {
            self.events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        }
        let reading = WatchFlags::ACCESS | WatchFlags::OPEN | WatchFlags::CLOSE_NOWRITE;
        inotify::add_watch(self.events.as_ref()?, folder, WatchFlags::ALL_EVENTS - reading)
            .ok()
            .map(drop)
    }

    #[cfg(not(target_os = "linux"))]
    fn subscribe(&mut self, _: &Path) -> Option<()> {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::Watch;

    #[test]
    fn with_no_events_a_named_file_is_still_followed() {
        let folder = tempfile::tempdir().unwrap();
        let (file, mut watch) = (folder.path().join("a.md"), Watch::default());
        assert!(watch.take_change());
        assert!(!watch.folder(&folder.path().join("absent")));
        watch.path(&file);
        assert!(!watch.take_change());
        std::fs::write(&file, "new").unwrap();
        assert!(watch.take_change());
    }
}
