//! Skills, in the Agent Skills format.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Level, limits};

#[derive(Debug, Clone, PartialEq, Default)]
pub struct Skill {
    pub name: String,
    pub description: String,
    pub body: String,
    pub level: Level,
    /// `None` for a built-in one.
    pub folder: Option<PathBuf>,
    /// The other files in its folder.
    pub resources: Vec<String>,
    /// The agent in which it runs.
    pub subagent: Option<String>,
    /// Only a person can call it up.
    pub is_for_people: bool,
}

impl Skill {
    pub const FILE: &str = "SKILL.md";

    pub fn source(&self) -> String {
        self.folder
            .as_ref()
            .map_or(self.level.to_string(), |it| it.join(Self::FILE).display().to_string())
    }
}

/// As skills, and all things in a feed, must be named.
pub fn check_plain_name(name: &str) -> Result<(), String> {
    let is_word = |word: &str| {
        !word.is_empty() && word.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit())
    };
    match name.len() <= limits::PLAIN_NAME && name.split('-').all(is_word) {
        true => Ok(()),
        false => Err(format!(
            "`{}` is not 1 to {} lower-case letters, digits and single hyphens",
            super::text::excerpt(name, limits::LABEL),
            limits::PLAIN_NAME
        )),
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UseSkill {
    /// Left out: list them all.
    pub name: Option<String>,
    /// What it is to be used for.
    pub task: Option<String>,
}

impl UseSkill {
    pub const NAME: &str = "skills";
}
