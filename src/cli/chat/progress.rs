//! What a session's events add up to, and the lines that tell of them.

use std::collections::{BTreeMap, BTreeSet};

use crate::cli::tint::Tint;
use crate::cli::{approvals, short_id};
use crate::domain::{
    ApprovalId, CallId, CallStatus, Event, EventKind, Outcome, RequestKind, RunId, SessionId, Time,
};

#[derive(Default)]
pub struct Progress {
    live: BTreeMap<RunId, Live>,
    /// Children that have ended and whose owner has not heard of it yet, with their spawn calls.
    unreported: BTreeMap<RunId, Option<CallId>>,
    /// Open requests to which this person has said all that they can.
    left_to_others: BTreeSet<ApprovalId>,
    /// Of the open requests that have been shown.
    kinds: BTreeMap<ApprovalId, RequestKind>,
    /// The worst among the turns.
    pub outcome: Option<Outcome>,
    /// The session is closed, and this one follows it.
    pub successor: Option<SessionId>,
}

#[derive(Default)]
pub struct Live {
    /// A child's agent, and its label.
    pub title: Option<String>,
    pub parent: Option<RunId>,
    pub since: Option<Time>,
    /// That of the call which is under way.
    pub tool: Option<String>,
    spawn_call: Option<CallId>,
    pub open: Vec<ApprovalId>,
    /// For its children.
    pub is_waiting: bool,
    /// Until another child of its batch ends.
    pub is_held: bool,
    pub is_cancelled: bool,
    is_command: bool,
}

impl Live {
    pub fn moves_by_itself(&self) -> bool {
        self.is_cancelled || (self.open.is_empty() && !self.is_waiting && !self.is_held)
    }
}

pub enum Line {
    Reply(String),
    /// To a command, and so from no model.
    Answer(String),
    Status(String),
    /// What tools do, which a script that reads the output has no use for.
    Activity(String),
    /// A status that a terminal shows in its tree.
    Roster(String),
    /// An activity that a terminal shows in its tree.
    Step(String),
    /// For a terminal only, in place of a roster.
    Tinted(Tint, String),
}

impl Progress {
    /// A turn that was accepted, and whose events are still to come.
    pub fn expect(&mut self, turn: RunId) {
        self.live.entry(turn).or_default();
    }

    pub fn live(&self) -> &BTreeMap<RunId, Live> {
        &self.live
    }

    /// Those at work, or else the latest of those that have stepped aside.
    pub fn turns_to_stop(&self) -> Vec<RunId> {
        let turns = self.live.iter().filter(|(_, run)| run.title.is_none());
        let (at_work, aside): (Vec<_>, Vec<_>) = turns.partition(|(_, run)| run.moves_by_itself());
        let latest = aside.last().copied().filter(|_| at_work.is_empty());
        let chosen = at_work.into_iter().chain(latest).filter(|(_, run)| !run.is_cancelled);
        chosen.map(|(id, _)| *id).collect()
    }

    pub fn forget_request(&mut self, approval: ApprovalId) {
        self.live.values_mut().for_each(|run| run.open.retain(|open| *open != approval));
    }

    pub fn note_kind(&mut self, approval: ApprovalId, kind: RequestKind) {
        self.kinds.insert(approval, kind);
    }

    pub fn leave_to_others(&mut self, approval: ApprovalId) {
        self.left_to_others.insert(approval);
    }

    /// The oldest request among the runs from `since` on, or among all.
    pub fn first_request(&self, since: Option<RunId>) -> Option<ApprovalId> {
        self.live
            .iter()
            .filter(|(id, run)| Some(**id) >= since && !run.is_cancelled)
            .flat_map(|(_, run)| &run.open)
            .filter(|open| !self.left_to_others.contains(open))
            .min()
            .copied()
    }

    pub fn is_finished(&self) -> bool {
        self.live.is_empty() && self.unreported.is_empty()
    }

    /// More will happen without anyone's doing.
    pub fn is_busy(&self) -> bool {
        self.has_report_due() || self.live.values().any(Live::moves_by_itself)
    }

    pub fn is_replying(&self) -> bool {
        let mut turns = self.live.values().filter(|run| run.title.is_none());
        self.has_report_due()
            || self.successor.is_some()
            || turns.any(|turn| turn.moves_by_itself() || (turn.is_waiting && self.is_busy()))
    }

    /// An owner hears of a batch only once all of it has ended.
    fn has_report_due(&self) -> bool {
        self.unreported.values().any(|call| self.live.values().all(|run| run.spawn_call != *call))
    }

    fn update(&mut self, run: RunId, change: impl FnOnce(&mut Live)) {
        if let Some(live) = self.live.get_mut(&run) {
            change(live);
        }
    }

    /// Its place in its batch goes to the first child that is held.
    fn remove(&mut self, run: RunId) -> Live {
        let ended = self.live.remove(&run).unwrap_or_default();
        let mut held = self.live.values_mut().filter(|it| it.is_held && !ended.is_held);
        if let Some(next) = held.find(|it| it.spawn_call == ended.spawn_call) {
            next.is_held = false;
        }
        ended
    }

