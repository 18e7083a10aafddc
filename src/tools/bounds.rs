//! Which paths the file tools may touch.
//!
//! A path is judged by where it really leads. It is then opened through a handle on its
//! root, which cannot be left even if a link is swapped in between.

use std::io;
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, File, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;

use super::Reach;
use crate::config::real_path;
use crate::domain::Access;
use crate::policy::Barrier;

/// A path that may be used.
pub struct Place {
    pub root: Dir,
    /// From `root`.
    pub path: PathBuf,
    pub real: PathBuf,
}

impl Reach {
    pub(super) fn place(&self, written: &str, access: Access) -> Result<Place, String> {
        let fault = |problem: &dyn std::fmt::Display| format!("{written}: {problem}");
        let real = real_path(&self.confinement.directory.join(written));
        let root = self.root_of(&real, access).map_err(|problem| fault(&problem))?;
        // A root can be a single file.
        let root = root.parent().filter(|_| root.is_file()).unwrap_or(root);
        let path = Path::new(".").join(real.strip_prefix(root).map_err(|error| fault(&error))?);
        let root =
            Dir::open_ambient_dir(root, ambient_authority()).map_err(|error| fault(&error))?;
        Ok(Place { root, path, real })
    }

    pub(super) fn root_of(&self, real: &Path, access: Access) -> Result<&Path, Barrier> {
        if access == Access::Write && self.linked_agents.iter().any(|it| real.starts_with(it)) {
            return Err(Barrier::Settings);
        }
        self.layout.root_of(&self.confinement, real, access)
    }

    /// A path as the model should write it.
    pub(super) fn shown(&self, real: &Path) -> String {
        real.strip_prefix(&self.confinement.directory).unwrap_or(real).display().to_string()
    }
}

impl Place {
    /// Refuses what is not a regular file. Opening a named pipe in the usual way would block for ever.
    pub fn open(&self, path: &Path, options: &mut OpenOptions) -> io::Result<File> {
        let file = self
            .root
            .open_with(path, options.custom_flags(OFlags::NONBLOCK.bits().cast_signed()))?;
        match file.metadata()?.is_file() {
            true => Ok(file),
            false => Err(io::Error::other("not a regular file")),
        }
    }

    pub fn open_to_read(&self) -> io::Result<File> {
        self.open(&self.path, OpenOptions::new().read(true))
    }
}
