//! Stopping a run, and the one place where it gets its outcome.

use std::mem;

use super::{Effect, Inquiry, Moved, Transition, Work};
use crate::domain::{
    ActorId, CallStatus, Change, Child, Ending, EventKind, Fact, Failure, Mark, Marked, Notice,
    Outcome, Owner, Phase, Post, Reason, RunFolder, RunKind, RunMail, SessionMail, Settlement,
    Stage, ToolResult, Turn,
};
use crate::machine::wording::fill;
use crate::machine::{Conversation, report};

impl Transition<'_> {
    /// Marks the run to end. The end itself waits for a running tool, and for the rest of
    /// the inbox, which may hold answers that can no longer be withdrawn.
    pub(super) fn stop(&mut self, failure: Failure) {
        let is_child = self.machine.run.child().is_some();
        match &mut self.machine.run.phase {
            // Its worktree is being closed, and steering could yet set it going again.
            Phase::Closing(Ending { failure: none @ None, .. }) if is_child => {
                return *none = Some(failure);
            }
            Phase::Stopping(..) | Phase::Closing(_) | Phase::Ended(_) => return,
            _ => {}
        }
        match self.machine.work {
            Some(Work::Tools(_)) => self.effects.push(Effect::StopTool),
            Some(Work::Slot | Work::Model | Work::Inquiry(_) | Work::Recall | Work::Interlude) => {
                self.machine.work = None;
                self.effects.push(Effect::Abandon);
            }
            Some(Work::Worktree) | None => {}
        }
        self.carry_batch(|batch| Phase::Stopping(batch, failure));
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
            match stage {
                Stage::Done => {}
                Stage::Scripting(_) => {
                    let done = self.script().map_or(0, |script| script.journalled);
                    self.close_call(
                        index,
                        ToolResult::error(fill!("script_stopped.md", done = done)),
                    )
                }
                Stage::Joined(..) => {
                    self.close_call(index, ToolResult::error(fill!("join_stopped.md")))
                }
                _ => {
                    self.close_call(index, ToolResult::new(CallStatus::NotRun, fill!("not_run.md")))
                }
            }
        }
        let why = match failure.reason {
            Reason::Cancelled => format!("the run was {}", failure.detail),
            _ => failure.to_string(),
        };
        for approval in mem::take(&mut self.machine.open) {
            self.ledger.audit(Fact::ApprovalWithdrawn { approval, why: why.clone() });
            let withdrawn = Settlement::Withdrawn { at: self.env.now, why: why.clone() };
            self.ledger.settle(approval, withdrawn, &self.posted_elsewhere(approval));
        }
    }

    /// A final reply is no end while the run has more to read, or children that will report to it.
    pub(super) fn end(&mut self, failure: Option<Failure>, output: String) {
        let run = &mut self.machine.run;
        if failure.is_none() && !(run.groups.is_empty() && run.unread.is_empty()) {
            if run.unread.is_empty() {
                self.wait();
            }
            return;
        }
        run.phase = Phase::Closing(Ending { at: self.env.now, failure, output, footer: None });
        self.stop_children();
    }

    /// The outcome and the letter to the owner are one commit.
    pub(super) fn close(&mut self, ending: Ending) -> Moved {
        if !self.machine.run.groups.is_empty() {
            return Moved::No;
        }
        if let Some(moved) = self.close_worktree(&ending) {
            return moved;
        }
        let run = &mut self.machine.run;
        // It was steered while its worktree was being closed.
        let goes_on = ending.failure.is_none() && !run.unread.is_empty();
        if let Some(child) = run.child_mut().filter(|_| goes_on) {
            child.workplace.reopen();
            run.phase = Phase::Thinking;
            return Moved::Yes;
        }
        // A run that resumes it is to have this too.
        if !self.is_damaged {
            self.read_unread();
        }
        let run = &self.machine.run;
        let mut ending = Ending { at: self.env.now, ..ending };
        let may_skip = run.notice().is_some() || run.duty().is_some();
        if may_skip && ending.output.trim() == Notice::SKIP {
            ending.output.clear();
        }
        if let Some(notice) = run.notice() {
            let is_silent =
                ending.failure.is_none() && ending.output.is_empty() && !notice.has_notes;
            ending.footer = (!is_silent).then(|| notice.footer.clone());
        }
        let (outcome, reason) = (ending.outcome(), ending.reason());
        self.ledger.audit(Fact::RunEnded { outcome, reason });
        let Ending { failure, output, footer, .. } = ending.clone();
        let detail = failure.map(|failure| failure.detail);
        self.ledger.event(EventKind::RunEnded { outcome, reason, detail, output, footer });
        match run.kind.clone() {
            RunKind::Turn(turn) => self.tell_session(turn, &ending),
            RunKind::Child(child) => self.tell_owner(&child, &ending),
        }
        self.machine.run.phase = Phase::Ended(ending);
        Moved::Yes
    }

    fn tell_session(&mut self, turn: Turn, ending: &Ending) {
        if let Some(duty) = turn.duty {
            self.tell_job(duty, ending);
        } else if ending.failure.is_some() || ending.footer.is_some() || !ending.output.is_empty() {
            self.ledger.post(Post::Ending(self.machine.run.id));
        }
        let run = &self.machine.run;
        if ending.reason() == Some(Reason::OutputTruncated) {
            self.ledger.update_folder();
        }
        for child in turn.notice.iter().flat_map(|notice| &notice.children) {
            self.ledger
                .push(Change::Mark(Mark { since: self.env.now, subject: Marked::Child(*child) }));
        }
        let mail = SessionMail::TurnEnded {
            run: run.id,
            turn: Box::new(turn),
            horizon: run.horizon,
            message_count: run.message_count,
            failure: ending.failure.clone(),
        };
        self.ledger.push(Change::MailSession(run.session(), mail));
    }

    fn tell_owner(&mut self, child: &Child, ending: &Ending) {
        let (findings, run) = (self.leave_findings(ending), &self.machine.run);
        // Steering that has been acknowledged must not find it completed without having read that.
        if ending.failure.is_none() {
            self.ledger.push(Change::NoMail(ActorId::Run(run.id)));
        }
        self.ledger.update_folder();
        let folder = RunFolder::new(&self.env.site.layout.sessions, run.session(), run.id);
        let mut report = Box::new(report::report(run, child, ending, &folder));
        report.notice.extend(findings.map(|findings| format!("\n{findings}")));
        self.ledger.push(match child.owner {
            Owner::Session => Change::MailSession(run.session(), SessionMail::ChildEnded(report)),
            Owner::Parent => Change::MailRun(child.parent, RunMail::ChildEnded(report)),
        });
    }
}
