use schemars::JsonSchema;
use serde::Deserialize;

use super::input::{Body, Paging, Query};
use super::output::{Json, JsonReply};
use super::problem::Problem;
use super::request::{self, Call};
use super::view::{AnswerBody, ApprovalView, List};
use crate::domain::{Approval, ApprovalId, ApprovalState, Choice, Claim, RequestKind, limits};
use crate::machine::NewAnswer;
use crate::policy::panel;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListQuery {
    state: Option<ApprovalState>,
}

pub async fn list(
    call: Call,
    query: Query<ListQuery>,
    paging: Paging<ApprovalId>,
) -> JsonReply<List<ApprovalView>> {
    let (ListQuery { state }, window) = paging.read_with(&query, &call)?;
    let page = call.hub.store.approvals(state, window).await?;
    let mut items = Vec::new();
    for approval in page.items {
        items.extend(visible(&call, approval).await?.map(ApprovalView::from));
    }
    Ok(Json(List { items, next: page.next.map(|next| next.to_string()) }))
}

pub async fn show(call: Call) -> JsonReply<ApprovalView> {
    Ok(Json(named(&call).await?))
}

async fn named(call: &Call) -> Result<ApprovalView, Problem> {
    Ok(find(call, call.id("approval")?).await?.into())
}

pub async fn find(call: &Call, id: ApprovalId) -> Result<Approval, Problem> {
    let not_found = || Problem::not_found("approval");
    let approval = call.hub.store.approval(id).await?.ok_or_else(not_found)?;
    visible(call, approval).await?.ok_or_else(not_found)
}

pub async fn answer(call: Call, body: Body<AnswerBody>) -> JsonReply<ApprovalView> {
    let id = call.id("approval")?;
    let (body, claim) = body.read(&call).await?;
    give(&call, id, body, claim).await?;
    // As of the answer, so that a repeat gets the same reply however far the call has got.
    Ok(Json(ApprovalView { call_status: None, ..named(&call).await? }))
}

pub async fn give(
    call: &Call,
    id: ApprovalId,
    AnswerBody { choice, text, scope, note, all }: AnswerBody,
    claim: Option<Claim>,
) -> Result<(), Problem> {
    let (choice, note) = match (choice, text) {
        (Some(choice), None) => (choice, note),
        (None, Some(text)) if note.is_none() && !all => {
            (Choice::Once, Some(words(call, id, text).await?))
        }
        _ => {
            return Err(Problem::bad_request(
                "give `choice` or, for a question, `text` and nothing else",
            ));
        }
    };
    if scope.is_some() && choice != Choice::Always {
        return Err(Problem::bad_request("`scope` goes only with the choice `always`"));
    }
    if all && choice.stores_grants() {
        return Err(Problem::bad_request(
            "`all` goes only with `once` or `deny`: a grant is given where it is shown",
        ));
    }
    let verdict = NewAnswer { choice, scope, note: request::note(call, note)? };
    Ok(call.hub.clone().answer(id, call.person.clone(), verdict, all, claim).await?)
}

/// Words must never pass for a yes to a call.
async fn words(call: &Call, id: ApprovalId, text: String) -> Result<String, Problem> {
    if text.trim().is_empty() || text.len() > limits::NOTE {
        return Err(Problem::bad_request(format!("`text` must have 1 to {} bytes", limits::NOTE)));
    }
    match call.hub.store.approval(id).await? {
        Some(request) if request.kind == RequestKind::Question => Ok(text),
        Some(_) => {
            Err(Problem::bad_request("this request is no question, so its answer is a `choice`"))
        }
        None => Err(Problem::not_found("approval")),
    }
}

/// With the terms that are in force.
pub async fn visible(call: &Call, approval: Approval) -> Result<Option<Approval>, Problem> {
    let approval = call.hub.with_terms_in_force(approval).await?;
    Ok(panel::may_see(&approval, &approval.terms, &call.person).then_some(approval))
}
