use schemars::JsonSchema;
use serde::Serialize;

use super::input::{NoBody, Paging};
use super::output::{Json, JsonReply};
use super::problem::Problem;
use super::request::Call;
use super::view::List;
use crate::domain::{Note, NoteId};

pub async fn list(call: Call, paging: Paging<NoteId>) -> JsonReply<List<Note>> {
    let page = call.hub.store.notes(paging.read(&call)?).await?;
    Ok(Json(List::of(page, |note| call.person.may_see(&note.by).then_some(note))))
}

pub async fn show(call: Call) -> JsonReply<Note> {
    let note =
        call.hub.store.note(call.id("note")?).await?.filter(|note| call.person.may_see(&note.by));
    Ok(Json(note.ok_or_else(|| Problem::not_found("note"))?))
}

#[derive(Serialize, JsonSchema)]
pub struct Forgotten {
    forgotten: NoteId,
}

pub async fn forget(call: Call, body: NoBody) -> JsonReply<Forgotten> {
    call.require_say()?;
    let id: NoteId = call.id("note")?;
    let claim = body.claim(&call).await?;
    call.hub.forget_note(id, call.person, claim).await?;
    Ok(Json(Forgotten { forgotten: id }))
}
