//! What must be true of each commit.

use super::entitlement::{deeds, has_side_effects};
use super::*;
use crate::inside::sim::coverage::{Coverage, Rare};

/// One commit.
pub(super) struct Seen<'a> {
    pub author: &'a Author,
    pub changes: &'a [Change],
}

impl Seen<'_> {
    pub fn facts(&self) -> impl Iterator<Item = &Fact> {
        self.changes
            .iter()
            .filter_map(|it| if let Change::Audit(record) = it { Some(&record.fact) } else { None })
    }

    #[track_caller]
    pub fn audits(&self, what: &str, is_it: impl Fn(&Fact) -> bool) {
        assert!(self.facts().any(is_it), "promise 7: {what} has no audit record in its commit");
    }

    pub fn cause(&self) -> Option<Cause> {
        if let Author::Run { cause, .. } = self.author { Some(*cause) } else { None }
    }

    pub fn moment(&self) -> &Moment {
        match self.author {
            Author::Run { at, .. } => at,
            Author::Answer(given) => &given.at,
            author => panic!("{author} decides what is not its to decide"),
        }
    }

    pub fn now(&self) -> Time {
        if let Author::Timer { now, .. } = self.author { *now } else { self.moment().now }
    }
}

impl Checker {
    pub fn committed(&mut self, author: &Author, changes: &[Change], coverage: &mut Coverage) {
        (self.unchecked, self.commits) = (true, self.commits + 1);
        let seen = Seen { author, changes };
        match author {
            Author::Answer(given) => self.answered(&seen, given, coverage),
            Author::Switch { pauses } => self.switched(&seen, *pauses),
            Author::Revocation(grant) => self.revoked(&seen, *grant, coverage),
            _ => {}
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
                Change::Vote { approval, answer, .. } => {
                    self.took_answer(&seen, *approval, answer, false)
                }
                Change::Stand(Order::Grant(grant)) => self.granted(&seen, grant),
                Change::Event(_, Event { kind: EventKind::ApprovalReminder { approval }, .. }) => {
                    self.reminded(&seen, *approval, coverage)
                }
                Change::Audit(AuditRecord {
                    fact: Fact::Decision { call, rules, effect, approval, .. },
                    ..
                }) => self.decided(
                    *call,
                    rules,
                    approval.filter(|_| *effect == Permission::Ask),
                    coverage,
                ),
                Change::ForgetRun(run) => {
                    coverage.count(Rare::ChildForgotten);
                    self.forget(*run);
                }
                Change::ForgetSession { id, .. } => {
                    coverage.count(Rare::SessionForgotten);
                    self.grants.retain(|_, it| !matches!(it.extent, Extent::Session { session, .. } if session == *id));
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
        for fact in seen.facts() {
            if let Fact::CallStarted { call, .. } = fact {
                self.started(&seen, *call, coverage);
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
            shows_a_start: false,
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
                request: None,
                may_borrow: Vec::new(),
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
        let has_stage =
            |is_it: fn(&Stage) -> bool| run.batch().is_some_and(|it| it.stages.iter().any(is_it));
        self.run(run.id).shows_a_start = has_stage(|stage| matches!(stage, Stage::Started(_)));
        let has_lapsed = has_stage(|stage| matches!(stage, Stage::Lapsed(_)));
        if has_lapsed && run.turn().is_some_and(|turn| turn.floor.is_none()) {
            coverage.count(Rare::AwaitedFloorToPark);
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
        if has_side_effects(&call.call) && call.start_stored && !came_back {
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
        let request = call.request.map(|id| self.requests.get_mut(&id).unwrap());
        let state = request.as_ref().map(|request| request.state);
        if let Some(request) = request.filter(|it| it.state == ApprovalState::Approved) {
            request.went.get_or_insert(result.status);
        }
        assert!(
            (result.status == CallStatus::Expired) == (state == Some(ApprovalState::Expired))
                || (self.runs[&call.run].damaged && result.status == CallStatus::NotRun),
            "promise 5: a request that is {state:?} gives the result {}",
            result.status
        );
        if result.status == CallStatus::Denied && state != Some(ApprovalState::Denied) {
            seen.audits("a denial", |fact| matches!(fact, Fact::Decision { call, effect: Permission::Deny, .. } if *call == id));
            state.inspect(|_| coverage.count(Rare::DeniedAfterApproval));
        }
        if result.status == CallStatus::Uncertain {
            let session = self.runs[&call.run].authority.session;
            for deed in deeds(&call.call) {
                self.doubts.entry((session, deed.tool, deed.shape)).or_insert(self.commits);
            }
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
        run.tally.expired_calls += u32::from(result.status == CallStatus::Expired);
        run.tally.uncertain_calls += u32::from(result.status == CallStatus::Uncertain);
        if came_back {
            run.crashes = (0, 0);
        }
    }

    fn decided(
        &mut self,
        id: CallId,
        rules: &[String],
        lapsed: Option<ApprovalId>,
        coverage: &mut Coverage,
    ) {
        let call = self.calls.get_mut(&id).unwrap();
        // A call that may be repeated has gone back to the gate, and its old start no longer counts.
        call.start_stored &= has_side_effects(&call.call);
        if let Some(request) = lapsed {
            self.requests.get_mut(&request).unwrap().went = Some(CallStatus::NotRun);
        }
        coverage.count(match rules.last().map(String::as_str) {
            Some("approval_required_unattended") => Rare::DeniedUnattended,
            Some("approvers_changed") => Rare::ApproversChanged,
            Some("loan_changed") => Rare::LoanChanged,
            Some("file_changed") => Rare::FileChanged,
            _ => return,
        });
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
