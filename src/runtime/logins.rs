//! The one-time codes of the console's sign-in links. A restart voids them.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::time::Instant;

use crate::domain::{Digest, PersonId, limits};

struct Pending {
    code: Digest,
    person: PersonId,
    made: Instant,
}

/// Oldest first.
#[derive(Default)]
pub struct Logins(Mutex<VecDeque<Pending>>);

impl Logins {
    /// The link's path and query.
    pub fn offer(&self, person: PersonId) -> Result<String, getrandom::Error> {
        let mut bytes = [0; 24];
        getrandom::fill(&mut bytes)?;
        let (code, mut pending) = (hex::encode(bytes), self.live());
        // A person's oldest gives way, so that nobody can push out another's.
        let theirs: Vec<_> = (0..).zip(&*pending).filter(|it| it.1.person == person).collect();
        if let Some(&(oldest, _)) = theirs.first().filter(|_| theirs.len() >= limits::LOGIN_LINKS) {
            pending.remove(oldest);
        }
        pending.push_back(Pending { code: Digest::of(&code), person, made: Instant::now() });
        Ok(format!("/login?code={code}"))
    }

    pub fn whose(&self, code: &str) -> Option<PersonId> {
        let code = Digest::of(&code);
        self.live().iter().find(|it| it.code == code).map(|it| it.person.clone())
    }

    pub fn spend(&self, code: &str) -> Option<PersonId> {
        let (code, mut pending) = (Digest::of(&code), self.live());
        let position = pending.iter().position(|it| it.code == code)?;
        pending.remove(position).map(|it| it.person)
    }

    fn live(&self) -> MutexGuard<'_, VecDeque<Pending>> {
        let mut pending = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        pending.retain(|it| it.made.elapsed() < limits::LOGIN_TIME);
        pending
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_code_works_once_for_a_while_and_nobody_pushes_out_anothers() {
        let (logins, person) = (Logins::default(), |name: &str| PersonId(name.into()));
        let offer = |name| logins.offer(person(name)).unwrap().replace("/login?code=", "");
        let [once, late, pushed] = ["alice", "alice", "bob"].map(offer);
        (0..limits::LOGIN_LINKS).for_each(|_| drop(offer("bob")));
        assert_eq!(logins.whose(&pushed), None);
        assert_eq!([logins.spend(&once), logins.spend(&once)], [Some(person("alice")), None]);
        assert!(logins.whose(&late).is_some());
        tokio::time::advance(limits::LOGIN_TIME).await;
        assert_eq!(logins.spend(&late), None);
    }
}
