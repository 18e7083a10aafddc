//! Clicks, and typed answers that name a request by its id.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use uuid::Uuid;

use super::{claim, errand, private};
use crate::chat::{Action, Click};
use crate::domain::{
    Address, Approval, AskUser, Audience, Change, Claim, Person, PersonId, Post, Settlement,
    limits, text,
};
use crate::machine::{self, AnswerRefusal, Env, NewAnswer};
use crate::runtime::ingress::{Door, receipt};
use crate::runtime::{Hub, Refusal, load};
use crate::store::{Store, StoreError};

impl Hub {
    /// Returns what to tell the one who clicked.
    pub(super) async fn chat_click(self: Arc<Self>, mut click: Click) -> Result<String, Refusal> {
        let settings = self.edges.settings();
        click.note.iter_mut().for_each(|note| settings.config.secrets.withhold(note));
        let claim = click.id.as_ref().map(|id| claim(&click.address, id));
        let reply = Rc::new(Cell::new(None));
        let said = reply.clone();
        let attempt = async move |hub: &Arc<Self>| {
            let people = &hub.edges.settings().config.people;
            let person = people.by_account(&click.address.platform, &click.user);
            let clicked = Clicked::read(&*hub.store, &click).await?;
            let step = hub.with_env(clicked.audience(), |env| clicked.changes(&person, env));
            let (words, changes) = step.await?;
            hub.commit_answer(changes.into_iter().chain(receipt(claim, Uuid::nil())).collect())
                .await?;
            said.set(Some(words));
            Ok(Uuid::nil())
        };
        self.once(Door::Control, claim, attempt).await?;
        Ok(reply.take().unwrap_or_else(|| "That click was taken already.".to_owned()))
    }

    pub(super) async fn tell_user(
        self: Arc<Self>,
        at: &Address,
        user: &str,
        claim: Claim,
        text: &str,
    ) -> Result<(), Refusal> {
        let told = private(at, user, Uuid::now_v7().to_string(), text.to_owned(), None);
        let attempt = async move |hub: &Arc<Self>| {
            hub.commit(receipt(Some(claim), Uuid::nil()).chain([told.clone()]).collect()).await?;
            Ok(Uuid::nil())
        };
        self.once(Door::Control, Some(claim), attempt).await.map(drop)
    }
}

/// A click, and what it is aimed at.
pub struct Clicked<'a> {
    click: &'a Click,
    approval: Option<Approval>,
    others: Vec<Approval>,
    /// The clicked message, if it is a second copy of the prompt, which nothing else would redraw.
    copy: Option<String>,
}

impl<'a> Clicked<'a> {
    pub async fn read(store: &dyn Store, click: &'a Click) -> Result<Self, StoreError> {
        let mut clicked =
            Self { click, approval: None, others: Vec::new(), copy: click.message.clone() };
        if let Some(id) = click.approval {
            clicked.approval = store.approval(id).await?;
            let direct = Address::direct(&click.address.platform, &click.user);
            for place in
                [&click.address, &Address { thread: click.address.thread.clone(), ..direct }]
            {
                let posted = store.prompt_message(id, place).await?;
                clicked.copy.take_if(|message| posted.as_ref() == Some(message));
            }
        }
        if let Some(approval) = clicked.approval.as_ref().filter(|_| click.action.whole_park) {
            clicked.others = load::rest_of_park(store, approval).await?;
        }
        Ok(clicked)
    }

    pub fn audience(&self) -> Audience {
        self.approval.as_ref().map_or(Audience::Public, |approval| approval.authority.audience)
    }

    /// With the reply to the one who clicked.
    pub fn changes(&self, person: &Person, env: &Env) -> (String, Vec<Change>) {
        let Click { address, user, is_answered_inline, .. } = self.click;
        let ((text, named), mut changes, is_stale) = match &self.approval {
            Some(approval) => self.answer(approval, person, env),
            None => (unchanged(&Refusal::NotFound("request"), None), Vec::new(), true),
        };
        let reply =
            format!("{text}{}.", named.as_ref().map(|it| format!(" {it}")).unwrap_or_default());
        let key = env.ids.next::<Uuid>().to_string();
        changes.extend((!is_answered_inline).then(|| private(address, user, key, text, named)));
        let approval = self.approval.as_ref().map(|it| it.id);
        let stale = self.copy.clone().filter(|_| is_stale);
        changes
            .extend(stale.map(|message| errand(address, Post::StalePrompt { message, approval })));
        (reply, changes)
    }

    /// Also says whether the clicked prompt no longer shows the truth.
    fn answer(
        &self,
        approval: &Approval,
        person: &Person,
        env: &Env,
    ) -> (Words, Vec<Change>, bool) {
        let Action { choice, scope, option, .. } = self.click.action;
        let options = approval.question().map(|question| question.options);
        let picked = match (option, &self.click.reply, &options) {
            (None, None, _) => None,
            (None, Some(words), Some(options)) => Some(AskUser::meant(options, words).to_owned()),
            (Some(index), _, Some(options)) if index < options.len() => options.get(index).cloned(),
            _ => return (unchanged(&"that is no answer to this request", None), Vec::new(), false),
        };
        let typed = self.click.note.as_ref().map(|note| text::head(note, limits::NOTE).to_owned());
        let verdict = NewAnswer { choice, scope, note: picked.or(typed) };
        let (outcome, changes) = machine::answer(approval, &self.others, person, &verdict, env);
        let is_stale = approval.settlement.is_some()
            || matches!(outcome, Ok(()) | Err(AnswerRefusal::Settled(_)));
        let words = match outcome {
            Ok(()) => (machine::acknowledgement(approval, person, &verdict, &changes, env), None),
            Err(refusal) => refused(&refusal, &approval.authority.requester),
        };
        (words, changes, is_stale)
    }
}

/// A sentence, and the person whom it ends by naming.
type Words = (String, Option<PersonId>);

fn refused(refusal: &AnswerRefusal, requester: &PersonId) -> Words {
    match refusal {
        AnswerRefusal::NotEntitled(approvers) if *approvers == requester.0 => {
            unchanged(&"you are not allowed to answer this request. It waits for", Some(requester))
        }
        AnswerRefusal::Settled(settled @ Settlement::Answered(answer)) => {
            unchanged(&format!("this request was already {} by", settled.state()), Some(&answer.by))
        }
        other => unchanged(other, None),
    }
}

fn unchanged(why: &dyn std::fmt::Display, person: Option<&PersonId>) -> Words {
    (
        format!("That changed nothing: {}", text::excerpt(&why.to_string(), limits::JOB_ABOUT)),
        person.cloned(),
    )
}
