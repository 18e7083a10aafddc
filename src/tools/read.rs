use std::io::{self, BufRead, BufReader, Read};

use schemars::JsonSchema;
use serde::Deserialize;

use super::bounds::Place;
use super::{Reach, Tool, blocking};
use crate::domain::{Access, Subject, ToolKind, ToolResult, limits, text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileRead {
    /// Relative to the workspace, or absolute.
    path: String,
    /// The first line to read, from 1.
    offset: Option<usize>,
}

impl Tool for FileRead {
    const NAME: &str = "file_read";
    const DESCRIPTION: &str = include_str!("descriptions/file_read.md");
    const KIND: ToolKind = ToolKind::ReadOnly;
    const SUBJECT: Subject = Subject::Path(Access::Read);

    async fn run(self, reach: Reach) -> ToolResult {
        blocking(move || {
            let place = reach.place(&self.path, Access::Read)?;
            let text = read_from(&place, self.offset.unwrap_or(1).max(1));
            text.map(ToolResult::ok).map_err(|error| format!("{}: {error}", self.path))
        })
        .await
    }
}

fn read_from(place: &Place, first_line: usize) -> io::Result<String> {
    let mut file = BufReader::new(place.open_to_read()?);
    for line in 1..first_line {
        if file.skip_until(b'\n')? == 0 {
            return Err(io::Error::other(format!("it has only {} lines", line - 1)));
        }
    }
    let mut bytes = Vec::new();
    file.take(limits::FILE_OUTPUT as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.contains(&0) {
        return Err(io::Error::other("not a text file"));
    }
    let content = String::from_utf8_lossy(&bytes);
    if bytes.len() <= limits::FILE_OUTPUT {
        return Ok(content.into_owned());
    }
    let head = text::head(&content, limits::FILE_OUTPUT);
    let whole_lines = head.rsplit_once('\n').map_or(head, |(lines, _)| lines);
    let next = first_line + whole_lines.split('\n').count();
    Ok(format!("{whole_lines}\n[cut: read on with offset {next}]"))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileList {
    /// The folder; the workspace if left out.
    path: Option<String>,
}

impl Tool for FileList {
    const NAME: &str = "file_list";
    const DESCRIPTION: &str = include_str!("descriptions/file_list.md");
    const KIND: ToolKind = ToolKind::ReadOnly;
    const SUBJECT: Subject = Subject::Path(Access::Read);

    async fn run(self, reach: Reach) -> ToolResult {
        blocking(move || {
            let path = self.path.as_deref().unwrap_or(".");
            list(&reach.place(path, Access::Read)?)
                .map(ToolResult::ok)
                .map_err(|error| format!("{path}: {error}"))
        })
        .await
    }
}

fn list(place: &Place) -> io::Result<String> {
    let mut lines = Vec::new();
    for entry in place.root.read_dir(&place.path)?.take(limits::FILES_WALKED) {
        let entry = entry?;
        let name = text::one_line(&entry.file_name().to_string_lossy());
        lines.push(match entry.metadata() {
            Ok(about) if about.is_dir() => format!("{name}/"),
            Ok(about) if about.is_symlink() => format!("{name} (link)"),
            Ok(about) => format!("{name} ({} bytes)", about.len()),
            Err(_) => name,
        });
    }
    lines.sort();
    Ok(match lines.is_empty() {
        true => "(empty)".to_owned(),
        false => text::bounded(&lines.join("\n"), limits::FILE_OUTPUT).into_owned(),
    })
}
