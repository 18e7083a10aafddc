use serde::{Deserialize, Serialize};

use super::{Address, ApprovalId, RunId, SessionId};

/// Something owed to the world outside the store. It names what to show rather than
/// carrying it, so a late delivery shows the truth of that moment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Errand {
    /// Bring a child's folder up to date.
    Folder {
        session: SessionId,
        run: RunId,
    },
    Chat {
        address: Address,
        post: Post,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Post {
    /// How a turn ended.
    Ending(RunId),
    /// Post this request's prompt or, if it is posted, redraw it.
    Prompt(ApprovalId),
    /// Redraw a message whose buttons lead to no open request.
    StalePrompt { message: String, approval: Option<ApprovalId> },
    /// Words for one user's eyes.
    Private { user: String, text: String },
}
