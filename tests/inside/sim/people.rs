//! People who talk, answer, click and cancel, rightly and wrongly.

use super::checker::Author;
use super::coverage::Rare;
use super::service::Delivery;
use super::world::{World, at_once, trace};
use crate::chat::Click;
use crate::domain::*;
use crate::machine::{self, Said, SessionMachine, Verdict};
use crate::runtime::chat_ingress::Clicked;
use crate::store::Store;

const NAMES: [&str; 4] = ["alice", "bob", "slack:U9", Person::ADMIN];

#[derive(Default)]
pub struct People {
    sent: Vec<(SessionId, Said)>,
    pub made_huge_call: bool,
}

fn person(name: &str) -> Person {
    Person::unlisted(PersonId(name.into()))
}

impl World {
    pub fn someone_acts(&mut self) {
        let who = person(self.pick(NAMES).unwrap());
        let sessions: Vec<_> = self.store.tables().sessions.keys().copied().collect();
        match (self.rng.u8(..20), self.pick(sessions)) {
            (0, _) | (_, None) => self.open_session(who),
            (1..6, Some(session)) => {
                let floods = self.is_rare_seed(2) && self.people.sent.is_empty();
                (0..if floods { 2 * limits::QUEUED_TURNS } else { 1 })
                    .for_each(|_| self.speak(session, &who));
                for _ in 0..if floods { 8 * limits::QUEUED_TURNS } else { 0 } {
                    self.work();
                }
            }
            (6, _) => self.speak_again(),
            (7..12, _) => self.answer_some(who),
            (12..18, _) => self.click_some(who),
            _ => self.cancel_some(who),
        }
    }

    fn open_session(&mut self, who: Person) {
        let audience = self
            .pick([
                Audience::Team,
                Audience::Team,
                Audience::Team,
                Audience::Personal,
                Audience::Public,
            ])
            .unwrap();
        let address = self.chance(600).then(|| sample::address(&self.rng.u8(..6).to_string()));
        let changes = SessionMachine::create(self.fresh(), audience, who.id, address, self.now);
        self.stage(Author::Opening, changes.into(), Vec::new());
    }

    fn speak(&mut self, session: SessionId, who: &Person) {
        let text = format!("message {}", self.people.sent.len());
        let key = Digest::of(&text);
        let said = Said {
            by: who.id.clone(),
            text,
            unattended: self.chance(100),
            claim: Some(Claim { key, request: key }),
        };
        trace!(self, "{} says {:?} in session {session}", said.by, said.text);
        self.people.sent.push((session, said.clone()));
        self.send(ActorId::Session(session), Delivery::Hear(said));
    }

    /// It skips the look for a receipt, as a repeat that races the first does. The store must catch it.
    fn speak_again(&mut self) {
        if let Some((session, said)) = self.rng.choice(&self.people.sent).cloned() {
            trace!(self, "{:?} is sent again", said.text);
            self.coverage.count(Rare::MessageRepeated);
            self.send(ActorId::Session(session), Delivery::Hear(said));
        }
    }

    fn some_choice(&mut self) -> Choice {
        if self.chance(750) { Choice::Once } else { Choice::Deny }
    }

    /// Mostly the requester, and mostly an open request.
    fn answer_some(&mut self, other: Person) {
        let (store, any) = (self.store.clone(), self.chance(200));
        let approval = self
            .pick(store.tables().approvals.values().filter(|it| any || it.settlement.is_none()))
            .cloned();
        if let Some(approval) = approval {
            let who =
                if self.chance(750) { person(&approval.authority.requester.0) } else { other };
            self.answer(&approval, who);
        }
    }

    fn answer(&mut self, approval: &Approval, who: Person) {
        let choice = self.some_choice();
        let (outcome, changes) = self.with_env(approval.authority.audience, |env| {
            machine::answer(approval, &[], &who, &Verdict::from(choice), env)
        });
        trace!(self, "{} answers {choice} to {}: {outcome:?}", who.id, approval.id);
        self.stage(
            Author::Answer {
                approval: approval.id,
                by: who.id,
                choice,
                told_yes: Some(outcome.is_ok()),
            },
            changes,
            Vec::new(),
        );
    }

    /// A recent prompt, whether or not the clicker's screen is up to date, and perhaps twice.
    fn click_some(&mut self, other: Person) {
        let prompts: Vec<_> = (0..)
            .zip(&self.chat.state().messages)
            .filter_map(|(id, it)| Some((id, it.address.clone(), it.request?)))
            .collect();
        let Some((message, address, approval)) = self.pick(prompts.into_iter().rev().take(3))
        else {
            return;
        };
        let requester = at_once(self.store.approval(approval))
            .unwrap()
            .map(|it| person(&it.authority.requester.0));
        if requester.is_none() {
            self.coverage.count(Rare::UnknownRequest);
        }
        let who = requester.filter(|_| self.chance(750)).unwrap_or(other);
        for _ in 0..self.rng.u8(1..3) {
            let (user, choice) = (who.id.0.clone(), self.some_choice());
            let click = Click {
                address: address.clone(),
                user,
                message: u32::to_string(&message),
                approval: Some(approval),
                choice,
                scope: None,
                whole_park: false,
            };
            trace!(self, "{} clicks {choice} on {approval}", who.id);
            let clicked = at_once(Clicked::read(&*self.store, &click)).unwrap();
            let changes = self.with_env(clicked.audience(), |env| clicked.changes(&who, env));
            self.stage(
                Author::Answer { approval, by: who.id.clone(), choice, told_yes: None },
                changes,
                Vec::new(),
            );
        }
    }

    fn cancel_some(&mut self, who: Person) {
        let store = self.store.clone();
        let run = self.pick(store.tables().runs.values().rev().take(6)).cloned();
        if let Some((id, changes)) =
            run.and_then(|run| Some((run.id, machine::cancel(&run, &who.id, self.now)?)))
        {
            trace!(self, "{} cancels run {id}", who.id);
            self.stage(Author::Cancel(id), changes, Vec::new());
        }
    }

    /// False when no request is open.
    pub fn requester_answers(&mut self) -> bool {
        let open = self.store.tables().open_approvals().next().cloned();
        open.inspect(|approval| self.answer(approval, person(&approval.authority.requester.0)))
            .is_some()
    }
}