    pub fn take(&mut self, Event { at, run, kind, spawn_call }: Event) -> Vec<Line> {
        let agent = self.live.get(&run).and_then(|run| run.title.clone());
        let actor = agent.as_ref().map(|agent| format!("{agent}: ")).unwrap_or_default();
        match kind {
            EventKind::RunCreated { agent, label, parent, resumes, held, command, .. } => {
                let label = label.map(|label| format!(" {label:?}")).unwrap_or_default();
                let title = agent.map(|agent| agent + &label);
                let is_child = |id: &RunId| self.live.get(id).is_some_and(|it| it.title.is_some());
                let remarks = [
                    parent.filter(is_child).map(|owner| format!(" under {owner}")),
                    resumes.map(|old| format!(" resumes {old}")),
                    held.then(|| " queued".to_owned()),
                ];
                let remarks: String = remarks.into_iter().flatten().collect();
                let line = title.as_ref().map(|it| format!("[subagent:start] {it} {run}{remarks}"));
                let (is_held, is_command, since) = (held, command, Some(at));
                self.live.insert(
                    run,
                    Live {
                        title,
                        parent,
                        since,
                        spawn_call,
                        is_held,
                        is_command,
                        ..Live::default()
                    },
                );
                line.map(|line| self.with_children(line)).unwrap_or_default()
            }
            EventKind::RunWaiting => {
                self.update(run, |it| it.is_waiting = true);
                vec![Line::Step(format!("[{actor}waiting for children]"))]
            }
            EventKind::RunJoined => {
                self.update(run, |it| it.is_waiting = false);
                vec![Line::Step(format!("[{actor}going on]"))]
            }
            EventKind::RunCancelling { .. } => {
                self.update(run, |it| it.is_cancelled = true);
                Vec::new()
            }
            EventKind::SessionClosed { successor } => {
                self.successor = Some(successor);
                Vec::new()
            }
            EventKind::RunSaid { text } if agent.is_none() => vec![Line::Reply(text)],
            EventKind::RunParked { approvals } => {
                self.live.entry(run).or_default().open = approvals;
                Vec::new()
            }
            EventKind::ApprovalSettled { approval, state, by } => {
                self.forget_request(approval);
                let kind = self.kinds.remove(&approval).unwrap_or(RequestKind::Approval);
                let state = approvals::state(kind, state);
                vec![Line::Status(format!(
                    "[{state}{}]",
                    by.map(|by| format!(" by {by}")).unwrap_or_default()
                ))]
            }
            EventKind::RunCompacted => {
                vec![Line::Activity(format!("[{actor}compacted the conversation]"))]
            }
            EventKind::ApprovalVoted { by, .. } => vec![Line::Status(format!("[yes from {by}]"))],
            EventKind::CallStarted { tool, .. } => {
                let line = if agent.is_some() { Line::Step } else { Line::Activity };
                self.update(run, |it| it.tool = Some(tool.clone()));
                vec![line(format!("[{actor}{tool}]"))]
            }
            EventKind::CallEnded { tool, status, .. } => {
                self.update(run, |it| it.tool = None);
                let line = Line::Activity(format!("[{actor}{tool}: {status}]"));
                Vec::from_iter((status != CallStatus::Ok).then_some(line))
            }
            EventKind::RunEnded { outcome, reason, detail, output, footer } => {
                let Live { is_command, .. } = self.remove(run);
                let why =
                    reason.map(|reason| format!(" ({reason}: {})", detail.unwrap_or_default()));
                if let Some(agent) = agent {
                    self.unreported.insert(run, spawn_call);
                    let why = why.unwrap_or_default();
                    let mut lines =
                        self.with_children(format!("[subagent:done] {agent} {run} {outcome}{why}"));
                    let (tint, mark) = if outcome == Outcome::Completed {
                        (Tint::Good, '✓')
                    } else {
                        (Tint::Bad, '✗')
                    };
                    let id = short_id::shown(run);
                    lines.push(Line::Tinted(tint, format!("{mark} {agent} {id} {outcome}{why}")));
                    return lines;
                }
                self.outcome = self.outcome.max(Some(outcome));
                let line = if is_command { Line::Answer } else { Line::Reply };
                let reply = (!output.is_empty()).then(|| line(output));
                reply
                    .into_iter()
                    .chain(
                        footer
                            .iter()
                            .flat_map(|it| it.lines())
                            .map(|it| Line::Activity(it.to_owned())),
                    )
                    .chain(why.map(|why| Line::Status(format!("[turn:{outcome}]{why}"))))
                    .collect()
            }
            EventKind::JobOutput { output, footer } => {
                let output = (!output.is_empty()).then_some(Line::Reply(output));
                output.into_iter().chain([Line::Status(format!("[{footer}]"))]).collect()
            }
            EventKind::RunDelivered => {
                self.unreported.remove(&run);
                Vec::new()
            }
            EventKind::RunSaid { .. }
            | EventKind::ApprovalStillOpen { .. }
            | EventKind::PostFailed { .. } => Vec::new(),
        }
    }

    fn with_children(&self, line: String) -> Vec<Line> {
        let open: Vec<_> = self
            .live
            .iter()
            .filter(|(_, run)| run.title.is_some())
            .map(|(id, _)| id.to_string())
            .collect();
        let waiting = (!open.is_empty())
            .then(|| format!("[subagent:waiting] {} open: {}", open.len(), open.join(", ")));
        [line].into_iter().chain(waiting).map(Line::Roster).collect()
    }
}
