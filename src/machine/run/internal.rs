//! Calls that the machine carries out itself. What they do is stored with their result.

use super::Transition;
use crate::domain::{
    CallId, CheckAgentRun, Failure, Reason, ReportFailure, RunId, RunStatus, SpawnAgent, ToolCall,
    ToolOutput, ToolOutputRead, ToolResult, text,
};
use crate::machine::Conversation;
use crate::machine::wording::fill;

/// For the line that says which page it is.
const PAGE_MARK: usize = 128;

/// What the machine must learn from the store.
#[derive(Debug, Clone, PartialEq)]
pub enum Inquiry {
    /// For a call that needs nothing, or whose id is no id at all.
    Nothing,
    /// The session's children that have not ended, unless a budget forbids another.
    RoomForChild,
    Run(RunId),
    Output(CallId),
    /// The run's own.
    Conversation,
}

#[derive(Debug)]
pub enum Found {
    Nothing,
    Runs(Vec<RunStatus>),
    Output(ToolOutput),
    /// `None` if it is damaged.
    Conversation(Option<Conversation>),
}

impl Inquiry {
    pub(super) fn of(call: &ToolCall) -> Self {
        let inquiry = || match call.tool.as_str() {
            SpawnAgent::NAME => Some(Self::RoomForChild),
            CheckAgentRun::NAME => {
                call.parse::<CheckAgentRun>().ok()?.run_id.parse().ok().map(Self::Run)
            }
            ToolOutputRead::NAME => {
                call.parse::<ToolOutputRead>().ok()?.call_id.parse().ok().map(Self::Output)
            }
            _ => None,
        };
        inquiry().unwrap_or(Self::Nothing)
    }
}

impl Found {
    fn runs(&self) -> &[RunStatus] {
        match self {
            Self::Runs(runs) => runs,
            _ => &[],
        }
    }
}

impl Transition<'_> {
    pub(super) fn carry_out(&mut self, index: usize, found: Found) {
        let calls = self.machine.calls.clone();
        let Some(call) = calls.get(index) else {
            return self.stop(super::recover::damage());
        };
        let result = match call.tool.as_str() {
            SpawnAgent::NAME => call.parse().and_then(|spawn| self.spawn(spawn, found.runs())),
            CheckAgentRun::NAME => {
                call.parse().and_then(|check| self.check(check, found.runs().first()))
            }
            ToolOutputRead::NAME => call.parse().and_then(|read| self.read_output(&read, &found)),
            _ => match call.parse() {
                Ok(report) => return self.give_up(index, report),
                Err(problem) => Err(problem),
            },
        };
        self.end_call(index, result.map_or_else(ToolResult::error, ToolResult::ok));
    }

    /// The model's words are the output and not the detail, which others read as the runtime's.
    fn give_up(&mut self, index: usize, ReportFailure { reason }: ReportFailure) {
        self.end_call(index, ToolResult::ok(fill!("gave_up.md")));
        let failure = Failure::new(Reason::GaveUp, "the model reported that it cannot do this");
        self.close_batch(&failure);
        self.end(Some(failure), reason);
    }

    fn read_output(&self, read: &ToolOutputRead, found: &Found) -> Result<String, String> {
        let whole = match found {
            Found::Output(output) if output.session == self.machine.run.session() => &output.text,
            _ => return Err(fill!("unknown_output.md", call = read.call_id)),
        };
        let total = whole.len();
        if read.offset >= total {
            return Err(fill!("output_past_end.md", total = total));
        }
        let start = text::head(whole, read.offset).len();
        let page =
            text::head(whole.get(start..).unwrap_or_default(), self.result_room() - PAGE_MARK);
        Ok(fill!(
            "output_page.md",
            page = page,
            start = start,
            end = start + page.len(),
            total = total
        ))
    }
}
