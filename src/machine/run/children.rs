//! Looking at children, steering and resuming them, and finding agents.

use serde_json::json;

use super::Transition;
use super::hire::{Hire, Hiring};
use super::internal::{Family, Handled, Target};
use crate::domain::{
    Agent, AgentsList, Allowance, Change, CheckAgentRun, Message, Run, RunFolder, RunKind, RunMail,
    RunStatus, SendToAgent, SpawnAgent, ToolCall, limits,
};
use crate::machine::wording::{self, fenced, fill};
use crate::machine::{command, report, setup};

fn not_theirs(run: &Run, what: &str) -> String {
    fill!("not_theirs.md", run = run.id, person = run.authority.requester, what = what)
}

impl Transition<'_> {
    /// Another's child reads like one that does not exist.
    fn own_child<'a>(&self, name: &str, target: Option<&'a Target>) -> Result<&'a Target, String> {
        let own = target.filter(|it| self.machine.run.is_above(&it.status.run));
        own.ok_or_else(|| fill!("unknown_child.md", run = name))
    }

    /// A person may do no more through a model than by a command.
    fn may_oversee(&self, child: &Run) -> Result<(), String> {
        let may = self.caller().requester.may_see(&child.authority.requester);
        may.then_some(()).ok_or_else(|| not_theirs(child, "read or cancel"))
    }

    pub(super) fn check(
        &mut self,
        check: &CheckAgentRun,
        target: Option<&Target>,
    ) -> Result<String, String> {
        let status = &self.own_child(&check.run_id, target)?.status;
        let (child, ending) = (&status.run, status.run.ending());
        if check.cancel {
            self.may_oversee(child)?;
        }
        let by = &self.machine.run.authority.requester;
        let cancel = check.cancel.then(|| command::cancel(child, by, self.env.now)).flatten();
        let folder = RunFolder::new(&self.env.site.layout.sessions, child.session(), child.id);
        let mut report = json!({
            "run_id": child.id,
            "agent": child.agent(),
            "state": status.state(),
            "open_approvals": status.open,
            "cancelling": cancel.is_some(),
            "outcome": ending.map(|ending| ending.outcome()),
            "reason": ending.and_then(|ending| ending.reason()),
            "output": ending.map(|ending| report::child_output(ending, limits::NOTICE_OUTPUT)),
            "result_file": ending.map(|_| folder.result().display().to_string()),
        });
        if let Some((fields, status)) = report.as_object_mut().zip(child.worktree_status()) {
            fields.insert("worktree".into(), report::as_line(&status.to_string()).into());
        }
        self.ledger.changes.extend(cancel.into_iter().flatten());
        Ok(report.to_string())
    }

    pub(super) fn history(&self, name: &str, target: Option<&Target>) -> Result<String, String> {
        let Target { status, page: (start, messages), .. } = self.own_child(name, target)?;
        self.may_oversee(&status.run)?;
        let (end, total) = (*start as usize + messages.len(), status.run.message_count);
        let log = fenced(report::log(messages).trim_end(), "child_output");
        Ok(fill!("history_page.md", start = start, end = end, total = total, log = log))
    }

    pub(super) fn send(&mut self, call: &ToolCall, family: Family) -> Result<Handled, String> {
        let SendToAgent { run_id, message } = call.parse()?;
        let sender = &self.machine.run;
        let sibling = family.target.as_ref().filter(|it| sender.is_beside(&it.status.run));
        let target = sibling.map_or_else(|| self.own_child(&run_id, family.target.as_ref()), Ok)?;
        let RunStatus { run, .. } = &target.status;
        if !self.caller().requester.is(&run.authority.requester) {
            return Err(not_theirs(run, "steer or resume"));
        }
        if message.trim().is_empty() {
            return Err(fill!(
                "bad_arguments.md",
                tool = call.tool,
                problem = "`message` is empty"
            ));
        }
        match (run.ending(), sibling) {
            (None, _) if !run.goes_on() => Err(fill!("is_ending.md", run = run.id)),
            (None, _) => self.steer(run, &message, sibling.is_some()).map(Handled::Done),
            (Some(_), Some(_)) => Err(fill!("sibling_ended.md", run = run.id)),
            (Some(_), None) => self.resume_child(call, target, &message, &family),
        }
    }

    fn steer(
        &mut self,
        target: &Run,
        message: &str,
        is_from_sibling: bool,
    ) -> Result<String, String> {
        if target.unread.iter().map(String::len).sum::<usize>() + message.len() > limits::STEERING {
            return Err(fill!("too_much_unread.md", run = target.id, bytes = limits::STEERING));
        }
        let sender = &self.machine.run;
        let text = match sender.child().filter(|_| is_from_sibling) {
            Some(child) => {
                let message = fenced(&report::as_data(message), "child_output");
                fill!(
                    "steered_by_sibling.md",
                    run = sender.id,
                    agent = report::title(child),
                    message = message
                )
            }
            None => self.owners_words(message),
        };
        // If it stops first, this commit is refused, and the call is made again to find that out.
        self.ledger.push(Change::GoesOn(target.id));
        self.ledger.push(Change::MailRun(target.id, RunMail::Steer { text, is_from_sibling }));
        Ok(fill!("sent.md", run = target.id))
    }

    fn owners_words(&self, message: &str) -> String {
        fill!(
            "steered.md",
            sender = "the one who gave you the task",
            message = wording::disarmed(message)
        )
    }

    /// The new run has the old one's options, and no tool that the old one lacked.
    fn resume_child(
        &mut self,
        call: &ToolCall,
        target: &Target,
        message: &str,
        family: &Family,
    ) -> Result<Handled, String> {
        let old = &target.status.run;
        let resumable = old.child().filter(|child| !child.is_archived).zip(target.past.as_ref());
        let (child, (setup, entries)) =
            resumable.ok_or_else(|| fill!("archived.md", run = old.id))?;
        if let Some(overdraft) = &family.overdraft {
            return Ok(Handled::OverBudget(Box::new(overdraft.clone())));
        }
        let agents = setup::agents(&self.caller(), &family.passed, self.env);
        let agent = self.find_agent(&agents, Some(&child.agent))?;
        let agent = &Agent { mode: agent.mode.max(setup.mode), ..agent.clone() };
        let cap = old.caps.iter().find(|(id, _)| *id == old.id);
        let task = SpawnAgent {
            label: child.label.clone(),
            role: Some(child.role),
            tools: Some(setup.tools.iter().map(|tool| tool.name.clone()).collect()),
            budget: cap.map(|(_, it)| Allowance { tokens: it.tokens, cost: it.cost }),
            cleanup: Some(child.cleanup),
            ..SpawnAgent::default()
        };
        let mut hiring = Hiring::new(self, call.id, &agents);
        let (brief, inherited) = (self.owners_words(message), Some(entries.clone()));
        let mut new = hiring.hire(Hire { agent, task, brief, inherited, resumes: Some(old) });
        new.plan = old.plan.clone();
        if let (RunKind::Child(heir), Some(_)) = (&mut new.kind, &child.workplace.own) {
            heir.workplace = child.workplace.clone();
            heir.workplace.reopen();
        }
        self.launch(call, vec![new], false, Vec::new(), family)
    }

    /// Those that have the most of the words come first, and words in a name count double.
    pub(super) fn list_agents(&self, AgentsList { query }: &AgentsList, family: &Family) -> String {
        const WORDS: usize = 16;
        let agents = setup::agents(&self.caller(), &family.passed, self.env);
        let query = query.to_lowercase();
        let words: Vec<_> = query
            .split(|it: char| !it.is_alphanumeric())
            .filter(|it| !it.is_empty())
            .take(WORDS)
            .collect();
        let score = |agent: &Agent| {
            let has = |text: String| words.iter().filter(|word| text.contains(**word)).count();
            2 * has(agent.name.to_lowercase()) + has(agent.description.to_lowercase())
        };
        let scored =
            setup::spawnable(&agents, &self.machine.setup).into_iter().map(|it| (score(it), it));
        let mut found: Vec<_> =
            scored.filter(|(score, _)| *score > 0 || words.is_empty()).collect();
        found.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
        let shown = found.iter().take(limits::ROSTER_AGENTS).map(|(_, agent)| *agent);
        let shown = wording::roster(shown, 2 * limits::ROSTER_DESCRIPTION);
        match found.len() {
            0 => fill!("no_agent_found.md"),
            1..=limits::ROSTER_AGENTS => shown,
            all => {
                format!("{shown}\n{}", fill!("roster_more.md", count = all - limits::ROSTER_AGENTS))
            }
        }
    }

    /// Moves what it has been told into its transcript.
    pub(super) fn read_unread(&mut self) {
        for text in std::mem::take(&mut self.machine.run.unread) {
            self.append(Message::Heard(text));
        }
    }
}
