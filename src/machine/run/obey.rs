//! What a command's run does where a turn would ask the model for a reply.

use super::{Compacted, Effect, Moved, Transition, Work};
use crate::domain::{CallStatus, Change, Message, Slash, ToolResult, text};

impl Transition<'_> {
    pub(super) fn obey(&mut self) -> Moved {
        let run = &self.machine.run;
        let words = match run.turn().filter(|turn| turn.needs_floor()).map(|turn| turn.floor) {
            None => self.tell_of_call(),
            Some(Some(floor)) if floor.history_len <= run.horizon.history_from() => {
                "There is nothing to compact.".to_owned()
            }
            Some(Some(_)) if !self.env.draining => {
                self.begin(Work::Model, Effect::CallModel);
                return Moved::Yes;
            }
            Some(_) => return Moved::No,
        };
        self.end(None, words);
        Moved::Yes
    }

    pub(super) fn finish_compacting(&mut self, compacted: Compacted) {
        let words = compacted.summary.as_ref().map(|summary| summary.split_whitespace().count());
        let words = words.map_err(Clone::clone);
        self.take_summary(compacted);
        match words {
            Ok(words) => self.end(
                None,
                format!(
                    "Compacted: a summary of {words} words now stands for the conversation so far."
                ),
            ),
            Err(failure) => self.end(Some(failure), "The conversation is as it was.".to_owned()),
        }
    }

    /// Its one call has got its result in this very step, since nothing comes between that and the end.
    fn tell_of_call(&self) -> String {
        let result = self.ledger.changes.iter().rev().find_map(|change| match change {
            Change::Message { message: Message::Result { result, .. }, .. } => Some(result),
            _ => None,
        });
        let run = &self.machine.run;
        match (result, run.children.last(), run.command()) {
            (_, Some(child), Some(Slash::Review { .. })) => {
                format!("The reviewer has started as run {child}. Its result will come here.")
            }
            (_, Some(child), Some(Slash::Skill { name, agent, .. })) => {
                format!(
                    "{agent} follows the skill {name} as run {child}. Its result will come here."
                )
            }
            (_, Some(child), _) => format!("It had ended, and goes on as run {child}."),
            (Some(ToolResult { status: CallStatus::Ok, .. }), ..) => {
                "Sent. It reads that before its next model call.".to_owned()
            }
            (Some(ToolResult { text, .. }), ..) => {
                format!("Nothing was done: {}", text::one_line(text.trim_start_matches("error: ")))
            }
            (None, ..) => "Nothing was done.".to_owned(),
        }
    }
}
