//! A job's history: one entry for each time that it fired, or did not.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Audience, Change, Ending, FiringId, Grant, IdMint, JobId, Mark, Marked, Offer, Outcome,
    PersonId, Recipient, RunId, Scope, SessionId, Span, Tally, Time, limits,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Firing {
    pub id: FiringId,
    pub job: JobId,
    pub title: String,
    pub owner: PersonId,
    pub audience: Audience,
    pub at: Time,
    pub status: FiringStatus,
    /// The occurrence, or the first of those that were skipped.
    pub due: Option<Time>,
    pub skipped: u64,
    /// The sender's id of a webhook's delivery.
    pub delivery_id: Option<String>,
    pub event: Option<String>,
    /// Who set it off by hand.
    pub by: Option<PersonId>,
    /// Why it has no run, or why it is unusual.
    pub note: Option<String>,
    pub session: Option<SessionId>,
    pub run: Option<RunId>,
    /// A copy, since retention may take the run first.
    pub ending: Option<Ending>,
    pub tally: Tally,
    pub scripted: bool,
    pub refused: Vec<Refused>,
    pub deliver: Recipient,
    /// `None` while nothing is owed.
    pub delivery: Option<Delivery>,
}

super::keywords! {
    FiringStatus {
        /// Its run has not ended. It may be parked.
        Started = "started",
        Completed = "completed",
        Partial = "partial",
        Failed = "failed",
        /// Its check found no reason to wake the model.
        Quiet = "quiet",
        Skipped = "skipped",
        /// The run before it had not ended.
        Overlapped = "overlapped",
        Filtered = "filtered",
        /// The service paused the reminder, and tells its owner.
        Paused = "paused",
    }
}

impl From<Outcome> for FiringStatus {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Completed => Self::Completed,
            Outcome::Partial => Self::Partial,
            Outcome::Failed => Self::Failed,
        }
    }
}

/// A call that the gate denied.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Refused {
    pub tool: String,
    /// The start of its arguments.
    pub arguments: String,
    pub rules: Vec<String>,
    /// The grants that would let it run; none if no grant can.
    pub offers: Vec<Offer>,
    pub grant_expires: Option<Span>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Delivery {
    pub state: DeliveryState,
    pub attempts: usize,
    /// Why the last attempt failed.
    pub error: Option<String>,
    /// When a failed one is tried again, unless it is given up.
    pub retry_at: Option<Time>,
}

impl Refused {
    /// What its offers would store for that job.
    pub fn grants(&self, firing: &Firing, by: &PersonId, ids: &IdMint, now: Time) -> Vec<Grant> {
        let grant = |offer: &Offer| {
            Some(Grant {
                id: ids.next(),
                audience: firing.audience,
                tool: self.tool.clone(),
                shape: offer.shape.clone(),
                extent: offer.extent(Scope::Directory)?,
                job: Some(firing.job.clone()),
                given_by: by.clone(),
                given_at: now,
                approval: None,
                expires_at: self.grant_expires.and_then(|span| span.after(now)),
                uses: 0,
                last_used_at: None,
            })
        };
        self.offers.iter().filter_map(grant).collect()
    }
}

super::keywords! {
    DeliveryState { Pending = "pending", Delivered = "delivered", Failed = "failed" }
}

impl Delivery {
    pub const PENDING: Self =
        Self { state: DeliveryState::Pending, attempts: 0, error: None, retry_at: None };
}

/// Something learnt of a firing. It is merged in, so that no run's commit can conflict over it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FiringUpdate {
    Refused(Refused),
    Ended { status: FiringStatus, ending: Ending, tally: Tally, scripted: bool },
    Delivery(Delivery),
}

impl Firing {
    pub fn new(
        id: FiringId,
        job: JobId,
        title: String,
        owner: PersonId,
        audience: Audience,
        at: Time,
    ) -> Self {
        Self {
            id,
            job,
            title,
            owner,
            audience,
            at,
            status: FiringStatus::Started,
            due: None,
            skipped: 0,
            delivery_id: None,
            event: None,
            by: None,
            note: None,
            session: None,
            run: None,
            ending: None,
            tally: Tally::default(),
            scripted: false,
            refused: Vec::new(),
            deliver: Recipient::Nobody,
            delivery: None,
        }
    }

    pub fn record(self) -> [Change; 2] {
        let mark = Change::Mark(Mark { since: self.at, subject: Marked::Firing(self.id) });
        [Change::Firing(Box::new(self)), mark]
    }

    pub fn take(&mut self, update: FiringUpdate) {
        match update {
            FiringUpdate::Refused(refused) => {
                if self.refused.len() < limits::REFUSALS_KEPT && !self.refused.contains(&refused) {
                    self.refused.push(refused);
                }
            }
            FiringUpdate::Ended { status, ending, tally, scripted } => {
                (self.status, self.ending) = (status, Some(ending));
                (self.tally, self.scripted) = (tally, scripted);
            }
            FiringUpdate::Delivery(delivery) => self.delivery = Some(delivery),
        }
    }

    /// Its run has not ended, or its output is still to be delivered.
    pub fn is_unfinished(&self) -> bool {
        let is_owed = |it: &Delivery| it.state == DeliveryState::Pending || it.retry_at.is_some();
        self.status == FiringStatus::Started || self.delivery.as_ref().is_some_and(is_owed)
    }

    /// What its recipient reads above the footer.
    pub fn output(&self) -> String {
        match (&self.job, self.status) {
            (JobId::Reminder(id), FiringStatus::Paused) => {
                format!(
                    "{} is paused. Once the cause is mended, ask me to resume it, or run `layby reminders resume {id}`.",
                    self.title
                )
            }
            _ => self.ending.as_ref().map_or("", |ending| ending.output.trim()).to_owned(),
        }
    }

    /// For a chat. A partial run's output is its calls and their results, which are for a model.
    pub fn post(&self) -> String {
        if self.status != FiringStatus::Partial {
            return self.output();
        }
        let jobs = if matches!(self.job, JobId::Hook(_)) { "hooks" } else { "reminders" };
        format!(
            "It stopped before it was done. `layby {jobs} firing {}` shows what it had.",
            self.id
        )
    }

    /// The runtime's words on how it went. Scripts read them, so the fields keep their order.
    pub fn footer(&self) -> String {
        let failure = self.ending.iter().filter_map(|it| it.failure.as_ref());
        let counts = self.tally.counts().map(|(name, n)| format!("{}: {n}", name.to_lowercase()));
        let notes: Vec<_> =
            failure.map(ToString::to_string).chain(counts).chain(self.note.clone()).collect();
        let fields = [
            Some(self.title.clone()),
            Some(format!("status: {}", self.status)),
            (!notes.is_empty()).then(|| format!("notes: {}", notes.join("; "))),
            Some(format!("firing: {}", self.id)),
        ];
        let field = |it: String| super::text::excerpt(&it, limits::NOTE).replace('·', "-");
        fields.into_iter().flatten().map(field).collect::<Vec<_>>().join(" · ")
    }
}

/// What a webhook brought. It is stored apart from its firing, for replays.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Payload {
    pub json: String,
}
