//! Chat platforms. An adapter translates; who may do what is decided elsewhere.

mod action;
mod api;
mod card;
mod dialect;
mod discord;
mod inbound;
mod json;
mod kind;
mod markdown;
mod matrix;
mod mattermost;
mod message;
#[cfg(any(test, fuzzing))]
pub mod properties;
mod slack;
mod socket;
mod split;
mod telegram;
#[cfg(test)]
mod tests;

use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

pub use self::action::Action;
pub use self::card::{Prompt, Resolution};
pub use self::dialect::Dialect;
pub use self::inbound::{Callback, ChatMessage, Click, Ear, Earlier, Rejection, Upload};
pub use self::kind::{Account, Key, KeyForm, PlatformKind};
pub use self::markdown::markdown;
pub use self::message::{Block, Content, Mention, Span, verbatim};
use crate::domain::{Address, Time};

pub const PLATFORMS: &[PlatformKind] =
    &[slack::KIND, discord::KIND, mattermost::KIND, telegram::KIND, matrix::KIND];

type Result<T> = std::result::Result<T, PostError>;

/// What `layby doctor` found right, or what must be mended.
pub type Checked = std::result::Result<String, String>;

#[async_trait(?Send)]
pub trait Platform: Send + Sync {
    /// That of its [`PlatformKind`].
    fn name(&self) -> &'static str;

    fn dialect(&self) -> &Dialect;

    /// Authenticates a request that the platform sent us, and returns the body of the reply.
    async fn receive(
        &self,
        _callback: &Callback<'_>,
        _now: Time,
        _ear: &dyn Ear,
    ) -> std::result::Result<Option<Value>, Rejection> {
        Err(Rejection::NoSuchEndpoint)
    }

    /// Holds one connection until it ends. Where the platform calls us, it never returns.
    async fn listen(&self, _ear: &dyn Ear) -> Result<()> {
        std::future::pending().await
    }

    /// Returns the message's id. `key` is the same each time that this post is tried.
    async fn post(&self, to: &Address, key: &str, content: &Content) -> Result<String>;

    /// Looks for a post that may have arrived although we never heard so.
    async fn find(&self, _at: &Address, _key: &str) -> Result<Option<String>> {
        Ok(None)
    }

    async fn redraw(&self, at: &Address, message: &str, content: &Content) -> Result<()>;

    /// Words for one user. Others see them too where the platform has no private messages.
    async fn whisper(&self, at: &Address, user: &str, key: &str, words: Vec<Span>) -> Result<()> {
        self.post(at, key, &Content::addressed(user, words)).await.map(drop)
    }

    /// Returns how soon the signal must be renewed.
    async fn typing(&self, _at: &Address, _is_on: bool) -> Result<Duration> {
        Ok(Duration::MAX)
    }

    /// The messages of a thread before this one, oldest first.
    async fn earlier(&self, _message: &ChatMessage) -> Result<Vec<Earlier>> {
        Ok(Vec::new())
    }

    /// It stops once it has more than `most` bytes.
    async fn download(&self, _upload: &Upload, _most: usize) -> Result<Vec<u8>> {
        Err(PostError::Refused(format!("{} has no files", self.name())))
    }

    /// The users of a group.
    async fn members(&self, _group: &str) -> Result<Vec<String>> {
        Err(PostError::Refused(format!("{} has no groups", self.name())))
    }

    /// Checks the tokens, the scopes and these channels, and posts nothing.
    async fn check(&self, _channels: &[&str]) -> Vec<Checked> {
        Vec::new()
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PostError {
    /// Nothing was posted.
    #[error("the platform asked us to slow down")]
    RateLimited(Duration),
    /// The post may exist all the same.
    #[error("{0}")]
    Down(String),
    /// Nothing was posted, and nothing will be until an admin mends a token, scope or channel.
    #[error("{0}")]
    Misconfigured(String),
    /// An error that we do not know, which may pass.
    #[error("{0}")]
    Unexplained(String),
    /// This post will never be taken.
    #[error("{0}")]
    Refused(String),
}

impl PostError {
    /// Only the errors that pass by themselves. The others become `None`.
    pub fn unless_lasting<T>(outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(passing @ (Self::Down(_) | Self::RateLimited(_))) => Err(passing),
            Err(lasting) => {
                tracing::debug!("{lasting}");
                Ok(None)
            }
        }
    }
}
