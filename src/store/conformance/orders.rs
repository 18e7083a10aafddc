//! What every store must do with grants, doubts and the pause.

use futures_util::future::join_all;

use super::{commit, is_refused};
use crate::domain::sample::{self, id};
use crate::domain::*;
use crate::store::Store;

pub(super) fn pause() -> Order {
    Order::Pause(Pause { by: PersonId("alice".into()), at: Time::UNIX_EPOCH, note: None })
}

pub(super) fn grant(number: u128, extent: Extent) -> Order {
    Order::Grant(Box::new(sample::grant(number, extent)))
}

/// A grant and a doubt.
pub(super) fn orders_of_session(number: u128) -> [Order; 2] {
    let extent = Extent::Session { session: id(number), requester: PersonId("alice".into()) };
    [grant(number, extent), Order::Doubt(id(number), Digest::of(&1))]
}

fn sorted(orders: impl IntoIterator<Item = Order>) -> Vec<Order> {
    let mut orders = Vec::from_iter(orders);
    orders.sort_by_key(Order::key);
    orders
}

async fn standing(store: &dyn Store) -> Vec<Order> {
    sorted(store.orders().await.unwrap())
}

pub async fn an_order_replaces_its_namesake_and_is_lifted_once(store: &dyn Store) {
    let version = |audience, number: u8| Order::Policy(audience, Digest::of(&number));
    let orders =
        [version(Audience::Team, 1), version(Audience::Public, 1), version(Audience::Team, 2)];
    commit(store, orders.clone().map(Change::Stand)).await.unwrap();
    let [_, public, team] = orders;
    assert_eq!(standing(store).await, sorted([public.clone(), team.clone()]));

    let lift = Change::Lift(team.key());
    assert!(is_refused(store, [Change::Stand(pause()), lift.clone(), lift.clone()]).await);
    commit(store, [lift.clone()]).await.unwrap();
    assert!(is_refused(store, [lift]).await);
    assert_eq!(standing(store).await, [public]);
}

pub async fn a_start_is_refused_exactly_while_a_pause_stands(store: &dyn Store) {
    commit(store, [Change::Stand(grant(1, Extent::Anywhere)), Change::Unpaused]).await.unwrap();
    // Sent together, so that a store which groups commits checks one against the other.
    let (paused, refused) = tokio::join!(biased; commit(store, [Change::Stand(pause())]), is_refused(store, [Change::Unpaused]));
    assert_eq!((paused, refused), (Ok(()), true));
    commit(store, [Change::Lift(OrderKey::PAUSE)]).await.unwrap();
    commit(store, [Change::Unpaused]).await.unwrap();
}

pub async fn a_grant_counts_each_use_until_it_expires_or_is_lifted(store: &dyn Store) {
    let at = |seconds| Time::from_timestamp(seconds, 0).unwrap();
    let given = Grant { expires_at: Some(at(10)), ..sample::grant(1, Extent::Anywhere) };
    let (key, used) = (given.key(), |seconds| Change::UseGrant(given.key(), at(seconds)));
    assert!(is_refused(store, [used(1)]).await);
    commit(store, [Change::Stand(Order::Grant(Box::new(given.clone())))]).await.unwrap();
    assert!(join_all((0..20).map(|_| commit(store, [used(9)]))).await.iter().all(Result::is_ok));
    assert!(is_refused(store, [used(1), used(10)]).await);
    let counted = Grant { uses: 20, last_used_at: Some(at(9)), ..given.clone() };
    assert_eq!(standing(store).await, [Order::Grant(Box::new(counted))]);

    commit(store, [Change::Lift(key), Change::Stand(pause())]).await.unwrap();
    assert!(is_refused(store, [used(1)]).await);
    assert!(is_refused(store, [Change::UseGrant(OrderKey::PAUSE, at(1))]).await);
}

pub async fn a_session_takes_its_own_orders_with_it_and_no_others(store: &dyn Store) {
    let kept =
        sorted(orders_of_session(2).into_iter().chain([pause(), grant(3, Extent::Anywhere)]));
    let orders = kept.iter().cloned().chain(orders_of_session(1)).map(Change::Stand);
    commit(store, orders.chain([Change::Session(sample::session(1))])).await.unwrap();
    commit(store, [Change::ForgetSession { id: id(1), revision: 1 }]).await.unwrap();
    assert_eq!(standing(store).await, kept);
}
