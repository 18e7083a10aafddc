use actix_web::HttpResponse;
use serde::Deserialize;
use serde_json::json;

use super::problem::{Problem, Reply};
use super::request::Call;
use super::view::AgentView;
use crate::domain::{Agent, Agents, Audience, SessionId, limits};

#[derive(Deserialize)]
struct ListQuery {
    audience: Option<Audience>,
    /// With the definitions that were passed to it.
    session: Option<SessionId>,
}

pub async fn list(call: Call) -> Reply {
    let (ListQuery { audience, session }, window) = (call.query()?, call.window::<String>()?);
    let (audience, passed) = match session {
        None => (audience.unwrap_or(Audience::Personal), Vec::new()),
        Some(id) => {
            let session = call.hub.store.session(id).await?;
            let session = session.filter(|it| call.person.may_see(&it.creator));
            let audience = session.ok_or_else(|| Problem::not_found("session"))?.audience;
            (audience, call.hub.store.session_agents(id).await?)
        }
    };
    let edges = &call.hub.edges;
    let agents = Agents { catalog: edges.catalog(audience, &call.person), passed: &passed };
    let keyed = agents.listed().map(|agent| (Agent::key(&agent.name), agent));
    let mut rest: Vec<_> = keyed.filter(|(key, _)| Some(key) > window.after.as_ref()).collect();
    rest.sort_by(|one, other| one.0.cmp(&other.0));

    let mut bytes = 0;
    let fits = |(_, agent): &&(String, &Agent)| {
        bytes += agent.description.len();
        bytes <= limits::PAGE_BYTES
    };
    let page: Vec<_> = rest.iter().take(window.limit).take_while(fits).collect();
    let next = page.last().filter(|_| page.len() < rest.len()).map(|(key, _)| key);
    let items: Vec<_> = page.iter().map(|it| AgentView::new(it.1, edges.toolbox.infos())).collect();
    let skipped = (call.person.sees_all() && window.after.is_none()).then(|| agents.skipped());
    Ok(HttpResponse::Ok().json(json!({"items": items, "next": next, "skipped": skipped})))
}
