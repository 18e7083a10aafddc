//! A session gives the floor to one turn at a time, keeps the history and takes in notices.

mod fire;
mod obey;
mod overview;

use std::collections::VecDeque;
use std::mem;

pub use self::fire::{Assignment, Occasion};
pub use self::obey::Facts;
use super::ledger::NewRun;
use super::{Env, delivery, report, setup, wording};
use crate::domain::{
    ActorId, Address, Agent, Audience, Authority, Change, Claim, Course, Floor, Groups,
    HistoryContent, HistoryEntry, Horizon, Letter, Mark, Marked, Message, Mode, Notice, Numbering,
    Origin, PersonId, Plan, Reason, Report, RunId, RunKind, RunMail, Session, SessionId,
    SessionMail, Skill, Slash, Tally, Time, Turn, UseSkill, limits,
};
use crate::domain::{Check, Event, EventKind};
use crate::policy::Caller;

/// A person's message.
#[derive(Debug, Clone)]
pub struct Said {
    pub by: PersonId,
    pub text: String,
    pub unattended: bool,
    pub claim: Option<Claim>,
    pub enclosed: Enclosed,
}

/// What came with a message in a chat. All of it is untrusted.
#[derive(Debug, Clone, Default)]
pub struct Enclosed {
    /// Earlier messages of its thread, or the one that it replies to.
    pub earlier: Option<String>,
    /// Each upload's name, and where it lies or why it was not taken.
    pub files: Vec<(String, Result<String, String>)>,
}

impl Said {
    fn opening(&self) -> String {
        let Enclosed { earlier, files } = &self.enclosed;
        let earlier = earlier.iter().map(|it| {
            wording::fill!("thread.md", thread = wording::fenced(&report::as_data(it), "thread"))
        });
        let files = files.iter().map(|(name, place)| match place {
            Ok(path) => wording::fill!("upload.md", path = path),
            Err(why) => {
                wording::fill!("upload_refused.md", name = name, why = report::as_line(why))
            }
        });
        let own = Some(wording::disarmed(&self.text)).filter(|text| !text.is_empty());
        own.into_iter().chain(earlier).chain(files).collect::<Vec<_>>().join("\n\n")
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "{} messages already wait in this session; send more once they are answered",
    limits::QUEUED_TURNS
)]
pub struct QueueFull;

#[derive(Clone)]
pub struct NewSession {
    pub audience: Audience,
    pub creator: PersonId,
    pub address: Option<Address>,
    /// Definitions for this session alone.
    pub agents: Vec<Agent>,
    /// The definition that its turns follow.
    pub agent: Option<String>,
    pub predecessor: Option<SessionId>,
}

impl NewSession {
    pub fn plain(audience: Audience, creator: PersonId, address: Option<Address>) -> Self {
        Self { audience, creator, address, agents: Vec::new(), agent: None, predecessor: None }
    }

    pub fn into_changes(self, id: SessionId, now: Time) -> Vec<Change> {
        let SessionMachine { session, changes, .. } = self.begin(id, now);
        [Change::Session(Session { revision: 1, ..session })].into_iter().chain(changes).collect()
    }

    /// It is stored with its first step.
    pub fn begin(self, id: SessionId, now: Time) -> SessionMachine {
        let Self { audience, creator, address, agents, agent, predecessor } = self;
        let session = Session {
            id,
            revision: 0,
            audience,
            last_speaker: creator.clone(),
            creator,
            address,
            created_at: now,
            active_at: now,
            heard: 0,
            history_len: 0,
            recap: None,
            floor: None,
            queue: VecDeque::new(),
            groups: Groups::default(),
            agent,
            child_numbers: Numbering::default(),
            request_numbers: Numbering::default(),
            successor: None,
            predecessor,
        };
        let mark = Change::Mark(Mark { since: now, subject: Marked::Session(id) });
        let stored = (!agents.is_empty()).then(|| Change::Agents(id, agents.clone()));
        SessionMachine {
            session,
            passed: agents,
            changes: [mark].into_iter().chain(stored).collect(),
        }
    }
}

pub struct SessionMachine {
    session: Session,
    passed: Vec<Agent>,
    changes: Vec<Change>,
}

impl SessionMachine {
    pub fn load(session: Session, passed: Vec<Agent>) -> Self {
        Self { session, passed, changes: Vec::new() }
    }

    pub fn audience(&self) -> Audience {
        self.session.audience
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    /// `None` for a message, which may call up a skill that runs in the turn itself.
    pub fn command_in(&self, said: &Said, env: &Env) -> Option<Slash> {
        match self.skill_called(said, env) {
            Some((Skill { name, subagent, .. }, task)) => {
                Some(Slash::Skill { name, agent: subagent?, task: task.to_owned() })
            }
            None => Slash::parse(&said.text),
        }
    }

    /// With the words after its name.
    fn skill_called<'a>(&self, said: &'a Said, env: &Env) -> Option<(Skill, &'a str)> {
        let (name, words) = Slash::unknown(&said.text)?;
        let caller =
            Caller::new(&self.authority(said), RunId(self.session.id.0), None, 0, env.people);
        let is_offered = env.policy.bar(UseSkill::NAME, &caller, &env.site).is_none();
        let skill =
            setup::agents(&caller, &[], env).catalog.skill(name).filter(|_| is_offered)?.clone();
        Some((skill, words))
    }

