//! Where definitions come from, beside the home and the project.

use std::path::PathBuf;

#[derive(Debug, Clone, Default)]
pub struct AgentSources {
    /// Its definitions beat all others.
    pub managed: PathBuf,
    /// The extra folders, and each plugin's `agents/`.
    pub extra: Vec<PathBuf>,
    /// The names of the feeds. Of two, the earlier wins.
    pub feeds: Vec<String>,
    pub general_purpose: bool,
    /// The names of the `[agents.<name>]` tables.
    pub tables: Vec<String>,
}

impl AgentSources {
    pub fn folders(&self) -> Vec<PathBuf> {
        [&self.managed].into_iter().chain(&self.extra).cloned().collect()
    }
}
