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

    /// The answer that a person has given, by whatever means.
    pub fn given(&self) -> Option<&Given> {
        match self.author {
            Author::Answer(given) => Some(given),
            Author::Command(typed) => typed.answer.as_ref(),
            _ => None,
        }
    }

    pub fn moment(&self) -> &Moment {
        match self.author {
            Author::Run { at, .. } => at,
            Author::Answer(given) => &given.at,
            Author::Command(typed) => &typed.at,
            author => panic!("{author} decides what is not its to decide"),
        }
    }

    pub fn now(&self) -> Time {
        match self.author {
            Author::Timer { now, .. } | Author::Session { now, .. } => *now,
            _ => self.moment().now,
        }
    }
}

impl Checker {
    pub fn committed(&mut self, author: &Author, changes: &[Change], coverage: &mut Coverage) {
        (self.unchecked, self.commits) = (true, self.commits + 1);
        let seen = Seen { author, changes };
        let mut whole_batches = Vec::new();
        let mut session_mail =
            if let Author::Session { read, .. } = author { read.iter() } else { [].iter() };
        match author {
            Author::Run { id, cause, spent, at, .. } => {
                self.spent(*id, spent, at.now);
                if *cause == Cause::Found {
                    self.found(&seen, *id, coverage);
                }
                self.took(*id, *cause, at, coverage);
            }
            Author::Answer(given) => self.answered(&seen, given, coverage),
            Author::Switch { pauses } => self.switched(&seen, *pauses),
            Author::Revocation(grant) => self.revoked(&seen, *grant, coverage),
            _ => {}
        }
        for change in changes {
            if let Change::History { session, entry, .. } = change {
                assert!(self.runs[&entry.run].command.is_none(), "a command joins the history");
                self.chronicles.get_mut(session).unwrap().length += 1;
            }
            match change {
                Change::Run(run) if !self.runs.contains_key(&run.id) => {
                    self.born(&seen, run, coverage)
                }
                Change::Run(run) if matches!(author, Author::Timer { .. }) => {
                    self.archived(&seen, run, coverage)
                }
                Change::Run(run) => self.moved(&seen, run, coverage),
                Change::Consume { inbox: ActorId::Session(_), .. } => match session_mail.next() {
                    Some(SessionMail::ChildEnded(report)) => {
                        whole_batches.extend(self.heard(report.run, None, seen.now(), coverage))
                    }
                    Some(SessionMail::TurnEnded { run, .. })
                        if self.runs[run].command.is_some() =>
                    {
                        self.run(*run).taken_in += 1
                    }
                    _ => {}
                },
                Change::Consume { inbox: ActorId::Run(run), sequence } => {
                    self.took_letter(&seen, *run, *sequence, coverage)
                }
                Change::Message { run, message: Message::Heard(text), .. } => {
                    self.was_told(*run, text, coverage)
                }
                Change::MailRun(run, RunMail::Steer { text, .. }) => {
                    self.steered(&seen, *run, text, coverage)
                }
                Change::MailRun(run, RunMail::Released) => self.released(*run, coverage),
                Change::MailRun(run, RunMail::OwnerStopped) => {
                    self.owner_stopped(&seen, *run, coverage)
                }
                Change::History {
                    entry: HistoryEntry { run, content: HistoryContent::Line(line) },
                    ..
                } => self.noted(*run, line, coverage),
                Change::Message { run, message: Message::Reply(reply), .. }
                    if !matches!(author, Author::Command(_)) =>
                {
                    self.replied(&seen, *run, reply, coverage)
                }
                Change::Message { run, message: Message::Note(_), .. } => {
                    self.run(*run).is_nudged(coverage)
                }
                Change::MailRun(run, RunMail::Floor(_)) => self.got_floor(*run),
                Change::Message { message: Message::Result { call, result }, .. } => {
                    self.resulted(&seen, *call, result, coverage)
                }
                Change::Ask(approval) => self.asked(&seen, approval, coverage),
                Change::Settle(id, settlement) => self.settled(&seen, *id, settlement, coverage),
                Change::MailRun(run, RunMail::Cancel { .. }) => {
                    self.cancel_sent(&seen, *run, coverage)
                }
                Change::History {
                    entry: HistoryEntry { run, content: HistoryContent::Messages(messages) },
                    ..
                } => self.joined_history(&seen, *run, messages),
                Change::Vote { approval, answer, .. } => {
                    self.took_answer(&seen, *approval, answer, false)
                }
                Change::Stand(Order::Grant(grant)) => self.granted(&seen, grant),
                Change::Event(_, Event { kind: EventKind::ApprovalStillOpen { approval }, .. }) => {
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
                    self.meters.remove(&Account::Session(*id));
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
        assert!(
            whole_batches.iter().flatten().all(|child| self.runs[child].taken_in == 1),
            "promise 4: a session drops a report"
        );
        for fact in seen.facts() {
            if let Fact::CallStarted { call, .. } = fact {
                self.started(&seen, *call, coverage);
            }
        }
    }

    pub(super) fn run(&mut self, id: RunId) -> &mut KnownRun {
        self.runs.get_mut(&id).unwrap()
    }

    /// The run has the answer to its inquiry.
    fn found(&mut self, seen: &Seen, id: RunId, coverage: &mut Coverage) {
        let Some(call) = self.call_in_hand(id).map(|it| it.call.clone()) else {
            return;
        };
        let is_refused = seen.changes.iter().any(|change| {
            matches!(change, Change::Message { message: Message::Result { call: of, result }, .. }
                if *of == call.id && result.status == CallStatus::Error)
        });
        let run = self.run(id);
        if run.purse.bars_spawn && !is_refused {
            self.met_budget(id, coverage);
        } else if call.tool == "ask_user" && !run.authority.unattended {
            let known = self.calls.get_mut(&call.id).unwrap();
            (known.is_put, known.start_stored) = (true, false);
            if let Some(request) = known.request.take() {
                self.requests.get_mut(&request).unwrap().went = Some(CallStatus::Ok);
            }
        } else if call.arguments["wait"] == true && !is_refused {
            run.progresses();
        }
    }

    fn replied(&mut self, seen: &Seen, run: RunId, reply: &Reply, coverage: &mut Coverage) {
        let known = self.run(run);
        known.story.add(reply);
        let is_whole = seen.cause() == Some(Cause::Calls);
        let barred = !is_whole || known.begins_round(seen, &reply.calls, coverage);
        self.add_calls(run, &reply.calls, barred);
    }

    pub(super) fn add_calls(&mut self, run: RunId, calls: &[ToolCall], barred: bool) {
        for (place, call) in calls.iter().enumerate() {
            let known = KnownCall {
                run,
                call: call.clone(),
                place,
                barred,
                given: None,
                request: None,
                may_borrow: Vec::new(),
                warned: false,
                in_doubt: false,
                start_stored: false,
                children: Vec::new(),
                places: 0,
                steered: false,
                is_put: false,
                result: None,
            };
            self.calls.insert(call.id, known);
        }
    }

    fn moved(&mut self, seen: &Seen, run: &Run, coverage: &mut Coverage) {
        coverage.count(run.state());
        let stages = run.batch().map_or(&[][..], |batch| &batch.stages);
        let has_lapsed = stages.iter().any(|stage| matches!(stage, Stage::Lapsed(_)));
        if has_lapsed && run.turn().is_some_and(|turn| turn.floor.is_none()) {
            coverage.count(Rare::AwaitedFloorToPark);
        }
        self.check_waiting(run, coverage);
        let known = self.run(run.id);
        known.ends_round(coverage);
        known.shown_starts =
            (0..stages.len()).filter(|it| matches!(stages[*it], Stage::Started(_))).collect();
        known.hands_over =
            matches!(&run.phase, Phase::Stopping(_, it) if it.reason.outcome() == Outcome::Partial);
        known.is_ending =
            matches!(run.phase, Phase::Stopping(..) | Phase::Closing(_) | Phase::Ended(_));
        known.hands.store_time();
        assert!(known.ending.is_none(), "promise 4: a run changed after its end");
        let was_parked =
            std::mem::replace(&mut known.parked, matches!(run.phase, Phase::Parked(_)));
        if known.parked && seen.changes.iter().any(|change| matches!(change, Change::Ask(_))) {
            (known.parks, known.crashes) = (known.parks + 1, (0, 0));
            known.command.is_some().then(|| coverage.count(Rare::CommandParked));
            (known.parks > 1).then(|| coverage.count(Rare::ParkedAgain));
        }
        assert!(
            !(was_parked || known.parked) || run.crashes == 0 || known.damaged,
            "promise 6: a parked run is charged for a crash"
        );
        if let Phase::Closing(ending) | Phase::Ended(ending) = &run.phase {
            self.closed(seen, run, ending, coverage);
        }
        if let Some(ending) = run.ending() {
            self.ended(seen, run, ending, coverage);
        }
    }

    fn check_waiting(&self, run: &Run, coverage: &mut Coverage) {
        let stages = run.batch().map_or(&[][..], |batch| &batch.stages);
        if run.state() == RunState::Parked
            && stages.iter().any(|it| matches!(it, Stage::Joined(..)))
        {
            coverage.count(Rare::ParkedInJoin);
        }
        if run.state() != RunState::Waiting {
            return;
        }
        assert!(self.awaited_by(run.id).next().is_some(), "liveness: a run waits for nobody");
        assert!(
            run.turn().is_none_or(|it| it.floor.is_none()),
            "promise 6: a waiting turn has the floor"
        );
        coverage.count(match run.turn() {
            Some(_) => Rare::TurnWaited,
            None if stages.is_empty() => Rare::WaitedAfterReply,
            None => Rare::ChildWaited,
        });
    }

    fn resulted(&mut self, seen: &Seen, id: CallId, result: &ToolResult, coverage: &mut Coverage) {
        coverage.count(result.status);
        seen.audits("a result", |fact| matches!(fact, Fact::CallEnded { call, status, .. } if (*call, *status) == (id, result.status)));
        let whole = self.check_output(seen, id, result, coverage);
        let (joins, is_put) = (self.calls[&id].joins(), self.calls[&id].is_put);
        if is_put {
            return self.question_ended(id, result, coverage);
        }
        let is_joined = joins && self.joined(id, result.status, whole, coverage);
        if result.text.starts_with("error: refused, because one message may lead to") && !joins {
            self.check_tree_is_full(id, coverage);
        }
        self.check_too_late(&result.text, coverage);
        let call = self.calls.get_mut(&id).unwrap();
        assert!(call.result.replace(result.status).is_none(), "promise 2: a call has two results");
        if whole != result.text {
            call.given.get_or_insert_with(|| ToolResult::new(result.status, whole));
        }
        let is_answered = [Some(Cause::ToolEnded(id)), Some(Cause::Found)].contains(&seen.cause());
        let came_back = is_joined || (call.start_stored && is_answered && !joins);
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
        if came_back && call.call.tool == "ask_user" {
            assert!(result.status != CallStatus::Ok, "promise 5: an answer that nobody gave");
            coverage.count(Rare::QuestionUnattended);
        } else if result.status == CallStatus::Denied && state != Some(ApprovalState::Denied) {
            seen.audits("a denial", |fact| matches!(fact, Fact::Decision { call, effect: Permission::Deny, .. } if *call == id));
            state.inspect(|_| coverage.count(Rare::DeniedAfterApproval));
        }
        if result.status == CallStatus::Uncertain {
            let session = self.runs[&call.run].authority.session;
            for deed in deeds(&call.call) {
                self.doubts.entry((session, deed.tool, deed.shape)).or_insert(self.commits);
            }
        }
        if came_back
            && !joins
            && ["spawn_agent", "send_to_agent"].contains(&call.call.tool.as_str())
        {
            let tasks = call.call.arguments["tasks"].as_array().map_or(1, Vec::len);

            assert_eq!(
                call.children.len() + usize::from(call.steered),
                if result.status == CallStatus::Ok { tasks } else { 0 },
                "promise 2: a spawn or a message and its result are not one commit"
            );
            (call.call.tool == "spawn_agent" && call.children.is_empty())
                .then(|| coverage.count(Rare::SpawnRefused));
        }
        (result.status == CallStatus::Uncertain && !call.start_stored)
            .then(|| coverage.count(Rare::RestoredUncertain));
        assert!(
            result.status != CallStatus::Uncertain || call.start_stored || call.in_doubt,
            "a call that never started is called uncertain"
        );
        let run = self.runs.get_mut(&call.run).unwrap();
        run.notes_result(call.place, result.status, whole);
        if (call.call.tool.as_str(), result.status) == ("report_failure", CallStatus::Ok) {
            run.must_stop = true;
        }
        run.tally.denied_calls += u32::from(result.status == CallStatus::Denied);
        run.tally.expired_calls += u32::from(result.status == CallStatus::Expired);
        run.tally.uncertain_calls += u32::from(result.status == CallStatus::Uncertain);
        if came_back && result.status != CallStatus::NotRun {
            run.progresses();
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

    fn forget(&mut self, id: RunId) {
        assert!(
            self.runs[&id].taken_in == 1 || self.has_damaged_owner(id),
            "promise 3: retention takes a run whose outcome is not delivered"
        );
        self.meters.remove(&Account::Tree(id));
        self.forgotten.insert(id);
    }
}
