use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::capacity::Capacity;
use super::input::{NoBody, Paging, Query};
use super::output::{ACCEPTED, Json, JsonReply};
use super::problem::Problem;
use super::request::Call;
use super::view::{Accepted, List, RunView};

use crate::domain::{Account, RunId, RunState, RunStatus, SessionId, Span, limits};
use crate::store::RunFilter;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListQuery {
    session: Option<SessionId>,
    state: Option<RunState>,
}

pub async fn list(
    call: Call,
    query: Query<ListQuery>,
    paging: Paging<RunId>,
) -> JsonReply<List<RunView>> {
    let (ListQuery { session, state }, window) = paging.read_with(&query, &call)?;
    let page = call.hub.store.runs(RunFilter { session, state }, window).await?;
    let mut items = Vec::new();
    for status in page.items.into_iter().filter_map(|status| visible(&call, status)) {
        items.push(view(&call, status).await?);
    }
    Ok(Json(List { items, next: page.next.map(|next| next.to_string()) }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowQuery {
    /// Such as `10s`: answer when the run is parked or ended, or after this long.
    wait: Option<Span>,
}

pub async fn show(mut call: Call, query: Query<ShowQuery>) -> JsonReply<RunView> {
    let id: RunId = call.id("run")?;
    let wait = query.read(&call)?.wait.map_or(Duration::ZERO, |wait| wait.0);
    let mut deadline = std::pin::pin!(tokio::time::sleep(wait.min(limits::WAIT)));
    let (mut watch, mut edits) = (call.hub.watch(id.0), call.hub.edges.edits());
    let mut may_wait = !wait.is_zero();
    loop {
        let status = find(&call, id).await?;
        if !may_wait || matches!(status.state(), RunState::Parked | RunState::Ended) {
            call.hub.mend_folder(&status.run).await;
            return Ok(Json(view(&call, status).await?));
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

pub async fn cancel(call: Call, body: NoBody) -> JsonReply<Accepted, ACCEPTED> {
    call.require_say()?;
    let run = call.id("run")?;
    let claim = body.claim(&call).await?;
    call.hub.cancel(run, call.person, claim).await?;
    Ok(Json(Accepted { run }))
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
