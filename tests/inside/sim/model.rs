//! A model that does anything, including what it should not.

use serde_json::{Map, Value, json};

use super::disk::{FILES, VERSIONS};
use super::world::World;
use crate::domain::*;

impl World {
    pub fn reply(&mut self, run: &Run) -> Result<Reply, Failure> {
        let model = ModelName { name: "simulated".into(), scripted: true };
        let usage = Usage { input_tokens: 3, output_tokens: 1, ..Usage::default() };
        let mut reply = Reply {
            text: "final".into(),
            calls: Vec::new(),
            truncated: false,
            usage,
            model,
            context_size: 0,
            prefix: Digest([0; 32]),
            extra: Map::new(),
        };
        if !self.weather.calm && self.chance(if run.message_count < 4 { 750 } else { 400 }) {
            reply.calls = (0..self.rng.usize(1..4)).map(|_| self.call()).collect();
            reply.text = if self.chance(200) { "remark" } else { "" }.into();
        }
        if self.chance(self.weather.model_trouble) {
            match self.rng.u8(..4) {
                0 => return Err(Failure::new(Reason::ModelError, "simulated")),
                1 => return Err(Failure::new(Reason::ContextOverflow, "simulated")),
                2 => reply.truncated = true,
                _ => reply.text = " ".into(),
            }
        }
        Ok(reply)
    }

    /// They recur, so that grants come to cover them.
    fn command(&mut self) -> &'static str {
        let commands =
            ["git push one", "git push two", "git fetch && git push", "deploy", "deploy", "tidy"];
        let favourite = commands[self.seed as usize % commands.len()];
        self.pick(commands).filter(|_| self.rng.bool()).unwrap_or(favourite)
    }

    fn call(&mut self) -> ToolCall {
        let id: CallId = self.fresh();
        let (tool, arguments) = match self.rng.u8(..20) {
            0..8 if self.is_rare_seed(1) && !self.people.made_huge_call => {
                self.people.made_huge_call = true;
                ("shell", json!({"command": "x".repeat(limits::PARK)}))
            }
            0..8 => ("shell", json!({"command": self.command()})),
            8..11 => {
                ("file_write", json!({"path": self.pick(FILES), "content": self.pick(VERSIONS)}))
            }
            11..13 => ("file_read", json!({"path": "file"})),
            13..16 => ("spawn_agent", json!({"agent": "worker", "task": id})),
            16..18 => {
                let runs: Vec<_> = self.store.tables().runs.keys().copied().collect();
                ("check_agent_run", json!({"run_id": self.pick(runs), "cancel": self.rng.bool()}))
            }
            18 => ("shell", Value::from("{ broken")),
            _ => ("no_such_tool", json!({})),
        };
        ToolCall {
            id,
            tool: tool.into(),
            arguments,
            provider_id: "call_0".into(),
            extra: Map::new(),
        }
    }
}
