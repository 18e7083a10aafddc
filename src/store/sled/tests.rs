use futures_util::FutureExt;
use tempfile::TempDir;

use super::migrate::Migration;
use super::*;
use crate::domain::sample::{self, audit_key, id};
use crate::domain::{Change, Phase, Run};
use crate::store::conformance::{commit, conforms, counts, exported, fill, finish, put};

fn fresh() -> (SledStore, TempDir) {
    let folder = TempDir::new().unwrap();
    (SledStore::open(folder.path(), audit_key()).unwrap(), folder)
}

conforms!(cfg(test), fresh());

fn spoil(store: &SledStore, key: keys::Key) {
    let writes = [(key, Some(b"\x01garbage-garbage".as_slice().into()))].into();
    let spoilt = store.shared.change(|durable| {
        durable.tree.add(writes);
        Ok(())
    });
    spoilt.unwrap();
}

fn stored_keys(store: &SledStore) -> Vec<keys::Key> {
    store.shared.read(|durable| durable.tree.view().scan(b"", None, usize::MAX)).unwrap()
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

    let (nowhere, another) = (folder.path().join("nowhere"), fresh());
    another.0.close().await;
    assert!(SledStore::reopen(&nowhere, store.epoch(), audit_key()).is_err() && !nowhere.exists());
    assert!(SledStore::reopen(another.1.path(), Epoch(2), audit_key()).is_err());
    let again = SledStore::reopen(folder.path(), store.epoch(), audit_key()).unwrap();
    assert_eq!(
        (again.epoch().0, again.run(id(2)).await.unwrap().unwrap().run),
        (store.epoch().0 + 1, sample::run(2))
    );
}

#[tokio::test]
async fn a_read_sees_nothing_of_a_group_that_is_not_durable_and_does_not_wait_for_it() {
    let (store, _folder) = fresh();
    let ((drafted, is_drafted), (release, released)) = (mpsc::channel(), mpsc::channel());
    let mut written = std::pin::pin!(store.write(move |draft| {
        draft.change(id(7), put(&sample::run(2)))?;
        drafted.send(()).unwrap();
        released.recv().unwrap()
    }));
    assert!((&mut written).now_or_never().is_none());
    is_drafted.recv().unwrap();
    assert_eq!(store.run(id(2)).now_or_never(), Some(Ok(None)));
    release.send(Ok(())).unwrap();
    written.await.unwrap();
    assert!(store.run(id(2)).await.unwrap().is_some());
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
        Some(RunStatus {
            run: Run { phase: Phase::Damaged, live_in: None, ..live.clone() },
            open: vec![id(4)]
        })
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
    assert_eq!(counts(&store).await, [0, 2, 0, 0]);
}

#[tokio::test]
async fn the_census_reads_stored_sizes_and_counts_anew_only_one_that_is_damaged() {
    let (store, _folder) = fresh();
    let running = keys::runs_in(RunState::Running);
    commit(&store, [put(&sample::run(2))]).await.unwrap();
    spoil(&store, keys::with_id(&running, id(9)));
    assert_eq!(counts(&store).await, [1, 0, 0, 0], "only a scan would find that entry");

    spoil(&store, keys::size_of(&running));
    assert_eq!(counts(&store).await, [2, 0, 0, 0]);
    commit(&store, [put(&sample::run(3))]).await.unwrap();
    assert_eq!(counts(&store).await, [3, 0, 0, 0]);
}

#[test]
fn migrations_back_up_first_and_run_once_in_order_and_a_failed_one_changes_nothing() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("store");
    let mut disk = Disk::open(&path).unwrap();
    let count: Migration = |draft| draft.count(b"migrated").map(drop);
    let fail: Migration = |draft| draft.count(b"migrated").and(Err(writer::closed()));
    let state = |disk: &Disk| {
        let load = |key| disk.shared.read(|it| it.tree.view().load::<u64>(key)).unwrap();
        (load(keys::FORMAT).unwrap(), load(b"migrated"))
    };

    migrate::run(&mut disk, &path, &[count]).unwrap();
    assert_eq!(state(&disk), (2, None), "a new store needs none");
    migrate::run(&mut disk, &path, &[count, count, fail]).unwrap_err();
    assert_eq!(state(&disk), (3, Some(1)));
    migrate::run(&mut disk, &path, &[count, count, count]).unwrap();
    assert_eq!(state(&disk), (4, Some(2)));
    let kept = |name| state(&Disk::open(&folder.path().join(name)).unwrap());
    assert_eq!((kept("store.format-2"), kept("store.format-3")), ((2, None), (3, Some(1))));
    assert!(
        migrate::run(&mut disk, &path, &[count]).unwrap_err().to_string().contains("newer version")
    );
}

#[tokio::test]
async fn damage_to_a_record_that_many_runs_need_is_not_felt() {
    let (store, _folder) = fresh();
    fill(&store).await;
    let before = exported(&store).await;
    let mirrored: Vec<_> = stored_keys(&store)
        .into_iter()
        .filter_map(|key| Some(key.strip_prefix(b"^")?.to_vec()))
        .collect();
    assert_eq!(
        mirrored.len(),
        10,
        "two counters, the audit's head, a setup, and a session with its thread, letter, agents and two orders"
    );
    mirrored.into_iter().for_each(|key| spoil(&store, key));

    assert!(exported(&store).await == before);
    assert_eq!(store.orders().await.unwrap().len(), 2);
    assert_eq!(store.session_at(&sample::address("t"), Audience::Team).await, Ok(Some(id(1))));
    assert!(
        store.session_inbox(id(1)).await.unwrap()[0].mail.is_some()
            && store.setup(sample::run(2).setup).await.is_ok()
    );
    let session = Session { revision: 2, ..store.session(id(1)).await.unwrap().unwrap() };
    commit(&store, [Change::Session(session), Change::MailRun(id(2), sample::floor(0))])
        .await
        .unwrap();
}

#[tokio::test]
async fn forgetting_a_session_leaves_no_key_of_it() {
    let (store, _folder) = fresh();
    fill(&store).await;
    finish(&store).await;
    commit(&store, [Change::ForgetSession { id: id(1), revision: 1 }]).await.unwrap();
    let kept_on_purpose = [
        b"!",
        b"^!".as_slice(),
        keys::AUDIT,
        keys::ERRANDS,
        keys::ERRAND_COMMITS,
        keys::RECEIPTS,
        keys::MARKS,
    ];
    let left = stored_keys(&store)
        .into_iter()
        .filter(|key| !kept_on_purpose.iter().any(|table| key.starts_with(table)));
    assert_eq!(left.map(|key| key.escape_ascii().to_string()).collect::<Vec<_>>(), [""; 0]);
}

#[tokio::test]
async fn what_a_kill_during_an_open_leaves_behind_does_no_harm() {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("conf"), "segment_size: 524288\nuse_co").unwrap();
    let store = SledStore::open(folder.path(), audit_key()).unwrap();
    commit(&store, [put(&sample::run(2))]).await.unwrap();
    store.close().await;
    std::fs::write(folder.path().join("snap.00000000000FFFFF.generating"), "").unwrap();
    assert!(
        SledStore::open(folder.path(), audit_key()).unwrap().run(id(2)).await.unwrap().is_some()
    );
}
