use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, PoisonError, RwLock};

use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

use super::schema::PersonSection;
use super::secret::Secrets;
use crate::domain::{Digest, Panel, Person, PersonId, Roster};

/// The people whom the config names, and the built-in `admin`.
#[derive(Default)]
pub struct People {
    named: Vec<Person>,
    tokens: Vec<(Digest, PersonId)>,
    /// For each role that is a platform's group: `<platform>:<group id>`.
    groups: BTreeMap<String, String>,
    present: RwLock<Present>,
}

#[derive(Default)]
struct Present {
    /// The users of each group, as last learnt.
    members: BTreeMap<String, Vec<String>>,
    roster: Arc<Roster>,
}

impl People {
    pub(super) fn new(
        mut sections: BTreeMap<String, PersonSection>,
        groups: BTreeMap<String, String>,
        admin_token: SecretString,
        secrets: &mut Secrets,
    ) -> Result<Self, String> {
        if sections.entry(Person::ADMIN.to_owned()).or_default().token.is_some() {
            return Err(
                "people.admin.token cannot be set: that token is in the file admin.token".into()
            );
        }
        let (mut accounts_taken, mut tokens_taken) = (HashSet::new(), HashSet::new());
        // Policies name people in any letter case, and this word means whoever asked.
        let mut names_taken = HashSet::from([Panel::REQUESTER.to_owned()]);
        let (mut people, mut tokens) = (Vec::new(), Vec::new());
        for (name, section) in sections {
            if !names_taken.insert(name.to_lowercase()) {
                return Err(format!("people.{name}: that name is taken, in some letter case"));
            }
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
            let person = Person { id: PersonId(name), accounts, roles: section.roles };
            tokens.extend(token.map(|token| (token, person.id.clone())));
            people.push(person);
        }
        let people = Self { named: people, tokens, groups, present: RwLock::default() };
        people.learn(BTreeMap::new());
        Ok(people)
    }

    pub fn roster(&self) -> Arc<Roster> {
        self.present.read().unwrap_or_else(PoisonError::into_inner).roster.clone()
    }

    pub fn groups(&self) -> impl Iterator<Item = &String> {
        self.groups.values()
    }

    pub fn members(&self) -> BTreeMap<String, Vec<String>> {
        self.present.read().unwrap_or_else(PoisonError::into_inner).members.clone()
    }

    /// Gives the users of each group its role. One whom the config does not name goes by their account.
    pub fn learn(&self, members: BTreeMap<String, Vec<String>>) {
        let mut people: BTreeMap<_, _> =
            self.named.iter().map(|it| (it.id.clone(), it.clone())).collect();
        let owned = |it: &Person| {
            Vec::from_iter(
                it.accounts.iter().map(|account| (account.to_ascii_lowercase(), it.id.clone())),
            )
        };
        let owners: BTreeMap<_, _> = self.named.iter().flat_map(owned).collect();
        for (role, group) in &self.groups {
            let platform = group.split(':').next().unwrap_or_default();
            for account in
                members.get(group).into_iter().flatten().map(|it| format!("{platform}:{it}"))
            {
                let id = owners
                    .get(&account.to_ascii_lowercase())
                    .cloned()
                    .unwrap_or(PersonId(account.clone()));
                let unlisted =
                    || Person { accounts: vec![account], ..Person::unlisted(id.clone()) };
                people.entry(id.clone()).or_insert_with(unlisted).roles.push(role.clone());
            }
        }
        let roster =
            Roster::from_iter(people.into_values()).with_groups(self.groups.keys().cloned());
        *self.present.write().unwrap_or_else(PoisonError::into_inner) =
            Present { members, roster: Arc::new(roster) };
    }

    /// Compares hashes, with everyone's and in constant time, so timing tells nothing of any token.
    pub fn by_token(&self, token: &str) -> Option<Person> {
        let offered = Digest::of_bytes(token.as_bytes());
        let matching = self.tokens.iter().filter(|(token, _)| token.0.ct_eq(&offered.0).into());
        self.roster().find(matching.fold(None, |_, (_, person)| Some(person))?)
    }

    /// Changes with the admin's token and with the person's own, so that replacing one ends their sign-ins.
    pub fn tokens_behind(&self, person: &PersonId) -> Digest {
        let counts =
            |(_, holder): &&(Digest, PersonId)| holder == person || holder.0 == Person::ADMIN;
        Digest::of(&self.tokens.iter().filter(counts).collect::<Vec<_>>())
    }

    /// Of all that the config says of them.
    pub fn digest(&self) -> Digest {
        let named = Vec::from_iter(self.named.iter().map(|it| (&it.id, &it.accounts, &it.roles)));
        Digest::of(&(named, &self.tokens, &self.groups))
    }

    pub fn has_token(&self, person: &Person) -> bool {
        self.tokens.iter().any(|(_, holder)| *holder == person.id)
    }

    /// Someone whom the config does not name goes by their account.
    pub fn by_account(&self, platform: &str, user: &str) -> Person {
        let account = PersonId(format!("{platform}:{user}"));
        self.roster().find(&account).unwrap_or_else(|| Person::unlisted(account))
    }

    /// The person's user id on a platform, if they have one.
    pub fn user_on(&self, platform: &str, person: &PersonId) -> Option<String> {
        let accounts = self.roster().find(person)?.accounts;
        accounts
            .iter()
            .find_map(|it| Some(it.strip_prefix(platform)?.strip_prefix(':')?.to_owned()))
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
