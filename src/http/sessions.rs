use actix_web::{HttpResponse, web};
use serde::Deserialize;

use super::problem::{Problem, Reply};
use super::request::Call;
use super::view::{Accepted, SessionCreated};
use crate::domain::Audience;
use crate::machine::Said;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewSession {
    audience: Audience,
}

pub async fn create(call: Call, payload: web::Payload) -> Reply {
    call.require_say()?;
    let (NewSession { audience }, claim) = call.json(payload).await?;
    let id = call.hub.create_session(audience, call.person, claim).await?;
    Ok(HttpResponse::Created().json(SessionCreated { id }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewMessage {
    text: String,
    #[serde(default)]
    unattended: bool,
}

pub async fn say(call: Call, payload: web::Payload) -> Reply {
    call.require_say()?;
    let (NewMessage { text, unattended }, claim) = call.json(payload).await?;
    if text.trim().is_empty() {
        return Err(Problem::bad_request("`text` is empty"));
    }
    let session = call.session().await?.id;
    let run = call.hub.say(session, Said { by: call.person.id, text, unattended, claim }).await?;
    Ok(HttpResponse::Accepted().json(Accepted { run }))
}
