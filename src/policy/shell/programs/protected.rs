//! The paths that no command may name or wipe.

use super::forbidden::Harm;
use crate::policy::shell::Surroundings;
use crate::policy::shell::paths::{may_match, names, resolve};

/// Below anyone's home.
const PERSONAL: [&str; 15] = [
    ".ssh",
    ".aws",
    ".azure",
    ".gnupg",
    ".kube",
    ".netrc",
    ".git-credentials",
    ".pgpass",
    ".npmrc",
    ".pypirc",
    ".vault-token",
    ".docker/config.json",
    ".config/gcloud",
    ".config/gh",
    ".cargo/credentials.toml",
];
/// A `*` stands for any one name.
const SYSTEM: [&str; 10] = [
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/sudoers",
    "/etc/sudoers.d",
    "/etc/ssl/private",
    "/proc/*/environ",
    "/proc/*/task/*/environ",
    "/proc/*/mem",
    "/proc/*/root/*",
];
const DISKS: [&str; 10] =
    ["sd", "hd", "vd", "xvd", "nvme", "mmcblk", "md", "dm-", "mapper/", "disk"];

pub struct Protected {
    pub user_home: String,
    layby_home: String,
    closed: Vec<String>,
}

impl Protected {
    pub fn new(at: &Surroundings) -> Self {
        let normal = |path: &std::path::Path| resolve("/", &path.to_string_lossy());
        Self {
            user_home: normal(at.user_home),
            layby_home: normal(at.layby_home),
            closed: at.closed.iter().map(|path| normal(path)).collect(),
        }
    }

    /// `path` is absolute and normal.
    pub fn is_secret(&self, path: &str, is_glob: bool) -> bool {
        let within = |secret: &str| below(names(path), secret, is_glob).is_some();
        let personal = |home: &str| {
            below(names(path), home, is_glob).is_some_and(|rest| {
                PERSONAL.iter().any(|secret| below(rest.clone(), secret, is_glob).is_some())
            })
        };
        self.closed.iter().any(|closed| within(closed))
            || SYSTEM.into_iter().any(within)
            || [&self.user_home, "/root", "/home/*"].into_iter().any(personal)
    }

    pub fn harms(&self, harm: Harm, path: &str, is_glob: bool) -> bool {
        if harm == Harm::Overwrites {
            return is_disk(path);
        }
        // To wipe all that a directory holds is to wipe it.
        let mut path = path;
        while let Some((parent, last)) = path.rsplit_once('/')
            && is_glob
            && matches!(last.trim_end_matches('*'), "" | "?" | "." | ".[!.]")
            && last.ends_with('*')
        {
            path = parent;
        }
        [&self.user_home, &self.layby_home].into_iter().any(|home| {
            let mut home = names(home);
            names(path).all(|name| home.next().is_some_and(|own| matches(name, own, is_glob)))
        })
    }
}

fn matches(name: &str, wanted: &str, is_glob: bool) -> bool {
    name == wanted || is_glob && may_match(name, wanted)
}

/// The rest of a path that begins with `start`.
fn below<'p, Names>(mut path: Names, start: &str, is_glob: bool) -> Option<Names>
where
    Names: Iterator<Item = &'p str>,
{
    let fits = |wanted: &str| {
        path.next().is_some_and(|name| wanted == "*" || matches(name, wanted, is_glob))
    };
    names(start).all(fits).then_some(path)
}

pub fn is_disk(path: &str) -> bool {
    path.strip_prefix("/dev/").is_some_and(|name| DISKS.iter().any(|disk| name.starts_with(disk)))
}
