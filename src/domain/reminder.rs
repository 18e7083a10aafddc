use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Address, Allowance, Audience, FiringId, JobId, PersonId, Recipient, ReminderId, Schedule,
    SessionId, Span, Time, Zone, limits, text,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reminder {
    pub id: ReminderId,
    pub revision: u64,
    pub name: Option<String>,
    pub prompt: String,
    pub schedule: Schedule,
    pub creator: PersonId,
    pub audience: Audience,
    pub created_at: Time,
    pub made_in: Option<Birthplace>,
    /// Its runs are turns of the session that made it.
    pub in_session: bool,
    pub deliver: Recipient,
    pub check: Option<String>,
    pub late: Late,
    pub timeout: Option<Span>,
    pub budget: Option<Allowance>,
    /// The first occurrence that has been neither claimed nor skipped.
    pub next: Option<Time>,
    /// When the one mark that stands for its schedule is due.
    pub alarm: Option<Time>,
    /// Why it is paused.
    pub paused: Option<String>,
    /// Its latest firing that had a run.
    pub last: Option<FiringId>,
    /// The end of that run is yet to be counted.
    pub is_running: bool,
    pub failures: u8,
    /// `next` is due, and waits for a child's request to be settled.
    pub is_held: bool,
    /// It comes from a backup, whose service may have fired it up to this time.
    pub restored_at: Option<Time>,
    /// It was made under the built-in tour, which must never play any other.
    pub in_tour: bool,
}

/// The session that made a reminder.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Birthplace {
    pub session: SessionId,
    pub address: Option<Address>,
    pub agent: Option<String>,
}

impl Birthplace {
    /// A thread outlasts its session.
    pub fn recipient(&self) -> Recipient {
        self.address.clone().map_or(Recipient::Session(self.session), Recipient::Chat)
    }
}

super::keywords! {
    /// What becomes of the latest occurrence that an outage has let pass.
    Late { Run = "run", Skip = "skip" }
}

super::keywords! {
    ReminderState { Active = "active", Held = "held", Paused = "paused", Done = "done" }
}

super::keywords! {
    ReminderAction { Pause = "pause", Resume = "resume", Delete = "delete" }
}

impl Reminder {
    pub fn job(&self) -> JobId {
        JobId::Reminder(self.id)
    }

    pub fn state(&self) -> ReminderState {
        match self {
            Self { next: None, is_running: false, .. } => ReminderState::Done,
            Self { paused: Some(_), .. } => ReminderState::Paused,
            Self { is_held: true, .. } => ReminderState::Held,
            _ => ReminderState::Active,
        }
    }

    /// When it fires next, unless it is paused.
    pub fn upcoming(&self) -> Option<Time> {
        self.next.filter(|_| self.paused.is_none())
    }

    /// Its name or, with none, the start of its prompt.
    pub fn label(&self) -> String {
        let words = self.name.as_ref().unwrap_or(&self.prompt);
        text::excerpt(words, limits::LABEL)
    }

    pub fn title(&self) -> String {
        format!("Reminder \"{}\"", self.label())
    }

    /// The session in which it runs, if that is no fresh one.
    pub fn home(&self) -> Option<SessionId> {
        self.made_in.as_ref().filter(|_| self.in_session).map(|place| place.session)
    }
}

// What the API and the tool take. The doc comments are what a model reads in the tool's schema.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewReminder {
    /// `in 30m`, `2027-03-01 09:00`, `every 2h`, or five-field cron.
    pub schedule: String,
    /// What to do when it fires, without the schedule.
    pub prompt: String,
    pub name: Option<String>,
    /// IANA time zone.
    #[schemars(with = "Option<String>")]
    pub zone: Option<Zone>,
    /// Such as `30d`, or a date.
    pub expires: Option<String>,
    /// Run in this conversation, not in a fresh one.
    pub in_session: Option<bool>,
    /// A shell command. Exit 0 wakes you with its output; exit 1 does not.
    pub check: Option<String>,
    /// Whether it runs once after downtime.
    #[schemars(with = "Option<String>", extend("enum" = ["run", "skip"]))]
    pub late: Option<Late>,
    /// `none` keeps its output out of this conversation.
    #[schemars(with = "Option<String>")]
    pub deliver: Option<Recipient>,
    #[schemars(with = "Option<String>", extend("enum" = ["personal", "team", "public"]))]
    pub audience: Option<Audience>,
    /// For each run, such as `10m`.
    #[schemars(with = "Option<String>")]
    pub timeout: Option<Span>,
    pub budget: Option<Allowance>,
    #[schemars(skip)]
    pub session: Option<SessionId>,
}

impl NewReminder {
    pub const NAME: &str = "reminder_create";
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReminderList {}

impl ReminderList {
    pub const NAME: &str = "reminder_list";
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReminderManage {
    #[schemars(with = "String")]
    pub id: ReminderId,
    #[schemars(with = "String", extend("enum" = ["pause", "resume", "delete"]))]
    pub action: ReminderAction,
}

impl ReminderManage {
    pub const NAME: &str = "reminder_manage";
}
