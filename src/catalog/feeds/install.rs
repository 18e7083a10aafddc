//! Putting a feed's files in place. A reader sees the old or the new, and never a part.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Cursor, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::fs::{CWD, RenameFlags, renameat_with};
use zip::ZipArchive;

use crate::domain::{limits, text};

/// Its name begins with a dot, so nothing reads it.
const DRAFT: &str = ".draft";
const DEEPEST: usize = 16;

pub struct Entry {
    /// Within its folder.
    pub path: String,
    pub bytes: Vec<u8>,
    pub is_program: bool,
}

impl Entry {
    pub fn new(path: &str, bytes: Vec<u8>, mode: Option<u32>) -> Result<Self, String> {
        let is_plain = |part: &str| {
            !["", ".", ".."].contains(&part)
                && !part.contains(|it: char| it == '\\' || it.is_control())
        };
        let path = path.strip_prefix("./").unwrap_or(path);
        match path.split('/').all(is_plain) && path.split('/').count() <= DEEPEST {
            true => Ok(Self {
                path: path.to_owned(),
                bytes,
                is_program: mode.is_some_and(|it| it & 0o100 != 0),
            }),
            false => Err(format!(
                "`{}` is no plain path within its folder",
                text::excerpt(path, limits::JOB_ABOUT)
            )),
        }
    }
}

/// It goes by the bytes that come out, and not by the sizes that the archive states.
pub fn unpack(archive: &[u8]) -> Result<Vec<Entry>, String> {
    let fault = |error: &dyn std::fmt::Display| format!("its archive cannot be read: {error}");
    let mut archive = ZipArchive::new(Cursor::new(archive)).map_err(|it| fault(&it))?;
    if archive.len() > limits::SKILL_FILES {
        return Err(format!("its archive has more than {} files", limits::SKILL_FILES));
    }
    let (mut entries, mut room) = (Vec::new(), limits::SKILL_BYTES);
    for index in 0..archive.len() {
        let (mut file, mut bytes) = (archive.by_index(index).map_err(|it| fault(&it))?, Vec::new());
        if file.is_symlink() {
            return Err("its archive holds a link".into());
        } else if !file.is_dir() {
            (&mut file).take(room as u64 + 1).read_to_end(&mut bytes).map_err(|it| fault(&it))?;
            room = room.checked_sub(bytes.len()).ok_or_else(|| {
                format!("its archive holds more than {} bytes", limits::SKILL_BYTES)
            })?;
            entries.push(Entry::new(
                &String::from_utf8_lossy(file.name_raw()),
                bytes,
                file.unix_mode(),
            )?);
        }
    }
    Ok(entries)
}

fn write_new(path: &Path, bytes: &[u8], is_program: bool) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let mut file = OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(if is_program { 0o755 } else { 0o644 })
        .open(path)?;
    file.write_all(bytes)?;
    file.sync_data()
}

pub fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(about) if about.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

/// In one step too.
pub fn withdraw(path: &Path) -> io::Result<()> {
    let draft = path.with_file_name(DRAFT);
    remove(&draft).and_then(|()| fs::rename(path, &draft)).and_then(|()| remove(&draft))
}

pub fn put_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = path.with_file_name(DRAFT);
    remove(&draft)?;
    write_new(&draft, bytes, false)?;
    fs::rename(draft, path)
}

/// `check` sees the folder before anyone else does.
pub fn put_folder(
    path: &Path,
    entries: &[Entry],
    check: impl FnOnce(&Path) -> Result<(), String>,
) -> io::Result<()> {
    let draft = path.with_file_name(DRAFT);
    let put = || {
        entries
            .iter()
            .try_for_each(|it| write_new(&draft.join(&it.path), &it.bytes, it.is_program))?;
        check(&draft).map_err(io::Error::other)?;
        File::open(&draft)?.sync_all()?;
        let flags = if path.symlink_metadata().is_ok() {
            RenameFlags::EXCHANGE
        } else {
            RenameFlags::empty()
        };
        Ok(renameat_with(CWD, &draft, CWD, path, flags)?)
    };
    remove(&draft)?;
    let done: io::Result<()> = put();
    done.and(remove(&draft))
}
