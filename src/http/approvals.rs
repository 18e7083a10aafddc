use actix_web::{HttpResponse, web};
use serde::Deserialize;

use super::problem::{Problem, Reply};
use super::request::Call;
use super::view::{ApprovalView, List};
use crate::domain::{Approval, ApprovalState, Choice, limits};
use crate::machine::Verdict;

#[derive(Deserialize)]
struct ListQuery {
    state: Option<ApprovalState>,
}

pub async fn list(call: Call) -> Reply {
    let page = call.hub.store.approvals(call.query::<ListQuery>()?.state, call.window()?).await?;
    Ok(HttpResponse::Ok().json(List::of(page, |approval| visible(&call, approval))))
}

pub async fn show(call: Call) -> Reply {
    let approval = call.hub.store.approval(call.id("approval")?).await?;
    let view = approval
        .and_then(|approval| visible(&call, approval))
        .ok_or_else(|| Problem::not_found("approval"))?;
    Ok(HttpResponse::Ok().json(view))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Answer {
    choice: Choice,
    note: Option<String>,
}

pub async fn answer(call: Call, payload: web::Payload) -> Reply {
    let id = call.id("approval")?;
    let (Answer { choice, note }, claim) = call.json(payload).await?;
    if note.as_ref().is_some_and(|note| note.len() > limits::NOTE) {
        return Err(Problem::bad_request(format!(
            "`note` can have at most {} bytes",
            limits::NOTE
        )));
    }
    let note = note.filter(|note| !note.trim().is_empty());
    call.hub.clone().answer(id, call.person.clone(), Verdict { choice, note }, claim).await?;
    show(call).await
}

fn visible(call: &Call, approval: Approval) -> Option<ApprovalView> {
    call.person.may_see(&approval.authority.requester).then(|| approval.into())
}
