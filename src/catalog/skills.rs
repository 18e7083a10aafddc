//! Folders of skills: `<name>/SKILL.md`, and the files beside it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};

use super::watch::Watch;
use super::{Findings, front_matter, keys, values};
use crate::config::{read_text, real_path};
use crate::domain::{Level, Skill, Skipped, check_plain_name, limits};

pub struct SkillFolder {
    root: PathBuf,
    level: Level,
    watch: Watch,
    findings: Arc<Findings>,
}

impl SkillFolder {
    pub fn new(root: PathBuf, level: Level) -> Self {
        Self { root, level, watch: Watch::default(), findings: Arc::default() }
    }

    pub fn look(&mut self) -> Arc<Findings> {
        if self.watch.take_change() {
            let findings = self.read();
            if findings != *self.findings {
                self.findings = Arc::new(findings);
            }
        }
        self.findings.clone()
    }

    fn read(&mut self) -> Findings {
        let mut findings = Findings::default();
        self.watch.path(&self.root);
        self.watch.folder(&self.root);
        for (count, folder) in
            visible_entries(&self.root).into_iter().filter(|it| it.is_dir()).enumerate()
        {
            let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let skip = |reason| Skipped {
                file: folder.join(Skill::FILE).display().to_string(),
                name: name.clone(),
                reason,
            };
            if count == limits::SKILLS {
                findings
                    .skipped_skills
                    .push(skip(format!("with it there are more than {} skills", limits::SKILLS)));
                break;
            }
            findings.links.extend(folder.is_symlink().then(|| real_path(&folder)));
            let watch = &mut self.watch;
            match read(&folder, &mut |path| {
                if !path.is_dir() || !watch.folder(path) {
                    watch.path(path)
                }
            }) {
                Ok(skill) => findings.skills.push(Arc::new(Skill { level: self.level, ..skill })),
                Err(reason) => findings.skipped_skills.push(skip(reason)),
            }
        }
        findings
    }
}

/// In the order of their names.
pub fn visible_entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().take(limits::AGENT_FILES);
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<_> = visible.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Its `SKILL.md`, in whatever letter case.
pub fn file_in(folder: &Path) -> Option<PathBuf> {
    let is_it =
        |path: &PathBuf| path.file_name().is_some_and(|it| it.eq_ignore_ascii_case(Skill::FILE));
    visible_entries(folder).into_iter().find(is_it)
}

/// `follow` is told of each folder, and of `SKILL.md`, before that is read.
pub fn read(folder: &Path, follow: &mut dyn FnMut(&Path)) -> Result<Skill, String> {
    follow(folder);
    let file = file_in(folder).ok_or("there is no such file")?;
    follow(&file);
    let text = read_text(&file, limits::MARKDOWN_FILE).map_err(|it| it.into_problem())?;
    let skill = parse(&folder.file_name().unwrap_or_default().to_string_lossy(), &text)?;
    let (mut resources, mut pending, mut walked) = (Vec::new(), visible_entries(folder), 0);
    while let Some(path) = pending.pop() {
        walked += 1;
        if walked > limits::SKILL_FILES {
            return Err(format!("its folder has more than {} files", limits::SKILL_FILES));
        } else if path.is_dir() && !path.is_symlink() {
            follow(&path);
            pending.extend(visible_entries(&path));
        } else if path != file {
            resources.extend(
                path.strip_prefix(folder)
                    .map(|it| crate::domain::text::one_line(&it.to_string_lossy())),
            );
        }
    }
    resources.sort();
    Ok(Skill { folder: Some(real_path(folder)), resources, ..skill })
}

/// With no `name`, it has its folder's.
pub fn parse(folder: &str, text: &str) -> Result<Skill, String> {
    let (fields, body) = front_matter::split(text)?;
    let field = |name: &str| {
        fields
            .iter()
            .find(|(key, _)| keys::plain(key) == name)
            .map(|(_, value)| value)
            .filter(|it| !values::is_blank(it))
    };
    let words = |name: &str, value: Option<&Value>| {
        value.map(values::text).transpose().map_err(|problem| format!("its `{name}` {problem}"))
    };
    let name =
        words("name", field("name"))?.unwrap_or_else(|| folder.to_owned()).trim().to_lowercase();
    check_plain_name(&name).map_err(|problem| format!("its name {problem}"))?;
    // Were it overlooked, the skill would run with its caller's tools and not with its agent's.
    let metadata = field("metadata")
        .map(|it| it.as_object().ok_or("its `metadata` is not a table of keys and values"))
        .transpose()?;
    let nested = metadata
        .into_iter()
        .flatten()
        .find(|(key, _)| keys::plain(key) == "subagent")
        .map(|(_, value)| value);
    let subagent = nested.or(field("metadata.subagent")).or(field("subagent"));
    // Claude Code's way to say the same.
    let (is_forked, usual) =
        (field("context").is_some_and(|it| it == "fork"), json!("general-purpose"));
    let subagent = subagent.or(is_forked.then(|| field("agent").unwrap_or(&usual)));
    let is_for_people = field("disablemodelinvocation").map(values::flag).transpose();
    if body.trim().is_empty() {
        return Err("it has no instructions below the front matter".into());
    }
    Ok(Skill {
        name,
        description: words("description", field("description"))?
            .ok_or("it has no `description`")?,
        body: body.trim().to_owned(),
        subagent: words("metadata.subagent", subagent)?,
        is_for_people: is_for_people
            .map_err(|problem| format!("its `disable-model-invocation` {problem}"))?
            .unwrap_or(false),
        ..Skill::default()
    })
}
