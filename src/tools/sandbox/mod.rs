//! Holds a command to its [`Confinement`].
//!
//! The service works out a [`Plan`], which is plain data. The supervisor's second stage applies
//! it to itself and becomes the program. `docs/sandbox.md` says what that stops and what it does not.

mod closed;
mod definitions;
mod entry;
mod environment;
#[cfg(target_os = "linux")]
mod landlock;
mod programs;
mod scratch;
#[cfg(target_os = "linux")]
mod seccomp;
mod status;
mod system;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use self::closed::Closed;
pub(super) use self::definitions::Definitions;
pub(super) use self::entry::{become_program, try_here};
use self::scratch::Scratch;
pub use self::status::{Status, status};
use crate::config::{Home, Resources, SandboxConfig, Secrets, real_path};
use crate::domain::{CallId, Confinement};

/// All that one command gets. It holds the lent secrets, so it has no `Debug`.
#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    program: Vec<String>,
    pub wiring: Wiring,
    directory: PathBuf,
    environment: BTreeMap<String, String>,
    pub scratch: Scratch,
    /// `None` for no sandbox at all.
    reach: Option<Reach>,
    resources: Resources,
    /// Whether to refuse when the sandbox is less than whole.
    required: bool,
    #[serde(default)]
    pub definitions: Definitions,
}

/// Where a program's standard streams lead. What it prints is the supervisor's output, and a
/// socket to the service is the supervisor's standard error.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Wiring {
    /// No input, and no socket.
    Command,
    /// Its input is the socket.
    Script,
    /// Its input and its output are the socket, and it prints only its errors.
    Server,
}

impl Plan {
    /// Keeps these agent folders from the command.
    pub fn keeping(self, folders: Vec<PathBuf>) -> Self {
        Self { definitions: Definitions { folders, may_mount: status().mounts }, ..self }
    }
}

/// Real paths, each with all that is below it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Reach {
    /// The names in them can be read, but not the files.
    list: Vec<PathBuf>,
    read: Vec<PathBuf>,
    write: Vec<PathBuf>,
    sockets: Vec<PathBuf>,
    network: bool,
    /// It can open no socket of any kind, and share nothing with another process.
    is_sealed: bool,
}

pub struct Sandbox {
    home: Home,
    user_home: Option<PathBuf>,
    search_path: Vec<PathBuf>,
    system_paths: Vec<PathBuf>,
    resources: Resources,
    pub(super) secrets: Secrets,
    /// What every command may read. It is worked out for the first one.
    system: OnceLock<Reach>,
    python: Option<PathBuf>,
    interpreter: OnceLock<programs::Interpreter>,
}

impl Sandbox {
    pub fn new(home: &Home, config: &SandboxConfig, secrets: &Secrets) -> Self {
        Self {
            home: home.clone(),
            user_home: std::env::home_dir().and_then(|folder| folder.canonicalize().ok()),
            search_path: environment::search_path(),
            system_paths: config.system_paths.clone(),
            resources: config.resources,
            secrets: secrets.clone(),
            system: OnceLock::new(),
            python: config
                .python
                .clone()
                .or_else(|| programs::find("python3", &environment::search_path())),
            interpreter: OnceLock::new(),
        }
    }

    pub(super) fn search_path(&self) -> &[PathBuf] {
        &self.search_path
    }

    /// Removes what a crash has left. Only for the holder of the home's lock, before any call.
    pub fn clear_scratch(&self) {
        scratch::remove(&self.home.scratch());
    }

    /// Looks at the file system, so it blocks.
    pub(super) fn plan(
        &self,
        call: CallId,
        command: String,
        confinement: &Confinement,
        linked_agents: &[PathBuf],
    ) -> Result<Plan, String> {
        let Confinement { directory, writable, readable, loan, .. } = confinement;
        let scratch = Scratch {
            folder: real_path(&self.home.scratch()).join(call.to_string()),
            links: self.links_into_user_home(confinement),
        };
        let open_home = self.user_home.as_deref().filter(|home| {
            writable.iter().any(|root| home.starts_with(root))
                || readable.iter().any(|root| root == home)
        });
        let mut environment = environment::variables(
            &self.search_path,
            open_home.unwrap_or(&scratch.folder),
            &scratch.folder,
            writable.is_empty(),
        );
        environment.insert("LAYBY_CALL_ID".into(), call.to_string());
        environment.extend(loan.env.clone());
        for name in &loan.secrets {
            environment.insert(name.clone(), self.secrets.lend(name)?.to_owned());
        }
        let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
        Ok(Plan {
            program: [shell, "-c", "--", &command].map(str::to_owned).into(),
            wiring: Wiring::Command,
            directory: directory.clone(),
            environment,
            scratch,
            reach: Some(self.reach(confinement, linked_agents)?),
            resources: self.resources,
            required: confinement.sandbox_required,
            definitions: Definitions::default(),
        })
    }

    fn reach(&self, confinement: &Confinement, linked_agents: &[PathBuf]) -> Result<Reach, String> {
        let Confinement { writable, readable, network, loan, .. } = confinement;
        // Anew for each call, since a link may have come to lead elsewhere.
        let closed =
            Closed::new(&self.home, self.user_home.as_deref(), self.secrets.files(), linked_agents);
        let mut reach = self.system.get_or_init(|| self.system_reach(&closed)).clone();
        for root in writable {
            closed.check_writable(root)?;
            reach.write.push(root.clone());
        }
        for root in readable {
            closed.open_around(root, &mut reach);
        }
        for path in &loan.paths {
            closed.open_around(&closed.lendable(path)?, &mut reach);
        }
        for socket in &loan.sockets {
            reach.sockets.push(closed.lendable(socket)?);
        }
        Ok(Reach { network: *network, ..reach })
    }

    fn system_reach(&self, closed: &Closed) -> Reach {
        let found = system::paths(&self.search_path, self.user_home.as_deref());
        let found = found.iter().filter_map(|path| path.canonicalize().ok());
        let named = self.system_paths.iter().filter_map(|path| closed.lendable(path).ok());
        let mut paths: Vec<_> =
            found.filter(|path| !closed.is_private(path)).chain(named).collect();
        paths.sort();
        paths.dedup();
        let mut reach = Reach::default();
        for path in paths {
            if !reach.read.iter().any(|open| path.starts_with(open)) {
                closed.open_around(&path, &mut reach);
            }
        }
        reach
    }

    /// What a command may reach in the user's home is at the same place below its own `~`.
    fn links_into_user_home(&self, confinement: &Confinement) -> BTreeMap<PathBuf, PathBuf> {
        let Some(user_home) = &self.user_home else { return BTreeMap::new() };
        let Confinement { writable, readable, loan, .. } = confinement;
        let toolchains = system::FOUND_THROUGH_HOME.map(|name| user_home.join(name));
        let paths =
            [writable.as_slice(), readable, &self.system_paths, &toolchains].into_iter().flatten();
        let link = |path: &PathBuf| {
            let name = path.strip_prefix(user_home).ok().filter(|name| *name != Path::new(""))?;
            path.exists().then(|| (name.to_owned(), path.clone()))
        };
        paths.chain(&loan.paths).chain(&loan.sockets).filter_map(link).collect()
    }
}
