//! Each test makes a database of its own on the server that `scripts/test-real postgres` starts.

use std::time::Duration;

use futures_util::future::join_all;
use tempfile::TempDir;
use uuid::Uuid;

use super::*;
use crate::config::DatabaseConfig;
use crate::domain::sample::{self, audit_key, id};
use crate::store::conformance::{commit, conforms, exported, put, verified};
use crate::store::{News, SledStore, Tenancy};

async fn database() -> DatabaseConfig {
    let connection = std::env::var("REAL_POSTGRES_URL").unwrap().parse().unwrap();
    let mut database = DatabaseConfig {
        connection,
        ca_file: None,
        connections: 4,
        lease: Duration::from_secs(60),
    };
    database.connection.ssl_mode(tokio_postgres::config::SslMode::Disable);
    let name = format!("t{}", Uuid::now_v7().simple());
    sql(&database, &format!("create database {name}")).await;
    database.connection.dbname(name);
    database
}

async fn sql(database: &DatabaseConfig, statements: &str) {
    Link::new(database, false)
        .unwrap()
        .connect()
        .await
        .unwrap()
        .batch_execute(statements)
        .await
        .unwrap();
}

async fn node(database: &DatabaseConfig) -> PostgresStore {
    PostgresStore::open(database, audit_key()).await.unwrap()
}

/// They start together, on an empty database.
async fn nodes<const COUNT: usize>() -> (DatabaseConfig, [PostgresStore; COUNT]) {
    let database = database().await;
    let all = join_all((0..COUNT).map(|_| node(&database))).await;
    (database, all.try_into().ok().unwrap())
}

conforms!(ignore = "needs PostgreSQL", (node(&database().await).await, ()));

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_session_is_leased_to_one_node_which_commits_nothing_once_its_time_is_up() {
    let (database, [one, other]) = nodes().await;
    let run = sample::run(2);
    commit(&one, [put(&run)]).await.unwrap();
    let [first, second] = [&one, &other].map(|store| store.cluster().unwrap());
    let Tenancy::Held { lease: _lease, .. } = first.lease(run.id.0).await.unwrap() else {
        panic!()
    };
    let tenancy = second.lease(run.session().0).await.unwrap();
    assert!(matches!(tenancy, Tenancy::Elsewhere(holder) if holder == one.epoch()));
    first.confirm().await.unwrap();

    let expire =
        format!("update layby.nodes set alive_until = now() where epoch = {}", one.epoch().0);
    sql(&database, &expire).await;
    let late = commit(&one, [put(&Run { revision: 2, ..run.clone() })]).await;
    assert!(matches!(late, Err(StoreError::Unavailable(why)) if why.contains("lost its lease")));
    assert!(first.confirm().await.is_err());
    assert_eq!(other.run(run.id).await.unwrap().unwrap().run.revision, 1);
    one.close().await;
    assert!(matches!(second.lease(run.id.0).await.unwrap(), Tenancy::Held { .. }));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn of_commits_that_race_on_several_nodes_one_wins_and_their_chains_verify_anywhere() {
    let (_, stores) = nodes::<3>().await;
    for number in 1..40 {
        let mut run = sample::run(number);
        for revision in 1..3 {
            run.revision = revision;
            let verdicts =
                join_all(stores.iter().map(|it| commit(it, [sample::audited(), put(&run)]))).await;
            assert_eq!(verdicts.iter().filter(|it| it.is_ok()).count(), 1, "{verdicts:?}");
        }
    }
    let report = verified(&stores[0]).await;
    assert_eq!((report.findings, report.records, report.chains), (vec![], 78, 3));

    let folder = TempDir::new().unwrap();
    let sled = SledStore::open(folder.path(), audit_key()).unwrap();
    sled.restore(exported(&stores[0]).await).await.unwrap();
    sled.close().await;
    let sled = SledStore::open(folder.path(), audit_key()).unwrap();
    commit(&sled, [sample::audited()]).await.unwrap();
    let back = node(&database().await).await;
    back.restore(exported(&sled).await).await.unwrap();
    for (store, records) in [(&sled as &dyn Store, 82), (&back, 85)] {
        let report = verified(store).await;
        assert_eq!((report.findings, report.records, report.chains), (vec![], records, 3));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn errands_are_claimed_in_their_lanes_order_and_pass_on_from_a_node_that_is_gone() {
    let (_, [one, other]) = nodes().await;
    let errand = |session, run| Errand::Folder { session: id(session), run: id(run) };
    commit(&one, [Change::Errand(errand(1, 1))]).await.unwrap();
    commit(&other, [errand(1, 2), errand(2, 3)].map(Change::Errand)).await.unwrap();
    let claim = async |store: &PostgresStore, in_hand: &[u64]| {
        store.cluster().unwrap().claim_errands(in_hand, 10).await.unwrap()
    };
    let [first] = &claim(&one, &[]).await[..] else { panic!() };
    let [third] = &claim(&other, &[]).await[..] else { panic!() };
    assert_eq!((&first.errand, &third.errand), (&Some(errand(1, 1)), &Some(errand(2, 3))));
    one.close().await;
    let [passed] = &claim(&other, &[third.sequence]).await[..] else { panic!() };
    assert_eq!((passed.sequence, passed.inherited), (first.sequence, true));
    commit(&other, [Change::ErrandDone(first.sequence)]).await.unwrap();
    assert_eq!(claim(&other, &[third.sequence]).await[0].errand, Some(errand(1, 2)));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn marks_and_a_routes_rate_are_shared_out_and_news_arrives() {
    let (_, stores) = nodes::<2>().await;
    let [one, other] = stores.each_ref().map(|store| store.cluster().unwrap());
    let mark = |number| Mark { since: Time::UNIX_EPOCH, subject: Marked::Reminder(id(number)) };
    commit(&stores[0], (0..10).map(mark).map(Change::Mark)).await.unwrap();
    let claims = [one, other].map(|it| it.claim_marks(MarkKind::Reminder, Time::UNIX_EPOCH, 6));
    let mut claimed =
        join_all(claims).await.into_iter().flat_map(Result::unwrap).collect::<Vec<_>>();
    claimed.sort();
    assert_eq!(claimed, Vec::from_iter((0..10).map(mark)));

    let pauses = join_all([one, other].repeat(4).into_iter().map(|it| it.admit("triage", 3))).await;
    assert_eq!(pauses.iter().filter(|pause| **pause == Ok(None)).count(), 3);
    one.take_back("triage").await.unwrap();
    assert_eq!(other.admit("triage", 3).await, Ok(None));

    // News from before a node listens is lost.
    let heard = loop {
        one.tell(Some(stores[1].epoch()), News::Errands);
        if let Ok(news) = tokio::time::timeout(Duration::from_millis(50), other.news()).await {
            break news;
        }
    };
    assert_eq!(heard, [News::Errands]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn no_node_starts_on_a_newer_format_or_a_half_done_import() {
    let (database, [store]) = nodes().await;
    store.close().await;
    for (change, why) in [("is_importing = true", "an import"), ("format = 99", "Upgrade Layby")] {
        sql(&database, &format!("update layby.store set {change}")).await;
        let refusal = PostgresStore::open(&database, audit_key()).await.err().unwrap();
        assert!(refusal.to_string().contains(why), "{refusal}");
    }
}
