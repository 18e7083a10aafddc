use std::sync::{Arc, PoisonError};

use secrecy::{ExposeSecret, SecretString};

use super::Settings;
use crate::catalog::Library;
use crate::config::{ConfigError, Edits, Home, Policies, RealFiles, Reloading};
use crate::domain::{Agent, Audience, AuditKey, CallId, Digest, ExecuteCode, ToolInfo, ToolKind};
use crate::policy::{Policy, Site};
use crate::tools::web::WebSearch;
use crate::tools::{Toolbox, sandbox};

/// What the program itself brings, whatever the home holds.
#[derive(Clone)]
pub struct Extensions {
    pub toolbox: Toolbox,
    pub agents: Vec<Agent>,
}

impl Extensions {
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
    pub fn new(home: Home, extensions: &Extensions) -> Result<Self, ConfigError> {
        let audit_secret = home.audit_secret()?;
        let settings =
            Reloading::new(home.config(), || Settings::load(&home, &audit_secret, None))?;
        Ok(Self {
            policies: Policies::load(&home, &settings.as_last_read().layout)?,
            library: extensions.library(&home),
            toolbox: extensions.toolbox.clone(),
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
        look(Site { layout: &settings.layout, files, tools: &self.tools(settings) })
    }

    /// Those that can be used here and now.
    pub fn tools(&self, settings: &Settings) -> Arc<[ToolInfo]> {
        let lists: Vec<_> = settings.servers.iter().filter_map(|server| server.listing()).collect();
        let mut known = settings.tools.lock().unwrap_or_else(PoisonError::into_inner);
        known.take_if(|(from, _)| !from.iter().map(Arc::as_ptr).eq(lists.iter().map(Arc::as_ptr)));
        let usable = |tool: &ToolInfo| match tool.spec.name.as_str() {
            WebSearch::NAME if settings.config.search.is_none() => None,
            ExecuteCode::NAME if !settings.sandbox.has_python() => None,
            ExecuteCode::NAME if sandbox::status().shortfall().is_some() => {
                Some(ToolInfo { kind: ToolKind::SideEffects, ..tool.clone() })
            }
            _ => Some(tool.clone()),
        };
        let (_, tools) = known.get_or_insert_with(|| {
            let served =
                lists.iter().flat_map(|list| list.tools.values()).map(|(_, tool)| tool.clone());
            (lists.clone(), self.toolbox.infos().iter().filter_map(usable).chain(served).collect())
        });
        tools.clone()
    }

    /// For a script's random numbers: the same in each of its runs, and not to be guessed from the audit.
    pub fn seed(&self, script: CallId) -> Digest {
        Digest::of(&("script", script, self.audit_secret.expose_secret()))
    }
}
