//! What a model reads of skills.

use serde_json::{Value, json};

use super::wording::{self, fill};
use crate::domain::{Catalog, Skill, limits};

const RESOURCES_NAMED: usize = 50;

pub fn listed(catalog: &Catalog) -> impl Iterator<Item = String> {
    let for_models = catalog.skills.values().filter(|it| !it.is_for_people);
    for_models.map(|it| wording::entry(&it.name, &it.description, limits::ROSTER_DESCRIPTION))
}

/// For a system prompt.
pub fn roster(catalog: &Catalog) -> String {
    let mut lines: Vec<_> = listed(catalog).collect();
    let more = lines.split_off(lines.len().min(limits::ROSTER_AGENTS)).len();
    lines.extend((more > 0).then(|| fill!("skills_more.md", count = more)));
    if lines.is_empty() { String::new() } else { fill!("skills.md", skills = lines.join("\n")) }
}

pub fn instructions(skill: &Skill, arguments: &str) -> String {
    let arguments = wording::disarmed(crate::domain::text::head(arguments, limits::STEERING));
    let told = fill!(
        "skill.md",
        name = skill.name,
        body = skill.body.replacen("$ARGUMENTS", &arguments, RESOURCES_NAMED)
    );
    let Some(folder) = skill.folder.as_ref().filter(|_| !skill.resources.is_empty()) else {
        return told;
    };
    let (named, more) = skill.resources.split_at(skill.resources.len().min(RESOURCES_NAMED));
    let files = match more.len() {
        0 => named.join(", "),
        count => fill!("and_more.md", some = named.join(", "), count = count),
    };
    format!("{told}\n{}", fill!("skill_files.md", folder = folder.display(), files = files))
}

/// The arguments of the spawn that runs a skill in its agent.
pub fn spawn(name: &str, agent: &str, task: &str) -> Value {
    let task =
        if task.trim().is_empty() { fill!("skill_task.md", name = name) } else { task.to_owned() };
    json!({"agent": agent, "skill": name, "task": task})
}
