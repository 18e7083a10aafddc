//! What must be true of each commit.

use super::entitlement::{deeds, has_side_effects};
use super::*;
use crate::inside::sim::ceilings::HASTY;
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
            Author::Run { id, cause, spent, at } => {
                self.spent(*id, spent, at.now);
                self.took(*id, *cause, at, coverage);
            }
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
                    self.replied(&seen, *run, reply, coverage)
                }
                Change::Message { run, message: Message::Note(_), .. } => {
                    self.run(*run).is_nudged(coverage)
                }
                Change::Charge(account, meter) if meter.used == Usage::default() => {
                    self.excused(&seen, *account)
                }
                Change::MailRun(run, RunMail::Floor(_)) => self.got_floor(*run),
                Change::Message { message: Message::Result { call, result }, .. } => {
                    self.resulted(&seen, *call, result, coverage)
                }
                Change::Ask(approval) => self.asked(&seen, approval, coverage),
                Change::Settle(id, settlement) => self.settled(&seen, *id, settlement, coverage),
                Change::MailRun(run, RunMail::Cancel { .. }) => {
                    self.cancel_sent(author, *run, coverage)
                }
                Change::History {
                    entry: HistoryEntry { run, content: HistoryContent::Messages(messages) },
                    ..
                } => self.joined_history(&seen, *run, messages),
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
        let (mut purse, mut pace) = (Purse::default(), Pace::default());
        let notice_of = run.notice().map(|notice| notice.children[0]);
        let authority = match (seen.author, notice_of) {
            (Author::Session { id, said: Some(said), .. }, None) => {
                self.chronicles.entry(*id).or_default().heard += 1;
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
                purse.payers.push(child.purse.payers[0]);
                purse.was_refused =
                    child.ending.as_ref().and_then(Ending::reason) == Some(Reason::BudgetExhausted);
                child.authority.clone()
            }
            (Author::Run { id, .. }, None) => {
                let call = self.calls.get_mut(&opening.parse().unwrap()).unwrap();
                assert!(
                    call.start_stored && !std::mem::replace(&mut call.spawned, true),
                    "promise 2: one call made two children"
                );
                if call.call.arguments["agent"] == HASTY.0 {
                    pace = HASTY.1;
                }
                let parent = self.run(*id);
                assert!(
                    std::mem::take(&mut parent.purse.may_spawn),
                    "a run spawns with no look at its budgets"
                );
                purse.payers.clone_from(&parent.purse.payers);
                parent.authority.clone()
            }
            _ => panic!("a run that nobody asked for"),
        };
        assert_eq!(run.authority, authority, "promise 1: a run has another's authority");
        coverage.count(run.state());
        let (parent, is_notice) = (run.parent(), notice_of.is_some());
        purse.payers.push(run.id);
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
            shown_starts: Vec::new(),
            hands_over: false,
            grounds: Vec::new(),
            must_stop: false,
            pace,
            replies: 0,
            was_cut_off: false,
            hands: Hands::default(),
            purse,
            circles: Circles::default(),
            story: Story::default(),
            parks: 0,
            tally,
            crashes: (0, 0),
        };
        self.runs.insert(run.id, known);
        if run.turn().is_some_and(|turn| turn.floor.is_some()) {
            self.got_floor(run.id);
        }
    }

    fn replied(&mut self, seen: &Seen, run: RunId, reply: &Reply, coverage: &mut Coverage) {
        let known = self.run(run);
        known.story.add(reply);
        let is_whole = seen.cause() == Some(Cause::Calls);
        let barred = !is_whole || known.begins_round(seen, &reply.calls, coverage);
        for (place, call) in reply.calls.iter().enumerate() {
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
                spawned: false,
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
        let known = self.run(run.id);
        known.shown_starts =
            (0..stages.len()).filter(|it| matches!(stages[*it], Stage::Started(_))).collect();
        known.hands_over =
            matches!(&run.phase, Phase::Stopping(_, it) if it.reason.outcome() == Outcome::Partial);
        known.hands.store_time();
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
        if let Some(ending) = run.ending() {
            self.ended(seen, run, ending, coverage);
        }
    }

    fn resulted(&mut self, seen: &Seen, id: CallId, result: &ToolResult, coverage: &mut Coverage) {
        coverage.count(result.status);
        seen.audits("a result", |fact| matches!(fact, Fact::CallEnded { call, status, .. } if (*call, *status) == (id, result.status)));
        let whole = self.check_output(seen, id, result, coverage);
        let call = self.calls.get_mut(&id).unwrap();
        assert!(call.result.replace(result.status).is_none(), "promise 2: a call has two results");
        let came_back = call.start_stored
            && [Some(Cause::ToolEnded(id)), Some(Cause::Found)].contains(&seen.cause());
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
        run.notes_result(call.place, result.status, whole, coverage);
        if (call.call.tool.as_str(), result.status) == ("report_failure", CallStatus::Ok) {
            run.must_stop = true;
        }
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
        self.run(target).hands_over.then(|| coverage.count(Rare::CancelInHandover));
        self.run(target).cancelled = true;
    }

    fn forget(&mut self, id: RunId) {
        assert_eq!(
            self.runs[&id].taken_in, 1,
            "promise 3: retention takes a run whose outcome is not delivered"
        );
        self.meters.remove(&Account::Tree(id));
        self.forgotten.insert(id);
    }
}
