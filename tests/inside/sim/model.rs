//! A model that does anything, including what it should not.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::disk::{FILES, VERSIONS};
use super::kin;
use super::world::World;
use crate::domain::*;
use crate::machine::{Compacted, Compaction};

/// A command that only reads, and that every policy allows as such.
pub const LOOK: &str = "ls";
const FAILURES: [Reason; 6] = [
    Reason::ModelError,
    Reason::ContextOverflow,
    Reason::FirstTokenTimeout,
    Reason::StreamSilenceTimeout,
    Reason::NoSubstantiveOutputTimeout,
    Reason::ThinkingOnlyTimeout,
];

#[derive(Clone, Copy)]
pub enum Obsession {
    /// With the batch of this many rounds ago.
    Repeats(usize),
    Fails,
}

/// All that people and models say bears a number between two `@`, by which the checker follows it.
pub fn tags(text: &str) -> impl Iterator<Item = u32> {
    text.split('@').filter_map(|piece| piece.parse().ok())
}

fn spend(model: &str, bytes: u64, price: Option<u64>) -> Spend {
    let input_tokens = bytes / Usage::BYTES_PER_TOKEN;
    let cost = price.map(|price| Money(price * input_tokens));
    Spend {
        model: model.into(),
        usage: Usage { input_tokens, output_tokens: 1, cost, ..Usage::default() },
    }
}

impl World {
    pub fn tag(&mut self) -> String {
        self.tags += 1;
        format!("@{}@", self.tags)
    }

    pub fn obsession(&self, run: RunId) -> Option<Obsession> {
        let mut rng = Rng::with_seed(self.seed << 32 | run.0.as_u128() as u64);
        let kinds = [1, 1, 2, 3].map(Obsession::Repeats).into_iter().chain([Obsession::Fails]);
        rng.choice(Vec::from_iter(kinds)).filter(|_| rng.u32(..1000) < self.weather.obsession)
    }

    pub fn reply(&mut self, run: &Run, context: &Context) -> Attempt {
        let context_size = context.size();
        let mut spent = vec![spend("simulated", context_size, Some(2))];
        let mut reply = Reply {
            text: format!("final {}", self.tag()),
            calls: self.batch(run, context),
            truncated: false,
            usage: spent[0].usage,
            model: ModelName { name: "simulated".into(), scripted: true },
            context_size,
            window: None,
            prefix: Digest([0; 32]),
            extra: Map::new(),
        };
        if !reply.calls.is_empty() && self.chance(800) {
            reply.text.clear();
        }
        if reply.calls.is_empty() && run.notice().is_some() && self.chance(300) {
            reply.text = Notice::SKIP.into();
        }
        // What has just gone wrong tends to go wrong again.
        let Course { was_cut_off, fit, .. } = &run.course;
        let trouble = match self.rng.u8(..3) {
            0 if *was_cut_off && !self.weather.calm => Some(0),
            0 if *fit == Fit::Squeezed && !self.weather.calm => Some(2),
            _ => self.chance(self.weather.model_trouble).then(|| self.rng.u8(..8)),
        };
        let failed = |reason| Err(Failure::new(reason, "simulated"));
        let reply = match trouble {
            None => Ok(reply),
            Some(0 | 1) => Ok(Reply { truncated: true, ..reply }),
            Some(2 | 3) => failed(Reason::ContextOverflow),
            Some(4) => Ok(Reply { text: " ".into(), ..reply }),
            Some(5) => {
                spent.push(spend("fallback", context_size, None));
                Ok(reply)
            }
            Some(_) => failed(self.pick(FAILURES).unwrap()),
        };
        Attempt { reply, spent }
    }

    /// It forgets nothing that it is given, so whatever is lost was lost by the service.
    pub fn summarise(&mut self, Compaction { cut, hidden }: Compaction) -> Compacted {
        let kept = tags(&hidden).collect::<BTreeSet<_>>().into_iter().map(|it| format!("@{it}@ "));
        let summary = match self.chance(2 * self.weather.model_trouble) {
            true => Err(Failure::new(self.pick(FAILURES).unwrap(), "simulated")),
            false => Ok(kept.collect()),
        };
        Compacted { cut, summary, spent: vec![spend("cheap", hidden.len() as u64, Some(1))] }
    }

