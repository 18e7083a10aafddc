//! One call's story, from the audit alone, which outlives its run.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;
use uuid::Uuid;

use crate::domain::words;
use crate::domain::{
    ApprovalId, Audience, AuditFilter, AuditRecord, CallId, CallStatus, Checkpoint, Choice, Digest,
    Fact, FactKind, Grant, GrantId, Origin, Outcome, Permission, PersonId, RunId, SessionId,
    limits, rationale, text,
};

#[derive(Serialize)]
pub struct Story<'a> {
    call: CallId,
    tool: Option<&'a str>,
    arguments: Option<&'a Value>,
    rationale: Option<&'a str>,
    /// For leave to go on, which is no tool's call: the budget that was used up.
    budget: Option<&'a str>,
    /// For a question.
    answer: Option<&'a str>,
    requester: Option<&'a PersonId>,
    audience: Option<Audience>,
    agent: Option<&'a str>,
    origin: Option<Origin>,
    session: Option<SessionId>,
    pub run: Option<RunId>,
    /// By the last decision, if that allowed it.
    allowed_by: Option<Warrant<'a>>,
    lent: &'a [String],
    pub status: Option<CallStatus>,
    outcome: Option<Outcome>,
    pub records: Vec<StoryLine<'a>>,
    /// Records that may belong to it.
    damaged: &'a BTreeSet<u64>,
}

#[derive(Serialize)]
struct Warrant<'a> {
    people: Vec<&'a PersonId>,
    grants: Vec<GrantUsed<'a>>,
    rules: &'a [String],
    policy: Digest,
}

#[derive(Serialize)]
struct GrantUsed<'a> {
    id: GrantId,
    /// Absent if the audit lacks the record of its giving.
    given: Option<&'a Grant>,
}

#[derive(Serialize)]
pub struct StoryLine<'a> {
    pub sequence: u64,
    pub summary: String,
    #[serde(flatten)]
    pub record: &'a AuditRecord,
}

/// The records on one call. Its reader answers each filter of [`Self::wanted`] until there is none.
pub struct Evidence {
    /// Of the call or of a request for it.
    id: Uuid,
    asked: Vec<AuditFilter>,
    pub records: BTreeMap<u64, AuditRecord>,
    pub damaged: BTreeSet<u64>,
}

impl Evidence {
    pub fn on(id: Uuid) -> Self {
        Self { id, asked: Vec::new(), records: BTreeMap::new(), damaged: BTreeSet::new() }
    }

    pub fn wanted(&mut self) -> Option<AuditFilter> {
        let any = AuditFilter::default;
        let call = self.facts().find_map(Fact::call);
        let own = [
            AuditFilter { approval: Some(self.id.into()), ..any() },
            AuditFilter { call: call.or(Some(self.id.into())), ..any() },
        ];
        // Refused answers and withdrawals name only the request. A grant's record is of another call.
        let of_call = || self.records.values().filter(|it| it.fact.call() == call);
        let approvals = of_call().filter_map(|it| it.fact.approval());
        let of_approvals = approvals.map(|it| AuditFilter { approval: Some(it), ..any() });
        let decisions = of_call().filter(|it| it.fact.kind() == FactKind::Decision);
        let of_grants = decisions.flat_map(|it| it.fact.grants()).flat_map(|grant| {
            [FactKind::GrantGiven, FactKind::GrantRevoked].map(|kind| AuditFilter {
                grant: Some(*grant),
                kind: Some(kind),
                ..any()
            })
        });
        let run = of_call().find_map(|record| record.run);
        let of_run = [FactKind::RunRestored, FactKind::CancelRequested, FactKind::RunEnded]
            .map(|kind| run.map(|_| AuditFilter { run, kind: Some(kind), ..any() }));
        let all = own.into_iter().chain(of_approvals).chain(of_grants);
        let next = all.chain(of_run.into_iter().flatten()).find(|it| !self.asked.contains(it))?;
        self.asked.push(next.clone());
        Some(next)
    }

