use std::sync::Arc;

use secrecy::ExposeSecret;

use crate::catalog::Library;
use crate::chat::{self, Platform};
use crate::config::{Config, ConfigError, Home, Policies, RealFiles, Secrets};
use crate::domain::AuditKey;
use crate::model::Models;
use crate::policy::{Layout, Site};
use crate::tools::{Sandbox, Toolbox};

/// Everything outside but the store.
pub struct Edges {
    pub home: Home,
    pub config: Config,
    pub audit_key: AuditKey,
    pub policies: Policies,
    pub library: Library,
    pub toolbox: Toolbox,
    pub layout: Arc<Layout>,
    /// Those of the config, to share with each call.
    pub secrets: Arc<Secrets>,
    pub sandbox: Arc<Sandbox>,
    pub models: Models,
    platforms: Vec<Box<dyn Platform>>,
}

impl Edges {
    pub fn new(home: Home) -> Result<Self, ConfigError> {
        let mut config = Config::load(&home)?;
        let audit_key = AuditKey::new(config.secrets.keep(home.audit_secret()?).expose_secret());
        let layout = Arc::new(home.layout(config.secrets.files()));
        Ok(Self {
            audit_key,
            policies: Policies::load(&home, &layout)?,
            library: Library::load(&home),
            toolbox: Toolbox::new(),
            layout,
            secrets: Arc::new(config.secrets.clone()),
            sandbox: Arc::new(Sandbox::new(&home, &config.sandbox, &config.secrets)),
            models: Models::new(&config)?,
            platforms: chat::platforms(&config)?,
            home,
            config,
        })
    }

    pub fn with_site<T>(&self, look: impl FnOnce(Site) -> T) -> T {
        let files = &RealFiles(Some(&self.config.secrets));
        look(Site { layout: &self.layout, files, tools: self.toolbox.infos() })
    }

    pub fn is_touring(&self) -> bool {
        self.config.models.is_tour()
    }

    pub fn platform(&self, name: &str) -> Option<&dyn Platform> {
        self.platforms.iter().map(AsRef::as_ref).find(|platform| platform.name() == name)
    }
}
