//! The orders that stand, as the gate looks them up.

use std::collections::BTreeMap;

use crate::domain::{
    Audience, Change, Digest, Grant, GrantId, JobId, Order, OrderKey, OrderName, Pause, SessionId,
    Shape,
};

/// A copy of what the store holds. Where being out of date could let a call through, the
/// call's commit has a precondition as well.
#[derive(Debug, Default, Clone, PartialEq)]
pub struct Standing {
    orders: BTreeMap<OrderKey, Order>,
    grants_by_shape: BTreeMap<(Holder, Shape), Vec<OrderKey>>,
}

/// Whose runs a grant is for.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holder {
    Audience,
    Session(SessionId),
    Job(JobId),
}

impl Holder {
    fn of(grant: &Grant) -> Self {
        let narrower = grant.job.clone().map(Self::Job).or(grant.key().session.map(Self::Session));
        narrower.unwrap_or(Self::Audience)
    }
}

impl FromIterator<Order> for Standing {
    fn from_iter<Orders: IntoIterator<Item = Order>>(orders: Orders) -> Self {
        let mut standing = Self::default();
        orders.into_iter().for_each(|order| standing.stand(order));
        standing
    }
}

impl Standing {
    pub fn is_changed_by(change: &Change) -> bool {
        matches!(
            change,
            Change::Stand(_)
                | Change::Lift(_)
                | Change::UseGrant(..)
                | Change::ForgetSession { .. }
        )
    }

    /// Follows a change that has been committed.
    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Stand(order) => self.stand(order),
            Change::Lift(key) => self.lift(key),
            Change::UseGrant(key, at) => drop(self.orders.get_mut(&key).map(|it| it.count_use(at))),
            Change::ForgetSession { id, .. } => {
                let first = OrderKey { session: Some(id), ..OrderKey::PAUSE };
                let keys = self.orders.range(first..).map(|(key, _)| *key);
                let own: Vec<_> = keys.take_while(|key| key.session == Some(id)).collect();
                own.into_iter().for_each(|key| self.lift(key));
            }
            _ => {}
        }
    }

    fn stand(&mut self, order: Order) {
        let key = order.key();
        self.lift(key);
        if let Order::Grant(grant) = &order {
            self.grants_by_shape
                .entry((Holder::of(grant), grant.shape.clone()))
                .or_default()
                .push(key);
        }
        self.orders.insert(key, order);
    }

    fn lift(&mut self, key: OrderKey) {
        let Some(Order::Grant(grant)) = self.orders.remove(&key) else {
            return;
        };
        let shape = (Holder::of(&grant), grant.shape);
        let mut alike = self.grants_by_shape.remove(&shape).unwrap_or_default();
        alike.retain(|other| *other != key);
        self.grants_by_shape.extend((!alike.is_empty()).then_some((shape, alike)));
    }

    pub fn pause(&self) -> Option<&Pause> {
        match self.orders.get(&OrderKey::PAUSE)? {
            Order::Pause(pause) => Some(pause),
            _ => None,
        }
    }

    pub fn holds(&self, order: &Order) -> bool {
        self.orders.get(&order.key()) == Some(order)
    }

    /// The name is a hash, so it is worked out only for a session that has any doubts.
    pub fn doubts(&self, session: SessionId, name: impl FnOnce() -> Digest) -> bool {
        let key = |name| OrderKey { session: Some(session), name: OrderName::Doubt(name) };
        self.has_doubts(session) && self.orders.contains_key(&key(name()))
    }

    fn has_doubts(&self, session: SessionId) -> bool {
        let key =
            |byte| OrderKey { session: Some(session), name: OrderName::Doubt(Digest([byte; 32])) };
        self.orders.range(key(u8::MIN)..=key(u8::MAX)).next().is_some()
    }

    /// Expired ones too.
    pub fn grants(&self) -> impl Iterator<Item = &Grant> {
        self.orders.values().filter_map(as_grant)
    }

    pub fn grant(&self, id: GrantId) -> Option<&Grant> {
        self.grants().find(|grant| grant.id == id)
    }

    pub fn grants_for<'a>(
        &'a self,
        audience: Audience,
        holder: Holder,
        tool: &'a str,
        shape: &Shape,
    ) -> impl Iterator<Item = &'a Grant> + use<'a> {
        let keys = self.grants_by_shape.get(&(holder, shape.clone())).into_iter().flatten();
        let grants = keys.filter_map(|key| as_grant(self.orders.get(key)?));
        grants.filter(move |grant| grant.audience == audience && grant.tool == tool)
    }

    pub fn including<'a>(&'a self, new: &'a Grant) -> Option<&'a Grant> {
        self.grants_for(new.audience, Holder::of(new), &new.tool, &new.shape)
            .find(|old| old.includes(new))
    }
}

fn as_grant(order: &Order) -> Option<&Grant> {
    match order {
        Order::Grant(grant) => Some(grant),
        _ => None,
    }
}
