//! Being one node of several. With a store that is this process's alone, none of it does anything.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;

use super::Hub;
use crate::domain::{ActorId, Audience, Digest, Epoch, RunId, Time};
use crate::store::{Cluster, Lease, News, Peer, Profile, Result, Tenancy};

/// How long lost news goes unnoticed.
pub const POLL: Duration = Duration::from_secs(1);
/// Every watcher reads the store again, so they get only one poll in this many.
const POLLS_FOR_WATCHERS: u32 = 5;
const PLACE: &str = "cluster";

impl Hub {
    /// The lease on a run's session. If another node has it, that one is woken for the run.
    pub(super) async fn lease_for(self: &Arc<Self>, run: RunId) -> Result<Option<Lease>> {
        let Some(cluster) = self.store.cluster() else {
            return Ok(Some(Lease::default()));
        };
        match cluster.lease(run.0).await? {
            Tenancy::Held { lease, orders_version } => {
                self.follow_orders(Some(orders_version)).await?;
                Ok(Some(lease))
            }
            Tenancy::Elsewhere(holder) => {
                cluster.tell(Some(holder), News::Wake(ActorId::Run(run)));
                Ok(None)
            }
        }
    }

    /// Waits until this node is the one that sees to a duty.
    pub(super) async fn take_duty(&self, duty: &str) -> Result<Lease> {
        let Some(cluster) = self.store.cluster() else {
            return Ok(Lease::default());
        };
        loop {
            match cluster.lease(Digest::of(&duty).into()).await? {
                Tenancy::Held { lease, .. } => return Ok(lease),
                Tenancy::Elsewhere(_) => tokio::time::sleep(POLL).await,
            }
        }
    }

    /// Just before an effect on the world, since the node may have been paused after its commit.
    pub(super) async fn confirm_lease(&self) -> Result<()> {
        match self.store.cluster() {
            Some(cluster) => cluster.confirm().await,
            None => Ok(()),
        }
    }

    pub(super) fn tell_others(&self, news: News) {
        self.store.cluster().inspect(|cluster| cluster.tell(None, news));
    }

    /// Runs until the store fails or is closed.
    pub(super) async fn follow_cluster(self: Arc<Self>) -> Result<()> {
        let Some(cluster) = self.store.cluster() else {
            return Ok(());
        };
        tokio::select! {
            ended = self.hear_news(cluster) => ended,
            ended = self.poll(cluster) => ended,
        }
    }

    async fn hear_news(self: &Arc<Self>, cluster: &dyn Cluster) -> Result<()> {
        loop {
            for news in cluster.news().await {
                match news {
                    News::Members => self.recall_members().await?,
                    News::Orders => self.follow_orders(None).await?,
                    News::Wake(actor) => self.wake(actor),
                    News::Changed(subject) => self.tell_watchers(subject),
                    News::Errands => self.new_errands.notify_one(),
                    News::Work => self.take_over().await?,
                }
            }
        }
    }

    async fn take_over(self: &Arc<Self>) -> Result<()> {
        self.new_errands.notify_one();
        // Or two nodes that are leaving would hand the same work to and fro.
        if self.is_serving() { self.wake_all_with_work().await } else { Ok(()) }
    }

    async fn poll(self: &Arc<Self>, cluster: &dyn Cluster) -> Result<()> {
        let mut known: Vec<Epoch> = Vec::new();
        self.compare_key().await?;
        for round in (0..POLLS_FOR_WATCHERS).cycle() {
            let policies = Audience::ALL.iter().map(|it| (*it, self.edges.policy(*it).digest));
            let (key, people) =
                (self.edges.audit_key(), self.edges.settings().config.people.digest());
            // Sealed, or whoever reads the database could try guesses at the tokens against it.
            let people = Digest(key.vouch(&people.0));
            let own = Profile { policies: policies.collect(), people, key: key.id() };
            let survey = cluster.survey(&own).await?;
            self.follow_orders(Some(survey.orders_version)).await?;
            self.compare(&own, &survey.peers);
            let present = Vec::from_iter(survey.peers.iter().map(|peer| peer.epoch));
            if known.iter().any(|epoch| !present.contains(epoch)) {
                self.take_over().await?;
            }
            known = present;
            let unbegun = survey.fresh.into_iter().filter(|it| !self.directory.is_at_work(*it));
            survey.with_mail.into_iter().chain(unbegun).for_each(|actor| self.wake(actor));
            if round == 0 {
                self.watchers.notify_all();
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }

    /// With the store's, since no other node may be there to compare with.
    async fn compare_key(&self) -> Result<()> {
        let first = self.store.audit_heads().await?.into_iter().next();
        if first.is_some_and(|head| head.key != self.edges.audit_key().id()) {
            let trouble = "the audit was begun with another audit.key than this node has";
            tracing::error!("{trouble}. All nodes need the same");
            self.troubles.set("audit", Some(trouble.to_owned()));
        }
        Ok(())
    }

    /// Since when some node has been serving without a break.
    pub(super) async fn up_since(&self) -> Result<Time> {
        match self.store.cluster() {
            Some(cluster) => cluster.up_since().await,
            None => Ok(Utc::now()),
        }
    }

    /// It is no reason to stop, since an edit never reaches all nodes at one moment.
    fn compare(&self, own: &Profile, peers: &[Peer]) {
        let differences = peers.iter().filter_map(|Peer { name, profile, .. }| {
            let theirs = profile.as_ref()?;
            let policies = own.policies.iter().filter(|it| !theirs.policies.contains(it));
            let files = policies.map(|(audience, _)| format!("policies/{audience}.toml"));
            let more = match theirs.key == own.key {
                true => (theirs.people != own.people).then_some("[people] or admin.token"),
                false => Some("audit.key"),
            };
            let files: Vec<_> = files.chain(more.map(String::from)).collect();
            (!files.is_empty())
                .then(|| format!("the node at {name} has another {}", files.join(" and ")))
        });
        let trouble = differences.reduce(|all, it| all + "; " + &it);
        if self.troubles.set(PLACE, trouble.clone()) != trouble {
            match trouble {
                Some(trouble) => tracing::error!("{trouble}. All nodes need the same"),
                None => tracing::info!("all nodes have the same policies, people and key again"),
            }
        }
    }
}
