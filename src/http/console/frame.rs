//! What surrounds every page: headers, navigation, assets and errors.

use actix_web::http::{StatusCode, header};
use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder, ResponseError};
use maud::{DOCTYPE, Markup, html};

use super::parts::{line, prose};
use super::visitor::Visitor;
use crate::http::problem::Problem;
use crate::http::request;
use crate::runtime::Refusal;
use crate::store::StoreError;

const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
     connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub type Page = Result<HttpResponse, Sorry>;

#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    Inbox,
    Chat,
    Runs,
    Policies,
    Audit,
    Jobs,
    Agents,
    Spend,
}

/// Whether the script keeps a page fresh.
pub enum Freshness {
    Still,
    Live,
    /// With the replies that are being written in this session.
    Streaming(crate::domain::SessionId),
}

pub fn guarded(status: StatusCode) -> HttpResponseBuilder {
    let mut response = HttpResponse::build(status);
    response
        .insert_header((header::CONTENT_SECURITY_POLICY, CONTENT_POLICY))
        .insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .insert_header((header::REFERRER_POLICY, "same-origin"))
        .insert_header((header::CACHE_CONTROL, "no-store"));
    response
}

pub fn see(path: &str) -> HttpResponseBuilder {
    let mut response = guarded(StatusCode::SEE_OTHER);
    response.insert_header((header::LOCATION, path));
    response
}

/// To the page that posted.
pub fn back(request: &HttpRequest) -> Page {
    let from = request::header(request, "referer").and_then(|it| url::Url::parse(it).ok());
    let path = from.as_ref().map(|url| &url[url::Position::BeforePath..url::Position::AfterQuery]);
    Ok(see(path.filter(|it| it.starts_with('/') && !it.starts_with("//")).unwrap_or("/")).finish())
}

fn document(status: StatusCode, title: &str, body: Markup) -> HttpResponse {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Layby" }
                link rel="icon" href="/assets/icon.svg";
                link rel="stylesheet" href="/assets/console.css";
                script src="/assets/console.js" defer {}
            }
            body { (body) }
        }
    };
    guarded(status).content_type("text/html; charset=utf-8").body(page.into_string())
}

fn brand() -> Markup {
    html! { a.brand href="/" { img src="/assets/icon.svg" alt="" width="26" height="26"; "Layby" } }
}

/// For someone who may not be signed in.
pub fn bare(status: StatusCode, title: &str, content: Markup) -> HttpResponse {
    document(
        status,
        title,
        html! { main.alone { (brand()) section.card { h1 { (title) } (content) } } },
    )
}

pub fn page(
    visitor: &Visitor,
    section: Section,
    freshness: Freshness,
    title: &str,
    content: Markup,
) -> Page {
    let sees_all = visitor.person.sees_all();
    let places = [
        Some((Section::Inbox, "/", "Inbox")),
        Some((Section::Chat, "/conversations", "Chat")),
        Some((Section::Runs, "/runs", "Runs")),
        Some(if sees_all {
            (Section::Policies, "/policies", "Policies")
        } else {
            (Section::Policies, "/grants", "Grants")
        }),
        sees_all.then_some((Section::Audit, "/audit", "Audit")),
        Some((Section::Jobs, "/jobs", "Jobs")),
        Some((Section::Agents, "/agents", "Agents")),
        Some((Section::Spend, "/spend", "Spend")),
    ];
    let stream = match freshness {
        Freshness::Still => None,
        Freshness::Live => Some("/live".to_owned()),
        Freshness::Streaming(session) => Some(format!("/live?session={session}")),
    };
    let body = html! {
        a.skip href="#main" { "Skip to the content" }
        header.side {
            (brand())
            nav aria-label="Sections" {
                @for (own, path, name) in places.into_iter().flatten() {
                    a href=(path) aria-current=[(own == section).then_some("page")] { (name) }
                }
            }
            form.who method="post" action="/sign-out" {
                (visitor.proof())
                span { (line(&visitor.person.id.0)) }
                button.quiet { "Sign out" }
            }
        }
        main #main data-live=[stream] {
            @if let Some(pause) = visitor.hub.standing().pause() {
                p #paused .banner.warn { "Paused by " (line(&pause.by.0)) ". No tool starts until " code { "layby resume" } "." }
            }
            (content)
        }
        p #away .toast.warn role="status" hidden { "The service is away. This page will catch up when it is back." }
        p #toast .toast.bad role="alert" hidden {}
    };
    Ok(document(StatusCode::OK, title, body))
}

pub async fn asset(request: HttpRequest) -> Page {
    let (kind, text) = match request.match_info().query("name") {
        "console.css" => ("text/css", include_str!("assets/console.css")),
        "console.js" => ("text/javascript", include_str!("assets/console.js")),
        "icon.svg" => ("image/svg+xml", include_str!("assets/icon.svg")),
        _ => return Err(Problem::not_found("file").into()),
    };
    Ok(guarded(StatusCode::OK).content_type(format!("{kind}; charset=utf-8")).body(text))
}

/// A problem, as a page.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Sorry(#[from] Problem);

impl From<StoreError> for Sorry {
    fn from(error: StoreError) -> Self {
        Self(error.into())
    }
}

impl From<Refusal> for Sorry {
    fn from(refusal: Refusal) -> Self {
        Self(refusal.into())
    }
}

impl ResponseError for Sorry {
    fn error_response(&self) -> HttpResponse {
        match self.0.status_code() {
            StatusCode::UNAUTHORIZED => see("/login").finish(),
            status => {
                let content = html! { div #problem { (prose(&self.to_string())) } p { a href="/" { "Back to the inbox" } } };
                bare(status, status.canonical_reason().unwrap_or("Error"), content)
            }
        }
    }
}
