//! When the service started, for a run's timeline.

use std::sync::Arc;

use chrono::Utc;
use serde_json::json;

use super::Hub;
use crate::domain::{Bookmark, Change, Digest, Time, limits};
use crate::store::Result;

fn starts() -> Bookmark {
    Bookmark::Named(Digest::of(&"starts"))
}

impl Hub {
    /// When the service last started, oldest first.
    pub async fn starts(&self) -> Result<Vec<Time>> {
        let stored = self.store.bookmark(starts()).await?;
        Ok(stored.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default())
    }

    pub(super) async fn record_start(self: &Arc<Self>) -> Result<()> {
        let mut times = self.starts().await?;
        times.push(Utc::now());
        times.drain(..times.len().saturating_sub(limits::STARTS_KEPT));
        self.commit(vec![Change::Bookmark(starts(), json!(times).to_string())]).await
    }
}
