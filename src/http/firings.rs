//! The history of reminders and routes.

use schemars::JsonSchema;
use serde::Deserialize;

use super::input::{Body, NoBody};
use super::output::{ACCEPTED, CREATED, Json, JsonReply};
use super::problem::Problem;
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

pub async fn show(call: Call) -> JsonReply<FiringView> {
    let firing = view(&call, call.id("firing")?).await?;
    let payload = call.hub.store.payload(firing.id).await?;
    let payload = payload.and_then(|payload| serde_json::from_str(&payload.json).ok());
    Ok(Json(FiringView { payload, ..firing }))
}

pub async fn replay(call: Call, body: NoBody) -> JsonReply<FiringView, ACCEPTED> {
    call.require_say()?;
    let claim = body.claim(&call).await?;
    let old = visible(&call, call.id("firing")?).await?;
    let new = call.hub.clone().replay_hook(old, call.person.clone(), claim).await?;
    Ok(Json(view(&call, new).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GrantBody {
    /// A position in the firing's `refused`, from 1.
    #[schemars(range(min = 1))]
    refused: usize,
}

pub async fn grant(call: Call, body: Body<GrantBody>) -> JsonReply<List<GrantView>, CREATED> {
    call.require_admin()?;
    let (GrantBody { refused }, _) = body.read(&call).await?;
    let firing = visible(&call, call.id("firing")?).await?;
    let given = call.hub.clone().grant_refused(firing, refused, call.person).await?;
    let standing = call.hub.standing();
    let items = given.into_iter().filter_map(|id| standing.grant(id).cloned()).map(GrantView::from);
    Ok(Json(List { items: items.collect(), next: None }))
}
