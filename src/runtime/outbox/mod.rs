//! Carries out stored errands, with retries: in order within a thread or a folder, and
//! side by side otherwise, so one dead channel holds up no other.

pub mod chat;
pub mod dispatch;
mod feed;
mod files;
mod folder;
mod prompt;
mod status;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use tokio::sync::Semaphore;
use tracing::{Instrument, Span};

use super::Hub;
use super::logging::errand_span;
use crate::domain::{Address, Change, Errand, Parcel, limits};
use crate::store::{self, OwedErrand, StoreError};

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Why an errand is not done.
pub enum Setback {
    Retry { cause: String, after: Option<Duration> },
    Store(StoreError),
}

impl From<StoreError> for Setback {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

/// A platform, or one channel of it.
type Reach = (String, Option<String>);

struct Outbox {
    hub: Arc<Hub>,
    /// For each platform and each of its channels, so that one that hangs holds up no other.
    posts: RefCell<HashMap<Reach, Weak<Semaphore>>>,
    writes: Semaphore,
    /// Apart from the posts, so that no prompt waits behind a burst of them.
    outputs: Semaphore,
}

/// Runs until the store fails or is closed.
pub async fn drain(hub: Arc<Hub>) {
    let outbox = Outbox {
        hub,
        posts: RefCell::default(),
        writes: Semaphore::new(limits::ERRANDS_AT_ONCE),
        outputs: Semaphore::new(limits::ERRANDS_AT_ONCE),
    };
    tokio::select! {
        _ = outbox.feed() => {}
        _ = outbox.hub.store.failure() => {}
    }
}

impl Outbox {
    /// Returns it when it is done.
    async fn see_through(&self, job: OwedErrand) -> store::Result<OwedErrand> {
        let span = job.errand.as_ref().map_or_else(Span::none, errand_span);
        self.retry_until_done(&job).instrument(span).await.map(|()| job)
    }

    async fn retry_until_done(&self, job: &OwedErrand) -> store::Result<()> {
        let mut progress = chat::Progress::new(job.inherited);
        let (mut pause, mut last_cause) = (FIRST_PAUSE, String::new());
        let mut edits = self.hub.edges.edits();
        let changes = loop {
            match self.attempt(job, &mut progress).await {
                Ok(changes) => break changes,
                Err(Setback::Store(damage @ StoreError::Damaged(_))) => {
                    tracing::error!("an errand is dropped: {damage}");
                    break Vec::new();
                }
                Err(Setback::Store(error)) => return Err(error),
                Err(Setback::Retry { cause, after }) => {
                    if cause != last_cause {
                        tracing::warn!("{cause}; trying again until it works");
                    }
                    // An edit of the config may be just what it waits for.
                    let wait = after.map_or(pause, |after| after.max(FIRST_PAUSE));
                    let _ = tokio::time::timeout(wait, edits.next()).await;
                    (pause, last_cause) = (LONGEST_PAUSE.min(pause * 2), cause);
                }
            }
        };
        let done = Change::ErrandDone(job.sequence);
        match self.hub.commit(changes.iter().cloned().chain([done.clone()]).collect()).await {
            // Retention has just taken the session that was to be told.
            Err(StoreError::Conflict(_)) => {
                let rest = changes.into_iter().filter(|it| !matches!(it, Change::MailSession(..)));
                self.hub.commit(rest.chain([done]).collect()).await
            }
            committed => committed,
        }
    }

    fn gate(&self, at: &Address, channel: Option<String>, width: usize) -> Rc<Semaphore> {
        let mut gates = self.posts.borrow_mut();
        if gates.len() == gates.capacity() {
            gates.retain(|_, gate| gate.strong_count() > 0);
        }
        let known = gates.entry((at.platform.clone(), channel)).or_default();
        let gate = known.upgrade().unwrap_or_else(|| Rc::new(Semaphore::new(width)));
        *known = Rc::downgrade(&gate);
        gate
    }

    async fn attempt(
        &self,
        job: &OwedErrand,
        progress: &mut chat::Progress,
    ) -> Result<Vec<Change>, Setback> {
        match &job.errand {
            Some(Errand::Chat { address, post }) => {
                let channel =
                    self.gate(address, Some(address.channel.clone()), limits::POSTS_IN_A_CHANNEL);
                let all = self.gate(address, None, limits::ERRANDS_AT_ONCE);
                let _permits = (channel.acquire().await, all.acquire().await);
                self.hub.confirm_lease().await?;
                let (store, settings) = (&*self.hub.store, self.hub.edges.settings());
                let platform =
                    settings.platform(&address.platform).ok_or_else(|| Setback::Retry {
                        cause: format!(
                            "a post waits for [chat.{}], which the config lacks",
                            address.platform
                        ),
                        after: Some(chat::UNTIL_MENDED),
                    })?;
                let thread = chat::Thread::new(
                    store,
                    &**platform,
                    &settings.config.people,
                    address,
                    progress,
                )
                .linking(settings.config.public_url.as_deref());
                let done = thread.deliver(post, &settings.layout.sessions, Utc::now()).await;
                self.hub.troubles.set(
                    &format!("{}:{}", address.platform, address.channel),
                    progress.trouble.clone(),
                );
                self.hub.commit(progress.report.take().into_iter().collect()).await?;
                done
            }
            Some(Errand::Folder { run, .. }) => {
                let _permit = self.writes.acquire().await;
                folder::update(&self.hub, *run, files::Keeping::Synced).await.map(|()| Vec::new())
            }
            Some(Errand::RemoveFolder { session, run }) => {
                let _permit = self.writes.acquire().await;
                folder::remove(&self.hub, *session, *run).await.map(|()| Vec::new())
            }
            Some(Errand::Dispatch(dispatch)) => {
                // Each webhook bounds its own events.
                let _permit = match dispatch.parcel {
                    Parcel::Output(_) => Some(self.outputs.acquire().await),
                    Parcel::Event { .. } => None,
                };
                self.hub.confirm_lease().await?;
                let settings = self.hub.edges.settings();
                let courier = dispatch::Courier {
                    store: &*self.hub.store,
                    people: &settings.config.people,
                    platform: &|name| settings.platform(name).map(AsRef::as_ref),
                    audience_of: &|address| settings.audience_of(address),
                    webhooks: &settings.webhooks,
                    dispatch: *dispatch,
                    inherited: job.inherited,
                };
                Ok(courier.attempt(Utc::now).await?)
            }
            None => Ok(Vec::new()),
        }
    }
}
