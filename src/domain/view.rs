//! What the API and outgoing webhooks show of a run, a request and a firing.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Approval, ApprovalId, ApprovalState, Audience, CallId, CallStatus, Cause, Choice, Delivery,
    Firing, FiringId, FiringStatus, JobId, ModelName, Outcome, PersonId, Reason, Recipient,
    Refused, RequestKind, RunId, RunState, RunStatus, Scope, SessionId, Settlement, Tally, Time,
    Usage, WorktreeStatus, rationale,
};

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Run")]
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
    /// Set if a job began the work.
    pub job: Option<JobId>,
    pub firing: Option<FiringId>,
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
            job: run.authority.cause.as_ref().map(|cause| cause.job.clone()),
            firing: run.authority.cause.as_ref().map(|cause| cause.firing),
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

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Approval")]
pub struct ApprovalView {
    pub id: ApprovalId,
    pub kind: RequestKind,
    pub run: RunId,
    pub session: SessionId,
    pub audience: Audience,
    pub agent: Option<String>,
    pub requester: PersonId,
    /// Set if a job began the work.
    pub cause: Option<Box<Cause>>,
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
            cause: authority.cause.clone(),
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

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Firing")]
pub struct FiringView {
    pub id: FiringId,
    pub job: JobId,
    pub title: String,
    pub at: Time,
    pub status: FiringStatus,
    pub due_at: Option<Time>,
    pub skipped: u64,
    pub delivery_id: Option<String>,
    pub event: Option<String>,
    pub by: Option<PersonId>,
    pub note: Option<String>,
    pub session: Option<SessionId>,
    pub run: Option<RunId>,
    /// Those of its run, while that has not ended.
    pub run_state: Option<RunState>,
    pub approvals: Vec<ApprovalId>,
    pub reason: Option<Reason>,
    pub detail: Option<String>,
    pub output: String,
    pub scripted: bool,
    #[serde(flatten)]
    pub tally: Tally,
    pub refused: Vec<RefusedView>,
    pub deliver: Recipient,
    pub delivery: Option<Delivery>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub payload: Option<Value>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "RefusedCall")]
pub struct RefusedView {
    pub tool: String,
    /// Their start.
    pub arguments: String,
    pub rules: Vec<String>,
    /// The command that would grant it, if a grant can.
    pub grant: Option<String>,
    /// What that would store.
    pub covers: Vec<String>,
}

impl FiringView {
    pub fn new(firing: Firing, live: Option<RunStatus>) -> Self {
        let failure = firing.ending.as_ref().and_then(|ending| ending.failure.clone());
        let refused = |(number, it): (usize, &Refused)| RefusedView {
            tool: it.tool.clone(),
            arguments: it.arguments.clone(),
            rules: it.rules.clone(),
            grant: (!it.offers.is_empty())
                .then(|| format!("layby grants add --refused {}/{number}", firing.id)),
            covers: it
                .offers
                .iter()
                .filter_map(|offer| {
                    Some(format!(
                        "{} {}",
                        offer.shape.describe(&it.tool),
                        offer.extent(Scope::Directory)?
                    ))
                })
                .collect(),
        };
        Self {
            output: firing.output(),
            refused: (1..).zip(&firing.refused).map(refused).collect(),
            id: firing.id,
            job: firing.job,
            title: firing.title,
            at: firing.at,
            status: firing.status,
            due_at: firing.due,
            skipped: firing.skipped,
            delivery_id: firing.delivery_id,
            event: firing.event,
            by: firing.by,
            note: firing.note,
            session: firing.session,
            run: firing.run,
            run_state: live.as_ref().map(RunStatus::state),
            approvals: live.map(|status| status.open).unwrap_or_default(),
            reason: failure.as_ref().map(|failure| failure.reason),
            detail: failure.map(|failure| failure.detail),
            scripted: firing.scripted,
            tally: firing.tally,
            deliver: firing.deliver,
            delivery: firing.delivery,
            payload: None,
        }
    }
}
