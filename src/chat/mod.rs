//! Chat platforms. An adapter translates; who may do what is decided elsewhere.

mod slack;

use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

#[cfg(any(test, fuzzing))]
pub use self::slack::properties;
use crate::config::{Channel, Config, ConfigError};
use crate::domain::{
    Address, ApprovalId, ApprovalState, AskUser, CallStatus, Cause, Choice, RequestKind, Scope,
    Terms, Time,
};

#[async_trait]
pub trait Platform: Send + Sync {
    /// As in its routes, its config table and people's account ids.
    fn name(&self) -> &'static str;

    fn channel(&self, id: &str) -> Option<&Channel>;

    /// Authenticates and reads a request that the platform sent us.
    fn receive(&self, callback: &Callback, now: Time) -> Result<Incoming, Rejection>;

    /// Cuts a text into parts that each fit one message.
    fn split(&self, text: &str) -> Vec<String>;

    /// Returns the message's id. `key` lets [`Platform::find`] recognise the message.
    async fn post(&self, to: &Address, key: &str, content: &Content) -> Result<String, PostError>;

    /// Looks for a post that may have arrived although we never heard so.
    async fn find(&self, at: &Address, key: &str) -> Result<Option<String>, PostError>;

    async fn redraw(&self, at: &Address, message: &str, content: &Content)
    -> Result<(), PostError>;

    /// Shows one user alone a sentence, which ends by naming `person`.
    async fn whisper(
        &self,
        at: &Address,
        user: &str,
        text: &str,
        person: Option<Mention>,
    ) -> Result<(), PostError>;
}

pub fn platforms(config: &Config) -> Result<Vec<Box<dyn Platform>>, ConfigError> {
    let mut platforms: Vec<Box<dyn Platform>> = Vec::new();
    if let Some(slack) = &config.slack {
        platforms.push(Box::new(slack::Slack::new(slack)?));
    }
    Ok(platforms)
}

/// An HTTP request to `/chat/<platform>/<endpoint>`.
pub struct Callback<'a> {
    pub endpoint: &'a str,
    pub header: &'a dyn Fn(&str) -> Option<&'a str>,
    pub body: &'a [u8],
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Rejection {
    #[error("the platform has no such endpoint")]
    NoSuchEndpoint,
    #[error("{0}")]
    NotAuthentic(&'static str),
    #[error("the body cannot be read: {0}")]
    Malformed(String),
}

#[derive(Debug, PartialEq)]
pub enum Incoming {
    /// To be answered with this body.
    Handshake(Value),
    Message(ChatMessage),
    Click(Click),
    Ignored,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ChatMessage {
    pub address: Address,
    pub user: String,
    /// Unique in its channel, and the same each time that the platform sends it.
    pub id: String,
    pub text: String,
    /// It mentions the bot or is a direct message.
    pub addressed_to_us: bool,
}

/// A button only names a request. All authority comes from who the platform says clicked.
#[derive(Debug, Clone, PartialEq)]
pub struct Click {
    pub address: Address,
    pub user: String,
    pub message: String,
    pub approval: Option<ApprovalId>,
    pub choice: Choice,
    pub scope: Option<Scope>,
    /// Which of a question's options, from 0.
    pub option: Option<usize>,
    /// The same answer goes to the other requests of its park.
    pub whole_park: bool,
}

pub enum Content {
    Text {
        text: String,
        scripted: bool,
    },
    Prompt(Box<Prompt>),
    /// A line that tells a prompt's approvers that it still waits.
    Reminder(Box<Prompt>),
}

/// Every text in it is untrusted.
pub struct Prompt {
    pub approval: ApprovalId,
    pub kind: RequestKind,
    /// It is shown in place of the call.
    pub question: Option<AskUser>,
    pub requester: Mention,
    pub agent: Option<String>,
    /// Set if a job began the work.
    pub cause: Option<Box<Cause>>,
    pub tool: String,
    /// The whole call, or a diff of what it does to a file.
    pub arguments: String,
    pub rationale: Option<String>,
    pub terms: Terms,
    /// Whose yes it needs, in words.
    pub approvers: String,
    /// Those who could still give one.
    pub awaited: Vec<Mention>,
    pub votes: Vec<Mention>,
    pub park_size: usize,
    pub expires_at: Option<Time>,
    pub may_have_run: bool,
    /// Buttons are shown only while this is `None`.
    pub resolution: Option<Resolution>,
}

pub struct Resolution {
    pub state: ApprovalState,
    pub by: Option<Mention>,
    /// The person's note, or why it was withdrawn.
    pub remark: Option<String>,
    /// What the answer stored.
    pub granted: Option<String>,
    pub call_status: Option<CallStatus>,
}

pub struct Mention {
    /// From the config, if it names them.
    pub name: Option<String>,
    /// Their id on this platform, if they have one.
    pub user: Option<String>,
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
