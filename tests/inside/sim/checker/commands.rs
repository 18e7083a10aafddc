//! A command does what its person typed, to all that is theirs and to nothing else.

use serde_json::{Value, json};

use super::commits::Seen;
use super::*;
use crate::inside::sim::coverage::{Coverage, Rare};

/// A command, with what it had to do as things stood when the session read it.
pub struct Typed {
    pub session: SessionId,
    pub said: Said,
    pub command: Slash,
    pub at: Moment,
    pub answer: Option<Given>,
    cancels: BTreeSet<RunId>,
    spares: bool,
    closes: bool,
    /// A tool, and what some of its arguments must contain.
    call: Option<(&'static str, Value)>,
    /// A damaged record may not show that a command has its answer, or what a question was.
    is_blurred: bool,
}

impl Checker {
    pub fn typed(&self, session: SessionId, said: &Said, command: &Slash, at: Moment) -> Typed {
        let live = || {
            self.runs
                .iter()
                .filter(|(_, it)| it.authority.session == session && it.ending.is_none())
        };
        let is_child = |id: &RunId| {
            self.runs.get(id).is_some_and(|it| it.authority.session == session)
                && !self.forgotten.contains(id)
        };
        let named = command.child().and_then(|name| name.parse().ok()).filter(is_child);
        let is_aim = |run: &KnownRun| match command {
            Slash::Stop | Slash::New { .. } => run.command.is_none() || run.closing.is_none(),
            Slash::KillAll => run.kin.is_some(),
            Slash::Kill(_) => named.is_some_and(|top| {
                self.runs[&top].ending.is_none() && run.purse.payers.contains(&top)
            }),
            _ => false,
        };
        let by = at.who(&said.by.0);
        let is_theirs = |id: &RunId| {
            by != at.staff.auditor
                && [Person::ADMIN, at.who(&self.runs[id].authority.requester.0)].contains(&by)
        };
        let (mut cancels, others): (BTreeSet<_>, BTreeSet<_>) =
            live().filter(|(_, run)| is_aim(run)).map(|(id, _)| *id).partition(is_theirs);
        let mut closes = false;
        if let Slash::New { confirmed } = command {
            let is_dear = |id: &RunId| {
                self.runs[id].kin.is_some() || self.open_requests().any(|(_, it)| it.run == *id)
            };
            closes = others.is_empty() && (*confirmed || !cancels.iter().any(is_dear));
            cancels.retain(|_| closes);
        }
        let call = match command {
            Slash::Review { focus } => {
                Some(("spawn_agent", json!({"agent": "reviewer", "task": focus})))
            }
            Slash::Send { text, .. } => named
                .filter(|child| self.kin(*child).depth == 1)
                .map(|child| ("send_to_agent", json!({"run_id": child, "message": text}))),
            _ => None,
        };
        let answers = matches!(command, Slash::Answer { .. });
        Typed {
            session,
            said: said.clone(),
            command: command.clone(),
            answer: self.meant_answer(session, said, command, &at),
            at,
            cancels,
            spares: !others.is_empty(),
            closes,
            call,
            is_blurred: live().any(|(_, run)| run.damaged && (answers || run.command.is_some())),
        }
    }

    fn open_requests(&self) -> impl Iterator<Item = (&ApprovalId, &KnownRequest)> {
        self.requests.iter().filter(|(_, it)| it.state == ApprovalState::Open)
    }

    fn meant_answer(
        &self,
        session: SessionId,
        said: &Said,
        command: &Slash,
        at: &Moment,
    ) -> Option<Given> {
        let Slash::Answer { question: name, text } = command else {
            return None;
        };
        let is_meant = |(id, request): &(&ApprovalId, &KnownRequest)| {
            let of = &self.runs[&request.run].authority;
            request.is_question
                && of.session == session
                && at.is_among(&["requester"], &said.by, &of.requester)
                && name.as_ref().is_none_or(|name| *name == id.to_string())
        };
        let [(approval, request)] = Vec::from_iter(self.open_requests().filter(is_meant))[..]
        else {
            return None;
        };
        let option = text
            .parse()
            .ok()
            .and_then(|number: usize| request.call.arguments["options"][number - 1].as_str());
        Some(Given {
            approval: *approval,
            by: said.by.clone(),
            verdict: NewAnswer {
                note: Some(option.unwrap_or(text).to_owned()),
                ..Choice::Once.into()
            },
            whole_park: false,
            told_yes: None,
            at: at.clone(),
        })
    }

