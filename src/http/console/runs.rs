//! The list of runs, and the tree of a session's children.

use chrono::Utc;
use maud::{Markup, Render, html};
use serde::Deserialize;

use super::frame::{Freshness, Page, Section, page};
use super::parts::{
    ROWS, badge, empty, heading, line, pager, run_link, span, table, tabs, used, when, window,
};
use super::transcript::{current_tools, topic};
use super::visitor::Visitor;
use crate::domain::{Run, RunId, RunState, RunStatus, SessionId};
use crate::http::problem::Problem;
use crate::http::runs;
use crate::store::{RunSet, Window};

/// The newest of a session's children.
const CHILDREN_SHOWN: usize = 200;

#[derive(Deserialize)]
struct Query {
    session: Option<SessionId>,
    state: Option<RunState>,
}

pub fn state(status: &RunStatus) -> Markup {
    html! {
        (status.run.ending().map_or_else(|| badge(status.state()), |it| badge(it.outcome())))
        @if status.run.tally.uncertain_calls > 0 { " " (badge("uncertain")) }
    }
}

pub fn duration(run: &Run) -> String {
    span(run.ending().map_or_else(Utc::now, |it| it.at) - run.created_at)
}

pub async fn list(visitor: Visitor) -> Page {
    let Query { session, state: wanted } = visitor.query()?;
    let set = match (session, wanted) {
        (Some(session), _) => RunSet::OfSession(session),
        _ if !visitor.person.sees_all() => RunSet::Of(visitor.person.id.clone()),
        (None, Some(state)) => RunSet::In(state),
        (None, None) => RunSet::All,
    };
    let latest = visitor.hub.store.latest_runs(&set, window(&visitor, ROWS)?).await?;
    let mut rows = Vec::new();
    let visible = latest.items.into_iter().filter_map(|it| runs::visible(&visitor, it));
    for status in visible.filter(|it| wanted.is_none_or(|state| state == it.state())) {
        let run = &status.run;
        rows.push([
            run_link(run.id, topic(&visitor, run).await?),
            state(&status),
            line(run.agent().unwrap_or("")),
            line(&run.authority.requester.0),
            when(run.created_at),
            duration(run).render(),
            used(runs::view(&visitor, status.clone()).await?.usage),
        ]);
    }
    let path = |state: Option<RunState>| {
        state.map_or("/runs".to_owned(), |it| format!("/runs?state={it}"))
    };
    let states = RunState::ALL.iter().map(|it| (path(Some(*it)), it.to_string()));
    let content = html! {
        (heading("Runs", if session.is_some() { "Those of one session, newest first." } else { "Turns and children, newest first." }))
        @if let Some(session) = session { (tree(&visitor, session, None).await?) }
        @else { (tabs("States", &path(wanted), [(path(None), "all".to_owned())].into_iter().chain(states))) }
        @if rows.is_empty() {
            (empty("No runs here", html! { "A message, a reminder or a webhook begins one. " a href="/conversations" { "Start a chat." } }))
        } @else { (table(["Run", "State", "Agent", "For", "Began", "Time", "Used"], rows)) }
        (pager(&visitor, latest.next, "Older runs"))
    };
    page(&visitor, Section::Runs, Freshness::Live, "Runs", content)
}

struct Branch {
    id: RunId,
    parent: Option<RunId>,
    row: Markup,
}

pub async fn tree(
    visitor: &Visitor,
    session: SessionId,
    current: Option<RunId>,
) -> Result<Markup, Problem> {
    let window = Window { after: None, limit: CHILDREN_SHOWN };
    let children = visitor.hub.store.latest_runs(&RunSet::ChildrenOf(session), window).await?;
    let mut branches = Vec::new();
    for status in children.items.into_iter().rev().filter_map(|it| runs::visible(visitor, it)) {
        let run = &status.run;
        let row = html! {
            div.child aria-current=[(Some(run.id) == current).then_some("true")] {
                (run_link(run.id, line(run.agent().unwrap_or_default())))
                span.gist { (topic(visitor, run).await?) }
                @for tool in current_tools(visitor, run).await? { code { (line(&tool)) } }
                span.dim { (duration(run)) " · " (used(runs::view(visitor, status.clone()).await?.usage)) }
                (state(&status))
            }
        };
        branches.push(Branch { id: run.id, parent: run.parent(), row });
    }
    let is_top = |it: &&Branch| !branches.iter().any(|other| Some(other.id) == it.parent);
    Ok(html! {
        @if !branches.is_empty() {
            section #tree .card {
                h2 { "Children of this session" }
                @if children.next.is_some() { p.dim { "Older ones are left out." } }
                ul.tree { @for top in branches.iter().filter(is_top) { (branch(top, &branches)) } }
            }
        }
    })
}

fn branch(own: &Branch, all: &[Branch]) -> Markup {
    let below: Vec<_> = all.iter().filter(|it| it.parent == Some(own.id)).collect();
    html! { li { (own.row) @if !below.is_empty() { ul { @for child in below { (branch(child, all)) } } } } }
}
