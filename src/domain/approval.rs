use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    Account, ApprovalId, AskUser, Authority, CallId, CallStatus, Digest, Mark, Marked, PersonId,
    ReminderId, RunId, Scope, Terms, Time, ToolCall, Worktree,
};

super::keywords! {
    RequestKind {
        /// Consent to one call.
        Approval = "approval",
        /// Leave to go on past a budget. Its call is none of a model's, and only names the budget.
        Budget = "budget",
        /// Its call is to `ask_user`, and the answer is the note of a yes.
        Question = "question",
    }
}

impl RequestKind {
    /// What the asker wants, to follow its name. `tool` is as it should be shown.
    pub fn wish(self, tool: &str) -> String {
        match self {
            Self::Approval => format!("asks to call {tool}"),
            Self::Question => "has a question".to_owned(),
            Self::Budget => "asks to go on past a budget".to_owned(),
        }
    }
}

/// A stored request, on which a run is parked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub id: ApprovalId,
    pub kind: RequestKind,
    pub run: RunId,
    pub agent: Option<String>,
    pub depth: u8,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worktree: Option<Worktree>,
    pub spawn_call: Option<CallId>,
    pub authority: Authority,
    pub call: ToolCall,
    pub digest: Digest,
    /// As they were when it was asked.
    pub terms: Terms,
    /// What the call would do to a file.
    pub diff: Option<String>,
    /// Changes whenever that diff may no longer be true.
    pub basis: Option<Digest>,
    /// That of the budget which it asks to pass.
    pub account: Option<Account>,
    /// How many requests its park has.
    pub park_size: usize,
    pub created_at: Time,
    /// The yeses that did not settle it.
    pub votes: Vec<Answer>,
    pub settlement: Option<Settlement>,
    /// How the approved call went.
    pub call_status: Option<CallStatus>,
    /// It was open in a backup that has been restored, and may have been approved and run since.
    pub may_have_run: bool,
    /// Reminders that wait for it to be settled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<ReminderId>,
}

impl Approval {
    pub fn hold(&mut self, reminder: ReminderId) {
        if !self.holds.contains(&reminder) {
            self.holds.push(reminder);
        }
    }

    /// Settles it, and returns the marks that wake the reminders which it held.
    pub fn settle(&mut self, settlement: Settlement) -> Vec<Mark> {
        let since = self.settlement.insert(settlement).at();
        self.holds.drain(..).map(|id| Mark { since, subject: Marked::Reminder(id) }).collect()
    }

    pub fn state(&self) -> ApprovalState {
        self.settlement.as_ref().map_or(ApprovalState::Open, Settlement::state)
    }

    pub fn question(&self) -> Option<AskUser> {
        (self.kind == RequestKind::Question).then(|| self.call.parse().ok()).flatten()
    }

    pub fn expires_at(&self) -> Option<Time> {
        self.terms.expires?.after(self.created_at)
    }

    /// The next reminder after `now`, or the expiry if that comes first.
    pub fn next_deadline(&self, now: Time) -> Option<Time> {
        let reminder = self.terms.remind.and_then(|interval| interval.after(now));
        reminder.into_iter().chain(self.expires_at()).min()
    }

    /// Everyone who has said yes.
    pub fn approvers(&self) -> impl Iterator<Item = &PersonId> {
        let last = self.settlement.as_ref().and_then(Settlement::answer);
        let answers = self.votes.iter().chain(last).filter(|it| it.choice != Choice::Deny);
        answers.map(|answer| &answer.by)
    }

    /// False when the stored call is no longer the one that was asked about.
    pub fn is_intact(&self) -> bool {
        self.call.digest() == self.digest
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Settlement {
    Answered(Answer),
    Withdrawn { at: Time, why: String },
    Expired { at: Time },
}

impl Settlement {
    pub fn state(&self) -> ApprovalState {
        match self {
            Self::Answered(Answer { choice: Choice::Deny, .. }) => ApprovalState::Denied,
            Self::Answered(_) => ApprovalState::Approved,
            Self::Withdrawn { .. } => ApprovalState::Withdrawn,
            Self::Expired { .. } => ApprovalState::Expired,
        }
    }

    pub fn answer(&self) -> Option<&Answer> {
        match self {
            Self::Answered(answer) => Some(answer),
            Self::Withdrawn { .. } | Self::Expired { .. } => None,
        }
    }

    pub fn at(&self) -> Time {
        match self {
            Self::Answered(Answer { at, .. })
            | Self::Withdrawn { at, .. }
            | Self::Expired { at } => *at,
        }
    }

    /// The person's note, or why it was withdrawn.
    pub fn remark(&self) -> Option<&str> {
        match self {
            Self::Answered(answer) => answer.note.as_deref(),
            Self::Withdrawn { why, .. } => Some(why),
            Self::Expired { .. } => None,
        }
    }
}

impl fmt::Display for Settlement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Answered(answer) => write!(f, "{} by {}", self.state(), answer.by),
            Self::Withdrawn { why, .. } => write!(f, "withdrawn ({why})"),
            Self::Expired { .. } => f.write_str("expired"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub at: Time,
    pub by: PersonId,
    pub choice: Choice,
    /// With `always`.
    pub scope: Option<Scope>,
    pub note: Option<String>,
}

super::keywords! {
    Choice { Once = "once", Session = "session", Always = "always", Deny = "deny" }
}

impl Choice {
    pub fn stores_grants(self) -> bool {
        matches!(self, Self::Session | Self::Always)
    }
}

super::keywords! {
    ApprovalState {
        Open = "open",
        Approved = "approved",
        Denied = "denied",
        Expired = "expired",
        Withdrawn = "withdrawn",
    }
}
