//! The start and the end of a call.

use super::{Effect, Inquiry, Transition, Work};
use crate::domain::{
    ATTACH_FILE, CallId, CallStatus, Change, Consent, EventKind, ExecuteCode, Fact, Message, Order,
    Post, Stage, ToolCall, ToolKind, ToolOutput, ToolResult, file_name, limits,
};
use crate::machine::wording::cut_output;
use crate::policy::{Call, Decision};

impl Transition<'_> {
    /// The store refuses the commit if a pause or a revocation has got in first.
    pub(super) fn start_call(
        &mut self,
        index: usize,
        call: &ToolCall,
        kind: ToolKind,
        consent: Option<&Consent>,
        Decision { grants, confinement, .. }: Decision,
    ) {
        self.ledger.push(Change::Unpaused);
        self.ledger
            .changes
            .extend(grants.iter().map(|it| Change::UseGrant(it.key(), self.env.now)));
        self.set_stage(index, Stage::Started(consent.cloned()));
        self.ledger.audit(Fact::CallStarted {
            call: call.id,
            tool: call.tool.clone(),
            approval: consent.map(|consent| consent.approval),
            lent: confinement.loan.items(),
        });
        self.ledger.event(EventKind::CallStarted { call: call.id, tool: call.tool.clone() });
        match kind {
            _ if call.tool == ExecuteCode::NAME => self.start_script(index, kind),
            ToolKind::Internal | ToolKind::Delegation | ToolKind::Scheduling => {
                self.begin(Work::Inquiry(index), Effect::Inquire(Inquiry::of(call)))
            }
            ToolKind::ReadOnly | ToolKind::SideEffects | ToolKind::Script => {
                let effect = Effect::RunTool(call.clone(), Box::new(confinement));
                self.begin(Work::Tools(self.running_tools() + 1), effect)
            }
        }
    }

    pub(super) fn running_tools(&self) -> usize {
        match self.machine.work {
            Some(Work::Tools(running)) => running,
            _ => 0,
        }
    }

    /// The position of a call that is under way.
    pub(super) fn started(&self, call: CallId) -> Option<usize> {
        let index = self.machine.calls.iter().position(|it| it.id == call)?;
        matches!(
            self.machine.run.batch()?.stages.get(index)?,
            Stage::Started(_) | Stage::Scripting(_)
        )
        .then_some(index)
    }

    /// Stores the result of a call that ran to its end, which counts as progress.
    pub(super) fn end_call(&mut self, index: usize, result: ToolResult) {
        self.machine.run.crashes = 0;
        self.close_call(index, result);
    }

    pub(super) fn close_call(&mut self, index: usize, result: ToolResult) {
        if self.script().is_some_and(|script| script.index == index) {
            self.end_script();
        }
        let (status, is_scripted) = (result.status, self.scripted() == Some(index));
        let may_have_run =
            matches!(status, CallStatus::Ok | CallStatus::Error | CallStatus::Uncertain);
        self.holds_result |= may_have_run && !self.is_repeatable(index);
        self.report_to_prompt(self.consent(index).as_ref(), status);
        self.set_stage(index, Stage::Done);
        let Some(call) = self.machine.calls.get(index) else {
            return;
        };
        if status == CallStatus::Uncertain {
            let doubts = self.doubts(call);
            self.ledger.changes.extend(doubts.into_iter().map(Change::Stand));
        }
        let run = &mut self.machine.run;
        if !is_scripted {
            run.course.guard.note(index, call, &result);
        }
        if call.tool == ATTACH_FILE && status == CallStatus::Ok {
            let name = file_name(
                call.arguments.get("path").and_then(|it| it.as_str()).unwrap_or_default(),
            );
            self.ledger.post(Post::File { run: run.id, call: call.id, name });
        }
        let (call, tool) = (call.id, call.tool.clone());
        run.tally.denied_calls += u32::from(status == CallStatus::Denied);
        run.tally.expired_calls += u32::from(status == CallStatus::Expired);
        run.tally.uncertain_calls += u32::from(status == CallStatus::Uncertain);
        if let Some(path) = &result.changed_file
            && run.changed_files.len() < limits::FILES_LISTED
            && !run.changed_files.contains(path)
        {
            run.changed_files.push(path.clone());
        }
        self.ledger.audit(Fact::CallEnded { call, tool: tool.clone(), status });
        self.ledger.event(EventKind::CallEnded { call, tool, status });
        if is_scripted {
            return self.journal(result);
        }
        self.take_check(&result);
        let text = self.shown_part(call, result.text);
        self.append(Message::Result { call, result: ToolResult { text, ..result } });
    }

    pub(super) fn result_room(&self) -> usize {
        self.machine.run.batch().and_then(|batch| batch.room).unwrap_or(limits::TOOL_OUTPUT_SHOWN)
    }

    /// A long text is stored apart, and its two ends stand for it.
    fn shown_part(&mut self, call: CallId, whole: String) -> String {
        let Some(shown) = cut_output(&whole, self.result_room(), call, &self.machine.setup) else {
            return whole;
        };
        let (run, session) = (self.machine.run.id, self.machine.run.session());
        self.ledger.push(Change::Output(ToolOutput { call, run, session, text: whole }));
        shown
    }

    pub(super) fn consent(&self, index: usize) -> Option<Consent> {
        match self.machine.run.batch()?.stages.get(index)? {
            Stage::Ready(it) | Stage::Started(it) | Stage::Scripting(it) | Stage::Joined(it, _) => {
                it.clone()
            }
            _ => None,
        }
    }

    pub(super) fn report_to_prompt(&mut self, consent: Option<&Consent>, status: CallStatus) {
        if let Some(&Consent { approval, .. }) = consent {
            self.ledger.push(Change::CallWent(approval, status));
            self.ledger.post_also(Post::Prompt(approval), &self.posted_elsewhere(approval));
        }
    }

    fn doubts(&self, call: &ToolCall) -> Vec<Order> {
        let caller = self.caller();
        let call = Call { tool: &call.tool, arguments: &call.arguments, caller: &caller };
        let names = self.env.policy.doubts(&call, &self.env.site);
        names.into_iter().map(|name| Order::Doubt(caller.session, name)).collect()
    }
}
