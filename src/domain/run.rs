use serde::{Deserialize, Serialize};

use super::{
    Address, ApprovalId, Audience, Digest, Ending, Epoch, Failure, Loan, ModelName, PersonId, Plan,
    RunId, SessionId, Tally, Time, Usage,
};

/// One model-and-tools loop. Its transcript is stored apart, so this record stays small.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub revision: u64,
    pub authority: Authority,
    pub kind: RunKind,
    pub created_at: Time,
    pub setup: Digest,
    #[serde(default)]
    pub plan: Plan,
    pub phase: Phase,
    pub message_count: u32,
    /// The epoch in which it is at work. Finding an older one here reveals a crash.
    pub live_in: Option<Epoch>,
    /// Crashes since it last finished a call or parked.
    pub crashes: u8,
    /// It began under the built-in tour, which must never play the rest of any other run.
    pub in_tour: bool,
    pub model: Option<ModelName>,
    pub usage: Usage,
    pub tally: Tally,
    pub children: Vec<RunId>,
    pub changed_files: Vec<String>,
}

/// Where a run acts and for whom. Children and notice turns inherit it unchanged.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Authority {
    pub session: SessionId,
    pub audience: Audience,
    pub requester: PersonId,
    /// Nobody is there to answer, so a gated call is denied.
    pub unattended: bool,
    pub origin: Origin,
    pub address: Option<Address>,
}

super::keywords! {
    /// How the message that began the work came in.
    Origin { Chat = "chat", Api = "api", Reminder = "reminder", Webhook = "webhook" }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunKind {
    Turn(Turn),
    Child { parent: RunId, agent: String },
}

#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Turn {
    /// The child whose notice opened it, if no person did.
    pub notice_of: Option<RunId>,
    /// The length of the history when it was given the floor, while it has the floor.
    pub floor: Option<u32>,
    /// How much of the history precedes its opening message.
    pub began_at: u32,
    /// How much of the history it has read.
    pub read_to: u32,
    /// It has parked, so its opening message is in the history already.
    pub stepped_aside: bool,
}

impl Turn {
    pub fn take_floor(&mut self, history_len: u32) {
        self.floor = Some(history_len);
        if !self.stepped_aside {
            (self.began_at, self.read_to) = (history_len, history_len);
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// The model is next.
    Thinking,
    Calling(Batch),
    Parked(Batch),
    /// It ends as soon as no tool of its own is running.
    Stopping(Batch, Failure),
    /// Its stored state cannot be read. Only a store returns this.
    Damaged,
    Ended(Ending),
}

/// The calls of one reply.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Batch {
    /// The reply's position in the transcript.
    pub reply: u32,
    /// One for each call, in order.
    pub stages: Vec<Stage>,
    /// Where its prompts are shown besides the session's own thread.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub posted_elsewhere: Vec<(ApprovalId, Address)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// The gate is next.
    Ready(Option<Consent>),
    /// It needs approval, which is asked for once the rest of the batch is done.
    Held,
    /// Its approval no longer holds, so it is asked for again before any later call runs.
    Lapsed(Lapse),
    Asked(ApprovalId),
    Started(Option<Consent>),
    Done,
}

/// People's yes to the call with this digest, and what they were shown.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Consent {
    pub approval: ApprovalId,
    pub digest: Digest,
    pub by: Vec<PersonId>,
    #[serde(default, skip_serializing_if = "Loan::is_empty")]
    pub loan: Loan,
    pub basis: Option<Digest>,
}

super::keywords! {
    /// Why a consent no longer holds.
    Lapse {
        Approvers = "approvers_changed",
        Loan = "loan_changed",
        File = "file_changed",
    }
}

impl Lapse {
    pub fn explain(self) -> &'static str {
        match self {
            Self::Approvers => "Asked again: those who approved it are no longer enough.",
            Self::Loan => "Asked again: it would now be lent more than was shown.",
            Self::File => "Asked again: the file changed after its diff was shown.",
        }
    }
}

super::keywords! {
    RunState { Queued = "queued", Running = "running", Parked = "parked", Waiting = "waiting", Ended = "ended" }
}

impl Run {
    pub fn state(&self) -> RunState {
        match &self.phase {
            Phase::Thinking if self.turn().is_some_and(|turn| turn.floor.is_none()) => {
                RunState::Queued
            }
            Phase::Thinking | Phase::Calling(_) | Phase::Stopping(..) => RunState::Running,
            Phase::Parked(_) | Phase::Damaged => RunState::Parked,
            Phase::Ended(_) => RunState::Ended,
        }
    }

    pub fn session(&self) -> SessionId {
        self.authority.session
    }

    pub fn turn(&self) -> Option<&Turn> {
        match &self.kind {
            RunKind::Turn(turn) => Some(turn),
            RunKind::Child { .. } => None,
        }
    }

    pub fn agent(&self) -> Option<&str> {
        match &self.kind {
            RunKind::Turn(_) => None,
            RunKind::Child { agent, .. } => Some(agent),
        }
    }

    pub fn parent(&self) -> Option<RunId> {
        match &self.kind {
            RunKind::Turn(_) => None,
            RunKind::Child { parent, .. } => Some(*parent),
        }
    }

    /// How many spawns lie between it and a turn.
    pub fn depth(&self) -> u8 {
        self.parent().is_some().into()
    }

    pub fn batch(&self) -> Option<&Batch> {
        match &self.phase {
            Phase::Calling(batch) | Phase::Parked(batch) | Phase::Stopping(batch, _) => Some(batch),
            Phase::Thinking | Phase::Damaged | Phase::Ended(_) => None,
        }
    }

    pub fn ending(&self) -> Option<&Ending> {
        match &self.phase {
            Phase::Ended(ending) => Some(ending),
            _ => None,
        }
    }
}

/// A run with its open requests, read together.
#[derive(Debug, Clone, PartialEq)]
pub struct RunStatus {
    pub run: Run,
    pub open: Vec<ApprovalId>,
}

impl RunStatus {
    /// A run stops being parked with its last answer, even before its actor has read that.
    pub fn state(&self) -> RunState {
        match self.run.state() {
            RunState::Parked if self.open.is_empty() => RunState::Queued,
            state => state,
        }
    }
}