    /// Opens a turn for a message that is no command.
    pub fn hear(&mut self, said: Said, env: &Env) -> Result<(RunId, Vec<Change>), QueueFull> {
        if self.session.queue.len() >= limits::QUEUED_TURNS {
            return Err(QueueFull);
        }
        let called = self.skill_called(&said, env).map(|(skill, words)| {
            format!(
                "\n\n{}",
                wording::fill!(
                    "skill_called.md",
                    skill = super::skills::instructions(&skill, words)
                )
            )
        });
        let previous = mem::replace(&mut self.session.last_speaker, said.by.clone());
        let opening = Message::Opening {
            text: said.opening() + &called.unwrap_or_default(),
            speaker: (previous != said.by).then(|| said.by.clone()),
        };
        self.session.heard = self.session.heard.wrapping_add(1);
        let turn = self.new_turn(self.authority(&said), opening, Turn::default(), env);
        let run = turn.id;
        self.changes.extend(turn.into_changes(env));
        Ok(self.acknowledge(&said, run, env))
    }

    fn authority(&self, said: &Said) -> Authority {
        Authority {
            session: self.session.id,
            audience: self.session.audience,
            requester: said.by.clone(),
            unattended: said.unattended,
            origin: if self.session.address.is_some() { Origin::Chat } else { Origin::Api },
            address: self.session.address.clone(),
            cause: None,
        }
    }

    fn acknowledge(&mut self, said: &Said, run: RunId, env: &Env) -> (RunId, Vec<Change>) {
        self.changes.extend(said.claim.into_iter().flat_map(|claim| claim.receipt(run.0, env.now)));
        (run, self.save(env))
    }

    pub fn read(&mut self, letters: Vec<Letter<SessionMail>>, env: &Env) -> Vec<Change> {
        for Letter { sequence, mail } in letters {
            self.changes
                .push(Change::Consume { inbox: ActorId::Session(self.session.id), sequence });
            if let Some(mail) = mail {
                self.take_in(mail, env);
            }
        }
        if self.session.floor.is_none()
            && let Some(next) = self.session.queue.pop_front()
        {
            self.session.floor = Some(next);
            self.changes.push(Change::MailRun(next, RunMail::Floor(self.floor())));
        }
        self.save(env)
    }

    fn take_in(&mut self, mail: SessionMail, env: &Env) {
        match mail {
            SessionMail::TurnSteppedAside { run, again, for_children } => {
                if !again {
                    self.append(run, HistoryContent::Messages(0..1));
                    self.append(run, HistoryContent::Line(wording::turn_aside(run, for_children)));
                }
                self.release(run);
            }
            SessionMail::TurnWantsFloor { run } => self.session.queue.push_back(run),
            SessionMail::TurnEnded { run, turn, message_count, horizon, failure } => {
                self.record(run, &turn, message_count, horizon);
                if let Some(failure) = failure.filter(|_| turn.command.is_none()) {
                    self.append(run, HistoryContent::Line(wording::turn_failed(&failure)));
                }
                self.release(run);
            }
            SessionMail::ChildParked { run, agent } => {
                self.append(run, HistoryContent::Line(wording::child_parked(run, &agent)));
            }
            SessionMail::JobOutput { run, output, footer } => {
                self.append(run, HistoryContent::Line(report::job_output(&output, &footer)));
                let kind = EventKind::JobOutput { output, footer };
                let event = Event { at: env.now, run, spawn_call: None, kind };
                self.changes.push(Change::Event(self.session.id, event));
            }
            SessionMail::BatchSpawned(group) => self.session.groups.0.push(group),
            SessionMail::ChildEnded(report) => {
                let reports = delivery::take(&mut self.session.groups, *report, &mut self.changes);
                self.announce(&reports, env);
                self.changes.extend(reports.iter().flat_map(|it| delivery::delivered(it, env)));
            }
        }
    }

