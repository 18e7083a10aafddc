//! What an audit record can be found by.

use schemars::JsonSchema;
use serde::Serialize;

use crate::domain::{
    ApprovalId, Audience, AuditRecord, CallId, Fact, GrantId, Permission, PersonId, RunId,
    SessionId, Time,
};

crate::domain::keywords! {
    FactKind {
        Decision = "decision",
        ApprovalOpened = "approval_opened",
        ApprovalAnswered = "approval_answered",
        AnswerRefused = "answer_refused",
        ApprovalWithdrawn = "approval_withdrawn",
        ApprovalExpired = "approval_expired",
        CallStarted = "call_started",
        CallEnded = "call_ended",
        RunRestored = "run_restored",
        CancelRequested = "cancel_requested",
        RunEnded = "run_ended",
        GrantGiven = "grant_given",
        GrantRevoked = "grant_revoked",
        PolicyAdopted = "policy_adopted",
        ServicePaused = "service_paused",
        ServiceResumed = "service_resumed",
        ReminderCreated = "reminder_created",
        ReminderChanged = "reminder_changed",
        NoteForgotten = "note_forgotten",
        JobFired = "job_fired",
        Imported = "imported",
        ChainBroken = "chain_broken",
    }
}

/// A record has to meet all that is set. It serialises to the query of `GET /v1/audit`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, JsonSchema)]
pub struct AuditFilter {
    /// Both ends count. A query has them like `30d`, `2026-01-31` or `2026-01-31T09:00:00Z`.
    #[schemars(with = "Option<String>", pattern(crate::domain::MOMENT_START))]
    pub since: Option<Time>,
    #[schemars(with = "Option<String>", pattern(crate::domain::MOMENT_START))]
    pub until: Option<Time>,
    /// The requester or the one who acted, in any letter case.
    pub person: Option<String>,
    pub audience: Option<Audience>,
    pub tool: Option<String>,
    pub session: Option<SessionId>,
    pub effect: Option<Permission>,
    pub kind: Option<FactKind>,
    pub run: Option<RunId>,
    pub call: Option<CallId>,
    pub approval: Option<ApprovalId>,
    pub grant: Option<GrantId>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Term {
    Call(CallId),
    Approval(ApprovalId),
    Grant(GrantId),
    Run(RunId),
    Session(SessionId),
    Kind(FactKind),
    Person(String),
    Tool(String),
    Effect(Permission),
    Audience(Audience),
}

impl AuditFilter {
    /// Those that tend to be rare come first.
    pub fn terms(&self) -> Vec<Term> {
        let terms = [
            self.call.map(Term::Call),
            self.approval.map(Term::Approval),
            self.grant.map(Term::Grant),
            self.run.map(Term::Run),
            self.session.map(Term::Session),
            self.kind.map(Term::Kind),
            self.person.as_ref().map(|person| Term::Person(person.to_lowercase())),
            self.tool.clone().map(Term::Tool),
            self.effect.map(Term::Effect),
            self.audience.map(Term::Audience),
        ];
        terms.into_iter().flatten().collect()
    }

    pub fn overlaps(&self, earliest: Time, latest: Time) -> bool {
        self.since.is_none_or(|since| since <= latest)
            && self.until.is_none_or(|until| earliest <= until)
    }

