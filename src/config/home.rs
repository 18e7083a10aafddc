//! The home folder: its layout, its first contents and the lock that gives it one service.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::OFlags;
use secrecy::{ExposeSecret, SecretString};

use super::{ConfigError, read_text, real_path};
use crate::domain::{Audience, AuditKey, limits};

const STARTER_CONFIG: &str = include_str!("starter.toml");
/// A service that was just killed, or a command that looks for one, holds the lock a moment longer.
const LOCK_TRIES: u32 = 50;
const LOCK_PAUSE: Duration = Duration::from_millis(20);

/// The text of the policy that a new home gets, and of its cases.
pub fn default_policy(audience: Audience) -> (&'static str, &'static str) {
    macro_rules! shipped {
        ($name:literal) => {
            (
                include_str!(concat!("../../policies/", $name, ".toml")),
                include_str!(concat!("../../policies/", $name, ".test.toml")),
            )
        };
    }
    match audience {
        Audience::Personal => shipped!("personal"),
        Audience::Team => shipped!("team"),
        Audience::Public => shipped!("public"),
    }
}

#[derive(Debug, Clone)]
pub struct Home {
    root: PathBuf,
}

/// The right to serve a home. The locked file holds the service's address, so an address
/// counts only while its writer lives and no command sends its token to a port's next user.
pub struct HomeLock(File);

impl Home {
    pub fn at(chosen: Option<PathBuf>) -> Result<Self, ConfigError> {
        let root = chosen.or_else(|| Some(std::env::home_dir()?.join(".layby")));
        let root = root.ok_or_else(|| {
            ConfigError::new("home", "none is known; pass --home or set LAYBY_HOME")
        })?;
        std::path::absolute(&root)
            .map(|root| Self { root })
            .map_err(|error| ConfigError::in_file(&root, error))
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// With no link in its path.
    pub fn real(&self) -> Self {
        Self { root: real_path(&self.root) }
    }

    /// A path from the config, which may start at the home or with `~`.
    pub(super) fn resolve(&self, written: &Path) -> Result<PathBuf, &'static str> {
        match written.strip_prefix("~") {
            Ok(rest) => std::env::home_dir()
                .map(|user_home| user_home.join(rest))
                .ok_or("`~` stands for nothing, since HOME is not set"),
            Err(_) => Ok(self.root.join(written)),
        }
    }

    pub fn config(&self) -> PathBuf {
        self.root.join("layby.toml")
    }

    pub fn token_file(&self) -> PathBuf {
        self.root.join("admin.token")
    }

    pub fn audit_key(&self) -> PathBuf {
        self.root.join("audit.key")
    }

    pub fn policies(&self) -> PathBuf {
        self.root.join("policies")
    }

    pub fn policy(&self, audience: Audience) -> PathBuf {
        self.policies().join(format!("{audience}.toml"))
    }

    pub fn policy_cases(&self, audience: Audience) -> PathBuf {
        self.policy(audience).with_extension("test.toml")
    }

