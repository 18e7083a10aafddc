//! The API's replies. The command line reads the same types.

mod agents;
mod config;
mod usage;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::agents::AgentView;
pub use self::config::ConfigStatus;
pub use self::usage::{Dimension, Grouping, UsageRow};
use crate::domain::{
    Approval, ApprovalId, ApprovalState, Audience, CallId, CallStatus, Choice, Digest, Grant,
    ModelName, Outcome, Pause, PersonId, Reason, RequestKind, RunId, RunState, RunStatus, Scope,
    SessionId, Settlement, Tally, Time, Usage, WorktreeStatus, keywords, rationale,
};
use crate::store::Page;

#[derive(Serialize, Deserialize)]
pub struct List<Item> {
    pub items: Vec<Item>,
    /// Pass it as `after` to get the next page.
    pub next: Option<String>,
}

impl<Item> List<Item> {
    pub fn of<Stored>(
        page: Page<Stored, impl ToString>,
        view: impl FnMut(Stored) -> Option<Item>,
    ) -> Self {
        Self {
            items: page.items.into_iter().filter_map(view).collect(),
            next: page.next.map(|next| next.to_string()),
        }
    }
}

/// Holds `next` where the body is JSON Lines.
pub const NEXT_HEADER: &str = "layby-next";

/// An audit record as it is stored, or what stands for a damaged one.
pub fn audit_json(sequence: u64, line: Option<&crate::domain::AuditLine>) -> Cow<'_, str> {
    let damaged = || format!(r#"{{"sequence":{sequence},"kind":"damaged"}}"#).into();
    line.map_or_else(damaged, |line| line.as_str().into())
}

#[derive(Serialize, Deserialize)]
pub struct StatusView {
    pub version: String,
    pub person: PersonId,
    pub model: ModelName,
    pub tenure: Tenure,
    pub paused: Option<Pause>,
    /// Only for admins and auditors.
    pub config: Option<ConfigStatus>,
    /// Empty for someone who is neither admin nor auditor.
    pub policies: Vec<PolicyStatus>,
}

#[derive(Serialize, Deserialize)]
pub struct PolicyStatus {
    pub audience: Audience,
    pub policy: Digest,
    /// Why the file as it is now is not in force.
    pub problem: Option<String>,
}

keywords! {
    /// Whether `layby serve` runs the service, or a `layby chat` does for as long as it lasts.
    Tenure { Lasting = "lasting", Temporary = "temporary" }
}

#[derive(Serialize, Deserialize)]
pub struct SessionCreated {
    pub id: SessionId,
    /// That of its `agent`, for the client to send.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub initial_prompt: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Accepted {
    pub run: RunId,
}

#[derive(Serialize, Deserialize)]
pub struct RunView {
    pub id: RunId,
    pub session: SessionId,
    pub parent: Option<RunId>,
    pub agent: Option<String>,
    pub label: Option<String>,
    pub depth: u8,
    pub spawn_call: Option<CallId>,
    pub resumes: Option<RunId>,
    pub archived: bool,
    pub worktree: Option<WorktreeStatus>,
    /// Its message was a command.
    pub command: bool,
    pub requester: PersonId,
    pub audience: Audience,
    pub state: RunState,
    pub approvals: Vec<ApprovalId>,
    pub outcome: Option<Outcome>,
    pub reason: Option<Reason>,
    pub detail: Option<String>,
    pub output: Option<String>,
    pub footer: Option<String>,
    /// With that of all the work that it set off.
    pub usage: Usage,
    pub own_usage: Usage,
    pub rounds: u32,
    #[serde(flatten)]
    pub tally: Tally,
    pub model: Option<ModelName>,
    pub created_at: Time,
    pub ended_at: Option<Time>,
}