    /// A notice is never turned away, however long the queue.
    fn announce(&mut self, reports: &[Report], env: &Env) {
        let Some(first) = reports.first() else {
            return;
        };
        let text = report::joined(reports);
        if self.session.successor.is_some() || reports.iter().any(|report| report.is_quiet) {
            let mark =
                |it: &Report| Change::Mark(Mark { since: env.now, subject: Marked::Child(it.run) });
            self.changes.extend(reports.iter().map(mark));
            return self.append(first.run, HistoryContent::Line(text));
        }
        let reasons: Vec<_> = reports.iter().filter_map(|report| report.reason).collect();
        let notice = Notice {
            children: reports.iter().map(|report| report.run).collect(),
            footer: wording::lines_or_none(reports.iter().map(|report| report.footer.clone())),
            has_notes: reports.iter().any(|report| report.has_notes),
        };
        let text = match notice.has_notes {
            false => format!("{text}\n{}", wording::fill!("may_skip.md", skip = Notice::SKIP)),
            true => text,
        };
        let turn = Turn { notice: Some(notice), ..Turn::default() };
        let mut turn = self.new_turn(first.authority.clone(), Message::opening(text), turn, env);
        // Or a turn that spawns, and whose notice spawns again, would escape every run budget.
        turn.lineage = vec![first.root];
        turn.tally.failed_children = reasons.len() as u32;
        turn.course.leave_refused = reasons.contains(&Reason::BudgetExhausted);
        self.changes.extend(turn.into_changes(env));
    }

    /// Adds an ended turn to the history, less what it has compacted. The session takes its summary
    /// over, unless it has taken another since the turn began.
    fn record(&mut self, run: RunId, turn: &Turn, message_count: u32, horizon: Horizon) {
        let own_recap = horizon.recap.filter(|recap| recap.run == run);
        if own_recap.is_some() && self.session.recap == turn.began.recap {
            self.session.recap = own_recap;
        }
        let was_quiet = turn.duty.is_some_and(|duty| duty.check == Check::Quiet);
        if turn.command.is_some() || (was_quiet && !turn.stepped_aside) {
            return;
        }
        if turn.stepped_aside {
            self.append(run, HistoryContent::Line(wording::turn_resumed(run)));
        }
        let first = u32::from(turn.stepped_aside);
        let Some(recap) = own_recap.filter(|_| horizon.own_from > 0) else {
            return self.append(run, HistoryContent::Messages(first..message_count));
        };
        if self.session.recap != own_recap {
            self.append(run, HistoryContent::Summary(recap.position));
        }
        if !turn.stepped_aside {
            self.append(run, HistoryContent::Messages(0..1));
            self.append(run, HistoryContent::Line(wording::fill!("recap_gap.md")));
        }
        self.append(run, HistoryContent::Messages(horizon.own_from..message_count));
    }

    /// If it needs the floor, it gets that or a place in the queue.
    fn new_turn(
        &mut self,
        authority: Authority,
        opening: Message,
        turn: Turn,
        env: &Env,
    ) -> NewRun {
        let id = env.ids.next();
        let is_free =
            turn.needs_floor() && self.session.floor.is_none() && self.session.queue.is_empty();
        if is_free {
            self.session.floor = Some(id);
        } else if turn.needs_floor() {
            self.session.queue.push_back(id);
        }
        let caller = Caller::new(&authority, id, None, 0, env.people);
        let agents = setup::agents(&caller, &self.passed, env);
        // If its file has gone, the turn must not get back the tools that the definition took away.
        let missing = Agent { tools: Some(Vec::new()), mode: Mode::Plan, ..Agent::default() };
        let agent = self.session.agent.as_ref().map(|name| agents.named(name).unwrap_or(&missing));
        let plan = |it: &Agent| {
            let configured = env.delegation.agents.get(&Agent::key(&it.name));
            let named = it
                .model
                .as_deref()
                .and_then(|name| (env.model_named)(name, false))
                .unwrap_or_else(|| Plan::MAIN.to_owned());
            Plan {
                model: (!configured.is_some_and(|it| it.has_own_model)).then_some(named),
                ..it.plan.clone()
            }
        };
        NewRun {
            id,
            setup: setup::for_turn(agent, &agents, &caller, env),
            authority,
            kind: RunKind::Turn(Turn { agent: self.session.agent.clone(), ..turn }),
            lineage: Vec::new(),
            plan: agent.map(plan).unwrap_or_default(),
            inherited: None,
            caps: Vec::new(),
            course: Course::default(),
            floor: is_free.then(|| self.floor()),
            opening,
            tally: Tally::default(),
        }
    }

    fn floor(&self) -> Floor {
        let Session { history_len, recap, heard, .. } = self.session;
        Floor { history_len, recap, heard }
    }

    fn append(&mut self, run: RunId, content: HistoryContent) {
        let (session, position) = (self.session.id, self.session.history_len);
        self.changes.push(Change::History {
            session,
            position,
            entry: HistoryEntry { run, content },
        });
        self.session.history_len += 1;
    }

    fn release(&mut self, run: RunId) {
        self.session.floor.take_if(|holder| *holder == run);
        self.session.queue.retain(|waiting| *waiting != run);
    }

    fn save(&mut self, env: &Env) -> Vec<Change> {
        if !self.changes.is_empty() {
            self.session.revision += 1;
            self.session.active_at = env.now;
            self.changes.push(Change::Session(self.session.clone()));
        }
        mem::take(&mut self.changes)
    }
}
