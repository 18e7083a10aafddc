use futures_util::FutureExt;
use tempfile::TempDir;

use super::migrate::Migration;
use super::*;
use crate::domain::sample::{self, id};
use crate::domain::{Change, Phase, Run};
use crate::store::conformance::{commit, conforms, put};

fn fresh() -> (SledStore, TempDir) {
    let folder = TempDir::new().unwrap();
    (SledStore::open(folder.path()).unwrap(), folder)
}

conforms!(fresh());

fn spoil(store: &SledStore, key: keys::Key) {
    store
        .shared
        .tree
        .read()
        .unwrap()
        .db
        .as_ref()
        .unwrap()
        .insert(key, b"\x01garbage-garbage".as_slice())
        .unwrap();
}

#[tokio::test]
async fn a_store_that_is_opened_again_has_its_data_and_a_later_epoch() {
    let (store, folder) = fresh();
    commit(&store, [put(&sample::run(2))]).await.unwrap();
    store.close().await;
    assert!(matches!(store.run(id(2)).await, Err(StoreError::Unavailable(_))));
    assert!(matches!(
        commit(&store, [put(&sample::run(3))]).await,
        Err(StoreError::Unavailable(_))
    ));

    let again = SledStore::open(folder.path()).unwrap();
    assert_eq!(
        (again.epoch().0, again.run(id(2)).await.unwrap().unwrap().run),
        (store.epoch().0 + 1, sample::run(2))
    );
}

#[tokio::test]
async fn a_read_of_what_is_not_yet_synced_waits_and_no_other_read_does() {
    let (store, _folder) = fresh();
    commit(&store, [put(&sample::run(2))]).await.unwrap();
    store.shared.synced.send_modify(|synced| *synced = Ok(0));
    assert_eq!(store.run(id(3)).now_or_never(), Some(Ok(None)));
    assert!(store.actors_with_work().now_or_never().is_none());
    let mut read = store.run(id(2));
    assert!((&mut read).now_or_never().is_none());

    store.shared.synced.send_modify(|synced| *synced = Err(writer::closed()));
    assert_eq!(read.await, Err(writer::closed()), "what was never synced is never shown");
}

#[tokio::test]
async fn damaged_runs_and_requests_come_back_from_their_second_copy() {
    let (store, _folder) = fresh();
    let (live, ended) = (sample::run(2), Run { phase: sample::ended("out"), ..sample::run(3) });
    commit(
        &store,
        [put(&live), put(&ended), Change::Ask(Box::new(sample::approval(4, &live, "ls")))],
    )
    .await
    .unwrap();
    for key in
        [keys::run(live.id), keys::run(ended.id), keys::approval(id(4)), keys::arguments(id(4))]
    {
        spoil(&store, key);
    }
    assert_eq!(
        store.run(live.id).await.unwrap(),
        Some(RunStatus { run: Run { phase: Phase::Damaged, ..live.clone() }, open: vec![id(4)] })
    );
    assert_eq!(
        store.run(ended.id).await.unwrap().unwrap().run.phase,
        sample::ended(""),
        "it must not end twice"
    );
    assert!(!store.approval(id(4)).await.unwrap().unwrap().is_intact());

    let failed = Run { revision: 2, phase: sample::ended(""), ..live };
    commit(&store, [put(&failed), Change::Settle(id(4), sample::withdrawal())]).await.unwrap();
    assert_eq!(store.actors_with_work().await.unwrap(), []);
}

#[test]
fn migrations_run_once_in_order_and_a_failed_one_changes_nothing() {
    let folder = TempDir::new().unwrap();
    let mut disk = Disk::open(folder.path()).unwrap();
    let count: Migration = |draft| draft.count(b"migrated").map(drop);
    let fail: Migration = |draft| draft.count(b"migrated").and(Err(writer::closed()));
    let state = |disk: &Disk| {
        (disk.db.require::<u64>(keys::FORMAT).unwrap(), disk.db.load::<u64>(b"migrated").unwrap())
    };

    migrate::run(&mut disk, &[count]).unwrap();
    assert_eq!(state(&disk), (2, None), "a new store needs none");
    migrate::run(&mut disk, &[count, count, fail]).unwrap_err();
    assert_eq!(state(&disk), (3, Some(1)));
    migrate::run(&mut disk, &[count, count, count]).unwrap();
    assert_eq!(state(&disk), (4, Some(2)));
    assert!(migrate::run(&mut disk, &[count]).unwrap_err().to_string().contains("newer version"));
}
