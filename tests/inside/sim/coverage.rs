//! Counts of what the simulation reached. A check that is never reached proves nothing.

use std::collections::BTreeMap;

use super::jobs::Seen;
use crate::domain::{ApprovalState, CallStatus, Reason, RunState, keywords};

keywords! {
    Rare {
        CrashBeforeCommit = "crash before a commit",
        CrashAfterCommit = "crash between a commit and its effects",
        CrashBeforeTool = "crash between a stored start and the tool",
        CrashInTool = "crash between a tool and its result",
        CrashInModel = "crash in a model call",
        CrashAfterPost = "crash between a post and its record",
        CommitLost = "failed commit, not stored",
        CommitStored = "failed commit, stored all the same",
        StaleCommit = "commit of a node that has lost its lease",
        StragglingTool = "tool that starts after its node has lost its lease",
        StragglerOvertaken = "tool that starts after another node has ended its run",
        CleanStop = "clean stop that interrupts work",
        WakeLost = "lost wake-up",
        WakeDoubled = "doubled wake-up",
        MessageRepeated = "message sent again",
        QueueFull = "message refused by a full queue",
        StrangersAnswer = "stranger's answer",
        LateAnswer = "answer to a settled request",
        UnknownRequest = "click on a forgotten request",
        AnswerLostRace = "answer that lost a race",
        CancelLostRace = "withdrawal that lost to an answer",
        CancelledInTool = "cancel or timeout during a tool",
        AbandonedWorkEnded = "abandoned work that ended all the same",
        CancelCascaded = "cancel passed on to a child",
        DeniedAfterApproval = "approved call denied by a newer policy",
        DeniedUnattended = "call denied as unattended",
        Escalated = "unattended run asks",
        AdminNotNamed = "yes of an admin who is not named",
        AuditorsAnswer = "auditor's answer",
        SecondYes = "second yes of one person",
        QuorumReached = "quorum reached by several people",
        VoteLostRace = "vote that lost a race",
        WholePark = "one answer for a whole park",
        Reminded = "reminder",
        ExpiredByAnswer = "late answer that came before the timer",
        ExpiryLostRace = "expiry that lost a race",
        ApproversChanged = "asked again: approvers changed",
        LoanChanged = "asked again: loan changed",
        FileChanged = "asked again: file changed",
        AwaitedFloorToPark = "turn must ask again before it has the floor back",
        Lent = "call that is lent a secret",
        GrantRefused = "grant that is not the person's to give",
        SessionGrantUsed = "session grant used",
        AlwaysGrantUsed = "always grant used",
        GrantExpired = "call asks: its grant has expired",
        GrantOverridden = "call asks: approvers are named despite a grant",
        GrantDoubted = "call asks: it repeats an uncertain one despite a grant",
        GrantRevoked = "grant revoked",
        StartLostToRevocation = "start that lost to a revocation",
        StartLostToPause = "start that lost to a pause",
        CrashInPause = "crash during a pause",
        StaleOrders = "step on an outdated copy of the orders",
        StaffChanged = "roles changed at a start",
        ReadOnlyRepeated = "read-only call run again",
        ParkedAgain = "second park of one run",
        ReadMeanwhile = "resumed turn read what was said meanwhile",
        SpawnRefused = "spawn refused",
        SlotAwaited = "child waited for a slot",
        ModelStalled = "model stalled",
        ChatDown = "post while chat is down",
        PostFound = "post found after a lost reply",
        PostDoubled = "post doubled where it cannot be looked for",
        Restored = "restore from a backup",
        RestoredUncertain = "call made uncertain by a restore",
        RestoredRerun = "warned request approved and run again",
        ChildForgotten = "child forgotten",
        SessionForgotten = "session forgotten",
        ForgetRefused = "forgetting refused",
        SideBySide = "reads side by side",
        MostSideBySide = "as many reads at once as may be",
        CommandSideBySide = "read-only command beside another read",
        CrashInReads = "crash with several reads in hand",
        StopInReads = "clean stop with several reads in hand",
        CancelledInReads = "cancel or timeout with several reads in hand",
        Compacted = "conversation compacted",
        ChildCompacted = "child compacted",
        SummaryFailed = "summary failed",
        Squeezed = "compacted after an overflow",
        OverflowedAgain = "overflow after the forced compaction",
        ResumedPastCompaction = "turn resumed after another had compacted",
        OverBudgetForModel = "model call held back by a budget",
        OverBudgetForSpawn = "spawn held back by a budget",
        TreeBudget = "budget used up: run tree",
        SessionBudget = "budget used up: session",
        DayBudget = "budget used up: day",
        LeaveGiven = "leave to pass a budget given",
        LeaveRefused = "leave to pass a budget refused",
        UnattendedOverBudget = "unattended run over budget",
        NoticeOverBudget = "notice of a refused child over budget",
        TimedOutByAlarm = "time ran out with work in hand",
        WaitedPastTimeout = "run went on after waiting longer than its timeout",
        RepeatRefused = "repeated round refused",
        CycleRefused = "cycle of several rounds refused",
        RepeatsStopped = "run stopped for its repeats",
        Nudged = "nudge after failed calls",
        FailuresStopped = "run stopped for its failures",
        GuardReset = "loop guard reset by a person",
        CallsCutOff = "reply cut off with calls",
        CallsCutOffAgain = "second cut-off reply in a row",
        OutputStored = "long result stored apart",
        OutputRead = "page of a long result read",
        ForeignOutput = "long result of another session refused",
        HandedOver = "work handed over",
        CrashInHandover = "crash before a hand-over",
        StopInHandover = "clean stop before a hand-over",
        CancelInHandover = "cancel before a hand-over",
        DamageInHandover = "damage before a hand-over",
        RestoredHandover = "restore to before a hand-over",
        Grandchild = "child at depth 2",
        GreatGrandchild = "child at depth 3",
        KeptALeaf = "orchestrator kept a leaf",
        Held = "child held in its batch",
        Released = "held child given its place",
        HeldChildEnded = "child that ended while held",
        BatchJoined = "batch joined",
        JoinedOutOfOrder = "batch that ended out of its order",
        TurnWaited = "turn waits for children",
        ChildWaited = "child waits for children",
        WaitedAfterReply = "orchestrator waits after its reply",
        ParkedInJoin = "park beside a call that waits",
        ReportAsResult = "report as a call's result",
        ReportAsMessage = "report read by an orchestrator",
        OwnerStopped = "child stopped with its owner",
        EndedAfterChildren = "stopped run that ended after its children",
        CascadedDeep = "cancel passed on by a child",
        QuietReport = "report of a quiet cancel",
        CrashInJoin = "crash with children to hear from",
        StopInJoin = "clean stop with children to hear from",
        RestoredJoin = "restore with children to hear from",
        DamagedOwner = "damage with children to hear from",
        ReportDamaged = "damaged report",
        PlacesFull = "as many children under way as may be",
        TreeFilled = "as many children in a tree as may be",
        TreeFull = "spawn refused by a full tree",
        SpawnLostRace = "spawn that lost a race for its tree",
        Forked = "fork",
        Resumed = "child resumed",
        ResumedCompacted = "compacted child resumed",
        InheritanceCompacted = "fork or resumed child compacted",
        Steered = "steering read",
        SteeredBySibling = "steering from a sibling",
        SteeringLostRace = "steering that lost to the child's end",
        EndLostRace = "completion that lost to a letter",
        WentOnForUnread = "final reply with something unread",
        QuestionAnswered = "question answered",
        ChildAsked = "child's question",
        QuestionUnattended = "question with nobody there",
        AnswerWithoutText = "answer to a question with no text",
        CapBudget = "budget used up: a spawn's",
        Archived = "child archived by its timer",
        ArchivedAtOnce = "child archived at delivery",
        NoticeSkipped = "notice that posts nothing",
        SkipOverruled = "skipped notice of a failure",
        SteeredTooLate = "steering refused: the child is ending",
        ExcusedSinceAsking = "leave for what was used after the request",
        Stopped = "/stop that cancels runs",
        Killed = "/subagents kill that cancels a child",
        KilledDeep = "/subagents kill that cancels a grandchild",
        LeftAlone = "command that leaves another's run alone",
        SteeredByPerson = "/subagents send that steers",
        ResumedByPerson = "/subagents send that resumes",
        Reviewed = "/review that spawns",
        CallNotMade = "command whose call did nothing",
        CommandParked = "command that parked",
        CompactedByPerson = "/compact that summarises",
        NothingToCompact = "/compact with nothing to do",
        CompactFailed = "/compact whose summary failed",
        AnsweredByCommand = "/answer that is taken",
        CommandLostRace = "/answer that lost a race",
        Closed = "/new that closes a session",
        ClosedOverWork = "/new that cancels runs",
        KeptOpen = "/new that keeps the session open",
        SaidWhenClosed = "message to a closed session",
        Completed = "outcome: completed",
    }
}

