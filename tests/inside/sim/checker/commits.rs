//! What must be true of each commit.

use super::*;
use crate::inside::sim::coverage::{Coverage, Rare};

/// One commit.
struct Seen<'a> {
    author: &'a Author,
    changes: &'a [Change],
}

impl Seen<'_> {
    #[track_caller]
    fn audits(&self, what: &str, is_it: impl Fn(&Fact) -> bool) {
        let found = self
            .changes
            .iter()
            .any(|change| matches!(change, Change::Audit(record) if is_it(&record.fact)));
        assert!(found, "promise 7: {what} has no audit record in its commit");
    }

    fn cause(&self) -> Option<Cause> {
        if let Author::Run { cause, .. } = self.author { Some(*cause) } else { None }
    }
}

impl Checker {
    pub fn committed(&mut self, author: &Author, changes: &[Change], coverage: &mut Coverage) {
        self.unchecked = true;
        let seen = Seen { author, changes };
        if let Author::Answer { approval, by, told_yes, .. } = author {
            self.answered(&seen, *approval, by, *told_yes, coverage);
        }
        for change in changes {
            match change {
                Change::Run(run) if !self.runs.contains_key(&run.id) => {
                    self.born(&seen, run, coverage)
                }
                Change::Run(run) => self.moved(&seen, run, coverage),
                Change::Message { run, message: Message::Reply(reply), .. } => {
                    self.replied(&seen, *run, reply)
                }
                Change::Message { message: Message::Result { call, result }, .. } => {
                    self.resulted(&seen, *call, result, coverage)
                }
                Change::Ask(approval) => self.asked(&seen, approval, coverage),
                Change::Settle(id, settlement) => self.settled(&seen, *id, settlement, coverage),
                Change::MailRun(run, RunMail::Cancel { .. }) => {
                    self.cancel_sent(author, *run, coverage)
                }
                Change::History {
                    entry: HistoryEntry { run, content: HistoryContent::Messages(_) },
                    ..
                } => self.joined_history(&seen, *run),
                Change::Audit(AuditRecord {
                    fact: Fact::Decision { rules, tool, approval: None, .. },
                    ..
                }) if rules.len() > 1 && tool == "shell" => {
                    coverage.count(Rare::DeniedUnattended);
                }
                // A call that may be repeated has gone back to the gate, and its old start no longer counts.
                Change::Audit(AuditRecord { fact: Fact::Decision { call, tool, .. }, .. })
                    if tool != "shell" =>
                {
                    self.calls.get_mut(call).unwrap().start_stored = false
                }
                Change::ForgetRun(run) => {
                    coverage.count(Rare::ChildForgotten);
                    self.forget(*run);
                }
                Change::ForgetSession { id, .. } => {
                    coverage.count(Rare::SessionForgotten);
                    let runs: Vec<_> = self
                        .runs
                        .iter()
                        .filter(|(_, run)| run.authority.session == *id)
                        .map(|(id, _)| *id)
                        .collect();
                    runs.into_iter().for_each(|run| self.forget(run));
                }
                _ => {}
            }
        }
    }

    pub(super) fn run(&mut self, id: RunId) -> &mut KnownRun {
        self.runs.get_mut(&id).unwrap()
    }

