//! What ordinary programs need to read.

use std::path::{Path, PathBuf};

/// `/proc` is open as a whole, because each new process needs its own entry. Landlock's rule
/// against tracing is what keeps another process's memory, environment and open files closed.
const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /nix/store /snap /proc \
    /sys/devices/system /sys/fs/cgroup /sys/kernel/mm /var/cache/fontconfig /var/lib/ca-certificates";
/// Often links into `/run`, to files that are replaced when the network changes.
const DNS: &str = "/etc/resolv.conf /etc/hosts /run/systemd/resolve /run/resolvconf";
/// What an installation keeps beside its `bin` or `shims`, version managers included. The
/// folder as a whole can hold credentials, as `~/.cargo` does.
const BESIDE_PROGRAMS: &str = "lib lib64 libexec include share pyvenv.cfg version versions \
    plugins pyenv.d rbenv.d nodenv.d";
/// Toolchains that look for these through `HOME`.
pub const FOUND_THROUGH_HOME: [&str; 2] = [".rustup", ".local/lib"];

/// Some will not exist, and some are links.
pub fn paths(search_path: &[PathBuf], user_home: Option<&Path>) -> Vec<PathBuf> {
    let mut paths: Vec<_> = SYSTEM.split(' ').chain(DNS.split(' ')).map(PathBuf::from).collect();
    paths.extend(user_home.iter().flat_map(|home| FOUND_THROUGH_HOME.map(|name| home.join(name))));
    // Beside `~/bin` and `~/.local/bin` are a person's own sources and data.
    let is_personal = |folder: &Path| {
        let is_home =
            user_home.is_some_and(|home| folder.canonicalize().is_ok_and(|it| it == home));
        is_home || folder.ends_with(".local") || folder.parent().is_none()
    };
    for folder in search_path {
        paths.push(folder.clone());
        if (folder.ends_with("bin") || folder.ends_with("shims"))
            && let Some(installation) = folder.parent().filter(|parent| !is_personal(parent))
        {
            let beside = BESIDE_PROGRAMS.split(' ').map(|name| installation.join(name));
            paths.extend(beside.filter(|path| !path.is_symlink()));
        }
    }
    paths
}
