use serde::{Deserialize, Serialize};

use super::{
    Answer, ApprovalId, Consent, Failure, Floor, Group, Horizon, PersonId, Report, RunId, Turn,
};

/// An entry of a stored inbox. Its reader removes it in the commit that acts on it.
#[derive(Debug, Clone, PartialEq)]
pub struct Letter<Mail> {
    pub sequence: u64,
    /// `None` when the stored entry is damaged.
    pub mail: Option<Mail>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunMail {
    /// The turn may talk to the model.
    Floor(Floor),
    Answered {
        request: Box<Consent>,
        answer: Answer,
    },
    Expired(ApprovalId),
    Cancel {
        by: PersonId,
        /// All of the session is being stopped, so no model need hear of it.
        is_quiet: bool,
    },
    /// The run that it reports to is ending.
    OwnerStopped,
    /// It has its place in its batch.
    Released,
    Steer {
        text: String,
        is_from_sibling: bool,
    },
    ChildEnded(Box<Report>),
    /// Someone tried to answer a request of this run and found it damaged. In a backup it also
    /// stands for a damaged letter, which may have been a child's report.
    RequestDamaged,
    /// All before this letter comes from a backup.
    Restored,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionMail {
    TurnSteppedAside {
        run: RunId,
        again: bool,
        for_children: bool,
    },
    TurnWantsFloor {
        run: RunId,
    },
    TurnEnded {
        run: RunId,
        turn: Box<Turn>,
        message_count: u32,
        horizon: Horizon,
        failure: Option<Failure>,
    },
    ChildParked {
        run: RunId,
        agent: String,
    },
    /// Comes before the report of any of its members.
    BatchSpawned(Group),
    /// The output of a job that ran elsewhere.
    JobOutput {
        /// Its run or, with none, its firing.
        run: RunId,
        output: String,
        footer: String,
    },
    ChildEnded(Box<Report>),
}
