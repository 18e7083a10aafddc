//! Carries out stored errands, with retries: in order within a thread or a folder, and
//! side by side otherwise, so one dead channel holds up no other.

mod chat;
mod folder;

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::Semaphore;

pub use self::folder::ensure_result_file;
use super::Hub;
use crate::domain::{Address, Change, Errand, RunId, limits};
use crate::store::{self, StoreError, Window};

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Of each kind.
const AT_ONCE: usize = 16;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Lane {
    Thread(Address),
    Folder(RunId),
    Damaged,
}

struct Job {
    sequence: u64,
    errand: Option<Errand>,
    /// It is from before this start, so it may be half done.
    inherited: bool,
}

/// Why an errand is not done.
enum Setback {
    Retry { cause: String, after: Option<Duration> },
    Store(StoreError),
}

impl From<StoreError> for Setback {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

struct Outbox {
    hub: Arc<Hub>,
    posts: Semaphore,
    writes: Semaphore,
}

/// Runs until the store fails or is closed.
pub async fn drain(hub: Arc<Hub>) {
    let outbox = Outbox { hub, posts: Semaphore::new(AT_ONCE), writes: Semaphore::new(AT_ONCE) };
    tokio::select! {
        _ = outbox.dispatch() => {}
        _ = outbox.hub.store.failure() => {}
    }
}

impl Outbox {
    async fn dispatch(&self) -> store::Result<()> {
        // A lane has an entry while one of its jobs is under way. The entry holds those behind it.
        let mut lanes: HashMap<Lane, VecDeque<Job>> = HashMap::new();
        let mut under_way = FuturesUnordered::new();
        let (mut after, mut inherited) = (None, true);
        loop {
            let page = self.hub.store.errands(Window { after, limit: limits::PAGE_ITEMS }).await?;
            for (sequence, errand) in page.items {
                after = Some(sequence);
                let job = Job { sequence, errand, inherited };
                match lanes.entry(job.lane()) {
                    Entry::Occupied(mut behind) => behind.get_mut().push_back(job),
                    Entry::Vacant(free) => {
                        free.insert(VecDeque::new());
                        under_way.push(self.see_through(job));
                    }
                }
            }
            if page.next.is_some() {
                continue;
            }
            inherited = false;
            loop {
                let lane = tokio::select! {
                    () = self.hub.new_errands.notified() => break,
                    Some(lane) = under_way.next() => lane?,
                };
                match lanes.get_mut(&lane).and_then(VecDeque::pop_front) {
                    Some(job) => under_way.push(self.see_through(job)),
                    None => drop(lanes.remove(&lane)),
                }
            }
        }
    }

    async fn see_through(&self, job: Job) -> store::Result<Lane> {
        let mut progress = chat::Progress::new(job.inherited);
        let (mut pause, mut last_cause) = (FIRST_PAUSE, String::new());
        let mut changes = loop {
            match self.attempt(job.errand.as_ref(), &mut progress).await {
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
                    tokio::time::sleep(after.map_or(pause, |after| after.max(FIRST_PAUSE))).await;
                    (pause, last_cause) = (LONGEST_PAUSE.min(pause * 2), cause);
                }
            }
        };
        changes.push(Change::ErrandDone(job.sequence));
        self.hub.commit(changes).await?;
        Ok(job.lane())
    }

    async fn attempt(
        &self,
        errand: Option<&Errand>,
        progress: &mut chat::Progress,
    ) -> Result<Vec<Change>, Setback> {
        match errand {
            Some(Errand::Chat { address, post }) => {
                let _permit = self.posts.acquire().await;
                chat::deliver(&self.hub, address, post, progress).await
            }
            Some(Errand::Folder { run, .. }) => {
                let _permit = self.writes.acquire().await;
                folder::update(&self.hub, *run).await.map(|()| Vec::new())
            }
            None => Ok(Vec::new()),
        }
    }
}

impl Job {
    fn lane(&self) -> Lane {
        match &self.errand {
            Some(Errand::Chat { address, .. }) => Lane::Thread(address.clone()),
            Some(Errand::Folder { run, .. }) => Lane::Folder(*run),
            None => Lane::Damaged,
        }
    }
}
