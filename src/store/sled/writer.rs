//! The one thread that writes. It takes all commits that wait and gives them one sync.

use std::sync::{Arc, PoisonError, RwLock, mpsc};

use tokio::sync::{oneshot, watch};

use super::audit::Scribe;
use super::disk::Disk;
use super::draft::Draft;
use super::overlay::Writes;
use super::snapshot::OldValues;
use crate::domain::limits;
use crate::store::{Result, StoreError};

pub type Write = Box<dyn FnOnce(&mut Draft) -> Result<()> + Send>;

pub enum Job {
    Write(Write, oneshot::Sender<Result<()>>),
    Close,
}

/// What the writer and the readers share.
pub struct Shared {
    /// Written only while a group is applied, so a reader sees a group whole or not at all.
    pub tree: RwLock<Tree>,
    /// The last group that is durable, or why there will be no more.
    pub synced: watch::Sender<Result<u64>>,
}

pub struct Tree {
    pub db: Option<sled::Db>,
    /// The latest group, which sled shows before it is synced, and its writes.
    pub group: u64,
    pub latest: Writes,
    /// Present while an export runs.
    pub old_values: Option<OldValues>,
}

pub fn run(
    mut disk: Disk,
    mut scribe: Option<Scribe>,
    shared: Arc<Shared>,
    jobs: mpsc::Receiver<Job>,
) {
    let cause = loop {
        let Ok(first) = jobs.recv() else {
            break closed();
        };
        let group = [first].into_iter().chain(jobs.try_iter()).take(limits::COMMIT_GROUP);
        if let Err(cause) = write_group(&mut disk, scribe.as_mut(), &shared, group) {
            break cause;
        }
    };
    shared.tree.write().unwrap_or_else(PoisonError::into_inner).db = None;
    if cause == closed() {
        drop(disk)
    } else {
        disk.abandon()
    }
    shared.synced.send_modify(|synced| *synced = Err(cause));
}

fn write_group(
    disk: &mut Disk,
    scribe: Option<&mut Scribe>,
    shared: &Shared,
    jobs: impl Iterator<Item = Job>,
) -> Result<()> {
    let mut draft = Draft::new(&disk.db);
    let mut verdicts = Vec::new();
    let mut afterwards = Ok(());
    for job in jobs {
        match job {
            Job::Close => afterwards = Err(closed()),
            Job::Write(write, reply) => match draft.attempt(write) {
                Err(failure @ StoreError::Unavailable(_)) => return Err(failure),
                verdict => verdicts.push((reply, verdict)),
            },
        }
    }
    Scribe::finish_group(scribe, &mut draft)?;
    let writes = draft.into_writes();
    if !writes.is_empty() {
        let group = {
            let mut tree = shared.tree.write().unwrap_or_else(PoisonError::into_inner);
            if let Some(old_values) = &mut tree.old_values {
                old_values.keep(&disk.db, &writes)?;
            }
            tree.group += 1;
            tree.latest = writes;
            disk.apply(&tree.latest)?;
            tree.group
        };
        disk.sync()?;
        shared.synced.send_modify(|synced| *synced = Ok(group));
    }
    // A refusal waits for the sync too, since it tells of the commits before it.
    for (reply, verdict) in verdicts {
        let _ = reply.send(verdict);
    }
    afterwards
}

pub fn closed() -> StoreError {
    StoreError::Unavailable("it is closed".into())
}
