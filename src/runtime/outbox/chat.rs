//! Posts to a chat thread.

use std::time::Duration;

use super::Setback;
use crate::chat::{Content, Mention, Platform, PostError, Prompt, Resolution};
use crate::config::People;
use crate::domain::{
    Address, Approval, ApprovalId, Change, Event, EventKind, Message, PersonId, Post, RunId,
    SessionId, Time, limits, rationale, text,
};
use crate::policy::panel;
use crate::store::{Store, StoreError};

pub const UNTIL_MENDED: Duration = Duration::from_secs(30);
const NO_SUCH_REQUEST: &str =
    "This request can no longer be answered: the service has no record of it.";

/// How far one errand has got, across its attempts.
pub struct Progress {
    parts_posted: usize,
    /// The next post may have arrived already.
    unsure: bool,
    unexplained_errors: u32,
}

impl Progress {
    pub fn new(inherited: bool) -> Self {
        Self { parts_posted: 0, unsure: inherited, unexplained_errors: 0 }
    }
}

pub struct Thread<'a> {
    store: &'a dyn Store,
    people: &'a People,
    platform: &'a dyn Platform,
    address: &'a Address,
    progress: &'a mut Progress,
    /// Whose events learn of a post that is given up.
    subject: Option<(SessionId, RunId)>,
}

