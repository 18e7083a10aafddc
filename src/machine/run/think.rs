//! Calling the model and taking its reply.

use super::{Effect, Moved, Transition, Work};
use crate::domain::{Batch, EventKind, Failure, Message, Phase, Post, Reason, Reply, Stage};

impl Transition<'_> {
    pub(super) fn think(&mut self) -> Moved {
        if self.env.draining {
            return Moved::No;
        }
        if let Some(turn) = self.turn() {
            let Some(history_len) = turn.floor else {
                return Moved::No;
            };
            let unread = turn.read_to..history_len;
            turn.read_to = history_len;
            if !unread.is_empty() {
                self.append(Message::Meanwhile(unread));
            }
        } else if !self.machine.has_slot {
            self.begin(Work::Slot, Effect::AwaitSlot);
            return Moved::Yes;
        }
        self.begin(Work::Model, Effect::CallModel);
        Moved::Yes
    }

    pub(super) fn take_reply(&mut self, reply: Result<Reply, Failure>) {
        let mut reply = match reply {
            Ok(reply) => reply,
            Err(failure) => return self.end(Some(failure), String::new()),
        };
        let run = &mut self.machine.run;
        run.usage.add(reply.usage);
        run.model = Some(reply.model.clone());
        if reply.truncated {
            // Any of them may have been cut short, and providers refuse a broken call sent back.
            reply.calls.clear();
        }
        if reply.calls.is_empty() {
            return self.take_last_reply(reply);
        }
        let stages = vec![Stage::Ready(None); reply.calls.len()];
        run.phase = Phase::Calling(Batch { reply: run.message_count, stages, ..Batch::default() });
        self.machine.calls = reply.calls.clone().into();
        if !reply.text.trim().is_empty() {
            self.ledger.event(EventKind::RunSaid { text: reply.text.clone() });
            let run = &self.machine.run;
            if run.turn().is_some() {
                self.ledger.post(Post::Said { run: run.id, position: run.message_count });
            }
        }
        self.append(Message::Reply(reply));
    }

    fn take_last_reply(&mut self, reply: Reply) {
        let silent = reply.text.trim().is_empty();
        let may_be_silent = self.turn().is_some_and(|turn| turn.notice_of.is_some());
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
