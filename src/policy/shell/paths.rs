//! Paths and globs as text. Nothing here sees the disk, so links are not followed.

use std::path::PathBuf;
use std::rc::Rc;

use crate::domain::limits::SHELL_DIRECTORIES;

/// The directories that a command may run in.
#[derive(Clone, PartialEq)]
pub struct Place {
    pub candidates: Vec<Rc<str>>,
    /// It may also run somewhere else.
    pub lost: bool,
}

impl Place {
    pub const LOST: Self = Self { candidates: Vec::new(), lost: true };

    pub fn at(directory: &str) -> Self {
        Self { candidates: vec![resolve("/", directory).into()], lost: false }
    }

    pub fn directories(&self) -> Vec<PathBuf> {
        self.candidates.iter().filter(|_| !self.lost).map(|it| PathBuf::from(&**it)).collect()
    }

    pub fn certain(&self) -> Option<&str> {
        match self.candidates.as_slice() {
            [only] if !self.lost => Some(only),
            _ => None,
        }
    }

    /// Here or there.
    pub fn join(&mut self, other: Self) {
        self.lost |= other.lost;
        for candidate in other.candidates {
            if self.candidates.contains(&candidate) {
                continue;
            }
            if self.candidates.len() < SHELL_DIRECTORIES {
                self.candidates.push(candidate);
            } else {
                self.lost = true;
            }
        }
    }

    pub fn enter(&self, directory: &str) -> Self {
        let mut place = Self { candidates: Vec::new(), lost: !self.locates(directory) };
        place.join(Self {
            candidates: self.resolve(directory).map(Rc::from).collect(),
            lost: false,
        });
        place
    }

    /// Whether `resolve` gives all that the path may mean.
    pub fn locates(&self, path: &str) -> bool {
        !self.lost || path.starts_with('/')
    }

    pub fn resolve(&self, path: &str) -> impl Iterator<Item = String> {
        let root = path.starts_with('/').then_some("/");
        let candidates = self.candidates.iter().filter(move |_| root.is_none());
        root.into_iter().chain(candidates.map(|it| &**it)).map(move |from| resolve(from, path))
    }
}

/// `directory` must be absolute and normal, as the result is.
pub fn resolve(directory: &str, path: &str) -> String {
    let mut resolved = String::with_capacity(directory.len() + path.len() + 1);
    resolved.push_str(directory.trim_end_matches('/'));
    for name in names(path) {
        match name {
            "." => {}
            ".." => resolved.truncate(resolved.rfind('/').unwrap_or(0)),
            _ => resolved.extend(["/", name]),
        }
    }
    if resolved.is_empty() {
        resolved.push('/');
    }
    resolved
}

pub fn names(path: &str) -> impl Iterator<Item = &str> + Clone {
    path.split('/').filter(|name| !name.is_empty())
}

pub fn without_folder(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// Whether a glob may match one file's name. It errs towards yes: from the first bracket to the
/// last, the glob is taken to match anything.
pub fn may_match(glob: &str, name: &str) -> bool {
    if name.starts_with('.') && !glob.starts_with('.') {
        return false;
    }
    let brackets = glob
        .split_once('[')
        .and_then(|(start, rest)| rest.rsplit_once(']').map(|(inside, end)| (start, inside, end)));
    let Some((start, inside, end)) = brackets else {
        return wildcards_match(glob.as_bytes(), name.as_bytes());
    };
    if inside.contains(['[', ']']) || !name.is_ascii() {
        return wildcards_match(format!("{start}*{end}").as_bytes(), name.as_bytes());
    }
    // A single plain set, as in `[0-9]*`, rules out the names that hold none of its members.
    let set = inside.as_bytes();
    let in_range = |byte: u8| {
        let within =
            |range: &[u8]| matches!(range, [from, b'-', to] if (*from..=*to).contains(&byte));
        set.windows(3).any(within)
    };
    let member = |byte: u8| set.contains(&byte) && byte != b'-' || in_range(byte);
    let plain = !inside.starts_with(['!', '^', '-']) && !inside.ends_with('-');
    (!plain || name.bytes().any(member))
        && wildcards_match(format!("{start}?{end}").as_bytes(), name.as_bytes())
}

/// Only the latest `*` is ever retried, so the cost is at most the product of the lengths.
fn wildcards_match(mut glob: &[u8], mut name: &[u8]) -> bool {
    let mut retry: Option<(&[u8], &[u8])> = None;
    loop {
        match (glob, name, retry) {
            ([b'*', more @ ..], _, _) => (glob, retry) = (more, Some((more, name))),
            ([], [], _) => return true,
            ([wanted, more @ ..], [found, rest @ ..], _) if wanted == found || *wanted == b'?' => {
                (glob, name) = (more, rest);
            }
            (_, _, Some((after_star, [_, rest @ ..]))) => {
                (glob, name, retry) = (after_star, rest, Some((after_star, rest)));
            }
            _ => return false,
        }
    }
}
