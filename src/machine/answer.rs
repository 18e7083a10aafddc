//! How a request is settled: by people's answers, or by its expiry. Each is one commit that ends
//! in the run's inbox, so it needs no live actor.

use super::Env;
use super::ledger::Ledger;
use crate::domain::{
    Answer, Approval, Change, Choice, Consent, EventKind, Extent, Fact, Grant, Mark, Marked, Offer,
    Order, Person, Post, RequestKind, RunMail, Scope, Settlement, Terms, Time,
};
use crate::policy::{Call, Caller, Decision, panel};

/// What a person says to a request.
#[derive(Debug, Clone, PartialEq)]
pub struct NewAnswer {
    pub choice: Choice,
    /// For `always`; the narrowest if left out.
    pub scope: Option<Scope>,
    pub note: Option<String>,
}

impl From<Choice> for NewAnswer {
    fn from(choice: Choice) -> Self {
        Self { choice, scope: None, note: None }
    }
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum AnswerRefusal {
    #[error("you are not allowed to answer this request; it waits for {0}")]
    NotEntitled(String),
    #[error("you may approve this call, but only {0} may allow it always")]
    AlwaysNotTheirs(String),
    #[error("this request does not offer that; it offers {0}")]
    NotOffered(String),
    #[error("you have approved this request already; it waits for {0}")]
    Voted(String),
    #[error("this is a question, and its answer is a text")]
    NeedsText,
    #[error("this request was already {0}")]
    Settled(Settlement),
    #[error("the stored request is damaged, so its run is being ended and the call will not run")]
    Damaged,
}

/// Gives `others`, which are the rest of its park, the same answer as far as the person may.
/// A refusal has changes too: it goes on record.
pub fn answer(
    approval: &Approval,
    others: &[Approval],
    person: &Person,
    verdict: &NewAnswer,
    env: &Env,
) -> (Result<(), AnswerRefusal>, Vec<Change>) {
    let ledger = Ledger::of_request(env.now, approval);
    let mut answering = Answering { ledger, person, verdict, env };
    let outcome = answering.answer(approval);
    // The words that answer a question say nothing of any other request.
    let takes_words =
        |it: &Approval| it.kind == RequestKind::Question && verdict.choice != Choice::Deny;
    for other in
        others.iter().filter(|it| outcome.is_ok() && !takes_words(approval) && !takes_words(it))
    {
        let _ = answering.answer(other);
    }
    (outcome, answering.ledger.changes)
}

/// What to tell someone whose answer was taken, with these changes.
pub fn acknowledgement(
    approval: &Approval,
    person: &Person,
    verdict: &NewAnswer,
    changes: &[Change],
    env: &Env,
) -> String {
    let settled: Vec<_> = changes
        .iter()
        .filter_map(|change| match change {
            Change::Settle(id, Settlement::Answered(_)) => Some(*id),
            _ => None,
        })
        .collect();
    if !settled.contains(&approval.id) {
        let (terms, requester) = (terms_in_force(approval, env), &approval.authority.requester);
        let voters = approval.approvers().chain([&person.id]);
        let counts = panel::counts(&terms, voters, requester, env.people).into_iter();
        let counts: Vec<_> =
            counts.map(|(given, quorum)| format!("{} of {quorum}", given.min(quorum))).collect();
        return format!(
            "Recorded: {}. In all it needs {}",
            counts.join(" and "),
            terms.approvers(requester)
        );
    }
    let verb = match (approval.kind, verdict.choice) {
        (RequestKind::Question, Choice::Deny) => "declined",
        (RequestKind::Question, _) => "answered",
        (_, Choice::Deny) => "denied",
        _ => "approved",
    };
    match settled.len() {
        1 => format!("Recorded: you {verb} it"),
        count => format!("Recorded: you {verb} {count} requests"),
    }
}

/// Who may answer is the present policy's to say. What can be stored stays within what the prompt showed.
pub fn terms_in_force(approval: &Approval, env: &Env) -> Terms {
    let (Approval { call, terms: shown, .. }, caller) = (approval, caller(approval, env));
    let call = Call { tool: &call.tool, arguments: &call.arguments, caller: &caller };
    if approval.kind != RequestKind::Approval
        || approval.settlement.is_some()
        || !approval.is_intact()
    {
        return shown.clone();
    }
    // A call that no longer asks still needs its answer, and is no ground for a grant.
    let once = || Terms { choices: vec![Choice::Once, Choice::Deny], ..shown.clone() };
    let now = env.policy.decide(&call, &env.site, None).terms.unwrap_or_else(once);
    let outlasts =
        now.grant_expires.is_some_and(|most| shown.grant_expires.is_none_or(|it| it > most));
    let is_offered =
        |choice: &Choice| now.choices.contains(choice) && !(outlasts && choice.stores_grants());
    Terms {
        choices: shown.choices.iter().copied().filter(is_offered).collect(),
        panels: now.panels,
        always_by: now.always_by,
        ..shown.clone()
    }
}

fn caller(Approval { authority, run, agent, depth, worktree, .. }: &Approval, env: &Env) -> Caller {
    // A leaf could not have asked to spawn.
    Caller {
        unattended: false,
        orchestrates: true,
        worktree: worktree.clone(),
        ..Caller::new(authority, *run, agent.as_deref(), *depth, env.people)
    }
}

/// For a deadline that has come. The request may be settled or forgotten by now.
pub fn meet_deadline(mark: Mark, approval: Option<&Approval>, now: Time) -> Vec<Change> {
    let Some(approval) = approval.filter(|approval| approval.settlement.is_none()) else {
        return vec![Change::Unmark(mark)];
    };
    let mut ledger = Ledger::of_request(now, approval);
    ledger.push(Change::Unmark(mark));
    if expire_if_due(approval, &mut ledger, now).is_none() {
        ledger.event(EventKind::ApprovalStillOpen { approval: approval.id });
        let reminder = Post::StillOpen { approval: approval.id, due: mark.since };
        ledger.post_also(reminder, &approval.terms.post_to);
        ledger.changes.extend(next_deadline(approval, now));
    }
    ledger.changes
}

pub(super) fn next_deadline(approval: &Approval, now: Time) -> Option<Change> {
    let subject = Marked::Deadline(approval.id);
    Some(Change::Mark(Mark { since: approval.next_deadline(now)?, subject }))
}

fn expire_if_due(approval: &Approval, ledger: &mut Ledger, now: Time) -> Option<Settlement> {
    let expired = Settlement::Expired { at: approval.expires_at().filter(|end| *end <= now)? };
    let (call, tool) = (approval.call.id, approval.call.tool.clone());
    ledger.audit(Fact::ApprovalExpired { approval: approval.id, call, tool });
    ledger.settle(approval.id, expired.clone(), &approval.terms.post_to);
    ledger.push(Change::MailRun(approval.run, RunMail::Expired(approval.id)));
    Some(expired)
}

struct Answering<'a> {
    ledger: Ledger,
    person: &'a Person,
    verdict: &'a NewAnswer,
    env: &'a Env<'a>,
}

