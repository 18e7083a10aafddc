//! What a policy depends on in `layby.toml`, read without any secret.

use std::path::PathBuf;

use super::schema::ConfigFile;
use super::secret::file_named;
use super::{AgentSources, ConfigError, Home, People, Secrets, read_toml};
use crate::domain::Roster;

pub struct Outline {
    pub roster: Roster,
    /// The names under `[secrets]`.
    pub lendable: Vec<String>,
    pub secret_files: Vec<PathBuf>,
    pub platforms: Vec<String>,
    pub delegation: bool,
    pub agent_sources: AgentSources,
}

impl Outline {
    /// A missing file is an empty one.
    pub fn load(home: &Home) -> Result<Self, ConfigError> {
        let path = home.config();
        let file = path.symlink_metadata().is_ok().then(|| read_toml(&path)).transpose()?;
        let ConfigFile { providers, agents, subagents, secrets, mut people, chat, .. } =
            file.unwrap_or_default();
        let tokens: Vec<_> = people.values_mut().filter_map(|person| person.token.take()).collect();
        let keys = providers.values().filter_map(|provider| provider.api_key.as_ref());
        let keys = keys.chain(agents.values().filter_map(|agent| agent.api_key.as_ref()));
        let of_chat = chat.slack.iter().flat_map(|slack| [&slack.bot_token, &slack.signing_secret]);
        let written = secrets.values().chain(&tokens).chain(keys).chain(of_chat);
        let people = People::new(people, Default::default(), &mut Secrets::new(home.root()))
            .map_err(|problem| ConfigError::in_file(&path, problem))?;
        Ok(Self {
            roster: people.roster,
            secret_files: written.filter_map(|it| file_named(it, home.root())).collect(),
            lendable: secrets.into_keys().collect(),
            platforms: chat.slack.iter().map(|_| "slack".to_owned()).collect(),
            delegation: subagents.enabled.unwrap_or(true),
            agent_sources: subagents
                .sources(&agents, home)
                .map_err(|problem| ConfigError::in_file(&path, problem))?,
        })
    }
}
