//! The home folder and the settings in it.

mod agents;
mod bounds;
mod chat;
mod database;
mod feeds;
mod files;
mod home;
mod hooks;
mod jobs;
mod layout;
mod links;
mod mcp;
mod models;
mod outline;
mod people;
mod policies;
#[cfg(any(test, fuzzing))]
pub mod properties;
mod redaction;
mod reload;
mod sandbox;
mod schema;
mod secret;
mod subagents;
mod text;
mod toml_file;
mod watch;
mod web;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use chrono::TimeDelta;
use secrecy::SecretString;

pub use self::agents::AgentSources;
use self::bounds::AllBounds;
pub use self::chat::ChatConfig;
pub use self::database::DatabaseConfig;
pub use self::feeds::Feed;
pub use self::files::RealFiles;
pub use self::home::{Home, HomeLock, default_policy};
pub use self::hooks::{Condition, Route, Verify};
pub use self::jobs::{JobsConfig, WebhookConfig};
pub use self::links::{real_path, trail};
pub use self::mcp::{Launch, McpConfig, Transport};
#[cfg(test)]
pub use self::models::WatchdogsSection;
pub use self::models::{ModelConfig, ModelsConfig, Source, Watchdogs};
pub use self::outline::Outline;
pub use self::people::People;
pub use self::policies::{Policies, parse_policy, read_policy};
pub use self::reload::{Edits, Reloading};
pub use self::sandbox::{Resources, SandboxConfig};
use self::schema::ConfigFile;
pub use self::schema::Listen;
pub use self::secret::Secrets;
pub use self::text::{decode as decode_text, read_opened, read_text};
pub use self::toml_file::{lines_of_keys, parse_toml, read_toml};
pub use self::watch::Stamp;
pub use self::web::SearchEngine;
use crate::domain::{Delegation, Retention, Span};

/// Something that the operator has to mend.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct ConfigError {
    place: String,
    problem: String,
}

impl ConfigError {
    pub fn new(place: impl ToString, problem: impl ToString) -> Self {
        Self { place: place.to_string(), problem: problem.to_string() }
    }

    pub fn in_file(path: &Path, problem: impl ToString) -> Self {
        Self::new(path.display(), problem)
    }

    pub fn into_problem(self) -> String {
        self.problem
    }
}

/// `layby.toml`, checked, with its secrets read.
pub struct Config {
    pub listen: SocketAddr,
    /// Where people reach the console: a scheme, a host and perhaps a port.
    pub public_url: Option<String>,
    pub shutdown_grace: Duration,
    pub max_active_runs: usize,
    /// `None` for the store in the home.
    pub database: Option<DatabaseConfig>,
    pub retention: Retention,
    pub bounds: AllBounds,
    pub shell_timeout: Duration,
    pub sandbox: SandboxConfig,
    pub models: Arc<ModelsConfig>,
    pub delegation: Delegation,
    pub agent_sources: AgentSources,
    pub max_concurrent_children: usize,
    pub people: People,
    pub chat: Vec<ChatConfig>,
    pub jobs: JobsConfig,
    pub mcp: Vec<McpConfig>,
    pub search: Option<SearchEngine>,
    pub feeds: Vec<Feed>,
    pub secrets: Secrets,
}

impl Config {
    pub fn chat(&self, platform: &str) -> Option<&ChatConfig> {
        self.chat.iter().find(|it| it.kind.name == platform)
    }

    pub fn load(home: &Home) -> Result<Self, ConfigError> {
        let file = read_toml(&home.config())?;
        Self::resolve(file, home, home.admin_token()?)
            .map_err(|problem| ConfigError::in_file(&home.config(), problem))
    }

    /// What the next start would load, which first creates the files that are missing.
    pub fn preview(home: &Home) -> Result<Self, ConfigError> {
        let is_there = home.config().symlink_metadata().is_ok();
        let file = is_there.then(|| read_toml(&home.config())).transpose()?;
        Self::before_start(file.unwrap_or_default(), home)
    }