impl Answering<'_> {
    fn answer(&mut self, approval: &Approval) -> Result<(), AnswerRefusal> {
        let terms = terms_in_force(approval, self.env);
        let settles = self.check(approval, &terms).inspect_err(|refusal| {
            self.ledger.audit(Fact::AnswerRefused {
                approval: approval.id,
                person: self.person.id.clone(),
                choice: self.verdict.choice,
                why: refusal.to_string(),
            })
        })?;
        let (NewAnswer { choice, note, .. }, by) = (self.verdict.clone(), self.person.id.clone());
        self.ledger.audit(Fact::ApprovalAnswered {
            approval: approval.id,
            call: approval.call.id,
            tool: approval.call.tool.clone(),
            person: by.clone(),
            choice,
            note: note.clone(),
            settles,
        });
        let scope = (choice == Choice::Always).then(|| self.scope());
        let answer = Answer { at: self.env.now, by, choice, scope, note };
        if settles {
            self.settle(approval, answer)
        } else {
            self.vote(approval, answer)
        }
        Ok(())
    }

    fn scope(&self) -> Scope {
        self.verdict.scope.unwrap_or(Scope::Directory)
    }

    /// Whether the answer settles the request, or is one vote of several.
    fn check(&mut self, approval: &Approval, terms: &Terms) -> Result<bool, AnswerRefusal> {
        let (person, choice) = (self.person, self.verdict.choice);
        let requester = &approval.authority.requester;
        let may = if choice == Choice::Deny { panel::may_deny } else { panel::may_approve };
        if !may(terms, person, requester) {
            return Err(AnswerRefusal::NotEntitled(terms.approvers(requester)));
        }
        // The timer may be late, as after an outage.
        let expired = || expire_if_due(approval, &mut self.ledger, self.env.now);
        if let Some(settlement) = approval.settlement.clone().or_else(expired) {
            return Err(AnswerRefusal::Settled(settlement));
        }
        if !approval.is_intact() {
            self.ledger.push(Change::MailRun(approval.run, RunMail::RequestDamaged));
            return Err(AnswerRefusal::Damaged);
        }
        let is_always = choice == Choice::Always;
        let outlasts_session = is_always || (terms.for_job && choice.stores_grants());
        if !terms.choices.contains(&choice) {
            return Err(not_offered(&terms.choices));
        } else if approval.kind == RequestKind::Question
            && choice == Choice::Once
            && self.verdict.note.is_none()
        {
            return Err(AnswerRefusal::NeedsText);
        } else if is_always && !terms.scopes().contains(&self.scope()) {
            return Err(not_offered(&terms.scopes()));
        } else if outlasts_session && !panel::may_give_always(terms, person, requester) {
            let lists: Vec<_> = terms.always_by.iter().map(|names| names.join(" or ")).collect();
            return Err(AnswerRefusal::AlwaysNotTheirs(lists.join(" and ")));
        }
        let voters = approval.approvers().chain([&person.id]);
        if choice == Choice::Deny || panel::is_satisfied(terms, voters, requester, self.env.people)
        {
            return Ok(true);
        }
        match approval.approvers().any(|voter| person.is(voter)) {
            true => Err(AnswerRefusal::Voted(terms.approvers(requester))),
            false => Ok(false),
        }
    }

    fn vote(&mut self, approval: &Approval, answer: Answer) {
        let (id, position) = (approval.id, approval.votes.len());
        self.ledger.event(EventKind::ApprovalVoted { approval: id, by: answer.by.clone() });
        self.ledger.post_also(Post::Prompt(id), &approval.terms.post_to);
        self.ledger.push(Change::Vote { approval: id, position, answer });
    }

    fn settle(&mut self, approval: &Approval, answer: Answer) {
        approval.terms.offers.iter().for_each(|offer| self.grant(approval, offer));
        if answer.choice != Choice::Deny {
            self.lift_doubts(approval);
            self.ledger.changes.extend(approval.account.map(Change::Excuse));
        }
        let settlement = Settlement::Answered(answer.clone());
        self.ledger.settle(approval.id, settlement, &approval.terms.post_to);
        let request = Box::new(Consent {
            approval: approval.id,
            kind: approval.kind,
            digest: approval.digest,
            by: approval.approvers().chain([&answer.by]).cloned().collect(),
            loan: approval.terms.loan.clone(),
            basis: approval.basis,
        });
        self.ledger.push(Change::MailRun(approval.run, RunMail::Answered { request, answer }));
    }

    /// Only a yes from people who were told of the interrupted call lets grants cover its like again.
    fn lift_doubts(&mut self, approval: &Approval) {
        if !approval.terms.rules.iter().any(|rule| rule == Decision::DOUBTED) {
            return;
        }
        let (env, caller) = (self.env, caller(approval, self.env));
        let call = Call {
            tool: &approval.call.tool,
            arguments: &approval.call.arguments,
            caller: &caller,
        };
        for name in env.policy.doubts(&call, &env.site) {
            let doubt = Order::Doubt(caller.session, name);
            let lift = Change::Lift(doubt.key());
            if env.standing.holds(&doubt) && !self.ledger.changes.contains(&lift) {
                self.ledger.push(lift);
            }
        }
    }

    fn grant(&mut self, approval: &Approval, offer: &Offer) {
        let (authority, now) = (&approval.authority, self.env.now);
        let job = authority.cause.as_ref().filter(|_| self.verdict.choice == Choice::Session);
        let extent = match self.verdict.choice {
            Choice::Session if job.is_some() => offer.extent(Scope::Directory),
            Choice::Once | Choice::Deny => None,
            Choice::Always => offer.extent(self.scope()),
            Choice::Session => Some(Extent::Session {
                session: authority.session,
                requester: authority.requester.clone(),
            }),
        };
        let Some(extent) = extent else {
            return;
        };
        let grant = Box::new(Grant {
            id: self.env.ids.next(),
            audience: authority.audience,
            tool: approval.call.tool.clone(),
            shape: offer.shape.clone(),
            extent,
            job: job.map(|cause| cause.job.clone()),
            given_by: self.person.id.clone(),
            given_at: now,
            approval: Some(approval.id),
            expires_at: approval.terms.grant_expires.and_then(|span| span.after(now)),
            uses: 0,
            last_used_at: None,
        });
        // With a twin, revoking it would seem to do nothing.
        let is_twin = |change: &Change| matches!(change, Change::Stand(Order::Grant(it)) if it.includes(&grant));
        if self.env.standing.including(&grant).is_none() && !self.ledger.changes.iter().any(is_twin)
        {
            self.ledger.audit(Fact::GrantGiven { grant: grant.clone() });
            self.ledger.push(Change::Stand(Order::Grant(grant)));
        }
    }
}

fn not_offered(offered: &[impl ToString]) -> AnswerRefusal {
    AnswerRefusal::NotOffered(
        offered.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "),
    )
}
