//! Commands. Each is a run, so that its answer travels as any reply does. What it changes is
//! stored in the commit that opens that run, unless it must pass the gate or have the floor.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::overview::{self, counted};
use super::{NewSession, QueueFull, Said, SessionMachine};
use crate::domain::{
    Approval, AskUser, Batch, Change, Choice, Digest, Ending, Event, EventKind, Message, ModelName,
    Person, Phase, RATIONALE, Reply, RequestKind, RunId, RunStatus, SendToAgent, SessionId, Slash,
    SpawnAgent, Stage, ToolCall, Turn, Usage, limits, text,
};
use crate::machine::context::show_past;
use crate::machine::wording::{self, fill};
use crate::machine::{Env, NewAnswer, Past, acknowledgement, answer, command, terms_in_force};
use crate::policy::panel;

const REVIEWER: &str = "reviewer";
/// Bytes of one call, or of its result, that a reviewer is shown.
const REVIEWED_DETAIL: usize = 2000;

/// As much of this as the command needs.
#[derive(Default)]
pub struct Facts {
    /// Those that are not archived, and the one that the command names.
    pub children: Vec<RunStatus>,
    /// Turns and children that have not ended.
    pub live: Vec<RunStatus>,
    /// Their open requests.
    pub requests: Vec<Approval>,
    /// The one of this session that the command names by its id, open or not.
    pub named: Option<Approval>,
    /// The named child's: its brief for `info`, and its latest messages for `log`.
    pub transcript: Vec<Option<Message>>,
    /// The end of the history.
    pub recent: Vec<Past>,
}

