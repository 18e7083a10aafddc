//! Wakes those who wait on a run or a session. They read the news from the store at their
//! own pace, so a slow one holds nothing and slows nobody.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::watch;
use uuid::Uuid;

#[derive(Default)]
pub struct Watchers(Mutex<HashMap<Uuid, watch::Sender<()>>>);

pub struct Watch {
    watchers: Arc<Watchers>,
    subject: Uuid,
    changes: watch::Receiver<()>,
}

impl Watchers {
    pub fn watch(self: &Arc<Self>, subject: Uuid) -> Watch {
        Watch {
            changes: self.lock().entry(subject).or_default().subscribe(),
            watchers: self.clone(),
            subject,
        }
    }

    pub fn notify(&self, subject: Uuid) {
        if let Some(changes) = self.lock().get(&subject) {
            changes.send_replace(());
        }
    }

    pub fn notify_all(&self) {
        self.lock().values().for_each(|changes| changes.send_replace(()));
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Uuid, watch::Sender<()>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Watch {
    /// Resolves at once if there was a change since the last call.
    pub async fn changed(&mut self) {
        let _ = self.changes.changed().await;
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut watched = self.watchers.lock();
        // Let go under the lock, or two that leave together could each leave the entry to the other.
        self.changes = watch::channel(()).1;
        if watched.get(&self.subject).is_some_and(watch::Sender::is_closed) {
            watched.remove(&self.subject);
        }
    }
}
