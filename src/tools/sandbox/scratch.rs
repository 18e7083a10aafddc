//! A command's own folder, which is its `TMPDIR` and its `HOME` and ends with it.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

const OWNER_ONLY: u32 = 0o700;
/// git refuses to commit for nobody. A repository's own settings come first.
const GIT_IDENTITY: &str = "[user]\nname = Layby\nemail = layby@localhost\n";

#[derive(Serialize, Deserialize)]
pub struct Scratch {
    pub(super) folder: PathBuf,
    /// From a relative path in the folder to its target.
    pub(super) links: BTreeMap<PathBuf, PathBuf>,
}

impl Scratch {
    pub fn create(&self) -> io::Result<()> {
        self.furnish()
            .map_err(|error| io::Error::other(format!("{}: {error}", self.folder.display())))
    }

    fn furnish(&self) -> io::Result<()> {
        let make_folder =
            |path: &Path| DirBuilder::new().recursive(true).mode(OWNER_ONLY).create(path);
        make_folder(&self.folder)?;
        for (name, target) in &self.links {
            // We are outside the sandbox, so nothing may be made through another link or through `..`.
            let is_plain = name.components().all(|part| matches!(part, Component::Normal(_)));
            if is_plain && !name.ancestors().skip(1).any(|above| self.links.contains_key(above)) {
                let link = self.folder.join(name);
                link.parent().map(make_folder).transpose()?;
                symlink(target, link)?;
            }
        }
        match File::create_new(self.folder.join(".gitconfig")) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            file => file?.write_all(GIT_IDENTITY.as_bytes()),
        }
    }

    pub fn remove(&self) {
        remove(&self.folder);
    }
}

/// Unlike `remove_dir_all` it gets past folders without write permission, which Go's cache is
/// full of, and past any depth, since it moves each folder to the top before it empties it.
pub fn remove(folder: &Path) {
    let owner_only = || Permissions::from_mode(OWNER_ONLY);
    let _ = fs::set_permissions(folder, owner_only());
    // No path from this handle can lead outside, whatever a process that is left swaps in.
    let Ok(top) = Dir::open_ambient_dir(folder, ambient_authority()) else { return };
    let mut pending = vec![PathBuf::from(".")];
    while let Some(next) = pending.pop() {
        let entries = top.read_dir(&next).into_iter().flatten().flatten();
        let paths: Vec<_> = entries.map(|entry| next.join(entry.file_name())).collect();
        for path in paths.iter().filter(|path| top.remove_file(path).is_err()) {
            let _ = top.set_permissions(path, cap_std::fs::Permissions::from_std(owner_only()));
            let lifted = PathBuf::from(Uuid::now_v7().to_string());
            pending.extend(top.rename(path, &top, &lifted).ok().map(|()| lifted));
        }
        let _ = top.remove_dir(&next);
    }
    let _ = fs::remove_dir(folder);
}