    /// A file that was surely meant to be a policy must not be passed over for the default.
    pub fn check_policy_names(&self) -> Result<(), ConfigError> {
        for entry in fs::read_dir(self.policies()).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let plain = name.to_lowercase().replace("s.toml", ".toml");
            let mut files = Audience::ALL.iter().map(|audience| format!("{audience}.toml"));
            if let Some(meant) = files.find(|file| *file == plain && *file != name) {
                let problem =
                    format!("a policy is read only from `{meant}`; rename or remove this file");
                return Err(ConfigError::in_file(&entry.path(), problem));
            }
        }
        Ok(())
    }

    pub fn agents(&self) -> PathBuf {
        self.root.join("agents")
    }

    pub fn skills(&self) -> PathBuf {
        self.root.join("skills")
    }

    /// What a feed has installed: its agents and its skills.
    pub fn feed(&self, name: &str) -> [PathBuf; 2] {
        [self.agents(), self.skills()].map(|folder| folder.join(".server-feeds").join(name))
    }

    /// Each MCP server's last list of tools, and its own folder.
    pub fn mcp(&self) -> PathBuf {
        self.root.join("mcp")
    }

    pub fn conventions(&self) -> PathBuf {
        self.root.join("AGENTS.md")
    }

    pub fn tool_notes(&self) -> PathBuf {
        self.root.join("TOOLS.md")
    }

    pub fn persona(&self) -> PathBuf {
        self.root.join("SOUL.md")
    }

    pub fn store(&self) -> PathBuf {
        self.root.join("store")
    }

    pub fn workspace(&self) -> PathBuf {
        self.root.join("workspace")
    }

    pub fn sessions(&self) -> PathBuf {
        self.root.join("sessions")
    }

    /// Holds a private folder for each command that is running.
    pub fn scratch(&self) -> PathBuf {
        self.root.join("scratch")
    }

    pub fn address_file(&self) -> PathBuf {
        self.root.join("address")
    }

    /// What was typed into `layby chat`.
    pub fn chat_history(&self) -> PathBuf {
        self.root.join("chat.history")
    }

    /// Opens a file of our own in the home, never through a symbolic link.
    pub fn open_own(&self, path: &Path) -> io::Result<File> {
        private().read(true).create(true).truncate(false).open(path)
    }

    pub fn admin_token(&self) -> Result<SecretString, ConfigError> {
        match read_text(&self.token_file(), limits::MARKDOWN_FILE)?.trim() {
            "" => {
                Err(ConfigError::in_file(&self.token_file(), "empty; delete it to get a new token"))
            }
            token => Ok(token.into()),
        }
    }

    /// Whatever the file holds is the key: a wrong one is for the audit to report, and must not
    /// keep the service from starting.
    pub fn audit_secret(&self) -> Result<SecretString, ConfigError> {
        let (path, mut bytes) = (self.audit_key(), Vec::new());
        File::open(&path)
            .and_then(|file| file.take(limits::MARKDOWN_FILE as u64).read_to_end(&mut bytes))
            .map_err(|error| ConfigError::in_file(&path, error))?;
        match String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim() {
            "" => Err(ConfigError::in_file(&path, "empty; put the key back, or delete the file")),
            secret => Ok(secret.into()),
        }
    }

    /// `None` when the file is missing.
    pub fn load_audit_key(&self) -> Result<Option<AuditKey>, ConfigError> {
        let secret = self.audit_key().exists().then(|| self.audit_secret()).transpose()?;
        Ok(secret.map(|secret| AuditKey::new(secret.expose_secret())))
    }

    pub fn prepare_audit_key(&self, _: &HomeLock) -> Result<AuditKey, ConfigError> {
        create_secret(&self.audit_key())?;
        Ok(AuditKey::new(self.audit_secret()?.expose_secret()))
    }

    /// `None` when another process serves this home.
    pub fn lock(&self) -> Result<Option<HomeLock>, ConfigError> {
        let fault = |error| ConfigError::in_file(&self.address_file(), error);
        make_folder(&self.root)?;
        let file = self.open_own(&self.address_file()).map_err(fault)?;
        for _ in 0..LOCK_TRIES {
            match file.try_lock() {
                Ok(()) => return file.set_len(0).map(|()| Some(HomeLock(file))).map_err(fault),
                Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_PAUSE),
                Err(TryLockError::Error(error)) => return Err(fault(error)),
            }
        }
        Ok(None)
    }

    /// Where the service of this home listens, if one does.
    pub fn service_address(&self) -> Option<SocketAddr> {
        let mut file = File::open(self.address_file()).ok()?;
        if !matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)) {
            return None;
        }
        let mut address = String::new();
        file.read_to_string(&mut address).ok()?;
        address.trim().parse().ok()
    }

    pub fn is_new(&self) -> bool {
        !self.token_file().exists() || !self.agents().exists()
    }

    /// Creates what is missing and overwrites nothing. The starter agents go only into a
    /// new home, so that one who deletes them is rid of them.
    pub fn prepare(
        &self,
        _: &HomeLock,
        starter_agents: &[(&str, &str)],
    ) -> Result<Self, ConfigError> {
        let is_new = self.is_new();
        for folder in
            [self.policies(), self.agents(), self.workspace(), self.sessions(), self.store()]
        {
            make_folder(&folder)?;
        }
        if self.sessions().is_symlink() {
            return Err(ConfigError::in_file(
                &self.sessions(),
                "is a symbolic link, and run records follow none",
            ));
        }
        self.check_policy_names()?;
        create(&self.config(), STARTER_CONFIG)?;
        for audience in Audience::ALL {
            let (path, (policy, cases)) = (self.policy(*audience), default_policy(*audience));
            // The cases describe the default, and would fail on a policy of the user's own.
            if path.symlink_metadata().is_err() {
                create(&self.policy_cases(*audience), cases)?;
                create(&path, policy)?;
            }
        }
        for (name, text) in starter_agents.iter().filter(|_| is_new) {
            create(&self.agents().join(name), text)?;
        }
        create_secret(&self.audit_key())?;
        create_secret(&self.token_file())?;
        // File tools compare real paths.
        self.root
            .canonicalize()
            .map(|root| Self { root })
            .map_err(|error| ConfigError::in_file(&self.root, error))
    }
}

impl HomeLock {
    pub fn publish(&self, mut address: SocketAddr) -> io::Result<()> {
        match address {
            _ if !address.ip().is_unspecified() => {}
            SocketAddr::V4(_) => address.set_ip(std::net::Ipv4Addr::LOCALHOST.into()),
            SocketAddr::V6(_) => address.set_ip(std::net::Ipv6Addr::LOCALHOST.into()),
        }
        self.0.write_all_at(format!("{address}\n").as_bytes(), 0)
    }
}

fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).mode(0o600).custom_flags(OFlags::NOFOLLOW.bits().cast_signed());
    options
}

fn make_folder(path: &Path) -> Result<(), ConfigError> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .map_err(|error| ConfigError::in_file(path, error))
}

fn create_secret(path: &Path) -> Result<(), ConfigError> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(|error| ConfigError::in_file(path, error))?;
    create(path, &format!("{}\n", hex::encode(secret)))
}

/// The file appears whole or not at all, so a kill during the first start leaves no empty token or policy.
fn create(path: &Path, text: &str) -> Result<(), ConfigError> {
    if path.symlink_metadata().is_ok() {
        return Ok(());
    }
    let draft = path.with_extension("new");
    let write = || {
        let mut file = private().create(true).truncate(true).open(&draft)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::rename(&draft, path)
    };
    write().map_err(|error| ConfigError::in_file(path, error))
}
