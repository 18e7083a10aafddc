//! Charging for model calls, and what happens when a budget is used up.

use serde_json::{Map, json};

use super::{Moved, Transition};
use crate::domain::{
    Account, Approval, ApprovalId, Change, Failure, Leave, Meter, Overdraft, Phase, Reason,
    RequestKind, Spend, Terms, ToolCall, UsageHeading, UsageLine,
};

impl Transition<'_> {
    pub(super) fn charge(&mut self, spent: Vec<Spend>) {
        let (run, day) = (&mut self.machine.run, self.env.now.date_naive());
        let (audience, person) = (run.authority.audience, run.authority.requester.clone());
        for Spend { model, usage } in spent {
            run.usage.add(usage);
            let trees = run.lineage.iter().chain([&run.id]).map(|id| Account::Tree(*id));
            for account in
                trees.chain([Account::Session(run.session()), Account::Day(audience, day)])
            {
                self.ledger
                    .push(Change::Charge(account, Meter { used: usage, ..Meter::default() }));
            }
            let (person, agent) = (person.clone(), run.agent().map(str::to_owned));
            let heading = UsageHeading { day, audience, person, agent, model };
            let unpriced_calls = usage.cost.is_none().into();
            self.ledger.push(Change::Report(UsageLine {
                heading,
                calls: 1,
                unpriced_calls,
                usage,
            }));
        }
    }

    pub(super) fn meet_budget(&mut self, overdraft: Overdraft) {
        // A spawn goes back to the gate.
        self.interrupt_call();
        let run = &self.machine.run;
        if run.authority.unattended || run.course.leave_refused {
            return self.stop(Failure::new(Reason::BudgetExhausted, overdraft.to_string()));
        }
        self.carry_batch(|mut batch| {
            batch.leave = Some(Box::new(Leave { overdraft, request: None }));
            Phase::Calling(batch)
        });
    }

    pub(super) fn leave(&self) -> Option<&Leave> {
        self.machine.run.batch()?.leave.as_deref()
    }

    pub(super) fn ask_leave(&mut self, overdraft: &Overdraft) -> Moved {
        if !self.may_step_aside() {
            return Moved::No;
        }
        let call = ToolCall {
            id: self.env.ids.next(),
            tool: RequestKind::Budget.to_string(),
            arguments: json!({"budget": overdraft.to_string()}),
            provider_id: String::new(),
            extra: Map::new(),
        };
        let approvers = overdraft.approvers(self.machine.run.authority.audience);
        let terms = Terms {
            rules: vec![format!("budgets.{}", overdraft.name())],
            remarks: vec![
                "A yes allows as much again. A no ends the run with what it has.".to_owned(),
            ],
            ..Terms::once_by(approvers)
        };
        let request = Approval { kind: RequestKind::Budget, ..self.new_request(call, terms) };
        if let Some(leave) = self.machine.run.batch_mut().and_then(|batch| batch.leave.as_mut()) {
            leave.request = Some(request.id);
        }
        self.park_on(vec![request]);
        Moved::Yes
    }

    /// The overdraft, if this was the request for leave.
    pub(super) fn take_leave(&mut self, request: ApprovalId) -> Option<Overdraft> {
        let leave =
            self.machine.run.batch_mut()?.leave.take_if(|it| it.request == Some(request))?;
        self.machine.open.retain(|open| *open != request);
        Some(leave.overdraft)
    }
}
