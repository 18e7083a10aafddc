//! People who talk, answer, click and cancel, rightly and wrongly.

use super::checker::{Author, Given};
use super::coverage::Rare;
use super::service::Delivery;
use super::staff::NAMES;
use super::world::{World, at_once, trace};
use crate::chat::{Action, Click};
use crate::domain::*;
use crate::machine::{self, NewAnswer, Said};
use crate::policy::panel;
use crate::runtime::chat::click::Clicked;
use crate::runtime::load;
use crate::store::Store;

#[derive(Default)]
pub struct People {
    sent: Vec<(SessionId, Said)>,
    pub made_huge_call: bool,
}

impl World {
    /// `None` for someone who has been taken out of the config.
    pub fn person(&self, name: &str) -> Option<Person> {
        self.roster.find(&PersonId(name.into()))
    }

    pub fn someone_acts(&mut self) {
        let name = self.pick(NAMES).unwrap();
        let Some(who) = self.person(name) else {
            return;
        };
        if self.chance(self.weather.commands) {
            return self.type_a_command(who);
        }
        let (store, is_unaware) = (self.store.clone(), self.chance(100));
        let is_open = |it: &&Session| it.successor.is_none() || is_unaware;
        let sessions: Vec<_> =
            store.tables().sessions.values().filter(is_open).map(|it| it.id).collect();
        match (self.rng.u8(..20), self.pick(sessions)) {
            (0, _) | (_, None) => self.open_session(who),
            (1..6, Some(session)) if self.is_rare_seed(2) && self.people.sent.is_empty() => {
                self.flood(session, &who)
            }
            (1..6, Some(session)) => {
                // Mostly the same person, whose session grants then count.
                let last = self.store.tables().sessions[&session].last_speaker.clone();
                let who = self.person(&last.0).filter(|_| self.chance(600)).unwrap_or(who);
                self.speak(session, &who);
            }
            (6, _) => self.speak_again(),
            (7..12, _) => self.answer_some(who),
            (12..18, _) => self.click_some(who),
            _ => self.cancel_some(who),
        }
    }

    fn open_session(&mut self, who: Person) {
        let audience = self.some_audience();
        let address = self.chance(600).then(|| sample::address(&self.rng.u8(..6).to_string()));
        let changes = crate::machine::NewSession::plain(audience, who.id, address)
            .into_changes(self.fresh(), self.now);
        self.stage(Author::Opening, changes, Vec::new());
    }

    pub fn speak(&mut self, session: SessionId, who: &Person) {
        let text = format!("message {}", self.tag());
        self.say(session, who, text);
    }

    pub fn say(&mut self, session: SessionId, who: &Person, text: String) {
        let key = Digest::of(&self.people.sent.len());
        let said = Said {
            by: who.id.clone(),
            text,
            unattended: !self.weather.calm && self.chance(100),
            claim: Some(Claim { key, request: key }),
            enclosed: Default::default(),
        };
        trace!(self, "{} says {:?} in session {session}", said.by, said.text);
        self.people.sent.push((session, said.clone()));
        self.send(ActorId::Session(session), Delivery::Hear(said));
    }

    /// No fault may empty the mailbox before the queue is full.
    fn flood(&mut self, session: SessionId, who: &Person) {
        let weather = std::mem::take(&mut self.weather);
        (0..2 * limits::QUEUED_TURNS).for_each(|_| self.speak(session, who));
        let actor = ActorId::Session(session);
        while self
            .process
            .actors
            .get(&actor)
            .is_some_and(|it| it.mailbox.len() > limits::QUEUED_TURNS / 2)
        {
            self.work();
        }
        self.weather = weather;
    }

    /// It skips the look for a receipt, as a repeat that races the first does. The store must catch it.
    fn speak_again(&mut self) {
        let sent = self.rng.choice(&self.people.sent).cloned();
        if let Some((session, said)) = sent.filter(|(_, said)| self.person(&said.by.0).is_some()) {
            trace!(self, "{:?} is sent again", said.text);
            self.coverage.count(Rare::MessageRepeated);
            self.send(ActorId::Session(session), Delivery::Hear(said));
        }
    }

    fn some_verdict(&mut self) -> NewAnswer {
        use Choice::{Always, Deny, Once, Session};
        let choice = self.pick([Once, Once, Once, Once, Session, Session, Always, Deny]).unwrap();
        let scope =
            self.pick(Scope::ALL.iter().copied()).filter(|_| choice == Always && self.rng.bool());
        NewAnswer { choice, scope, note: self.chance(400).then(|| "this".into()) }
    }

    /// Mostly one of those whom the prompt calls on.
    fn some_answerer(&mut self, approval: &Approval, other: &Person) -> Person {
        let members = panel::members(&approval.terms, &approval.authority.requester, &self.roster);
        let member = self.pick(members).filter(|_| self.chance(750));
        member.and_then(|id| self.person(&id.0)).unwrap_or_else(|| other.clone())
    }

