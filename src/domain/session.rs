use std::collections::VecDeque;
use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Audience, Groups, Numbering, PersonId, Recap, RunId, SessionId, Time};

/// One conversation. Its history is stored apart, so this record stays small.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub id: SessionId,
    pub revision: u64,
    pub audience: Audience,
    pub creator: PersonId,
    pub address: Option<Address>,
    pub created_at: Time,
    pub active_at: Time,
    pub last_speaker: PersonId,
    pub heard: u32,
    pub history_len: u32,
    /// New turns read this in place of the start of the history.
    pub recap: Option<Recap>,
    /// The one turn that may talk to the model.
    pub floor: Option<RunId>,
    /// Turns that wait for the floor.
    pub queue: VecDeque<RunId>,
    pub groups: Groups,
    /// The definition that its turns follow, if any.
    pub agent: Option<String>,
    /// What its commands call its children and its open requests.
    pub child_numbers: Numbering,
    pub request_numbers: Numbering,
    /// It is closed, and this one has its thread.
    pub successor: Option<SessionId>,
    /// It has taken that one's thread over.
    pub predecessor: Option<SessionId>,
}

/// A thread on a chat platform.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct Address {
    pub platform: String,
    /// `@<user id>` is that user's direct messages.
    pub channel: String,
    /// Empty for the channel itself.
    pub thread: String,
}

impl Address {
    pub fn new(platform: &str, channel: &str, thread: &str) -> Self {
        let [platform, channel, thread] = [platform, channel, thread].map(str::to_owned);
        Self { platform, channel, thread }
    }

    pub fn direct(platform: &str, user: &str) -> Self {
        Self::new(platform, &format!("@{}", user.trim_start_matches('@')), "")
    }

    /// An id such as Matrix's `@ann:example.org` has an `@` of its own.
    pub fn direct_user(&self) -> Option<&str> {
        let user = self.channel.strip_prefix('@')?;
        Some(if user.contains(':') { &self.channel } else { user })
    }

    pub fn root(&self) -> Option<&str> {
        Some(self.thread.as_str()).filter(|root| !root.is_empty())
    }
}

/// One position of a session's history.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HistoryEntry {
    /// The run that it tells of.
    pub run: RunId,
    pub content: HistoryContent,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HistoryContent {
    /// Points into the turn's transcript, so that no message is stored twice.
    Messages(Range<u32>),
    /// The summary at this position of the turn's transcript.
    Summary(u32),
    Line(String),
}
