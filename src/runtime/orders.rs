//! What bears on every call, and this node's copy of it: policy versions, grants and the pause.

use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use chrono::Utc;
use uuid::Uuid;

use super::ingress::{Door, receipt};
use super::{Hub, Refusal};
use crate::domain::{Audience, Claim, Order, Pause, Person};
use crate::machine;
use crate::policy::{Policy, Standing};
use crate::store::Result;

/// So that an edit of a policy or of the config is taken up, or its error reported, although no call comes.
const LOOK_AT_POLICIES: Duration = Duration::from_secs(2);

impl Hub {
    /// The policy in force, which is on record before anything is decided by it.
    pub(super) async fn policy(self: &Arc<Self>, audience: Audience) -> Result<Arc<Policy>> {
        // Not the standing order alone, which nodes with unlike files would replace without end.
        let recorded = || {
            self.recorded_policies
                .read()
                .unwrap_or_else(PoisonError::into_inner)
                .get(&audience)
                .copied()
        };
        let policy = self.edges.policy(audience);
        if recorded() == Some(policy.digest) {
            return Ok(policy);
        }
        let _ordering = self.ordering.lock().await;
        let policy = self.edges.policy(audience);
        if recorded() != Some(policy.digest)
            && !self.standing().holds(&Order::Policy(audience, policy.digest))
        {
            self.commit(machine::adopt_policy(audience, &policy, Utc::now())).await?;
            tracing::info!("the {audience} policy in force is {:?}", policy.digest);
        }
        self.recorded_policies
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(audience, policy.digest);
        Ok(policy)
    }

    pub(super) async fn record_policies(self: &Arc<Self>) -> Result<()> {
        for audience in Audience::ALL {
            self.policy(*audience).await?;
        }
        Ok(())
    }

    /// Runs until the service stops or its store fails.
    pub(super) async fn watch_policies(self: Arc<Self>) -> Result<()> {
        while tokio::time::timeout(LOOK_AT_POLICIES, self.until_draining()).await.is_err() {
            self.record_policies().await?;
        }
        Ok(())
    }

    /// With a pause, holds every tool start; with none, lets them go on. Either may be so already.
    pub async fn set_pause(
        self: Arc<Self>,
        by: Person,
        pause: Option<Pause>,
        claim: Option<Claim>,
    ) -> Result<(), Refusal> {
        let attempt = async move |hub: &Arc<Self>| {
            let _ordering = hub.ordering.lock().await;
            let is_paused = hub.fresh_standing().await?.pause().is_some();
            let changes = match (pause.clone(), is_paused) {
                (Some(pause), false) => machine::pause(pause),
                (None, true) => machine::resume(&by.id, Utc::now()),
                _ => Vec::new(),
            };
            hub.commit(changes.into_iter().chain(receipt(claim, Uuid::nil())).collect()).await?;
            if pause.is_none() {
                hub.wake_all_with_work().await?;
            }
            Ok(Uuid::nil())
        };
        self.once(Door::Control, claim, attempt).await.map(drop)
    }

    pub fn standing(&self) -> Arc<Standing> {
        self.standing.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// With all that other nodes have ordered by now.
    pub async fn fresh_standing(self: &Arc<Self>) -> Result<Arc<Standing>> {
        self.follow_orders(None).await.map(|()| self.standing())
    }

    /// Copies the orders again if other nodes can make them, unless the copy has this version or, with none, the latest.
    pub(super) async fn follow_orders(self: &Arc<Self>, version: Option<u64>) -> Result<()> {
        let version = match (self.store.cluster(), version) {
            (None, _) => return Ok(()),
            (Some(_), Some(version)) => version,
            (Some(cluster), None) => cluster.orders_version().await?,
        };
        let is_known = || version <= self.orders_version.load(Ordering::Acquire);
        if is_known() {
            return Ok(());
        }
        let copying = self.copying.lock().await;
        if is_known() {
            return Ok(());
        }
        let fresh = Arc::new(self.store.orders().await?.into_iter().collect::<Standing>());
        let was_resumed = self.standing().pause().is_some() && fresh.pause().is_none();
        *self.standing.write().unwrap_or_else(PoisonError::into_inner) = fresh;
        self.orders_version.fetch_max(version, Ordering::Release);
        drop(copying);
        if was_resumed {
            // Apart, since the caller may be dropped.
            let hub = self.clone();
            actix::spawn(async move { hub.wake_all_with_work().await });
        }
        Ok(())
    }
}
