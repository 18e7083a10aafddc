//! Posts to a chat thread.

use std::path::Path;
use std::time::Duration;

use super::Setback;
use crate::chat::{Block, Content, Mention, Platform, PostError, Span, markdown, verbatim};
use crate::config::People;
use crate::domain::{
    Address, CallId, Change, Event, EventKind, Message, PersonId, Post, RunId, SessionId, Time,
    attachment, limits,
};
use crate::store::{Store, StoreError};

pub const UNTIL_MENDED: Duration = Duration::from_secs(30);
/// Failures in a row after which an outage is reported.
const PATIENCE: u32 = 5;

/// How far one errand has got, across its attempts.
#[derive(Default)]
pub struct Progress {
    parts_posted: usize,
    /// The next post may have arrived already.
    unsure: bool,
    unexplained_errors: u32,
    failures: u32,
    /// The prompt's message, while its file is still to follow.
    pub(super) prompt: Option<String>,
    /// Why the last attempt failed, if someone should know.
    pub trouble: Option<String>,
    /// To be committed before the next attempt.
    pub report: Option<Change>,
}

impl Progress {
    pub fn new(inherited: bool) -> Self {
        Self { unsure: inherited, ..Self::default() }
    }
}

pub struct Thread<'a> {
    pub(super) store: &'a dyn Store,
    pub(super) people: &'a People,
    pub(super) public_url: Option<&'a str>,
    pub(super) platform: &'a dyn Platform,
    pub(super) address: &'a Address,
    pub(super) progress: &'a mut Progress,
    /// Whose events learn of a post that fails.
    pub(super) subject: Option<(SessionId, RunId)>,
}

/// A reply, before it is cut into messages.
pub struct Words<'a> {
    pub text: &'a str,
    pub is_markdown: bool,
    /// The service's own lines below it.
    pub footer: &'a str,
    pub scripted: bool,
}

impl<'a> Words<'a> {
    pub fn markdown(text: &'a str) -> Self {
        Self { text, is_markdown: true, footer: "", scripted: false }
    }
}

