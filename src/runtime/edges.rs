use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};

use super::Settings;
use crate::catalog::Library;
use crate::config::{ConfigError, Edits, Home, Policies, RealFiles, Reloading};
use crate::domain::{Agent, Audience, AuditKey};
use crate::policy::{Policy, Site};
use crate::tools::Toolbox;

/// What the program itself brings, whatever the home holds.
#[derive(Clone)]
pub struct Program {
    pub toolbox: Toolbox,
    pub agents: Vec<Agent>,
}

impl Program {
    pub fn library(&self, home: &Home) -> Library {
        Library::load(home).with_agents(self.agents.clone())
    }
}

/// Everything outside but the store.
pub struct Edges {
    pub home: Home,
    pub library: Library,
    pub toolbox: Toolbox,
    audit_secret: SecretString,
    policies: Policies,
    settings: Reloading<Settings>,
}

impl Edges {
    pub fn new(home: Home, program: &Program) -> Result<Self, ConfigError> {
        let audit_secret = home.audit_secret()?;
        let settings =
            Reloading::new(home.config(), || Settings::load(&home, &audit_secret, None))?;
        Ok(Self {
            policies: Policies::load(&home, &settings.as_last_read().layout)?,
            library: program.library(&home),
            toolbox: program.toolbox.clone(),
            audit_secret,
            settings,
            home,
        })
    }

    pub fn audit_key(&self) -> AuditKey {
        AuditKey::new(self.audit_secret.expose_secret())
    }

    /// Looks at the file, so an edit governs the very next request.
    pub fn settings(&self) -> Arc<Settings> {
        self.settings_and_problem().0
    }

    /// The problem is why the files are not the settings in force.
    pub fn settings_and_problem(&self) -> (Arc<Settings>, Option<String>) {
        self.settings.look(|earlier| {
            Settings::load(&self.home, &self.audit_secret, Some(earlier))
                .map_err(|error| earlier.config.secrets.redact(error.to_string()))
        })
    }

    /// Take it before the settings that it is to follow, so that no edit falls between.
    pub fn edits(&self) -> Edits<Settings> {
        self.settings.edits()
    }

    pub fn policy(&self, audience: Audience) -> Arc<Policy> {
        self.policies.in_force(audience, &self.settings().layout)
    }

    /// Why the file is not the policy in force, if it is not.
    pub fn policy_problem(&self, audience: Audience) -> Option<ConfigError> {
        self.policies.problem(audience, &self.settings().layout)
    }

    pub fn with_site<T>(&self, settings: &Settings, look: impl FnOnce(Site) -> T) -> T {
        let files = &RealFiles(Some(&settings.config.secrets));
        look(Site { layout: &settings.layout, files, tools: self.toolbox.infos() })
    }
}
