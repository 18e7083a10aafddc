//! Roles that are a platform's groups. Their members are stored, so a restart knows them at once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use crate::domain::{Bookmark, Change, Digest};
use crate::runtime::Hub;
use crate::store::{News, Result};

/// In case the platform does not tell us of a change.
const REFRESH: Duration = Duration::from_secs(60);

fn bookmark() -> Bookmark {
    Bookmark::Named(Digest::of(&"members"))
}

impl Hub {
    pub(in crate::runtime) async fn recall_members(&self) -> Result<()> {
        let stored = self.store.bookmark(bookmark()).await?.unwrap_or_default();
        self.edges
            .settings()
            .config
            .people
            .learn(serde_json::from_str(&stored).unwrap_or_default());
        Ok(())
    }

    /// Runs until work is stopped. A group that cannot be read keeps the members that it had.
    pub(in crate::runtime) async fn follow_groups(self: Arc<Self>) -> Result<()> {
        let mut edits = self.edges.edits();
        loop {
            let settings = self.edges.settings();
            let (known, mut members) = (settings.config.people.members(), BTreeMap::new());
            for group in settings.config.people.groups() {
                let (name, id) = group.split_once(':').unwrap_or_default();
                let Some(platform) = settings.platform(name) else { continue };
                let found = platform.members(id).await;
                let trouble =
                    found.as_ref().err().map(|it| format!("its members cannot be read: {it}"));
                if self.troubles.set(group, trouble.clone()) != trouble {
                    trouble.inspect(|trouble| tracing::warn!("group {group}: {trouble}"));
                }
                members.extend(
                    found.ok().or_else(|| known.get(group).cloned()).map(|it| (group.clone(), it)),
                );
            }
            if members != known {
                self.commit(vec![Change::Bookmark(bookmark(), json!(members).to_string())]).await?;
                for (group, users) in
                    members.iter().filter(|(group, users)| known.get(*group) != Some(users))
                {
                    tracing::info!("the members of group {group} are {}", users.join(", "));
                }
                self.edges.settings().config.people.learn(members);
                self.tell_others(News::Members);
            }
            tokio::select! {
                () = tokio::time::sleep(REFRESH) => {}
                () = self.new_members.notified() => {}
                () = edits.next() => {}
                () = self.until_stopped() => return Ok(()),
            }
        }
    }
}
