//! All that follows from `layby.toml`, as one snapshot.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use chrono::Utc;
use secrecy::SecretString;

use crate::chat::{self, Platform};
use crate::config::{Config, ConfigError, Home};
use crate::domain::{Address, Audience, Person, Reminder, Time};
use crate::hooks::Webhook;
use crate::model::Models;
use crate::policy::Layout;
use crate::tools::Sandbox;

/// Work takes one when it begins, so it never sees half of an edit.
pub struct Settings {
    pub config: Config,
    pub models: Models,
    pub layout: Arc<Layout>,
    pub sandbox: Arc<Sandbox>,
    pub loaded_at: Time,
    pub webhooks: BTreeMap<String, Webhook>,
    platforms: Vec<Box<dyn Platform>>,
    listen_at_start: SocketAddr,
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
        let webhooks =
            config.jobs.webhooks.iter().map(|(name, it)| Ok((name.clone(), Webhook::new(it)?)));
        let settings = Self {
            webhooks: webhooks.collect::<Result<_, ConfigError>>()?,
            models: Models::new(&config)?,
            layout: Arc::new(home.layout(config.secrets.files(), config.agent_sources.folders())),
            sandbox: Arc::new(Sandbox::new(home, &config.sandbox, &config.secrets)),
            loaded_at: Utc::now(),
            platforms: chat::platforms(&config)?,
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

    pub fn platform(&self, name: &str) -> Option<&dyn Platform> {
        self.platforms.iter().map(AsRef::as_ref).find(|platform| platform.name() == name)
    }

    /// The audience with which the person may talk there. Their own direct messages are theirs.
    pub fn audience_at(&self, address: &Address, person: &Person) -> Option<Audience> {
        let (platform, people) = (self.platform(&address.platform)?, &self.config.people);
        match address.direct_user() {
            Some(user) => (people.by_account(platform.name(), user).id == person.id)
                .then_some(Audience::Personal),
            None => platform
                .channel(&address.channel)
                .filter(|it| people.may_talk(person, it))
                .map(|it| it.audience),
        }
    }

    /// Why its creator could no longer make it, if so.
    pub fn bars(&self, reminder: &Reminder) -> Option<String> {
        let (people, creator) = (&self.config.people, &reminder.creator);
        let Some(person) = people.roster.find(creator).filter(|it| !it.is_auditor()) else {
            return Some(format!(
                "its creator, {creator}, is no longer under [people], or is an auditor"
            ));
        };
        match reminder.made_in.as_ref().and_then(|place| place.address.as_ref()) {
            None => (!people.has_token(&person))
                .then(|| format!("its creator, {creator}, no longer has a token")),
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
        Vec::from_iter((self.config.listen != self.listen_at_start).then(|| "server.listen".into()))
    }
}
