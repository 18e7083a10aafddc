//! Holds the seven promises against each commit and effect. It calls nothing of the machines or
//! the policy: it knows what people and models really did, and reads what was stored.

mod births;
mod budgets;
mod circles;
mod commands;
mod commits;
mod effects;
mod endings;
mod entitlement;
mod invariants;
mod letters;
mod outputs;
mod reports;
mod requests;
mod starts;
mod steps;
mod story;
mod trees;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use self::budgets::{KnownLeave, Purse, Reading};
use self::circles::Circles;
use self::commands::Typed;
use self::letters::Tray;
use self::steps::Hands;
pub use self::steps::Stepped;
use self::story::{Chronicle, Story};
use self::trees::Kin;
use super::ceilings::{Ceilings, Pace};
use super::disk::Disk;
use super::policies::Rules;
use super::staff::Staff;
use crate::domain::*;
use crate::machine::{Input, NewAnswer, Said};

/// How things really were when something was decided.
#[derive(Clone)]
pub struct Moment {
    pub now: Time,
    pub rules: Rules,
    pub staff: Staff,
    pub disk: Disk,
    pub ceilings: Ceilings,
    /// The service's copy of the orders had followed this many commits.
    pub commits_known: u64,
}

/// A person's answer.
pub struct Given {
    pub approval: ApprovalId,
    pub by: PersonId,
    pub verdict: NewAnswer,
    pub whole_park: bool,
    /// `None` for a click, which gets no reply.
    pub told_yes: Option<bool>,
    pub at: Moment,
}

/// Who made a commit, and what had really happened.
pub enum Author {
    Run {
        id: RunId,
        cause: Cause,
        spent: Vec<Spend>,
        letters: Vec<Letter<RunMail>>,
        at: Box<Moment>,
    },
    Session {
        id: SessionId,
        said: Option<Said>,
        read: Vec<SessionMail>,
        now: Time,
    },
    Command(Box<Typed>),
    Opening,
    Answer(Box<Given>),
    Timer {
        mark: Mark,
        now: Time,
    },
    Switch {
        pauses: bool,
    },
    Granting,
    Revocation(GrantId),
    Cancel(RunId),
    Outbox(u64),
    Retention,
}

impl fmt::Display for Author {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Run { id, .. } => write!(f, "run {id}"),
            Self::Session { id, .. } => write!(f, "session {id}"),
            Self::Command(typed) => write!(f, "{}'s {:?}", typed.said.by, typed.said.text),
            Self::Opening => f.write_str("a new session"),
            Self::Answer(given) => write!(f, "{}'s answer to {}", given.by, given.approval),
            Self::Timer { .. } => f.write_str("the timer"),
            Self::Switch { pauses } => f.write_str(if *pauses { "a pause" } else { "a resume" }),
            Self::Granting => f.write_str("an admin's grant"),
            Self::Revocation(grant) => write!(f, "the revocation of {grant}"),
            Self::Cancel(run) => write!(f, "the cancel of {run}"),
            Self::Outbox(_) => f.write_str("the outbox"),
            Self::Retention => f.write_str("retention"),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Cause {
    Mail,
    Tick,
    Suspended,
    /// Of a slot, or of a commit.
    WaitEnded,
    ToolEnded(CallId),
    Found,
    OverBudget,
    Summary,
    SummaryFailed,
    Calls,
    CutOffCalls,
    CutOffText,
    FinalReply,
    Silence,
    ModelFailed(Reason),
}

impl Cause {
    /// With what the model has used for it.
    pub fn of(input: &Input) -> (Self, Vec<Spend>) {
        let cause = match input {
            Input::Mail(_) => Self::Mail,
            Input::Tick => Self::Tick,
            Input::Suspended => Self::Suspended,
            Input::Admitted | Input::Proceeded | Input::Tended(_) | Input::Wished(_) => {
                Self::WaitEnded
            }
            Input::ToolEnded(call, _) => Self::ToolEnded(*call),
            Input::Found(_) => Self::Found,
            Input::OverBudget(_) => Self::OverBudget,
            Input::Compacted(it) if it.summary.is_ok() => return (Self::Summary, it.spent.clone()),
            Input::Compacted(it) => return (Self::SummaryFailed, it.spent.clone()),
            Input::Replied(it) => return (Self::of_reply(&it.reply), it.spent.clone()),
        };
        (cause, Vec::new())
    }

    fn of_reply(reply: &Result<Reply, Failure>) -> Self {
        match reply {
            Err(failure) => Self::ModelFailed(failure.reason),
            Ok(reply) if reply.truncated && reply.calls.is_empty() => Self::CutOffText,
            Ok(reply) if reply.truncated => Self::CutOffCalls,
            Ok(reply) if !reply.calls.is_empty() => Self::Calls,
            Ok(reply) if reply.text.trim().is_empty() => Self::Silence,
            Ok(_) => Self::FinalReply,
        }
    }

