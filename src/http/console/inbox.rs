//! The requests that the visitor can answer.

use actix_web::{HttpRequest, web};
use maud::html;

use super::frame::{Freshness, Page, Section, back, page};
use super::parts::{empty, heading, pager, window};
use super::request_card::{Place, can_answer, card};
use super::visitor::{Form, Visitor};
use crate::domain::ApprovalState;
use crate::http::approvals;
use crate::http::problem::Problem;
use crate::http::view::AnswerBody;

const CARDS: usize = 25;
/// Open requests that one page looks through.
const LOOKED_AT: usize = 500;

pub async fn list(visitor: Visitor) -> Page {
    let (mut window, mut mine) = (window(&visitor, CARDS)?, Vec::new());
    for _ in 0..LOOKED_AT / CARDS {
        let open = visitor.hub.store.approvals(Some(ApprovalState::Open), window).await?;
        for request in open.items {
            mine.extend(
                approvals::visible(&visitor, request).await?.filter(|it| can_answer(&visitor, it)),
            );
        }
        window.after = open.next;
        if open.next.is_none() || mine.len() >= CARDS {
            break;
        }
    }
    if mine.len() > CARDS {
        mine.truncate(CARDS);
        window.after = mine.last().map(|it| it.id);
    }
    let content = html! {
        (heading("Inbox", "Requests that you can answer, oldest first."))
        @if !mine.is_empty() {
            @for request in &mine { (card(&visitor, request, Place::Inbox)) }
            form #picked .picked method="post" action="/requests/answer" {
                (visitor.proof())
                input name="note" aria-label="A note on those that you deny" placeholder="Note (optional)";
                button.danger name="choice" value="deny" { "Deny picked" }
                button.primary name="choice" value="once" { "Approve picked" }
            }
            p #keys .keys {
                kbd { "j" } kbd { "k" } " move " kbd { "a" } " approve " kbd { "d" } " deny " kbd { "g" } " grant " kbd { "x" } " pick"
            }
        } @else if window.after.is_some() {
            (empty("None of the oldest requests is yours", html! { "There are more to look through." }))
        } @else {
            (empty("Nothing waits for you", html! {
                "When an agent needs your yes, its request appears here by itself. "
                a href="/conversations" { "Start a chat" } " to give one something to do."
            }))
        }
        (pager(&visitor, window.after, "Newer requests"))
    };
    let more = if window.after.is_some() { "+" } else { "" };
    let title =
        if mine.is_empty() { "Inbox".to_owned() } else { format!("({}{more}) Inbox", mine.len()) };
    page(&visitor, Section::Inbox, Freshness::Live, &title, content)
}

pub async fn show(visitor: Visitor) -> Page {
    let request = approvals::find(&visitor, visitor.id("request")?).await?;
    let content = html! {
        (heading("Request", html! {
            (request.id)
            @if visitor.person.sees_all() { " · " a href={ "/audit/calls/" (request.id) } { "its story in the audit" } }
        }))
        (card(&visitor, &request, Place::Alone))
    };
    page(&visitor, Section::Inbox, Freshness::Live, "Request", content)
}

/// Each request is answered by itself, so one refusal holds up no other.
pub async fn answer(request: HttpRequest, payload: web::Payload) -> Page {
    let (visitor, form) = Form::posted(request, payload).await?;
    let mut words = form.get("choice").unwrap_or_default().split_whitespace();
    let body = AnswerBody {
        choice: words.next().map(str::parse).transpose().map_err(Problem::bad_request)?,
        scope: words.next().map(str::parse).transpose().map_err(Problem::bad_request)?,
        text: form.get("text").map(str::to_owned),
        note: form.get("note").map(str::to_owned),
        all: false,
    };
    let ids = form
        .all("id")
        .map(str::parse)
        .collect::<Result<Vec<_>, _>>()
        .map_err(Problem::bad_request)?;
    if !(1..=CARDS).contains(&ids.len()) {
        return Err(Problem::bad_request(format!("pick from 1 to {CARDS} requests")).into());
    }
    let mut refusals = Vec::new();
    for id in &ids {
        refusals.extend(approvals::give(&visitor, *id, body.clone(), None).await.err());
    }
    let taken = ids.len() - refusals.len();
    match refusals.into_iter().next() {
        None => back(&visitor.request),
        Some(problem) if ids.len() == 1 => Err(problem.into()),
        Some(problem) => Err(Problem::bad_request(format!(
            "{taken} of {} answers were taken. Of the rest: {problem}",
            ids.len()
        ))
        .into()),
    }
}
