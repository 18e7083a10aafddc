//! Talking to the agent.

use std::collections::BTreeMap;

use actix_web::{HttpRequest, web};
use maud::{Markup, html};

use super::frame::{Freshness, Page, Section, page, see};
use super::parts::{badge, choice, empty, heading, line, pager, run_link, table, when, window};
use super::run::open_requests;
use super::runs::state;
use super::transcript;
use super::visitor::{Form, Visitor};
use crate::domain::{Audience, Run, RunState, Session, SessionId, text};
use crate::http::problem::Problem;
use crate::http::runs;
use crate::http::sessions::{self, NewMessage};
use crate::machine::NewSession;
use crate::store::{RunFilter, RunSet, Window};

/// Runs that one page looks through for conversations, and shows of one.
const RUNS_LISTED: usize = 100;
const RUNS_SHOWN: usize = 30;
const MESSAGES_SHOWN: u32 = 40;

pub async fn list(visitor: Visitor) -> Page {
    let mine = RunSet::Of(visitor.person.id.clone());
    let latest = visitor.hub.store.latest_runs(&mine, window(&visitor, RUNS_LISTED)?).await?;
    let mut sessions = BTreeMap::<SessionId, (&Run, &Run)>::new();
    let is_said = |run: &&Run| run.lineage.is_empty() && run.authority.cause.is_none();
    for run in latest.items.iter().map(|it| &it.run).filter(is_said) {
        sessions.entry(run.session()).or_insert((run, run)).1 = run;
    }
    let mut sessions: Vec<_> = sessions.into_values().collect();
    sessions.sort_by_key(|(last, _)| std::cmp::Reverse(last.id));
    let mut rows = Vec::new();
    for (last, first) in sessions {
        // In another's thread they see only their own runs.
        let path = match visitor.session_with(last.session()).await {
            Ok(session) => format!("/conversations/{}", session.id),
            Err(_) => format!("/runs/{}", last.id),
        };
        let topic = transcript::topic(&visitor, first).await?;
        rows.push([
            html! { a href=(path) { (topic) } },
            html! { (last.authority.audience) },
            when(last.created_at),
        ]);
    }
    let content = html! {
        (heading("Chat", "Ask for something. A call that needs a yes waits here and in the inbox."))
        @if visitor.hub.edges.settings().is_touring() {
            p.banner.busy { "No model is set, so a scripted tour answers. Its words are fixed, and all that they set off is real. Say anything to begin." }
        }
        (composer(&visitor, None))
        @if rows.is_empty() { (empty("No conversations yet", html! { "Yours will be listed here." })) }
        @else { h2 { "Your conversations" } (table(["Conversation", "Audience", "Last message"], rows)) }
        (pager(&visitor, latest.next, "Older conversations"))
    };
    page(&visitor, Section::Chat, Freshness::Still, "Chat", content)
}

pub async fn show(visitor: Visitor) -> Page {
    let (session, store) = (visitor.session().await?, &visitor.hub.store);
    let latest =
        store.latest_runs(&RunSet::OfSession(session.id), window(&visitor, RUNS_SHOWN)?).await?;
    let shown: Vec<_> =
        latest.items.into_iter().rev().filter_map(|it| runs::visible(&visitor, it)).collect();
    let mut entries = Vec::new();
    for status in &shown {
        let run = &status.run;
        let from = run.message_count.saturating_sub(MESSAGES_SHOWN);
        entries.push(match run.agent() {
            Some(agent) => html! {
                p.child id={ "run-" (run.id) } {
                    (run_link(run.id, line(agent))) span.gist { (transcript::topic(&visitor, run).await?) } (state(status))
                }
            },
            None => html! {
                section.turn id={ "run-" (run.id) } {
                    @if from > 0 { p.dim { (run_link(run.id, format!("{from} earlier messages of this turn"))) } }
                    (transcript::render(&visitor, run, from..run.message_count).await?)
                    @if matches!(run.state(), RunState::Running | RunState::Queued) {
                        div.said.agent.draft id={ "draft-" (run.id) "-" (run.message_count) } data-draft=(run.id) {
                            span.by { "Layby " (badge(run.state())) }
                            div.prose dir="auto" data-own { @if let Some(draft) = visitor.hub.draft(session.id).filter(|it| it.run == run.id) { (text::visible(&draft.text)) } }
                        }
                    }
                }
            },
        });
    }
    // A request can be older than the page.
    let parked = RunFilter { session: Some(session.id), state: Some(RunState::Parked) };
    let mut asking = store.runs(parked, Window { after: None, limit: RUNS_LISTED }).await?.items;
    asking.extend(shown.iter().cloned());
    let requests =
        open_requests(&visitor, asking.iter().flat_map(|it| it.open.clone()).collect()).await?;
    let content = html! {
        (heading("Chat", html! {
            "A " (session.audience) " conversation, begun " (when(session.created_at)) " · "
            a href={ "/runs?session=" (session.id) } { "its runs" }
        }))
        (pager(&visitor, latest.next, "Earlier messages"))
        div #log .log role="log" { @for entry in entries { (entry) } (requests) }
        @if let Some(successor) = session.successor {
            p.banner.busy { "This conversation is closed. " a href={ "/conversations/" (successor) } { "Go to the next." } }
        } @else { (composer(&visitor, Some(&session))) }
    };
    page(&visitor, Section::Chat, Freshness::Streaming(session.id), "Chat", content)
}

fn composer(visitor: &Visitor, session: Option<&Session>) -> Markup {
    let is_open = |audience: &Audience| match session {
        Some(it) => {
            *audience == it.audience
                && visitor.require_audience(*audience, it.address.as_ref()).is_ok()
        }
        None => visitor.require_audience(*audience, None).is_ok(),
    };
    let audiences: Vec<_> = Audience::ALL.iter().copied().filter(is_open).collect();
    let session = session.map(|it| it.id);
    html! {
        @if audiences.is_empty() { p.dim { "The config lets you read here, and not talk." } } @else {
            form #composer .card.composer.pinned[session.is_some()] method="post" action="/conversations/say" {
                (visitor.proof())
                textarea name="text" rows="2" required autofocus aria-label="Your message" placeholder="Write a message, or /help" {}
                div.row {
                    @if let Some(session) = session {
                        input type="hidden" name="session" value=(session);
                        button.quiet form="stop" { "Stop" }
                    } @else { (choice("Audience", "audience", None, &audiences, None)) }
                    button.primary data-send { "Send" }
                }
            }
            @if let Some(session) = session {
                form #stop method="post" action="/conversations/say" {
                    (visitor.proof())
                    input type="hidden" name="session" value=(session);
                    input type="hidden" name="text" value="/stop";
                }
            }
        }
    }
}

pub async fn say(request: HttpRequest, payload: web::Payload) -> Page {
    let (visitor, form) = Form::posted(request, payload).await?;
    visitor.require_say()?;
    let text = form.get("text").ok_or_else(|| Problem::bad_request("the message is empty"))?;
    let session = match form.parsed("session")? {
        Some(session) => session,
        None => {
            let audience = form.parsed("audience")?.unwrap_or(Audience::Public);
            visitor.require_audience(audience, None)?;
            let new = NewSession::plain(audience, visitor.person.id.clone(), None);
            visitor.hub.clone().create_session(new, None).await?
        }
    };
    sessions::tell(
        &visitor,
        session,
        NewMessage { text: text.to_owned(), unattended: false },
        None,
    )
    .await?;
    Ok(see(&format!("/conversations/{session}")).finish())
}
