use actix_web::{HttpResponse, web};
use serde::de::IgnoredAny;
use serde_json::json;

use super::problem::{Problem, Reply};
use super::request::Call;
use super::view::List;
use crate::domain::NoteId;

pub async fn list(call: Call) -> Reply {
    let page = call.hub.store.notes(call.window()?).await?;
    let items = page.items.into_iter().filter(|note| call.person.may_see(&note.by)).collect();
    Ok(HttpResponse::Ok().json(List { items, next: page.next.map(|next| next.to_string()) }))
}

pub async fn show(call: Call) -> Reply {
    let note =
        call.hub.store.note(call.id("note")?).await?.filter(|note| call.person.may_see(&note.by));
    Ok(HttpResponse::Ok().json(note.ok_or_else(|| Problem::not_found("note"))?))
}

pub async fn forget(call: Call, payload: web::Payload) -> Reply {
    call.require_say()?;
    let id: NoteId = call.id("note")?;
    let (IgnoredAny, claim) = call.json(payload).await?;
    call.hub.forget_note(id, call.person, claim).await?;
    Ok(HttpResponse::Ok().json(json!({"forgotten": id})))
}
