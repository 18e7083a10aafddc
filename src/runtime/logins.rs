//! The one-time codes of the console's sign-in links. A code is signed and not stored, so any node
//! takes it; its use leaves a receipt.

use std::sync::Arc;

use chrono::Utc;
use subtle::ConstantTimeEq;
use uuid::Uuid;

use super::Hub;
use crate::domain::{AuditKey, Claim, CommitId, Digest, PersonId, Time, limits, to_json};
use crate::store::{Result, StoreError};

/// The id tells when it was made.
fn code(key: &AuditKey, id: Uuid, person: &PersonId) -> String {
    let seal = Uuid::from(Digest(key.vouch(&to_json(&("login", id, person)))));
    format!("{}{}{}", id.simple(), seal.simple(), hex::encode(&person.0))
}

fn signer(key: &AuditKey, given: &str, now: Time) -> Option<PersonId> {
    let id = given.get(..32)?.parse().ok()?;
    let person = PersonId(String::from_utf8(hex::decode(given.get(64..)?).ok()?).ok()?);
    let age = (now - CommitId(id).time()?).to_std().unwrap_or_default();
    let is_ours: bool = code(key, id, &person).as_bytes().ct_eq(given.as_bytes()).into();
    (is_ours && age < limits::LOGIN_TIME).then_some(person)
}

fn claim(code: &str) -> Claim {
    let key = Digest::of(&("login", code));
    Claim { key, request: key }
}

impl Hub {
    /// The link's path and query.
    pub fn offer_login(&self, person: &PersonId) -> String {
        format!("/login?code={}", code(&self.edges.audit_key(), Uuid::now_v7(), person))
    }

    /// `None` if it is false, used or too old.
    pub async fn whose_login(&self, code: &str) -> Result<Option<PersonId>> {
        let Some(person) = signer(&self.edges.audit_key(), code, Utc::now()) else {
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
        let (key, alice, now) = (AuditKey::new("a"), PersonId("alice".into()), Utc::now());
        let given = code(&key, Uuid::now_v7(), &alice);
        assert_eq!(signer(&key, &given, now), Some(alice));
        assert_eq!(signer(&key, &given, Utc::now() + limits::LOGIN_TIME), None);
        assert_eq!(signer(&AuditKey::new("b"), &given, now), None);
        for other in [
            given.to_uppercase(),
            given.replace(&hex::encode("alice"), &hex::encode("admin")),
            "é".repeat(40),
        ] {
            assert_eq!(signer(&key, &other, now), None);
        }
    }
}
