use std::fmt;

use serde::{Deserialize, Serialize};

/// A name from the config or, for someone it does not list, `<platform>:<user id>`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PersonId(pub String);

impl fmt::Display for PersonId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Someone whom an edge has authenticated.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Person {
    pub id: PersonId,
    /// Their chat accounts, as `<platform>:<user id>`.
    pub accounts: Vec<String>,
}

impl Person {
    pub const ADMIN: &str = "admin";

    pub fn is_admin(&self) -> bool {
        self.id.0 == Self::ADMIN
    }

    /// Also true for one of their accounts, so a request made before the config named
    /// its requester is still theirs.
    pub fn is(&self, id: &PersonId) -> bool {
        self.id == *id || self.accounts.contains(&id.0)
    }

    pub fn may_see(&self, owner: &PersonId) -> bool {
        self.is_admin() || self.is(owner)
    }
}

super::keywords! {
    /// Picks a session's policy.
    Audience { Personal = "personal", Team = "team", Public = "public" }
}
