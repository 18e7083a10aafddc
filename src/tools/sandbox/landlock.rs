//! Files, Unix sockets, signals and tracing.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, LandlockStatus, PathBeneath, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, RulesetStatus, Scope,
};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};

use super::Reach;

/// An older kernel enforces what it knows of this.
const WANTED: ABI = ABI::V9;
/// No terminals: through `/dev/pts` a command could reach the one that shows the next prompt.
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

/// Returns the ABI version in force, or 0 if there is no Landlock.
pub fn restrict(reach: &Reach, scratch: Option<&Path>) -> io::Result<u32> {
    // Without this call every path would be left out, and no command could say why it fails.
    open_without_links(Path::new("/")).map_err(|error| {
        io::Error::other(format!(
            "the system call openat2 is refused, as systemd's RestrictSUIDSGID does: {error}"
        ))
    })?;
    apply(reach, scratch).map_err(|error| io::Error::other(format!("Landlock: {error}")))
}

fn open_without_links(path: &Path) -> rustix::io::Result<OwnedFd> {
    openat2(CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

fn apply(reach: &Reach, scratch: Option<&Path>) -> Result<u32, RulesetError> {
    let all = AccessFs::from_all(WANTED);
    let read = AccessFs::from_read(WANTED);
    // A socket in a root may be anybody's. One in the scratch folder is the command's own.
    let write = all
        & !(AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::IoctlDev | AccessFs::ResolveUnix);
    let device = AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev;
    let grants = [
        (&reach.list, AccessFs::ReadDir.into()),
        (&reach.read, read),
        (&reach.write, write),
        (&reach.sockets, AccessFs::ResolveUnix.into()),
    ];
    let grants = grants
        .iter()
        .flat_map(|(paths, access)| paths.iter().map(|path| (path.as_path(), *access)))
        .chain(scratch.map(|folder| (folder, write | AccessFs::ResolveUnix)))
        .chain(DEVICES.map(|path| (Path::new(path), device)));

    let mut rules =
        Ruleset::default().handle_access(all)?.scope(Scope::from_all(WANTED))?.create()?;
    for (path, access) in grants {
        // The paths were real when they were judged, so one that has a link by now was swapped.
        // It is left out, like one that does not exist.
        if let Ok(handle) = open_without_links(path) {
            rules = rules.add_rule(PathBeneath::new(handle, access))?;
        }
    }
    let outcome = rules.restrict_self()?;
    Ok(match outcome.landlock {
        _ if outcome.ruleset == RulesetStatus::NotEnforced => 0,
        LandlockStatus::Available { effective_abi, .. } => effective_abi as u32,
        LandlockStatus::NotEnabled | LandlockStatus::NotImplemented => 0,
    })
}
