use actix_web::{HttpResponse, web};
use chrono::Utc;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::problem::{Problem, Reply};
use super::request::Call;
use super::view::{GrantView, List};
use crate::domain::{Audience, Grant, GrantId};
use crate::store::Window;

#[derive(Deserialize)]
struct ListQuery {
    audience: Option<Audience>,
    /// Expired ones too.
    #[serde(default)]
    all: bool,
}

pub async fn list(call: Call) -> Reply {
    let ListQuery { audience, all } = call.query()?;
    Ok(HttpResponse::Ok().json(page(&call, audience, all, call.window()?)))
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

pub async fn add(call: Call, payload: web::Payload) -> Reply {
    call.require_admin()?;
    let (new, claim) = call.json(payload).await?;
    let id = call.hub.clone().give_grant(new, call.person, claim).await?;
    let grant =
        call.hub.standing().grant(id).cloned().ok_or_else(|| Problem::not_found("grant"))?;
    Ok(HttpResponse::Created().json(GrantView::from(grant)))
}

pub async fn revoke(call: Call, payload: web::Payload) -> Reply {
    call.require_say()?;
    let id: GrantId = call.id("grant")?;
    let (IgnoredAny, claim) = call.json(payload).await?;
    call.hub.revoke_grant(id, call.person, claim).await?;
    Ok(HttpResponse::Ok().json(json!({"revoked": id})))
}