    pub fn story(&self) -> Result<Story<'_>, String> {
        let doubt = if self.damaged.is_empty() { "" } else { ", but it has damaged records" };
        let call = self.facts().find_map(Fact::call);
        Ok(self
            .story_of(call.ok_or(format!("the audit has no call or request {}{doubt}", self.id))?))
    }

    /// By number within a chain, and by time between chains.
    fn in_order(&self) -> impl Iterator<Item = (u64, &AuditRecord)> {
        let (mut latest, mut all) = (BTreeMap::new(), BTreeMap::new());
        for (sequence, record) in &self.records {
            let at = latest.entry(Checkpoint::chain_of(*sequence)).or_insert(record.at);
            *at = record.at.max(*at);
            all.insert((*at, *sequence), record);
        }
        all.into_iter().map(|((_, sequence), record)| (sequence, record))
    }

    fn facts(&self) -> impl Iterator<Item = &Fact> {
        self.in_order().map(|(_, record)| &record.fact)
    }

    fn story_of(&self, call: CallId) -> Story<'_> {
        // A grant's record can come first, and be of someone else's run.
        let first = self.in_order().map(|it| it.1).find(|it| it.fact.call() == Some(call));
        let steps = self.in_order().map(|(sequence, record)| StoryLine {
            sequence,
            summary: words::sentence(&record.fact),
            record,
        });
        let mut story = Story {
            call,
            tool: first.and_then(|first| first.fact.tool()),
            arguments: None,
            rationale: None,
            budget: None,
            answer: None,
            requester: first.and_then(|first| first.requester.as_ref()),
            audience: first.and_then(|first| first.audience),
            agent: None,
            origin: None,
            session: first.and_then(|first| first.session),
            run: first.and_then(|first| first.run),
            allowed_by: None,
            lent: &[],
            status: None,
            outcome: None,
            records: steps.collect(),
            damaged: &self.damaged,
        };
        for fact in self.facts() {
            match fact {
                Fact::Decision {
                    arguments,
                    effect,
                    rules,
                    policy,
                    approval,
                    grants,
                    agent,
                    origin,
                    ..
                } => {
                    story.arguments = story.arguments.or(arguments.as_ref());
                    (story.agent, story.origin) = (agent.as_deref(), Some(*origin));
                    story.allowed_by = (*effect == Permission::Allow).then(|| Warrant {
                        people: self.approvers(*approval),
                        grants: grants.iter().map(|id| self.grant(*id)).collect(),
                        rules,
                        policy: *policy,
                    });
                }
                Fact::ApprovalOpened { budget, .. } => story.budget = budget.as_deref(),
                Fact::ApprovalAnswered { note, .. } if words::answers_question(fact) => {
                    story.answer = note.as_deref()
                }
                Fact::CallStarted { lent, .. } => story.lent = lent,
                Fact::CallEnded { status, .. } => story.status = Some(*status),
                Fact::RunEnded { outcome, .. } => story.outcome = Some(*outcome),
                _ => {}
            }
        }
        Story { rationale: story.arguments.and_then(rationale), ..story }
    }

    /// A yes to an earlier request for the same call did not let it run.
    fn approvers(&self, request: Option<ApprovalId>) -> Vec<&PersonId> {
        let yeses = self.facts().filter_map(|fact| match fact {
            Fact::ApprovalAnswered { approval, person, choice, .. }
                if Some(*approval) == request =>
            {
                Some(person).filter(|_| *choice != Choice::Deny)
            }
            _ => None,
        });
        yeses.collect()
    }

    fn grant(&self, id: GrantId) -> GrantUsed<'_> {
        let given = self.facts().find_map(|fact| match fact {
            Fact::GrantGiven { grant } if grant.id == id => Some(&**grant),
            _ => None,
        });
        GrantUsed { id, given }
    }
}

impl Story<'_> {
    /// Labelled values, of which some do not apply.
    pub fn summary(&self) -> Vec<(&'static str, Option<String>)> {
        let too_long = || format!("(not kept: over {} bytes)", limits::AUDITED_ARGUMENTS);
        let is_decided = self.origin.is_some();
        let reason = self.rationale.unwrap_or("No reason was given.");
        let nobody =
            if self.status.is_some() { "nobody" } else { "nobody yet: it has not started" };
        let is_call = self.budget.is_none();
        let last_word = self.records.iter().rfind(|step| {
            matches!(
                step.record.fact,
                Fact::ApprovalAnswered { .. }
                    | Fact::ApprovalWithdrawn { .. }
                    | Fact::ApprovalExpired { .. }
            )
        });
        let result = match last_word.filter(|_| !is_call) {
            Some(step) => text::one_line(&step.summary),
            None => self.status.map_or("none yet", words::result).to_owned(),
        };
        let damaged: Vec<_> = self.damaged.iter().collect();
        let damaged = (!damaged.is_empty())
            .then(|| format!("these records may belong here: {}", words::listed(&damaged)));
        let line = |words: Option<&str>| words.map(text::one_line);
        vec![
            ("Call", Some(self.call.to_string())),
            ("Requester", line(self.requester.map(|person| person.0.as_str()))),
            ("Audience", self.audience.map(|audience| audience.to_string())),
            ("Origin", self.origin.map(|origin| origin.to_string())),
            ("Agent", line(self.agent.or(is_decided.then_some("none; the session's own turn")))),
            ("Session", self.session.map(|id| id.to_string())),
            ("Run", self.run.map(|id| id.to_string())),
            ("Tool", line(self.tool.filter(|_| is_call))),
            ("Budget", line(self.budget)),
            ("Arguments", self.arguments.map(words::arguments).or(is_decided.then(too_long))),
            ("Reason", line(self.arguments.map(|_| reason))),
            (
                "Allowed by",
                is_call.then(|| self.allowed_by.as_ref().map_or(nobody.into(), Warrant::told)),
            ),
            ("Answer", line(self.answer)),
            ("Lent", (!self.lent.is_empty()).then(|| text::one_line(&words::listed(self.lent)))),
            ("Result", Some(result)),
            ("Damaged", damaged),
        ]
    }
}

