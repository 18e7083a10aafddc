use std::path::{Path, PathBuf};

use super::{RunId, SessionId};

/// Where a child's records lie, or the artifacts of a turn.
pub struct RunFolder {
    /// The path below the home's `sessions` folder, which is also the child's `scope_id`.
    pub scope: String,
    pub path: PathBuf,
}

impl RunFolder {
    pub const TASK: &str = "task.md";
    pub const RESULT: &str = "result.md";
    pub const ARTIFACTS: &str = "artifacts";
    pub const TRUNCATED: &str = "truncated-output.md";
    pub const LOGS: &str = "logs";
    pub const LOG: &str = "session.log";

    pub fn new(sessions: &Path, session: SessionId, run: RunId) -> Self {
        let scope = format!("{session}/subagents/{run}");
        Self { path: sessions.join(&scope), scope }
    }

    pub fn of_turn(sessions: &Path, session: SessionId, run: RunId) -> Self {
        let scope = format!("{session}/turns/{run}");
        Self { path: sessions.join(&scope), scope }
    }

    pub fn result(&self) -> PathBuf {
        self.path.join(Self::RESULT)
    }

    pub fn artifacts(&self) -> PathBuf {
        self.path.join(Self::ARTIFACTS)
    }

    pub fn log(&self) -> PathBuf {
        self.path.join(Self::LOGS).join(Self::LOG)
    }
}
