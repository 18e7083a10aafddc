//! The service's side of every chat platform: what it hears, and keeping its connections up.

pub mod click;
mod connections;
mod groups;
mod message;
mod typing;

use std::sync::Arc;

use async_trait::async_trait;

pub use self::typing::Typing;
use super::{Hub, Refusal};
use crate::chat::{ChatMessage, Click, Ear, Platform, PostError};
use crate::domain::{Address, Bookmark, Change, Claim, Digest, Errand, PersonId, Post};
use crate::store::StoreError;

/// The service, as one platform's adapter sees it.
#[derive(Clone)]
pub struct Listener {
    pub hub: Arc<Hub>,
    pub platform: Arc<dyn Platform>,
}

impl Listener {
    /// A new token keeps the place in the stream, and a new server does not.
    fn bookmark(&self) -> Bookmark {
        let (settings, name) = (self.hub.edges.settings(), self.platform.name());
        let server = settings.config.chat(name).map(|chat| &chat.account.api_base);
        Bookmark::Named(Digest::of(&("cursor", name, server)))
    }
}

fn not_taken(cause: impl ToString) -> PostError {
    PostError::Down(cause.to_string())
}

/// Damage does not heal, and the events behind this one must not wait for it.
fn passed_over(refusal: Refusal) -> Result<String, PostError> {
    let Refusal::Store(damage @ StoreError::Damaged(_)) = refusal else {
        return Err(not_taken(refusal));
    };
    tracing::error!("a chat message or click is dropped: {damage}");
    Ok("That changed nothing: its stored record is damaged.".to_owned())
}

#[async_trait(?Send)]
impl Ear for Listener {
    fn admits(&self, channel: &str, user: &str, is_direct: bool) -> bool {
        let (settings, name) = (self.hub.edges.settings(), self.platform.name());
        let (at, person) =
            (Address::new(name, channel, ""), settings.config.people.by_account(name, user));
        settings
            .config
            .chat(name)
            .and_then(|it| it.admit(&at, &person, is_direct.then_some(user)))
            .is_some()
    }

    fn channels(&self) -> Vec<String> {
        let settings = self.hub.edges.settings();
        let listed = settings.config.chat(self.platform.name()).map(|chat| chat.channel_ids());
        listed.into_iter().flatten().map(str::to_owned).collect()
    }

    async fn message(&self, message: ChatMessage) -> Result<(), PostError> {
        self.hear(message).await.or_else(|refusal| passed_over(refusal).map(drop))
    }

    async fn click(&self, click: Click) -> Result<String, PostError> {
        self.hub.clone().chat_click(click).await.or_else(passed_over)
    }

    async fn tell(&self, at: &Address, user: &str, key: &str, text: &str) -> Result<(), PostError> {
        self.hub.clone().tell_user(at, user, claim(at, key), text).await.map_err(not_taken)
    }

    async fn cursor(&self) -> Result<Option<String>, PostError> {
        self.hub.store.bookmark(self.bookmark()).await.map_err(not_taken)
    }

    async fn keep_cursor(&self, cursor: String) -> Result<(), PostError> {
        self.hub.commit(vec![Change::Bookmark(self.bookmark(), cursor)]).await.map_err(not_taken)
    }

    fn connected(&self) {
        if self.hub.troubles.set(self.platform.name(), None).is_some() {
            tracing::info!("connected to {}", self.platform.name());
        }
    }

    fn given_up(&self, why: &str) {
        tracing::error!("{why}");
        self.hub.troubles.set(self.platform.name(), Some(why.to_owned()));
    }

    fn groups_changed(&self) {
        self.hub.new_members.notify_one();
    }
}

/// By which a message or a click is known when it comes again.
fn claim(at: &Address, id: &str) -> Claim {
    let key = Digest::of(&(&at.platform, &at.channel, id));
    Claim { key, request: key }
}

fn private(
    at: &Address,
    user: &str,
    key: String,
    text: String,
    person: Option<PersonId>,
) -> Change {
    errand(at, Post::Private { key, user: user.to_owned(), text, person })
}

fn errand(address: &Address, post: Post) -> Change {
    Change::Errand(Errand::Chat { address: address.clone(), post })
}
