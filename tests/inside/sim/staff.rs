//! Who is who. The config is read at a start, so this changes only then.

use fastrand::Rng;

use crate::domain::{Person, PersonId, Roster};

/// A chat account, which is a stranger's or, in some configs, bob's.
pub const ACCOUNT: &str = "slack:U9";
pub const NAMES: [&str; 6] = ["alice", "bob", ACCOUNT, Person::ADMIN, "carol", "dave"];

#[derive(Clone, Copy, Debug)]
pub struct Staff {
    /// Those with the role `ops`.
    pub ops: &'static [&'static str],
    pub auditor: &'static str,
    pub account_is_bobs: bool,
    /// Taken out of the config.
    pub gone: Option<&'static str>,
}

impl Staff {
    pub fn draw(rng: &mut Rng) -> Self {
        let teams = [
            &["alice", "bob", "carol", "dave"][..],
            &["bob", "carol", "dave"],
            &["alice", "carol"],
        ];
        Self {
            ops: rng.choice(teams).unwrap(),
            auditor: if rng.u8(..8) == 0 { "bob" } else { "dave" },
            account_is_bobs: rng.u8(..3) == 0,
            gone: (rng.u8(..6) == 0).then_some("carol"),
        }
    }

    pub fn roster(&self) -> Roster {
        let person = |name: &str| {
            let roles = [
                ("ops", self.ops.contains(&name)),
                (Person::ADMIN, name == Person::ADMIN),
                (Person::AUDITOR, self.auditor == name),
            ];
            Person {
                id: PersonId(name.into()),
                accounts: Vec::from_iter(
                    (name == "bob" && self.account_is_bobs).then(|| ACCOUNT.into()),
                ),
                roles: roles
                    .into_iter()
                    .filter(|(_, has)| *has)
                    .map(|(role, _)| role.into())
                    .collect(),
            }
        };
        NAMES
            .into_iter()
            .filter(|name| *name != ACCOUNT && Some(*name) != self.gone)
            .map(person)
            .collect()
    }
}
