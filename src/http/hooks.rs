//! Deliveries of webhooks, which carry their own proof in place of a token, and their routes.

use std::sync::Arc;

use actix_web::HttpRequest;
use chrono::Utc;
use schemars::JsonSchema;
use serde::Deserialize;
use uuid::Uuid;

use super::firings;
use super::input::{Paging, Query, SignedBody};
use super::output::{ACCEPTED, Json, JsonReply};
use super::problem::{Code, Problem};
use super::request::{self, Call};
use super::view::{FiringView, HookAnswer, HookStatus, HookView, List};
use crate::config::Route;
use crate::domain::{FiringId, FiringStatus, JobId};
use crate::hooks::{self, Arrival, Request};
use crate::runtime::{Hub, Received, Settings};
use crate::store::Window;

type Taken = JsonReply<HookAnswer, ACCEPTED>;

fn route<'a>(settings: &'a Settings, request: &HttpRequest) -> Result<&'a Route, Problem> {
    settings
        .config
        .jobs
        .route(request.match_info().query("route"))
        .ok_or_else(|| Problem::not_found("route"))
}

pub async fn receive(request: HttpRequest, payload: SignedBody) -> Taken {
    let hub = request::hub(&request)?;
    let name = route(&hub.edges.settings(), &request)?.name.clone();
    let reply = deliver(hub.clone(), &request, payload).await;
    reply.inspect_err(|problem| hub.hook_intake.note_refusal(&name, problem.to_string()))
}

async fn deliver(hub: Arc<Hub>, request: &HttpRequest, payload: SignedBody) -> Taken {
    let most = route(&hub.edges.settings(), request)?.max_bytes;
    let body = request::body_up_to(request, payload, most).await?;
    let headers = request.headers().iter();
    let headers = headers
        .filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned())));
    // A body can take its time, and the secret may have been withdrawn meanwhile.
    let settings = hub.edges.settings();
    take(hub, route(&settings, request)?, &Request { headers: headers.collect(), body }).await
}

async fn take(hub: Arc<Hub>, route: &Route, request: &Request) -> Taken {
    let unproven = |why| Problem::new(Code::BadSignature, why);
    hooks::verify(route, request, Utc::now()).map_err(unproven)?;
    let arrival = Arrival::read(route, request).map_err(Problem::bad_request)?;
    let received = hub.clone().receive_hook(route.name.clone(), arrival).await?;
    let (Received::New(id) | Received::Again(id)) = received;
    let firing = hub.store.firing(id).await?;
    let status = match (received, firing.as_ref().map(|firing| firing.status)) {
        (Received::Again(_), _) => HookStatus::Duplicate,
        (_, Some(FiringStatus::Filtered)) => HookStatus::Filtered,
        _ => HookStatus::Accepted,
    };
    let (session, run) = firing.map(|firing| (firing.session, firing.run)).unwrap_or_default();
    Ok(Json(HookAnswer { status, firing: id, session, run }))
}

fn own_route<'a>(call: &Call, settings: &'a Settings) -> Result<&'a Route, Problem> {
    let own =
        Some(route(settings, &call.request)?).filter(|route| call.person.may_see(&route.owner));
    own.ok_or_else(|| Problem::not_found("route"))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TestQuery {
    event: Option<String>,
    id: Option<String>,
}

/// The service signs the sample, since a command's shell need not have the route's secret.
pub async fn test(call: Call, query: Query<TestQuery>, payload: SignedBody) -> Taken {
    call.require_say()?;
    let (settings, TestQuery { event, id }) = (call.hub.edges.settings(), query.read(&call)?);
    let route = own_route(&call, &settings)?;
    if let Some(part) = hooks::unsendable(route, id.as_deref(), event.as_deref()) {
        let why =
            format!("this route reads a delivery's {part} from no header; put it in the sample");
        return Err(Problem::bad_request(why));
    }
    let mut body = request::body_up_to(&call.request, payload, route.max_bytes).await?;
    let id = id.unwrap_or_else(|| {
        // White space that spells a new id, or the second try of a sample would be a replayed body.
        let new = Uuid::now_v7();
        body.extend(
            (0..u128::BITS).map(|bit| if new.as_u128() >> bit & 1 == 0 { b' ' } else { b'\t' }),
        );
        format!("test-{new}")
    });
    let mut signed = hooks::sign(route, &id, event.as_deref(), body, Utc::now());
    signed.headers.extend(
        request::header(&call.request, "content-type").map(|it| ("content-type".into(), it.into())),
    );
    take(call.hub.clone(), route, &signed).await
}

pub async fn list(call: Call, paging: Paging<String>) -> JsonReply<List<HookView>> {
    Ok(Json(List::within(all(&call).await?, paging.read(&call)?, |it| it.name.clone())))
}

pub async fn all(call: &Call) -> Result<Vec<HookView>, Problem> {
    let (settings, mut items) = (call.hub.edges.settings(), Vec::new());
    for route in settings.config.jobs.routes.values().filter(|it| call.person.may_see(&it.owner)) {
        let (job, latest) = (JobId::Hook(route.name.clone()), Window { after: None, limit: 1 });
        let last = firings::page(call, &job, latest).await?.items.pop();
        items.push(HookView::new(route, last, call.hub.hook_intake.last_refusal(&route.name)));
    }
    Ok(items)
}

/// It outlasts the route.
pub async fn history(call: Call, paging: Paging<FiringId>) -> JsonReply<List<FiringView>> {
    let job = JobId::Hook(call.request.match_info().query("route").to_ascii_lowercase());
    let window = paging.read(&call)?;
    let page = firings::page(&call, &job, window).await?;
    if page.items.is_empty() && window.after.is_none() {
        own_route(&call, &call.hub.edges.settings())?;
    }
    Ok(Json(page))
}
