//! Holds the seven promises against each commit and effect. It calls nothing of the machines or
//! the policy: it knows what people and models really did, and reads what was stored.

mod commits;
mod effects;
mod invariants;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::world::TOOLS;
use crate::domain::*;
use crate::machine::Said;

/// The policy as its author meant it.
#[derive(Default, Clone, Copy)]
pub struct Rules([[Option<Permission>; TOOLS.len()]; 3]);

impl Rules {
    pub fn get(&self, audience: Audience, tool: &str) -> Option<Permission> {
        self.0[audience as usize][TOOLS.iter().position(|known| *known == tool)?]
    }

    pub fn set(&mut self, audience: Audience, tool: &str, permission: Option<Permission>) {
        self.0[audience as usize][TOOLS.iter().position(|known| *known == tool).unwrap()] =
            permission;
    }
}

/// Who made a commit, and what had really happened.
pub enum Author {
    Run { id: RunId, cause: Cause, rules: Rules },
    Session { id: SessionId, said: Option<Said> },
    Opening,
    Answer { approval: ApprovalId, by: PersonId, choice: Choice, told_yes: Option<bool> },
    Cancel(RunId),
    Outbox(u64),
    Retention,
}

impl fmt::Display for Author {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Run { id, .. } => write!(f, "run {id}"),
            Self::Session { id, .. } => write!(f, "session {id}"),
            Self::Opening => f.write_str("a new session"),
            Self::Answer { by, approval, .. } => write!(f, "{by}'s answer to {approval}"),
            Self::Cancel(run) => write!(f, "the cancel of {run}"),
            Self::Outbox(_) => f.write_str("the outbox"),
            Self::Retention => f.write_str("retention"),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Cause {
    Mail,
    ToolEnded,
    Found,
    Calls,
    FinalReply,
    Silence,
    ModelFailed(Reason),
}

impl Cause {
    pub fn of(reply: &Result<Reply, Failure>) -> Self {
        match reply {
            Err(failure) => Self::ModelFailed(failure.reason),
            Ok(reply) if reply.truncated => Self::ModelFailed(Reason::OutputTruncated),
            Ok(reply) if !reply.calls.is_empty() => Self::Calls,
            Ok(reply) if reply.text.trim().is_empty() => Self::Silence,
            Ok(_) => Self::FinalReply,
        }
    }
}

#[derive(Clone, Default)]
pub struct Checker {
    pub runs: BTreeMap<RunId, KnownRun>,
    pub calls: BTreeMap<CallId, KnownCall>,
    pub requests: BTreeMap<ApprovalId, KnownRequest>,
    messages: BTreeSet<String>,
    /// Calls whose tool has run. A restore does not take this back.
    ran: BTreeSet<CallId>,
    pub acknowledged: Vec<Acknowledged>,
    pub forgotten: BTreeSet<RunId>,
    /// The runs that were unfinished in a backup that has been restored.
    pub replayed: BTreeSet<RunId>,
    /// Something was committed since the stored state was last checked.
    pub unchecked: bool,
}

#[derive(Clone)]
pub struct KnownRun {
    pub authority: Authority,
    pub parent: Option<RunId>,
    is_notice: bool,
    opening: String,
    pub ending: Option<Ending>,
    /// How often its owner has taken in its outcome.
    pub taken_in: u32,
    pub cancelled: bool,
    pub damaged: bool,
    parked: bool,
    parks: u32,
    tally: Tally,
    /// Since its last progress: the crashes that it lived through, and those that cut off its work.
    crashes: (u8, u8),
}

#[derive(Clone)]
pub struct KnownCall {
    pub run: RunId,
    call: ToolCall,
    consented: bool,
    /// It was asked about again after a restore, with a warning.
    warned: bool,
    /// It had no result in a backup that has been restored.
    in_doubt: bool,
    start_stored: bool,
    spawned: bool,
    pub result: Option<CallStatus>,
}

#[derive(Clone)]
pub struct KnownRequest {
    pub call: CallId,
    pub state: ApprovalState,
}

#[derive(Clone)]
pub enum Acknowledged {
    Message(RunId),
    Answer(ApprovalId, RunId, ApprovalState),
}