    fn is_reply(self) -> bool {
        matches!(
            self,
            Self::Calls | Self::CutOffCalls | Self::CutOffText | Self::FinalReply | Self::Silence
        )
    }
}

#[derive(Clone, Default)]
pub struct Checker {
    pub settings: Delegation,
    pub runs: BTreeMap<RunId, KnownRun>,
    pub calls: BTreeMap<CallId, KnownCall>,
    pub requests: BTreeMap<ApprovalId, KnownRequest>,
    /// Those that stand, with the uses that they have really had.
    grants: BTreeMap<GrantId, Grant>,
    /// What has ended `uncertain` in a session, with the number of the commit that said so.
    doubts: BTreeMap<(SessionId, String, Shape), u64>,
    chronicles: BTreeMap<SessionId, Chronicle>,
    meters: BTreeMap<Account, Reading>,
    /// All the tokens that models have used.
    tokens: u64,
    pub paused: bool,
    /// How many there have been.
    pub commits: u64,
    /// The keys of those that have begun a turn.
    messages: BTreeSet<Digest>,
    /// Calls whose tool has run. A restore does not take this back.
    ran: BTreeSet<CallId>,
    pub acknowledged: Vec<Acknowledged>,
    pub forgotten: BTreeSet<RunId>,
    /// The runs that were unfinished in a backup that has been restored.
    pub replayed: BTreeSet<RunId>,
    /// Something was committed since the stored state was last checked.
    pub unchecked: bool,
}

impl Checker {
    pub fn under(settings: Delegation) -> Self {
        Self { settings, ..Self::default() }
    }
}

#[derive(Clone)]
pub struct KnownRun {
    pub authority: Authority,
    /// Set for a child.
    kin: Option<Kin>,
    /// The children whose reports opened it.
    tells_of: Vec<RunId>,
    opening: String,
    /// Set if its message is one.
    command: Option<Slash>,
    /// Its stored record has it as bound to end.
    is_ending: bool,
    tray: Tray,
    /// How many commits there had been when it last looked at its family.
    looked: u64,
    /// It has its outcome, and may still have children to wait for.
    closing: Option<Ending>,
    pub ending: Option<Ending>,
    /// How often its owner has taken in its outcome.
    pub taken_in: u32,
    pub cancelled: bool,
    pub damaged: bool,
    parked: bool,
    /// The places in its batch that its stored record has as started.
    shown_starts: Vec<usize>,
    /// It has stopped early, and has yet to hand over what it has.
    hands_over: bool,
    /// The reasons for which it may end.
    grounds: Vec<Reason>,
    /// It may begin no model call and no tool.
    must_stop: bool,
    /// Its agent's own limits.
    pace: Pace,
    replies: u32,
    was_cut_off: bool,
    hands: Hands,
    purse: Purse,
    circles: Circles,
    story: Story,
    parks: u32,
    tally: Tally,
    /// Since its last progress: the crashes that it lived through, and those that cut off its work.
    crashes: (u8, u8),
}

#[derive(Clone)]
pub struct KnownCall {
    pub run: RunId,
    call: ToolCall,
    /// In its batch.
    place: usize,
    /// Its reply was cut off, or repeats earlier ones.
    barred: bool,
    /// By its tool, the last time that it ran.
    given: Option<ToolResult>,
    /// The latest one.
    request: Option<ApprovalId>,
    /// The secrets that it may be lent.
    may_borrow: Vec<&'static str>,
    /// It was asked about again after a restore, with a warning.
    warned: bool,
    /// It had no result in a backup that has been restored.
    in_doubt: bool,
    start_stored: bool,
    /// In the order of their tasks.
    children: Vec<RunId>,
    /// How many of them may be under way at once.
    places: usize,
    steered: bool,
    /// Its question has passed the gate.
    is_put: bool,
    pub result: Option<CallStatus>,
}

#[derive(Clone)]
pub struct KnownRequest {
    run: RunId,
    call: ToolCall,
    /// Set if it is about a budget, and not about a call of the model's.
    leave: Option<KnownLeave>,
    is_question: bool,
    pub state: ApprovalState,
    asked: Moment,
    /// As its prompt showed them.
    terms: Terms,
    places: Vec<Address>,
    expires_at: Option<Time>,
    remind_at: Option<Time>,
    warns_of_doubt: bool,
    yeses: Vec<PersonId>,
    /// Those of the answer that settled it.
    words: Option<String>,
    /// What came of the approval.
    went: Option<CallStatus>,
}

#[derive(Clone)]
pub enum Acknowledged {
    Message(RunId),
    Answer(ApprovalId, RunId, ApprovalState),
}
