//! The real disk, as policies and tools ask about it.

use std::fs;
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use super::links::{LONGEST_PATH, real_path, real_path_from};
use super::{Home, Secrets};
use crate::domain::{Audience, limits};
use crate::policy::{Files, Layout};

/// With no secrets, it can tell only where paths lead.
pub struct RealFiles<'a>(pub Option<&'a Secrets>);

impl Home {
    /// What no tool may read.
    pub fn closed(&self, secret_files: &[PathBuf]) -> Vec<PathBuf> {
        let own = [
            self.config(),
            self.token_file(),
            self.audit_key(),
            self.store(),
            self.scratch(),
            self.mcp(),
            self.address_file(),
            self.chat_history(),
        ];
        own.iter().chain(secret_files).cloned().collect()
    }

    /// What tells models and the gate what to do, and so no tool may write.
    pub fn instructions(&self) -> Vec<PathBuf> {
        let policy_files = Audience::ALL.iter().map(|audience| self.policy(*audience));
        let others = [
            self.policies(),
            self.agents(),
            self.skills(),
            self.conventions(),
            self.tool_notes(),
            self.persona(),
        ];
        others.into_iter().chain(policy_files).collect()
    }

    pub fn layout(&self, secret_files: &[PathBuf], agent_folders: Vec<PathBuf>) -> Layout {
        let real = |paths: Vec<PathBuf>| paths.iter().map(|path| real_path(path)).collect();
        Layout {
            home: real_path(self.root()),
            user_home: real_path(&std::env::home_dir().unwrap_or_else(|| "/nonexistent".into())),
            sessions: real_path(&self.sessions()),
            skills: Some(real_path(&self.skills())),
            closed: real(self.closed(secret_files)),
            read_only: real([self.instructions(), agent_folders].concat()),
        }
    }
}

impl Files for RealFiles<'_> {
    fn real_from(&self, folder: &Path, path: &Path) -> PathBuf {
        real_path_from(folder, path)
    }

    fn folder_of(&self, real: &Path) -> PathBuf {
        real.parent().filter(|_| !real.is_dir()).unwrap_or(real).to_owned()
    }

    fn repository(&self, folder: &Path) -> Option<PathBuf> {
        let mut folders = folder.ancestors().filter(|it| it.as_os_str().len() < LONGEST_PATH);
        folders.find(|it| it.join(".git").symlink_metadata().is_ok()).map(Path::to_owned)
    }

    fn text(&self, real: &Path) -> Result<String, String> {
        // A named pipe would block, and a link that was put there just now leads anywhere.
        let flags = (OFlags::NONBLOCK | OFlags::NOFOLLOW).bits().cast_signed();
        let file = match fs::OpenOptions::new().read(true).custom_flags(flags).open(real) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(String::new()),
            opened => opened.map_err(|error| error.to_string())?,
        };
        let about = file.metadata().map_err(|error| error.to_string())?;
        let mut text = String::new();
        let is_text = about.is_file()
            && about.len() <= limits::WHOLE_FILE as u64
            && file.take(limits::WHOLE_FILE as u64).read_to_string(&mut text).is_ok();
        let state =
            || format!("{:?}", (about.ino(), about.len(), about.ctime(), about.ctime_nsec()));
        is_text.then_some(text).ok_or_else(state)
    }

    fn without_secrets(&self, text: String) -> String {
        match self.0 {
            Some(secrets) => secrets.redact(text),
            None => text,
        }
    }
}
