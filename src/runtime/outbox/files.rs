//! Writes a few files with as few syncs as will do.

use std::io::{self, Read, Write};

use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, File, OpenOptions};
use uuid::Uuid;

#[derive(Clone, Copy, PartialEq)]
pub enum Keeping {
    Synced,
    /// For what an errand is yet to sync.
    Unsynced,
}

pub struct Files<'a> {
    keeping: Keeping,
    folders: Vec<&'a Dir>,
}

impl<'a> Files<'a> {
    pub fn new(keeping: Keeping) -> Self {
        Self { keeping, folders: Vec::new() }
    }

    /// Renaming replaces a link and does not follow it, and a reader never sees half a file.
    pub fn put(
        &mut self,
        folder: &'a Dir,
        name: &str,
        content: impl AsRef<[u8]>,
    ) -> io::Result<()> {
        if !self.folders.iter().any(|known| std::ptr::eq(*known, folder)) {
            self.folders.push(folder);
        }
        if let Some(file) = alike(folder, name, content.as_ref()) {
            return self.sync(&file);
        }
        let draft = format!(".{name}.{}", Uuid::now_v7().simple());
        let mut file = folder.open_with(&draft, OpenOptions::new().write(true).create_new(true))?;
        file.write_all(content.as_ref())
            .and_then(|()| self.sync(&file))
            .and_then(|()| folder.rename(&draft, folder, name))
            .inspect_err(|_| drop(folder.remove_file(&draft)))
    }

    /// Syncs the names.
    pub fn settle(self) -> io::Result<()> {
        let mut folders = self.folders.iter().filter(|_| self.keeping == Keeping::Synced);
        folders.try_for_each(|folder| folder.open(".")?.sync_all())
    }

    fn sync(&self, file: &File) -> io::Result<()> {
        if self.keeping == Keeping::Synced { file.sync_data() } else { Ok(()) }
    }
}

/// A command can have put a pipe in its place.
fn alike(folder: &Dir, name: &str, content: &[u8]) -> Option<File> {
    let mut options = OpenOptions::new();
    let file = folder
        .open_with(name, options.read(true).follow(FollowSymlinks::No).nonblock(true))
        .ok()?;
    file.metadata().ok().filter(|about| about.is_file() && about.len() == content.len() as u64)?;
    let mut found = vec![0; content.len()];
    (&file).read_exact(&mut found).ok()?;
    (found == content).then_some(file)
}
