//! A child's own git worktree, from the wish for it to what is left in it.

use std::fmt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::RunId;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Worktree {
    /// The first run that worked in it.
    pub name: RunId,
    pub path: PathBuf,
    /// The shared folder, for which it stands.
    pub origin: PathBuf,
}

impl Worktree {
    /// In the home. It is beside `sessions`, so retention never reaches it.
    pub const FOLDER: &str = "worktrees";

    pub fn new(name: RunId, home: &Path, origin: PathBuf) -> Self {
        // Only UTF-8 can be stored. A path that this changes leads nowhere, and is refused later.
        let storable = |path: PathBuf| path.to_string_lossy().into_owned().into();
        let path = home.join(Self::FOLDER).join(name.to_string());
        Self { name, path: storable(path), origin: storable(origin) }
    }

    /// It has no slash, because git cannot have both a branch `layby` and branches below it.
    pub fn branch(&self) -> String {
        format!("layby-{}", self.name)
    }

    /// The file in the shared folder for which a path stands. Any other path stands for itself.
    pub fn original(&self, path: &Path) -> PathBuf {
        match path.strip_prefix(&self.path) {
            Ok(rest) => self.origin.iter().chain(rest).collect(),
            Err(_) => path.to_owned(),
        }
    }
}

/// Where a child works.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Workplace {
    /// Its parent's, which is its shared folder.
    pub above: Option<Worktree>,
    pub own: Option<(Worktree, WorktreeStage)>,
}

/// `Opening` and `Closing` are stored before git runs, and whoever finds one runs git again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorktreeStage {
    Wanted,
    Opening,
    /// With the commit from which its own are counted.
    Open(String),
    Closing(String),
    Closed(Remains),
    /// It could not be made, for this reason.
    Refused(String),
}

/// What a child has left in its worktree.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Remains {
    /// So it is removed, with its branch.
    Nothing,
    /// The branch has all of these commits, and need not be the one that it began on.
    Work { branch: String, commits: u32, dirty: bool },
    /// git failed for this reason, so nothing more is removed.
    Unknown(String),
}

impl Workplace {
    /// The one that its tools work in.
    pub fn worktree(&self) -> Option<&Worktree> {
        match &self.own {
            None | Some((_, WorktreeStage::Refused(_))) => self.above.as_ref(),
            Some((own, _)) => Some(own),
        }
    }

    /// For more work after the end. One that had to share goes on sharing, since its work is there.
    pub fn reopen(&mut self) {
        if let Some((_, stage @ WorktreeStage::Closed(_))) = &mut self.own {
            *stage = WorktreeStage::Wanted;
        }
    }

    /// `None` if it has not tried to get one of its own.
    pub fn status(&self) -> Option<WorktreeStatus> {
        use WorktreeState::{Kept, Open, Removed, Shared};
        let (worktree, stage) = self.own.as_ref()?;
        let bare = |state| WorktreeStatus {
            state,
            path: None,
            branch: None,
            commits: None,
            dirty: None,
            problem: None,
        };
        let placed = |state| WorktreeStatus {
            path: Some(worktree.path.clone()),
            branch: Some(worktree.branch()),
            ..bare(state)
        };
        Some(match stage.clone() {
            WorktreeStage::Wanted | WorktreeStage::Opening => return None,
            WorktreeStage::Open(_) | WorktreeStage::Closing(_) => placed(Open),
            WorktreeStage::Refused(why) => WorktreeStatus { problem: Some(why), ..bare(Shared) },
            WorktreeStage::Closed(Remains::Nothing) => {
                WorktreeStatus { commits: Some(0), dirty: Some(false), ..bare(Removed) }
            }
            WorktreeStage::Closed(Remains::Unknown(why)) => {
                WorktreeStatus { problem: Some(why), ..placed(Kept) }
            }
            WorktreeStage::Closed(Remains::Work { branch, commits, dirty }) => WorktreeStatus {
                branch: Some(branch),
                commits: Some(commits),
                dirty: Some(dirty),
                ..placed(Kept)
            },
        })
    }
}

super::keywords! {
    WorktreeState { Open = "open", Kept = "kept", Removed = "removed", Shared = "shared" }
}

/// A child's worktree as its owner and the API are told of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorktreeStatus {
    pub state: WorktreeState,
    pub path: Option<PathBuf>,
    pub branch: Option<String>,
    pub commits: Option<u32>,
    pub dirty: Option<bool>,
    pub problem: Option<String>,
}

impl fmt::Display for WorktreeStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let problem = self.problem.as_deref().unwrap_or_default();
        let Some((path, branch)) = self.path.as_ref().zip(self.branch.as_ref()) else {
            return match self.state {
                WorktreeState::Shared => write!(f, "none, so it used the shared folder: {problem}"),
                _ => write!(f, "untouched, so removed with its branch"),
            };
        };
        write!(f, "branch {branch}, ")?;
        if let Some((commits, dirty)) = self.commits.zip(self.dirty) {
            let plural = if commits == 1 { "" } else { "s" };
            write!(f, "{commits} commit{plural}, {}, ", if dirty { "dirty" } else { "clean" })?;
        }
        write!(f, "{} at {}", self.state, path.display())?;
        self.problem.iter().try_for_each(|problem| write!(f, "; closing it failed: {problem}"))
    }
}
