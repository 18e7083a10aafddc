//! What must be true of a request, from its asking to its end.

use chrono::TimeDelta;

use super::commits::Seen;
use super::entitlement::deeds;
use super::*;
use crate::inside::sim::coverage::{Coverage, Rare};
use crate::inside::sim::disk::WORKSPACE;
use crate::inside::sim::policies::{Rule, approvers_channel};

impl KnownRequest {
    pub fn is_overdue(&self, now: Time) -> bool {
        self.expires_at.is_some_and(|end| end <= now)
    }

    /// The policy in force says who may answer, as long as it asks about the call at all.
    fn governed_at<'a>(&'a self, at: &'a Moment) -> &'a Moment {
        if at.effect(&self.call) == Permission::Ask { at } else { &self.asked }
    }

    fn panels(&self, at: &Moment) -> Vec<Rule> {
        if self.is_question {
            return vec![Rule { approvers: &["requester"], ..Rule::plain(Permission::Ask) }];
        }
        self.leave.map_or_else(|| self.governed_at(at).panels(&self.call), |it| vec![it.panel])
    }
}

impl Checker {
    pub(super) fn asked(&mut self, seen: &Seen, approval: &Approval, coverage: &mut Coverage) {
        coverage.count(ApprovalState::Open);
        seen.audits(
            "a request",
            |it| matches!(it, Fact::ApprovalOpened { approval: id, .. } if *id == approval.id),
        );
        let (at, terms) = (seen.moment(), &approval.terms);
        let leave = match approval.kind {
            RequestKind::Budget => Some(self.asked_leave(seen, approval)),
            RequestKind::Question => {
                self.asked_question(approval, coverage);
                None
            }
            RequestKind::Approval => {
                self.asked_consent(approval, at, coverage);
                None
            }
        };
        let warns_of_doubt = terms.rules.iter().any(|rule| rule == "repeats_uncertain_call");
        warns_of_doubt.then(|| coverage.count(Rare::GrantDoubted));
        let elsewhere = (!terms.post_to.is_empty()).then(approvers_channel);
        let request = KnownRequest {
            run: approval.run,
            call: approval.call.clone(),
            leave,
            is_question: approval.kind == RequestKind::Question,
            state: ApprovalState::Open,
            asked: at.clone(),
            terms: terms.clone(),
            places: self.runs[&approval.run]
                .authority
                .address
                .iter()
                .cloned()
                .chain(elsewhere)
                .collect(),
            expires_at: terms.expires.map(|span| at.now + span.0),
            remind_at: terms.remind.map(|span| at.now + span.0),
            warns_of_doubt,
            yeses: Vec::new(),
            words: None,
            went: None,
        };
        self.requests.insert(approval.id, request);
    }

    fn asked_question(&mut self, approval: &Approval, coverage: &mut Coverage) {
        let known = self.calls.get_mut(&approval.call.id).unwrap();
        assert!(
            known.is_put
                && known.call == approval.call
                && known.request.replace(approval.id).is_none(),
            "promise 1: a question is put twice, or has not passed the gate"
        );
        self.runs[&known.run].kin.is_some().then(|| coverage.count(Rare::ChildAsked));
    }

    /// A refusal to answer is an answer too.
    pub(super) fn question_ended(
        &mut self,
        id: CallId,
        result: &ToolResult,
        coverage: &mut Coverage,
    ) {
        let call = self.calls.get_mut(&id).unwrap();
        assert!(call.result.replace(result.status).is_none(), "promise 2: a call has two results");
        let state = call.request.map(|id| self.requests[&id].state);
        let run = self.runs.get_mut(&call.run).unwrap();
        let is_answered = matches!(state, Some(ApprovalState::Approved | ApprovalState::Denied));
        assert!(
            result.status == if is_answered { CallStatus::Ok } else { CallStatus::NotRun }
                || run.damaged,
            "promise 5: a question that is {state:?} gives the result {}",
            result.status
        );
        let words = call.request.and_then(|id| self.requests[&id].words.as_ref());
        assert!(
            words.is_none_or(|words| result.text.contains(words)) || run.damaged,
            "promise 3: a run is not given the answer to its question"
        );
        is_answered.then(|| coverage.count(Rare::QuestionAnswered));
        run.notes_result(call.place, result.status, &result.text);
    }

