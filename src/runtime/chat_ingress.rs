//! Messages and clicks from any chat platform.

use std::sync::Arc;

use chrono::Utc;
use uuid::Uuid;

use super::ingress::{Door, receipt};
use super::{Hub, Refusal};
use crate::chat::{ChatMessage, Click};
use crate::domain::{
    Address, Change, Claim, Digest, Errand, Person, PersonId, Post, Settlement, Time,
};
use crate::machine::{self, AnswerRefusal, Said, Verdict};
use crate::store::{Store, StoreError};

impl Hub {
    /// A thread is one session. If its channel's audience is changed, it becomes a new one.
    pub async fn chat_message(self: Arc<Self>, message: ChatMessage) -> Result<(), Refusal> {
        let ChatMessage { address, user, id, text, addressed_to_us } = message;
        let people = &self.edges.config.people;
        let person = people.by_account(&address.platform, &user);
        let channel = self
            .edges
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
        let claim = Some(Claim { key, request: key });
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
                // Retention took it just now. The next try begins a new one.
                Err(gone @ Refusal::NotFound(_)) => {
                    Err(StoreError::Conflict(gone.to_string()).into())
                }
                run => Ok(run?.0),
            }
        };
        self.once(Door::Intake, claim, attempt).await.map(drop)
    }

    /// A click that decides is answered by the redrawn prompt, and any other in private.
    pub async fn chat_click(self: Arc<Self>, click: Click) -> Result<(), Refusal> {
        let attempt = async move |hub: &Arc<Self>| {
            let person = hub.edges.config.people.by_account(&click.address.platform, &click.user);
            hub.commit(click_changes(&*hub.store, &click, &person, Utc::now()).await?).await?;
            Ok(Uuid::nil())
        };
        self.once(Door::Control, None, attempt).await.map(drop)
    }
}

pub async fn click_changes(
    store: &dyn Store,
    click: &Click,
    person: &Person,
    now: Time,
) -> Result<Vec<Change>, StoreError> {
    let stale = |approval| {
        errand(&click.address, Post::StalePrompt { message: click.message.clone(), approval })
    };
    let approval = match click.approval {
        Some(id) => store.approval(id).await?,
        None => None,
    };
    let Some(approval) = approval else {
        return Ok(vec![
            errand(&click.address, private(&click.user, &Refusal::NotFound("request"), None)),
            stale(None),
        ]);
    };

    let (outcome, mut changes) =
        machine::answer(&approval, person, Verdict { choice: click.choice, note: None }, now);
    if let Err(refusal) = &outcome {
        changes.push(errand(&click.address, refused(&click.user, refusal)));
    }
    // The clicked message may be a second copy of the prompt, which nothing else would redraw.
    let still_open = matches!(outcome, Err(AnswerRefusal::NotEntitled(_) | AnswerRefusal::Damaged))
        && approval.settlement.is_none();
    if !still_open && store.prompt_message(approval.id).await?.as_ref() != Some(&click.message) {
        changes.push(stale(Some(approval.id)));
    }
    Ok(changes)
}

fn refused(user: &str, refusal: &AnswerRefusal) -> Post {
    match refusal {
        AnswerRefusal::NotEntitled(requester) => private(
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
