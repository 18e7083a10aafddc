//! One tree of agent files. After a change, only the files that changed are parsed again.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::definition::{self, Rejected};
use super::watch::Watch;
use super::{Findings, confined};
use crate::config::{Stamp, read_text, real_path};
use crate::domain::{Agent, Level, Skipped, limits};

const LINK: &str = "it is a link, and a project's agent folders follow none, since tools could write where it leads; name its folder under `[subagents] folders`";

type Parsed = Result<Arc<Agent>, Skipped>;

pub struct Folder {
    root: PathBuf,
    level: Level,
    watch: Watch,
    files: BTreeMap<PathBuf, (Stamp, Parsed)>,
    findings: Arc<Findings>,
}

#[derive(Default)]
struct Walk {
    files: Vec<PathBuf>,
    findings: Findings,
    visited: BTreeSet<(u64, u64)>,
    entries: usize,
}

impl Folder {
    pub fn new(root: PathBuf, level: Level) -> Self {
        let (watch, files, findings) = Default::default();
        Self { root, level, watch, files, findings }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// With no look at the disk.
    pub fn as_last_read(&self) -> Arc<Findings> {
        self.findings.clone()
    }

    pub fn look(&mut self) -> Arc<Findings> {
        if self.watch.take_change() {
            let findings = self.read();
            if findings != *self.findings {
                self.findings = Arc::new(findings);
            }
        }
        self.as_last_read()
    }

    fn read(&mut self) -> Findings {
        let (root, mut walk) = (self.root.clone(), Walk::default());
        // Events do not tell that a folder above it was moved, or a link changed.
        self.watch.path(&root);
        let is_linked = |it: &Path| it.is_symlink();
        match self.level {
            Level::Project if !root.exists() => {}
            Level::Project if root.ancestors().take(2).any(is_linked) => {
                walk.findings.skip(&root, LINK);
            }
            _ => self.enter(&root, 0, &mut walk),
        }
        let Walk { files, mut findings, .. } = walk;
        let mut earlier = std::mem::take(&mut self.files);
        for path in files {
            let stamp = Stamp::of(&path);
            let kept = earlier.remove(&path).filter(|(known, _)| *known == stamp);
            let parsed = kept.map_or_else(|| self.parse(&path), |(_, parsed)| parsed);
            match &parsed {
                Ok(agent) => findings.agents.push(agent.clone()),
                Err(skipped) => {
                    if self.level == Level::Managed {
                        findings.reserved.insert(Agent::key(&skipped.name), skipped.file.clone());
                    }
                    findings.skipped.push(skipped.clone());
                }
            }
            self.files.insert(path, (stamp, parsed));
        }
        findings
    }

    fn enter(&mut self, folder: &Path, depth: usize, walk: &mut Walk) {
        if depth > limits::AGENT_FOLDER_DEPTH {
            let reason = format!("it lies more than {} folders deep", limits::AGENT_FOLDER_DEPTH);
            return walk.findings.skip(folder, reason);
        }
        if folder.metadata().is_ok_and(|it| !walk.visited.insert((it.dev(), it.ino()))) {
            return;
        }
        let has_events = self.watch.folder(folder);
        let room = limits::AGENT_FILES.saturating_sub(walk.entries);
        let mut entries: Vec<_> = match fs::read_dir(folder) {
            Ok(entries) => entries.flatten().take(room + 1).collect(),
            Err(error) if error.kind() == ErrorKind::NotFound && self.level != Level::Extra => {
                return;
            }
            Err(error) => return walk.findings.skip(folder, error),
        };
        if entries.len() > room {
            let reason = format!("with it there are more than {} files", limits::AGENT_FILES);
            return walk.findings.skip(folder, reason);
        }
        walk.entries += entries.len();
        entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        for entry in entries {
            let (path, is_link) = (entry.path(), entry.file_type().is_ok_and(|it| it.is_symlink()));
            if is_link && self.level == Level::Project {
                walk.findings.skip(&path, LINK);
                continue;
            }
            if is_link {
                walk.findings.links.push(real_path(&path));
            }
            if is_link || !has_events {
                self.watch.path(&path);
            }
            if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("md")) {
                walk.files.push(path);
            } else if path.is_dir() {
                self.enter(&path, depth + 1, walk);
            }
        }
    }

    fn parse(&self, path: &Path) -> Parsed {
        let (file, name) = (path.display().to_string(), path.file_name().unwrap_or_default());
        let name = name.to_string_lossy();
        let text = match self.root.ancestors().nth(2).filter(|_| self.level == Level::Project) {
            Some(project) => confined::read(project, path),
            None => read_text(path, limits::MARKDOWN_FILE).map_err(|it| it.into_problem()),
        };
        let unread =
            |reason| Rejected { name: definition::stem_and_dialect(&name).0.into(), reason };
        match text.map_err(unread).and_then(|text| definition::from_file(&name, &text)) {
            Ok(agent) => Ok(Arc::new(Agent { level: self.level, file: Some(file), ..agent })),
            Err(Rejected { name, reason }) => Err(Skipped { file, name, reason }),
        }
    }
}
