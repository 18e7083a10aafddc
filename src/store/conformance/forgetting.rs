//! What every store must do when retention removes a session.

use super::{commit, fill, finish, first, is_refused, put};
use crate::domain::sample::{self, id};
use crate::domain::*;
use crate::store::Store;

pub async fn only_what_is_finished_can_be_forgotten(store: &dyn Store) {
    let forget = |revision| Change::ForgetSession { id: id(1), revision };
    let refused = async |changes: Vec<Change>| assert!(is_refused(store, changes).await);
    fill(store).await;
    refused(vec![Change::ForgetRun(id(2))]).await;
    finish(store).await;
    refused(vec![forget(2)]).await;
    refused(vec![put(&sample::run(5)), forget(1)]).await;
    refused(vec![Change::MailRun(id(2), sample::floor(0)), forget(1)]).await;
    refused(vec![
        Change::MailSession(id(1), SessionMail::TurnWantsFloor { run: id(2) }),
        forget(1),
    ])
    .await;

    let mut neighbour = sample::run(6);
    (neighbour.authority.session, neighbour.phase) = (id(9), sample::ended(""));
    commit(store, [put(&neighbour), forget(1), Change::MailRun(id(2), sample::floor(0))])
        .await
        .unwrap();
    assert_eq!(
        (store.run(id(2)).await, store.approval(id(3)).await, store.session(id(1)).await),
        (Ok(None), Ok(None), Ok(None))
    );
    assert_eq!(store.actors_with_work().await.unwrap(), []);
    assert!(store.setup(neighbour.setup).await.is_ok(), "another run still uses it");
    assert_eq!(store.audit(&AuditFilter::default(), first(9)).await.unwrap().items.len(), 1);
}
