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
    let ListQuery { audience, all } = query.read(&call)?;
    call.hub.fresh_standing().await?;
    Ok(Json(page(&call, audience, all, paging.read(&call)?)))
}

pub fn page(
    call: &Call,
    audience: Option<Audience>,
    all: bool,
    window: Window<GrantId>,
) -> List<GrantView> {
    let (standing, now) = (call.hub.standing(), Utc::now());
    let wanted = |grant: &&Grant| {
        Some(grant.id) > window.after
            && audience.is_none_or(|audience| audience == grant.audience)
            && (all || grant.is_live(now))
            && call.person.may_see(&grant.given_by)
    };
    let mut grants: Vec<_> = standing.grants().filter(wanted).collect();
    grants.sort_by_key(|grant| grant.id);
    let next =
        grants.get(window.limit).and(grants.get(window.limit - 1)).map(|it| it.id.to_string());
    let items = grants.into_iter().take(window.limit).cloned().map(GrantView::from).collect();
    List { items, next }
}

pub async fn add(call: Call, body: Body<NewGrant>) -> JsonReply<GrantView, CREATED> {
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
