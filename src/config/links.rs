//! Where a path really leads.

use std::fs;
use std::path::{Component, Path, PathBuf};

/// As in the kernel, which refuses a path with more.
const MOST_LINKS: usize = 40;
pub const LONGEST_PATH: usize = 4096;

/// Follows every link in an absolute path, also one that leads to nothing yet.
pub fn real_path(path: &Path) -> PathBuf {
    real_path_from(Path::new(""), path)
}

/// The same for a path that starts at a folder which is known to be real.
pub fn real_path_from(folder: &Path, path: &Path) -> PathBuf {
    let mut real = folder.to_owned();
    follow(&mut real, path, &mut Vec::new());
    real
}

/// Each link on the way, and last where the path leads.
pub fn trail(path: &Path) -> Vec<PathBuf> {
    let (mut links, mut real) = (Vec::new(), PathBuf::new());
    follow(&mut real, path, &mut links);
    links.push(real);
    links
}

fn follow(real: &mut PathBuf, path: &Path, links: &mut Vec<PathBuf>) {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(real.pop()),
            Component::RootDir | Component::Prefix(_) => real.push(component),
            Component::Normal(name) => {
                real.push(name);
                let may_follow = links.len() < MOST_LINKS && real.as_os_str().len() < LONGEST_PATH;
                if let Some(Ok(target)) = may_follow.then(|| fs::read_link(&real)) {
                    links.push(real.clone());
                    real.pop();
                    follow(real, &target, links);
                }
            }
        }
    }
}
