use std::io::{self, Read, Write};

use cap_std::fs::OpenOptions;
use schemars::JsonSchema;
use serde::Deserialize;
use uuid::Uuid;

use super::bounds::Place;
use super::{Reach, Tool, blocking};
use crate::domain::{Access, Rewrite, Subject, ToolKind, ToolResult, limits};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileWrite {
    /// Relative to the workspace, or absolute.
    path: String,
    /// The text.
    content: String,
    /// Add to the end of the file.
    append: Option<bool>,
}

impl Tool for FileWrite {
    const NAME: &str = "file_write";
    const DESCRIPTION: &str = include_str!("descriptions/file_write.md");
    const KIND: ToolKind = ToolKind::SideEffects;
    const SUBJECT: Subject = Subject::Path(Access::Write);

    fn rewrite(self, _: &str) -> Option<Rewrite> {
        let kind = if self.append == Some(true) { Rewrite::Append } else { Rewrite::Replace };
        Some(kind(self.content))
    }

    async fn run(self, reach: Reach) -> ToolResult {
        blocking(move || change(&reach, &self.path, |place| self.write(place))).await
    }
}

impl FileWrite {
    fn write(&self, place: &Place) -> io::Result<String> {
        place.path.parent().map_or(Ok(()), |folder| place.root.create_dir_all(folder))?;
        if self.append == Some(true) {
            let mut file = place.open(&place.path, OpenOptions::new().create(true).append(true))?;
            let is_new = file.metadata()?.len() == 0;
            file.write_all(self.content.as_bytes())?;
            file.sync_data()?;
            if is_new {
                sync_folders(place)?;
            }
        } else {
            replace(place, &self.content)?;
        }
        Ok(format!("wrote {} bytes", self.content.len()))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileEdit {
    /// Relative to the workspace, or absolute.
    path: String,
    /// The exact text to replace. It must occur once, unless `replace_all` is set.
    old_string: String,
    /// What to put in its place.
    new_string: String,
    /// Replace every occurrence.
    replace_all: Option<bool>,
}

impl Tool for FileEdit {
    const NAME: &str = "file_edit";
    const DESCRIPTION: &str = include_str!("descriptions/file_edit.md");
    const KIND: ToolKind = ToolKind::SideEffects;
    const SUBJECT: Subject = Subject::Path(Access::Write);

    fn rewrite(self, text: &str) -> Option<Rewrite> {
        self.apply(text).ok().map(|(edited, _)| Rewrite::Replace(edited))
    }

    async fn run(self, reach: Reach) -> ToolResult {
        blocking(move || change(&reach, &self.path, |place| self.edit(place))).await
    }
}

impl FileEdit {
    fn edit(&self, place: &Place) -> io::Result<String> {
        let file = place.open_to_read()?;
        if file.metadata()?.len() > limits::WHOLE_FILE as u64 {
            return Err(too_large());
        }
        let mut text = String::new();
        file.take(limits::WHOLE_FILE as u64 + 1).read_to_string(&mut text)?;
        let (edited, count) = self.apply(&text)?;
        replace(place, &edited).map(|()| format!("replaced {count}"))
    }

    /// The new text, and how many places changed.
    fn apply(&self, text: &str) -> io::Result<(String, usize)> {
        // A model writes `\n` whatever the file has.
        let crlf = text.contains("\r\n") && !self.old_string.contains('\r');
        let as_in_file = |piece: &str| {
            if crlf { piece.replace("\r\n", "\n").replace('\n', "\r\n") } else { piece.to_owned() }
        };
        let (old, new) = (as_in_file(&self.old_string), as_in_file(&self.new_string));
        match text.matches(&old).count() {
            _ if old.is_empty() => Err(io::Error::other("`old_string` is empty")),
            0 => Err(io::Error::other("`old_string` does not occur in it")),
            count @ 2.. if self.replace_all != Some(true) => Err(io::Error::other(format!(
                "`old_string` occurs {count} times; give more of it or set `replace_all`"
            ))),
            count
                if text.len() + count * new.len().saturating_sub(old.len())
                    > limits::WHOLE_FILE =>
            {
                Err(too_large())
            }
            count => Ok((text.replace(&old, &new), count)),
        }
    }
}

fn too_large() -> io::Error {
    io::Error::other(format!("only files up to {} bytes can be edited", limits::WHOLE_FILE))
}

fn change(
    reach: &Reach,
    path: &str,
    write: impl FnOnce(&Place) -> io::Result<String>,
) -> Result<ToolResult, String> {
    let place = reach.place(path, Access::Write)?;
    let done = write(&place).map_err(|error| format!("{path}: {error}"))?;
    let shown = reach.shown(&place.real);
    Ok(ToolResult {
        changed_file: Some(shown.clone()),
        ..ToolResult::ok(format!("{shown}: {done}"))
    })
}

/// Through a second file, so that a kill or a full disk leaves the old content and not half of the new.
fn replace(place: &Place, content: &str) -> io::Result<()> {
    let old = place.root.metadata(&place.path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return Err(io::Error::other("not a regular file"));
    }
    let draft = place.path.with_file_name(format!(".layby-{}", Uuid::now_v7().simple()));
    let mut file = place.open(&draft, OpenOptions::new().write(true).create_new(true))?;
    old.map_or(Ok(()), |old| file.set_permissions(old.permissions()))
        .and_then(|()| file.write_all(content.as_bytes()))
        .and_then(|()| file.sync_data())
        .and_then(|()| place.root.rename(&draft, &place.root, &place.path))
        .and_then(|()| sync_folders(place))
        .inspect_err(|_| drop(place.root.remove_file(&draft)))
}

/// The stored result will say that the file is written, so that must hold after a power loss too.
fn sync_folders(place: &Place) -> io::Result<()> {
    let mut folders =
        place.path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
    folders.try_for_each(|folder| place.root.open(folder)?.sync_all())
}
