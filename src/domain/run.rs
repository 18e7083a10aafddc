use serde::{Deserialize, Serialize};

use super::{
    Address, ApprovalId, Audience, Budget, CallId, Cause, Child, Digest, Ending, Epoch, Failure,
    Fit, Groups, Horizon, Loan, LoopGuard, ModelName, Notice, Overdraft, PersonId, Plan, Recap,
    RequestKind, RunId, Script, SessionId, Slash, Tally, Time, Usage, Worktree, WorktreeStatus,
};

/// One model-and-tools loop. Its transcript is stored apart, so this record stays small.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub revision: u64,
    pub authority: Authority,
    pub kind: RunKind,
    /// The runs whose work it is part of, and whose usage includes its own. The first is the
    /// turn of a person's message, which has none itself.
    pub lineage: Vec<RunId>,
    pub created_at: Time,
    pub setup: Digest,
    pub plan: Plan,
    pub phase: Phase,
    pub message_count: u32,
    pub horizon: Horizon,
    pub course: Course,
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
    /// The children that report to it and not to its session.
    pub groups: Groups,
    /// Those of them that have reported since the model's last reply.
    pub just_reported: Vec<RunId>,
    /// What they have used.
    pub usage_below: Usage,
    /// Of the children that have reported to it, and of theirs.
    pub tally_below: Tally,
    /// Budgets that spawns have set for it and for its ancestors.
    pub caps: Vec<(RunId, Budget)>,
    /// Steering and notices, which wait for its next model call.
    pub unread: Vec<String>,
    pub changed_files: Vec<String>,
}

/// The counts by which a run is stopped.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Course {
    /// Replies from the model.
    pub rounds: u32,
    /// Time with a model or a tool in hand.
    pub worked_millis: u64,
    pub guard: LoopGuard,
    pub fit: Fit,
    /// The last reply's calls were cut off at the output limit.
    pub was_cut_off: bool,
    /// This work has been refused leave to pass a budget, so nobody is asked again.
    pub leave_refused: bool,
    /// It was cancelled with all of its session.
    pub is_quiet: bool,
    /// The deferred tools that it has loaded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub loaded: Vec<String>,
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
    /// Set if a job began the work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Box<Cause>>,
}

super::keywords! {
    /// How the message that began the work came in.
    Origin { Chat = "chat", Api = "api", Reminder = "reminder", Webhook = "webhook" }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunKind {
    Turn(Turn),
    Child(Child),
}

#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Turn {
    /// Set if no person opened it.
    pub notice: Option<Notice>,
    /// Set if its message is a command. It then joins no history.
    pub command: Option<Box<Slash>>,
    /// Set if a job opened it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duty: Option<Duty>,
    /// The definition that its session follows, if any.
    pub agent: Option<String>,
    pub floor: Option<Floor>,
    /// The session as the turn first found it.
    pub began: Floor,
    /// The session as the turn last read it.
    pub read: Floor,
    /// It has parked or waited, so its opening message is in the history already.
    pub stepped_aside: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Duty {
    pub check: Check,
    /// Its output has a recipient.
    pub delivers: bool,
}

super::keywords! {
    /// What the command that decides on waking the model has said. With no command it is passed.
    Check { Pending = "pending", Passed = "passed", Quiet = "quiet" }
}

impl Turn {
    /// Of the commands, only the one that summarises the history must hold it still.
    pub fn needs_floor(&self) -> bool {
        self.command.as_deref().is_none_or(|command| *command == Slash::Compact)
    }
}

/// A session at the moment when it lets a turn talk to the model.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
pub struct Floor {
    pub history_len: u32,
    pub recap: Option<Recap>,
    /// How many messages it has had from people.
    pub heard: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// The model is next.
    Thinking,
    Calling(Batch),
    Parked(Batch),
    /// For children. With no stages, the model has had its say and the next notice calls it again.
    Waiting(Batch),
    /// It ends as soon as no tool of its own is running.
    Stopping(Batch, Failure),
    /// It has its outcome, and ends once the children that report to it have.
    Closing(Ending),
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
    /// How many bytes of each result its model can be shown, if that is less than usual.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub room: Option<usize>,
    /// Where its prompts are shown besides the session's own thread.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub posted_elsewhere: Vec<(ApprovalId, Address)>,
    /// Nothing more is done without it. A batch that needs it for a model call has no stages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leave: Option<Box<Leave>>,
    /// No other call goes ahead while it is under way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub script: Option<Box<Script>>,
}

/// Leave to go on past a budget.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Leave {
    pub overdraft: Overdraft,
    pub request: Option<ApprovalId>,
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
    /// A question, which is put together with the batch's requests for approval.
    Question,
    Asked(ApprovalId),
    Started(Option<Consent>),
    /// It is the batch's script, and has begun.
    Scripting(Option<Consent>),
    /// Its children's reports will be its result, after these warnings.
    Joined(Option<Consent>, Vec<String>),
    Done,
}

/// People's yes to the call with this digest, and what they were shown.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Consent {
    pub approval: ApprovalId,
    pub kind: RequestKind,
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
        Tool = "tool_changed",
    }
}

