use std::collections::{BTreeMap, HashSet};

use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

use super::schema::{Channel, PersonSection};
use super::secret::Secrets;
use crate::domain::{Digest, Person, PersonId};

/// The people whom the config names, and the built-in `admin`.
#[derive(Default)]
pub struct People {
    entries: Vec<Entry>,
}

struct Entry {
    person: Person,
    token: Option<Digest>,
}

impl People {
    pub(super) fn new(
        mut sections: BTreeMap<String, PersonSection>,
        admin_token: SecretString,
        secrets: &mut Secrets,
    ) -> Result<Self, String> {
        if sections.entry(Person::ADMIN.to_owned()).or_default().token.is_some() {
            return Err(
                "people.admin.token cannot be set: that token is in the file admin.token".into()
            );
        }
        let (mut accounts_taken, mut tokens_taken) = (HashSet::new(), HashSet::new());
        let mut entries = Vec::new();
        for (name, section) in sections {
            if name.trim().is_empty() || name.contains(':') {
                return Err(format!("people.\"{name}\": a name cannot be empty or contain `:`"));
            }
            let accounts =
                section.ids.iter().map(|id| account(&name, id)).collect::<Result<Vec<_>, _>>()?;
            if let Some(twice) =
                accounts.iter().find(|id| !accounts_taken.insert(id.to_ascii_lowercase()))
            {
                return Err(format!("people.{name}.ids: {twice} is listed twice"));
            }
            let token = match section.token {
                Some(token) => Some(secrets.resolve(&format!("people.{name}.token"), &token)?),
                None => (name == Person::ADMIN).then(|| admin_token.clone()),
            };
            let token = token.map(|token| Digest::of_bytes(token.expose_secret().as_bytes()));
            if token.is_some_and(|token| !tokens_taken.insert(token)) {
                return Err(format!("people.{name}.token is also someone else's token"));
            }
            entries.push(Entry {
                person: Person { id: PersonId(name), accounts, roles: section.roles },
                token,
            });
        }
        Ok(Self { entries })
    }

    pub(super) fn check_channels(
        &self,
        channels: &BTreeMap<String, Channel>,
    ) -> Result<(), String> {
        for (id, channel) in channels {
            let known = |name: &&String| {
                name.contains(':') || self.entries.iter().any(|entry| entry.person.goes_by(name))
            };
            if let Some(name) = channel.people.iter().flatten().find(|name| !known(name)) {
                return Err(format!("channel {id} names `{name}`, who is not under [people]"));
            }
        }
        Ok(())
    }

    /// Compares hashes, with everyone's and in constant time, so timing tells nothing of any token.
    pub fn by_token(&self, token: &str) -> Option<&Person> {
        let offered = Digest::of_bytes(token.as_bytes());
        let matches =
            |entry: &Entry| entry.token.is_some_and(|token| token.0.ct_eq(&offered.0).into());
        self.entries
            .iter()
            .fold(None, |found, entry| if matches(entry) { Some(&entry.person) } else { found })
    }

    /// Someone whom the config does not name goes by their account.
    pub fn by_account(&self, platform: &str, user: &str) -> Person {
        let account = format!("{platform}:{user}");
        let entry = self.entries.iter().find(|entry| entry.person.goes_by(&account));
        let mut person = entry
            .map_or_else(|| Person::unlisted(PersonId(account.clone())), |it| it.person.clone());
        person.accounts.push(account);
        person
    }

    /// The person's user id on a platform, if they have one.
    pub fn user_on<'a>(&'a self, platform: &str, person: &'a PersonId) -> Option<&'a str> {
        let named = self.entries.iter().filter(|entry| entry.person.id == *person);
        let mut accounts = named.flat_map(|entry| &entry.person.accounts).chain([&person.0]);
        accounts.find_map(|account| account.strip_prefix(platform)?.strip_prefix(':'))
    }

    pub fn may_talk(&self, person: &Person, channel: &Channel) -> bool {
        let named = |names: &Vec<String>| names.iter().any(|name| person.goes_by(name));
        !person.is_auditor() && channel.people.as_ref().is_none_or(named)
    }
}

fn account(person: &str, id: &str) -> Result<String, String> {
    match id.trim().split_once(':') {
        Some((platform, user)) if !platform.is_empty() && !user.is_empty() => {
            Ok(format!("{}:{user}", platform.to_ascii_lowercase()))
        }
        _ => Err(format!(
            "people.{person}.ids: `{id}` must be <platform>:<user id>, such as slack:U01"
        )),
    }
}
