use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A name from the config or, for someone it does not list, `<platform>:<user id>`.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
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
    pub roles: Vec<String>,
}

impl Person {
    /// The built-in person, and the role that gives the same powers to others.
    pub const ADMIN: &str = "admin";
    /// The role that sees everything and changes nothing.
    pub const AUDITOR: &str = "auditor";

    /// Someone whom the config does not name.
    pub fn unlisted(id: PersonId) -> Self {
        Self { id, accounts: Vec::new(), roles: Vec::new() }
    }

    pub fn has_role(&self, role: &str) -> bool {
        self.roles.iter().any(|own| own.eq_ignore_ascii_case(role))
    }

    pub fn is_admin(&self) -> bool {
        self.id.0 == Self::ADMIN || self.has_role(Self::ADMIN)
    }

    /// An auditor's other roles give no say.
    pub fn is_auditor(&self) -> bool {
        self.has_role(Self::AUDITOR)
    }

    pub fn sees_all(&self) -> bool {
        self.is_admin() || self.is_auditor()
    }

    /// By name, by account or as `role:<role>`, in any letter case.
    pub fn goes_by(&self, name: &str) -> bool {
        match name.split_once(':') {
            Some((kind, role)) if kind.eq_ignore_ascii_case("role") => {
                self.has_role(role) || (role.eq_ignore_ascii_case(Self::ADMIN) && self.is_admin())
            }
            _ => self.accounts.iter().chain([&self.id.0]).any(|own| own.eq_ignore_ascii_case(name)),
        }
    }

    /// Also true for one of their accounts, so a request made before the config named
    /// its requester is still theirs.
    pub fn is(&self, id: &PersonId) -> bool {
        self.id == *id || self.accounts.contains(&id.0)
    }

    pub fn may_see(&self, owner: &PersonId) -> bool {
        self.sees_all() || self.is(owner)
    }
}

/// The people whom the config names.
#[derive(Debug, Default)]
pub struct Roster {
    people: BTreeMap<PersonId, Person>,
    /// The roles whose members a chat platform keeps.
    groups: Vec<String>,
}

impl FromIterator<Person> for Roster {
    fn from_iter<People: IntoIterator<Item = Person>>(people: People) -> Self {
        let people = people.into_iter().map(|person| (person.id.clone(), person)).collect();
        Self { people, groups: Vec::new() }
    }
}

impl Roster {
    pub fn with_groups(self, roles: impl Iterator<Item = String>) -> Self {
        Self { groups: roles.map(|role| format!("role:{role}")).collect(), ..self }
    }

    /// It is a role whose members the config alone does not tell.
    pub fn is_group(&self, name: &str) -> bool {
        self.groups.iter().any(|group| group.eq_ignore_ascii_case(name))
    }

    /// An account stands for itself unless it is someone's. A name that has been taken out of
    /// the config stands for nobody.
    pub fn find(&self, id: &PersonId) -> Option<Person> {
        if !id.0.contains(':') {
            return self.people.get(id).cloned();
        }
        let owner = self.named(&id.0).next().cloned();
        let mut person = owner.unwrap_or_else(|| Person::unlisted(id.clone()));
        person.accounts.push(id.0.clone());
        Some(person)
    }

    /// Those who go by a name, an account or a role.
    pub fn named(&self, name: &str) -> impl Iterator<Item = &Person> {
        self.all().filter(move |person| person.goes_by(name))
    }

    pub fn all(&self) -> impl Iterator<Item = &Person> {
        self.people.values()
    }
}

super::keywords! {
    /// Picks a session's policy.
    Audience { Personal = "personal", Team = "team", Public = "public" }
}

impl Audience {
    /// The other is this one, or trusted less.
    pub fn includes(self, other: Self) -> bool {
        self <= other
    }
}