#[derive(thiserror::Error, Debug)]
enum Fault {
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
        Self { store, people, platform, address, progress, subject: None }
    }

    /// One attempt. Returns what to commit with the errand's end.
    pub async fn deliver(mut self, post: &Post, now: Time) -> Result<Vec<Change>, Setback> {
        let retry =
            |cause: &dyn ToString, after| Err(Setback::Retry { cause: cause.to_string(), after });
        match self.send(post).await {
            Ok(change) => Ok(change.into_iter().collect()),
            Err(Fault::Store(error)) => Err(error.into()),
            Err(Fault::Post(error @ PostError::RateLimited(pause))) => retry(&error, Some(pause)),
            Err(Fault::Post(PostError::Misconfigured(cause))) => retry(&cause, Some(UNTIL_MENDED)),
            Err(Fault::Post(PostError::Down(cause))) => {
                self.progress.unsure = true;
                retry(&cause, None)
            }
            Err(Fault::Post(PostError::Unexplained(cause)))
                if self.progress.unexplained_errors < limits::UNEXPLAINED_RETRIES =>
            {
                self.progress.unexplained_errors += 1;
                self.progress.unsure = true;
                retry(&cause, None)
            }
            Err(Fault::Post(PostError::Refused(cause) | PostError::Unexplained(cause))) => {
                tracing::error!(channel = self.address.channel, "a post is given up: {cause}");
                let kind = EventKind::DeliveryFailed { cause };
                Ok(self
                    .subject
                    .map(|(session, run)| {
                        Change::Event(session, Event { at: now, run, spawn_call: None, kind })
                    })
                    .into_iter()
                    .collect())
            }
        }
    }

    async fn send(&mut self, post: &Post) -> Result<Option<Change>, Fault> {
        match post {
            Post::Ending(run) => self.post_ending(*run).await?,
            Post::Said { run, position } => {
                if let Some(Message::Reply(reply)) =
                    self.store.messages(*run, *position..position + 1).await?.pop()
                {
                    self.post_text(&format!("{run}/{position}"), &reply.text, reply.model.scripted)
                        .await?;
                }
            }
            Post::Prompt(approval) => {
                let content = self.prompt(Some(*approval)).await?;
                let Some(message) = self.store.prompt_message(*approval, self.address).await?
                else {
                    // Retention waits only for a session's own thread, and has taken the request.
                    if !matches!(content, Content::Prompt(_)) {
                        return Ok(None);
                    }
                    let message = self.post_once(&approval.to_string(), &content).await?;
                    let (approval, address) = (*approval, self.address.clone());
                    return Ok(Some(Change::PromptPosted { approval, address, message }));
                };
                self.platform.redraw(self.address, &message, &content).await?;
            }
            Post::Reminder { approval, due } => {
                if let Content::Prompt(prompt) = self.prompt(Some(*approval)).await?
                    && prompt.resolution.is_none()
                {
                    let key = format!("{approval}/{}", due.timestamp_millis());
                    self.post_once(&key, &Content::Reminder(prompt)).await?;
                }
            }
            Post::StalePrompt { message, approval } => {
                let content = self.prompt(*approval).await?;
                self.platform.redraw(self.address, message, &content).await?;
            }
            Post::Private { user, text, person } => {
                match self
                    .platform
                    .whisper(
                        self.address,
                        user,
                        text,
                        person.as_ref().map(|person| self.mention(person)),
                    )
                    .await
                {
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
        let Some(run) = self.store.run(id).await?.map(|status| status.run) else {
            return Ok(());
        };
        self.subject = Some((run.session(), id));
        let text = run.ending().map_or_else(String::new, |ending| match &ending.failure {
            Some(failure) => {
                format!("{}\n\nThis turn {} ({failure}).", ending.output, ending.outcome().verb())
            }
            None => ending.output.clone(),
        });
        let footer = run.ending().and_then(|ending| ending.footer.as_ref());
        let text = footer.map_or(text.clone(), |footer| format!("{text}\n\n{footer}"));
        Ok(self
            .post_text(&id.to_string(), &text, run.model.is_some_and(|model| model.scripted))
            .await?)
    }

    pub(super) async fn post_text(
        &mut self,
        key: &str,
        text: &str,
        scripted: bool,
    ) -> Result<(), PostError> {
        let parts = self.platform.split(text.trim()).into_iter().enumerate();
        for (index, text) in
            parts.skip(self.progress.parts_posted).filter(|(_, text)| !text.trim().is_empty())
        {
            self.post_once(&format!("{key}/{index}"), &Content::Text { text, scripted }).await?;
            self.progress.parts_posted = index + 1;
        }
        Ok(())
    }

    /// Where looking is not allowed it posts anyway: twice is better than never.
    async fn post_once(&mut self, key: &str, content: &Content) -> Result<String, PostError> {
        if self.progress.unsure {
            match self.platform.find(self.address, key).await {
                Ok(Some(message)) => return Ok(message),
                Ok(None)
                | Err(
                    PostError::Misconfigured(_) | PostError::Refused(_) | PostError::Unexplained(_),
                ) => self.progress.unsure = false,
                Err(error) => return Err(error),
            }
        }
        self.platform.post(self.address, key, content).await
    }

    async fn prompt(&mut self, id: Option<ApprovalId>) -> Result<Content, StoreError> {
        let approval = match id {
            Some(id) => self.store.approval(id).await?,
            None => None,
        };
        let Some(approval) = approval else {
            return Ok(Content::Text { text: NO_SUCH_REQUEST.to_owned(), scripted: false });
        };
        self.subject = Some((approval.authority.session, approval.run));
        let Approval { authority, call, terms, .. } = &approval;
        let voters: Vec<_> = approval.approvers().collect();
        let mut awaited = panel::members(terms, &authority.requester, &self.people.roster);
        awaited.retain(|member| !voters.contains(&member));
        let resolution = approval.settlement.as_ref().map(|settlement| Resolution {
            state: settlement.state(),
            by: settlement.answer().map(|answer| self.mention(&answer.by)),
            granted: settlement
                .answer()
                .and_then(|it| terms.describe_offer(&call.tool, it.choice, it.scope)),
            remark: settlement.remark().map(str::to_owned),
            call_status: approval.call_status,
        });
        Ok(Content::Prompt(Box::new(Prompt {
            approval: approval.id,
            kind: approval.kind,
            question: approval.question(),
            requester: self.mention(&authority.requester),
            agent: approval.agent.clone(),
            cause: authority.cause.clone(),
            tool: call.tool.clone(),
            arguments: approval
                .diff
                .clone()
                .unwrap_or_else(|| text::describe_arguments(&call.arguments)),
            rationale: rationale(&call.arguments).map(str::to_owned),
            terms: terms.clone(),
            approvers: terms.approvers(&authority.requester),
            awaited: awaited.iter().map(|member| self.mention(member)).collect(),
            votes: approval.votes.iter().map(|vote| self.mention(&vote.by)).collect(),
            park_size: approval.park_size,
            expires_at: approval.expires_at(),
            may_have_run: approval.may_have_run,
            resolution,
        })))
    }

    fn mention(&self, person: &PersonId) -> Mention {
        let user = self.people.user_on(self.platform.name(), person);
        let goes_by_account = user.is_some() && person.0.contains(':');
        Mention { name: (!goes_by_account).then(|| person.to_string()), user }
    }
}
