//! Which paths the file tools may touch.
//!
//! A path is judged by where it really leads. It is then opened through a handle on its
//! root, which cannot be left even if a link is swapped in between.

use std::io;
use std::path::{Component, Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, File, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;

use super::Scope;
use crate::config::Home;
use crate::domain::Audience;

/// Folders of a project in which agent tools look for definitions.
const PROJECT_AGENTS: [[&str; 2]; 2] = [[".layby", "agents"], [".claude", "agents"]];

/// Real paths, which matter when the workspace is a link to a folder that contains them.
pub struct Bounds {
    pub workspace: PathBuf,
    sessions: PathBuf,
    secret: Vec<PathBuf>,
    read_only: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
}

/// A path that may be used.
pub struct Place {
    pub root: Dir,
    /// From `root`.
    pub path: PathBuf,
    pub real: PathBuf,
}

impl Bounds {
    pub fn new(home: &Home, secret_files: &[PathBuf]) -> Self {
        let real = |path: PathBuf| path.canonicalize().unwrap_or(path);
        let secret = [home.config(), home.token_file(), home.audit_key(), home.store()]
            .into_iter()
            .chain(secret_files.iter().cloned());
        let policy_files = Audience::ALL.iter().map(|audience| home.policy(*audience));
        let read_only = [
            home.policies(),
            home.agents(),
            home.conventions(),
            home.persona(),
            home.address_file(),
        ];
        Self {
            workspace: real(home.workspace()),
            sessions: home.sessions(),
            secret: secret.map(real).collect(),
            read_only: read_only.into_iter().chain(policy_files).map(real).collect(),
        }
    }
}

impl Scope {
    pub(super) fn place(&self, written: &str, access: Access) -> Result<Place, String> {
        let fault = |problem: &dyn std::fmt::Display| format!("{written}: {problem}");
        let real = resolve(&self.bounds.workspace.join(written)).map_err(|error| fault(&error))?;
        let root = self.root_of(&real, access).map_err(|problem| fault(&problem))?;
        let path = Path::new(".").join(real.strip_prefix(root).map_err(|error| fault(&error))?);
        let root =
            Dir::open_ambient_dir(root, ambient_authority()).map_err(|error| fault(&error))?;
        Ok(Place { root, path, real })
    }

    pub(super) fn root_of(&self, real: &Path, access: Access) -> Result<&Path, &'static str> {
        let Bounds { workspace, sessions, secret, read_only } = &*self.bounds;
        let within = |folders: &[PathBuf]| folders.iter().any(|folder| real.starts_with(folder));
        if within(secret) {
            Err("the service's config, secrets and store are closed to tools")
        } else if within(self.artifacts.as_slice()) {
            Ok(sessions)
        } else if real.starts_with(&self.session_folder) {
            (access == Access::Read)
                .then_some(sessions.as_path())
                .ok_or("run records are read-only")
        } else if real.starts_with(sessions) || !real.starts_with(workspace) {
            Err("it is outside the workspace and this session's folder")
        } else if access == Access::Write
            && (within(read_only) || within(&self.linked_agents) || is_project_agent(real))
        {
            Err("policies and agent files are read-only")
        } else {
            Ok(workspace)
        }
    }

    /// A path as the model should write it.
    pub(super) fn shown(&self, real: &Path) -> String {
        real.strip_prefix(&self.bounds.workspace).unwrap_or(real).display().to_string()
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

fn is_project_agent(real: &Path) -> bool {
    let names: Vec<_> = real.iter().collect();
    let is_folder = |pair: &[&std::ffi::OsStr], folder: [&str; 2]| {
        pair.iter().zip(folder).all(|(a, b)| a.eq_ignore_ascii_case(b))
    };
    names.windows(2).any(|pair| PROJECT_AGENTS.into_iter().any(|folder| is_folder(pair, folder)))
}

/// Follows every link in the part of a path that exists.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut existing = path;
    // Any other error, such as a name that is too long, ends the search at once.
    while existing.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
        existing = existing.parent().ok_or(io::ErrorKind::NotFound)?;
    }
    let rest = path.strip_prefix(existing).map_err(io::Error::other)?;
    if rest.components().any(|part| part == Component::ParentDir) {
        return Err(io::ErrorKind::NotFound.into());
    }
    let mut real = existing.canonicalize()?;
    real.extend(rest);
    Ok(real)
}
