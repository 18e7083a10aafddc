//! A script's process. It is told its code and then, for each call that it makes, the result.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::watch;
use tokio::time::Instant;

use super::process::{Output, Supervised};
use super::{Sandbox, failure};
use crate::domain::{
    CallId, CallStatus, Digest, JournalEntry, Script, ScriptCall, ToolResult, ToolSpec, limits,
};

const BOOT: &str = include_str!("boot.py");

pub struct Start {
    pub call: CallId,
    pub code: String,
    pub tools: Vec<Arc<ToolSpec>>,
    pub seed: Digest,
    /// What it must not read but through its tools.
    pub roots: Vec<PathBuf>,
}

pub struct ScriptProcess {
    process: Supervised,
    socket: BufReader<UnixStream>,
    output: Output,
    /// What it is to be told next.
    unsent: Vec<u8>,
    /// Waits for its calls do not count.
    time_left: Duration,
}

pub enum Turn {
    Wished(ScriptCall),
    /// With the line that ends its output, unless all went well.
    Ended(Option<String>),
}

impl ScriptProcess {
    pub async fn start(
        sandbox: Arc<Sandbox>,
        start: Start,
        script: &Script,
    ) -> Result<Self, ToolResult> {
        let (Start { call, code, tools, seed, roots }, is_sealed) = (start, script.is_sealed);
        let started = async {
            let plan =
                tokio::task::spawn_blocking(move || sandbox.script_plan(BOOT, &roots, is_sealed));
            Supervised::connected(plan.await?.map_err(io::Error::other)?, call).await
        };
        let (process, socket) = started
            .await
            .map_err(|error| failure(format!("the script could not be run: {error}")))?;
        let described = |spec: &Arc<ToolSpec>| {
            let schema: Value = serde_json::from_str(&spec.parameters).unwrap_or_default();
            json!({"name": spec.name, "description": spec.description, "required": schema.get("required")})
        };
        let opening = json!({
            "code": code,
            "tools": tools.iter().map(described).collect::<Value>(),
            "began": script.began.timestamp_millis() as f64 / 1000.0,
            "seed": seed,
            // It has slept already before the call for which it waits.
            "replayed": script.journalled + u32::from(script.pending.is_some()),
        });
        let (socket, unsent) = (BufReader::new(socket), format!("{opening}\n").into_bytes());
        Ok(Self {
            process,
            socket,
            output: Output::default(),
            unsent,
            time_left: limits::SCRIPT_TIME,
        })
    }

    pub fn answer(&mut self, JournalEntry { status, text, .. }: JournalEntry) {
        self.unsent = format!("{}\n", json!({"status": status, "text": text})).into_bytes();
    }

    /// Lets it run until its next call or its end.
    pub async fn go_on(&mut self, stop: &mut watch::Receiver<bool>) -> Turn {
        let (Self { process, socket, output, unsent, time_left }, began) = (self, Instant::now());
        let wish = async {
            let mut line = Vec::new();
            let _ = socket.write_all(&std::mem::take(unsent)).await;
            let _ = socket.take(limits::SCRIPT_WISH as u64).read_until(b'\n', &mut line).await;
            match serde_json::from_slice(&line) {
                Ok(wish) => Turn::Wished(wish),
                Err(_) if line.len() >= limits::SCRIPT_WISH => Turn::Ended(Some(format!(
                    "stopped: one call can have {} bytes",
                    limits::SCRIPT_WISH
                ))),
                Err(_) if line.is_empty() => std::future::pending().await,
                Err(error) => Turn::Ended(Some(format!("stopped: a call cannot be read: {error}"))),
            }
        };
        let turn = tokio::select! {
            turn = wish => turn,
            exit = process.wait(output) => Turn::Ended(match exit.ok().and_then(|it| it.code()) {
                Some(0) => None,
                Some(code) => Some(format!("exit code {code}")),
                None => Some("its supervisor was killed".to_owned()),
            }),
            () = tokio::time::sleep(*time_left) => {
                Turn::Ended(Some(format!("timed out after {} and was killed", humantime::format_duration(limits::SCRIPT_TIME))))
            }
            _ = stop.wait_for(|stop| *stop) => Turn::Ended(Some("killed before it finished".to_owned())),
        };
        *time_left = time_left.saturating_sub(began.elapsed());
        turn
    }

    /// All that it printed.
    pub async fn end(mut self, last_line: Option<String>) -> ToolResult {
        let _ = self.process.end(&mut self.output).await;
        let printed = self.output.text();
        match last_line {
            None if printed.is_empty() => ToolResult::ok("[it printed nothing]"),
            None => ToolResult::ok(printed),
            Some(line) => ToolResult::new(
                CallStatus::Error,
                format!("{}\n[{line}]", printed.trim_end()).trim_start(),
            ),
        }
    }
}
