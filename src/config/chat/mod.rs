//! One `[chat.<platform>]` table, checked: who may talk where.

mod section;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::section::Channel;
pub use self::section::ChatSection;
use super::{ConfigError, People};
use crate::chat::{Account, PLATFORMS, Platform, PlatformKind};
use crate::domain::{Address, Audience, Person};

pub struct ChatConfig {
    pub kind: &'static PlatformKind,
    pub account: Account,
    channels: BTreeMap<String, Channel>,
    /// By the sender's name, role or user id.
    direct: BTreeMap<String, Audience>,
}

impl ChatConfig {
    fn check(&self, people: &People) -> Result<(), String> {
        let roster = people.roster();
        let is_known = |it: &&String| it.contains(':') || roster.named(it).next().is_some();
        for (id, channel) in &self.channels {
            if let Some(person) = channel.people.iter().flatten().find(|it| !is_known(it)) {
                return Err(format!("channel {id} names `{person}`, who is not under [people]"));
            }
        }
        (self.kind.check)(&self.account, &self.channel_ids())
    }

    pub fn connect(&self) -> Result<Arc<dyn Platform>, ConfigError> {
        let place = format!("chat.{}", self.kind.name);
        (self.kind.connect)(&self.account).map_err(|problem| ConfigError::new(place, problem))
    }

    /// Names and ids that load, and stand for nobody here.
    pub fn slips(&self, people: &People) -> Vec<String> {
        let (roster, name, is_id) = (people.roster(), self.kind.name, self.kind.is_user_id);
        let is_wrong = |account: &&String| match account.split_once(':') {
            Some((platform, id)) if platform == name => !is_id(id),
            other => {
                other.is_none_or(|(platform, _)| PLATFORMS.iter().all(|it| it.name != platform))
            }
        };
        let accounts = roster.all().flat_map(|person| &person.accounts).filter(is_wrong);
        let is_known = |it: &&String| {
            is_id(it.strip_prefix(&format!("{name}:")).unwrap_or(it))
                || roster.is_group(it)
                || roster.named(it).next().is_some()
        };
        let senders = self.direct.keys().filter(|it| !is_known(it));
        let accounts =
            accounts.map(|it| format!("`{it}` under [people] is not <platform>:<user id>"));
        accounts
            .chain(senders.map(|it| format!("`{it}` under `direct` is no person, role or user id")))
            .collect()
    }

    pub fn channel_ids(&self) -> Vec<&str> {
        self.channels.keys().map(String::as_str).collect()
    }

    pub fn hears_nobody(&self) -> bool {
        self.channels.is_empty() && self.direct.is_empty()
    }

    pub fn channel(&self, id: &str) -> Option<&Channel> {
        self.channels.iter().find(|(key, _)| key.eq_ignore_ascii_case(id)).map(|(_, it)| it)
    }

    /// Where a person's message is answered and with which audience, if they may talk there.
    /// A direct message in no listed channel goes by its sender.
    pub fn admit(
        &self,
        at: &Address,
        person: &Person,
        sender: Option<&str>,
    ) -> Option<(Address, Audience)> {
        let address = match sender.filter(|_| self.channel(&at.channel).is_none()) {
            Some(user) => {
                Address { thread: at.thread.clone(), ..Address::direct(self.kind.name, user) }
            }
            None => at.clone(),
        };
        self.audience(&address, person).map(|audience| (address, audience))
    }

    pub fn audience(&self, at: &Address, person: &Person) -> Option<Audience> {
        if person.is_auditor() {
            return None;
        }
        let Some(user) = at.direct_user() else {
            let channel = self.channel(&at.channel)?;
            let is_named = |names: &Vec<String>| names.iter().any(|name| person.goes_by(name));
            return channel.people.as_ref().is_none_or(is_named).then_some(channel.audience);
        };
        let is_theirs = person.goes_by(&format!("{}:{user}", self.kind.name));
        let own = |is_role: bool| {
            let names = |name: &String| person.goes_by(name) || name.eq_ignore_ascii_case(user);
            let kind = self
                .direct
                .iter()
                .filter(|(name, _)| name.to_lowercase().starts_with("role:") == is_role);
            kind.filter(|(name, _)| is_theirs && names(name)).map(|(_, audience)| *audience).max()
        };
        // A name goes before a role, and among equals the least trusted holds.
        own(false).or_else(|| own(true))
    }
}
