//! Which models answer whom: those that the config names, else the environment's, else the tour.

mod choice;
mod environment;
mod provider;
mod schema;
mod watchdogs;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use self::environment::Environment;
pub use self::provider::{ModelConfig, Source};
use self::provider::{Overrides, Provider};
pub use self::schema::{AgentSection, ModelsSection, ProviderSection};
pub use self::watchdogs::{Watchdogs, WatchdogsSection};
use super::{Home, Secrets, base_url};
use crate::domain::{Agent, Casting, Purpose, Thinking};

pub struct Sections<'a> {
    pub providers: BTreeMap<String, ProviderSection>,
    pub models: ModelsSection,
    /// `[subagents] model`.
    pub child: Option<String>,
    pub agents: &'a BTreeMap<String, AgentSection>,
    pub watchdogs: &'a WatchdogsSection,
}

pub struct ModelsConfig {
    providers: Vec<Provider>,
    main: ModelConfig,
    child: Option<ModelConfig>,
    compaction: Option<ModelConfig>,
    fallback: Option<ModelConfig>,
    thinking: Option<Thinking>,
    /// By name, in lower case.
    agents: BTreeMap<String, AgentModel>,
    /// Likewise.
    aliases: BTreeMap<String, ModelConfig>,
    pub watchdogs: Watchdogs,
}

struct AgentModel {
    model: ModelConfig,
    thinking: Option<Thinking>,
    isolated: bool,
    has_own_model: bool,
    children_model: Option<String>,
}

impl ModelsConfig {
    pub(super) fn new(
        sections: Sections,
        variable: impl Fn(&str) -> Option<String>,
        home: &Home,
        secrets: &mut Secrets,
    ) -> Result<Self, String> {
        let Sections { providers, models, child, agents, watchdogs } = sections;
        let environment = Environment::read(variable, secrets);
        let declared = providers.into_iter();
        let mut providers = declared
            .map(|(name, section)| Provider::new(name, section, &environment, home, secrets))
            .collect::<Result<Vec<_>, _>>()?;
        let main = match models.main {
            None => environment.choice()?,
            named => named,
        };
        if main.is_none() && !providers.is_empty() {
            return Err(
                "there are providers, but no `main = \"<provider>/<model>\"` under [models]".into(),
            );
        }
        providers.extend(environment.providers());

        let role = |key: &str, choice: Option<String>| {
            let model = choice.map(|choice| find(&providers, &choice));
            model.transpose().map_err(|problem| format!("{key}: {problem}"))
        };
        let mut config = Self {
            main: role("models.main", main)?.unwrap_or_else(ModelConfig::tour),
            child: role("subagents.model", child)?,
            compaction: role("models.compaction", models.compaction)?,
            fallback: role("models.fallback", models.fallback)?,
            thinking: models.thinking,
            agents: BTreeMap::new(),
            aliases: BTreeMap::new(),
            watchdogs: watchdogs.resolve()?,
            providers,
        };
        for (name, section) in agents {
            let model = config.agent_model(section, secrets);
            let agent = AgentModel {
                model: model.map_err(|problem| format!("[agents.{name}]: {problem}"))?,
                thinking: section.thinking,
                isolated: section.isolated,
                children_model: section.children_model.clone(),
                has_own_model: section.model.is_some()
                    || section.base_url.is_some()
                    || section.api_key.is_some(),
            };
            config.agents.insert(Agent::key(name), agent);
        }
        for (alias, choice) in models.aliases {
            let model = config
                .named(&choice)
                .map_err(|problem| format!("models.aliases.{alias}: {problem}"))?;
            config.aliases.insert(Agent::key(&alias), model);
        }
        for (name, choice) in
            agents.iter().filter_map(|(name, it)| Some((name, it.children_model.as_ref()?)))
        {
            config.choose(choice, false).ok_or_else(|| {
                format!("[agents.{name}]: `children_model`: no child can use `{choice}`")
            })?;
        }
        Ok(config)
    }

