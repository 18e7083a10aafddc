use actix_web::{HttpResponse, web};
use serde::de::IgnoredAny;
use serde_json::json;

use super::firings;
use super::problem::{Problem, Reply};
use super::request::Call;
use super::view::{List, ReminderView};
use crate::domain::{JobId, Reminder, ReminderAction, ReminderId};
use crate::store::Window;

pub async fn list(call: Call) -> Reply {
    Ok(HttpResponse::Ok().json(page(&call, call.window()?).await?))
}

pub async fn page(call: &Call, window: Window<ReminderId>) -> Result<List<ReminderView>, Problem> {
    let page = call.hub.store.reminders(window).await?;
    let mut items = Vec::new();
    for reminder in page.items.into_iter().filter(|it| call.person.may_see(&it.creator)) {
        items.push(view(call, reminder).await?);
    }
    Ok(List { items, next: page.next.map(|next| next.to_string()) })
}

pub async fn create(call: Call, payload: web::Payload) -> Reply {
    call.require_say()?;
    let (new, claim) = call.json(payload).await?;
    let id = call.hub.clone().create_reminder(new, call.person.clone(), claim).await?;
    Ok(HttpResponse::Created().json(named(&call, id).await?))
}

pub async fn show(call: Call) -> Reply {
    Ok(HttpResponse::Ok().json(named(&call, call.id("reminder")?).await?))
}

/// It outlasts the reminder.
pub async fn history(call: Call) -> Reply {
    let id = call.id("reminder")?;
    let page = firings::page(&call, &JobId::Reminder(id), call.window()?).await?;
    if page.items.is_empty() && call.window::<ReminderId>()?.after.is_none() {
        call.hub.visible_reminder(id, &call.person).await?;
    }
    Ok(HttpResponse::Ok().json(page))
}

pub async fn run(call: Call, payload: web::Payload) -> Reply {
    call.require_say()?;
    let (id, (IgnoredAny, claim)) = (call.id("reminder")?, call.json(payload).await?);
    let firing = call.hub.clone().run_reminder(id, call.person.clone(), claim).await?;
    Ok(HttpResponse::Accepted().json(firings::view(&call, firing).await?))
}

pub async fn change(call: Call, payload: web::Payload) -> Reply {
    let action = call
        .request
        .match_info()
        .query("action")
        .parse()
        .map_err(|_| Problem::not_found("route"))?;
    call.require_say()?;
    let (id, (IgnoredAny, claim)) = (call.id("reminder")?, call.json(payload).await?);
    call.hub.clone().change_reminder(id, action, call.person.clone(), claim).await?;
    Ok(match action {
        ReminderAction::Delete => HttpResponse::Ok().json(json!({"deleted": id})),
        _ => HttpResponse::Ok().json(named(&call, id).await?),
    })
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
