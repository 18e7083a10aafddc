//! Taking a script through its journal to its next call.

use std::sync::Arc;

use tokio::sync::watch;

use super::Hub;
use crate::domain::{
    CallId, CallStatus, ExecuteCode, JournalEntry, Run, Script, ScriptCall, Setup, ToolCall,
    ToolResult,
};
use crate::machine::{Input, divergence};
use crate::policy::Caller;
use crate::store::{Result, StoreError};
use crate::tools::script::{ScriptProcess, Start, Turn};

/// A script's process, which waits for the result of a call.
pub struct Waiting {
    pub call: CallId,
    process: ScriptProcess,
    wish: ScriptCall,
    /// How many results it has had.
    answered: u32,
}

pub struct Stretch {
    pub hub: Arc<Hub>,
    pub run: Run,
    pub setup: Arc<Setup>,
    pub call: ToolCall,
    pub stop: watch::Receiver<bool>,
}

impl Stretch {
    /// With no process that waits, the script runs again from its start.
    pub async fn go(mut self, waiting: Option<Waiting>) -> Result<(Input, Option<Waiting>)> {
        let script = self.run.batch().and_then(|batch| batch.script.clone());
        let script = script.ok_or_else(|| StoreError::Conflict("no script is under way".into()))?;
        let (mut process, mut wish, mut answered) = match waiting {
            Some(Waiting { process, wish, answered, .. }) => (process, Some(wish), answered),
            None => match self.start(&script).await {
                Ok(process) => (process, None, 0),
                Err(failure) => return Ok(self.ended(failure)),
            },
        };
        loop {
            let asked = match wish.take() {
                Some(wish) => wish,
                None => match process.go_on(&mut self.stop).await {
                    Turn::Wished(mut wish) => {
                        self.hub.edges.settings().config.secrets.withhold_in(&mut wish.arguments);
                        wish
                    }
                    Turn::Ended(last_line) => {
                        let result = self.ending(process.end(last_line).await, answered, &script);
                        return Ok(self.ended(result));
                    }
                },
            };
            if answered == script.journalled {
                let waiting =
                    Waiting { call: self.call.id, process, wish: asked.clone(), answered };
                return Ok((Input::Wished(asked), Some(waiting)));
            }
            match self.entry(answered).await? {
                Some(entry) if entry.wish == asked.digest() => process.answer(entry),
                _ => return Ok(self.ended(divergence(answered, &script))),
            }
            answered += 1;
        }
    }

    async fn start(&self, script: &Script) -> Result<ScriptProcess, ToolResult> {
        let (edges, ExecuteCode { code }) =
            (&self.hub.edges, self.call.parse().map_err(ToolResult::error)?);
        let settings = edges.settings();
        let caller = Caller::of(&self.run, &settings.config.people.roster());
        let reach = edges.policy(caller.audience).confinement(&caller, &settings.layout);
        let tools =
            self.setup.tools.iter().filter(|it| ExecuteCode::TOOLS.contains(&it.name.as_str()));
        let (call, roots) = (self.call.id, [reach.writable, reach.readable].concat());
        let start =
            Start { call, code, tools: tools.cloned().collect(), seed: edges.seed(call), roots };
        ScriptProcess::start(settings.sandbox.clone(), start, script).await
    }

    /// `None` if it is damaged.
    async fn entry(&self, position: u32) -> Result<Option<JournalEntry>> {
        match self.hub.store.output(JournalEntry::key(self.call.id, position)).await {
            Err(StoreError::Damaged(_)) => Ok(None),
            stored => Ok(stored?.and_then(|it| serde_json::from_str(&it.text).ok())),
        }
    }

    fn ending(&self, printed: ToolResult, answered: u32, script: &Script) -> ToolResult {
        if *self.stop.borrow() {
            let status = if script.is_sealed { CallStatus::Error } else { CallStatus::Uncertain };
            return ToolResult { status, ..printed };
        } else if answered == script.journalled && script.pending.is_none() {
            return printed;
        }
        ToolResult::error(format!("{}\n{}", divergence(answered, script).text, printed.text))
    }

    fn ended(&self, mut result: ToolResult) -> (Input, Option<Waiting>) {
        result.text = self.hub.edges.settings().config.secrets.redact(result.text);
        (Input::ToolEnded(self.call.id, result), None)
    }
}