    fn agent_model(
        &self,
        agent: &AgentSection,
        secrets: &mut Secrets,
    ) -> Result<ModelConfig, String> {
        let api_key = agent.api_key.as_ref().map(|key| secrets.resolve("api_key", key).map(Some));
        let mut own = Overrides {
            base_url: agent.base_url.as_ref().map(|url| base_url("base_url", url)).transpose()?,
            api_key: api_key.transpose()?,
        };
        let shared = self.for_children();
        let choice = match &agent.model {
            Some(choice) => choice,
            None if shared.source != Source::Tour => &shared.id,
            None if own.base_url.is_none() && own.api_key.is_none() => return Ok(shared.clone()),
            None => return Err("no shared model is set, so it needs a `model`".into()),
        };
        let (provider, model) = provider_of(&self.providers, choice)?;
        if agent.isolated && provider.script().is_none() && self.is_shared(provider) {
            if own.base_url.is_none() {
                return Err(format!(
                    "it is isolated, but the provider {} is shared. Give it a `base_url`, or a `model` of a provider that has a key of its own and that no role uses",
                    provider.name
                ));
            }
            own.api_key.get_or_insert(None);
        }
        provider.model(model, own)
    }

    fn is_shared(&self, provider: &Provider) -> bool {
        provider.is_ambient || self.roles().any(|(_, model)| split(&model.id).0 == provider.name)
    }

    pub fn main(&self) -> &ModelConfig {
        &self.main
    }

    pub fn is_tour(&self) -> bool {
        self.main.source == Source::Tour
    }

    pub fn thinking(&self, casting: Casting) -> Option<Thinking> {
        let of_agent = self.agent(casting).and_then(|agent| agent.thinking);
        match casting.purpose {
            Purpose::Summary => Some(Thinking::Off),
            Purpose::Reply => casting.plan.thinking.or(of_agent).or(self.thinking),
        }
    }

    fn agent(&self, casting: Casting) -> Option<&AgentModel> {
        self.agents.get(&Agent::key(casting.agent?))
    }

    fn roles(&self) -> impl Iterator<Item = (&str, &ModelConfig)> {
        let optional = [
            ("children", &self.child),
            ("compaction", &self.compaction),
            ("fallback", &self.fallback),
        ];
        let set = optional.into_iter().filter_map(|(role, model)| Some((role, model.as_ref()?)));
        [("main", &self.main)].into_iter().chain(set)
    }

    /// Each role, agent and alias, with its model.
    pub fn in_use(&self) -> impl Iterator<Item = (String, &ModelConfig)> {
        let agents = self.agents.iter().map(|(name, it)| (format!("agent {name}"), &it.model));
        self.roles()
            .map(|(role, model)| (role.to_owned(), model))
            .chain(agents)
            .chain(self.aliases.iter().map(|(alias, model)| (format!("alias {alias}"), model)))
    }

    /// The real models in use that have no price, as `provider/model`.
    pub fn unpriced(&self) -> Vec<&str> {
        let models = self.in_use().map(|(_, model)| model);
        let unpriced = models.filter(|it| it.is_unpriced());
        unpriced.map(|model| model.id.as_str()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn scripts(&self) -> impl Iterator<Item = &PathBuf> {
        self.providers.iter().filter_map(Provider::script)
    }
}

/// The model's own name may hold a `/` too.
fn split(choice: &str) -> (&str, &str) {
    let (provider, model) = choice.split_once('/').unwrap_or((choice, ""));
    (provider.trim(), model.trim())
}

fn provider_of<'a>(
    providers: &'a [Provider],
    choice: &'a str,
) -> Result<(&'a Provider, &'a str), String> {
    let (name, model) = split(choice);
    let found = providers.iter().find(|provider| provider.name.eq_ignore_ascii_case(name));
    Ok((found.ok_or_else(|| format!("there is no [providers.{name}]"))?, model))
}

fn find(providers: &[Provider], choice: &str) -> Result<ModelConfig, String> {
    let (provider, model) = provider_of(providers, choice)?;
    provider.model(model, Overrides::default())
}

#[cfg(test)]
mod tests;
