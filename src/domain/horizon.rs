//! Where the part of a conversation that a model is still shown begins. Compaction moves it,
//! and rewrites nothing.

use serde::{Deserialize, Serialize};

use super::RunId;

/// A summary, which stands for a session's history before `history_from`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Recap {
    /// The summary is the message at this position of this run's transcript.
    pub run: RunId,
    pub position: u32,
    pub history_from: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
pub struct Horizon {
    pub recap: Option<Recap>,
    /// If it is not 0, the summary also stands for the run's own messages between the opening and this position.
    pub own_from: u32,
    /// How many of those are replies.
    pub hidden_replies: u32,
}

impl Horizon {
    pub fn history_from(&self) -> u32 {
        self.recap.map_or(0, |recap| recap.history_from)
    }
}

/// What has been done since the model's last reply to make the conversation fit.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fit {
    #[default]
    Untouched,
    /// It was near the window. Compaction was tried, and is not tried again unless it overflows.
    Compacted,
    /// The provider refused it, in these words.
    Overflowed(String),
    /// It was compacted after that, so another refusal ends the run.
    Squeezed,
}
