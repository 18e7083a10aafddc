//! Calling the model, and taking its reply or its summary.

use std::mem;

use super::{Effect, Moved, Transition, Work};
use crate::domain::Check;
use crate::domain::{
    Attempt, Batch, EventKind, Failure, Fit, Horizon, Message, Phase, Post, Reason, Recap, Reply,
    Spend, Stage, ToolResult, Usage, limits,
};
use crate::machine::compaction::Cut;
use crate::machine::wording::fill;

#[derive(Debug)]
pub struct Compacted {
    pub cut: Cut,
    pub summary: Result<String, Failure>,
    pub spent: Vec<Spend>,
}

impl Transition<'_> {
    pub(super) fn think(&mut self) -> Moved {
        if self.machine.run.duty().is_some_and(|duty| duty.check == Check::Quiet) {
            self.end(None, String::new());
            return Moved::Yes;
        }
        if let Some(most) =
            self.plan.max_turns.filter(|most| self.machine.run.course.rounds >= *most)
        {
            self.stop(Failure::new(
                Reason::MaxTurns,
                format!("it has had its {most} replies from the model"),
            ));
            return Moved::Yes;
        }
        let is_held = self.machine.run.child().is_some_and(|child| child.is_held);
        if self.env.draining || is_held || self.turn().is_some_and(|turn| turn.floor.is_none()) {
            return Moved::No;
        }
        if self.turn().is_none() && !self.machine.has_slot {
            self.begin(Work::Slot, Effect::AwaitSlot);
            return Moved::Yes;
        }
        if let Some(moved) = self.open_worktree() {
            return moved;
        }
        self.catch_up();
        self.read_unread();
        self.begin(Work::Model, Effect::CallModel);
        Moved::Yes
    }

    /// A turn that had stepped aside reads what was said meanwhile.
    fn catch_up(&mut self) {
        let Some((floor, read)) = self.turn().and_then(|turn| {
            let floor = turn.floor?;
            Some((floor, mem::replace(&mut turn.read, floor)))
        }) else {
            return;
        };
        if floor.heard != read.heard {
            self.machine.run.course.guard.reset();
        }
        // Any new summary may stand for work of the turn that made it, which the history leaves out.
        let recap = floor.recap.filter(|_| floor.recap != read.recap);
        let summarised = recap.map_or(0, |recap| recap.history_from);
        let history = summarised.max(read.history_len)..floor.history_len;
        if floor.history_len > read.history_len {
            self.append(Message::Meanwhile { recap, history });
        }
    }

    /// A conversation that has not overflowed goes on without its summary.
    pub(super) fn take_summary(&mut self, Compacted { cut, summary, spent }: Compacted) {
        self.charge(spent);
        let run = &mut self.machine.run;
        match (summary, mem::replace(&mut run.course.fit, Fit::Compacted)) {
            (Err(failure), Fit::Overflowed(refusal)) => {
                let detail =
                    format!("{refusal}; and it could not be compacted: {}", failure.detail);
                self.stop(Failure::new(Reason::ContextOverflow, detail));
            }
            (Err(_), _) => {}
            (Ok(summary), fit) => {
                if matches!(fit, Fit::Overflowed(_)) {
                    run.course.fit = Fit::Squeezed;
                }
                let Cut { history_from, own_from, hidden_replies } = cut;
                let recap = Some(Recap { run: run.id, position: run.message_count, history_from });
                run.horizon = Horizon { recap, own_from, hidden_replies };
                self.append(Message::Summary(summary));
                self.ledger.event(EventKind::RunCompacted);
            }
        }
    }

    pub(super) fn take_attempt(&mut self, Attempt { reply, spent }: Attempt) {
        self.charge(spent);
        let fit = &mut self.machine.run.course.fit;
        match (reply, mem::take(fit)) {
            (Ok(reply), _) => self.take_reply(reply),
            (
                Err(Failure { reason: Reason::ContextOverflow, detail }),
                Fit::Untouched | Fit::Compacted,
            ) => {
                *fit = Fit::Overflowed(detail);
            }
            (Err(failure), _) => self.end(Some(failure), String::new()),
        }
    }

    fn take_reply(&mut self, mut reply: Reply) {
        let run = &mut self.machine.run;
        run.just_reported.clear();
        run.model = Some(reply.model.clone());
        run.course.rounds = run.course.rounds.saturating_add(1);
        // A model gets one chance to say it more briefly.
        let is_cut_off = reply.truncated;
        if mem::replace(&mut run.course.was_cut_off, is_cut_off) && is_cut_off {
            reply.calls.clear();
        }
        if reply.calls.is_empty() {
            return self.take_last_reply(reply);
        }
        let stages = vec![Stage::Ready(None); reply.calls.len()];
        run.phase = Phase::Calling(Batch {
            reply: run.message_count,
            stages,
            room: room_for_results(&reply),
            ..Batch::default()
        });
        self.machine.calls = reply.calls.clone().into();
        if !reply.text.trim().is_empty() {
            self.ledger.event(EventKind::RunSaid { text: reply.text.clone() });
            let run = &self.machine.run;
            // The reply to a notice is one message, and so is a job's output.
            if run.turn().is_some() && run.notice().is_none() && run.duty().is_none() {
                self.ledger.post(Post::Said { run: run.id, position: run.message_count });
            }
        }
        self.append(Message::Reply(reply));
        match is_cut_off {
            // Even a call that looks whole may lack its last arguments.
            true => self.refuse_all("cut_off", &ToolResult::error(fill!("cut_off.md"))),
            false => self.begin_round(),
        }
    }

    fn take_last_reply(&mut self, reply: Reply) {
        let silent = reply.text.trim().is_empty();
        let run = &self.machine.run;
        let may_be_silent =
            run.notice().is_some() || !run.groups.is_empty() || !run.unread.is_empty();
        let failure = if reply.truncated {
            Some(Failure::new(
                Reason::OutputTruncated,
                "the reply was cut off at the model's output limit",
            ))
        } else if silent && !may_be_silent {
            Some(Failure::new(Reason::EmptyReply, "the model replied with no text and no call"))
        } else {
            None
        };
        if silent {
            return self.end(failure, String::new());
        }
        let output = reply.text.clone();
        self.append(Message::Reply(reply));
        self.end(failure, output);
    }
}

/// Together they may fill half of the window, or they would be summarised before they were seen.
fn room_for_results(reply: &Reply) -> Option<usize> {
    let half = reply.window?.saturating_mul(Usage::BYTES_PER_TOKEN) / 2;
    let each = usize::try_from(half).ok()?.checked_div(reply.calls.len())?;
    Some(each.max(limits::TOOL_OUTPUT_LEAST)).filter(|each| *each < limits::TOOL_OUTPUT_SHOWN)
}
