//! The spans that say whose work a log line is about, and the lines that mark a run's course.
//!
//! Each span is a root with all of its ids, so that a reader finds them in one place.

use tracing::field::display;
use tracing::{Span, info, info_span};

use crate::domain::{
    ApprovalId, CallId, CallStatus, Change, Choice, Errand, EventKind, Fact, Outcome, Post, Reason,
    RunId, SessionId,
};

pub fn session_span(session: SessionId) -> Span {
    info_span!(parent: None, "session", %session)
}

pub fn run_span(session: SessionId, run: RunId) -> Span {
    info_span!(parent: None, "run", %session, %run)
}

pub fn call_span(session: SessionId, run: RunId, call: CallId) -> Span {
    info_span!(parent: None, "call", %session, %run, %call)
}

/// With those ids that the errand names.
pub fn errand_span(errand: &Errand) -> Span {
    let (session, run, approval) = match errand {
        Errand::Folder { session, run } => (Some(session), Some(run), None),
        Errand::RemoveFolder { session, run } => (Some(session), run.as_ref(), None),
        Errand::Chat { post, .. } => match post {
            Post::Ending(run)
            | Post::Said { run, .. }
            | Post::Status { child: run, .. }
            | Post::File { run, .. } => (None, Some(run), None),
            Post::Prompt(approval) | Post::StillOpen { approval, .. } => {
                (None, None, Some(approval))
            }
            Post::StalePrompt { .. } | Post::Private { .. } => return Span::none(),
        },
        Errand::Dispatch(_) => return Span::none(),
    };
    let (session, run, approval) = (session.map(display), run.map(display), approval.map(display));
    info_span!(parent: None, "errand", session, run, approval)
}

/// A line that is logged once its change is durable.
pub struct Milestone {
    session: SessionId,
    run: RunId,
    call: Option<CallId>,
    kind: Kind,
}

/// It has no room for words of a person or a model. A tool is named only once the gate has
/// let it by, since a model can put anything in the name of one that does not exist.
enum Kind {
    Created { parent: Option<RunId> },
    Asked { approval: ApprovalId, tool: String },
    Answered { approval: ApprovalId, choice: Choice },
    CallStarted { tool: String },
    CallEnded(CallStatus),
    Ended(Outcome, Option<Reason>),
}

impl Milestone {
    pub fn of(change: &Change) -> Option<Self> {
        let record = match change {
            Change::Audit(record) => record,
            Change::Event(session, event) => {
                let EventKind::RunCreated { parent, .. } = event.kind else {
                    return None;
                };
                let kind = Kind::Created { parent };
                return Some(Self { session: *session, run: event.run, call: None, kind });
            }
            _ => return None,
        };
        let (call, kind) = match &record.fact {
            Fact::ApprovalOpened { approval, call, tool, .. } => {
                (Some(*call), Kind::Asked { approval: *approval, tool: tool.clone() })
            }
            Fact::ApprovalAnswered { approval, call, choice, .. } => {
                (Some(*call), Kind::Answered { approval: *approval, choice: *choice })
            }
            Fact::CallStarted { call, tool, .. } => {
                (Some(*call), Kind::CallStarted { tool: tool.clone() })
            }
            Fact::CallEnded { call, status, .. } => (Some(*call), Kind::CallEnded(*status)),
            Fact::RunEnded { outcome, reason } => (None, Kind::Ended(*outcome, *reason)),
            _ => return None,
        };
        Some(Self { session: record.session?, run: record.run?, call, kind })
    }

    pub fn log(self) {
        let span = match self.call {
            Some(call) => call_span(self.session, self.run, call),
            None => run_span(self.session, self.run),
        };
        span.in_scope(|| match self.kind {
            Kind::Created { parent } => info!(parent_run = parent.map(display), "run created"),
            Kind::Asked { approval, tool } => info!(%approval, tool, "request opened"),
            Kind::Answered { approval, choice } => info!(%approval, %choice, "request answered"),
            Kind::CallStarted { tool } => info!(tool, "call started"),
            Kind::CallEnded(status) => info!(%status, "call ended"),
            Kind::Ended(outcome, reason) => {
                info!(%outcome, reason = reason.map(display), "run ended")
            }
        });
    }
}
