//! Parking on requests, taking their answers and going on.

use super::{Moved, Transition};
use crate::domain::{
    Address, Answer, Approval, ApprovalId, CallStatus, Change, Choice, Consent, EventKind, Fact,
    Failure, Lapse, Panel, Phase, Post, Reason, RequestKind, RunKind, SessionMail, Stage, Terms,
    ToolCall, ToolResult, limits, to_json,
};
use crate::machine::answer;
use crate::machine::preview::Preview;
use crate::machine::wording::{self, fill};

impl Transition<'_> {
    /// A turn that has asked for the floor must get it before it can give it back.
    pub(super) fn may_step_aside(&self) -> bool {
        self.machine.run.turn().is_none_or(|turn| turn.floor.is_some() || !turn.needs_floor())
    }

    pub(super) fn park(&mut self) -> Moved {
        if !self.may_step_aside() {
            return Moved::No;
        }
        let requests = match self.requests() {
            Ok(requests) => requests,
            Err(index) => {
                self.set_stage(index, Stage::Ready(None));
                return Moved::Yes;
            }
        };
        let size: usize = requests.iter().map(|(_, request)| to_json(request).len()).sum();
        if size > limits::PARK {
            let detail = format!(
                "the calls that need approval take {size} bytes; a park holds {}",
                limits::PARK
            );
            self.stop(Failure::new(Reason::ParkTooLarge, detail));
            return Moved::Yes;
        }
        for (index, request) in &requests {
            self.set_stage(*index, Stage::Asked(request.id));
        }
        self.park_on(requests.into_iter().map(|(_, request)| request).collect());
        Moved::Yes
    }

    pub(super) fn park_on(&mut self, requests: Vec<Approval>) {
        self.machine.open = requests.iter().map(|request| request.id).collect();
        let (park_size, mut elsewhere) = (requests.len(), Vec::new());
        for request in requests {
            elsewhere.extend(request.terms.post_to.iter().map(|place| (request.id, place.clone())));
            self.ask(Approval { park_size, ..request });
        }
        self.ledger.event(EventKind::RunParked { approvals: self.machine.open.clone() });
        self.carry_batch(|mut batch| {
            batch.posted_elsewhere.extend(elsewhere);
            Phase::Parked(batch)
        });
        self.machine.run.crashes = 0;
        self.step_aside(false);
    }

    fn ask(&mut self, request: Approval) {
        self.ledger.audit(Fact::ApprovalOpened {
            approval: request.id,
            call: request.call.id,
            tool: request.call.tool.clone(),
            approvers: request.terms.approvers(&request.authority.requester),
            budget: self.leave().map(|leave| leave.overdraft.to_string()),
        });
        self.ledger.post_also(Post::Prompt(request.id), &request.terms.post_to);
        self.ledger.changes.extend(answer::next_deadline(&request, self.env.now));
        self.ledger.push(Change::Ask(Box::new(request)));
    }

    /// The error is the position of a call that no longer asks, and must pass the gate again.
    fn requests(&self) -> Result<Vec<(usize, Approval)>, usize> {
        let calls = self.stages().into_iter().zip(self.machine.calls.iter());
        let request = |((index, stage), call)| {
            let request = match stage {
                Stage::Held => self.request(call, None),
                Stage::Lapsed(lapse) => self.request(call, Some(lapse)),
                Stage::Question => Some(self.question(call)),
                _ => return None,
            };
            Some(request.map(|request| (index, request)).ok_or(index))
        };
        calls.filter_map(request).collect()
    }

    fn question(&self, call: &ToolCall) -> Approval {
        let terms = Terms::once_by(vec![Panel::REQUESTER.to_owned()]);
        Approval { kind: RequestKind::Question, ..self.new_request(call.clone(), terms) }
    }

    fn request(&self, call: &ToolCall, lapse: Option<Lapse>) -> Option<Approval> {
        let site = &self.env.site;
        let decision = self.decide(call, lapse.is_some());
        let (mut terms, reach) = (decision.terms?, decision.confinement);
        terms.remarks.splice(..0, lapse.map(|lapse| lapse.explain().to_owned()));
        let preview = Preview::of(call, &reach.directory, site);
        // A diff would show the file to a requester who may not read it.
        let may_show =
            |it: &&Preview| !self.env.policy.guards(&self.caller(), &reach, site, &it.real);
        Some(Approval {
            diff: preview
                .as_ref()
                .filter(may_show)
                .and_then(|it| it.diff(&reach.directory, site.files)),
            basis: preview.as_ref().map(Preview::basis).or_else(|| site.tool(&call.tool)?.version),
            ..self.new_request(call.clone(), terms)
        })
    }

    pub(super) fn new_request(&self, call: ToolCall, mut terms: Terms) -> Approval {
        terms.post_to.extend(self.places_of_approvers(&terms));
        let run = &self.machine.run;
        Approval {
            id: self.env.ids.next(),
            kind: RequestKind::Approval,
            run: run.id,
            agent: run.agent().map(str::to_owned),
            depth: run.depth(),
            worktree: run.worktree().cloned(),
            spawn_call: run.spawn_call(),
            authority: run.authority.clone(),
            digest: call.digest(),
            call,
            terms,
            diff: None,
            basis: None,
            account: None,
            park_size: 1,
            created_at: self.env.now,
            votes: Vec::new(),
            settlement: None,
            call_status: None,
            may_have_run: false,
            holds: Vec::new(),
        }
    }

    pub(super) fn posted_elsewhere(&self, approval: ApprovalId) -> Vec<Address> {
        let all = self.machine.run.batch().into_iter().flat_map(|batch| &batch.posted_elsewhere);
        all.filter(|(id, _)| *id == approval).map(|(_, place)| place.clone()).collect()
    }

    /// A turn gives up the floor. A session also hears when a child of its own parks.
    pub(super) fn step_aside(&mut self, for_children: bool) {
        let (run, session) = (self.machine.run.id, self.machine.run.session());
        let mail = match &mut self.machine.run.kind {
            RunKind::Child(child) if for_children || child.depth > 1 => return,
            RunKind::Child(child) => SessionMail::ChildParked { run, agent: child.agent.clone() },
            RunKind::Turn(turn) => {
                turn.floor = None;
                // A command leaves no line in the history.
                let again =
                    turn.command.is_some() || std::mem::replace(&mut turn.stepped_aside, true);
                SessionMail::TurnSteppedAside { run, again, for_children }
            }
        };
        self.ledger.push(Change::MailSession(session, mail));
    }

    pub(super) fn take_answer(&mut self, request: Consent, answer: &Answer) {
        // A bare no is nothing new, or a model could ask the same for ever.
        if answer.choice != Choice::Deny || answer.note.is_some() {
            self.machine.run.course.guard.reset();
        }
        if let Some(overdraft) = self.take_leave(request.approval) {
            if answer.choice == Choice::Deny {
                let detail = format!("{overdraft}, and {} allowed no more", answer.by);
                self.stop(Failure::new(Reason::BudgetExhausted, detail));
            }
            return;
        }
        match (self.take_settled(request.approval), answer.choice) {
            (None, _) => {}
            (Some(index), _) if request.kind == RequestKind::Question => {
                self.end_call(index, ToolResult::ok(wording::answered(answer)))
            }
            (Some(index), Choice::Deny) => {
                let denied = wording::denied_by_person(answer);
                self.close_call(index, ToolResult::new(CallStatus::Denied, denied));
            }
            (Some(index), _) => self.set_stage(index, Stage::Ready(Some(request))),
        }
    }

    pub(super) fn take_expiry(&mut self, approval: ApprovalId) {
        if let Some(index) = self.take_settled(approval) {
            self.close_call(index, ToolResult::new(CallStatus::Expired, fill!("expired.md")));
        }
    }

    /// The position of the call that waited for it.
    fn take_settled(&mut self, approval: ApprovalId) -> Option<usize> {
        self.machine.open.retain(|open| *open != approval);
        self.machine.run.batch()?.stages.iter().position(|stage| *stage == Stage::Asked(approval))
    }

    /// Approved calls start without the floor, so no other turn can hold them up.
    /// The floor is needed only for the model call after them.
    pub(super) fn resume(&mut self) -> Moved {
        if self.leave().is_some()
            || self.stages().iter().any(|(_, stage)| matches!(stage, Stage::Asked(_)))
        {
            return Moved::No;
        }
        self.go_on()
    }

    pub(super) fn go_on(&mut self) -> Moved {
        self.carry_batch(Phase::Calling);
        let run = &self.machine.run;
        if run.turn().is_some_and(|turn| turn.needs_floor()) {
            self.ledger.push(Change::MailSession(
                run.session(),
                SessionMail::TurnWantsFloor { run: run.id },
            ));
        }
        // Its limit may have been lowered meanwhile.
        self.stop_if_out_of_time();
        Moved::Yes
    }
}
