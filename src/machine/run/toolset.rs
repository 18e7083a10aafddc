//! Finding and loading deferred tools.

use super::Transition;
use crate::domain::{LoadTool, SearchTools, ToolInfo, limits, text};
use crate::machine::setup;
use crate::machine::wording::{self, fill};

impl Transition<'_> {
    /// Those that the policy in force still offers.
    fn deferred(&self) -> impl Iterator<Item = &ToolInfo> {
        let (caller, env) = (self.caller(), self.env);
        let names: std::collections::BTreeSet<_> = self.machine.setup.deferred.iter().collect();
        env.site.tools.iter().filter(move |it| {
            names.contains(&it.spec.name) && setup::bar(it, &caller, env).is_none()
        })
    }

    pub(super) fn search_tools(&self, SearchTools { query }: SearchTools) -> String {
        let found = text::best_matches(&query, self.deferred(), |it| {
            format!("{} {}", it.spec.name, it.spec.description)
        });
        wording::matches(found.iter().map(|it| {
            wording::entry(&it.spec.name, &it.spec.description, limits::ROSTER_DESCRIPTION)
        }))
    }

    pub(super) fn load_tool(&mut self, LoadTool { name }: LoadTool) -> Result<String, String> {
        let (name, shown) = (name.trim(), &self.machine.setup.tools);
        let is_shown = shown.iter().any(|it| it.name == name)
            || self.machine.run.course.loaded.iter().any(|it| it == name);
        if !is_shown {
            let found =
                self.deferred().find(|it| it.spec.name == name).map(|it| it.spec.name.clone());
            let found = found.ok_or_else(|| {
                fill!("tool_unloadable.md", tool = text::excerpt(name, limits::LABEL))
            })?;
            let loaded = &mut self.machine.run.course.loaded;
            if loaded.len() >= limits::TOOLS_LOADED {
                return Err(fill!("tools_full.md", most = limits::TOOLS_LOADED));
            }
            loaded.push(found);
        }
        Ok(fill!("tool_loaded.md", tool = name))
    }
}