enum Response {
    Words(String),
    Call(&'static str, Value),
    Compact,
    Close(String),
}

impl SessionMachine {
    /// Gives the children their numbers, and finds the one that the command names.
    pub fn find_child<'a>(
        &mut self,
        command: &Slash,
        children: &'a [RunStatus],
    ) -> Option<&'a RunStatus> {
        let listed = children.iter().filter(|it| it.run.child().is_some_and(|it| !it.is_archived));
        let numbers = &mut self.session.child_numbers;
        numbers.cover(&listed.map(|it| it.run.id.0).collect::<Vec<_>>());
        let name = command.child()?;
        // A number that has gone must not come to mean a label.
        let has_label = |it: &&RunStatus| {
            let label = it.run.child().and_then(|child| child.label.as_ref());
            label.is_some_and(|label| label.eq_ignore_ascii_case(name))
                && name.trim_start_matches('#').parse::<u32>().is_err()
        };
        children
            .iter()
            .find(|it| numbers.names(name, it.run.id.0))
            .or(children.iter().rfind(has_label))
    }

    pub fn obey(
        &mut self,
        said: &Said,
        command: Slash,
        facts: &Facts,
        env: &Env,
    ) -> Result<(RunId, Vec<Change>), QueueFull> {
        if command == Slash::Compact && self.session.queue.len() >= limits::QUEUED_TURNS {
            return Err(QueueFull);
        }
        let person = env.people.find(&said.by).unwrap_or_else(|| Person::unlisted(said.by.clone()));
        let turn = Turn { command: Some(Box::new(command.clone())), ..Turn::default() };
        let turn = self.new_turn(self.authority(said), Message::opening(&said.text), turn, env);
        let run = turn.id;
        let answered =
            |output| Phase::Closing(Ending { at: env.now, failure: None, output, footer: None });
        let mut successor = None;
        let (phase, reply) = match self.respond(&command, &person, facts, env) {
            Response::Words(words) => (answered(words), None),
            Response::Compact => (Phase::Thinking, None),
            Response::Call(tool, arguments) => {
                let batch =
                    Batch { reply: 1, stages: vec![Stage::Ready(None)], ..Batch::default() };
                (Phase::Calling(batch), Some(calling(tool, arguments, env)))
            }
            Response::Close(stopped) => {
                let id: SessionId = *successor.insert(env.ids.next());
                let words = format!(
                    "{stopped}This conversation is closed, and a new one begins (session {id})."
                );
                (answered(words), None)
            }
        };
        self.changes.extend(turn.begin_in(phase, reply, env));
        self.session.successor = successor;
        let (run, mut changes) = self.acknowledge(said, run, env);
        // Last, since the thread is free only once this session is stored as closed.
        changes.extend(successor.into_iter().flat_map(|id| self.hand_on(id, run, env)));
        Ok((run, changes))
    }

    fn hand_on(&self, successor: SessionId, run: RunId, env: &Env) -> Vec<Change> {
        let old = &self.session;
        let plain = NewSession::plain(old.audience, old.creator.clone(), old.address.clone());
        let (agents, agent) = (self.passed.clone(), old.agent.clone());
        let new = NewSession { agents, agent, predecessor: Some(old.id), ..plain };
        let kind = EventKind::SessionClosed { successor };
        let mut changes = new.into_changes(successor, env.now);
        changes.push(Change::Event(old.id, Event { at: env.now, run, spawn_call: None, kind }));
        changes
    }

    fn respond(&mut self, command: &Slash, person: &Person, facts: &Facts, env: &Env) -> Response {
        if let Some(name) = command.child() {
            return match self.find_child(command, &facts.children) {
                Some(child) => self.on_child(command, child, person, facts, env),
                None => Response::Words(format!(
                    "This conversation has no child {}. /subagents list shows those that it has.",
                    overview::excerpt(name)
                )),
            };
        }
        Response::Words(match command {
            Slash::Mistyped(hint) => hint.clone(),
            Slash::List => {
                overview::children(&facts.children, &self.session.child_numbers, env.now)
            }
            Slash::KillAll => self.stop(facts.children.iter(), person, false, env),
            Slash::Stop => self.stop(facts.live.iter(), person, true, env),
            Slash::Approvals => {
                let visible = self.visible_requests(person, facts, env);
                overview::requests(&visible, &self.session.request_numbers, env)
            }
            Slash::Answer { question, text } => {
                self.answer(question.as_deref(), text, person, facts, env)
            }
            Slash::Decide { request, choice, note } => {
                let verdict = NewAnswer { note: note.clone(), ..(*choice).into() };
                self.decide(request, &verdict, person, facts, env)
            }
            Slash::New { confirmed } => return self.close(*confirmed, person, facts, env),
            Slash::Review { focus } => return review(focus, person, facts),
            Slash::Compact => return Response::Compact,
            Slash::Skill { name, agent, task } => {
                return Response::Call(
                    SpawnAgent::NAME,
                    crate::machine::skills::spawn(name, agent, task),
                );
            }
            _ => Slash::usage("/"),
        })
    }

    fn on_child(
        &mut self,
        command: &Slash,
        child: &RunStatus,
        person: &Person,
        facts: &Facts,
        env: &Env,
    ) -> Response {
        let (run, requester) = (&child.run, &child.run.authority.requester);
        let name = overview::name(run, &self.session.child_numbers);
        Response::Words(match command {
            Slash::Send { text, .. } => match run.parent().filter(|_| run.depth() > 1) {
                Some(owner) => {
                    format!("{name} hears only from its orchestrator. Send this to run {owner}.")
                }
                None => {
                    let why = format!("{} typed /subagents send", person.id);
                    let arguments = json!({"run_id": run.id, "message": text, RATIONALE: why});
                    return Response::Call(SendToAgent::NAME, arguments);
                }
            },
            Slash::Kill(_) if run.ending().is_some() => format!("{name} has ended already."),
            Slash::Kill(_) => {
                let below = facts.children.iter().filter(|it| it.run.lineage.contains(&run.id));
                self.stop([child].into_iter().chain(below), person, false, env)
            }
            _ if !person.may_see(requester) => {
                format!("{name} works for {requester}. Only they or an admin may look into it.")
            }
            Slash::Log { limit, tools, .. } => {
                overview::log(&name, &facts.transcript, *limit, *tools)
            }
            _ => overview::info(&name, child, &facts.transcript, env),
        })
    }

    /// A child that one of them spawns at this very moment is reached through its parent.
    fn stop<'a>(
        &mut self,
        runs: impl Iterator<Item = &'a RunStatus>,
        person: &Person,
        is_quiet: bool,
        env: &Env,
    ) -> String {
        let (own, others) = share_out(runs, person);
        let cancel = |it: &&RunStatus| command::cancel_with(&it.run, &person.id, is_quiet, env.now);
        self.changes.extend(own.iter().filter_map(cancel).flatten());
        let stopped = match own.is_empty() {
            true if others.is_empty() => "Nothing is under way.".to_owned(),
            true => "Nothing was stopped.".to_owned(),
            false => format!("Stopping {}.", overview::census(&own)),
        };
        match others.is_empty() {
            true => stopped,
            false => format!(
                "{stopped} Left alone: {}. Only they or an admin can stop that.",
                whose(&others)
            ),
        }
    }

    fn close(&mut self, is_confirmed: bool, person: &Person, facts: &Facts, env: &Env) -> Response {
        let (own, others) = share_out(facts.live.iter(), person);
        if !others.is_empty() {
            return Response::Words(format!(
                "This conversation stays open, since others have work under way in it: {}. They or an admin can /stop that.",
                whose(&others)
            ));
        }
        if !is_confirmed && own.iter().any(|it| it.run.child().is_some() || !it.open.is_empty()) {
            let census = overview::census(&own);
            return Response::Words(format!(
                "That would cancel {census}. To go ahead, send: /new confirm"
            ));
        }
        Response::Close(match own.is_empty() {
            true => String::new(),
            false => self.stop(own.into_iter(), person, true, env) + " ",
        })
    }

    fn visible_requests<'a>(
        &mut self,
        person: &Person,
        facts: &'a Facts,
        env: &Env,
    ) -> Vec<&'a Approval> {
        let ids: Vec<_> = facts.requests.iter().map(|request| request.id.0).collect();
        self.session.request_numbers.cover(&ids);
        facts
            .requests
            .iter()
            .filter(|it| panel::may_see(it, &terms_in_force(it, env), person))
            .collect()
    }

    fn decide(
        &mut self,
        name: &str,
        verdict: &NewAnswer,
        person: &Person,
        facts: &Facts,
        env: &Env,
    ) -> String {
        let visible = self.visible_requests(person, facts, env);
        let numbered =
            visible.into_iter().find(|it| self.session.request_numbers.names(name, it.id.0));
        let Some(request) = facts.named.as_ref().or(numbered) else {
            return format!(
                "{name} is not an open request of this conversation. /approvals lists those."
            );
        };
        let (outcome, changes) = answer(request, &[], person, verdict, env);
        let reply = match outcome {
            Ok(()) => acknowledgement(request, person, verdict, &changes, env),
            Err(refusal) => format!("That changed nothing: {refusal}"),
        };
        self.changes.extend(changes);
        reply + "."
    }

    fn answer(
        &mut self,
        name: Option<&str>,
        typed: &str,
        person: &Person,
        facts: &Facts,
        env: &Env,
    ) -> String {
        let mut meant = self.visible_requests(person, facts, env);
        let numbers = &self.session.request_numbers;
        meant.retain(|it| match name {
            Some(name) => numbers.names(name, it.id.0),
            // By its kind, so that an answer meant for a damaged question goes to no other.
            None => it.kind == RequestKind::Question && person.is(&it.authority.requester),
        });
        let request = match (meant.as_slice(), name) {
            ([], None) => return "No question waits for you here.".to_owned(),
            ([], Some(name)) => {
                return format!("{name} is not an open question. /approvals lists those.");
            }
            ([only], _) => *only,
            (several, _) => {
                let listed = overview::requests(several, numbers, env);
                return format!("Say which: /answer #<number> <text>\n{listed}");
            }
        };
        let Some(AskUser { question, options }) = request.question() else {
            return "That is no question: use /approve or /deny.".to_owned();
        };
        let words = AskUser::meant(&options, typed);
        let verdict = NewAnswer { note: Some(words.to_owned()), ..Choice::Once.into() };
        let (outcome, changes) = answer(request, &[], person, &verdict, env);
        self.changes.extend(changes);
        match outcome {
            Ok(()) => format!(
                "Answered \"{}\" with: {}",
                overview::excerpt(&question),
                overview::excerpt(words)
            ),
            Err(refusal) => format!("That changed nothing: {refusal}."),
        }
    }
}

