use std::path::Path;

use tempfile::TempDir;

use super::*;
use crate::domain::sample::{self, audit_key};
use crate::domain::{AuditFilter, AuditRecord, Change, Fact, FactKind, Record, Time, limits};
use crate::store::conformance::{commit, exported};
use crate::store::conformance::{numbers, verified};
use crate::store::{SledStore, Store, Window};

const PAGE: Window<u64> = Window { after: None, limit: limits::PAGE_ITEMS };

fn rare() -> AuditFilter {
    AuditFilter { kind: Some(FactKind::RunRestored), ..AuditFilter::default() }
}

/// Of which those with the listed numbers are rare.
async fn store_with(folder: &Path, count: u64, rare: &[u64]) -> SledStore {
    let store = SledStore::open(folder, audit_key()).unwrap();
    let first = store.audit_heads().await.unwrap()[0].end.sequence + 1;
    let change = |sequence| match rare.contains(&sequence) {
        true => Change::Audit(AuditRecord::outside_runs(Time::UNIX_EPOCH, None, Fact::RunRestored)),
        false => sample::audited(),
    };
    commit(&store, (first..first + count).map(change)).await.unwrap();
    store
}

async fn tamper(store: SledStore, folder: &Path, change: impl FnOnce(&mut Draft)) {
    store.close().await;
    let mut disk = Disk::open(folder).unwrap();
    let changed = disk.write(|draft| {
        change(draft);
        Ok(())
    });
    changed.unwrap();
}

#[tokio::test]
async fn a_rare_kind_is_found_in_one_page_and_a_fruitless_scan_ends_early() {
    let folder = TempDir::new().unwrap();
    let store = store_with(folder.path(), 3 * limits::AUDIT_STEPS as u64, &[3, 5000]).await;
    let page = store.audit(&rare(), PAGE).await.unwrap();
    assert_eq!((page.items.len(), page.next), (2, None));
    let later = AuditFilter { since: Time::from_timestamp(1, 0), ..AuditFilter::default() };
    assert_eq!(store.audit(&later, PAGE).await.unwrap().next, None);

    tamper(store, folder.path(), |draft| draft.remove(keys::AUDIT_INDEXED.to_vec())).await;
    let store = SledStore::inspect(folder.path()).unwrap();
    let page = store.audit(&rare(), PAGE).await.unwrap();
    assert_eq!((page.items.len(), page.next), (1, Some(limits::AUDIT_STEPS as u64)));
    assert_eq!(numbers(&store, &rare()).await, [3, 5000]);

    store.close().await;
    let store = SledStore::open(folder.path(), audit_key()).unwrap();
    assert_eq!(store.audit(&rare(), PAGE).await.unwrap().items.len(), 2, "a start indexes again");
}

#[tokio::test]
async fn a_block_that_fills_across_starts_is_indexed_whole() {
    let folder = TempDir::new().unwrap();
    for count in [200, 55, 1, 300] {
        store_with(folder.path(), count, &[7, 255, 256, 511, 512]).await.close().await;
    }
    let store = SledStore::inspect(folder.path()).unwrap();
    assert_eq!(numbers(&store, &rare()).await, [7, 255, 256, 511, 512]);
    assert_eq!(store.audit_unindexed(PAGE).await.unwrap().items, [0; 0]);
    assert!(verified(&store).await.ok);
    assert!(commit(&store, [sample::audited()]).await.is_err(), "it has no key");
}

#[tokio::test]
async fn a_damaged_posting_hides_nothing_and_a_removed_one_is_noticed() {
    let folder = TempDir::new().unwrap();
    let store = store_with(folder.path(), 600, &[7, 300]).await;
    let posting = |start| keys::with_number(&index::postings(rare().terms().first()), start);
    tamper(store, folder.path(), |draft| {
        assert!(draft.has(&posting(0)).unwrap() && draft.has(&posting(256)).unwrap());
        draft.set(posting(0), Some(b"garbage".as_slice().into()));
        draft.remove(posting(256));
    })
    .await;
    let store = SledStore::inspect(folder.path()).unwrap();
    assert_eq!(numbers(&store, &rare()).await, [7]);
    assert_eq!(store.audit_unindexed(PAGE).await.unwrap().items, [300]);
}

#[tokio::test]
async fn a_backup_without_its_head_or_out_of_order_is_not_vouched_for() {
    let (from, to) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let mut records = exported(&store_with(from.path(), 3, &[]).await).await;
    assert!(matches!(records.pop(), Some(Record::AuditHead(_))));
    let store = SledStore::open(to.path(), audit_key()).unwrap();
    assert!(store.restore(records.iter().rev().cloned().collect()).await.is_err());
    store.restore(records).await.unwrap();
    assert!(!verified(&store).await.ok);
    commit(&store, [sample::audited()]).await.unwrap();
    assert!(!verified(&store).await.ok);
}