    /// Mostly an open request, and perhaps two people at once.
    fn answer_some(&mut self, other: Person) {
        let (store, any) = (self.store.clone(), self.chance(200));
        let approval = self
            .pick(store.tables().approvals.values().filter(|it| any || it.settlement.is_none()))
            .cloned();
        let Some(approval) = approval else {
            return;
        };
        for _ in 0..1 + u8::from(self.chance(250)) {
            let (who, verdict) = (self.some_answerer(&approval, &other), self.some_verdict());
            self.answer(&approval, who, verdict);
        }
    }

    /// False if it is refused.
    pub fn answer(&mut self, approval: &Approval, who: Person, verdict: NewAnswer) -> bool {
        let (audience, whole_park) = (approval.authority.audience, self.chance(400));
        let mut others = at_once(load::rest_of_park(&*self.store, approval)).unwrap();
        others.retain(|_| whole_park);
        let (outcome, changes) =
            self.with_env(audience, |env| machine::answer(approval, &others, &who, &verdict, env));
        trace!(self, "{} answers {} to {}: {outcome:?}", who.id, verdict.choice, approval.id);
        let (told_yes, at) = (Some(outcome.is_ok()), self.moment(audience));
        let given = Given { approval: approval.id, by: who.id, verdict, whole_park, told_yes, at };
        self.stage(Author::Answer(Box::new(given)), changes, Vec::new());
        outcome.is_ok()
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
        let stored = at_once(self.store.approval(approval)).unwrap();
        if stored.is_none() {
            self.coverage.count(Rare::UnknownRequest);
        }
        let options = stored.as_ref().and_then(Approval::question).map(|it| it.options);
        let who = stored.map(|it| self.some_answerer(&it, &other)).unwrap_or(other);
        for _ in 0..self.rng.u8(1..3) {
            let picked = self.pick(options.iter().flatten().cloned().enumerate());
            let (option, note) = picked.filter(|_| self.chance(800)).unzip();
            let verdict = NewAnswer { note, ..self.some_verdict() };
            let whole_park = self.chance(400);
            let action =
                Action { choice: verdict.choice, scope: verdict.scope, option, whole_park };
            let click = Click::new(address.clone(), &who.id.0, (approval, action));
            let click = Click { message: Some(u32::to_string(&message)), ..click };
            trace!(self, "{} clicks {} on {approval}", who.id, verdict.choice);
            let clicked = at_once(Clicked::read(&*self.store, &click)).unwrap();
            let (_, changes) = self.with_env(clicked.audience(), |env| clicked.changes(&who, env));
            let (by, at) = (who.id.clone(), self.moment(clicked.audience()));
            let given = Given { approval, by, verdict, whole_park, told_yes: None, at };
            self.stage(Author::Answer(Box::new(given)), changes, Vec::new());
        }
    }

    fn cancel_some(&mut self, who: Person) {
        let recent: Vec<_> = self.store.tables().runs.keys().rev().take(6).copied().collect();
        if let Some(run) = self.pick(recent) {
            self.cancel(run, &who.id);
        }
    }

    pub fn cancel(&mut self, id: RunId, by: &PersonId) {
        let run = self.store.tables().runs.get(&id).cloned();
        if let Some(changes) = run.and_then(|run| machine::cancel(&run, by, self.now)) {
            trace!(self, "{by} cancels run {id}");
            self.stage(Author::Cancel(id), changes, Vec::new());
        }
    }

    /// One more yes or, where nobody has one to give, an admin's denial. False when no request is open.
    pub fn people_settle_a_request(&mut self) -> bool {
        let Some(approval) = self.store.tables().open_approvals().next().cloned() else {
            return false;
        };
        let audience = approval.authority.audience;
        let terms = self.with_env(audience, |env| machine::terms_in_force(&approval, env));
        let mut awaited = panel::members(&terms, &approval.authority.requester, &self.roster);
        awaited.retain(|member| approval.approvers().all(|voter| voter != member));
        // Each run of a crowd asks anew whenever another has used up a yes, which nobody sits out.
        let is_crowd = self.store.tables().open_approvals().count() > 10;
        let is_weary = is_crowd && approval.kind == RequestKind::Budget;
        let voter = awaited.first().filter(|_| !is_weary).and_then(|id| self.person(&id.0));
        let note = (approval.kind == RequestKind::Question).then(|| "that".into());
        let yes = NewAnswer { note, ..Choice::Once.into() };
        if !voter.is_some_and(|who| self.answer(&approval, who, yes)) {
            self.answer(&approval, self.person(Person::ADMIN).unwrap(), Choice::Deny.into());
        }
        self.come_to_rest();
        true
    }
}