impl RunView {
    pub fn new(status: RunStatus, usage: Usage) -> Self {
        let (run, ending) = (&status.run, status.run.ending());
        Self {
            id: run.id,
            session: run.session(),
            parent: run.parent(),
            label: run.child().and_then(|it| it.label.clone()),
            depth: run.depth(),
            spawn_call: run.spawn_call(),
            resumes: run.child().and_then(|it| it.resumes),
            archived: run.child().is_some_and(|it| it.is_archived),
            worktree: run.worktree_status(),
            command: run.command().is_some(),
            footer: ending.and_then(|it| it.footer.clone()),
            agent: run.agent().map(str::to_owned),
            requester: run.authority.requester.clone(),
            audience: run.authority.audience,
            state: status.state(),
            outcome: ending.map(|ending| ending.outcome()),
            reason: ending.and_then(|ending| ending.reason()),
            detail: ending.and_then(|ending| Some(ending.failure.as_ref()?.detail.clone())),
            output: ending.map(|ending| ending.output.clone()),
            usage,
            own_usage: run.usage,
            rounds: run.course.rounds,
            tally: run.tally,
            model: run.model.clone(),
            created_at: run.created_at,
            ended_at: ending.map(|ending| ending.at),
            approvals: status.open,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AnswerBody {
    pub choice: Option<Choice>,
    /// The answer to a question, in place of a choice.
    pub text: Option<String>,
    pub scope: Option<Scope>,
    pub note: Option<String>,
    /// Also for the other requests of its park.
    #[serde(default)]
    pub all: bool,
}

impl From<Choice> for AnswerBody {
    fn from(choice: Choice) -> Self {
        Self { choice: Some(choice), text: None, scope: None, note: None, all: false }
    }
}

impl AnswerBody {
    pub fn words(text: &str) -> Self {
        Self { choice: None, text: Some(text.to_owned()), scope: None, note: None, all: false }
    }
}

#[derive(Serialize, Deserialize)]
pub struct ApprovalView {
    pub id: ApprovalId,
    pub kind: RequestKind,
    pub run: RunId,
    pub session: SessionId,
    pub audience: Audience,
    pub agent: Option<String>,
    pub requester: PersonId,
    pub call: CallId,
    pub tool: String,
    pub arguments: Value,
    pub question: Option<String>,
    pub options: Vec<String>,
    pub diff: Option<String>,
    pub rationale: Option<String>,
    pub rules: Vec<String>,
    pub remarks: Vec<String>,
    pub lends: Vec<String>,
    pub approvers: String,
    pub choices: Vec<Choice>,
    pub scopes: Vec<Scope>,
    /// What each choice would store.
    pub offers: Vec<String>,
    pub park_size: usize,
    pub state: ApprovalState,
    pub may_have_run: bool,
    pub approved_by: Vec<PersonId>,
    pub answered_by: Option<PersonId>,
    pub choice: Option<Choice>,
    /// What the answer stored.
    pub granted: Option<String>,
    /// The person's note, or why it was withdrawn.
    pub note: Option<String>,
    pub call_status: Option<CallStatus>,
    pub created_at: Time,
    pub expires_at: Option<Time>,
    pub settled_at: Option<Time>,
}

impl From<Approval> for ApprovalView {
    fn from(approval: Approval) -> Self {
        let Approval { authority, call, terms, settlement, .. } = &approval;
        let answer = settlement.as_ref().and_then(Settlement::answer);
        let (question, options) = approval.question().map(|it| (it.question, it.options)).unzip();
        Self {
            question,
            options: options.unwrap_or_default(),
            id: approval.id,
            kind: approval.kind,
            run: approval.run,
            session: authority.session,
            audience: authority.audience,
            requester: authority.requester.clone(),
            call: call.id,
            tool: call.tool.clone(),
            rationale: rationale(&call.arguments).map(str::to_owned),
            rules: terms.rules.clone(),
            remarks: terms.remarks.clone(),
            lends: terms.loan.items(),
            approvers: terms.approvers(&authority.requester),
            choices: terms.choices.clone(),
            scopes: terms.scopes(),
            offers: terms.describe_offers(&call.tool),
            park_size: approval.park_size,
            state: approval.state(),
            may_have_run: approval.may_have_run,
            approved_by: approval.approvers().cloned().collect(),
            answered_by: answer.map(|answer| answer.by.clone()),
            choice: answer.map(|answer| answer.choice),
            granted: answer.and_then(|it| terms.describe_offer(&call.tool, it.choice, it.scope)),
            note: settlement.as_ref().and_then(Settlement::remark).map(str::to_owned),
            call_status: approval.call_status,
            created_at: approval.created_at,
            expires_at: approval.expires_at(),
            settled_at: settlement.as_ref().map(Settlement::at),
            agent: approval.agent,
            diff: approval.diff,
            arguments: approval.call.arguments,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct GrantView {
    #[serde(flatten)]
    pub grant: Grant,
    /// Its shape and extent, in words.
    pub covers: String,
}

impl From<Grant> for GrantView {
    fn from(grant: Grant) -> Self {
        Self { covers: grant.to_string(), grant }
    }
}
