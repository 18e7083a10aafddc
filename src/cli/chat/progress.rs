//! What a session's events add up to, and the lines that tell of them.

use std::collections::{BTreeMap, BTreeSet};

use crate::domain::{ApprovalId, CallStatus, Event, EventKind, Outcome, RunId};

#[derive(Default)]
pub struct Progress {
    live: BTreeMap<RunId, Live>,
    /// Children that have ended and whose notice has no turn yet.
    unreported: BTreeSet<RunId>,
    /// Open requests to which this person has said all that they can.
    left_to_others: BTreeSet<ApprovalId>,
    /// The worst among the turns.
    pub outcome: Option<Outcome>,
}

#[derive(Default)]
struct Live {
    agent: Option<String>,
    open: Vec<ApprovalId>,
}

pub enum Line {
    Reply(String),
    Status(String),
    /// What tools do, which a script that reads the output has no use for.
    Activity(String),
}

impl Progress {
    /// A turn that was accepted, and whose events are still to come.
    pub fn expect(&mut self, turn: RunId) {
        self.live.entry(turn).or_default();
    }

    pub fn forget_request(&mut self, approval: ApprovalId) {
        self.live.values_mut().for_each(|run| run.open.retain(|open| *open != approval));
    }

    pub fn leave_to_others(&mut self, approval: ApprovalId) {
        self.left_to_others.insert(approval);
    }

    /// The oldest request among the runs from `since` on, or among all.
    pub fn first_request(&self, since: Option<RunId>) -> Option<ApprovalId> {
        self.live
            .iter()
            .filter(|(id, _)| Some(**id) >= since)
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
        !self.unreported.is_empty() || self.live.values().any(|run| run.open.is_empty())
    }

    pub fn is_replying(&self) -> bool {
        !self.unreported.is_empty()
            || self.live.values().any(|run| run.open.is_empty() && run.agent.is_none())
    }

    pub fn take(&mut self, Event { run, kind, .. }: Event) -> Vec<Line> {
        let agent = self.live.get(&run).and_then(|run| run.agent.clone());
        let actor = agent.as_ref().map(|agent| format!("{agent}: ")).unwrap_or_default();
        match kind {
            EventKind::RunCreated { agent, .. } => {
                self.live.insert(run, Live { agent: agent.clone(), open: Vec::new() });
                agent
                    .map(|agent| self.with_children(format!("[subagent:start] {agent} {run}")))
                    .unwrap_or_default()
            }
            EventKind::RunSaid { text } if agent.is_none() => vec![Line::Reply(text)],
            EventKind::RunParked { approvals } => {
                self.live.entry(run).or_default().open = approvals;
                Vec::new()
            }
            EventKind::ApprovalSettled { approval, state, by } => {
                self.forget_request(approval);
                vec![Line::Status(format!(
                    "[{state}{}]",
                    by.map(|by| format!(" by {by}")).unwrap_or_default()
                ))]
            }
            EventKind::RunCompacted => {
                vec![Line::Activity(format!("[{actor}compacted the conversation]"))]
            }
            EventKind::ApprovalVoted { by, .. } => vec![Line::Status(format!("[yes from {by}]"))],
            EventKind::CallStarted { tool, .. } => vec![Line::Activity(format!("[{actor}{tool}]"))],
            EventKind::CallEnded { tool, status, .. } if status != CallStatus::Ok => {
                vec![Line::Activity(format!("[{actor}{tool}: {status}]"))]
            }
            EventKind::RunEnded { outcome, reason, detail, output, footer } => {
                self.live.remove(&run);
                let why =
                    reason.map(|reason| format!(" ({reason}: {})", detail.unwrap_or_default()));
                if let Some(agent) = agent {
                    self.unreported.insert(run);
                    return self.with_children(format!(
                        "[subagent:done] {agent} {run} {outcome}{}",
                        why.unwrap_or_default()
                    ));
                }
                self.outcome = self.outcome.max(Some(outcome));
                let reply = (!output.is_empty()).then_some(Line::Reply(output));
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
            EventKind::RunDelivered => {
                self.unreported.remove(&run);
                Vec::new()
            }
            EventKind::RunWaiting
            | EventKind::RunResumed
            | EventKind::RunSaid { .. }
            | EventKind::CallEnded { .. }
            | EventKind::ApprovalReminder { .. }
            | EventKind::DeliveryFailed { .. } => Vec::new(),
        }
    }

    fn with_children(&self, line: String) -> Vec<Line> {
        let open: Vec<_> = self
            .live
            .iter()
            .filter(|(_, run)| run.agent.is_some())
            .map(|(id, _)| id.to_string())
            .collect();
        let waiting = (!open.is_empty())
            .then(|| format!("[subagent:waiting] {} open: {}", open.len(), open.join(", ")));
        [line].into_iter().chain(waiting).map(Line::Status).collect()
    }
}
