//! A session gives the floor to one turn at a time, keeps the history and takes in notices.

use std::collections::VecDeque;
use std::mem;

use super::ledger::NewRun;
use super::{Env, setup, wording};
use crate::domain::{
    ActorId, Address, Audience, Authority, Change, Claim, HistoryContent, HistoryEntry, Letter,
    Mark, Marked, Message, Origin, PersonId, RunId, RunKind, RunMail, Session, SessionId,
    SessionMail, Tally, Time, Turn, limits,
};
use crate::policy::Caller;

/// A person's message.
#[derive(Debug, Clone)]
pub struct Said {
    pub by: PersonId,
    pub text: String,
    pub unattended: bool,
    pub claim: Option<Claim>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "{} messages already wait in this session; send more once they are answered",
    limits::QUEUED_TURNS
)]
pub struct QueueFull;

pub struct SessionMachine {
    session: Session,
    changes: Vec<Change>,
}

impl SessionMachine {
    pub fn create(
        id: SessionId,
        audience: Audience,
        creator: PersonId,
        address: Option<Address>,
        now: Time,
    ) -> [Change; 2] {
        let session = Session {
            id,
            revision: 1,
            audience,
            last_speaker: creator.clone(),
            creator,
            address,
            created_at: now,
            active_at: now,
            history_len: 0,
            floor: None,
            queue: VecDeque::new(),
        };
        [Change::Session(session), Change::Mark(Mark { since: now, subject: Marked::Session(id) })]
    }

    pub fn load(session: Session) -> Self {
        Self { session, changes: Vec::new() }
    }

    pub fn audience(&self) -> Audience {
        self.session.audience
    }

    /// Opens a turn for a message.
    pub fn hear(&mut self, said: Said, env: &Env) -> Result<(RunId, Vec<Change>), QueueFull> {
        if self.session.queue.len() >= limits::QUEUED_TURNS {
            return Err(QueueFull);
        }
        let previous = mem::replace(&mut self.session.last_speaker, said.by.clone());
        let opening = Message::Opening {
            text: wording::disarmed(&said.text),
            speaker: (previous != said.by).then(|| said.by.clone()),
        };
        let authority = Authority {
            session: self.session.id,
            audience: self.session.audience,
            requester: said.by,
            unattended: said.unattended,
            origin: if self.session.address.is_some() { Origin::Chat } else { Origin::Api },
            address: self.session.address.clone(),
        };
        let run = self.open_turn(authority, opening, None, Tally::default(), env);
        self.changes.extend(said.claim.into_iter().flat_map(|claim| claim.receipt(run.0, env.now)));
        Ok((run, self.save(env)))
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
            self.changes.push(Change::MailRun(next, RunMail::Floor(self.session.history_len)));
        }
        self.save(env)
    }

    fn take_in(&mut self, mail: SessionMail, env: &Env) {
        match mail {
            SessionMail::TurnParked { run, again } => {
                if !again {
                    self.append(run, HistoryContent::Messages(0..1));
                    self.append(run, HistoryContent::Line(wording::turn_parked(run)));
                }
                self.release(run);
            }
            SessionMail::TurnWantsFloor { run } => self.session.queue.push_back(run),
            SessionMail::TurnEnded { run, message_count, stepped_aside, failure } => {
                if stepped_aside {
                    self.append(run, HistoryContent::Line(wording::turn_resumed(run)));
                }
                self.append(run, HistoryContent::Messages(u32::from(stepped_aside)..message_count));
                if let Some(failure) = failure {
                    self.append(run, HistoryContent::Line(wording::turn_failed(&failure)));
                }
                self.release(run);
            }
            SessionMail::ChildParked { run, agent } => {
                self.append(run, HistoryContent::Line(wording::child_parked(run, &agent)));
            }
            // A notice is never turned away, however long the queue.
            SessionMail::ChildEnded { run, authority, failed, notice } => {
                let tally = Tally { failed_children: failed.into(), ..Tally::default() };
                self.open_turn(authority, Message::opening(notice), Some(run), tally, env);
            }
        }
    }

    fn open_turn(
        &mut self,
        authority: Authority,
        opening: Message,
        notice_of: Option<RunId>,
        tally: Tally,
        env: &Env,
    ) -> RunId {
        let id = env.ids.next();
        let mut turn = Turn { notice_of, ..Turn::default() };
        if self.session.floor.is_none() && self.session.queue.is_empty() {
            self.session.floor = Some(id);
            turn.take_floor(self.session.history_len);
        } else {
            self.session.queue.push_back(id);
        }
        let setup = setup::for_turn(&Caller::new(&authority, id, None, 0, env.people), env);
        let run = NewRun { id, authority, kind: RunKind::Turn(turn), setup, opening, tally };
        self.changes.extend(run.into_changes(env));
        id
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
