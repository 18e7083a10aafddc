//! `[subagents]`.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::models::AgentSection;
use super::{AgentSources, Home};
use crate::domain::{Delegation, Isolation, Span, limits};

const USUAL_CONCURRENT: usize = 8;
const USUAL_MANAGED: &str = "/etc/layby/agents";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SubagentsSection {
    pub model: Option<String>,
    pub enabled: Option<bool>,
    max_depth: Option<usize>,
    max_children: Option<usize>,
    max_per_tree: Option<usize>,
    max_concurrent: Option<usize>,
    batch_size: Option<usize>,
    spawn_while_asking: bool,
    orchestrators: Option<bool>,
    advisory_tools: bool,
    deny_tools: Vec<String>,
    allow_tools: Option<Vec<String>>,
    isolation: Option<Isolation>,
    archive_after: Option<Span>,
    general_purpose: Option<bool>,
    managed_folder: Option<PathBuf>,
    folders: Vec<PathBuf>,
    plugins: Vec<PathBuf>,
}

impl SubagentsSection {
    pub fn delegation(&self) -> Result<Delegation, String> {
        let usual = Delegation::default();
        let max_depth = within("max_depth", self.max_depth, 1..=limits::DEPTH.into())?;
        let max_per_tree = within("max_per_tree", self.max_per_tree, 1..=10_000)?;
        Ok(Delegation {
            enabled: self.enabled.unwrap_or(usual.enabled),
            max_depth: max_depth.map_or(usual.max_depth, |it| it as u8),
            max_children: within("max_children", self.max_children, 1..=20)?
                .unwrap_or(usual.max_children),
            max_per_tree: max_per_tree.map_or(usual.max_per_tree, |it| it as u32),
            batch_size: within("batch_size", self.batch_size, 1..=20)?.unwrap_or(usual.batch_size),
            spawn_while_asking: self.spawn_while_asking,
            orchestrators: self.orchestrators.unwrap_or(usual.orchestrators),
            advisory_tools: self.advisory_tools,
            deny_tools: self.deny_tools.clone(),
            allow_tools: self.allow_tools.clone(),
            isolation: self.isolation.unwrap_or(usual.isolation),
            archive_after: self.archive_after.unwrap_or(usual.archive_after),
            ..usual
        })
    }

    pub fn sources(
        &self,
        tables: &BTreeMap<String, AgentSection>,
        feeds: &[super::feeds::FeedSection],
        home: &Home,
    ) -> Result<AgentSources, String> {
        let absolute = |key: &str, path: &Path| match path.as_os_str().is_empty() {
            true => Err(format!("subagents.{key}: a path is empty")),
            false => home.resolve(path).map_err(|problem| format!("subagents.{key}: {problem}")),
        };
        let folders = self.folders.iter().map(|folder| absolute("folders", folder));
        let plugins = self.plugins.iter().map(|it| Ok(absolute("plugins", it)?.join("agents")));
        let managed = self.managed_folder.as_deref().unwrap_or(Path::new(USUAL_MANAGED));
        Ok(AgentSources {
            managed: absolute("managed_folder", managed)?,
            extra: folders.chain(plugins).collect::<Result<_, _>>()?,
            feeds: super::feeds::feed_names(feeds)?,
            general_purpose: self.general_purpose.unwrap_or(true),
            tables: tables.keys().cloned().collect(),
        })
    }

    pub fn max_concurrent(&self) -> Result<usize, String> {
        Ok(within("max_concurrent", self.max_concurrent, 1..=10_000)?.unwrap_or(USUAL_CONCURRENT))
    }
}

fn within(
    key: &str,
    value: Option<usize>,
    range: RangeInclusive<usize>,
) -> Result<Option<usize>, String> {
    match value.is_none_or(|value| range.contains(&value)) {
        true => Ok(value),
        false => Err(format!("subagents.{key} must be from {} to {}", range.start(), range.end())),
    }
}
