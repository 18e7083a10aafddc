use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Audience, Digest, Extent, Grant, GrantId, PersonId, SessionId, Time};

/// Something that bears on every pass through the gate for as long as it stands.
/// They are few, so the service holds them all in memory.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Grant(Box<Grant>),
    Pause(Pause),
    /// The version of a policy that the audit last recorded.
    Policy(Audience, Digest),
    /// A call of this shape ended `uncertain`, so no grant covers the next one in the session.
    Doubt(SessionId, Digest),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pause {
    pub by: PersonId,
    pub at: Time,
    pub note: Option<String>,
}

/// An order replaces the one with the same key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct OrderKey {
    /// It is forgotten with this session.
    pub session: Option<SessionId>,
    pub name: OrderName,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum OrderName {
    Pause,
    Policy(Audience),
    Grant(GrantId),
    Doubt(Digest),
}

impl OrderKey {
    pub const PAUSE: Self = Self { session: None, name: OrderName::Pause };
}

impl Order {
    pub fn key(&self) -> OrderKey {
        match self {
            Self::Grant(grant) => grant.key(),
            Self::Pause(_) => OrderKey::PAUSE,
            Self::Policy(audience, _) => {
                OrderKey { session: None, name: OrderName::Policy(*audience) }
            }
            Self::Doubt(session, shape) => {
                OrderKey { session: Some(*session), name: OrderName::Doubt(*shape) }
            }
        }
    }

    /// False if it is no grant, or one that has expired.
    pub fn count_use(&mut self, at: Time) -> bool {
        let Self::Grant(grant) = self else {
            return false;
        };
        (grant.uses, grant.last_used_at) = (grant.uses.saturating_add(1), Some(at));
        grant.is_live(at)
    }
}

impl Grant {
    pub fn key(&self) -> OrderKey {
        let session = match self.extent {
            Extent::Session { session, .. } => Some(session),
            _ => None,
        };
        OrderKey { session, name: OrderName::Grant(self.id) }
    }
}