    fn born(&mut self, seen: &Seen, run: &Run, coverage: &mut Coverage) {
        let opening = seen.changes.iter().find_map(|change| match change {
            Change::Message { run: of, message: Message::Opening { text, .. }, .. }
                if *of == run.id =>
            {
                Some(text.clone())
            }
            _ => None,
        });
        let (opening, mut tally) = (opening.unwrap(), Tally::default());
        let notice_of = run.turn().and_then(|turn| turn.notice_of);
        let authority = match (seen.author, notice_of) {
            (Author::Session { id, said: Some(said) }, None) => {
                assert!(
                    self.messages.insert(said.text.clone()),
                    "promise 3: one message began two turns"
                );
                Authority {
                    session: *id,
                    requester: said.by.clone(),
                    unattended: said.unattended,
                    ..run.authority.clone()
                }
            }
            (Author::Session { said: None, .. }, Some(child)) => {
                let child = self.run(child);
                child.taken_in += 1;
                assert!(
                    child.ending.is_some() && child.taken_in == 1,
                    "promise 4: a notice too many"
                );
                tally.failed_children =
                    child.ending.iter().filter(|ending| ending.failure.is_some()).count() as u32;
                child.authority.clone()
            }
            (Author::Run { id, .. }, None) => {
                let call = self.calls.get_mut(&opening.parse().unwrap()).unwrap();
                assert!(
                    call.start_stored && !std::mem::replace(&mut call.spawned, true),
                    "promise 2: one call made two children"
                );
                self.runs[id].authority.clone()
            }
            _ => panic!("a run that nobody asked for"),
        };
        assert_eq!(run.authority, authority, "promise 1: a run has another's authority");
        coverage.count(run.state());
        let (parent, is_notice) = (run.parent(), notice_of.is_some());
        let known = KnownRun {
            authority,
            parent,
            is_notice,
            opening,
            ending: None,
            taken_in: 0,
            cancelled: false,
            damaged: false,
            parked: false,
            parks: 0,
            tally,
            crashes: (0, 0),
        };
        self.runs.insert(run.id, known);
    }

    fn replied(&mut self, seen: &Seen, run: RunId, reply: &Reply) {
        assert!(
            reply.calls.is_empty() || seen.cause() == Some(Cause::Calls),
            "the calls of an unfinished reply were kept"
        );
        for call in &reply.calls {
            let known = KnownCall {
                run,
                call: call.clone(),
                consented: false,
                warned: false,
                in_doubt: false,
                start_stored: false,
                spawned: false,
                result: None,
            };
            self.calls.insert(call.id, known);
        }
    }

    fn moved(&mut self, seen: &Seen, run: &Run, coverage: &mut Coverage) {
        coverage.count(run.state());
        for change in seen.changes {
            if let Change::Audit(AuditRecord { fact: Fact::CallStarted { call, .. }, .. }) = change
            {
                let stage_is_stored = run.batch().is_some_and(|batch| {
                    batch.stages.iter().any(|stage| matches!(stage, Stage::Started(_)))
                });
                seen.audits("a start", |fact| matches!(fact, Fact::Decision { call: of, effect: Permission::Allow, .. } if of == call));
                self.calls.get_mut(call).unwrap().start_stored = stage_is_stored;
            }
        }
        let huge = self.calls.values().any(|it| {
            it.run == run.id
                && it.call.arguments["command"].as_str().is_some_and(|it| it.len() >= limits::PARK)
        });
        let known = self.run(run.id);
        assert!(known.ending.is_none(), "promise 4: a run changed after its end");
        let was_parked =
            std::mem::replace(&mut known.parked, matches!(run.phase, Phase::Parked(_)));
        if known.parked && seen.changes.iter().any(|change| matches!(change, Change::Ask(_))) {
            (known.parks, known.crashes) = (known.parks + 1, (0, 0));
            (known.parks > 1).then(|| coverage.count(Rare::ParkedAgain));
        }
        assert!(
            !(was_parked || known.parked) || run.crashes == 0 || known.damaged,
            "promise 6: a parked run is charged for a crash"
        );
        let Some(ending) = run.ending() else {
            return;
        };
        seen.audits(
            "an outcome",
            |fact| matches!(fact, Fact::RunEnded { reason, .. } if *reason == ending.reason()),
        );
        let cause = seen.cause().unwrap();
        let earned = match ending.reason() {
            None => cause == Cause::FinalReply || (cause == Cause::Silence && known.is_notice),
            Some(Reason::EmptyReply) => cause == Cause::Silence && !known.is_notice,
            Some(Reason::Cancelled) => known.cancelled,
            Some(Reason::OwnerRestarted) => known.crashes.0 >= 3,
            Some(Reason::ParkDamaged) => known.damaged,
            Some(Reason::ParkTooLarge) => huge,
            Some(reason) => cause == Cause::ModelFailed(reason),
        };
        assert!(
            earned,
            "promise 5: the outcome {:?} does not follow from {cause:?}",
            ending.reason()
        );
        assert!(
            known.damaged || run.tally == known.tally,
            "promise 5: {:?} hides some of {:?}",
            run.tally,
            known.tally
        );
        match ending.reason() {
            Some(reason) => coverage.count(reason),
            None => coverage.count(Rare::Completed),
        }
        known.ending = Some(ending.clone());
    }

