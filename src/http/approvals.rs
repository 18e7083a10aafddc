use actix_web::{HttpResponse, web};
use serde::Deserialize;

use super::problem::{Problem, Reply};
use super::request::{self, Call};
use super::view::{AnswerBody, ApprovalView, List};
use crate::domain::{Approval, ApprovalState, Choice};
use crate::machine::Verdict;
use crate::policy::panel;

#[derive(Deserialize)]
struct ListQuery {
    state: Option<ApprovalState>,
}

pub async fn list(call: Call) -> Reply {
    let page = call.hub.store.approvals(call.query::<ListQuery>()?.state, call.window()?).await?;
    let mut items = Vec::new();
    for approval in page.items {
        items.extend(visible(&call, approval).await?);
    }
    Ok(HttpResponse::Ok().json(List { items, next: page.next.map(|next| next.to_string()) }))
}

pub async fn show(call: Call) -> Reply {
    Ok(HttpResponse::Ok().json(named(&call).await?))
}

async fn named(call: &Call) -> Result<ApprovalView, Problem> {
    let not_found = || Problem::not_found("approval");
    let approval = call.hub.store.approval(call.id("approval")?).await?.ok_or_else(not_found)?;
    visible(call, approval).await?.ok_or_else(not_found)
}

pub async fn answer(call: Call, payload: web::Payload) -> Reply {
    let id = call.id("approval")?;
    let (AnswerBody { choice, scope, note, all }, claim) = call.json(payload).await?;
    if scope.is_some() && choice != Choice::Always {
        return Err(Problem::bad_request("`scope` goes only with the choice `always`"));
    }
    if all && choice.stores_grants() {
        return Err(Problem::bad_request(
            "`all` goes only with `once` or `deny`: a grant is given where it is shown",
        ));
    }
    let verdict = Verdict { choice, scope, note: request::note(&call, note)? };
    call.hub.clone().answer(id, call.person.clone(), verdict, all, claim).await?;
    // As of the answer, so that a repeat gets the same reply however far the call has got.
    Ok(HttpResponse::Ok().json(ApprovalView { call_status: None, ..named(&call).await? }))
}

/// To its requester, to those who may answer it or have, and to those who see all.
async fn visible(call: &Call, approval: Approval) -> Result<Option<ApprovalView>, Problem> {
    let (approval, person) = (call.hub.with_terms_in_force(approval).await?, &call.person);
    let answers = approval.settlement.iter().filter_map(|it| it.answer()).chain(&approval.votes);
    let is_visible = person.may_see(&approval.authority.requester)
        || panel::may_deny(&approval.terms, person, &approval.authority.requester)
        || answers.map(|answer| &answer.by).any(|by| person.is(by));
    Ok(is_visible.then(|| approval.into()))
}
