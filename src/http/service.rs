//! Routes about the service as a whole.

use actix_web::web::Bytes;
use actix_web::{HttpRequest, HttpResponse};
use futures_util::TryStreamExt;
use serde_json::json;

use super::problem::Reply;
use super::request::{self, Call};
use super::view::{StatusView, Tenure};
use crate::store::backup;

pub async fn health(request: HttpRequest) -> Reply {
    request::hub(&request)?.health()?;
    Ok(HttpResponse::Ok().json(json!({"status": "ok"})))
}

pub async fn status(call: Call) -> Reply {
    let (version, model) =
        (env!("CARGO_PKG_VERSION").to_owned(), call.hub.edges.main_model.name.clone());
    let tenure = call.request.app_data().copied().unwrap_or(Tenure::Lasting);
    Ok(HttpResponse::Ok().json(StatusView { version, person: call.person.id, model, tenure }))
}

pub async fn export(call: Call) -> Reply {
    call.require_admin()?;
    call.hub.health()?;
    let chunks = backup::stream(call.hub.store.clone()).map_ok(Bytes::from);
    // An empty chunk would read as the end of the body.
    let chunks = chunks
        .try_filter(|chunk| std::future::ready(!chunk.is_empty()))
        .inspect_err(|error| tracing::error!("an export failed: {error}"));
    Ok(HttpResponse::Ok().content_type("application/x-ndjson").streaming(chunks))
}
