//! A job starts runs with nobody there: it is a reminder, or a webhook's route.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Address, FiringId, Origin, Person, ReminderId, SessionId, Span, Time, Zone, limits, text,
};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum JobId {
    Reminder(ReminderId),
    Hook(String),
}

super::written_as_text!(JobId, "`reminder:<id>` or `hook:<route>`.");

impl JobId {
    pub fn origin(&self) -> Origin {
        match self {
            Self::Reminder(_) => Origin::Reminder,
            Self::Hook(_) => Origin::Webhook,
        }
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reminder(id) => write!(f, "reminder:{id}"),
            Self::Hook(route) => write!(f, "hook:{route}"),
        }
    }
}

impl FromStr for JobId {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let read = match written.trim().to_ascii_lowercase().split_once(':') {
            Some(("reminder", id)) => id.parse().ok().map(Self::Reminder),
            Some(("hook", route)) => Some(Self::Hook(route.to_owned())),
            _ => None,
        };
        read.ok_or_else(|| "a job is written reminder:<id> or hook:<route>".to_owned())
    }
}

/// Where a job's output goes.
#[derive(Debug, Clone, PartialEq, Default)]
pub enum Recipient {
    #[default]
    Nobody,
    Session(SessionId),
    Chat(Address),
    /// By its name under `[webhooks]`.
    Webhook(String),
}

super::written_as_text!(
    Recipient,
    "`none`, `session:<id>`, `webhook:<name>` or `<platform>:<channel>`."
);

impl Recipient {
    pub fn is_somewhere(&self) -> bool {
        *self != Self::Nobody
    }

    pub fn address(&self) -> Option<&Address> {
        match self {
            Self::Chat(address) => Some(address),
            _ => None,
        }
    }
}

impl fmt::Display for Recipient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nobody => f.write_str("none"),
            Self::Session(id) => write!(f, "session:{id}"),
            Self::Webhook(name) => write!(f, "webhook:{name}"),
            Self::Chat(Address { platform, channel, thread }) => {
                let slash = if thread.is_empty() { "" } else { "/" };
                write!(f, "{platform}:{channel}{slash}{thread}")
            }
        }
    }
}

impl FromStr for Recipient {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let (kind, rest) = written.trim().split_once(':').unwrap_or((written.trim(), ""));
        let read = match (kind.to_ascii_lowercase().as_str(), rest.trim()) {
            _ if written.len() > limits::SCHEDULE => None,
            ("none" | "nowhere", "") => Some(Self::Nobody),
            ("", _) | (_, "") => None,
            ("session", id) => id.parse().ok().map(Self::Session),
            ("webhook", name) => Some(Self::Webhook(name.to_ascii_lowercase())),
            (platform, place) => {
                let (channel, thread) = place.split_once('/').unwrap_or((place, ""));
                let [platform, channel, thread] = [platform, channel, thread].map(str::to_owned);
                Some(Self::Chat(Address { platform, channel, thread }))
            }
        };
        read.ok_or_else(|| {
            format!(
                "`{}` is no place to deliver to; write none, session:<id>, webhook:<name> or <platform>:<channel>",
                text::head(written, limits::SCHEDULE)
            )
        })
    }
}

/// What set unattended work off. Every run of that work carries it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cause {
    pub job: JobId,
    pub firing: FiringId,
    pub title: String,
    pub at: Time,
    pub zone: Zone,
    /// The start of a reminder's prompt or of a payload. It is untrusted.
    pub about: String,
    /// Where its prompts go if none of their approvers has a chat account.
    pub fallback: Option<Address>,
}

/// Which job fired, when and on what, for whoever is asked.
impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let at = self.zone.show(self.at);
        write!(f, "{} fired on {at}, with nobody there.\n{}", self.title, self.about)
    }
}

/// What the config says of jobs.
#[derive(Debug, Clone, PartialEq)]
pub struct JobSettings {
    pub min_interval: Span,
    pub zone: Zone,
    /// Jobs may create and resume reminders.
    pub nested: bool,
    /// The chat platforms that are set up.
    pub platforms: Vec<String>,
}

impl JobSettings {
    /// Their direct messages on the first platform where they have an account.
    pub fn direct_chat(&self, person: &Person) -> Option<Address> {
        let mut accounts = person.accounts.iter().filter_map(|account| account.split_once(':'));
        let (platform, user) =
            accounts.find(|(it, _)| self.platforms.iter().any(|own| own == it))?;
        Some(Address::direct(platform, user))
    }
}

impl Default for JobSettings {
    fn default() -> Self {
        Self {
            min_interval: Span(Duration::from_secs(60)),
            zone: Zone::default(),
            nested: false,
            platforms: Vec::new(),
        }
    }
}
