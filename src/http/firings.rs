//! The history of reminders and routes.

use actix_web::{HttpResponse, web};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::problem::{Problem, Reply};
use super::request::Call;
use super::view::{FiringView, GrantView, List};
use crate::domain::{Firing, FiringId, JobId};
use crate::runtime::load;
use crate::store::Window;

pub async fn page(
    call: &Call,
    job: &JobId,
    window: Window<FiringId>,
) -> Result<List<FiringView>, Problem> {
    let page = call.hub.store.firings(job, window).await?;
    let mut items = Vec::new();
    for firing in page.items.into_iter().filter(|it| call.person.may_see(&it.owner)) {
        items.push(load::firing_view(&*call.hub.store, firing).await?);
    }
    Ok(List { items, next: page.next.map(|next| next.to_string()) })
}

async fn visible(call: &Call, id: FiringId) -> Result<Firing, Problem> {
    let firing = call.hub.store.firing(id).await?.filter(|it| call.person.may_see(&it.owner));
    firing.ok_or_else(|| Problem::not_found("firing"))
}

pub async fn view(call: &Call, id: FiringId) -> Result<FiringView, Problem> {
    Ok(load::firing_view(&*call.hub.store, visible(call, id).await?).await?)
}

pub async fn show(call: Call) -> Reply {
    let firing = view(&call, call.id("firing")?).await?;
    let payload = call.hub.store.payload(firing.id).await?;
    let payload = payload.and_then(|payload| serde_json::from_str(&payload.json).ok());
    Ok(HttpResponse::Ok().json(FiringView { payload, ..firing }))
}

pub async fn replay(call: Call, payload: web::Payload) -> Reply {
    call.require_say()?;
    let (IgnoredAny, claim) = call.json(payload).await?;
    let old = visible(&call, call.id("firing")?).await?;
    let new = call.hub.clone().replay_hook(old, call.person.clone(), claim).await?;
    Ok(HttpResponse::Accepted().json(view(&call, new).await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GrantBody {
    refused: usize,
}

pub async fn grant(call: Call, payload: web::Payload) -> Reply {
    call.require_admin()?;
    let (GrantBody { refused }, _) = call.json(payload).await?;
    let firing = visible(&call, call.id("firing")?).await?;
    let given = call.hub.clone().grant_refused(firing, refused, call.person).await?;
    let standing = call.hub.standing();
    let items = given.into_iter().filter_map(|id| standing.grant(id).cloned()).map(GrantView::from);
    Ok(HttpResponse::Created().json(List { items: items.collect(), next: None }))
}