    fn batch(&mut self, run: &Run, context: &Context) -> Vec<ToolCall> {
        let mut earlier = context.entries.iter().rev().filter_map(|entry| match &**entry {
            Shown::Exchange { reply, .. } => Some(&reply.calls),
            _ => None,
        });
        let wishes: Vec<_> = match self.obsession(run.id) {
            _ if self.weather.calm => std::mem::take(&mut self.script),
            _ if self.is_time_for_huge_call(run) => {
                vec![("shell".into(), json!({"command": "x".repeat(limits::PARK)}))]
            }
            Some(Obsession::Repeats(period)) if run.course.rounds as usize >= period => {
                let calls = earlier.nth(period - 1).into_iter().flatten().rev();
                calls.map(|call| (call.tool.clone(), call.arguments.clone())).collect()
            }
            Some(Obsession::Repeats(_)) => vec![self.read()],
            Some(Obsession::Fails) => (0..self.rng.u8(1..4))
                .map(|_| ("no_such_tool".into(), json!({"attempt": self.rng.u8(..)})))
                .collect(),
            None if !self.chance(if run.message_count < 4 { 750 } else { 400 }) => Vec::new(),
            None => self.wishes(run, &context.setup),
        };
        wishes.into_iter().map(|(tool, arguments)| self.call(tool, arguments)).collect()
    }

    /// Once in a rare seed, and where people would be asked about it.
    fn is_time_for_huge_call(&mut self, run: &Run) -> bool {
        let Authority { audience, unattended, .. } = run.authority;
        let asks = self.rules[audience as usize]
            .get("shell")
            .is_some_and(|it| it.effect == Permission::Ask);
        self.is_rare_seed(1)
            && asks
            && !unattended
            && !std::mem::replace(&mut self.people.made_huge_call, true)
    }

    fn wishes(&mut self, run: &Run, setup: &Setup) -> Vec<(String, Value)> {
        let delegates = self.chance(self.weather.delegation);
        match if delegates { self.delegate(run, setup) } else { Vec::new() } {
            calls if !calls.is_empty() => calls,
            _ if self.chance(10) => (0..=limits::PARALLEL_CALLS).map(|_| self.read()).collect(),
            _ if self.chance(80) => vec![self.read(), self.read(), self.wish(run)],
            _ => (0..self.rng.usize(1..4)).map(|_| self.wish(run)).collect(),
        }
    }

    fn call(&mut self, tool: String, mut arguments: Value) -> ToolCall {
        let id: CallId = self.fresh();
        if let Some(fields) = arguments.as_object_mut() {
            fields.insert(RATIONALE.into(), self.tag().into());
            kin::sign(&mut arguments, id, &self.tag());
        }
        ToolCall { id, tool, arguments, provider_id: "call_0".into(), extra: Map::new() }
    }

    fn read(&mut self) -> (String, Value) {
        match self.rng.u8(..4) {
            0 => ("shell".into(), json!({"command": LOOK})),
            _ => ("file_read".into(), json!({"path": self.pick(FILES)})),
        }
    }

    /// They recur, so that grants come to cover them.
    fn command(&mut self) -> &'static str {
        let commands =
            ["git push one", "git push two", "git fetch && git push", "deploy", "deploy", "tidy"];
        let favourite = commands[self.seed as usize % commands.len()];
        self.pick(commands).filter(|_| self.rng.bool()).unwrap_or(favourite)
    }

    pub fn wish(&mut self, run: &Run) -> (String, Value) {
        let outputs: Vec<_> = self.store.tables().outputs.keys().copied().collect();
        let (tool, arguments) = match self.rng.u8(..41) {
            _ if !outputs.is_empty() && self.chance(400) => {
                let offset = self.rng.usize(..limits::TOOL_OUTPUT_SHOWN * 5 / 4);
                ("tool_output_read", json!({"call_id": self.pick(outputs), "offset": offset}))
            }
            0..16 => ("shell", json!({"command": self.command()})),
            16..22 => {
                ("file_write", json!({"path": self.pick(FILES), "content": self.pick(VERSIONS)}))
            }
            22..26 => return self.read(),
            26..30 => return self.spawn(),
            30..32 => ("ask_user", json!({"question": "Which?", "options": ["this", "that"]})),
            32 => return self.steer(run),
            33..36 => return self.check_on(run),
            36..38 => ("shell", Value::from("{ broken")),
            38 => ("report_failure", json!({"reason": "it cannot be done"})),
            _ => ("no_such_tool", json!({})),
        };
        (tool.into(), arguments)
    }
}
