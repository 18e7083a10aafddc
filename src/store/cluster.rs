//! What a store adds when several nodes share it.

use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Result;
use crate::domain::{ActorId, Audience, Digest, Epoch, Errand, KeyId, Mark, MarkKind, Time};

/// Dropping it gives it back. It ends earlier only with the node's epoch, when the store fails.
#[derive(Default)]
pub struct Lease(Option<Box<dyn FnOnce() + Send + Sync>>);

impl Lease {
    pub fn new(give_back: impl FnOnce() + Send + Sync + 'static) -> Self {
        Self(Some(Box::new(give_back)))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|give_back| give_back());
    }
}

pub enum Tenancy {
    /// The version goes up whenever an order is made or lifted.
    Held {
        lease: Lease,
        orders_version: u64,
    },
    Elsewhere(Epoch),
}

/// A hint for another node. It can be lost.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum News {
    Orders,
    /// Those of a group that is a role.
    Members,
    Wake(ActorId),
    /// Of a session or a run that someone may be watching.
    Changed(Uuid),
    Errands,
    /// Leases with unfinished work have ended.
    Work,
}

/// What has to be the same on all nodes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub policies: Vec<(Audience, Digest)>,
    pub people: Digest,
    pub key: KeyId,
}

pub struct Peer {
    pub epoch: Epoch,
    pub name: String,
    /// `None` until it has told it.
    pub profile: Option<Profile>,
}

#[derive(Default)]
pub struct Survey {
    pub peers: Vec<Peer>,
    pub orders_version: u64,
    /// Those whose mail has waited a while, and whom no other node holds.
    pub with_mail: Vec<ActorId>,
    /// Likewise the runs that could have begun.
    pub fresh: Vec<ActorId>,
}

pub struct OwedErrand {
    pub sequence: u64,
    /// `None` when it is damaged.
    pub errand: Option<Errand>,
    /// Someone has had it before, so it may be half done.
    pub inherited: bool,
}

#[async_trait]
pub trait Cluster: Send + Sync {
    /// Within a node, a lease is shared. A run's id stands for its session.
    async fn lease(&self, subject: Uuid) -> Result<Tenancy>;

    /// Fails, and the store with it, unless this node's leases hold at this moment.
    async fn confirm(&self) -> Result<()>;

    /// As in [`Tenancy::Held`].
    async fn orders_version(&self) -> Result<u64>;

    /// When the oldest living node started.
    async fn up_since(&self) -> Result<Time>;

    /// From now on, the others are called to whatever this node lets go.
    fn hand_over(&self);

    /// To one node, or to all others.
    fn tell(&self, to: Option<Epoch>, news: News);

    /// Waits for some.
    async fn news(&self) -> Vec<News>;

    /// Makes this node's profile known, and finds what lost news would have told.
    async fn survey(&self, own: &Profile) -> Result<Survey>;

    /// Like [`super::Store::marks`], less those that another node has just taken up.
    async fn claim_marks(&self, kind: MarkKind, until: Time, limit: usize) -> Result<Vec<Mark>>;

    /// Errands that are first in their lanes, and stay this node's for as long as it lives.
    async fn claim_errands(&self, in_hand: &[u64], limit: usize) -> Result<Vec<OwedErrand>>;

    /// Counts a delivery against its route's rate for a minute, or tells how long until there is room.
    async fn admit(&self, route: &str, rate: usize) -> Result<Option<Duration>>;

    /// Undoes the last [`Self::admit`].
    async fn take_back(&self, route: &str) -> Result<()>;
}
