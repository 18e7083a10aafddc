use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::input::{Paging, Query};
use super::output::{Json, JsonReply};
use super::problem::Problem;
use super::request::Call;
use super::view::{AgentView, List};
use crate::domain::{Agent, Agents, Audience, SessionId, Skipped, limits};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListQuery {
    audience: Option<Audience>,
    /// With the definitions that were passed to it.
    session: Option<SessionId>,
}

#[derive(Serialize, JsonSchema)]
pub struct AgentList {
    #[serde(flatten)]
    list: List<AgentView>,
    /// On the first page, for admins and auditors.
    skipped: Option<Vec<Skipped>>,
}

pub async fn list(
    call: Call,
    query: Query<ListQuery>,
    paging: Paging<String>,
) -> JsonReply<AgentList> {
    let (ListQuery { audience, session }, window) = paging.read_with(&query, &call)?;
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
    let next = page.last().filter(|_| page.len() < rest.len()).map(|(key, _)| key.clone());
    let items: Vec<_> = page.iter().map(|it| AgentView::new(it.1, edges.toolbox.infos())).collect();
    let skipped = (call.person.sees_all() && window.after.is_none()).then(|| agents.skipped());
    Ok(Json(AgentList { list: List { items, next }, skipped }))
}
