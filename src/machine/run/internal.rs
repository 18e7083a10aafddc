//! Calls that the machine carries out itself. What they do is stored with their result.

use std::sync::Arc;

use super::{Notes, Transition};
use crate::domain::{
    Agent, AgentsList, AskUser, CallId, CallStatus, CheckAgentRun, Failure, Message, Overdraft,
    Reason, ReportFailure, RunHistory, RunStatus, SendToAgent, Setup, Shown, SpawnAgent, Stage,
    ToolCall, ToolOutput, ToolOutputRead, ToolResult, limits, text,
};
use crate::domain::{
    LoadTool, NewReminder, Reminder, ReminderId, ReminderList, ReminderManage, SearchTools,
    UseMemory, UseSkill,
};
use crate::machine::Conversation;
use crate::machine::wording::fill;

/// For the line that says which page it is.
const PAGE_MARK: usize = 128;
const USUAL_HISTORY: u32 = 40;

/// What the machine must learn from the store. A child is named by its id or its label.
#[derive(Debug, Clone, PartialEq)]
pub enum Inquiry {
    Nothing,
    /// The definitions that were passed with the session.
    Agents,
    Spawn {
        forks: bool,
    },
    Send {
        to: String,
    },
    /// With this many of its messages, from `offset` on or else the latest.
    Child {
        name: String,
        offset: Option<u32>,
        messages: u32,
    },
    Output(CallId),
    /// That one, or else the requester's that are not done.
    Reminders(Option<ReminderId>),
    /// Those within the run's reach.
    Notes,
    /// The run's own.
    Conversation,
}

#[derive(Debug)]
pub enum Found {
    Nothing,
    Family(Box<Family>),
    Output(ToolOutput),
    Reminders(Vec<Reminder>),
    Notes(Notes),
    /// `None` if it is damaged.
    Conversation(Option<Conversation>),
}

/// As much of this as the inquiry needs.
#[derive(Debug, Default)]
pub struct Family {
    pub passed: Vec<Agent>,
    /// The session's children that have not ended, at any depth.
    pub live: Vec<RunStatus>,
    /// How many children the asker's tree has had.
    pub spawned: u32,
    pub overdraft: Option<Overdraft>,
    /// The asker's.
    pub conversation: Option<Vec<Shown>>,
    pub target: Option<Target>,
}

#[derive(Debug)]
pub struct Target {
    pub status: RunStatus,
    /// A position, and the messages from there on.
    pub page: (u32, Vec<Option<Message>>),
    /// What a run that resumes it goes on from.
    pub past: Option<(Arc<Setup>, Vec<Shown>)>,
}

/// How far the machine has got with a call.
pub(super) enum Handled {
    Done(String),
    /// It waits for its children, and has these warnings.
    Joined(Vec<String>),
    OverBudget(Box<Overdraft>),
}

impl Inquiry {
    pub(super) fn of(call: &ToolCall) -> Self {
        let inquiry = || match call.tool.as_str() {
            SpawnAgent::NAME => {
                let tasks = call.parse::<SpawnAgent>().ok()?.into_tasks().ok()?;
                Some(Self::Spawn { forks: tasks.iter().any(|task| task.fork == Some(true)) })
            }
            CheckAgentRun::NAME => Some(Self::Child {
                name: call.parse::<CheckAgentRun>().ok()?.run_id,
                offset: None,
                messages: 0,
            }),
            RunHistory::NAME => {
                let RunHistory { run_id: name, offset, limit } = call.parse().ok()?;
                let messages = limit.unwrap_or(USUAL_HISTORY).min(limits::HISTORY_MESSAGES);
                Some(Self::Child { name, offset, messages })
            }
            SendToAgent::NAME => Some(Self::Send { to: call.parse::<SendToAgent>().ok()?.run_id }),
            AgentsList::NAME => Some(Self::Agents),
            UseSkill::NAME => Some(Self::Spawn { forks: false }),
            UseMemory::NAME => Some(Self::Notes),
            NewReminder::NAME | ReminderList::NAME => Some(Self::Reminders(None)),
            ReminderManage::NAME => {
                Some(Self::Reminders(Some(call.parse::<ReminderManage>().ok()?.id)))
            }
            ToolOutputRead::NAME => {
                call.parse::<ToolOutputRead>().ok()?.call_id.parse().ok().map(Self::Output)
            }
            _ => None,
        };
        inquiry().unwrap_or(Self::Nothing)
    }
}

impl Transition<'_> {
    pub(super) fn carry_out(&mut self, index: usize, found: Found) {
        let calls = self.machine.calls.clone();
        let Some(call) = calls.get(index) else {
            return self.stop(super::recover::damage());
        };
        let handled = match (call.tool.as_str(), found) {
            (ReportFailure::NAME, _) => match call.parse() {
                Ok(report) => return self.give_up(index, report),
                Err(problem) => Err(problem),
            },
            (AskUser::NAME, _) => return self.put_question(index),
            (ToolOutputRead::NAME, found) => {
                call.parse().and_then(|read| self.read_output(&read, &found)).map(Handled::Done)
            }
            (SearchTools::NAME, _) => call.parse().map(|it| Handled::Done(self.search_tools(it))),
            (LoadTool::NAME, _) => {
                call.parse().and_then(|it| self.load_tool(it)).map(Handled::Done)
            }
            (UseSkill::NAME, Found::Family(family)) => self.use_skill(call, *family),
            (_, Found::Notes(notes)) => {
                call.parse().and_then(|it| self.use_memory(it, notes)).map(Handled::Done)
            }
            (_, Found::Reminders(found)) => self.remind(call, found).map(Handled::Done),
            (_, Found::Family(family)) => self.delegate(call, *family),
            _ => Err(fill!("unreadable.md")),
        };
        match handled {
            Ok(Handled::Done(text)) => self.end_call(index, ToolResult::ok(text)),
            Ok(Handled::Joined(warnings)) => {
                self.machine.run.crashes = 0;
                self.set_stage(index, Stage::Joined(self.consent(index), warnings));
            }
            Ok(Handled::OverBudget(overdraft)) => self.meet_budget(*overdraft),
            Err(problem) => self.end_call(index, ToolResult::error(problem)),
        }
    }

    fn delegate(&mut self, call: &ToolCall, mut family: Family) -> Result<Handled, String> {
        let target = family.target.as_ref();
        match call.tool.as_str() {
            CheckAgentRun::NAME => self.check(&call.parse()?, target).map(Handled::Done),
            RunHistory::NAME => {
                self.history(&call.parse::<RunHistory>()?.run_id, target).map(Handled::Done)
            }
            AgentsList::NAME => Ok(Handled::Done(self.list_agents(&call.parse()?, &family))),
            SendToAgent::NAME => self.send(call, family),
            _ => match family.overdraft.take() {
                Some(overdraft) => Ok(Handled::OverBudget(Box::new(overdraft))),
                None => self.spawn(call, family),
            },
        }
    }

    fn put_question(&mut self, index: usize) {
        if self.machine.run.authority.unattended {
            return self.end_call(
                index,
                ToolResult::new(CallStatus::Denied, fill!("question_unattended.md")),
            );
        }
        self.report_to_prompt(self.consent(index).as_ref(), CallStatus::Ok);
        self.set_stage(index, Stage::Question);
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
