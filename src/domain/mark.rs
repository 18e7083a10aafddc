use serde::{Deserialize, Serialize};

use super::{ApprovalId, Digest, Dispatch, FiringId, ReminderId, RunId, SessionId, Time};

/// A row of the index by which retention finds what is old, and the timers what is due, without
/// a scan. Marks are written whatever the settings, so retention can be turned on later.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark {
    pub since: Time,
    pub subject: Marked,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Marked {
    Session(SessionId),
    Child(RunId),
    Receipt(Digest),
    /// A request's next reminder, or its expiry.
    Deadline(ApprovalId),
    /// When a child that has been delivered is archived.
    Archive(RunId),
    /// Its next try.
    Dispatch(Dispatch),
    /// When to look at it. Its record says what is due, so a needless look does nothing.
    Reminder(ReminderId),
    Firing(FiringId),
}

super::keywords! {
    MarkKind {
        Session = "session",
        Child = "child",
        Receipt = "receipt",
        Deadline = "deadline",
        Reminder = "reminder",
        Firing = "firing",
    }
}

impl Marked {
    pub fn kind(self) -> MarkKind {
        match self {
            Self::Session(_) => MarkKind::Session,
            Self::Child(_) => MarkKind::Child,
            Self::Receipt(_) => MarkKind::Receipt,
            Self::Deadline(_) | Self::Archive(_) | Self::Dispatch(_) => MarkKind::Deadline,
            Self::Reminder(_) => MarkKind::Reminder,
            Self::Firing(_) => MarkKind::Firing,
        }
    }
}
