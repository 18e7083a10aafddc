//! Parking on requests, taking their answers and going on.

use super::{Moved, Transition};
use crate::domain::{
    Answer, Approval, CallStatus, Change, Choice, Consent, EventKind, Fact, Failure, Phase, Post,
    Reason, RunKind, SessionMail, Stage, ToolResult, limits, to_json,
};
use crate::machine::wording;

impl Transition<'_> {
    pub(super) fn park(&mut self) {
        let requests = self.requests();
        let size: usize = requests.iter().map(|(_, request)| to_json(request).len()).sum();
        if size > limits::PARK {
            let detail = format!(
                "the calls that need approval take {size} bytes; a park holds {}",
                limits::PARK
            );
            return self.stop(Failure::new(Reason::ParkTooLarge, detail));
        }
        self.machine.open = requests.iter().map(|(_, request)| request.id).collect();
        for (index, request) in requests {
            self.set_stage(index, Stage::Asked(request.id));
            let (call, tool) = (request.call.id, request.call.tool.clone());
            self.ledger.audit(Fact::Asked {
                approval: request.id,
                call,
                tool,
                approvers: request.authority.requester.to_string(),
            });
            self.ledger.post(Post::Prompt(request.id));
            self.ledger.push(Change::Ask(Box::new(request)));
        }
        self.ledger.event(EventKind::RunParked { approvals: self.machine.open.clone() });
        self.carry_batch(Phase::Parked);
        self.machine.run.crashes = 0;
        self.tell_owner_of_park();
    }

    fn requests(&self) -> Vec<(usize, Approval)> {
        let run = &self.machine.run;
        let calls = self.stages().into_iter().zip(self.machine.calls.iter());
        let held = calls.filter(|((_, stage), _)| *stage == Stage::Held);
        held.map(|((index, _), call)| {
            let request = Approval {
                id: self.env.ids.next(),
                run: run.id,
                agent: run.agent().map(str::to_owned),
                authority: run.authority.clone(),
                call: call.clone(),
                digest: call.digest(),
                created_at: self.env.now,
                settlement: None,
                may_have_run: false,
            };
            (index, request)
        })
        .collect()
    }

    fn tell_owner_of_park(&mut self) {
        let (run, session) = (self.machine.run.id, self.machine.run.session());
        let mail = match &mut self.machine.run.kind {
            RunKind::Child { agent, .. } => SessionMail::ChildParked { run, agent: agent.clone() },
            RunKind::Turn(turn) => {
                turn.floor = None;
                SessionMail::TurnParked {
                    run,
                    again: std::mem::replace(&mut turn.stepped_aside, true),
                }
            }
        };
        self.ledger.push(Change::MailSession(session, mail));
    }

    pub(super) fn take_answer(&mut self, request: Consent, answer: &Answer) {
        self.machine.open.retain(|open| *open != request.approval);
        let asked = Stage::Asked(request.approval);
        let Some((index, _)) = self.stages().into_iter().find(|(_, stage)| *stage == asked) else {
            return;
        };
        match answer.choice {
            Choice::Once => self.set_stage(index, Stage::Ready(Some(request))),
            Choice::Deny => {
                self.close_call(
                    index,
                    ToolResult::new(CallStatus::Denied, wording::denied_by_person(answer)),
                );
            }
        }
    }

    /// Approved calls start without the floor, so no other turn can hold them up.
    /// The floor is needed only for the model call after them.
    pub(super) fn resume(&mut self) -> Moved {
        if self.stages().iter().any(|(_, stage)| matches!(stage, Stage::Asked(_))) {
            return Moved::No;
        }
        self.carry_batch(Phase::Calling);
        let run = &self.machine.run;
        if run.turn().is_some() {
            self.ledger.push(Change::MailSession(
                run.session(),
                SessionMail::TurnWantsFloor { run: run.id },
            ));
        }
        Moved::Yes
    }
}
