//! The one thread that writes. It takes all commits that wait and gives them one sync.

use std::sync::mpsc;

use tokio::sync::{oneshot, watch};

use super::audit::Scribe;
use super::disk::Disk;
use super::draft::Draft;
use crate::domain::limits;
use crate::store::{Result, StoreError};

pub type Write = Box<dyn FnOnce(&mut Draft) -> Result<()> + Send>;

pub enum WriterTask {
    Write(Write, oneshot::Sender<Result<()>>),
    Close,
}

/// `failure` is told once the files are let go.
pub fn run(
    mut disk: Disk,
    mut scribe: Option<Scribe>,
    jobs: mpsc::Receiver<WriterTask>,
    failure: watch::Sender<Option<StoreError>>,
) {
    let cause = loop {
        let Ok(first) = jobs.recv() else {
            break closed();
        };
        let group = [first].into_iter().chain(jobs.try_iter()).take(limits::COMMIT_GROUP);
        let written = write_group(&mut disk, scribe.as_mut(), group);
        if let Err(cause) = written.and_then(|()| disk.fold_if_due()) {
            break cause;
        }
    };
    if cause == closed() {
        drop(disk)
    } else {
        disk.abandon()
    }
    failure.send_replace(Some(cause));
}

fn write_group(
    disk: &mut Disk,
    scribe: Option<&mut Scribe>,
    jobs: impl Iterator<Item = WriterTask>,
) -> Result<()> {
    let (mut verdicts, mut afterwards) = (Vec::new(), Ok(()));
    disk.write(|draft| {
        for job in jobs {
            match job {
                WriterTask::Close => afterwards = Err(closed()),
                WriterTask::Write(write, reply) => match draft.attempt(write) {
                    Err(failure @ StoreError::Unavailable(_)) => return Err(failure),
                    verdict => verdicts.push((reply, verdict)),
                },
            }
        }
        Scribe::finish_group(scribe, draft)
    })?;
    // A refusal waits for the sync too, since it tells of the commits before it.
    for (reply, verdict) in verdicts {
        let _ = reply.send(verdict);
    }
    afterwards
}

pub fn closed() -> StoreError {
    StoreError::Unavailable("it is closed".into())
}
