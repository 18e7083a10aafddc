use super::input::Paging;
use super::output::{Json, JsonReply};
use super::request::Call;
use super::view::{List, ToolView};
use crate::domain::{Audience, ToolInfo};
use crate::policy::Caller;

/// With the audiences whose policies offer each one to the caller's own turns.
pub async fn list(call: Call, paging: Paging<String>) -> JsonReply<List<ToolView>> {
    call.require_sight_of_all()?;
    let (edges, window) = (&call.hub.edges, paging.read(&call)?);
    let policies = Audience::ALL
        .iter()
        .map(|it| (edges.policy(*it), Caller::direct(*it, call.person.clone())));
    let policies: Vec<_> = policies.collect();
    let items: Vec<_> = edges.with_site(&edges.settings(), |site| {
        let view = |tool: &ToolInfo| {
            let offering = policies
                .iter()
                .filter(|(policy, caller)| policy.bar(&tool.spec.name, caller, &site).is_none());
            let (name, description) = (tool.spec.name.clone(), tool.spec.description.clone());
            ToolView {
                name,
                description,
                audiences: offering.map(|(_, caller)| caller.audience).collect(),
            }
        };
        site.tools.iter().map(view).collect()
    });
    Ok(Json(List::within(items, window, |it| it.name.clone())))
}