    fn asked_consent(&mut self, approval: &Approval, at: &Moment, coverage: &mut Coverage) {
        let (known, terms) = (&self.calls[&approval.call.id], &approval.terms);
        let (call, authority) = (&known.call, &self.runs[&known.run].authority);
        assert!(
            approval.call == *call && approval.run == known.run,
            "promise 1: a request shows another call"
        );
        assert_eq!(
            at.effect(call),
            Permission::Ask,
            "promise 1: a request that the policy does not make"
        );
        let rules = at.asking_rules(call);
        let may_ask = known.request.is_some() || rules.iter().any(|rule| rule.escalates);
        assert!(may_ask || !authority.unattended, "an unattended run asks");
        authority.unattended.then(|| coverage.count(Rare::Escalated));

        // A grant may cover one of two commands, whose rule then has no say.
        let span = |span: Option<Span>| span.map(|span| span.0.as_secs() as i64);
        let (expires, remind) = (span(terms.expires), span(terms.remind));
        let is_from_a_rule = |has: &dyn Fn(&Rule) -> bool| rules.iter().any(has);
        assert!(
            is_from_a_rule(&|rule| rule.expires == expires)
                && is_from_a_rule(&|rule| rule.remind == remind)
                && is_from_a_rule(&|rule| rule.posts_elsewhere != terms.post_to.is_empty()),
            "a request has terms that no rule sets"
        );
        if let Some((file, new)) = Disk::written_by(call) {
            let old = at.disk.0[file];
            let change =
                if old == new { "no change".into() } else { format!("-{old}+{}", new.trim()) };
            let diff = approval.diff.as_deref().unwrap_or_default();
            assert!(diff.contains(&change), "promise 1: a request shows a false diff");
        }
        self.count_idle_grants(call, authority, at, coverage);
        self.calls.get_mut(&approval.call.id).unwrap().request = Some(approval.id);
    }

    /// Whether the answer was taken or refused, as far as the request that it was aimed at goes.
    pub(super) fn answered(&self, seen: &Seen, given: &Given, coverage: &mut Coverage) {
        let Given { approval: id, by, verdict, at, .. } = given;
        let takes = |change: &&Change| {
            matches!(change, Change::Vote { .. } | Change::Settle(_, Settlement::Answered(_)))
        };
        let taken = seen.changes.iter().filter(takes).count();
        assert!(
            given.told_yes.is_none_or(|told| told == (taken > 0)),
            "promise 3: a person is told something that did not happen"
        );
        (taken > 1).then(|| coverage.count(Rare::WholePark));
        let Some(request) = self.requests.get(id).filter(|_| taken == 0) else {
            return;
        };
        let run = &request.run;
        if self.forgotten.contains(run) {
            return;
        }
        seen.audits(
            "a refused answer",
            |it| matches!(it, Fact::AnswerRefused { person, .. } if person == by),
        );
        let is_yes = verdict.choice != Choice::Deny;
        let reason = if request.state != ApprovalState::Open || request.is_overdue(at.now) {
            Rare::LateAnswer
        } else if !self.is_entitled(request, given) {
            match by.0.as_str() {
                Person::ADMIN => Rare::AdminNotNamed,
                name if name == at.staff.auditor => Rare::AuditorsAnswer,
                _ => Rare::StrangersAnswer,
            }
        } else if is_yes && request.yeses.iter().any(|it| at.who(&it.0) == at.who(&by.0)) {
            Rare::SecondYes
        } else if matches!(verdict.choice, Choice::Session | Choice::Always) {
            Rare::GrantRefused
        } else if request.is_question && is_yes && verdict.note.is_none() {
            Rare::AnswerWithoutText
        } else {
            return assert!(self.runs[run].damaged, "an entitled person's answer is refused");
        };
        coverage.count(reason);
    }

    fn is_entitled(&self, request: &KnownRequest, given: &Given) -> bool {
        let (Given { by, at, .. }, requester) = (given, &self.authority(request).requester);
        let panels = request.panels(at);
        if given.verdict.choice != Choice::Deny {
            return panels.iter().any(|panel| at.counts(panel, by, requester));
        }
        by.0 == Person::ADMIN
            || panels.iter().any(|panel| at.is_among(panel.approvers, by, requester))
    }

    fn authority(&self, request: &KnownRequest) -> &Authority {
        &self.runs[&request.run].authority
    }

    /// A vote, or the answer that settles.
    pub(super) fn took_answer(
        &mut self,
        seen: &Seen,
        id: ApprovalId,
        answer: &Answer,
        settles: bool,
    ) {
        let given = seen.given().expect("promise 1: an answer that nobody gave");
        let (Given { by, verdict, at, .. }, request) = (given, &self.requests[&id]);
        let aim = &self.requests[&given.approval];
        assert!(
            (at.who(&answer.by.0), answer.choice) == (at.who(&by.0), verdict.choice)
                && (id == given.approval || (given.whole_park && aim.run == request.run)),
            "promise 3: the stored answer is not the one given"
        );
        assert_eq!(request.state, ApprovalState::Open, "promise 1: a settled request is answered");
        assert!(!request.is_overdue(at.now), "promise 1: a request is answered after its expiry");
        assert!(self.is_entitled(request, given), "promise 1: a stranger has answered");
        seen.audits("an answer", |fact| {
            matches!(fact, Fact::ApprovalAnswered { approval, person, choice, settles: said, .. }
                if (*approval, person, *choice, *said) == (id, &answer.by, verdict.choice, settles))
        });
        if verdict.choice == Choice::Deny {
            return assert!(settles, "promise 1: a denial counts as a vote");
        }
        let yeses = [request.yeses.as_slice(), std::slice::from_ref(by)].concat();
        let panels = request.panels(at);
        assert_eq!(
            settles,
            at.are_enough(&panels, &yeses, &self.authority(request).requester),
            "promise 1: a request is not settled exactly when it has its quorum"
        );
        if settles && request.warns_of_doubt {
            let session = self.authority(request).session;
            for deed in deeds(&request.call) {
                self.doubts.remove(&(session, deed.tool, deed.shape));
            }
        }
        self.requests.get_mut(&id).unwrap().yeses = yeses;
    }

