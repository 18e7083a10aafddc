//! Signing in and out. A link only shows a button, so a chat's preview of it spends nothing.

use actix_web::http::{StatusCode, header};
use actix_web::{HttpRequest, web};
use maud::html;

use super::frame::{Page, bare, see};
use super::parts::line;
use super::visitor::{Form, check_host, cookie};
use crate::domain::limits;
use crate::http::problem::Problem;
use crate::http::request;

const SPENT: &str = "That link has been used or has run out.";

pub async fn show(request: HttpRequest) -> Page {
    let hub = request::hub(&request)?;
    check_host(&hub, &request)?;
    let code = request.query_string().split('&').find_map(|it| it.strip_prefix("code="));
    let person = hub.whose_login(code.unwrap_or_default()).await?;
    let content = html! {
        @if let Some((code, person)) = code.zip(person) {
            form method="post" action="/sign-in" {
                input type="hidden" name="code" value=(code);
                p { "This link works once. Answers that you give here are recorded under this name." }
                button.primary autofocus { "Sign in as " (line(&person.0)) }
            }
        } @else {
            @if code.is_some() { p.banner.warn { (SPENT) } }
            p { "You sign in with a one-time link. There are two ways to get one:" }
            ul {
                li { "Send " code { "login" } " to Layby in a direct message." }
                li { "On the service's machine, run " code { "layby login --person NAME" } "." }
            }
        }
    };
    let mut page = bare(StatusCode::OK, "Sign in", content);
    // The code must not reach a proxy's log as a `Referer`. `no-referrer` would blank `Origin` too.
    page.headers_mut().insert(header::REFERRER_POLICY, header::HeaderValue::from_static("origin"));
    Ok(page)
}

pub async fn sign_in(request: HttpRequest, payload: web::Payload) -> Page {
    let hub = request::hub(&request)?;
    check_host(&hub, &request)?;
    let form = Form::read(&request, payload, limits::SMALL_BODY).await?;
    let person = hub.spend_login(form.get("code").unwrap_or_default()).await?;
    let cookie = cookie(&hub, &request, Some(&person.ok_or_else(|| Problem::forbidden(SPENT))?));
    Ok(see("/").insert_header((header::SET_COOKIE, cookie)).finish())
}

/// In every browser.
pub async fn sign_out(request: HttpRequest, payload: web::Payload) -> Page {
    let (visitor, _) = Form::posted(request, payload).await?;
    visitor.hub.clone().sign_out(&visitor.person.id).await?;
    let cookie = cookie(&visitor.hub, &visitor.request, None);
    Ok(see("/login").insert_header((header::SET_COOKIE, cookie)).finish())
}
