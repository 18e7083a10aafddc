use serde::{Deserialize, Serialize};

use super::{Address, ApprovalId, CallId, Digest, Dispatch, PersonId, RunId, SessionId, Time};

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

/// The errands of one lane are carried out in their order.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Lane {
    Thread(Address),
    Folder(SessionId),
    Parcel((Option<Digest>, uuid::Uuid)),
}

impl Errand {
    pub fn lane(&self) -> Lane {
        match self {
            Self::Chat { address, .. } => Lane::Thread(address.clone()),
            Self::Folder { session, .. } | Self::RemoveFolder { session, .. } => {
                Lane::Folder(*session)
            }
            Self::Dispatch(dispatch) => Lane::Parcel(dispatch.parcel.lane()),
        }
    }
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
    StillOpen { approval: ApprovalId, due: Time },
    /// Redraw a message whose buttons lead to no open request.
    StalePrompt { message: String, approval: Option<ApprovalId> },
    /// Words for one user's eyes, which end by naming `person`.
    Private {
        /// Tells it from others with the same words.
        key: String,
        user: String,
        text: String,
        person: Option<PersonId>,
    },
    /// Show how a child stands in the message on the children at work.
    Status { child: RunId, is_new: bool },
    /// The file that this call of `attach_file` has set aside.
    File { run: RunId, call: CallId, name: String },
}

/// Names something that is remembered of a chat platform or of the service itself. No backup holds it, since it would be
/// stale by the restore: an old cursor would have messages heard a second time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bookmark {
    /// A stream's cursor, a group's members, the latest starts or a sign-out.
    Named(Digest),
    /// A session's message on the children at work. It is forgotten with the session.
    Status(SessionId),
}
