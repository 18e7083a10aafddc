use std::path::{Path, PathBuf};

use super::{CallId, RunId, SessionId};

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

/// The tool that sends a file to the chat.
pub const ATTACH_FILE: &str = "attach_file";
/// In a session's folder.
pub const UPLOADS: &str = "uploads";

/// Where a call of [`ATTACH_FILE`] keeps the copy that is posted.
pub fn attachment(sessions: &Path, session: SessionId, call: CallId) -> PathBuf {
    sessions.join(format!("{session}/attached/{call}"))
}

/// The end of a path, as a name that is safe in a folder, a header and a chat.
pub fn file_name(path: &str) -> String {
    const LONGEST: usize = 100;
    let last = path.rsplit(['/', '\\']).find(|it| !it.is_empty()).unwrap_or_default();
    let safe = |it: char| if it.is_alphanumeric() || "._-".contains(it) { it } else { '_' };
    let name: String = super::text::tail(last, LONGEST).chars().map(safe).collect();
    Some(name.trim_start_matches(['.', '-']))
        .filter(|it| !it.is_empty())
        .unwrap_or("file")
        .to_owned()
}
