use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::{Route, Verify};
use crate::domain::{
    Allowance, Audience, FiringId, FiringView, Late, PersonId, Recipient, Reminder, ReminderId,
    ReminderState, RunId, SessionId, Span, Time, Zone, keywords,
};
use crate::runtime::HookRefusal;

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Reminder")]
pub struct ReminderView {
    pub id: ReminderId,
    pub name: Option<String>,
    pub prompt: String,
    pub schedule: String,
    pub zone: Zone,
    pub expires_at: Option<Time>,
    pub state: ReminderState,
    pub next_at: Option<Time>,
    pub pause_reason: Option<String>,
    /// In a row.
    pub failures: u8,
    pub creator: PersonId,
    pub audience: Audience,
    /// The one that made it.
    pub session: Option<SessionId>,
    pub in_session: bool,
    pub deliver: Recipient,
    pub check: Option<String>,
    pub late: Late,
    pub timeout: Option<Span>,
    pub budget: Option<Allowance>,
    pub created_at: Time,
    /// Its latest firing that had a run.
    pub last: Option<FiringView>,
}

impl ReminderView {
    pub fn new(reminder: Reminder, last: Option<FiringView>) -> Self {
        Self {
            state: reminder.state(),
            next_at: reminder.upcoming(),
            id: reminder.id,
            name: reminder.name,
            prompt: reminder.prompt,
            schedule: reminder.schedule.to_string(),
            zone: reminder.schedule.zone,
            expires_at: reminder.schedule.expires_at,
            pause_reason: reminder.paused,
            failures: reminder.failures,
            creator: reminder.creator,
            audience: reminder.audience,
            session: reminder.made_in.map(|place| place.session),
            in_session: reminder.in_session,
            deliver: reminder.deliver,
            check: reminder.check,
            late: reminder.late,
            timeout: reminder.timeout,
            budget: reminder.budget,
            created_at: reminder.created_at,
            last,
        }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Hook")]
pub struct HookView {
    pub name: String,
    pub path: String,
    pub verify: Verify,
    pub audience: Audience,
    pub owner: PersonId,
    pub prompt: String,
    pub deliver: Recipient,
    pub events: Option<Vec<String>>,
    pub max_bytes: usize,
    pub max_per_minute: usize,
    /// Why it takes no deliveries.
    pub problem: Option<String>,
    /// Since the service started.
    pub last_refusal: Option<HookRefusal>,
    pub last: Option<FiringView>,
}

impl HookView {
    pub fn new(route: &Route, last: Option<FiringView>, last_refusal: Option<HookRefusal>) -> Self {
        Self {
            name: route.name.clone(),
            path: format!("/hooks/{}", route.name),
            verify: route.verify,
            audience: route.audience,
            owner: route.owner.clone(),
            prompt: route.prompt.clone(),
            deliver: route.deliver.clone(),
            events: route.events.clone(),
            max_bytes: route.max_bytes,
            max_per_minute: route.max_per_minute,
            problem: route.off.clone(),
            last_refusal,
            last,
        }
    }
}

keywords! {
    HookStatus { Accepted = "accepted", Duplicate = "duplicate", Filtered = "filtered" }
}

/// For a duplicate, the ids are those of the first delivery.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct HookAnswer {
    pub status: HookStatus,
    pub firing: FiringId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<SessionId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<RunId>,
}
