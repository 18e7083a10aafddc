//! All that follows from `layby.toml`, as one snapshot.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use chrono::Utc;
use secrecy::SecretString;

use crate::chat::Platform;
use crate::config::{ChatConfig, Config, ConfigError, Home, McpConfig};
use crate::domain::{Address, Audience, Person, Reminder, Time, ToolInfo};
use crate::hooks::Webhook;
use crate::model::Models;
use crate::policy::Layout;
use crate::store::Location;
use crate::tools::Sandbox;
use crate::tools::mcp::{Listing, Server};

/// All tools, after the servers' lists from which they were put together.
type KnownTools = (Vec<Arc<Listing>>, Arc<[ToolInfo]>);

/// Work takes one when it begins, so it never sees half of an edit.
pub struct Settings {
    pub config: Config,
    pub models: Models,
    pub layout: Arc<Layout>,
    pub sandbox: Arc<Sandbox>,
    pub loaded_at: Time,
    /// Of the store in use, whatever the config says by now.
    pub location: Location,
    pub webhooks: BTreeMap<String, Webhook>,
    pub servers: Vec<Arc<Server>>,
    pub(super) tools: Mutex<Option<KnownTools>>,
    platforms: Vec<Arc<dyn Platform>>,
    listen_at_start: SocketAddr,
    is_store_moved: bool,
}

impl Settings {
    /// `earlier` are those in force, if the service runs.
    pub(super) fn load(
        home: &Home,
        audit_secret: &SecretString,
        earlier: Option<&Self>,
    ) -> Result<Self, ConfigError> {
        let mut config = Config::load(home)?;
        config.secrets.keep(audit_secret.clone());
        earlier.iter().for_each(|earlier| config.secrets.inherit(&earlier.config.secrets));
        earlier.iter().for_each(|earlier| config.people.learn(earlier.config.people.members()));
        // An adapter that is kept keeps its connection, and what it knows of rate limits.
        let platform = |chat: &ChatConfig| {
            let (name, digest) = (chat.kind.name, chat.account.digest());
            let is_alike =
                |it: &&Self| it.config.chat(name).is_some_and(|it| it.account.digest() == digest);
            let kept = earlier.filter(is_alike).and_then(|it| it.platform(name)).cloned();
            kept.map_or_else(|| chat.connect(), Ok)
        };
        let webhooks =
            config.jobs.webhooks.iter().map(|(name, it)| Ok((name.clone(), Webhook::new(it)?)));
        let server = |wanted: &McpConfig| {
            let is_alike = |it: &&Arc<Server>| {
                (&it.config.name, it.config.digest) == (&wanted.name, wanted.digest)
            };
            let kept = earlier.iter().flat_map(|it| &it.servers).find(is_alike).cloned();
            kept.unwrap_or_else(|| Arc::new(Server::new(wanted.clone(), home)))
        };
        let location = Location::new(home, config.database.clone());
        let settings = Self {
            is_store_moved: earlier.is_some_and(|earlier| earlier.location != location),
            location: earlier.map_or(location, |earlier| earlier.location.clone()),
            servers: config.mcp.iter().map(server).collect(),
            tools: Mutex::default(),
            webhooks: webhooks.collect::<Result<_, ConfigError>>()?,
            models: Models::new(&config)?,
            layout: Arc::new(home.layout(config.secrets.files(), config.agent_sources.folders())),
            sandbox: Arc::new(Sandbox::new(home, &config.sandbox, &config.secrets)),
            loaded_at: Utc::now(),
            platforms: config.chat.iter().map(platform).collect::<Result<_, _>>()?,
            listen_at_start: earlier.map_or(config.listen, |earlier| earlier.listen_at_start),
            config,
        };
        // Even with no run unfinished, since one could begin between a count and the switch.
        if settings.is_touring() && earlier.is_some_and(|earlier| !earlier.is_touring()) {
            return Err(ConfigError::in_file(
                &home.config(),
                "no model is configured, and the tour does not take over from one while the service runs. Set [models] main",
            ));
        }
        Ok(settings)
    }

    pub fn is_touring(&self) -> bool {
        self.config.models.is_tour()
    }

    pub fn platform(&self, name: &str) -> Option<&Arc<dyn Platform>> {
        self.platforms.iter().find(|platform| platform.name() == name)
    }

    pub fn platforms(&self) -> &[Arc<dyn Platform>] {
        &self.platforms
    }

    /// The audience with which the person may talk there.
    pub fn audience_at(&self, address: &Address, person: &Person) -> Option<Audience> {
        self.config.chat(&address.platform)?.audience(address, person)
    }

    /// That of whoever may talk there.
    pub fn audience_of(&self, address: &Address) -> Option<Audience> {
        match address.direct_user() {
            Some(user) => {
                self.audience_at(address, &self.config.people.by_account(&address.platform, user))
            }
            None => Some(self.config.chat(&address.platform)?.channel(&address.channel)?.audience),
        }
    }

    /// Whether they may talk with this audience from outside a chat, in a session that may have a
    /// thread. A token opens every audience. Without one it is as far as their chat accounts reach.
    pub fn may_talk(&self, person: &Person, audience: Audience, thread: Option<&Address>) -> bool {
        let accounts = person.accounts.iter().filter_map(|account| account.split_once(':'));
        let direct = accounts.map(|(platform, user)| Address::direct(platform, user));
        let places: Vec<_> = thread.map_or_else(|| direct.collect(), |it| vec![it.clone()]);
        let reaches = |at| self.audience_at(at, person).is_some_and(|it| it.includes(audience));
        !person.is_auditor() && (self.config.people.has_token(person) || places.iter().any(reaches))
    }

    /// Why its creator could no longer make it, if so.
    pub fn bars(&self, reminder: &Reminder) -> Option<String> {
        let (people, creator) = (&self.config.people, &reminder.creator);
        let Some(person) = people.roster().find(creator).filter(|it| !it.is_auditor()) else {
            return Some(format!(
                "its creator, {creator}, is no longer under [people], or is an auditor"
            ));
        };
        match reminder.made_in.as_ref().and_then(|place| place.address.as_ref()) {
            None => (!self.may_talk(&person, reminder.audience, None))
                .then(|| format!("its creator, {creator}, no longer has a token, or that audience in direct messages")),
            Some(address) => {
                let may = self
                    .audience_at(address, &person)
                    .is_some_and(|it| it.includes(reminder.audience));
                (!may).then(|| {
                    format!(
                        "its creator, {creator}, no longer has the {} audience in {}",
                        reminder.audience, address.channel
                    )
                })
            }
        }
    }

    /// The keys that were edited since the start and cannot take effect before the next.
    pub fn needs_restart(&self) -> Vec<String> {
        let keys = [
            ("server.listen", self.config.listen != self.listen_at_start),
            ("[store]", self.is_store_moved),
        ];
        keys.into_iter()
            .filter(|(_, is_edited)| *is_edited)
            .map(|(key, _)| key.to_owned())
            .collect()
    }
}
