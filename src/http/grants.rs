use chrono::Utc;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::input::{Body, NoBody, Paging, Query};
use super::output::{CREATED, Json, JsonReply};
use super::problem::Problem;
use super::request::Call;
use super::view::{GrantView, List};
use crate::domain::{Audience, Grant, GrantId};
use crate::runtime::NewGrant;
use crate::store::Window;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListQuery {
    audience: Option<Audience>,
    /// Expired ones too.
    #[serde(default)]
    all: bool,
}

pub async fn list(
    call: Call,
    query: Query<ListQuery>,
    paging: Paging<GrantId>,
) -> JsonReply<List<GrantView>> {
    let (ListQuery { audience, all }, window) = paging.read_with(&query, &call)?;
    call.hub.fresh_standing().await?;
    Ok(Json(page(&call, audience, all, window)))
}

pub fn page(
    call: &Call,
    audience: Option<Audience>,
    all: bool,
    window: Window<GrantId>,
) -> List<GrantView> {
    let (standing, now) = (call.hub.standing(), Utc::now());
    let wanted = |grant: &&Grant| {
        audience.is_none_or(|audience| audience == grant.audience)
            && (all || grant.is_live(now))
            && call.person.may_see(&grant.given_by)
    };
    let List { items, next } = List::within(standing.grants().filter(wanted), window, |it| it.id);
    List { items: items.into_iter().cloned().map(GrantView::from).collect(), next }
}

pub async fn create(call: Call, body: Body<NewGrant>) -> JsonReply<GrantView, CREATED> {
    call.require_admin()?;
    let (new, claim) = body.read(&call).await?;
    let id = call.hub.clone().give_grant(new, call.person, claim).await?;
    let grant = call
        .hub
        .fresh_standing()
        .await?
        .grant(id)
        .cloned()
        .ok_or_else(|| Problem::not_found("grant"))?;
    Ok(Json(GrantView::from(grant)))
}

#[derive(Serialize, JsonSchema)]
pub struct Revoked {
    revoked: GrantId,
}

pub async fn revoke(call: Call, body: NoBody) -> JsonReply<Revoked> {
    call.require_say()?;
    let id: GrantId = call.id("grant")?;
    let claim = body.claim(&call).await?;
    call.hub.revoke_grant(id, call.person, claim).await?;
    Ok(Json(Revoked { revoked: id }))
}