/// Of the runs that can still be stopped: those that this person may stop, and the rest.
fn share_out<'a>(
    runs: impl Iterator<Item = &'a RunStatus>,
    person: &Person,
) -> (Vec<&'a RunStatus>, Vec<&'a RunStatus>) {
    let is_over = |it: &RunStatus| match it.run.phase {
        Phase::Closing(_) => it.run.command().is_some(),
        _ => it.run.ending().is_some(),
    };
    runs.filter(|it| !is_over(it))
        .partition(|it| !person.is_auditor() && person.may_see(&it.run.authority.requester))
}

fn whose(runs: &[&RunStatus]) -> String {
    let mut counts = BTreeMap::new();
    runs.iter().for_each(|it| *counts.entry(&it.run.authority.requester).or_insert(0) += 1);
    let shares = counts
        .iter()
        .map(|(person, count)| format!("{} of {person}", counted(*count, "run", "runs")));
    shares.collect::<Vec<_>>().join(", ")
}

fn review(focus: &str, person: &Person, facts: &Facts) -> Response {
    let entries =
        facts.recent.iter().cloned().flat_map(show_past).map(std::sync::Arc::unwrap_or_clone);
    let told: Vec<_> = entries.map(|entry| wording::retell(&entry, REVIEWED_DETAIL)).collect();
    if told.is_empty() && focus.is_empty() {
        return Response::Words(
            "No turn has ended here yet. Say what to look at: /review <focus>".to_owned(),
        );
    }
    let work = wording::disarmed(text::tail(&told.join("\n"), limits::REVIEWED));
    let focus = if focus.is_empty() { fill!("review_focus.md") } else { wording::disarmed(focus) };
    let task = fill!("review.md", focus = focus, work = wording::fenced(&work, "conversation"));
    let why = format!("{} typed /review", person.id);
    Response::Call(SpawnAgent::NAME, json!({"agent": REVIEWER, "task": task, RATIONALE: why}))
}

/// The gate reads a run's calls from a reply.
pub(super) fn calling(tool: &str, arguments: Value, env: &Env) -> Reply {
    let (id, tool) = (env.ids.next(), tool.to_owned());
    Reply {
        text: String::new(),
        calls: vec![ToolCall {
            id,
            tool,
            arguments,
            provider_id: String::new(),
            extra: Map::new(),
        }],
        truncated: false,
        usage: Usage::default(),
        context_size: 0,
        window: None,
        model: ModelName { name: "command".to_owned(), scripted: false },
        prefix: Digest::of(&()),
        extra: Map::new(),
    }
}