    fn resulted(&mut self, seen: &Seen, id: CallId, result: &ToolResult, coverage: &mut Coverage) {
        coverage.count(result.status);
        seen.audits("a result", |fact| matches!(fact, Fact::CallEnded { call, status, .. } if (*call, *status) == (id, result.status)));
        let call = self.calls.get_mut(&id).unwrap();
        assert!(call.result.replace(result.status).is_none(), "promise 2: a call has two results");
        let came_back =
            call.start_stored && matches!(seen.cause(), Some(Cause::ToolEnded | Cause::Found));
        if call.call.tool == "shell" && call.start_stored && !came_back {
            assert_eq!(
                result.status,
                CallStatus::Uncertain,
                "promise 2: a started call with no result is not reported as uncertain"
            );
        }
        assert!(
            result.status != CallStatus::Ok || came_back,
            "promise 5: a result that no tool gave"
        );
        let refused_by_person = self
            .requests
            .values()
            .any(|request| request.call == id && request.state == ApprovalState::Denied);
        if result.status == CallStatus::Denied && !refused_by_person {
            seen.audits("a denial", |fact| matches!(fact, Fact::Decision { call, effect: Permission::Deny, .. } if *call == id));
            call.consented.then(|| coverage.count(Rare::DeniedAfterApproval));
        }
        if came_back && call.call.tool == "spawn_agent" {
            assert_eq!(
                call.spawned,
                result.status == CallStatus::Ok,
                "promise 2: a spawn and its result are not one commit"
            );
            (!call.spawned).then(|| coverage.count(Rare::SpawnRefused));
        }
        (result.status == CallStatus::Uncertain && !call.start_stored)
            .then(|| coverage.count(Rare::RestoredUncertain));
        assert!(
            result.status != CallStatus::Uncertain || call.start_stored || call.in_doubt,
            "a call that never started is called uncertain"
        );
        let run = self.runs.get_mut(&call.run).unwrap();
        run.tally.denied_calls += u32::from(result.status == CallStatus::Denied);
        run.tally.uncertain_calls += u32::from(result.status == CallStatus::Uncertain);
        if came_back {
            run.crashes = (0, 0);
        }
    }

    fn asked(&mut self, seen: &Seen, approval: &Approval, coverage: &mut Coverage) {
        coverage.count(ApprovalState::Open);
        seen.audits(
            "a request",
            |fact| matches!(fact, Fact::Asked { approval: id, .. } if *id == approval.id),
        );
        let call = &self.calls[&approval.call.id];
        assert!(
            approval.call == call.call && approval.run == call.run,
            "promise 1: a request shows another call"
        );
        assert!(!self.runs[&call.run].authority.unattended, "an unattended run asks");
        self.requests.insert(
            approval.id,
            KnownRequest { call: approval.call.id, state: ApprovalState::Open },
        );
    }

