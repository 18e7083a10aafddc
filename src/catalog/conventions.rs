//! The Markdown that runs are given beside their definitions.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Findings, confined};
use crate::config::{Home, Stamp, read_text, real_path};
use crate::domain::{limits, text};

const CHAINED: &str = "AGENTS.md";
const OF_CURSOR: &str = ".cursorrules";
/// The first that a project has is its convention file.
const OF_PROJECT: [&str; 4] = [".hermes.md", CHAINED, "CLAUDE.md", OF_CURSOR];

/// Files that are read again when one of them changes.
#[derive(Default)]
pub struct Documents {
    stamps: Vec<(PathBuf, Stamp)>,
    findings: Arc<Findings>,
}

impl Documents {
    pub fn of_home(&mut self, home: &Home) -> Arc<Findings> {
        let files = [home.conventions(), home.tool_notes(), home.persona()];
        self.look(&files, |findings| {
            let [conventions, tool_notes, persona] = files.each_ref().map(|file| {
                findings.links.extend(file.is_symlink().then(|| real_path(file)));
                findings.text_of(file, || {
                    read_text(file, limits::MARKDOWN_FILE).map_err(|it| it.into_problem())
                })
            });
            findings.conventions.extend(conventions.into_iter().chain(tool_notes));
            findings.persona = persona;
        })
    }

    pub fn of_project(&mut self, project: &Path, home: &Home) -> Arc<Findings> {
        let kinds = OF_PROJECT.map(|name| match name {
            CHAINED => chain(project, home).iter().map(|folder| folder.join(name)).collect(),
            _ => vec![project.join(name)],
        });
        self.look(&kinds.concat(), |findings| {
            let mut texts = kinds.iter().map(|files| {
                let texts = files.iter().filter_map(|it| findings.text_of(it, || of_project(it)));
                texts.collect::<Vec<_>>()
            });
            findings.conventions = texts.find(|texts| !texts.is_empty()).unwrap_or_default();
        })
    }

    fn look(&mut self, files: &[PathBuf], read: impl FnOnce(&mut Findings)) -> Arc<Findings> {
        let stamps: Vec<_> = files.iter().map(|file| (file.clone(), Stamp::of(file))).collect();
        if stamps != self.stamps {
            let mut findings = Findings::default();
            read(&mut findings);
            (self.stamps, self.findings) = (stamps, Arc::new(findings));
        }
        self.findings.clone()
    }
}

impl Findings {
    fn text_of(
        &mut self,
        file: &Path,
        read: impl FnOnce() -> Result<String, String>,
    ) -> Option<String> {
        file.symlink_metadata().ok()?;
        let text = read().map_err(|reason| self.skip(file, reason)).ok()?;
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }
}

/// From the top of the project's repository down to it. A repository that holds the service's home
/// is not the project's.
fn chain<'a>(project: &'a Path, home: &Home) -> Vec<&'a Path> {
    let above = || project.ancestors().take_while(|folder| !home.root().starts_with(folder));
    let top = above().position(|folder| folder.join(".git").symlink_metadata().is_ok());
    let mut folders: Vec<_> = project.ancestors().take(top.unwrap_or(0) + 1).collect();
    folders.reverse();
    folders
}

fn of_project(file: &Path) -> Result<String, String> {
    let (folder, real) = (real_path(file.parent().unwrap_or(file)), real_path(file));
    // A policy may keep a file such as `.env` from the run that made the link.
    let is_prose = real.extension().is_some_and(|it| it.eq_ignore_ascii_case("md"));
    if real.starts_with(&folder) && !is_prose && !real.ends_with(OF_CURSOR) {
        return Err("it is a link to a file that is not Markdown".into());
    }
    Ok(text::bounded(&confined::read(&folder, &real)?, limits::CONVENTION_FILE).into_owned())
}
