use std::fmt::Write;
use std::io::Read;
use std::path::{Path, PathBuf};

use cap_std::fs::OpenOptions;
use globset::{Glob, GlobMatcher};
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::bounds::Place;
use super::{Reach, Tool, blocking};
use crate::domain::{Access, Subject, ToolKind, ToolResult, limits, text};

const LINE_SHOWN: usize = 300;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileSearch {
    /// A regular expression.
    pattern: String,
    /// A file or folder; the workspace if left out.
    path: Option<String>,
    /// Only files that match this, such as `*.rs`.
    glob: Option<String>,
}

impl Tool for FileSearch {
    const NAME: &str = "file_search";
    const DESCRIPTION: &str = include_str!("descriptions/file_search.md");
    const KIND: ToolKind = ToolKind::ReadOnly;
    const SUBJECT: Subject = Subject::Path(Access::Read);

    async fn run(self, reach: Reach) -> ToolResult {
        blocking(move || {
            let path = self.path.as_deref().unwrap_or(".");
            let place = reach.place(path, Access::Read)?;
            let is_folder = place
                .root
                .metadata(&place.path)
                .map_err(|error| format!("{path}: {error}"))?
                .is_dir();
            let glob = self
                .glob
                .map(|glob| Glob::new(&glob))
                .transpose()
                .map_err(|error| error.to_string())?;
            let pattern = Regex::new(&self.pattern).map_err(|error| error.to_string())?;
            let glob = glob.map(|glob| glob.compile_matcher());
            Ok(ToolResult::ok(
                Search { reach, place, pattern, glob, found: String::new() }.walk(is_folder),
            ))
        })
        .await
    }
}

struct Search {
    reach: Reach,
    place: Place,
    pattern: Regex,
    glob: Option<GlobMatcher>,
    found: String,
}

/// A path from the place where the search began, and whether it is a folder.
type Entry = (PathBuf, bool);

impl Search {
    fn walk(mut self, is_folder: bool) -> String {
        let mut pending = vec![(PathBuf::new(), is_folder)];
        let mut walked = 0;
        while let Some((path, is_folder)) = pending.pop() {
            walked += 1;
            if walked > limits::FILES_WALKED
                || self.found.len() > limits::FILE_OUTPUT
                || *self.reach.stop.borrow()
            {
                return self.found + "[cut: narrow the search]";
            }
            let real = below(&self.place.real, &path);
            match self.reach.root_of(&real, Access::Read) {
                Err(_) => {}
                Ok(_) if is_folder => pending.extend(self.entries(&path)),
                Ok(_) if (self.reach.is_guarded)(&real) => {}
                Ok(_) => self.search_file(&path, &real),
            }
        }
        if self.found.is_empty() { "(no match)".to_owned() } else { self.found }
    }

    /// In falling order, for a stack. Links are not followed.
    fn entries(&self, folder: &Path) -> Vec<Entry> {
        let listing = self
            .place
            .root
            .read_dir(below(&self.place.path, folder))
            .into_iter()
            .flatten()
            .flatten();
        let mut entries: Vec<_> = listing
            .take(limits::FILES_WALKED)
            .filter_map(|entry| Some((entry.file_name(), entry.file_type().ok()?)))
            .filter(|(name, kind)| name != ".git" && !kind.is_symlink())
            .map(|(name, kind)| (folder.join(name), kind.is_dir()))
            .collect();
        entries.sort_by(|a, b| b.cmp(a));
        entries
    }

    fn search_file(&mut self, path: &Path, real: &Path) {
        let name = real.file_name().unwrap_or_default();
        if self.glob.as_ref().is_some_and(|glob| !glob.is_match(path) && !glob.is_match(name)) {
            return;
        }
        let mut bytes = Vec::new();
        let file = self.place.open(&below(&self.place.path, path), OpenOptions::new().read(true));
        if file
            .and_then(|file| file.take(limits::WHOLE_FILE as u64).read_to_end(&mut bytes))
            .is_err()
            || bytes.contains(&0)
        {
            return;
        }
        let shown = self.reach.shown(real);
        let content = String::from_utf8_lossy(&bytes);
        for (number, line) in
            (1..).zip(content.lines()).filter(|(_, line)| self.pattern.is_match(line))
        {
            // Before the cut, which could leave the start of a secret.
            let line = self.reach.secrets.redact(line.to_owned());
            let _ = writeln!(self.found, "{shown}:{number}: {}", text::head(&line, LINE_SHOWN));
            if self.found.len() > limits::FILE_OUTPUT {
                let _ = writeln!(self.found, "[cut: there may be more in {shown}]");
                return;
            }
        }
        if bytes.len() == limits::WHOLE_FILE {
            let _ = writeln!(
                self.found,
                "[cut: only the first {} bytes of {shown} were searched]",
                bytes.len()
            );
        }
    }
}

/// Like `join`, which would put a slash behind a file's name when `path` is empty.
fn below(base: &Path, path: &Path) -> PathBuf {
    base.iter().chain(path).collect()
}
