//! `spawn_agent` and `check_agent_run`. What they do is stored with their result, so a
//! crash can neither lose a child nor make two.

use serde_json::json;

use super::Transition;
use crate::domain::{
    CheckAgentRun, Course, Message, RunFolder, RunKind, RunStatus, SpawnAgent, Tally,
};
use crate::machine::ledger::NewRun;
use crate::machine::wording::{self, fill};
use crate::machine::{command, setup};
use crate::policy::Caller;

impl Transition<'_> {
    pub(super) fn spawn(
        &mut self,
        spawn: SpawnAgent,
        siblings: &[RunStatus],
    ) -> Result<String, String> {
        let env = self.env;
        let agent = env.catalog.agent(&spawn.agent).ok_or_else(|| {
            let names: Vec<_> =
                env.catalog.agents.iter().map(|agent| agent.name.as_str()).collect();
            fill!("unknown_agent.md", agent = spawn.agent, agents = names.join(", "))
        })?;
        let asking = siblings.iter().find_map(|child| Some((child.run.id, child.open.first()?)));
        if let Some((run, approval)) = asking.filter(|_| !env.delegation.spawn_while_asking) {
            return Err(fill!("spawn_while_asking.md", run = run, approval = approval));
        }
        if siblings.len() >= env.delegation.max_children {
            return Err(fill!("spawn_too_many.md", count = siblings.len()));
        }

        let parent = &mut self.machine.run;
        let id = env.ids.next();
        let folder = RunFolder::new(&env.site.layout.sessions, parent.session(), id);
        let caller =
            Caller::new(&parent.authority, id, Some(&agent.name), parent.depth() + 1, env.people);
        let child = NewRun {
            id,
            authority: parent.authority.clone(),
            kind: RunKind::Child { parent: parent.id, agent: agent.name.clone() },
            setup: setup::for_child(agent, &folder, &caller, env),
            opening: Message::opening(wording::brief(spawn.context.as_deref(), &spawn.task)),
            lineage: parent.lineage.iter().copied().chain([parent.id]).collect(),
            plan: agent.plan.clone(),
            course: Course::default(),
            floor: None,
            tally: Tally::default(),
        };
        parent.children.push(id);
        self.ledger.changes.extend(child.into_changes(env));
        let accepted = json!({
            "run_id": id,
            "scope_id": folder.scope,
            "state": "accepted",
            "control_tool": CheckAgentRun::NAME,
            "note": fill!("spawn_accepted.md"),
        });
        Ok(accepted.to_string())
    }

    pub(super) fn check(
        &mut self,
        check: CheckAgentRun,
        found: Option<&RunStatus>,
    ) -> Result<String, String> {
        let caller = &self.machine.run;
        let owned =
            |it: &&RunStatus| it.run.parent().is_some() && it.run.session() == caller.session();
        // Another session's run reads like one that does not exist.
        let status =
            found.filter(owned).ok_or_else(|| fill!("unknown_child.md", run = check.run_id))?;
        let (child, ending) = (&status.run, status.run.ending());
        let cancel = check
            .cancel
            .then(|| command::cancel(child, &caller.authority.requester, self.env.now))
            .flatten();
        let folder = RunFolder::new(&self.env.site.layout.sessions, child.session(), child.id);
        let report = json!({
            "run_id": child.id,
            "agent": child.agent(),
            "state": status.state(),
            "open_approvals": status.open,
            "cancelling": cancel.is_some(),
            "outcome": ending.map(|ending| ending.outcome()),
            "reason": ending.and_then(|ending| ending.reason()),
            "output": ending.map(wording::child_output),
            "result_file": ending.map(|_| folder.result().display().to_string()),
        });
        self.ledger.changes.extend(cancel.into_iter().flatten());
        Ok(report.to_string())
    }
}
