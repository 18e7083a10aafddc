use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::firings;
use super::input::{Body, NoBody, Paging};
use super::output::{ACCEPTED, CREATED, Json, JsonReply};
use super::problem::Problem;
use super::request::Call;
use super::view::{FiringView, List, ReminderView};
use crate::domain::{FiringId, JobId, NewReminder, Reminder, ReminderAction, ReminderId};
use crate::store::Window;

pub async fn list(call: Call, paging: Paging<ReminderId>) -> JsonReply<List<ReminderView>> {
    Ok(Json(page(&call, paging.read(&call)?).await?))
}

pub async fn page(call: &Call, window: Window<ReminderId>) -> Result<List<ReminderView>, Problem> {
    let page = call.hub.store.reminders(window).await?;
    let mut items = Vec::new();
    for reminder in page.items.into_iter().filter(|it| call.person.may_see(&it.creator)) {
        items.push(view(call, reminder).await?);
    }
    Ok(List { items, next: page.next.map(|next| next.to_string()) })
}

#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(transform = with_session)]
#[schemars(extend("examples" = [{"schedule": "0 9 * * 1", "zone": "Europe/Paris", "prompt": "Sum up last week."}]))]
pub struct ReminderBody(NewReminder);

/// The type's own schema is what a model is offered, which lacks this field.
fn with_session(schema: &mut Schema) {
    if let Some(fields) = schema.get_mut("properties").and_then(Value::as_object_mut) {
        let description = "The session that it is made in.";
        let session =
            json!({"type": ["string", "null"], "format": "uuid", "description": description});
        fields.insert("session".into(), session);
    }
}

pub async fn create(call: Call, body: Body<ReminderBody>) -> JsonReply<ReminderView, CREATED> {
    call.require_say()?;
    let (ReminderBody(new), claim) = body.read(&call).await?;
    let id = call.hub.clone().create_reminder(new, call.person.clone(), claim).await?;
    Ok(Json(named(&call, id).await?))
}

pub async fn show(call: Call) -> JsonReply<ReminderView> {
    Ok(Json(named(&call, call.id("reminder")?).await?))
}

/// It outlasts the reminder.
pub async fn history(call: Call, paging: Paging<FiringId>) -> JsonReply<List<FiringView>> {
    let id = call.id("reminder")?;
    let page = firings::page(&call, &JobId::Reminder(id), paging.read(&call)?).await?;
    if page.items.is_empty() && paging.read(&call)?.after.is_none() {
        call.hub.visible_reminder(id, &call.person).await?;
    }
    Ok(Json(page))
}

pub async fn run(call: Call, body: NoBody) -> JsonReply<FiringView, ACCEPTED> {
    call.require_say()?;
    let (id, claim) = (call.id("reminder")?, body.claim(&call).await?);
    let firing = call.hub.clone().run_reminder(id, call.person.clone(), claim).await?;
    Ok(Json(firings::view(&call, firing).await?))
}

pub async fn pause(call: Call, body: NoBody) -> JsonReply<ReminderView> {
    Ok(Json(named(&call, change(&call, body, ReminderAction::Pause).await?).await?))
}

pub async fn resume(call: Call, body: NoBody) -> JsonReply<ReminderView> {
    Ok(Json(named(&call, change(&call, body, ReminderAction::Resume).await?).await?))
}

#[derive(Serialize, JsonSchema)]
pub struct Deleted {
    deleted: ReminderId,
}

pub async fn delete(call: Call, body: NoBody) -> JsonReply<Deleted> {
    Ok(Json(Deleted { deleted: change(&call, body, ReminderAction::Delete).await? }))
}

async fn change(call: &Call, body: NoBody, action: ReminderAction) -> Result<ReminderId, Problem> {
    call.require_say()?;
    let (id, claim) = (call.id("reminder")?, body.claim(call).await?);
    call.hub.clone().change_reminder(id, action, call.person.clone(), claim).await?;
    Ok(id)
}

async fn named(call: &Call, id: ReminderId) -> Result<ReminderView, Problem> {
    view(call, call.hub.visible_reminder(id, &call.person).await?).await
}

async fn view(call: &Call, reminder: Reminder) -> Result<ReminderView, Problem> {
    let last = match reminder.last {
        Some(last) => firings::view(call, last).await.ok(),
        None => None,
    };
    Ok(ReminderView::new(reminder, last))
}