impl Warrant<'_> {
    fn told(&self) -> String {
        let people = (!self.people.is_empty()).then(|| words::listed(&self.people));
        let grants = self.grants.iter().map(|GrantUsed { id, given }| match given {
            Some(grant) => {
                let (by, on) = (&grant.given_by, grant.given_at.format("%F"));
                format!("a grant that {by} gave on {on}: {grant}")
            }
            None => format!("grant {id}, whose giving is not on record"),
        });
        let lines: Vec<_> =
            people.into_iter().chain(grants).map(|it| text::one_line(&it)).collect();
        match lines.is_empty() {
            true => text::one_line(&format!("the policy ({})", words::rules_named(self.rules))),
            false => lines.join("\n"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::sample::{self, id};
    use crate::domain::{Extent, Shape, Time};

    fn told(facts: impl IntoIterator<Item = Fact>) -> String {
        let run = sample::run(2);
        let record = |fact| AuditRecord::new(Time::UNIX_EPOCH, run.id, &run.authority, fact);
        let records = (1..).zip(facts.into_iter().map(record)).collect();
        let evidence = Evidence { records, ..Evidence::on(id(1)) };
        let lines = evidence.story_of(id(1)).summary().into_iter();
        lines.filter_map(|(label, value)| Some(format!("{label} {}\n", value?))).collect()
    }

    fn decision(effect: Permission, approval: Option<u128>, grants: &[u128]) -> Fact {
        Fact::Decision {
            call: id(1),
            tool: "shell".into(),
            arguments: approval.is_none().then(|| json!({"command": "git push"})),
            digest: Digest::of(&1),
            effect,
            rules: vec!["pushes".into()],
            policy: Digest::of(&2),
            approval: approval.map(id),
            grants: grants.iter().copied().map(id).collect(),
            agent: Some("worker".into()),
            depth: 1,
            origin: Origin::Chat,
            worktree: None,
            script: None,
        }
    }

    fn yes(person: &str, approval: u128, settles: bool) -> Fact {
        let (approval, person) = (id(approval), PersonId(person.into()));
        let (tool, choice) = ("shell".into(), Choice::Once);
        Fact::ApprovalAnswered { approval, call: id(1), tool, person, choice, note: None, settles }
    }

    #[test]
    fn only_the_votes_on_the_request_that_let_it_run_count() {
        let mut facts = vec![
            decision(Permission::Ask, None, &[]),
            yes("bob", 5, true),
            decision(Permission::Ask, Some(5), &[]),
            yes("carol", 6, false),
            yes("dan", 6, true),
        ];
        assert!(told(facts.clone()).contains("Allowed by nobody yet"));
        facts.push(decision(Permission::Allow, Some(6), &[]));
        let story = told(facts);
        assert!(story.contains("Allowed by carol, dan\n") && story.contains("git push"), "{story}");
    }

    #[test]
    fn the_records_of_several_chains_are_told_in_the_order_of_time() {
        let (run, other) = (sample::run(2), Checkpoint::start_of(1).sequence);
        let record = |second, fact| {
            AuditRecord::new(Time::from_timestamp(second, 0).unwrap(), run.id, &run.authority, fact)
        };
        let records = BTreeMap::from([
            (other + 1, record(1, decision(Permission::Ask, None, &[]))),
            (1, record(3, yes("bob", 5, true))),
            (2, record(2, decision(Permission::Allow, Some(5), &[]))),
        ]);
        let evidence = Evidence { records, ..Evidence::on(id(1)) };
        let story = evidence.story_of(id(1));
        assert_eq!(Vec::from_iter(story.records.iter().map(|it| it.sequence)), [other + 1, 1, 2]);
        assert_eq!(story.allowed_by.unwrap().told(), "bob");
    }

    #[test]
    fn a_grant_is_traced_to_its_giver_and_a_rule_is_named() {
        let grant = Box::new(Grant {
            job: None,
            id: id(8),
            audience: Audience::Team,
            tool: "shell".into(),
            shape: Shape::Leading(vec!["git".into(), "push".into()]),
            extent: Extent::Anywhere,
            given_by: PersonId("erin".into()),
            given_at: Time::UNIX_EPOCH,
            approval: None,
            expires_at: None,
            uses: 0,
            last_used_at: None,
        });
        let story = told([Fact::GrantGiven { grant }, decision(Permission::Allow, None, &[8])]);
        assert!(story.contains("Allowed by a grant that erin gave on 1970-01-01: `git push`"));
        assert!(
            told([decision(Permission::Allow, None, &[])]).contains("the policy (rule pushes)")
        );
    }
}