    pub fn admits(&self, record: &AuditRecord) -> bool {
        let own = record.terms();
        self.overlaps(record.at, record.at) && self.terms().iter().all(|term| own.contains(term))
    }
}

impl AuditRecord {
    pub fn terms(&self) -> Vec<Term> {
        let fact = &self.fact;
        let person = |person: &PersonId| Term::Person(person.0.to_lowercase());
        let terms = [
            fact.call().map(Term::Call),
            fact.approval().map(Term::Approval),
            self.run.map(Term::Run),
            self.session.map(Term::Session),
            Some(Term::Kind(fact.kind())),
            self.requester.as_ref().map(person),
            fact.actor().map(person),
            fact.tool().map(|tool| Term::Tool(tool.to_owned())),
            fact.effect().map(Term::Effect),
            self.audience.map(Term::Audience),
        ];
        terms.into_iter().flatten().chain(fact.grants().iter().copied().map(Term::Grant)).collect()
    }
}

impl Fact {
    pub fn kind(&self) -> FactKind {
        match self {
            Self::Decision { .. } => FactKind::Decision,
            Self::ApprovalOpened { .. } => FactKind::ApprovalOpened,
            Self::ApprovalAnswered { .. } => FactKind::ApprovalAnswered,
            Self::AnswerRefused { .. } => FactKind::AnswerRefused,
            Self::ApprovalWithdrawn { .. } => FactKind::ApprovalWithdrawn,
            Self::ApprovalExpired { .. } => FactKind::ApprovalExpired,
            Self::CallStarted { .. } => FactKind::CallStarted,
            Self::CallEnded { .. } => FactKind::CallEnded,
            Self::RunRestored => FactKind::RunRestored,
            Self::CancelRequested { .. } => FactKind::CancelRequested,
            Self::RunEnded { .. } => FactKind::RunEnded,
            Self::GrantGiven { .. } => FactKind::GrantGiven,
            Self::GrantRevoked { .. } => FactKind::GrantRevoked,
            Self::PolicyAdopted { .. } => FactKind::PolicyAdopted,
            Self::ServicePaused { .. } => FactKind::ServicePaused,
            Self::ServiceResumed { .. } => FactKind::ServiceResumed,
            Self::ReminderCreated { .. } => FactKind::ReminderCreated,
            Self::NoteForgotten { .. } => FactKind::NoteForgotten,
            Self::ReminderChanged { .. } => FactKind::ReminderChanged,
            Self::JobFired { .. } => FactKind::JobFired,
            Self::Imported { .. } => FactKind::Imported,
            Self::ChainBroken { .. } => FactKind::ChainBroken,
        }
    }

    pub fn call(&self) -> Option<CallId> {
        self.call_and_tool().map(|(call, _)| call)
    }

    pub fn tool(&self) -> Option<&str> {
        match self {
            Self::GrantGiven { grant } | Self::GrantRevoked { grant, .. } => Some(&grant.tool),
            _ => self.call_and_tool().map(|(_, tool)| tool),
        }
    }

    fn call_and_tool(&self) -> Option<(CallId, &str)> {
        match self {
            Self::Decision { call, tool, .. }
            | Self::ApprovalOpened { call, tool, .. }
            | Self::ApprovalAnswered { call, tool, .. }
            | Self::ApprovalExpired { call, tool, .. }
            | Self::CallStarted { call, tool, .. }
            | Self::CallEnded { call, tool, .. } => Some((*call, tool)),
            _ => None,
        }
    }

    pub fn approval(&self) -> Option<ApprovalId> {
        match self {
            Self::Decision { approval, .. } | Self::CallStarted { approval, .. } => *approval,
            Self::ApprovalOpened { approval, .. }
            | Self::ApprovalAnswered { approval, .. }
            | Self::AnswerRefused { approval, .. }
            | Self::ApprovalWithdrawn { approval, .. }
            | Self::ApprovalExpired { approval, .. } => Some(*approval),
            Self::GrantGiven { grant } => grant.approval,
            _ => None,
        }
    }

    pub fn grants(&self) -> &[GrantId] {
        match self {
            Self::Decision { grants, .. } => grants,
            Self::GrantGiven { grant } | Self::GrantRevoked { grant, .. } => {
                std::slice::from_ref(&grant.id)
            }
            _ => &[],
        }
    }

    /// The person whose act it records.
    pub fn actor(&self) -> Option<&PersonId> {
        match self {
            Self::ApprovalAnswered { person, .. }
            | Self::AnswerRefused { person, .. }
            | Self::CancelRequested { person }
            | Self::GrantRevoked { person, .. }
            | Self::ServicePaused { person, .. }
            | Self::ReminderCreated { person, .. }
            | Self::ServiceResumed { person } => Some(person),
            Self::NoteForgotten { person, .. } => Some(person),
            Self::ReminderChanged { person, .. } | Self::JobFired { person, .. } => person.as_ref(),
            Self::GrantGiven { grant } => Some(&grant.given_by),
            _ => None,
        }
    }

    pub fn effect(&self) -> Option<Permission> {
        if let Self::Decision { effect, .. } = self { Some(*effect) } else { None }
    }
}
