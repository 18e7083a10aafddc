//! The one gate that every call passes.

use super::{Effect, Moved, Transition, Work};
use crate::domain::{
    CallStatus, Change, Consent, Fact, Lapse, Mode, Permission, Stage, Terms, ToolCall, ToolKind,
    ToolResult, limits, to_json,
};
use crate::machine::preview::Preview;
use crate::machine::setup;
use crate::machine::wording::fill;
use crate::policy::{Call, Caller, Decision, panel};

enum Passage {
    Run(ToolKind),
    Hold(Stage),
    Refuse(ToolResult),
}

impl Transition<'_> {
    /// Takes the batch's calls in order. It parks only when no other call is left to run, or
    /// when one that was approved must be asked about again.
    pub(super) fn next_call(&mut self) -> Moved {
        if let Some(leave) = self.leave() {
            return self.ask_leave(&leave.overdraft.clone());
        }
        if let Some(script) = self.script().cloned() {
            return self.next_of_script(script);
        }
        let stages = self.stages();
        let next =
            stages.iter().find(|(_, stage)| matches!(stage, Stage::Ready(_) | Stage::Lapsed(_)));
        let any = |is: fn(&Stage) -> bool| stages.iter().any(|(_, stage)| is(stage));
        match next {
            Some((_, Stage::Ready(_))) if self.env.draining => Moved::No,
            Some((index, Stage::Ready(consent))) => self.pass_gate(*index, consent.as_ref()),
            _ if self.gathers_reads => Moved::No,
            Some(_) => self.park(),
            None if any(|it| matches!(it, Stage::Held | Stage::Question)) => self.park(),
            None if any(|it| matches!(it, Stage::Joined(..))) => self.wait(),
            None => self.end_round(),
        }
    }

    pub(super) fn pass_gate(&mut self, index: usize, consent: Option<&Consent>) -> Moved {
        let calls = self.machine.calls.clone();
        let consent_fits = |call: &&ToolCall| consent.is_none_or(|it| it.digest == call.digest());
        let Some(call) = calls.get(index).filter(consent_fits) else {
            self.gathers_reads = false;
            self.stop(super::recover::damage());
            return Moved::Yes;
        };
        let (decision, passage) = self.judge(call, consent);
        let only_reads = matches!(passage, Passage::Run(kind) if kind == ToolKind::ReadOnly || decision.only_reads);
        if self.gathers_reads && !only_reads {
            return Moved::No;
        }
        // Nothing is recorded, since it is judged anew when the pause ends.
        if matches!(passage, Passage::Run(_)) && self.env.standing.pause().is_some() {
            return Moved::No;
        }
        // The store may refuse a start, which would lose the result with it. And a doubt that
        // the result raises counts only once it is stored.
        if matches!(passage, Passage::Run(_)) && self.holds_result {
            self.begin(Work::Interlude, Effect::Proceed);
            return Moved::Yes;
        }
        self.record(call, consent, &decision);
        match passage {
            Passage::Refuse(result) => {
                if result.status == CallStatus::Denied {
                    self.note_refusal(call, &decision);
                }
                self.close_call(index, result);
            }
            Passage::Run(kind) => {
                self.start_call(index, call, kind, consent, decision);
                self.gathers_reads = only_reads
                    && self.script().is_none()
                    && self.running_tools() < limits::PARALLEL_CALLS;
            }
            Passage::Hold(stage) => {
                self.report_to_prompt(consent, CallStatus::NotRun);
                self.set_stage(index, stage);
            }
        }
        Moved::Yes
    }

    pub(super) fn record(
        &mut self,
        call: &ToolCall,
        consent: Option<&Consent>,
        decision: &Decision,
    ) {
        // The second pass of an approved call need not repeat them.
        let audited =
            consent.is_none() && to_json(&call.arguments).len() <= limits::AUDITED_ARGUMENTS;
        let run = &self.machine.run;
        self.ledger.audit(Fact::Decision {
            call: call.id,
            tool: call.tool.clone(),
            arguments: audited.then(|| call.arguments.clone()),
            digest: call.digest(),
            effect: decision.effect,
            rules: decision.rules.clone(),
            policy: self.env.policy.digest,
            approval: consent.map(|consent| consent.approval),
            grants: decision.grants.iter().map(|grant| grant.id).collect(),
            agent: run.agent().map(str::to_owned),
            depth: run.depth(),
            origin: run.authority.origin,
            worktree: run.worktree().cloned().map(Box::new),
            script: self.script_of(call).map(|script| script.id),
        });
    }

    /// For what a call does in another tool's name: whether that needs nobody's yes. The error is its denial.
    pub(super) fn allows(&mut self, call: &ToolCall) -> Result<bool, String> {
        let (decision, passage) = self.judge(call, None);
        self.record(call, None, &decision);
        match passage {
            Passage::Refuse(result) => Err(result.text),
            Passage::Hold(_) => Ok(false),
            Passage::Run(_) => {
                let used =
                    decision.grants.iter().map(|it| Change::UseGrant(it.key(), self.env.now));
                self.ledger.changes.extend(used);
                Ok(true)
            }
        }
    }

    fn judge(&self, call: &ToolCall, consent: Option<&Consent>) -> (Decision, Passage) {
        let offered = &self.machine.setup;
        let Some(tool) = self.env.site.tool(&call.tool) else {
            let names: Vec<_> = offered.tools.iter().map(|tool| tool.name.as_str()).collect();
            let text = fill!("unknown_tool.md", tool = call.tool, tools = names.join(", "));
            return (Decision::deny("unknown_tool"), Passage::Refuse(ToolResult::error(text)));
        };
        let not_offered =
            || (!offered.offers(&call.tool)).then(|| "not_offered_to_this_run".into());
        let bar = setup::bar(tool, &self.caller(), self.env).or_else(not_offered);
        let bar = bar.or_else(|| self.is_out_of_reach(call).then(|| "not_for_scripts".into()));
        let mut decision = match (bar, (tool.check)(call)) {
            (Some(rule), _) => Decision::deny(&rule),
            (None, Ok(())) => {
                tightened(self.decide(call, consent.is_some()), tool.kind, offered.mode)
            }
            (None, Err(problem)) => {
                let text = fill!("bad_arguments.md", tool = call.tool, problem = problem);
                return (Decision::deny("bad_arguments"), Passage::Refuse(ToolResult::error(text)));
            }
        };
        let passage = match (decision.effect, consent.zip(decision.terms.as_ref())) {
            (Permission::Deny, _) => Passage::Refuse(denial(call, &decision)),
            (Permission::Allow, _) => Passage::Run(tool.kind),
            (Permission::Ask, None) if self.script().is_some_and(|it| !it.is_sealed) => {
                decision = Decision::deny("script_cannot_park");
                Passage::Refuse(ToolResult::new(CallStatus::Denied, fill!("script_cannot_park.md")))
            }
            (Permission::Ask, None) => Passage::Hold(Stage::Held),
            (Permission::Ask, Some((consent, terms))) => {
                match self.lapse(call, consent, terms, &decision) {
                    Some(lapse) => {
                        decision.rules.push(lapse.to_string());
                        Passage::Hold(Stage::Lapsed(lapse))
                    }
                    None => {
                        decision.effect = Permission::Allow;
                        Passage::Run(tool.kind)
                    }
                }
            }
        };
        (decision, passage)
    }

    /// Once people have been asked about a call, it is theirs to decide and no grant's.
    pub(super) fn decide(&self, call: &ToolCall, was_asked: bool) -> Decision {
        let (env, caller) = (self.env, self.caller());
        let caller = Caller { unattended: caller.unattended && !was_asked, ..caller };
        let call = Call { tool: &call.tool, arguments: &call.arguments, caller: &caller };
        env.policy.decide(&call, &env.site, (!was_asked).then_some((env.standing, env.now)))
    }

    /// Holds a consent against the policy, the people and the file as they are now.
    fn lapse(
        &self,
        call: &ToolCall,
        consent: &Consent,
        terms: &Terms,
        decision: &Decision,
    ) -> Option<Lapse> {
        let requester = &self.machine.run.authority.requester;
        if !panel::is_satisfied(terms, &consent.by, requester, self.env.people) {
            return Some(Lapse::Approvers);
        }
        if !terms.loan.is_within(&consent.loan) {
            return Some(Lapse::Loan);
        }
        if let Some(version) = self.env.site.tool(&call.tool).and_then(|tool| tool.version) {
            return (Some(version) != consent.basis).then_some(Lapse::Tool);
        }
        let preview = Preview::of(call, &decision.confinement.directory, &self.env.site)?;
        (Some(preview.basis()) != consent.basis && !preview.changes_nothing())
            .then_some(Lapse::File)
    }
}

fn tightened(decision: Decision, kind: ToolKind, mode: Mode) -> Decision {
    let may_change =
        matches!(kind, ToolKind::SideEffects | ToolKind::Scheduling) && !decision.only_reads;
    match (mode, decision.effect) {
        (Mode::Plan, Permission::Allow | Permission::Ask) if may_change => {
            Decision::deny("agent_only_reads")
        }
        (Mode::Plan | Mode::DontAsk, Permission::Ask) => Decision::deny("agent_does_not_ask"),
        _ => decision,
    }
}

fn denial(call: &ToolCall, decision: &Decision) -> ToolResult {
    let (rules, remarks) = (decision.rules.join(", "), decision.remarks.join(" "));
    let text = match decision.rules.iter().any(|rule| rule == Decision::UNATTENDED) {
        true => fill!("denied_unattended.md"),
        false => fill!("denied_by_policy.md", tool = call.tool, rules = rules, remarks = remarks),
    };
    ToolResult::new(CallStatus::Denied, text)
}
