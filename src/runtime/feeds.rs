//! Keeping up with feeds.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Hub;
use crate::catalog::feeds;

const LOOK_AT_FEEDS: Duration = Duration::from_secs(3600);

impl Hub {
    /// At the start, hourly, and when the list of feeds is edited.
    pub(super) async fn follow_feeds(self: Arc<Self>) {
        let (mut edits, mut known, mut due) = (self.edges.edits(), Vec::new(), Instant::now());
        loop {
            let wanted = self.edges.settings().config.feeds.clone();
            let listed: Vec<_> =
                wanted.iter().map(|feed| (feed.name.clone(), feed.url.clone())).collect();
            if listed != known || Instant::now() >= due {
                known
                    .iter()
                    .for_each(|(name, _)| drop(self.troubles.set(&format!("feed {name}"), None)));
                (known, due) = (listed, Instant::now() + LOOK_AT_FEEDS);
                for synced in feeds::sync_all(&wanted, &self.edges.home).await {
                    let place = format!("feed {}", synced.feed);
                    synced
                        .installed
                        .iter()
                        .for_each(|it| tracing::info!("{place}: installed {it}"));
                    synced.removed.iter().for_each(|it| tracing::info!("{place}: removed {it}"));
                    let problems = &synced.problems;
                    self.troubles.report(
                        &place,
                        problems
                            .first()
                            .map(|first| format!("{first} (problems: {})", problems.len())),
                    );
                }
            }
            tokio::select! {
                () = tokio::time::sleep_until(due) => {}
                () = edits.next() => {}
                () = self.until_draining() => return,
            }
        }
    }
}
