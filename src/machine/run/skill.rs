//! The tool `skills`.

use super::Transition;
use super::internal::{Family, Handled};
use crate::domain::{Agent, Agents, Skill, SpawnAgent, ToolCall, UseSkill, limits, text};
use crate::machine::wording::{self, fill};
use crate::machine::{setup, skills};

impl Transition<'_> {
    pub(super) fn use_skill(
        &mut self,
        call: &ToolCall,
        mut family: Family,
    ) -> Result<Handled, String> {
        let UseSkill { name, task } = call.parse()?;
        let catalog = setup::agents(&self.caller(), &[], self.env).catalog;
        let Some(name) = name.filter(|it| !it.trim().is_empty()) else {
            return Ok(Handled::Done(wording::lines_or_none(skills::listed(&catalog))));
        };
        let skill = self.find_skill(&Agents { catalog: catalog.clone(), passed: &[] }, &name)?;
        let is_other = |agent: &&String| {
            self.machine.run.agent().is_none_or(|own| Agent::key(own) != Agent::key(agent))
        };
        let Some(agent) = skill.subagent.as_ref().filter(is_other) else {
            return Ok(Handled::Done(skills::instructions(
                &skill,
                task.as_deref().unwrap_or_default(),
            )));
        };
        // It is a spawn, and the policy is asked as for one.
        let arguments = skills::spawn(&skill.name, agent, task.as_deref().unwrap_or_default());
        let spawn = ToolCall { tool: SpawnAgent::NAME.to_owned(), arguments, ..call.clone() };
        if !self.allows(&spawn)? {
            return Err(fill!("skill_needs_spawn.md", name = skill.name, agent = agent));
        }
        match family.overdraft.take() {
            Some(overdraft) => Ok(Handled::OverBudget(Box::new(overdraft))),
            None => self.spawn(&spawn, family),
        }
    }

    pub(super) fn find_skill(&self, agents: &Agents, name: &str) -> Result<Skill, String> {
        let may_use = |it: &&Skill| {
            self.machine.setup.offers(UseSkill::NAME)
                && (!it.is_for_people || self.machine.run.command().is_some())
        };
        let skill = agents.catalog.skill(name).filter(may_use).cloned();
        skill.ok_or_else(|| fill!("unknown_skill.md", name = text::excerpt(name, limits::LABEL)))
    }

    /// For a spawn that names a skill.
    pub(super) fn check_skill(
        skill: &Skill,
        agents: &Agents,
        chosen: Option<&str>,
    ) -> Result<(), String> {
        match &skill.subagent {
            Some(agent) if agents.named(agent).is_none() => {
                Err(fill!("skill_no_agent.md", name = skill.name, agent = agent))
            }
            Some(agent) if chosen.map(Agent::key) != Some(Agent::key(agent)) => {
                Err(fill!("skill_elsewhere.md", name = skill.name, agent = agent))
            }
            _ => Ok(()),
        }
    }
}
