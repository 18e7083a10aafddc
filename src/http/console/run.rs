//! One run.

use std::collections::BTreeSet;

use actix_web::{HttpRequest, web};
use maud::{Markup, html};

use super::frame::{Freshness, Page, Section, back, page, see};
use super::parts::{facts, heading, line, pager, run_link, used, when, window};
use super::request_card::{Place, card};
use super::runs::{duration, state, tree};
use super::visitor::{Form, Visitor};
use super::{artifacts, timeline, transcript};
use crate::domain::{ApprovalId, Run};
use crate::http::problem::Problem;
use crate::http::sessions::{self, NewMessage};
use crate::http::{approvals, runs};

const MESSAGES_SHOWN: u32 = 100;
const REQUESTS_SHOWN: usize = 25;

pub async fn open_requests(
    visitor: &Visitor,
    ids: BTreeSet<ApprovalId>,
) -> Result<Markup, Problem> {
    let mut cards = Vec::new();
    for id in ids.into_iter().take(REQUESTS_SHOWN) {
        if let Some(request) = visitor.hub.store.approval(id).await? {
            cards.extend(
                approvals::visible(visitor, request)
                    .await?
                    .map(|it| card(visitor, &it, Place::Inline)),
            );
        }
    }
    Ok(html! { @for card in cards { (card) } })
}

pub async fn show(visitor: Visitor) -> Page {
    let status = runs::find(&visitor, visitor.id("run")?).await?;
    let (run, view) = (&status.run, runs::view(&visitor, status.clone()).await?);
    let end = window(&visitor, 1)?.after.unwrap_or(u32::MAX).min(run.message_count);
    let from = end.saturating_sub(MESSAGES_SHOWN);
    let sees_session = visitor.session_with(run.session()).await.is_ok();
    let content = html! {
        (heading(transcript::topic(&visitor, run).await?, html! { (state(&status)) " " (run.id) }))
        @if run.tally.uncertain_calls > 0 {
            p #uncertain .banner.alarm { strong { "A call of this run is uncertain." } " It may have run, in whole or in part. Look at what it touches before anyone repeats it." }
        }
        (open_requests(&visitor, status.open.iter().copied().collect()).await?)
        section #about .card {
            (facts([
                ("For", Some(html! { (line(&view.requester.0)) ", " (view.audience) ", by " (run.authority.origin) })),
                ("Agent", view.agent.as_deref().map(line)),
                ("Model", view.model.as_ref().map(|it| line(&it.name))),
                ("Began", Some(html! { (when(view.created_at)) ", " (duration(run)) " in all" })),
                ("Used", Some(used(view.usage))),
                ("Worktree", view.worktree.as_ref().map(|it| line(&it.to_string()))),
                ("See also", Some(html! { span.links {
                    @if sees_session { a href={ "/conversations/" (view.session) } { "its conversation" } }
                    @if let Some(parent) = view.parent { (run_link(parent, "its parent")) }
                    @if let Some(earlier) = view.resumes { (run_link(earlier, "the run that it resumes")) }
                    a href={ "/runs?session=" (view.session) } { "its session's runs" }
                    @if visitor.person.sees_all() { a href={ "/audit?run=" (run.id) } { "its audit" } }
                } })),
            ]))
            @if !visitor.person.is_auditor() { (controls(&visitor, run, sees_session)) }
        }
        (timeline::render(&visitor, run).await?)
        (tree(&visitor, run.session(), Some(run.id)).await?)
        (artifacts::list(&visitor, run).await)
        h2 { "Transcript" }
        (pager(&visitor, (from > 0).then_some(from), "Earlier messages"))
        div #transcript .turn { (transcript::render(&visitor, run, from..end).await?) }
    };
    page(&visitor, Section::Runs, Freshness::Live, "Run", content)
}

fn controls(visitor: &Visitor, run: &Run, can_tell: bool) -> Markup {
    let has_ended = run.ending().is_some();
    html! {
        div.answers {
            @if run.child().is_some() && can_tell {
                form #steer .answer method="post" action={ "/runs/" (run.id) "/steer" } {
                    (visitor.proof())
                    input name="text" required aria-label="Words for this child" placeholder="Tell it what to do next";
                    button { @if has_ended { "Resume" } @else { "Steer" } }
                }
            }
            @if !has_ended {
                form #cancel .answer method="post" action={ "/runs/" (run.id) "/cancel" } { (visitor.proof()) button.danger { "Cancel the run" } }
            }
        }
    }
}

pub async fn cancel(request: HttpRequest, payload: web::Payload) -> Page {
    let (visitor, _) = Form::posted(request, payload).await?;
    visitor.require_say()?;
    visitor.hub.clone().cancel(visitor.id("run")?, visitor.person.clone(), None).await?;
    back(&visitor.request)
}

/// As the command that they could type, whose answer is in the conversation.
pub async fn steer(request: HttpRequest, payload: web::Payload) -> Page {
    let (visitor, form) = Form::posted(request, payload).await?;
    visitor.require_say()?;
    let run = runs::find(&visitor, visitor.id("run")?).await?.run;
    let text = format!("/subagents send {} {}", run.id, form.get("text").unwrap_or_default());
    sessions::tell(&visitor, run.session(), NewMessage { text, unattended: false }, None).await?;
    Ok(see(&format!("/conversations/{}", run.session())).finish())
}