    fn answered(
        &mut self,
        seen: &Seen,
        id: ApprovalId,
        by: &PersonId,
        told_yes: Option<bool>,
        coverage: &mut Coverage,
    ) {
        let settles = seen.changes.iter().any(|change| matches!(change, Change::Settle(..)));
        assert!(
            told_yes.is_none_or(|told| told == settles),
            "promise 3: a person is told something that did not happen"
        );
        let Some((request, run)) = self
            .requests
            .get(&id)
            .map(|it| (it, self.calls[&it.call].run))
            .filter(|(_, run)| !self.forgotten.contains(run))
        else {
            return;
        };
        if !settles {
            seen.audits(
                "a refused answer",
                |fact| matches!(fact, Fact::AnswerRefused { person, .. } if person == by),
            );
            let (run, is_late) = (&self.runs[&run], request.state != ApprovalState::Open);
            assert!(
                is_late || *by != run.authority.requester || run.damaged,
                "the requester's answer is refused"
            );
            coverage.count(if is_late { Rare::LateAnswer } else { Rare::StrangersAnswer });
        }
    }

    fn settled(
        &mut self,
        seen: &Seen,
        id: ApprovalId,
        settlement: &Settlement,
        coverage: &mut Coverage,
    ) {
        let request = self.requests.get_mut(&id).unwrap();
        assert_eq!(request.state, ApprovalState::Open, "promise 1: a request is settled twice");
        let call = self.calls.get_mut(&request.call).unwrap();
        request.state = if let Author::Answer { approval, by, choice, .. } = seen.author {
            assert!(
                *approval == id
                    && (*by == self.runs[&call.run].authority.requester
                        || (by.0 == Person::ADMIN && *choice == Choice::Deny)),
                "promise 1: a stranger has answered"
            );
            seen.audits("an answer", |fact| matches!(fact, Fact::Answer { person, choice: chosen, .. } if (person, chosen) == (by, choice)));
            call.consented = *choice == Choice::Once;
            if call.consented { ApprovalState::Approved } else { ApprovalState::Denied }
        } else {
            seen.audits(
                "a withdrawal",
                |fact| matches!(fact, Fact::Withdrawn { approval, .. } if *approval == id),
            );
            ApprovalState::Withdrawn
        };
        assert_eq!(
            settlement.state(),
            request.state,
            "promise 3: the stored answer is not the one given"
        );
        coverage.count(request.state);
    }

    fn cancel_sent(&mut self, author: &Author, target: RunId, coverage: &mut Coverage) {
        if let Author::Run { id, cause, .. } = author {
            let (sender, child) = (&self.runs[id], &self.runs[&target]);
            assert!(
                child.parent.is_some() && child.authority.session == sender.authority.session,
                "a run cancels what it does not own"
            );
            (*cause == Cause::Mail).then(|| coverage.count(Rare::CancelCascaded));
        }
        self.run(target).cancelled = true;
    }

    /// A turn is taken in when its history gets the last of its messages.
    fn joined_history(&mut self, seen: &Seen, id: RunId) {
        let steps_aside = |change: &Change| matches!(change, Change::History { entry: HistoryEntry { run, content: HistoryContent::Line(line) }, .. } if *run == id && line.contains("waits for approval"));
        let joins = |change: &&Change| matches!(change, Change::History { entry: HistoryEntry { run, content: HistoryContent::Messages(_) }, .. } if *run == id);
        let (joined, aside) = (
            seen.changes.iter().filter(joins).count(),
            seen.changes.iter().filter(|change| steps_aside(change)).count(),
        );
        let run = self.run(id);
        assert!(aside <= 1 && joined - aside <= 1, "promise 4: a turn joins the history twice");
        if joined > aside && (joined == 1 || run.taken_in == 0) {
            run.taken_in += 1;
            assert!(
                run.ending.is_some() && run.taken_in == 1,
                "promise 4: a turn joins the history twice"
            );
        }
    }

    fn forget(&mut self, id: RunId) {
        assert_eq!(
            self.runs[&id].taken_in, 1,
            "promise 3: retention takes a run whose outcome is not delivered"
        );
        self.forgotten.insert(id);
    }
}
