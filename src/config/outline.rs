//! What policies and schedules depend on in `layby.toml`, read without any secret.

use std::path::PathBuf;
use std::sync::Arc;

use super::schema::ConfigFile;
use super::secret::file_named;
use super::{AgentSources, ConfigError, Home, People, Secrets, read_toml};
use crate::domain::{Roster, Zone};

pub struct Outline {
    pub roster: Arc<Roster>,
    /// The names under `[secrets]`.
    pub lendable: Vec<String>,
    pub secret_files: Vec<PathBuf>,
    pub platforms: Vec<String>,
    pub delegation: bool,
    pub zone: Zone,
    pub agent_sources: AgentSources,
}

impl Outline {
    /// A missing file is an empty one.
    pub fn load(home: &Home) -> Result<Self, ConfigError> {
        let path = home.config();
        let file = path.symlink_metadata().is_ok().then(|| read_toml(&path)).transpose()?;
        let ConfigFile {
            store,
            providers,
            agents,
            subagents,
            secrets,
            mut people,
            chat,
            reminders,
            hooks,
            webhooks,
            mcp,
            web,
            feeds,
            ..
        } = file.unwrap_or_default();
        let tokens: Vec<_> = people.values_mut().filter_map(|person| person.token.take()).collect();
        let keys = providers.values().filter_map(|provider| provider.api_key.as_ref());
        let keys = keys.chain(agents.values().filter_map(|agent| agent.api_key.as_ref()));
        let keys =
            keys.chain(mcp.values().flat_map(|it| it.written_secrets())).chain(&web.brave_api_key);
        let keys = keys.chain(feeds.iter().flat_map(|feed| &feed.api_key)).chain(&store.url);
        let of_chat = chat.written_secrets();
        let of_jobs = super::jobs::written_secrets(hooks, webhooks);
        let written = secrets.values().chain(&tokens).chain(keys).chain(of_chat).chain(&of_jobs);
        let secret_files = written.filter_map(|it| file_named(it, home.root())).collect();
        let people =
            People::new(people, chat.groups(), Default::default(), &mut Secrets::new(home.root()))
                .map_err(|problem| ConfigError::in_file(&path, problem))?;
        Ok(Self {
            roster: people.roster(),
            secret_files,
            lendable: secrets.into_keys().collect(),
            platforms: chat.platforms(),
            zone: reminders.zone.unwrap_or_default(),
            delegation: subagents.enabled.unwrap_or(true),
            agent_sources: subagents
                .sources(&agents, &feeds, home)
                .map_err(|problem| ConfigError::in_file(&path, problem))?,
        })
    }
}
