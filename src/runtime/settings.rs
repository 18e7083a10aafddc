//! All that follows from `layby.toml`, as one snapshot.

use std::net::SocketAddr;
use std::sync::Arc;

use chrono::Utc;
use secrecy::SecretString;

use crate::chat::{self, Platform};
use crate::config::{Config, ConfigError, Home};
use crate::domain::Time;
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
        let settings = Self {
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

    /// The keys that were edited since the start and cannot take effect before the next.
    pub fn needs_restart(&self) -> Vec<String> {
        Vec::from_iter((self.config.listen != self.listen_at_start).then(|| "server.listen".into()))
    }
}