    /// Like [`Self::preview`], if `layby.toml` held this text.
    pub fn preview_of(home: &Home, text: &str) -> Result<Self, ConfigError> {
        let file = parse_toml(text).map_err(|it| ConfigError::in_file(&home.config(), it))?;
        Self::before_start(file, home)
    }

    fn before_start(file: ConfigFile, home: &Home) -> Result<Self, ConfigError> {
        let has_token = home.token_file().symlink_metadata().is_ok();
        let token = has_token.then(|| home.admin_token()).transpose()?;
        Self::resolve(file, home, token.unwrap_or_default())
            .map_err(|problem| ConfigError::in_file(&home.config(), problem))
    }

    fn resolve(file: ConfigFile, home: &Home, admin_token: SecretString) -> Result<Self, String> {
        let ConfigFile {
            server,
            store,
            providers,
            models,
            agents,
            watchdogs,
            subagents,
            tools,
            secrets: lendable,
            people,
            chat,
            retention,
            runs,
            budgets,
            reminders,
            hooks,
            webhooks,
            mcp,
            web,
            feeds,
        } = file;
        if server.max_active_runs == 0 {
            return Err("server.max_active_runs must be at least 1".into());
        }
        // A span too long for the calendar is as good as for ever.
        let age = |span: Option<Span>| TimeDelta::from_std(span?.0).ok();
        let (delegation, max_concurrent_children) =
            (subagents.delegation()?, subagents.max_concurrent()?);
        let agent_sources = subagents.sources(&agents, &feeds, home)?;
        let mut secrets = Secrets::new(home.root());
        let admin_token = secrets.keep(admin_token);
        for (name, written) in &lendable {
            secrets.add_lendable(name, written)?;
        }
        let child = subagents.model;
        let sections =
            models::Sections { providers, models, child, agents: &agents, watchdogs: &watchdogs };
        let models =
            ModelsConfig::new(sections, |name| std::env::var(name).ok(), home, &mut secrets)?;
        let people = People::new(people, chat.groups(), admin_token, &mut secrets)?;
        let (platforms, chat) = (chat.platforms(), chat.resolve(&people, &mut secrets)?);
        let known = jobs::Known {
            people: &people,
            platforms,
            unpriced: models.unpriced().first().copied(),
        };
        Ok(Self {
            jobs: JobsConfig::new(reminders, hooks, webhooks, &known, &mut secrets)?,
            mcp: mcp
                .into_iter()
                .map(|(name, it)| it.resolve(name, home, &mut secrets))
                .collect::<Result<_, _>>()?,
            database: store.resolve(home, &mut secrets)?,
            search: web.resolve(&mut secrets)?,
            feeds: feeds::feeds(&feeds, &mut secrets)?,
            listen: server.listen.0,
            public_url: server.public_url.as_deref().map(public_origin).transpose()?,
            shutdown_grace: server.shutdown_grace.0,
            max_active_runs: server.max_active_runs,
            retention: Retention {
                sessions: age(retention.sessions),
                children: age(retention.children),
                firings: age(retention.firings),
            },
            bounds: AllBounds::new(runs, &budgets, &people.roster(), &models.unpriced())?,
            shell_timeout: tools.shell_timeout.0,
            sandbox: SandboxConfig::new(&tools, home)?,
            delegation: Delegation {
                agents: models.agent_settings(),
                unpriced: models.unpriced().first().map(|it| (*it).to_owned()),
                ..delegation
            },
            models: Arc::new(models),
            agent_sources,
            max_concurrent_children,
            people,
            chat,
            secrets,
        })
    }
}

fn public_origin(url: &str) -> Result<String, String> {
    let written = base_url("server.public_url", url)?;
    let origin = reqwest::Url::parse(&written).map(|url| url.origin().ascii_serialization());
    let problem = "server.public_url can have no path, as in https://layby.example.org";
    origin.ok().filter(|origin| *origin == written).ok_or_else(|| problem.to_owned())
}

fn base_url(key: &str, url: &str) -> Result<String, String> {
    match reqwest::Url::parse(url.trim()) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => {
            Ok(url.as_str().trim_end_matches('/').to_owned())
        }
        _ => Err(format!("{key} must be a URL that starts with http:// or https://")),
    }
}
