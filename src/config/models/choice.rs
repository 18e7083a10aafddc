//! The models that a definition or a spawn may name, and which one is then asked.

use std::collections::BTreeMap;

use super::{ModelConfig, ModelsConfig, Source, find, provider_of, split};
use crate::domain::{Agent, AgentSettings, Casting, Plan, Purpose};

impl ModelConfig {
    pub(super) fn is_unpriced(&self) -> bool {
        self.price.is_none() && matches!(self.source, Source::Remote(_))
    }
}

impl ModelsConfig {
    /// By a role, an alias or `provider/model`.
    pub(super) fn named(&self, name: &str) -> Result<ModelConfig, String> {
        match Agent::key(name).as_str() {
            Plan::MAIN => Ok(self.main.clone()),
            Plan::COMPACTION => Ok(self.for_summaries().clone()),
            key => self.aliases.get(key).cloned().map_or_else(|| find(&self.providers, name), Ok),
        }
    }

    /// What a plan calls the model, if a run may have it. It may not have a provider that only the
    /// environment brings, nor an isolated agent's.
    pub fn choose(&self, name: &str, needs_price: bool) -> Option<String> {
        let key = Agent::key(name);
        if [Plan::MAIN, Plan::COMPACTION].contains(&key.as_str()) || self.aliases.contains_key(&key)
        {
            return Some(key);
        }
        let mut known = self.roles().map(|(_, model)| model).chain(self.aliases.values());
        let by_bare_name = known.find(|model| split(&model.id).1.eq_ignore_ascii_case(&key));
        let id = by_bare_name.map_or(name, |model| &model.id);
        let (provider, _) = provider_of(&self.providers, id).ok()?;
        let uses_it = |model: &ModelConfig| split(&model.id).0 == provider.name;
        let is_common =
            self.roles().map(|(_, model)| model).chain(self.aliases.values()).any(uses_it);
        let is_apart =
            provider.is_ambient || self.agents.values().any(|it| it.isolated && uses_it(&it.model));
        let model = find(&self.providers, id).ok().filter(|_| is_common || !is_apart)?;
        (!(needs_price && model.is_unpriced())).then_some(model.id)
    }

    fn for_summaries(&self) -> &ModelConfig {
        self.compaction.as_ref().unwrap_or(&self.main)
    }

    pub(super) fn for_children(&self) -> &ModelConfig {
        self.child.as_ref().unwrap_or(self.for_summaries())
    }

    /// The model to ask, and those to fail over to, in order. A plan's model that the config no
    /// longer has is passed over.
    pub fn cast(&self, casting: Casting) -> (ModelConfig, Vec<ModelConfig>) {
        let agent = self.agent(casting);
        if let Some(agent) = agent.filter(|agent| agent.isolated) {
            return (agent.model.clone(), Vec::new());
        }
        let shared = match (casting.purpose, casting.agent) {
            (Purpose::Summary, _) => self.for_summaries(),
            (Purpose::Reply, Some(_)) => self.for_children(),
            (Purpose::Reply, None) => &self.main,
        };
        let planned = casting.plan.model.as_ref().and_then(|name| self.named(name).ok());
        let own = planned.or_else(|| agent.map(|agent| agent.model.clone()));
        let first =
            own.filter(|_| casting.purpose == Purpose::Reply).unwrap_or_else(|| shared.clone());
        // The tour never takes over from a model.
        let spares = [shared].into_iter().chain(&self.fallback);
        let mut spares: Vec<_> =
            spares.filter(|it| **it != first && it.source != Source::Tour).cloned().collect();
        spares.dedup();
        (first, spares)
    }

    pub fn agent_settings(&self) -> BTreeMap<String, AgentSettings> {
        let settings = self.agents.iter().map(|(name, it)| {
            let (has_own_model, children_model) = (it.has_own_model, it.children_model.clone());
            (name.clone(), AgentSettings { has_own_model, thinking: it.thinking, children_model })
        });
        settings.collect()
    }
}