#[derive(thiserror::Error, Debug)]
pub(super) enum Fault {
    #[error(transparent)]
    Post(#[from] PostError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl<'a> Thread<'a> {
    pub fn new(
        store: &'a dyn Store,
        platform: &'a dyn Platform,
        people: &'a People,
        address: &'a Address,
        progress: &'a mut Progress,
    ) -> Self {
        Self { store, people, public_url: None, platform, address, progress, subject: None }
    }

    /// A prompt that is cut then links to the console.
    pub fn linking(self, public_url: Option<&'a str>) -> Self {
        Self { public_url, ..self }
    }

    /// One attempt. Returns what to commit with the errand's end.
    pub async fn deliver(
        mut self,
        post: &Post,
        sessions: &Path,
        now: Time,
    ) -> Result<Vec<Change>, Setback> {
        let error = match self.send(post, sessions).await {
            Ok(change) => {
                self.progress.trouble = None;
                return Ok(change.into_iter().collect());
            }
            Err(Fault::Store(error)) => return Err(error.into()),
            Err(Fault::Post(error)) => error,
        };
        let (cause, progress) = (error.to_string(), &mut *self.progress);
        let failed = |cause| {
            let event = |run| Event {
                at: now,
                run,
                spawn_call: None,
                kind: EventKind::PostFailed { detail: cause },
            };
            self.subject.map(|(session, run)| Change::Event(session, event(run)))
        };
        let after = match error {
            PostError::RateLimited(pause) => {
                return Err(Setback::Retry { cause, after: Some(pause) });
            }
            PostError::Misconfigured(_) => Some(UNTIL_MENDED),
            PostError::Down(_) => None,
            PostError::Unexplained(_)
                if progress.unexplained_errors < limits::UNEXPLAINED_RETRIES =>
            {
                progress.unexplained_errors += 1;
                None
            }
            PostError::Refused(_) | PostError::Unexplained(_) => {
                tracing::error!(channel = self.address.channel, "a post is given up: {cause}");
                progress.trouble = Some(format!("a post was given up: {cause}"));
                return Ok(failed(cause).into_iter().collect());
            }
        };
        progress.unsure |= after.is_none();
        progress.failures += 1;
        if after.is_some() || progress.failures >= PATIENCE {
            let is_news = progress.trouble.replace(format!("posts wait: {cause}")).is_none();
            if is_news && matches!(post, Post::Prompt(_)) {
                progress.report = failed(format!(
                    "{cause}; the prompt is tried again, and can be answered elsewhere"
                ));
            }
        }
        Err(Setback::Retry { cause, after })
    }

    async fn send(&mut self, post: &Post, sessions: &Path) -> Result<Option<Change>, Fault> {
        match post {
            Post::Ending(run) => self.post_ending(*run).await?,
            Post::Said { run, position } => {
                if let Some(Message::Reply(reply)) =
                    self.store.messages(*run, *position..position + 1).await?.pop()
                {
                    let words =
                        Words { scripted: reply.model.scripted, ..Words::markdown(&reply.text) };
                    self.post_text(&format!("{run}/{position}"), words).await?;
                }
            }
            Post::Prompt(approval) => return self.post_prompt(*approval).await,
            Post::StillOpen { approval, due } => self.remind(*approval, *due).await?,
            Post::StalePrompt { message, approval } => {
                self.redraw_prompt(*approval, message).await?
            }
            Post::Status { child, is_new } => return self.post_status(*child, *is_new).await,
            Post::File { run, call, name } => self.post_file(*run, *call, name, sessions).await?,
            Post::Private { key, user, text, person } => {
                let person =
                    person.iter().flat_map(|it| [" ".into(), Span::Person(self.mention(it))]);
                let words = [text.into()].into_iter().chain(person).chain([".".into()]).collect();
                match self.platform.whisper(self.address, user, key, words).await {
                    // It would be stale by the time that an admin has acted, and must not hold up the thread.
                    Err(PostError::Misconfigured(cause)) => {
                        return Err(PostError::Refused(cause).into());
                    }
                    whispered => whispered?,
                }
            }
        }
        Ok(None)
    }

    async fn post_ending(&mut self, id: RunId) -> Result<(), Fault> {
        let run = self.store.run(id).await?.map(|status| status.run);
        let Some((run, ending)) = run.as_ref().and_then(|run| Some((run, run.ending()?))) else {
            return Ok(());
        };
        self.subject = Some((run.session(), id));
        let failure = ending
            .failure
            .iter()
            .map(|it| format!("This turn {} ({it}).", ending.outcome().verb()));
        let words = Words {
            text: &ending.output,
            is_markdown: run.command().is_none(),
            footer: &failure.chain(ending.footer.clone()).collect::<Vec<_>>().join("\n\n"),
            scripted: run.model.as_ref().is_some_and(|model| model.scripted),
        };
        Ok(self.post_text(&id.to_string(), words).await?)
    }

    pub(super) async fn post_text(&mut self, key: &str, words: Words<'_>) -> Result<(), PostError> {
        let (dialect, read) =
            (self.platform.dialect(), if words.is_markdown { markdown } else { verbatim });
        let label =
            words.scripted.then(|| Block::Footnote("Scripted reply, not from a model".into()));
        let mut blocks = read(words.text.trim());
        let parts = dialect.split(blocks.clone());
        let is_too_long = parts.len() > limits::REPLY_PARTS;
        if is_too_long {
            blocks = parts.into_iter().next().unwrap_or_default();
            blocks.push(Block::Line(vec![Span::bold(
                "This is too long for a chat. The file has all of it.",
            )]));
        }
        blocks.extend((!words.footer.is_empty()).then(|| Block::Line(Vec::new())));
        blocks.extend(verbatim(words.footer).into_iter().chain(label));
        for (index, part) in
            dialect.split(blocks).into_iter().enumerate().skip(self.progress.parts_posted)
        {
            self.post_once(&format!("{key}/{index}"), &Content::Text(part)).await?;
            self.progress.parts_posted = index + 1;
        }
        match is_too_long {
            true => self.attach(&format!("{key}/file"), "reply.md", words.text).await,
            false => Ok(()),
        }
    }

    async fn post_file(
        &mut self,
        run: RunId,
        call: CallId,
        name: &str,
        sessions: &Path,
    ) -> Result<(), Fault> {
        let Some(session) = self.store.run(run).await?.map(|status| status.run.session()) else {
            return Ok(());
        };
        self.subject = Some((session, run));
        let path = attachment(sessions, session, call);
        let read = tokio::task::spawn_blocking(|| std::fs::read(path)).await;
        let bytes = read.map_err(std::io::Error::other).flatten();
        let bytes = bytes
            .map_err(|error| PostError::Refused(format!("the copy of {name} is gone: {error}")))?;
        Ok(self.attach(&call.to_string(), name, bytes).await?)
    }

    /// A file that the platform will not take holds up nothing: a line says that it is missing.
    pub(super) async fn attach(
        &mut self,
        key: &str,
        name: &str,
        bytes: impl Into<Vec<u8>>,
    ) -> Result<(), PostError> {
        let file = Content::File { name: name.to_owned(), bytes: bytes.into() };
        match self.post_once(key, &file).await {
            Err(
                PostError::Refused(cause)
                | PostError::Misconfigured(cause)
                | PostError::Unexplained(cause),
            ) => {
                tracing::warn!(channel = self.address.channel, "a file is not attached: {cause}");
                let line =
                    Content::Text(verbatim(&format!("{name} could not be attached ({cause}).")));
                self.post_once(&format!("{key}/missing"), &line).await.map(drop)
            }
            posted => posted.map(drop),
        }
    }

    /// Where looking is not allowed it posts anyway: twice is better than never.
    pub(super) async fn post_once(
        &mut self,
        key: &str,
        content: &Content,
    ) -> Result<String, PostError> {
        if self.progress.unsure {
            match PostError::unless_lasting(self.platform.find(self.address, key).await)?.flatten()
            {
                // It may show an earlier state, or lack its buttons.
                Some(message)
                    if matches!(content, Content::Card(_))
                        || key.starts_with(super::status::KEY) =>
                {
                    return self
                        .platform
                        .redraw(self.address, &message, content)
                        .await
                        .map(|()| message);
                }
                Some(message) => return Ok(message),
                None => self.progress.unsure = false,
            }
        }
        self.platform.post(self.address, key, content).await
    }

    pub(super) fn mention(&self, person: &PersonId) -> Mention {
        let user = self.people.user_on(self.platform.name(), person);
        let goes_by_account = user.is_some() && person.0.contains(':');
        Mention { name: (!goes_by_account).then(|| person.to_string()), user }
    }
}