    pub(super) fn settled(
        &mut self,
        seen: &Seen,
        id: ApprovalId,
        settlement: &Settlement,
        coverage: &mut Coverage,
    ) {
        let request = &self.requests[&id];
        assert_eq!(request.state, ApprovalState::Open, "promise 1: a request is settled twice");
        match settlement {
            Settlement::Answered(answer) => {
                let is_joint = !request.yeses.is_empty() && answer.choice != Choice::Deny;
                is_joint.then(|| coverage.count(Rare::QuorumReached));
                let (run, leave) = (request.run, request.leave);
                self.took_answer(seen, id, answer, true);
                self.requests.get_mut(&id).unwrap().words =
                    seen.given().and_then(|it| it.verdict.note.clone());
                if let Some(leave) = leave {
                    self.leave_answered(run, leave, answer.choice, coverage);
                }
            }
            Settlement::Expired { .. } => {
                assert!(request.is_overdue(seen.now()), "promise 6: a request expires early");
                seen.audits(
                    "an expiry",
                    |it| matches!(it, Fact::ApprovalExpired { approval, .. } if *approval == id),
                );
                matches!(seen.author, Author::Answer(_))
                    .then(|| coverage.count(Rare::ExpiredByAnswer));
            }
            Settlement::Withdrawn { .. } => {
                assert!(
                    seen.cause().is_some(),
                    "promise 3: a request is withdrawn, and not by its run"
                );
                seen.audits(
                    "a withdrawal",
                    |it| matches!(it, Fact::ApprovalWithdrawn { approval, .. } if *approval == id),
                );
            }
        }
        self.requests.get_mut(&id).unwrap().state = settlement.state();
        coverage.count(settlement.state());
    }

    pub(super) fn reminded(&mut self, seen: &Seen, id: ApprovalId, coverage: &mut Coverage) {
        let request = self.requests.get_mut(&id).unwrap();
        assert!(request.remind_at.is_some_and(|due| due <= seen.now()), "a reminder comes early");
        request.remind_at = request.terms.remind.map(|interval| seen.now() + interval.0);
        coverage.count(Rare::Reminded);
    }

    /// A grant that an answer stores is for one deed of the call, and no wider than was offered and chosen.
    pub(super) fn check_offered(&self, seen: &Seen, given: &Given, grant: &Grant) {
        let id = grant.approval.expect("promise 1: an answer's grant names no request");
        let settles = |change: &Change| matches!(change, Change::Settle(it, Settlement::Answered(_)) if *it == id);
        assert!(
            seen.changes.iter().any(settles),
            "promise 1: a grant comes before its request is approved"
        );
        let (Given { by, verdict, at, .. }, request) = (given, &self.requests[&id]);
        let (call, authority) = (&request.call, self.authority(request));
        let deed =
            deeds(call).into_iter().find(|it| (&it.tool, &it.shape) == (&grant.tool, &grant.shape));
        let deed = deed.expect("promise 1: a grant for something that was not asked about");
        let extent = match (verdict.choice, verdict.scope, deed.folder.clone()) {
            (Choice::Once | Choice::Deny, ..) => panic!("promise 1: a grant that nobody chose"),
            (Choice::Session, ..) => Extent::Session {
                session: authority.session,
                requester: authority.requester.clone(),
            },
            (_, Some(Scope::Anywhere), _) | (.., None) => Extent::Anywhere,
            (_, Some(Scope::Repository), _) => Extent::Repository(WORKSPACE.into()),
            (.., Some(folder)) => Extent::Directory(folder),
        };
        let (shown, in_force) = (request.asked.rule(&deed), request.governed_at(at).rule(&deed));
        let latest_end = shown.grant_expires.map(|seconds| at.now + TimeDelta::seconds(seconds));
        assert!(
            (&grant.extent, grant.audience, &grant.given_by) == (&extent, authority.audience, by)
                && shown.effect == Permission::Ask
                && shown.admits(grant)
                && (in_force.effect != Permission::Ask || in_force.admits(grant))
                && latest_end
                    .is_none_or(|latest| grant.expires_at.is_some_and(|end| end <= latest)),
            "promise 1: a grant is wider than was offered"
        );
        let needs_ops = verdict.choice == Choice::Always && in_force.always_by_ops;
        assert!(
            !needs_ops || at.is_among(&["role:ops"], by, &authority.requester),
            "promise 1: `always` from someone who may not give it"
        );
    }
}
