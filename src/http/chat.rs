//! Requests from chat platforms, which carry their own proof of origin in place of a token.

use std::time::Duration;

use actix_web::{HttpRequest, HttpResponse};
use chrono::Utc;
use serde_json::json;

use super::input::SignedBody;
use super::openapi::{Described, Operation};
use super::output::{OK, RawReply};
use super::problem::{Code, Problem};
use super::request;
use crate::chat::{Callback, Rejection};
use crate::runtime::chat::Listener;

/// Platforms wait three seconds. A commit that takes longer still goes through, and its
/// repeat is recognised, but it is not acknowledged.
const DEADLINE: Duration = Duration::from_millis(2500);

pub struct Acknowledgement;

impl Described for Acknowledgement {
    fn describe(operation: &mut Operation) {
        operation.reply(OK, json!({"description": "Empty or JSON, as the platform specifies."}));
    }
}

pub use receive as receive_at;

pub async fn receive(request: HttpRequest, payload: SignedBody) -> RawReply<Acknowledgement> {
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
    let ear = Listener { hub, platform: platform.clone() };
    let unavailable = |why| Problem::new(Code::Unavailable, why);
    let reply = tokio::time::timeout(DEADLINE, platform.receive(&callback, Utc::now(), &ear)).await;
    match reply.map_err(|_| unavailable("it is not stored yet".to_owned()))? {
        Ok(Some(reply)) => Ok(HttpResponse::Ok().json(reply).into()),
        Ok(None) => Ok(HttpResponse::Ok().finish().into()),
        Err(Rejection::NoSuchEndpoint) => Err(Problem::not_found("route")),
        Err(Rejection::NotAuthentic(why)) => Err(Problem::new(Code::BadSignature, why)),
        Err(Rejection::NotTaken(error)) => Err(unavailable(error.to_string())),
        Err(malformed @ Rejection::Malformed(_)) => Err(Problem::bad_request(malformed)),
    }
}
