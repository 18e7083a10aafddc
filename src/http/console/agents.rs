//! The agent definitions that are loaded, shadowed and skipped.

use maud::{Render, html};
use serde::Deserialize;

use super::frame::{Freshness, Page, Section, page};
use super::parts::{EXCERPT, ROWS, empty, heading, line, pager, table, tabs, window};
use super::visitor::Visitor;
use crate::domain::{Agent, Agents, Audience, text};
use crate::http::view::AgentView;

#[derive(Deserialize)]
struct Query {
    audience: Option<Audience>,
}

pub async fn list(visitor: Visitor) -> Page {
    let audience = visitor.query::<Query>()?.audience.unwrap_or(Audience::Personal);
    let (edges, from) = (&visitor.hub.edges, window::<usize>(&visitor, ROWS)?.after.unwrap_or(0));
    let agents = Agents { catalog: edges.catalog(audience, &visitor.person), passed: &[] };
    let mut loaded: Vec<_> = agents.listed().collect();
    loaded.sort_by_key(|it| Agent::key(&it.name));
    let skipped = if visitor.person.sees_all() { agents.skipped() } else { Vec::new() };
    let row = |agent: &&Agent| {
        let it = AgentView::new(agent, edges.toolbox.infos());
        [
            html! { strong { (line(&it.name)) } },
            html! { p { (text::excerpt(&it.description, 2 * EXCERPT)) } @for warning in &it.warnings { p.warning { (line(warning)) } } },
            line(&it.tools.map_or("any".to_owned(), |all| all.join(", "))),
            html! { span title=(text::one_line(&it.source)) { (it.level) } },
        ]
    };
    let path = |audience: &Audience| format!("/agents?audience={audience}");
    let content = html! {
        (heading("Agents", "The definitions that a session of yours can hand work to."))
        (tabs("Audiences", &path(&audience), Audience::ALL.iter().map(|it| (path(it), it.to_string()))))
        @if loaded.is_empty() { (empty("No agents", html! { "Put a Markdown file with a name and a description in the home's " code { "agents" } " folder." })) }
        @else { (table(["Agent", "Description", "Tools", "From"], loaded.iter().skip(from).take(ROWS).map(row))) }
        @if skipped.len() > from {
            h2 { "Shadowed and skipped" }
            (table(["File", "Why"], skipped.iter().skip(from).take(ROWS).map(|it| [line(&it.file), text::one_line(&it.reason).render()])))
        }
        (pager(&visitor, Some(from.saturating_add(ROWS)).filter(|it| *it < loaded.len().max(skipped.len())), "More"))
    };
    page(&visitor, Section::Agents, Freshness::Still, "Agents", content)
}
