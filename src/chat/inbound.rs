//! What platforms send us, in no platform's shape.

use async_trait::async_trait;

use super::{Action, PostError, Result};
use crate::domain::{Address, ApprovalId, Choice, Slash, Time};

const REPLAY_WINDOW_SECONDS: u64 = 300;

/// The service, as one adapter sees it. What it has taken is stored, and may be acknowledged.
#[async_trait(?Send)]
pub trait Ear {
    /// Whether the config lets that user talk there. It spares work on what would be ignored.
    fn admits(&self, channel: &str, user: &str, is_direct: bool) -> bool;

    /// Those that the config lists.
    fn channels(&self) -> Vec<String>;

    async fn message(&self, message: ChatMessage) -> Result<()>;

    /// Returns what to tell the one who clicked.
    async fn click(&self, click: Click) -> Result<String>;

    /// Has a user told something, once for each key.
    async fn tell(&self, at: &Address, user: &str, key: &str, text: &str) -> Result<()>;

    /// How far the platform's stream has been read.
    async fn cursor(&self) -> Result<Option<String>>;

    async fn keep_cursor(&self, cursor: String) -> Result<()>;

    /// From now on nothing is missed.
    fn connected(&self);

    /// Reports that no other connection will be tried.
    fn given_up(&self, why: &str);

    fn groups_changed(&self);
}

/// An HTTP request to `/chat/<platform>` or `/chat/<platform>/<endpoint>`.
pub struct Callback<'a> {
    pub endpoint: &'a str,
    pub header: &'a dyn Fn(&str) -> Option<&'a str>,
    pub body: &'a [u8],
}

