//! The API's replies. The command line reads the same types.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::domain::{
    Approval, ApprovalId, ApprovalState, Audience, CallId, ModelName, Outcome, PersonId, Reason,
    RunId, RunState, RunStatus, SessionId, Settlement, Tally, Time, Usage, keywords, rationale,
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
}

keywords! {
    /// Whether `layby serve` runs the service, or a `layby chat` does for as long as it lasts.
    Tenure { Lasting = "lasting", Temporary = "temporary" }
}

#[derive(Serialize, Deserialize)]
pub struct SessionCreated {
    pub id: SessionId,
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
    pub requester: PersonId,
    pub audience: Audience,
    pub state: RunState,
    pub approvals: Vec<ApprovalId>,
    pub outcome: Option<Outcome>,
    pub reason: Option<Reason>,
    pub detail: Option<String>,
    pub output: Option<String>,
    pub usage: Usage,
    #[serde(flatten)]
    pub tally: Tally,
    pub model: Option<ModelName>,
    pub created_at: Time,
    pub ended_at: Option<Time>,
}

impl From<RunStatus> for RunView {
    fn from(status: RunStatus) -> Self {
        let (run, ending) = (&status.run, status.run.ending());
        Self {
            id: run.id,
            session: run.session(),
            parent: run.parent(),
            agent: run.agent().map(str::to_owned),
            requester: run.authority.requester.clone(),
            audience: run.authority.audience,
            state: status.state(),
            outcome: ending.map(|ending| ending.outcome()),
            reason: ending.and_then(|ending| ending.reason()),
            detail: ending.and_then(|ending| Some(ending.failure.as_ref()?.detail.clone())),
            output: ending.map(|ending| ending.output.clone()),
            usage: run.usage,
            tally: run.tally,
            model: run.model.clone(),
            created_at: run.created_at,
            ended_at: ending.map(|ending| ending.at),
            approvals: status.open,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct ApprovalView {
    pub id: ApprovalId,
    pub run: RunId,
    pub session: SessionId,
    pub agent: Option<String>,
    pub requester: PersonId,
    pub call: CallId,
    pub tool: String,
    pub arguments: Value,
    pub rationale: Option<String>,
    pub state: ApprovalState,
    pub may_have_run: bool,
    pub answered_by: Option<PersonId>,
    /// The person's note, or why it was withdrawn.
    pub note: Option<String>,
    pub created_at: Time,
    pub settled_at: Option<Time>,
}

impl From<Approval> for ApprovalView {
    fn from(approval: Approval) -> Self {
        let state = approval.state();
        let Approval {
            id, run, agent, authority, call, created_at, settlement, may_have_run, ..
        } = approval;
        let (settled_at, answered_by, note) = match settlement {
            None => (None, None, None),
            Some(Settlement::Answered(answer)) => (Some(answer.at), Some(answer.by), answer.note),
            Some(Settlement::Withdrawn { at, why }) => (Some(at), None, Some(why)),
        };
        Self {
            id,
            run,
            session: authority.session,
            agent,
            requester: authority.requester,
            call: call.id,
            tool: call.tool,
            rationale: rationale(&call.arguments).map(str::to_owned),
            arguments: call.arguments,
            state,
            may_have_run,
            answered_by,
            note,
            created_at,
            settled_at,
        }
    }
}
