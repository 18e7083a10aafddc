//! Earlier messages, kept in the home as one JSON string a line. Like the bookmark, it is a
//! convenience: a file that cannot be read or written stops nothing.

use std::fs::{File, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;

use crate::config::Home;
use crate::domain::to_json;

const KEPT: usize = 1_000;
const LONGEST: usize = 16 * 1024;

pub struct History {
    home: Home,
    /// Oldest first.
    pub entries: Vec<String>,
}

impl History {
    pub fn load(home: &Home) -> Self {
        let entries = open(home).and_then(|mut file| read(&mut file)).unwrap_or_default();
        Self { home: home.clone(), entries }
    }

    pub fn add(&mut self, line: &str) {
        if line.len() <= LONGEST && self.entries.last().is_none_or(|last| last != line) {
            self.entries.push(line.to_owned());
            let _ = self.store(line);
        }
    }

    /// The file is read anew, since another chat may have added to it.
    fn store(&self, line: &str) -> io::Result<()> {
        let mut file = open(&self.home)?;
        let mut entries = read(&mut file)?;
        entries.push(line.to_owned());
        let kept = entries.iter().skip(entries.len().saturating_sub(KEPT));
        let bytes: Vec<_> = kept.flat_map(|it| to_json(it).into_iter().chain(*b"\n")).collect();
        file.rewind()?;
        file.write_all(&bytes)?;
        file.set_len(bytes.len() as u64)
    }
}

fn open(home: &Home) -> io::Result<File> {
    let file = home.open_own(&home.chat_history())?;
    file.set_permissions(Permissions::from_mode(0o600))?;
    file.try_lock()?;
    Ok(file)
}

fn read(file: &mut File) -> io::Result<Vec<String>> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let lines = bytes.split(|byte| *byte == b'\n');
    Ok(lines.filter_map(|line| serde_json::from_slice(line).ok()).collect())
}
