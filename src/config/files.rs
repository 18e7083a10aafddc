//! The real disk, as policies and tools ask about it.

use std::fs;
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use super::Secrets;
use super::links::{LONGEST_PATH, real_path_from};
use crate::domain::limits;
use crate::policy::Files;

/// With no secrets, it can tell only where paths lead.
pub struct RealFiles<'a>(pub Option<&'a Secrets>);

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
