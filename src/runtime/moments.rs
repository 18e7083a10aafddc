//! Moments that the console needs and that no backup should bring back.

use std::sync::Arc;

use chrono::Utc;
use serde_json::json;

use super::Hub;
use crate::domain::{Bookmark, Change, Digest, PersonId, Time, limits};
use crate::store::Result;

fn starts() -> Bookmark {
    Bookmark::Named(Digest::of(&"starts"))
}

fn sign_out(person: &PersonId) -> Bookmark {
    Bookmark::Named(Digest::of(&("signed out", person)))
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

    /// Sign-ins from before this time no longer hold.
    pub async fn signed_out(&self, person: &PersonId) -> Result<Option<Time>> {
        Ok(self.store.bookmark(sign_out(person)).await?.and_then(|time| time.parse().ok()))
    }

    pub async fn sign_out(self: Arc<Self>, person: &PersonId) -> Result<()> {
        self.commit(vec![Change::Bookmark(sign_out(person), Utc::now().to_rfc3339())]).await
    }
}
