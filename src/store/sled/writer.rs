//! The one thread that writes. It takes all commits that wait and gives them one sync.

use std::sync::{Arc, PoisonError, RwLock, mpsc};

use tokio::sync::{oneshot, watch};

use super::disk::Disk;
use super::draft::{Draft, Writes};
use crate::domain::Commit;
use crate::store::{Result, StoreError};

/// Bounds how long readers are locked out.
const GROUP: usize = 256;

pub enum Order {
    Commit(Commit, oneshot::Sender<Result<()>>),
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
}

pub fn run(mut disk: Disk, shared: Arc<Shared>, orders: mpsc::Receiver<Order>) {
    let cause = loop {
        let Ok(first) = orders.recv() else {
            break closed();
        };
        if let Err(cause) = write_group(
            &mut disk,
            &shared,
            [first].into_iter().chain(orders.try_iter().take(GROUP)),
        ) {
            break cause;
        }
    };
    // A failed sync is never tried again: the kernel may have dropped the pages that it could not write.
    shared.tree.write().unwrap_or_else(PoisonError::into_inner).db = None;
    drop(disk);
    shared.synced.send_modify(|synced| *synced = Err(cause));
}

fn write_group(
    disk: &mut Disk,
    shared: &Shared,
    orders: impl Iterator<Item = Order>,
) -> Result<()> {
    let mut draft = Draft::new(&disk.db);
    let mut verdicts = Vec::new();
    let mut afterwards = Ok(());
    for order in orders {
        match order {
            Order::Close => afterwards = Err(closed()),
            Order::Commit(commit, reply) => match draft.attempt(|draft| draft.commit(commit)) {
                Err(failure @ StoreError::Unavailable(_)) => return Err(failure),
                verdict => verdicts.push((reply, verdict)),
            },
        }
    }
    let writes = draft.into_writes();
    if !writes.is_empty() {
        let group = {
            let mut tree = shared.tree.write().unwrap_or_else(PoisonError::into_inner);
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