impl Lapse {
    pub fn explain(self) -> &'static str {
        match self {
            Self::Approvers => "Asked again: those who approved it are no longer enough.",
            Self::Loan => "Asked again: it would now be lent more than was shown.",
            Self::Tool => "Asked again: its server has changed what it says of this tool.",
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
            Phase::Thinking => match &self.kind {
                RunKind::Turn(turn) if turn.floor.is_some() => RunState::Running,
                RunKind::Child(_) if self.live_in.is_some() => RunState::Running,
                _ => RunState::Queued,
            },
            Phase::Calling(_) | Phase::Stopping(..) | Phase::Closing(_) => RunState::Running,
            Phase::Parked(_) | Phase::Damaged => RunState::Parked,
            Phase::Waiting(_) => RunState::Waiting,
            Phase::Ended(_) => RunState::Ended,
        }
    }

    pub fn session(&self) -> SessionId {
        self.authority.session
    }

    /// The turn of the message that set its work off.
    pub fn root(&self) -> RunId {
        self.lineage.first().copied().unwrap_or(self.id)
    }

    /// Does nothing for a child.
    pub fn take_floor(&mut self, floor: Floor) {
        if let RunKind::Turn(turn) = &mut self.kind {
            turn.floor = Some(floor);
            if !turn.stepped_aside {
                (turn.began, turn.read, self.horizon.recap) = (floor, floor, floor.recap);
            }
        }
    }

    pub fn turn(&self) -> Option<&Turn> {
        match &self.kind {
            RunKind::Turn(turn) => Some(turn),
            RunKind::Child(_) => None,
        }
    }

    pub fn child(&self) -> Option<&Child> {
        match &self.kind {
            RunKind::Turn(_) => None,
            RunKind::Child(child) => Some(child),
        }
    }

    pub fn child_mut(&mut self) -> Option<&mut Child> {
        match &mut self.kind {
            RunKind::Turn(_) => None,
            RunKind::Child(child) => Some(child),
        }
    }

    pub fn agent(&self) -> Option<&str> {
        self.child().map(|child| child.agent.as_str())
    }

    pub fn parent(&self) -> Option<RunId> {
        self.child().map(|child| child.parent)
    }

    pub fn spawn_call(&self) -> Option<CallId> {
        self.child().map(|child| child.call)
    }

    /// The one that its tools work in, which may be its parent's.
    pub fn worktree(&self) -> Option<&Worktree> {
        self.child()?.workplace.worktree()
    }

    pub fn worktree_status(&self) -> Option<WorktreeStatus> {
        self.child()?.workplace.status()
    }

    pub fn depth(&self) -> u8 {
        self.child().map_or(0, |child| child.depth)
    }

    /// The same for a child and all that resume it.
    pub fn first(&self) -> RunId {
        self.child().and_then(|child| child.first).unwrap_or(self.id)
    }

    /// The [`Self::first`] of its parent, if that is no turn.
    fn orchestrator(&self) -> Option<RunId> {
        self.child().filter(|it| it.depth > 1).map(|it| it.parents_first.unwrap_or(it.parent))
    }

    /// Whether the other is a child of this orchestrator or, for a turn, of its session.
    pub fn is_above(&self, other: &Run) -> bool {
        other.session() == self.session()
            && other.depth() == self.depth() + 1
            && (self.turn().is_some() || other.orchestrator() == Some(self.first()))
    }

    /// Whether both are children of one orchestrator, or of one session.
    pub fn is_beside(&self, other: &Run) -> bool {
        let place = |run: &Run| (run.session(), run.depth(), run.orchestrator());
        self.id != other.id && self.depth() > 0 && place(self) == place(other)
    }

    pub fn notice(&self) -> Option<&Notice> {
        self.turn()?.notice.as_ref()
    }

    pub fn duty(&self) -> Option<Duty> {
        self.turn()?.duty
    }

    pub fn command(&self) -> Option<&Slash> {
        self.turn()?.command.as_deref()
    }

    pub fn batch(&self) -> Option<&Batch> {
        match &self.phase {
            Phase::Calling(batch)
            | Phase::Parked(batch)
            | Phase::Waiting(batch)
            | Phase::Stopping(batch, _) => Some(batch),
            Phase::Thinking | Phase::Closing(_) | Phase::Damaged | Phase::Ended(_) => None,
        }
    }

    pub fn batch_mut(&mut self) -> Option<&mut Batch> {
        match &mut self.phase {
            Phase::Calling(batch)
            | Phase::Parked(batch)
            | Phase::Waiting(batch)
            | Phase::Stopping(batch, _) => Some(batch),
            Phase::Thinking | Phase::Closing(_) | Phase::Damaged | Phase::Ended(_) => None,
        }
    }

    /// It may begin, and has taken no step.
    pub fn is_fresh(&self) -> bool {
        self.revision == 1
            && match self.state() {
                RunState::Running => true,
                RunState::Queued => self.child().is_some_and(|it| !it.is_held),
                _ => false,
            }
    }

    /// False from the moment when it is bound to end, and will call no model again.
    pub fn goes_on(&self) -> bool {
        !matches!(
            self.phase,
            Phase::Stopping(..) | Phase::Closing(_) | Phase::Damaged | Phase::Ended(_)
        )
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