impl Callback<'_> {
    pub(super) fn proof(&self, header: &str) -> std::result::Result<&str, Rejection> {
        (self.header)(header).ok_or(Rejection::NotAuthentic("the request is not signed"))
    }

    /// A header's time of signing, if that is recent.
    pub(super) fn signed_at(
        &self,
        header: &str,
        now: Time,
    ) -> std::result::Result<&str, Rejection> {
        let is_recent = |sent: i64| sent.abs_diff(now.timestamp()) <= REPLAY_WINDOW_SECONDS;
        Some(self.proof(header)?)
            .filter(|it| it.parse().is_ok_and(is_recent))
            .ok_or(Rejection::NotAuthentic("the request's timestamp is more than five minutes off"))
    }

    pub(super) fn json(&self) -> std::result::Result<serde_json::Value, Rejection> {
        super::json::read(self.body).map_err(Rejection::malformed)
    }

    /// A form's fields, as an object.
    pub(super) fn form(&self) -> std::result::Result<serde_json::Value, Rejection> {
        let fields: Vec<(String, String)> =
            serde_urlencoded::from_bytes(self.body).map_err(Rejection::malformed)?;
        Ok(fields.into_iter().collect())
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Rejection {
    #[error("the platform has no such endpoint")]
    NoSuchEndpoint,
    #[error("{0}")]
    NotAuthentic(&'static str),
    #[error("the body cannot be read: {0}")]
    Malformed(String),
    #[error(transparent)]
    NotTaken(#[from] PostError),
}

impl Rejection {
    pub(super) const MISMATCH: Self = Self::NotAuthentic("the signature does not match");

    pub(super) fn malformed(error: impl ToString) -> Self {
        Self::Malformed(error.to_string())
    }
}

/// A person's message. No adapter passes on a bot's.
#[derive(Debug, Clone, PartialEq)]
pub struct ChatMessage {
    /// Where an answer goes.
    pub address: Address,
    pub user: String,
    /// Unique in its channel, and the same each time that the platform sends it.
    pub id: String,
    /// Less our name at its start.
    pub text: String,
    pub is_direct: bool,
    pub names_us: bool,
    /// It replies to a message of ours.
    pub answers_us: bool,
    /// The message that it replies to.
    pub quoted: Option<Earlier>,
    pub uploads: Vec<Upload>,
}

impl ChatMessage {
    pub(super) fn new(address: Address, user: &str, id: &str, text: &str) -> Self {
        Self {
            address,
            user: user.to_owned(),
            id: id.to_owned(),
            text: text.trim().to_owned(),
            is_direct: false,
            names_us: false,
            answers_us: false,
            quoted: None,
            uploads: Vec::new(),
        }
    }

    /// Notes whether it has that name of ours, and takes the name off its start unless that is all.
    pub(super) fn heed(&mut self, name: &str) {
        let (text, name) = (self.text.to_ascii_lowercase(), name.to_ascii_lowercase());
        let goes_on = |rest: &str| {
            let rest = rest.trim_start_matches(['.', '-', '_', ':']);
            !name.ends_with('>') && rest.starts_with(char::is_alphanumeric)
        };
        let is_whole = |at: &usize| {
            let follows = text.get(..*at).is_some_and(|it| it.ends_with(char::is_alphanumeric));
            !follows && !text.get(at + name.len()..).is_some_and(goes_on)
        };
        let first = text.match_indices(&name).map(|(at, _)| at).find(is_whole);
        self.names_us |= first.is_some();
        let rest = self.text.get(name.len()..).filter(|_| first == Some(0));
        let rest = rest.map(|rest| rest.trim_start_matches([':', ',']).trim());
        if let Some(rest) = rest.filter(|rest| !rest.is_empty()) {
            self.text = rest.to_owned();
        }
    }

    pub fn is_addressed(&self) -> bool {
        self.is_direct || self.names_us || self.answers_us
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Earlier {
    pub author: String,
    pub text: String,
}

impl Earlier {
    /// An alert often has its words in fields beside its text.
    pub(super) fn new<'a>(author: &str, texts: impl IntoIterator<Item = &'a str>) -> Self {
        let texts: Vec<_> = texts.into_iter().filter(|text| !text.trim().is_empty()).collect();
        Self { author: author.to_owned(), text: texts.join("\n") }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Upload {
    pub name: String,
    /// As the platform states it.
    pub size: u64,
    /// Its id or its URL.
    pub source: String,
}

/// A button only names a request. All authority comes from who the platform says clicked.
#[derive(Debug, Clone, PartialEq)]
pub struct Click {
    pub address: Address,
    pub user: String,
    /// Set where the platform can send a click twice.
    pub id: Option<String>,
    /// The prompt that was clicked, if that is known.
    pub message: Option<String>,
    pub approval: Option<ApprovalId>,
    pub action: Action,
    pub note: Option<String>,
    /// Words that answer a question.
    pub reply: Option<String>,
    /// The adapter passes the reply on, so it is not posted.
    pub is_answered_inline: bool,
}

impl Click {
    pub fn new(address: Address, user: &str, (approval, action): (ApprovalId, Action)) -> Self {
        Self {
            address,
            user: user.to_owned(),
            id: None,
            message: None,
            approval: Some(approval),
            action,
            note: None,
            reply: None,
            is_answered_inline: false,
        }
    }

    /// `/approve`, `/deny` or `/answer` with a request's id, which needs no session.
    pub fn typed(address: &Address, user: &str, text: &str) -> Option<Self> {
        let (request, choice, note, reply) = match Slash::parse(text)? {
            Slash::Decide { request, choice, note } => (request, choice, note, None),
            Slash::Answer { question, text } => (question?, Choice::Once, None, Some(text)),
            _ => return None,
        };
        let answer = (request.parse().ok()?, choice.into());
        Some(Self { note, reply, ..Self::new(address.clone(), user, answer) })
    }
}

/// Carries out a command that the platform itself knows, and returns the reply.
pub(super) async fn native_command(
    ear: &dyn Ear,
    at: &Address,
    user: &str,
    (name, words): (&str, &str),
) -> Result<String> {
    match Click::typed(at, user, &format!("{name} {words}")) {
        Some(click) => ear.click(Click { is_answered_inline: true, ..click }).await,
        None => Ok("Write /approve or /deny and the id that the prompt shows. \
                    For other commands, mention me in the thread."
            .to_owned()),
    }
}
