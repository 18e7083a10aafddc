//! Stopping a run, and the one place where it gets its outcome.

use std::mem;

use super::{Effect, Inquiry, Moved, Transition, Work};
use crate::domain::{
    CallStatus, Change, Ending, EventKind, Fact, Failure, Mark, Marked, Outcome, PersonId, Phase,
    Post, Reason, RunFolder, RunKind, RunMail, SessionMail, Settlement, Stage, ToolResult,
};
use crate::machine::Conversation;
use crate::machine::wording::{self, fill};

impl Transition<'_> {
    /// Marks the run to end. The end itself waits for a running tool, and for the rest of
    /// the inbox, which may hold answers that can no longer be withdrawn.
    pub(super) fn stop(&mut self, failure: Failure) {
        if matches!(self.machine.run.phase, Phase::Stopping(..) | Phase::Ended(_)) {
            return;
        }
        match self.machine.work {
            Some(Work::Tools(_)) => self.effects.push(Effect::StopTool),
            Some(Work::Slot | Work::Model | Work::Inquiry(_) | Work::Recall | Work::Interlude) => {
                self.machine.work = None;
                self.effects.push(Effect::Abandon);
            }
            None => {}
        }
        self.carry_batch(|batch| Phase::Stopping(batch, failure));
    }

    pub(super) fn cancel_children(&mut self, by: &PersonId) {
        for child in &self.machine.run.children {
            self.ledger.push(Change::MailRun(*child, RunMail::Cancel { by: by.clone() }));
        }
    }

    pub(super) fn fail(&mut self, failure: Failure) -> Moved {
        self.close_batch(&failure);
        match failure.reason.outcome() {
            Outcome::Partial if self.env.draining => return Moved::No,
            Outcome::Partial => self.begin(Work::Recall, Effect::Inquire(Inquiry::Conversation)),
            _ => self.end(Some(failure), String::new()),
        }
        Moved::Yes
    }

    pub(super) fn hand_over(&mut self, conversation: Option<Conversation>) {
        let run = &self.machine.run;
        let output = conversation.map(|it| it.handover(run)).unwrap_or_default();
        if let Phase::Stopping(_, failure) = &run.phase {
            self.end(Some(failure.clone()), output);
        }
    }

    /// Withdraws every open request and gives every call a result.
    pub(super) fn close_batch(&mut self, failure: &Failure) {
        for (index, stage) in self.stages() {
            if stage != Stage::Done {
                self.close_call(index, ToolResult::new(CallStatus::NotRun, fill!("not_run.md")));
            }
        }
        let why = match failure.reason {
            Reason::Cancelled => format!("the run was {}", failure.detail),
            _ => failure.to_string(),
        };
        for approval in mem::take(&mut self.machine.open) {
            self.ledger.audit(Fact::Withdrawn { approval, why: why.clone() });
            let withdrawn = Settlement::Withdrawn { at: self.env.now, why: why.clone() };
            self.ledger.settle(approval, withdrawn, &self.posted_elsewhere(approval));
        }
    }

    /// The outcome and the letter to the owner are one commit.
    pub(super) fn end(&mut self, failure: Option<Failure>, output: String) {
        let ending = Ending { at: self.env.now, failure, output };
        let (outcome, reason) = (ending.outcome(), ending.reason());
        self.ledger.audit(Fact::RunEnded { outcome, reason });
        let detail = ending.failure.as_ref().map(|failure| failure.detail.clone());
        self.ledger.event(EventKind::RunEnded {
            outcome,
            reason,
            detail,
            output: ending.output.clone(),
        });

        let run = &self.machine.run;
        let mail = match &run.kind {
            RunKind::Turn(turn) => {
                if ending.failure.is_some() || !ending.output.is_empty() {
                    self.ledger.post(Post::Ending(run.id));
                }
                if reason == Some(Reason::OutputTruncated) {
                    self.ledger.update_folder();
                }
                if let Some(child) = turn.notice_of {
                    self.ledger.push(Change::Mark(Mark {
                        since: self.env.now,
                        subject: Marked::Child(child),
                    }));
                }
                SessionMail::TurnEnded {
                    run: run.id,
                    message_count: run.message_count,
                    turn: Box::new(turn.clone()),
                    horizon: run.horizon,
                    failure: ending.failure.clone(),
                }
            }
            RunKind::Child { .. } => {
                self.ledger.update_folder();
                let folder = RunFolder::new(&self.env.site.layout.sessions, run.session(), run.id);
                SessionMail::ChildEnded {
                    run: run.id,
                    authority: run.authority.clone(),
                    root: run.root(),
                    reason,
                    notice: wording::notice(run, &ending, &folder),
                }
            }
        };
        self.ledger.push(Change::MailSession(run.session(), mail));
        self.machine.run.phase = Phase::Ended(ending);
    }
}
