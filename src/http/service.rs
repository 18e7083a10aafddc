//! Routes about the service as a whole.

use actix_web::http::StatusCode;
use actix_web::{HttpRequest, HttpResponse};
use serde::Serialize;
use serde_json::json;

use super::problem::{Problem, Reply};
use super::request::{self, Call};
use super::view::{List, StatusView};
use crate::domain::AuditEntry;

pub async fn health(request: HttpRequest) -> Reply {
    request::hub(&request)?.health()?;
    Ok(HttpResponse::Ok().json(json!({"status": "ok"})))
}

pub async fn status(call: Call) -> Reply {
    let (version, model) =
        (env!("CARGO_PKG_VERSION").to_owned(), call.hub.edges.main_model.name.clone());
    Ok(HttpResponse::Ok().json(StatusView { version, person: call.person.id, model }))
}

#[derive(Serialize)]
#[serde(untagged)]
enum AuditView {
    Whole {
        sequence: u64,
        #[serde(flatten)]
        entry: Box<AuditEntry>,
    },
    Damaged {
        sequence: u64,
        kind: &'static str,
    },
}

pub async fn audit(call: Call) -> Reply {
    if !call.person.is_admin() {
        return Err(Problem::new(StatusCode::FORBIDDEN, "forbidden", "only admin reads the audit"));
    }
    let page = call.hub.store.audit(call.window()?).await?;
    Ok(HttpResponse::Ok().json(List::of(page, |(sequence, entry)| {
        Some(entry.map_or(AuditView::Damaged { sequence, kind: "damaged" }, |entry| {
            AuditView::Whole { sequence, entry: Box::new(entry) }
        }))
    })))
}
