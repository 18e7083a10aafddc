use std::time::Duration;

use actix_web::{HttpResponse, web};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::capacity::Capacity;
use super::problem::{Problem, Reply};
use super::request::Call;
use super::view::{Accepted, List, RunView};

use crate::domain::{Account, RunId, RunState, RunStatus, SessionId, Span, limits};
use crate::store::RunFilter;

#[derive(Deserialize)]
struct ListQuery {
    session: Option<SessionId>,
    state: Option<RunState>,
}

pub async fn list(call: Call) -> Reply {
    let ListQuery { session, state } = call.query()?;
    let page = call.hub.store.runs(RunFilter { session, state }, call.window()?).await?;
    let mut items = Vec::new();
    for status in page.items.into_iter().filter_map(|status| visible(&call, status)) {
        items.push(view(&call, status).await?);
    }
    Ok(HttpResponse::Ok().json(List { items, next: page.next.map(|next| next.to_string()) }))
}

#[derive(Deserialize)]
struct ShowQuery {
    wait: Option<Span>,
}

pub async fn show(mut call: Call) -> Reply {
    let id: RunId = call.id("run")?;
    let wait = call.query::<ShowQuery>()?.wait.map_or(Duration::ZERO, |wait| wait.0);
    let mut deadline = std::pin::pin!(tokio::time::sleep(wait.min(limits::WAIT)));
    let (mut watch, mut edits) = (call.hub.watch(id.0), call.hub.edges.edits());
    let mut may_wait = !wait.is_zero();
    loop {
        let status = find(&call, id).await?;
        if !may_wait || matches!(status.state(), RunState::Parked | RunState::Ended) {
            call.hub.mend_folder(&status.run).await;
            return Ok(HttpResponse::Ok().json(view(&call, status).await?));
        }
        let _place = Capacity::waiter(&call.request)?;
        tokio::select! {
            () = watch.changed() => {}
            () = edits.next() => {}
            () = &mut deadline => may_wait = false,
            () = call.hub.until_draining() => may_wait = false,
        }
        call.renew()?;
    }
}

pub async fn cancel(call: Call, payload: web::Payload) -> Reply {
    call.require_say()?;
    let run = call.id("run")?;
    let (IgnoredAny, claim) = call.json(payload).await?;
    call.hub.cancel(run, call.person, claim).await?;
    Ok(HttpResponse::Accepted().json(Accepted { run }))
}

pub async fn find(call: &Call, id: RunId) -> Result<RunStatus, Problem> {
    let status = call.hub.store.run(id).await?.and_then(|status| visible(call, status));
    status.ok_or_else(|| Problem::not_found("run"))
}

pub fn visible(call: &Call, status: RunStatus) -> Option<RunStatus> {
    call.person.may_see(&status.run.authority.requester).then_some(status)
}

pub async fn view(call: &Call, status: RunStatus) -> Result<RunView, Problem> {
    let meter = call.hub.store.meter(Account::Tree(status.run.id)).await?;
    Ok(RunView::new(status, meter.used))
}
