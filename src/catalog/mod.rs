//! Agent definitions and the other Markdown files of a home.

mod definition;
#[cfg(any(test, fuzzing))]
pub mod properties;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use crate::config::{ConfigError, Home, Stamp, read_text, real_path};
use crate::domain::{Catalog, limits, text};

pub const STARTER_AGENTS: &[(&str, &str)] = &[
    ("code-analyst.md", include_str!("starters/code-analyst.md")),
    ("research-assistant.md", include_str!("starters/research-assistant.md")),
    ("summarizer.md", include_str!("starters/summarizer.md")),
];

type Stamps = Vec<(PathBuf, Stamp)>;

pub struct Library {
    home: Home,
    last: Mutex<(Stamps, Arc<Catalog>)>,
    linked: Mutex<Vec<PathBuf>>,
}

impl Library {
    pub fn load(home: &Home) -> Self {
        let library = Self { home: home.clone(), last: Mutex::default(), linked: Mutex::default() };
        library.refresh();
        library
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.last.lock().unwrap_or_else(PoisonError::into_inner).1.clone()
    }

    /// Where the links among the agent files and folders lead. Tools must not write there either.
    pub fn link_targets(&self) -> Vec<PathBuf> {
        self.linked.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Reads the files again if any of them changed, came or went.
    pub fn refresh(&self) {
        let (mut definitions, mut links) =
            (Vec::new(), vec![self.home.agents(), self.home.conventions(), self.home.persona()]);
        find_markdown(
            &self.home.agents(),
            limits::AGENT_FOLDER_DEPTH,
            &mut definitions,
            &mut links,
        );
        let targets = links.iter().filter(|link| link.is_symlink()).map(|link| real_path(link));
        *self.linked.lock().unwrap_or_else(PoisonError::into_inner) = targets.collect();
        definitions.sort();
        let files =
            definitions.iter().cloned().chain([self.home.conventions(), self.home.persona()]);
        let stamps: Vec<_> = files.map(|path| (path.clone(), Stamp::of(&path))).collect();
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if last.0 != stamps {
            *last = (stamps, Arc::new(self.read(&definitions)));
        }
    }

    fn read(&self, definitions: &[PathBuf]) -> Catalog {
        let optional = |path: PathBuf| match path.exists() {
            true => {
                read_text(&path, limits::MARKDOWN_FILE).map_err(report_skipped).unwrap_or_default()
            }
            false => String::new(),
        };
        let mut catalog = Catalog {
            agents: Default::default(),
            skipped: Vec::new(),
            conventions: optional(self.home.conventions()),
            persona: optional(self.home.persona()),
        };
        for path in definitions {
            let _ = add_agent(&mut catalog, path).map_err(report_skipped);
        }
        catalog
    }
}

fn add_agent(catalog: &mut Catalog, path: &Path) -> Result<(), ConfigError> {
    let text = read_text(path, limits::MARKDOWN_FILE)?;
    let (agent, ignored) =
        definition::parse(&text).map_err(|problem| ConfigError::in_file(path, problem))?;
    if catalog.agents.contains_key(&crate::domain::Agent::key(&agent.name)) {
        return Err(ConfigError::in_file(
            path,
            format!("an earlier file already defines `{}`", agent.name),
        ));
    }
    if !ignored.is_empty() {
        tracing::warn!(
            "{}: these keys have no effect: {}",
            path.display(),
            text::one_line(&ignored.join(", "))
        );
    }
    catalog.agents.insert(crate::domain::Agent::key(&agent.name), Arc::new(agent));
    Ok(())
}

fn report_skipped(error: ConfigError) {
    tracing::warn!("skipped {}", text::one_line(&error.to_string()));
}

fn find_markdown(folder: &Path, depth: usize, found: &mut Vec<PathBuf>, links: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
            links.push(path.clone());
        }
        if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("md")) {
            found.push(path);
        } else if depth > 0 && path.is_dir() {
            find_markdown(&path, depth - 1, found, links);
        }
    }
}
