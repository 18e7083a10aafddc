//! Charging for model calls, and what happens when a budget is used up.

use serde_json::{Map, json};

use super::{Moved, Transition};
use crate::domain::{
    Account, Approval, ApprovalId, Change, Failure, Leave, Meter, Overdraft, Phase, Reason,
    RequestKind, Run, Spend, Terms, Time, ToolCall, UsageHeading, UsageLine,
};

/// They need no precondition, so they can be stored with a step or without one.
pub fn charges(run: &Run, Spend { model, usage }: Spend, now: Time) -> Vec<Change> {
    let (day, audience) = (now.date_naive(), run.authority.audience);
    let trees = run.lineage.iter().chain([&run.id]).map(|id| Account::Tree(*id));
    let accounts = trees.chain([Account::Session(run.session()), Account::Day(audience, day)]);
    let charge = |account| Change::Charge(account, Meter { used: usage, ..Meter::default() });
    let (person, agent) = (run.authority.requester.clone(), run.agent().map(str::to_owned));
    let heading = UsageHeading { day, audience, person, agent, model };
    let line = UsageLine { heading, calls: 1, unpriced_calls: usage.cost.is_none().into(), usage };
    accounts.map(charge).chain([Change::Usage(line)]).collect()
}

impl Transition<'_> {
    pub(super) fn charge(&mut self, spent: Vec<Spend>) {
        for spend in spent {
            self.machine.run.usage.add(spend.usage);
            self.ledger.changes.extend(charges(&self.machine.run, spend, self.env.now));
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
        let request = Approval {
            kind: RequestKind::Budget,
            account: Some(overdraft.account),
            ..self.new_request(call, terms)
        };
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
