//! Routes about the service as a whole.

use actix_web::web::Bytes;
use actix_web::{HttpRequest, HttpResponse};
use chrono::Utc;
use futures_util::{StreamExt, TryStreamExt};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::input::{Body, NoBody};
use super::openapi::{Described, Operation};
use super::output::{JSON_LINES, Json, JsonReply, OK, RawReply};
use super::request::{self, Call};
use super::view::{ConfigStatus, PolicyStatus, StatusView, Tenure};
use crate::domain::{Audience, Pause};
use crate::store::backup;

#[derive(Serialize, JsonSchema)]
pub struct Health {
    status: &'static str,
}

pub async fn health(request: HttpRequest) -> JsonReply<Health> {
    request::hub(&request)?.health()?;
    Ok(Json(Health { status: "ok" }))
}

pub async fn status(call: Call) -> JsonReply<StatusView> {
    let edges = &call.hub.edges;
    let (settings, problem) = edges.settings_and_problem();
    let (version, model) = (env!("CARGO_PKG_VERSION").to_owned(), settings.models.main().clone());
    let tenure = call.request.app_data().copied().unwrap_or(Tenure::Lasting);
    let config = call.person.sees_all().then(|| ConfigStatus {
        loaded_at: settings.loaded_at,
        problem,
        needs_restart: settings.needs_restart(),
    });
    let policy = |&audience: &Audience| {
        let problem = edges.policy_problem(audience).map(|problem| problem.to_string());
        PolicyStatus { audience, policy: edges.policy(audience).digest, problem }
    };
    let policies = Audience::ALL.iter().filter(|_| call.person.sees_all()).map(policy).collect();
    let paused = call.hub.fresh_standing().await?.pause().cloned();
    let troubles =
        if call.person.sees_all() { call.hub.troubles.all() } else { Default::default() };
    let person = call.person.id;
    let status = StatusView { version, person, model, tenure, paused, config, policies, troubles };
    Ok(Json(status))
}

#[derive(serde::Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PauseBody {
    note: Option<String>,
}

pub async fn pause(call: Call, body: Body<PauseBody>) -> JsonReply<StatusView> {
    call.require_admin()?;
    let (PauseBody { note }, claim) = body.read(&call).await?;
    let pause =
        Pause { by: call.person.id.clone(), at: Utc::now(), note: request::note(&call, note)? };
    call.hub.clone().set_pause(call.person.clone(), Some(pause), claim).await?;
    status(call).await
}

pub async fn resume(call: Call, body: NoBody) -> JsonReply<StatusView> {
    call.require_admin()?;
    let claim = body.claim(&call).await?;
    call.hub.clone().set_pause(call.person.clone(), None, claim).await?;
    status(call).await
}

pub struct Backup;

impl Described for Backup {
    fn describe(operation: &mut Operation) {
        operation.reply(OK, json!({"content": {JSON_LINES: {}}}));
    }
}

pub async fn export(mut call: Call) -> RawReply<Backup> {
    call.require_admin()?;
    call.hub.health()?;
    let chunks = backup::stream(call.hub.store.clone()).map_ok(Bytes::from);
    // Without its last line, what they have got so far is refused as a backup.
    let mut is_admin_still = move || call.renew().and_then(|()| call.require_admin()).is_ok();
    let chunks = chunks.take_while(move |_| std::future::ready(is_admin_still()));
    // An empty chunk would read as the end of the body.
    let chunks = chunks
        .try_filter(|chunk| std::future::ready(!chunk.is_empty()))
        .inspect_err(|error| tracing::error!("an export failed: {error}"));
    Ok(HttpResponse::Ok().content_type(JSON_LINES).streaming(chunks).into())
}
