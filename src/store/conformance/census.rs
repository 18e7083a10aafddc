//! What every store must count.

use uuid::Builder;

use super::{commit, exported, fill, first, is_refused, put};
use crate::domain::sample::{self, id};
use crate::domain::*;
use crate::store::{Backlog, Store};

/// Running and ended runs, open requests and errands.
pub async fn counts(store: &dyn Store) -> [u64; 4] {
    let census = store.census().await.unwrap();
    let (running, ended) = (census.runs[&RunState::Running], census.runs[&RunState::Ended]);
    [running, ended, census.open_approvals.count, census.errands.count]
}

pub async fn the_census_follows_what_is_stored_and_nothing_that_is_refused(store: &dyn Store) {
    let at = |second| Time::from_timestamp(second, 0).unwrap();
    let run = sample::run(2);
    let ask = |number, second| {
        let request = sample::approval(number, &run, "ls");
        Change::Ask(Box::new(Approval { created_at: at(second), ..request }))
    };
    assert_eq!(counts(store).await, [0; 4]);

    commit(store, [put(&run), put(&sample::run(5)), ask(3, 30), ask(4, 40)]).await.unwrap();
    for millis in [7_000, 8_000] {
        let made = Builder::from_unix_timestamp_millis(millis, &[0; 10]).into_uuid();
        let changes = vec![Change::Errand(Errand::Folder { session: id(1), run: run.id })];
        store.commit(Commit { id: made.into(), epoch: store.epoch(), changes }).await.unwrap();
    }
    assert!(is_refused(store, [put(&sample::run(6)), ask(7, 70), put(&run)]).await);
    assert_eq!(counts(store).await, [2, 0, 2, 2]);
    let census = store.census().await.unwrap();
    assert_eq!((census.open_approvals.since, census.errands.since), (Some(at(30)), Some(at(7))));

    let done = Change::ErrandDone(store.errands(first(1)).await.unwrap().items[0].0);
    let ended = Run { revision: 2, phase: sample::ended(""), ..run.clone() };
    let settle = Change::Settle(id(3), sample::withdrawal());
    commit(store, [put(&ended), settle, done.clone(), done]).await.unwrap();
    assert_eq!(counts(store).await, [1, 1, 1, 1]);
    let census = store.census().await.unwrap();
    assert_eq!((census.open_approvals.since, census.errands.since), (Some(at(40)), Some(at(8))));

    commit(store, [Change::ForgetRun(run.id)]).await.unwrap();
    assert_eq!(counts(store).await, [1, 0, 0, 1]);
    assert_eq!(store.census().await.unwrap().open_approvals, Backlog::default());
}

pub async fn a_restored_store_has_the_same_counts(from: &dyn Store, to: &dyn Store) {
    fill(from).await;
    to.restore(exported(from).await).await.unwrap();
    assert_ne!(counts(from).await, [0; 4]);
    assert_eq!(counts(to).await, counts(from).await);
}
