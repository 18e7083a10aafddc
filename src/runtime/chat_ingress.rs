//! Messages and clicks from any chat platform.

use std::sync::Arc;

use uuid::Uuid;

use super::ingress::{Door, receipt};
use super::{Hub, Refusal, load};
use crate::chat::{ChatMessage, Click};
use crate::domain::{
    Address, Approval, Audience, Change, Claim, Digest, Errand, Person, PersonId, Post, Settlement,
};
use crate::machine::{self, AnswerRefusal, Env, Said, Verdict};
use crate::store::{Store, StoreError};

impl Hub {
    /// A thread is one session. If its channel's audience is changed, it becomes a new one.
    pub async fn chat_message(self: Arc<Self>, message: ChatMessage) -> Result<(), Refusal> {
        let ChatMessage { address, user, id, text, addressed_to_us } = message;
        let settings = self.edges.settings();
        let people = &settings.config.people;
        let person = people.by_account(&address.platform, &user);
        let channel = settings
            .platform(&address.platform)
            .and_then(|platform| platform.channel(&address.channel));
        let Some(audience) = channel
            .filter(|channel| people.may_talk(&person, channel))
            .map(|channel| channel.audience)
        else {
            if addressed_to_us {
                tracing::info!(?address.channel, ?user, "ignored a message: the config does not list the channel or the person");
            }
            return Ok(());
        };
        let key = Digest::of(&(&address.platform, &address.channel, id));
        let (claim, door) = (Some(Claim { key, request: key }), Door::for_message(&text));
        let attempt = async move |hub: &Arc<Self>| {
            let session = match hub.store.session_at(&address, audience).await? {
                Some(session) => session,
                None if addressed_to_us => {
                    hub.new_session(audience, &person, Some(address.clone()), None).await?
                }
                None => return Ok(Uuid::nil()),
            };
            let said = Said { by: person.id.clone(), text: text.clone(), unattended: false, claim };
            match hub.tell_session(session, said).await {
                Err(Refusal::QueueFull(full)) => {
                    let told = errand(&address, private(&user, &full, None));
                    hub.commit([told].into_iter().chain(receipt(claim, session.0)).collect())
                        .await?;
                    Ok(session.0)
                }
                // Retention or `/new` took it just now. The next try finds or begins another.
                Err(gone @ (Refusal::NotFound(_) | Refusal::Closed(_))) => {
                    Err(StoreError::Conflict(gone.to_string()).into())
                }
                run => Ok(run?.0),
            }
        };
        self.once(door, claim, attempt).await.map(drop)
    }

    /// A click that decides is answered by the redrawn prompt, and any other in private.
    pub async fn chat_click(self: Arc<Self>, click: Click) -> Result<(), Refusal> {
        let attempt = async move |hub: &Arc<Self>| {
            let settings = hub.edges.settings();
            let person = settings.config.people.by_account(&click.address.platform, &click.user);
            let clicked = Clicked::read(&*hub.store, &click).await?;
            let changes = hub.with_env(clicked.audience(), |env| clicked.changes(&person, env));
            hub.commit(changes.await?).await?;
            Ok(Uuid::nil())
        };
        self.once(Door::Control, None, attempt).await.map(drop)
    }
}

/// A click, and what it is aimed at.
pub struct Clicked<'a> {
    click: &'a Click,
    approval: Option<Approval>,
    others: Vec<Approval>,
    /// The clicked message is a second copy of the prompt, which nothing else would redraw.
    is_copy: bool,
}

impl<'a> Clicked<'a> {
    pub async fn read(store: &dyn Store, click: &'a Click) -> Result<Self, StoreError> {
        let mut clicked = Self { click, approval: None, others: Vec::new(), is_copy: true };
        if let Some(id) = click.approval {
            clicked.approval = store.approval(id).await?;
            let posted = store.prompt_message(id, &click.address).await?;
            clicked.is_copy = posted.as_ref() != Some(&click.message);
        }
        if let Some(approval) = clicked.approval.as_ref().filter(|_| click.whole_park) {
            clicked.others = load::rest_of_park(store, approval).await?;
        }
        Ok(clicked)
    }

    pub fn audience(&self) -> Audience {
        self.approval.as_ref().map_or(Audience::Public, |approval| approval.authority.audience)
    }

    pub fn changes(&self, person: &Person, env: &Env) -> Vec<Change> {
        let Click { address, user, message, choice, scope, option, .. } = self.click;
        let stale =
            |approval| errand(address, Post::StalePrompt { message: message.clone(), approval });
        let Some(approval) = &self.approval else {
            let unknown = private(user, &Refusal::NotFound("request"), None);
            return vec![errand(address, unknown), stale(None)];
        };
        let note = option.and_then(|index| approval.question()?.options.into_iter().nth(index));
        let verdict = Verdict { choice: *choice, scope: *scope, note };
        let (outcome, mut changes) = machine::answer(approval, &self.others, person, &verdict, env);
        if let Err(refusal) = &outcome {
            changes.push(errand(address, refused(user, refusal, &approval.authority.requester)));
        }
        let is_true_still = approval.settlement.is_none()
            && !matches!(outcome, Ok(()) | Err(AnswerRefusal::Settled(_)));
        if self.is_copy && !is_true_still {
            changes.push(stale(Some(approval.id)));
        }
        changes
    }
}

fn refused(user: &str, refusal: &AnswerRefusal, requester: &PersonId) -> Post {
    match refusal {
        AnswerRefusal::NotEntitled(approvers) if *approvers == requester.0 => private(
            user,
            &"you are not allowed to answer this request. It waits for",
            Some(requester),
        ),
        AnswerRefusal::Settled(settled @ Settlement::Answered(answer)) => private(
            user,
            &format!("this request was already {} by", settled.state()),
            Some(&answer.by),
        ),
        other => private(user, other, None),
    }
}

fn private(user: &str, why: &dyn std::fmt::Display, person: Option<&PersonId>) -> Post {
    Post::Private {
        user: user.to_owned(),
        text: format!("That changed nothing: {why}"),
        person: person.cloned(),
    }
}

fn errand(address: &Address, post: Post) -> Change {
    Change::Errand(Errand::Chat { address: address.clone(), post })
}