/// A group and a name.
pub type Key = (&'static str, &'static str);

#[derive(Default, Clone, PartialEq, Debug)]
pub struct Coverage(BTreeMap<Key, u64>);

pub trait Counted: Copy {
    fn key(self) -> Key;
}

macro_rules! counted {
    ($($kind:ident = $group:literal),+) => {
        $(impl Counted for $kind {
            fn key(self) -> Key {
                ($group, self.as_str())
            }
        })+
    };
}

counted!(
    RunState = "state: ",
    Reason = "reason: ",
    CallStatus = "call: ",
    ApprovalState = "request: ",
    Rare = "",
    Seen = "jobs: "
);

pub fn keys(all: &[impl Counted]) -> Vec<Key> {
    all.iter().map(|it| it.key()).collect()
}

impl Coverage {
    pub fn count(&mut self, reached: impl Counted) {
        *self.0.entry(reached.key()).or_default() += 1;
    }

    pub fn has(&self, wanted: impl Counted) -> bool {
        self.0.contains_key(&wanted.key())
    }

    pub fn add(&mut self, other: Self) {
        other.0.into_iter().for_each(|(key, count)| *self.0.entry(key).or_default() += count);
    }

    pub fn never_reached(&self, expected: &[Key]) -> Vec<String> {
        let missed = expected.iter().filter(|key| !self.0.contains_key(key));
        missed.map(|(group, name)| format!("{group}{name}")).collect()
    }

    pub fn report(&self, expected: &[Key]) -> String {
        let line =
            |key: &Key| format!("{:>12}  {}{}\n", self.0.get(key).unwrap_or(&0), key.0, key.1);
        expected.iter().map(line).collect()
    }
}
