use std::cell::Cell;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[derive(JsonSchema)]
        pub struct $name(pub Uuid);

        impl From<Uuid> for $name {
            fn from(id: Uuid) -> Self {
                Self(id)
            }
        }

        impl From<$name> for Uuid {
            fn from(id: $name) -> Self {
                id.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = uuid::Error;

            fn from_str(text: &str) -> Result<Self, uuid::Error> {
                text.trim().parse().map(Self)
            }
        }
    )+};
}

ids!(
    SessionId,
    RunId,
    /// Our own id for a tool call. A provider's id is only a hint, because those repeat.
    CallId,
    ApprovalId,
    GrantId,
    ReminderId,
    FiringId,
    NoteId,
    CommitId
);

impl CommitId {
    /// When it was made, if it is a UUID of a version that says.
    pub fn time(self) -> Option<super::Time> {
        let (seconds, nanoseconds) = self.0.get_timestamp()?.to_unix();
        super::Time::from_timestamp(seconds.try_into().ok()?, nanoseconds)
    }
}

/// Something that has an inbox and, while it has work, an actor.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ActorId {
    Session(SessionId),
    Run(RunId),
}

/// Counts the openings of a store. A writer from an earlier epoch can commit nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Epoch(pub u64);

/// Turns one fresh id from outside into as many as a step needs, in rising order.
pub struct IdMint(Cell<u128>);

impl IdMint {
    pub fn new(fresh: Uuid) -> Self {
        Self(Cell::new(fresh.as_u128()))
    }

    pub fn next<Id: From<Uuid>>(&self) -> Id {
        let id = self.0.replace(self.0.get().wrapping_add(1));
        Uuid::from_u128(id).into()
    }
}
