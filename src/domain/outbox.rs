use serde::{Deserialize, Serialize};

use super::{Address, ApprovalId, Dispatch, PersonId, RunId, SessionId, Time};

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
    /// Delete the folder of a forgotten child or, with no run, of a whole session.
    RemoveFolder {
        session: SessionId,
        run: Option<RunId>,
    },
    Chat {
        address: Address,
        post: Post,
    },
    Dispatch(Dispatch),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Post {
    /// How a turn ended.
    Ending(RunId),
    /// The words that came with the calls of the reply at this position.
    Said { run: RunId, position: u32 },
    /// Post this request's prompt or, if it is posted, redraw it.
    Prompt(ApprovalId),
    /// Tell its approvers that this request still waits.
    Reminder { approval: ApprovalId, due: Time },
    /// Redraw a message whose buttons lead to no open request.
    StalePrompt { message: String, approval: Option<ApprovalId> },
    /// Words for one user's eyes, which end by naming `person`.
    Private { user: String, text: String, person: Option<PersonId> },
}
