//! Which of the home's paths tools may not read or write.

use std::path::PathBuf;

use super::Home;
use super::links::real_path;
use crate::domain::Audience;
use crate::policy::Layout;

impl Home {
    /// What no tool may read.
    pub fn closed(&self, secret_files: &[PathBuf]) -> Vec<PathBuf> {
        let own = [
            self.config(),
            self.token_file(),
            self.audit_key(),
            self.store(),
            self.scratch(),
            self.mcp(),
            self.address_file(),
            self.chat_history(),
        ];
        own.iter().chain(secret_files).cloned().collect()
    }

    /// What tells models and the gate what to do, and so no tool may write.
    pub fn instructions(&self) -> Vec<PathBuf> {
        let policy_files = Audience::ALL.iter().map(|audience| self.policy(*audience));
        let others = [
            self.policies(),
            self.agents(),
            self.skills(),
            self.conventions(),
            self.tool_notes(),
            self.persona(),
        ];
        others.into_iter().chain(policy_files).collect()
    }

    pub fn layout(&self, secret_files: &[PathBuf], agent_folders: Vec<PathBuf>) -> Layout {
        let real = |paths: Vec<PathBuf>| paths.iter().map(|path| real_path(path)).collect();
        Layout {
            home: real_path(self.root()),
            user_home: real_path(&std::env::home_dir().unwrap_or_else(|| "/nonexistent".into())),
            sessions: real_path(&self.sessions()),
            skills: Some(real_path(&self.skills())),
            closed: real(self.closed(secret_files)),
            read_only: real([self.instructions(), agent_folders].concat()),
        }
    }
}
