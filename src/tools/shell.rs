use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::process::{self, End, Output};
use super::{Reach, Tool, failure};
use crate::domain::{CallStatus, Subject, ToolKind, ToolResult, limits};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Shell {
    /// Runs in the workspace, with no input.
    command: String,
    /// For a slow command.
    timeout_seconds: Option<u64>,
}

impl Tool for Shell {
    const NAME: &str = "shell";
    const DESCRIPTION: &str = include_str!("descriptions/shell.md");
    const KIND: ToolKind = ToolKind::SideEffects;
    const SUBJECT: Subject = Subject::Command;

    async fn run(self, mut reach: Reach) -> ToolResult {
        if self.command.len() > limits::SHELL_COMMAND {
            return failure(format!("a command can have at most {} bytes", limits::SHELL_COMMAND));
        }
        let asked = self
            .timeout_seconds
            .map(|seconds| Duration::from_secs(seconds.max(1)).min(limits::SHELL_TIME));
        let (limit, mut output) = (asked.unwrap_or(reach.shell_timeout), Output::default());
        let end = match process::run(self.command, limit, &mut reach, &mut output).await {
            Ok(end) => end,
            Err(error) => return failure(format!("the command could not be run: {error}")),
        };
        let (status, last_line) = match end {
            End::Exited(exit) if exit.success() && !output.is_empty() => {
                return ToolResult::ok(output.text());
            }
            End::Exited(exit) => match exit.code() {
                Some(code) => (
                    if code == 0 { CallStatus::Ok } else { CallStatus::Error },
                    format!("exit code {code}"),
                ),
                None => (
                    CallStatus::Uncertain,
                    "uncertain: the command's supervisor was killed".to_owned(),
                ),
            },
            End::TimedOut(limit) => (
                CallStatus::Error,
                format!("timed out after {} and was killed", humantime::format_duration(limit)),
            ),
            End::Stopped => {
                (CallStatus::Uncertain, "uncertain: killed before it finished".to_owned())
            }
        };
        ToolResult::new(status, format!("{}\n[{last_line}]", output.text().trim_end()).trim_start())
    }
}
