//! The one-time codes of the console's sign-in links. A code is signed and not stored, so any node
//! takes it; its use leaves a receipt.

use std::sync::Arc;

use chrono::Utc;
use serde::Serialize;
use subtle::ConstantTimeEq;
use uuid::Uuid;

use super::Hub;
use crate::domain::{Bookmark, Change, Claim, CommitId, Digest, PersonId, Time, limits, to_json};
use crate::store::{Result, StoreError};

/// Seals a code's id for a person.
type Seal<'a> = &'a dyn Fn(Uuid, &PersonId) -> Digest;

/// The id tells when it was made.
fn code(seal: Seal, id: Uuid, person: &PersonId) -> String {
    format!("{}{}{}", id.simple(), Uuid::from(seal(id, person)).simple(), hex::encode(&person.0))
}

fn signer(seal: Seal, given: &str, now: Time) -> Option<PersonId> {
    let id = given.get(..32)?.parse().ok()?;
    let person = PersonId(String::from_utf8(hex::decode(given.get(64..)?).ok()?).ok()?);
    let age = (now - CommitId(id).time()?).to_std().unwrap_or_default();
    let is_ours: bool = code(seal, id, &person).as_bytes().ct_eq(given.as_bytes()).into();
    (is_ours && age < limits::LOGIN_TIME).then_some(person)
}

fn claim(code: &str) -> Claim {
    let key = Digest::of(&("login", code));
    Claim { key, request: key }
}

fn sign_out(person: &PersonId) -> Bookmark {
    Bookmark::Named(Digest::of(&("signed out", person)))
}

impl Hub {
    /// Sign-ins from before this time no longer hold.
    pub async fn signed_out(&self, person: &PersonId) -> Result<Option<Time>> {
        Ok(self.store.bookmark(sign_out(person)).await?.and_then(|time| time.parse().ok()))
    }

    pub async fn sign_out(self: Arc<Self>, person: &PersonId) -> Result<()> {
        self.commit(vec![Change::Bookmark(sign_out(person), Utc::now().to_rfc3339())]).await
    }

    /// It covers their token and `admin`'s, so `audit.key` alone, which an auditor may have, signs nobody in.
    pub fn seal_for(&self, person: &PersonId, what: impl Serialize) -> Digest {
        let tokens = self.edges.settings().config.people.tokens_behind(person);
        Digest(self.edges.audit_key().vouch(&to_json(&(what, person, tokens))))
    }

    /// The link's path and query.
    pub fn offer_login(&self, person: &PersonId) -> String {
        let seal = |id, person: &PersonId| self.seal_for(person, ("login", id));
        format!("/login?code={}", code(&seal, Uuid::now_v7(), person))
    }

    /// `None` if it is false, used or too old.
    pub async fn whose_login(&self, code: &str) -> Result<Option<PersonId>> {
        let seal = |id, person: &PersonId| self.seal_for(person, ("login", id));
        let Some(person) = signer(&seal, code, Utc::now()) else {
            return Ok(None);
        };
        Ok(self.store.receipt(claim(code).key).await?.is_none().then_some(person))
    }

    pub async fn spend_login(self: &Arc<Self>, code: &str) -> Result<Option<PersonId>> {
        let Some(person) = self.whose_login(code).await? else {
            return Ok(None);
        };
        match self.commit(claim(code).receipt(Uuid::nil(), Utc::now()).into()).await {
            Err(StoreError::Conflict(_)) => Ok(None),
            spent => spent.map(|()| Some(person)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_holds_for_a_while_and_in_one_spelling_only() {
        let sealed_with = |key: u8| move |id, person: &PersonId| Digest::of(&(key, id, person));
        let (key, alice, now) = (sealed_with(1), PersonId("alice".into()), Utc::now());
        let given = code(&key, Uuid::now_v7(), &alice);
        assert_eq!(signer(&key, &given, now), Some(alice));
        assert_eq!(signer(&key, &given, Utc::now() + limits::LOGIN_TIME), None);
        assert_eq!(signer(&sealed_with(2), &given, now), None);
        for other in [
            given.to_uppercase(),
            given.replace(&hex::encode("alice"), &hex::encode("admin")),
            "é".repeat(40),
        ] {
            assert_eq!(signer(&key, &other, now), None);
        }
    }
}
