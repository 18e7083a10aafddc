use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::domain::{limits, text};

/// What is wrong with each chat platform, channel, MCP server or feed, for the status and `layby doctor`.
#[derive(Default)]
pub struct Troubles(Mutex<BTreeMap<String, String>>);

impl Troubles {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the one before.
    pub(super) fn set(&self, place: &str, trouble: Option<String>) -> Option<String> {
        let mut all = self.lock();
        let before = all.remove(place);
        // Only channels, which are named with a colon, can be many.
        let trouble = trouble.filter(|_| all.len() < limits::LISTED || !place.contains(':'));
        all.extend(trouble.map(|trouble| (place.to_owned(), trouble)));
        before
    }

    /// Like [`Self::set`], and logs a change.
    pub(super) fn report(&self, place: &str, trouble: Option<String>) {
        if self.set(place, trouble.clone()) != trouble {
            match trouble {
                Some(trouble) => tracing::warn!("{place}: {}", text::one_line(&trouble)),
                None => tracing::info!("{place} works again"),
            }
        }
    }

    pub fn all(&self) -> BTreeMap<String, String> {
        self.lock().clone()
    }
}
