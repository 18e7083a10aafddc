//! Requests from chat platforms, which carry their own proof of origin in place of a token.

use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::{HttpRequest, HttpResponse, web};
use chrono::Utc;

use super::problem::{Problem, Reply};
use super::request;
use crate::chat::{Callback, Incoming, Rejection};

/// Platforms wait three seconds. A commit that takes longer still goes through, and its
/// repeat is recognised, but it is not acknowledged.
const DEADLINE: Duration = Duration::from_millis(2500);

pub async fn receive(request: HttpRequest, payload: web::Payload) -> Reply {
    let (hub, path) = (request::hub(&request)?, request.match_info());
    let body = request::body(&request, payload).await?;
    let settings = hub.edges.settings();
    let platform = settings
        .platform(path.query("platform"))
        .ok_or_else(|| Problem::not_found("chat platform in the config"))?;
    let callback = Callback {
        endpoint: path.query("endpoint"),
        header: &|name| request::header(&request, name),
        body: &body,
    };
    let incoming =
        platform.receive(&callback, Utc::now()).map_err(|rejection| match rejection {
            Rejection::NoSuchEndpoint => Problem::not_found("route"),
            Rejection::NotAuthentic(why) => {
                Problem::new(StatusCode::UNAUTHORIZED, "bad_signature", why)
            }
            Rejection::Malformed(_) => Problem::bad_request(rejection),
        })?;
    let stored = match incoming {
        Incoming::Handshake(reply) => return Ok(HttpResponse::Ok().json(reply)),
        Incoming::Ignored => Ok(Ok(())),
        Incoming::Message(message) => {
            tokio::time::timeout(DEADLINE, hub.chat_message(message)).await
        }
        Incoming::Click(click) => tokio::time::timeout(DEADLINE, hub.chat_click(click)).await,
    };
    stored.map_err(|_| {
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", "the store is slow")
    })??;
    Ok(HttpResponse::Ok().finish())
}
