//! Keeps a command from writing a project's agent definitions.
//!
//! Landlock cannot leave a part out of a writable root. So the supervisor mounts each agent folder
//! read-only, in a namespace of its own. Where it cannot, as for a folder that is not there yet,
//! it afterwards renames the definitions that have appeared or changed.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use cap_fs_ext::DirExt;
use cap_std::ambient_authority;
use cap_std::fs::{Dir, MetadataExt};
use rustix::fs::{Mode, StatVfsMountFlags, fstatvfs};
use serde::{Deserialize, Serialize};

use crate::domain::limits;

/// Agent folders that lie in the command's writable roots.
#[derive(Default, Serialize, Deserialize)]
pub struct Definitions {
    pub folders: Vec<PathBuf>,
    /// It was tried in another process, since a namespace that is half made cannot be left.
    pub may_mount: bool,
}

/// Each definition's path, inode and time of change, which no command can set.
pub struct Census(BTreeSet<(PathBuf, u64, i64, i64)>);

impl Definitions {
    /// Needs a process with one thread.
    pub fn lock(&self) -> Census {
        let present: Vec<_> = self.folders.iter().filter(|it| open(it).is_ok()).collect();
        if self.may_mount && !present.is_empty() && enter_namespace().is_ok() {
            present.into_iter().for_each(|folder| drop(mount_read_only(folder)));
        }
        let mut census = BTreeSet::new();
        for folder in &self.folders {
            each_definition(folder, &mut |_, mark| census.extend([mark]));
        }
        Census(census)
    }

    /// Returns what it renamed.
    pub fn set_aside_changes(&self, Census(before): &Census) -> Vec<PathBuf> {
        let is_locked = |folder: &Path| {
            let about = open(folder).and_then(|it| Ok(fstatvfs(&it)?));
            about.is_ok_and(|it| it.f_flag.contains(StatVfsMountFlags::RDONLY))
        };
        let mut changed = Vec::new();
        for folder in self.folders.iter().filter(|it| !is_locked(it)) {
            each_definition(folder, &mut |within, mark| {
                if !before.contains(&mark) {
                    let _ = set_aside(within, Path::new(mark.0.file_name().unwrap_or_default()));
                    changed.push(mark.0);
                }
            });
        }
        changed
    }
}

/// Through no link below the project, as the catalog reads it.
fn open(folder: &Path) -> io::Result<Dir> {
    let project = folder.ancestors().nth(2).ok_or(io::ErrorKind::NotFound)?;
    let mut names = folder.strip_prefix(project).map_err(io::Error::other)?.iter();
    names.try_fold(Dir::open_ambient_dir(project, ambient_authority())?, |above, name| {
        above.open_dir_nofollow(name)
    })
}

type Visitor<'a> = dyn FnMut(&Dir, (PathBuf, u64, i64, i64)) + 'a;

fn each_definition(folder: &Path, visit: &mut Visitor) {
    if let Ok(opened) = open(folder) {
        walk(&opened, folder, limits::AGENT_FOLDER_DEPTH, visit);
    }
}

fn walk(folder: &Dir, path: &Path, depth: usize, visit: &mut Visitor) {
    let names: Vec<_> =
        folder.entries().into_iter().flatten().flatten().map(|it| it.file_name()).collect();
    for name in names {
        let Ok(about) = folder.symlink_metadata(&name) else { continue };
        let path = path.join(&name);
        if about.is_file() && path.extension().is_some_and(|it| it.eq_ignore_ascii_case("md")) {
            visit(folder, (path, about.ino(), about.ctime(), about.ctime_nsec()));
        } else if let Some(Ok(below)) = (depth > 0).then(|| folder.open_dir_nofollow(&name)) {
            walk(&below, &path, depth - 1, visit);
        }
    }
}

fn set_aside(folder: &Dir, name: &Path) -> io::Result<()> {
    let rename = || folder.rename(name, folder, name.with_added_extension("refused"));
    // The command may have closed the folder, or made the new name impossible.
    rename().or_else(|_| {
        rustix::fs::chmodat(folder, ".", Mode::RWXU, rustix::fs::AtFlags::empty())?;
        rename().or_else(|_| folder.remove_file(name))
    })
}

/// Gives this process mounts of its own, which reach nobody else.
#[cfg(target_os = "linux")]
#[expect(deprecated, reason = "it is unsound only with the flag that unshares open files")]
pub(super) fn enter_namespace() -> io::Result<()> {
    use rustix::mount::{MountPropagationFlags, mount_change};
    use rustix::process::{getegid, geteuid};
    use rustix::thread::{UnshareFlags, unshare};

    if unshare(UnshareFlags::NEWNS).is_err() {
        let (user, group) = (geteuid().as_raw(), getegid().as_raw());
        unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNS)?;
        std::fs::write("/proc/self/setgroups", "deny")?;
        std::fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        std::fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    Ok(mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?)
}

#[cfg(target_os = "linux")]
fn mount_read_only(folder: &Path) -> io::Result<()> {
    use rustix::mount::{MountFlags, mount_bind_recursive, mount_remount};

    // A mount point cannot be renamed, so nothing can be put in the place of either.
    for pinned in folder.parent().into_iter().chain([folder]) {
        mount_bind_recursive(pinned, pinned)?;
    }
    // In a user namespace a mount must keep these.
    let mut flags = MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV;
    let present = rustix::fs::statvfs(folder)?.f_flag;
    flags.set(MountFlags::NOEXEC, present.contains(StatVfsMountFlags::NOEXEC));
    Ok(mount_remount(folder, flags, "")?)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn enter_namespace() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(not(target_os = "linux"))]
fn mount_read_only(_: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
