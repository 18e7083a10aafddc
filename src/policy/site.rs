//! Where a call happens, and which paths it may reach there.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use super::{Caller, Policy, Sandbox};
use crate::domain::{
    Access, Audience, Confinement, Loan, PROJECT_AGENTS, Permission, Roster, RunFolder, ToolInfo,
    UseSkill, Worktree,
};

/// In a root, it stands for the requester's name.
pub const PERSON: &str = "{person}";

/// What a decision may know beyond the call and the policy.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub layout: &'a Layout,
    pub files: &'a dyn Files,
    pub tools: &'a [ToolInfo],
}

/// Real, absolute paths.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Layout {
    pub home: PathBuf,
    /// What `~` stands for.
    pub user_home: PathBuf,
    pub sessions: PathBuf,
    pub skills: Option<PathBuf>,
    /// The service's config, secrets and store.
    pub closed: Vec<PathBuf>,
    /// Policies and agent files.
    pub read_only: Vec<PathBuf>,
}

/// Questions to the disk. The default answers are those of a disk with nothing on it.
pub trait Files {
    /// Follows every link in the part of the path that exists.
    fn real(&self, path: &Path) -> PathBuf {
        self.real_from(Path::new(""), path)
    }

    /// The same for a path that starts at a folder which is known to be real.
    fn real_from(&self, folder: &Path, path: &Path) -> PathBuf {
        normal(&folder.join(path))
    }

    /// The path itself if it is a folder, and otherwise the folder that it is in.
    fn folder_of(&self, real: &Path) -> PathBuf {
        real.parent().unwrap_or(real).to_owned()
    }

    /// The top of the git repository that holds the folder.
    fn repository(&self, _folder: &Path) -> Option<PathBuf> {
        None
    }

    /// Empty for a file that does not exist. The error is a mark of the present state of one
    /// that cannot be read as text.
    fn text(&self, _real: &Path) -> Result<String, String> {
        Ok(String::new())
    }

    /// For text from a file that is to be shown to people.
    fn without_secrets(&self, text: String) -> String {
        text
    }
}

/// A disk with nothing on it.
impl Files for () {}

/// Looks each path up once, so that one decision is quick and sees one disk.
pub struct Snapshot<'a> {
    files: &'a dyn Files,
    /// Most paths lie in it, and it is real already.
    directory: PathBuf,
    real: RefCell<BTreeMap<OsString, PathBuf>>,
}

impl<'a> Snapshot<'a> {
    pub fn of(files: &'a dyn Files, directory: PathBuf) -> Self {
        Self { files, directory, real: RefCell::default() }
    }
}

impl Files for Snapshot<'_> {
    fn real(&self, path: &Path) -> PathBuf {
        let mut known = self.real.borrow_mut();
        let follow = || match path.strip_prefix(&self.directory) {
            Ok(rest) => self.files.real_from(&self.directory, rest),
            Err(_) => self.files.real(path),
        };
        known.entry(path.into()).or_insert_with(follow).clone()
    }

    fn folder_of(&self, real: &Path) -> PathBuf {
        self.files.folder_of(real)
    }

    fn repository(&self, folder: &Path) -> Option<PathBuf> {
        self.files.repository(folder)
    }

    fn text(&self, real: &Path) -> Result<String, String> {
        self.files.text(real)
    }

    fn without_secrets(&self, text: String) -> String {
        self.files.without_secrets(text)
    }
}

/// Why a path is out of reach.
#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
pub enum Barrier {
    #[error("the service's config, secrets and store are closed to tools")]
    Closed,
    #[error("run records are read-only")]
    Records,
    #[error("policies, skills and agent files are read-only")]
    Settings,
    #[error("it is in a folder that may only be read")]
    ReadRoot,
    #[error("it is outside this audience's roots and this session's folder")]
    Outside,
}

impl Barrier {
    pub fn rule(self) -> &'static str {
        match self {
            Self::Closed => "closed_file",
            Self::Records | Self::Settings | Self::ReadRoot => "read_only_file",
            Self::Outside => "outside_roots",
        }
    }
}

impl Site<'_> {
    pub fn tool(&self, name: &str) -> Option<&ToolInfo> {
        self.tools.iter().find(|tool| tool.spec.name == name)
    }
}

impl Layout {
    /// A path from a settings file, which may start at the home or with `~`.
    pub fn absolute(&self, written: &Path) -> PathBuf {
        match written.strip_prefix("~") {
            Ok(rest) => self.user_home.join(rest),
            Err(_) => self.home.join(written),
        }
    }

