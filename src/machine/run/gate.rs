//! The one gate that every call passes, and the start and end of a call.

use super::{Effect, Inquiry, Moved, Transition, Work};
use crate::domain::{
    CallStatus, Consent, EventKind, Fact, Message, Permission, Phase, Stage, ToolCall, ToolInfo,
    ToolKind, ToolResult, limits, to_json,
};
use crate::machine::setup;
use crate::machine::wording::fill;
use crate::policy::Decision;

enum Passage {
    Run(ToolKind),
    Hold,
    Refuse(ToolResult),
}

impl Transition<'_> {
    /// Takes the batch's calls in order. It parks only when no other call is left to run.
    pub(super) fn next_call(&mut self) -> Moved {
        let stages = self.stages();
        let ready = stages.iter().find_map(|(index, stage)| match stage {
            Stage::Ready(consent) => Some((*index, *consent)),
            _ => None,
        });
        match ready {
            Some(_) if self.env.draining => return Moved::No,
            Some((index, consent)) => self.pass_gate(index, consent),
            None if stages.iter().any(|(_, stage)| *stage == Stage::Held) => self.park(),
            None => self.machine.run.phase = Phase::Thinking,
        }
        Moved::Yes
    }

    fn pass_gate(&mut self, index: usize, consent: Option<Consent>) {
        let calls = self.machine.calls.clone();
        let consent_fits = |call: &&ToolCall| consent.is_none_or(|it| it.digest == call.digest());
        let Some(call) = calls.get(index).filter(consent_fits) else {
            return self.stop(super::recover::damage());
        };
        let (decision, passage) = self.judge(call, consent.is_some());
        let approval = consent.map(|consent| consent.approval);
        // The second pass of an approved call need not repeat them.
        let audited =
            consent.is_none() && to_json(&call.arguments).len() <= limits::AUDITED_ARGUMENTS;
        self.ledger.audit(Fact::Decision {
            call: call.id,
            tool: call.tool.clone(),
            arguments: audited.then(|| call.arguments.clone()),
            digest: call.digest(),
            effect: decision.effect,
            rules: decision.rules,
            policy: self.env.policy.digest,
            approval,
            grants: Vec::new(),
            agent: self.machine.run.agent().map(str::to_owned),
            depth: self.machine.run.depth(),
            origin: self.machine.run.authority.origin,
        });
        match passage {
            Passage::Refuse(result) => self.close_call(index, result),
            Passage::Hold => self.set_stage(index, Stage::Held),
            Passage::Run(kind) => {
                self.set_stage(index, Stage::Started(consent));
                self.ledger.audit(Fact::CallStarted {
                    call: call.id,
                    tool: call.tool.clone(),
                    approval,
                    lent: Vec::new(),
                });
                self.ledger
                    .event(EventKind::CallStarted { call: call.id, tool: call.tool.clone() });
                match kind {
                    ToolKind::Delegation => {
                        self.begin(Work::Inquiry(index), Effect::Inquire(Inquiry::of(call)))
                    }
                    _ => self.begin(Work::Tool(index), Effect::RunTool(call.clone())),
                }
            }
        }
    }

    fn judge(&self, call: &ToolCall, consented: bool) -> (Decision, Passage) {
        let (run, offered) = (&self.machine.run, &self.machine.setup);
        let Some(tool) = self.tool(call) else {
            let names: Vec<_> = offered.tools.iter().map(|tool| tool.name.as_str()).collect();
            let text = fill!("unknown_tool.md", tool = call.tool, tools = names.join(", "));
            return (Decision::deny("unknown_tool"), Passage::Refuse(ToolResult::error(text)));
        };
        let mut decision =
            setup::permission(tool, run.authority.audience, run.parent().is_some(), self.env);
        if decision.effect != Permission::Deny && !offered.offers(&call.tool) {
            decision = Decision::deny("not_offered_to_this_run");
        }
        let denied = |text| Passage::Refuse(ToolResult::new(CallStatus::Denied, text));
        let passage = match (decision.effect, (tool.check)(call)) {
            (Permission::Deny, _) => denied(fill!(
                "denied_by_policy.md",
                tool = call.tool,
                rules = decision.rules.join(", ")
            )),
            (_, Err(problem)) => {
                decision = Decision::deny("bad_arguments");
                Passage::Refuse(ToolResult::error(fill!(
                    "bad_arguments.md",
                    tool = call.tool,
                    problem = problem
                )))
            }
            (Permission::Ask, _) if !consented && run.authority.unattended => {
                decision.effect = Permission::Deny;
                decision.rules.push("approval_required_unattended".to_owned());
                denied(fill!("denied_unattended.md"))
            }
            (Permission::Ask, _) if !consented => Passage::Hold,
            (Permission::Ask | Permission::Allow, _) => {
                decision.effect = Permission::Allow;
                Passage::Run(tool.kind)
            }
        };
        (decision, passage)
    }

    pub(super) fn tool(&self, call: &ToolCall) -> Option<&ToolInfo> {
        self.env.tools.iter().find(|tool| tool.spec.name == call.tool)
    }

    /// Stores the result of a call that ran to its end, which counts as progress.
    pub(super) fn end_call(&mut self, index: usize, result: ToolResult) {
        self.machine.run.crashes = 0;
        self.close_call(index, result);
    }

    pub(super) fn close_call(&mut self, index: usize, result: ToolResult) {
        self.set_stage(index, Stage::Done);
        let Some(call) = self.machine.calls.get(index) else {
            return;
        };
        let (call, tool, status) = (call.id, call.tool.clone(), result.status);
        let run = &mut self.machine.run;
        run.tally.denied_calls += u32::from(status == CallStatus::Denied);
        run.tally.uncertain_calls += u32::from(status == CallStatus::Uncertain);
        if let Some(path) = &result.changed_file
            && run.changed_files.len() < limits::FILES_LISTED
            && !run.changed_files.contains(path)
        {
            run.changed_files.push(path.clone());
        }
        self.ledger.audit(Fact::CallEnded { call, tool: tool.clone(), status });
        self.ledger.event(EventKind::CallEnded { call, tool, status });
        self.append(Message::Result { call, result });
    }
}
