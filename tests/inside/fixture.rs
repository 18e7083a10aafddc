//! The last step of `scripts/make-fixture`. A running service reads its letters at once, so they are
//! posted to the stopped store.

use std::path::PathBuf;

use uuid::Uuid;

use crate::domain::*;
use crate::store::{Location, RunSet, Window};

#[tokio::test]
#[ignore = "`scripts/make-fixture` runs it"]
async fn post_a_fixtures_letters() {
    let folder = PathBuf::from(std::env::var("FIXTURE").unwrap()).join("store");
    let store = Location::Folder(folder).open(AuditKey::new(&"0".repeat(64))).await.unwrap();
    let latest = store.latest_runs(&RunSet::All, Window { after: None, limit: 1 }).await.unwrap();
    let run = &latest.items[0].run;
    let cancel = RunMail::Cancel { by: PersonId(Person::ADMIN.into()), is_quiet: false };
    let output = SessionMail::JobOutput {
        run: Uuid::now_v7().into(),
        output: "All is well.".into(),
        footer: "status: completed".into(),
    };
    let changes = vec![Change::MailRun(run.id, cancel), Change::MailSession(run.session(), output)];
    store
        .commit(Commit { id: Uuid::now_v7().into(), epoch: store.epoch(), changes })
        .await
        .unwrap();
    store.close().await;
}