    /// The folder through which a real path may be used.
    pub fn root_of<'a>(
        &'a self,
        confinement: &'a Confinement,
        real: &Path,
        access: Access,
    ) -> Result<&'a Path, Barrier> {
        let among = |folders: &'a [PathBuf]| folders.iter().find(|it| real.starts_with(it));
        let (writes, is_record) = (access == Access::Write, real.starts_with(&self.sessions));
        if among(&self.closed).is_some() {
            return Err(Barrier::Closed);
        }
        if writes && (among(&self.read_only).is_some() || is_project_agent(real)) {
            return Err(Barrier::Settings);
        }
        match (among(&confinement.writable), among(&confinement.readable)) {
            (None, None) => Err(Barrier::Outside),
            (None, Some(_)) if writes && is_record => Err(Barrier::Records),
            (None, Some(_)) if writes => Err(Barrier::ReadRoot),
            // A session's folders are made only when they are needed.
            _ if is_record => Ok(&self.sessions),
            (Some(root), _) | (None, Some(root)) => Ok(root),
        }
    }

    /// Why a real path cannot be opened to tools.
    pub(super) fn objection(&self, real: &Path, access: Access) -> Option<String> {
        let overlaps = |other: &&PathBuf| other.starts_with(real) || real.starts_with(other);
        let writes_to = |other: &&PathBuf| access == Access::Write && real.starts_with(other);
        if self.home.starts_with(real) {
            let home = self.home.display();
            return Some(format!("contains the home, {home}. Name a folder beside it or below it"));
        }
        let worktrees = self.home.join(Worktree::FOLDER);
        let kept = self.closed.iter().chain([&self.sessions, &worktrees]).find(overlaps);
        let kept = kept.or_else(|| self.read_only.iter().find(writes_to))?;
        Some(format!("would open {}, which is the service's own. Name another", kept.display()))
    }
}

impl Policy {
    /// The working directories of these people.
    pub fn projects(&self, audience: Audience, of: &Roster, layout: &Layout) -> BTreeSet<PathBuf> {
        let callers = of.all().map(|person| Caller::direct(audience, person.clone()));
        callers.map(|caller| self.confinement(&caller, layout).directory).collect()
    }

    /// What a call may reach before any rule narrows it or lends to it.
    pub fn confinement(&self, caller: &Caller, layout: &Layout) -> Confinement {
        let fill = |root: &PathBuf| match root.to_str().filter(|root| root.contains(PERSON)) {
            Some(root) => root.replace(PERSON, &folder_name(&caller.requester.id.0)).into(),
            None => root.clone(),
        };
        let session_folder = layout.sessions.join(caller.session.to_string());
        let mut writable: Vec<PathBuf> = self.roots.iter().map(fill).collect();
        let mut readable: Vec<PathBuf> = self.read_roots.iter().map(fill).collect();
        readable.push(session_folder);
        let mut directory = writable.iter().chain(&readable).next().cloned().unwrap_or_default();
        let has_skills =
            self.baseline(UseSkill::NAME).is_some_and(|(_, it)| it != Permission::Deny);
        readable.extend(layout.skills.clone().filter(|_| has_skills));
        // A worktree is as open as the folder that it stands for, and that folder is then only read.
        if let Some(Worktree { path, origin, .. }) = &caller.worktree {
            let holds_origin = |roots: &[PathBuf]| roots.iter().any(|it| origin.starts_with(it));
            if holds_origin(&writable) {
                readable.extend(writable.extract_if(.., |root| root.starts_with(origin)));
                writable.push(path.clone());
            } else if holds_origin(&readable) {
                readable.push(path.clone());
            }
            directory = path.clone();
        }
        if caller.depth > 0 {
            writable.push(RunFolder::new(&layout.sessions, caller.session, caller.run).artifacts());
        }
        Confinement {
            directory,
            writable,
            readable,
            network: self.file.network.unwrap_or(true),
            sandbox_required: self.file.sandbox == Some(Sandbox::Required),
            loan: Loan::default(),
            version: None,
        }
    }
}

/// One harmless path component, which no other name shares.
fn folder_name(name: &str) -> String {
    let byte = |(position, byte): (usize, u8)| match byte {
        b'.' if position > 0 => ".".to_owned(),
        _ if byte.is_ascii_alphanumeric() || b"-_@".contains(&byte) => char::from(byte).into(),
        _ => format!("%{byte:02X}"),
    };
    name.bytes().enumerate().map(byte).collect()
}

fn is_project_agent(real: &Path) -> bool {
    let is_folder = |(parent, name): (&std::ffi::OsStr, &std::ffi::OsStr)| {
        let is_it =
            |[a, b]: [&str; 2]| parent.eq_ignore_ascii_case(a) && name.eq_ignore_ascii_case(b);
        PROJECT_AGENTS.into_iter().any(is_it)
    };
    real.iter().zip(real.iter().skip(1)).any(is_folder)
}

/// Takes out `.` and `..` without looking at the disk.
pub fn normal(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(normal.pop()),
            other => normal.push(other),
        }
    }
    normal
}
