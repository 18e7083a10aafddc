//! A script's calls. Each joins the batch for as long as it is under way, and so passes the gate,
//! parks and recovers as any call does. Its result goes to the journal, and not to the model.

use serde_json::{Map, json};

use super::{Effect, Moved, Transition, Work};
use crate::domain::{
    CallStatus, Change, ExecuteCode, JournalEntry, RATIONALE, Script, ScriptCall, Stage, ToolCall,
    ToolKind, ToolOutput, ToolResult, limits, rationale, text,
};
use crate::machine::wording::{self, fill};

/// For a script that has strayed from its journal after this many of its calls.
pub fn divergence(followed: u32, script: &Script) -> ToolResult {
    ToolResult::error(fill!("script_diverged.md", number = followed + 1, done = script.journalled))
}

impl Transition<'_> {
    pub(super) fn script(&self) -> Option<&Script> {
        self.machine.run.batch()?.script.as_deref()
    }

    /// The position of the call that the script waits for.
    pub(super) fn scripted(&self) -> Option<usize> {
        self.script()?.pending.as_ref().and(self.machine.calls.len().checked_sub(1))
    }

    pub(super) fn script_of(&self, call: &ToolCall) -> Option<&ToolCall> {
        let script =
            self.script().filter(|it| it.pending.as_ref().is_some_and(|it| it.id == call.id))?;
        self.machine.calls.get(script.index)
    }

    pub(super) fn start_script(&mut self, index: usize, kind: ToolKind) {
        let (began, is_sealed) = (self.env.now, kind == ToolKind::Script);
        self.set_stage(index, Stage::Scripting(self.consent(index)));
        if let Some(batch) = self.machine.run.batch_mut() {
            batch.script =
                Some(Box::new(Script { index, began, is_sealed, journalled: 0, pending: None }));
        }
        self.run_script();
    }

    fn run_script(&mut self) -> Moved {
        match self.script().and_then(|script| self.machine.calls.get(script.index)) {
            Some(call) => self.begin(Work::Tools(1), Effect::RunScript(call.clone())),
            None => self.stop(super::recover::damage()),
        }
        Moved::Yes
    }

    /// A call that was approved runs only once the script, run again, has asked for it again.
    pub(super) fn next_of_script(&mut self, script: Script) -> Moved {
        let stage = self.scripted().and_then(|index| self.stages().into_iter().nth(index));
        let is_waiting = self.machine.script_is_waiting;
        match stage {
            _ if !is_waiting && !script.is_sealed => {
                self.close_call(
                    script.index,
                    ToolResult::new(CallStatus::Uncertain, wording::UNCERTAIN.trim_end()),
                );
                Moved::Yes
            }
            Some((_, Stage::Held | Stage::Lapsed(_))) => self.park(),
            _ if self.env.draining || self.env.standing.pause().is_some() => Moved::No,
            Some((index, Stage::Ready(consent))) if is_waiting => {
                self.pass_gate(index, consent.as_ref())
            }
            _ => self.run_script(),
        }
    }

    /// The script has got past its journal, and waits.
    pub(super) fn take_wish(&mut self, wish: ScriptCall) {
        let Some(script) = self.script().filter(|_| self.machine.run.goes_on()).cloned() else {
            return;
        };
        self.machine.script_is_waiting = true;
        match &script.pending {
            Some(pending) if ScriptCall::of(pending).digest() == wish.digest() => {}
            Some(_) => self.end_call(script.index, divergence(script.journalled, &script)),
            None if script.journalled >= limits::SCRIPT_CALLS => self.end_call(
                script.index,
                ToolResult::error(fill!("script_too_many.md", done = script.journalled)),
            ),
            None => self.add_call(script.index, wish),
        }
    }

    fn add_call(&mut self, script: usize, ScriptCall { tool, mut arguments }: ScriptCall) {
        let reason = self.machine.calls.get(script).and_then(|call| rationale(&call.arguments));
        if let Some((fields, reason)) = arguments.as_object_mut().zip(reason) {
            fields.entry(RATIONALE).or_insert(reason.into());
        }
        let call = ToolCall {
            id: self.env.ids.next(),
            tool,
            arguments,
            provider_id: String::new(),
            extra: Map::new(),
        };
        self.machine.calls = self.machine.calls.iter().cloned().chain([call.clone()]).collect();
        if let Some(batch) = self.machine.run.batch_mut() {
            batch.stages.push(Stage::Ready(None));
            batch.script.iter_mut().for_each(|script| script.pending = Some(call.clone()));
        }
    }

    pub(super) fn is_out_of_reach(&self, call: &ToolCall) -> bool {
        self.script_of(call).is_some() && !ExecuteCode::TOOLS.contains(&call.tool.as_str())
    }

    /// Takes the script's call out of the batch. No script goes on from an uncertain call, since
    /// it could repeat that and tell nobody.
    pub(super) fn journal(&mut self, ToolResult { status, text, .. }: ToolResult) {
        let (run, session) = (self.machine.run.id, self.machine.run.session());
        let Some(batch) = self.machine.run.batch_mut() else { return };
        let Some(script) = &mut batch.script else { return };
        let (Some(call), Some(own)) = (script.pending.take(), self.machine.calls.get(script.index))
        else {
            return;
        };
        let entry = JournalEntry { wish: ScriptCall::of(&call).digest(), status, text };
        let key = JournalEntry::key(own.id, script.journalled);
        self.ledger.push(Change::Output(ToolOutput {
            call: key,
            run,
            session,
            text: json!(entry).to_string(),
        }));
        script.journalled += 1;
        let (index, number) = (script.index, script.journalled);
        batch.stages.pop();
        self.machine.calls = self.machine.calls.iter().take(batch.stages.len()).cloned().collect();
        if status == CallStatus::Uncertain {
            let call = format!(
                "{} {}",
                call.tool,
                text::excerpt(&call.arguments.to_string(), limits::JOB_ABOUT)
            );
            self.close_call(
                index,
                ToolResult::error(fill!("script_uncertain.md", number = number, call = call)),
            );
        }
    }

    /// The call that it waited for will not run.
    pub(super) fn end_script(&mut self) {
        if let Some(index) = self.scripted() {
            self.close_call(index, ToolResult::new(CallStatus::NotRun, fill!("not_run.md")));
        }
        self.machine.script_is_waiting = false;
        self.machine.run.batch_mut().into_iter().for_each(|batch| batch.script = None);
    }
}
