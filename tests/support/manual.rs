//! The fenced examples of the README and the docs.

use std::fs;
use std::path::{Path, PathBuf};

pub struct Example {
    /// Such as `docs/audit.md`.
    pub page: String,
    pub text: String,
}

fn pages(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| pages(entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|it| it == "md").then_some(path)),
    }
}

/// Each page's name and text, in the order of their names.
pub fn manual() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let places = ["README.md", "CONTRIBUTING.md", "docs", "migrations/README.md"];
    let mut all = Vec::from_iter(places.into_iter().flat_map(|it| pages(root.join(it))));
    all.sort();
    let name = |page: &Path| page.strip_prefix(root).unwrap().display().to_string();
    all.iter().map(|page| (name(page), fs::read_to_string(page).unwrap())).collect()
}

pub fn examples(language: &str) -> Vec<Example> {
    let mut all = Vec::new();
    for (page, text) in manual() {
        for block in text.split(&format!("\n```{language}\n")).skip(1) {
            let text = block.split_once("```").unwrap().0.to_owned();
            all.push(Example { page: page.clone(), text });
        }
    }
    assert!(!all.is_empty(), "the manual has no example in {language}");
    all
}

#[derive(Clone, Copy, PartialEq)]
pub enum TomlFile {
    Config,
    Policy,
    Cases,
    Script,
}

impl Example {
    pub fn toml_file(&self) -> TomlFile {
        let has = |parts: &[&str]| parts.iter().any(|part| self.text.contains(part));
        match () {
            () if has(&["[[turn]]"]) => TomlFile::Script,
            () if has(&["[[case]]"]) => TomlFile::Cases,
            () if has(&["[[rule]]", "= \"ask\"", "lend = "]) => TomlFile::Policy,
            () => TomlFile::Config,
        }
    }
}
