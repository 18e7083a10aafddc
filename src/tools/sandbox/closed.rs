//! What stays closed to a command, even below a path that is open to it.
//!
//! Landlock can only grant, so to leave something out we grant all that lies beside it.

use std::fs;
use std::path::{Path, PathBuf};

use super::Reach;
use crate::config::{Home, real_path, trail};
use crate::domain::Worktree;

/// Which matter most when the service is root, and owns them.
const SYSTEM_CREDENTIALS: &str = "shadow shadow- gshadow gshadow- security/opasswd sudoers \
    sudoers.d krb5.keytab ssl/private pki/tls/private letsencrypt credstore credstore.encrypted \
    ssh/ssh_host_rsa_key ssh/ssh_host_ecdsa_key ssh/ssh_host_ed25519_key ssh/ssh_host_dsa_key \
    apt/auth.conf apt/auth.conf.d NetworkManager/system-connections wireguard kubernetes rancher";
const USER_CREDENTIALS: &str = ".ssh .gnupg .aws .azure .kube .docker .netrc .git-credentials \
    .npmrc .pypirc .pgpass .config/gh .config/gcloud .cargo/credentials.toml .local/share/keyrings";

const SYSTEM_FOLDERS: &str = "/proc /sys /boot /etc /usr /bin /sbin /lib /lib64";

pub struct Closed {
    /// Never readable.
    sealed: Vec<PathBuf>,
    /// Readable only where they, or something in them, is named.
    private: Vec<PathBuf>,
    /// Even the names in these are kept from a command.
    unlisted: Vec<PathBuf>,
    /// Never writable, and neither are the links that lead to them.
    fixed: Vec<PathBuf>,
    home: PathBuf,
    user_home: Option<PathBuf>,
    sessions: PathBuf,
}

impl Closed {
    pub fn new(
        home: &Home,
        user_home: Option<&Path>,
        secret_files: &[PathBuf],
        linked_agents: &[PathBuf],
    ) -> Self {
        let sealed: Vec<_> = home.closed(secret_files).iter().map(|path| trail(path)).collect();
        let fixed = home.instructions().into_iter().chain(linked_agents.iter().cloned());
        let fixed = fixed.flat_map(|path| trail(&path)).chain(sealed.concat()).collect();

        let (root, sessions) = (real_path(home.root()), real_path(&home.sessions()));
        let user_home = user_home.map(Path::to_owned);
        let unlisted: Vec<_> =
            [root.clone(), sessions.clone()].into_iter().chain(user_home.clone()).collect();
        let below = |folder: &Path, names: &str| -> Vec<_> {
            names.split(' ').filter_map(|name| folder.join(name).canonicalize().ok()).collect()
        };
        let mut private = [unlisted.clone(), below(Path::new("/etc"), SYSTEM_CREDENTIALS)].concat();
        private.extend(user_home.iter().flat_map(|folder| below(folder, USER_CREDENTIALS)));
        let sealed = sealed.into_iter().filter_map(|mut trail| trail.pop()).collect();
        Self { sealed, private, unlisted, fixed, home: root, user_home, sessions }
    }

    /// Whether a path that nobody named, such as a folder on `PATH`, must be left out.
    pub fn is_private(&self, path: &Path) -> bool {
        // Toolchains are installed in the user's home, so a path below that is fine.
        let is_user_home = |folder: &PathBuf| Some(folder) == self.user_home.as_ref();
        path.starts_with(&self.home)
            || self.private.iter().any(|it| path == it || path.starts_with(it) && !is_user_home(it))
    }

    /// Nothing can be left out of a writable folder: whatever is made in it later must be writable too.
    pub fn check_writable(&self, root: &Path) -> Result<(), String> {
        let is_artifacts = root.starts_with(&self.sessions) && root.ends_with("artifacts");
        let mut fixed = self.fixed.iter().chain((!is_artifacts).then_some(&self.sessions));
        match fixed.find(|path| path.starts_with(root) || root.starts_with(path)) {
            Some(path) => Err(format!(
                "{} must stay out of a command's reach, but {} is writable; move one of them",
                path.display(),
                root.display()
            )),
            None => Ok(()),
        }
    }

    /// Where the path really leads.
    pub fn lendable(&self, path: &Path) -> Result<PathBuf, String> {
        let real = real_path(path);
        match self.is_sealed(&real) || real.starts_with(&self.sessions) {
            true => Err(format!(
                "{} cannot be lent: the service's config, secrets, store and run records are closed to commands",
                path.display()
            )),
            false => Ok(real),
        }
    }

    /// The home and its sessions are open only one named part at a time.
    fn is_sealed(&self, path: &Path) -> bool {
        path == self.home
            || path == self.sessions
            || self.sealed.iter().any(|sealed| path.starts_with(sealed))
    }

    /// All that the service's user can reach, but for credentials and what is the service's own.
    pub fn all_else(&self) -> Reach {
        let credentials = self.private.iter().filter(|it| !self.unlisted.contains(it));
        let unread: Vec<_> =
            self.sealed.iter().chain(credentials).chain([&self.sessions]).cloned().collect();
        let others = ["people", Worktree::FOLDER].map(|it| self.home.join(it));
        let unread = [unread, others.into(), vec!["/dev".into()]].concat();
        let system = SYSTEM_FOLDERS.split(' ').map(PathBuf::from).chain(std::env::current_exe());
        let unwritten: Vec<_> = unread.iter().chain(&self.fixed).cloned().chain(system).collect();
        let top = Path::new("/");
        Reach {
            list: vec![top.to_owned()],
            read: beside(top, &unread),
            write: beside(top, &unwritten),
            ..Reach::default()
        }
    }

    /// Makes a real path readable, but for what is closed below it.
    pub fn open_around(&self, path: &Path, reach: &mut Reach) {
        if self.is_sealed(path) {
            return;
        }
        let all = self.sealed.iter().chain(&self.private);
        let below: Vec<_> =
            all.filter(|closed| closed.starts_with(path) && *closed != path).collect();
        if below.is_empty() {
            return reach.read.push(path.to_owned());
        }
        if !self.unlisted.iter().any(|folder| below.contains(&folder)) {
            reach.list.push(path.to_owned());
        }
        for path in plain_entries(path).filter(|path| !below.contains(&path)) {
            self.open_around(&path, reach);
        }
    }
}

/// The largest parts of a path that hold none of `closed`.
fn beside(path: &Path, closed: &[PathBuf]) -> Vec<PathBuf> {
    match closed.iter().filter(|it| it.starts_with(path)).min_by_key(|it| it.as_os_str().len()) {
        None => vec![path.to_owned()],
        Some(nearest) if nearest == path => Vec::new(),
        Some(_) => plain_entries(path).flat_map(|entry| beside(&entry, closed)).collect(),
    }
}

/// A link is judged by where it leads, when it is used. A plan has only UTF-8.
fn plain_entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let plain = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
    plain.map(|entry| entry.path()).filter(|path| path.to_str().is_some())
}
