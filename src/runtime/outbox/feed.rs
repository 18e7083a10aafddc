//! Finds the errands whose turn has come.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::pin::pin;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::Outbox;
use crate::domain::{Errand, Lane, limits};
use crate::runtime::cluster::POLL;
use crate::store::{Cluster, News, OwedErrand, Result, Window};

/// The damaged ones have a lane to themselves.
fn lane(job: &OwedErrand) -> Option<Lane> {
    job.errand.as_ref().map(Errand::lane)
}

impl Outbox {
    pub async fn feed(&self) -> Result<()> {
        match self.hub.store.cluster() {
            Some(cluster) => self.feed_from_claims(cluster).await,
            None => self.feed_from_list().await,
        }
    }

    async fn feed_from_list(&self) -> Result<()> {
        // A lane has an entry while one of its jobs is under way. The entry holds those behind it.
        let mut lanes: HashMap<Option<Lane>, VecDeque<OwedErrand>> = HashMap::new();
        let mut under_way = FuturesUnordered::new();
        let (mut after, mut inherited, mut loaded) = (None, true, 0);
        loop {
            let page = self.hub.store.errands(Window { after, limit: limits::PAGE_ITEMS }).await?;
            loaded += page.items.len();
            for (sequence, errand) in page.items {
                after = Some(sequence);
                let job = OwedErrand { sequence, errand, inherited };
                match lanes.entry(lane(&job)) {
                    Entry::Occupied(mut behind) => behind.get_mut().push_back(job),
                    Entry::Vacant(free) => {
                        free.insert(VecDeque::new());
                        under_way.push(self.see_through(job));
                    }
                }
            }
            let mut unread = page.next.is_some();
            inherited &= unread;
            // The rest stay on disk until there is room.
            while !unread || loaded + limits::PAGE_ITEMS > limits::ERRANDS_LOADED {
                let lane = tokio::select! {
                    () = self.hub.new_errands.notified() => {
                        unread = true;
                        continue;
                    }
                    Some(done) = under_way.next() => lane(&done?),
                };
                loaded -= 1;
                match lanes.get_mut(&lane).and_then(VecDeque::pop_front) {
                    Some(job) => under_way.push(self.see_through(job)),
                    None => drop(lanes.remove(&lane)),
                }
            }
        }
    }

    /// The store keeps the lanes, since their errands can be several nodes'.
    async fn feed_from_claims(&self, cluster: &dyn Cluster) -> Result<()> {
        let (mut in_hand, mut under_way) = (BTreeSet::new(), FuturesUnordered::new());
        let mut done = Vec::<OwedErrand>::new();
        loop {
            for job in done.drain(..) {
                in_hand.remove(&job.sequence);
                cluster.tell(None, News::Errands);
            }
            let known = Vec::from_iter(in_hand.iter().copied());
            let room = limits::ERRANDS_LOADED.saturating_sub(known.len()).min(limits::PAGE_ITEMS);
            let mut claim = pin!(cluster.claim_errands(&known, room));
            // Those under way go on meanwhile, or they could keep the connection that the claim waits for.
            let claimed = loop {
                tokio::select! {
                    claimed = &mut claim => break claimed?,
                    Some(job) = under_way.next() => done.push(job?),
                }
            };
            in_hand.extend(claimed.iter().map(|job| job.sequence));
            under_way.extend(claimed.into_iter().map(|job| self.see_through(job)));
            if done.is_empty() {
                tokio::select! {
                    _ = tokio::time::timeout(POLL, self.hub.new_errands.notified()) => {}
                    Some(job) = under_way.next() => done.push(job?),
                }
            }
        }
    }
}
