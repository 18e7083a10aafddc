//! Notes that outlast a session.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Audience, Authority, NoteId, PersonId, RunId, SessionId, Time, limits};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Note {
    pub id: NoteId,
    pub book: Notebook,
    pub text: String,
    pub at: Time,
    /// For whom, in which session and in which working directory it was written.
    pub by: PersonId,
    pub session: SessionId,
    pub project: PathBuf,
    /// The child whose finding it is.
    pub found_by: Option<RunId>,
}

/// Who can read a note follows from this alone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Notebook {
    Team,
    Personal(PersonId),
    /// Findings that the session has yet to accept or reject. They are forgotten with it.
    Candidates(SessionId),
}

impl Notebook {
    /// The one that a run writes in. Someone who speaks in another's personal session has none,
    /// since its history is shared.
    pub fn own(of: &Authority, creator: &PersonId) -> Option<Self> {
        match of.audience {
            Audience::Personal => {
                (of.requester == *creator).then(|| Self::Personal(creator.clone()))
            }
            Audience::Team => Some(Self::Team),
            Audience::Public => None,
        }
    }

    pub fn readable(of: &Authority, creator: &PersonId) -> Vec<Self> {
        let shared = (of.audience == Audience::Personal).then_some(Self::Team);
        Self::own(of, creator).into_iter().chain(shared).collect()
    }
}

super::keywords! {
    /// Which of the notes within its reach an agent reads: those of its requester, of its working
    /// directory, or of its session.
    Recall { User = "user", Project = "project", Local = "local" }
}

super::keywords! {
    MemoryAction {
        Save = "save",
        Search = "search",
        Forget = "forget",
        Candidates = "candidates",
        Accept = "accept",
        Reject = "reject",
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UseMemory {
    #[schemars(with = "String", extend("enum" = ["save", "search", "forget", "candidates", "accept", "reject"]))]
    pub action: MemoryAction,
    /// The note to save, or words to search for.
    #[serde(default, alias = "query")]
    pub text: String,
    /// For forget, accept and reject.
    #[schemars(with = "Option<String>")]
    pub id: Option<NoteId>,
}

impl UseMemory {
    pub const NAME: &str = "memory";

    pub fn check(&self) -> Result<(), String> {
        match self.action {
            _ if self.text.len() > limits::NOTE => {
                Err(format!("`text` has at most {} bytes", limits::NOTE))
            }
            MemoryAction::Save if self.text.trim().is_empty() => Err("`text` is missing".into()),
            MemoryAction::Forget | MemoryAction::Accept | MemoryAction::Reject
                if self.id.is_none() =>
            {
                Err("`id` is missing".into())
            }
            _ => Ok(()),
        }
    }
}
