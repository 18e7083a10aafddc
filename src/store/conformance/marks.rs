//! What every store must do with the index by time.

use super::{commit, is_refused};
use crate::domain::sample::id;
use crate::domain::*;
use crate::store::Store;

pub async fn marks_come_oldest_first_and_by_kind(store: &dyn Store) {
    let at = |seconds| Time::from_timestamp(seconds, 0).unwrap();
    let child = |seconds, number| Mark { since: at(seconds), subject: Marked::Child(id(number)) };
    let session = Mark { since: at(1), subject: Marked::Session(id(1)) };
    commit(
        store,
        [child(300, 1), child(2, 2), child(1, 3), child(301, 4), session].map(Change::Mark),
    )
    .await
    .unwrap();
    let meet = || [Change::StillMarked(child(2, 2)), Change::Unmark(child(2, 2))];
    commit(store, meet()).await.unwrap();
    assert!(is_refused(store, meet()).await);
    assert_eq!(
        store.marks(MarkKind::Child, at(300), 9).await.unwrap(),
        [child(1, 3), child(300, 1)]
    );
    assert_eq!(store.marks(MarkKind::Child, at(300), 1).await.unwrap(), [child(1, 3)]);
}