    /// For the commit that opens its run.
    pub(super) fn obeyed(
        &mut self,
        seen: &Seen,
        typed: &Typed,
        run: &Run,
        coverage: &mut Coverage,
    ) {
        self.check_cancels(seen, typed, coverage);
        self.check_closing(seen, typed, coverage);
        let settles = seen.changes.iter().any(|it| matches!(it, Change::Settle(..)));
        assert!(
            settles == typed.answer.is_some() || typed.is_blurred,
            "promise 3: a typed answer is not taken"
        );
        settles.then(|| coverage.count(Rare::AnsweredByCommand));

        let calls = seen.changes.iter().find_map(|change| match change {
            Change::Message { message: Message::Reply(reply), .. } => Some(&reply.calls[..]),
            _ => None,
        });
        let is_as_typed = match (calls.unwrap_or_default(), &typed.call) {
            ([], None) => true,
            ([call], Some((tool, Value::Object(parts)))) => {
                let has = |(key, part): (&String, &Value)| {
                    call.arguments[key].as_str().unwrap().contains(part.as_str().unwrap())
                };
                call.tool == *tool && parts.iter().all(has)
            }
            _ => false,
        };
        assert!(is_as_typed, "promise 1: a command makes another call than was typed");
        self.add_calls(run.id, calls.unwrap_or_default(), false);
        if let Phase::Closing(ending) = &run.phase {
            assert!(
                typed.command != Slash::Compact && !ending.output.is_empty(),
                "a command gets no answer"
            );
            self.run(run.id).closing = Some(ending.clone());
        }
    }

    fn check_cancels(&self, seen: &Seen, typed: &Typed, coverage: &mut Coverage) {
        let is_kill = matches!(typed.command, Slash::Kill(_) | Slash::KillAll);
        let mut cancelled = BTreeSet::new();
        for change in seen.changes {
            if let Change::MailRun(run, RunMail::Cancel { is_quiet, .. }) = change {
                assert!(
                    *is_quiet != is_kill,
                    "a stop wakes a model, or a kill is kept from its owner"
                );
                cancelled.insert(*run);
            }
        }
        assert!(
            cancelled == typed.cancels || typed.is_blurred,
            "promise 1: a command cancels {cancelled:?} for {:?}",
            typed.cancels
        );
        typed.spares.then(|| coverage.count(Rare::LeftAlone));
        if let Some(last) = cancelled.last() {
            coverage.count(match typed.command {
                Slash::Stop => Rare::Stopped,
                Slash::New { .. } => Rare::ClosedOverWork,
                _ if self.kin(*last).depth > 1 => Rare::KilledDeep,
                _ => Rare::Killed,
            });
        }
    }

    fn check_closing(&mut self, seen: &Seen, typed: &Typed, coverage: &mut Coverage) {
        let sessions = seen
            .changes
            .iter()
            .filter_map(|it| if let Change::Session(session) = it { Some(session) } else { None });
        let closes = match Vec::from_iter(sessions)[..] {
            [old, new] => {
                assert!(
                    (old.successor, old.audience, &old.address)
                        == (Some(new.id), new.audience, &new.address),
                    "a session's successor is not in its place"
                );
                true
            }
            _ => false,
        };
        assert!(
            closes == typed.closes || typed.is_blurred,
            "a session is not closed exactly when it may be"
        );
        self.chronicles.get_mut(&typed.session).unwrap().is_closed = closes;
        if matches!(typed.command, Slash::New { .. }) {
            coverage.count(if closes { Rare::Closed } else { Rare::KeptOpen });
        }
    }

    /// For a command that completes later than it was typed. Its answer must be true.
    pub(super) fn is_carried_out(
        &self,
        id: RunId,
        cause: Cause,
        answer: &str,
        coverage: &mut Coverage,
    ) -> bool {
        let run = &self.runs[&id];
        let Some(call) = self.calls.values().find(|call| call.run == id) else {
            let chronicle = &self.chronicles[&run.authority.session];
            let summarises = cause == Cause::Summary;
            coverage.count(if summarises {
                Rare::CompactedByPerson
            } else {
                Rare::NothingToCompact
            });
            return answer.starts_with("Compacted") == summarises
                && (summarises || run.story.began_at == chronicle.compacted);
        };
        let (deed, words) = match (call.children.first(), call.call.tool.as_str()) {
            (Some(child), "spawn_agent") => (Rare::Reviewed, child.to_string()),
            (Some(child), _) => (Rare::ResumedByPerson, child.to_string()),
            (None, _) if call.steered => (Rare::SteeredByPerson, "Sent.".into()),
            (None, _) => (Rare::CallNotMade, "Nothing was done: ".into()),
        };
        coverage.count(deed);
        call.result.is_some() && answer.contains(&words)
    }
}
