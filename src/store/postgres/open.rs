//! Opening the database: as a node, for reading, or to fill it from a backup.

use std::sync::Arc;

use tokio_postgres::Transaction;

use super::PostgresStore;
use super::changes::Write;
use super::link::Link;
use super::member::Member;
use super::migrate::{self, Contents};
use super::node::Node;
use crate::config::DatabaseConfig;
use crate::domain::AuditKey;
use crate::store::{Result, Store, StoreError};

fn refusal<T>(why: &str) -> Result<T> {
    Err(StoreError::Unavailable(why.to_owned()))
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Start,
    Return,
    Import,
}

impl PostgresStore {
    pub async fn open(database: &DatabaseConfig, key: AuditKey) -> Result<Self> {
        Self::join(database, key, Purpose::Start).await
    }

    /// Creates nothing: an empty database would pass for a recovery.
    pub async fn reopen(database: &DatabaseConfig, key: AuditKey) -> Result<Self> {
        Self::join(database, key, Purpose::Return).await
    }

    /// For reading. It is no node, and needs no right to write.
    pub fn inspect(database: &DatabaseConfig) -> Result<Self> {
        Ok(Self {
            link: Arc::new(Link::new(database, false)?),
            member: None,
            setups: Default::default(),
        })
    }

    pub async fn exists(database: &DatabaseConfig) -> Result<bool> {
        let client = Link::new(database, false)?.connect().await?;
        Ok(migrate::contents(&client).await? == Contents::Store)
    }

    /// No node starts on the database until `fill` has succeeded.
    pub async fn create<T, E: From<StoreError>>(
        database: &DatabaseConfig,
        key: AuditKey,
        fill: impl AsyncFnOnce(&dyn Store) -> Result<T, E>,
    ) -> Result<T, E> {
        let store = Self::join(database, key, Purpose::Import).await?;
        let filled = fill(&store).await;
        store.close().await;
        let client = store.link.connect().await.map_err(StoreError::from)?;
        match filled {
            Ok(_) => {
                let done =
                    client.batch_execute("update layby.store set is_importing = false").await;
                done.map_err(StoreError::from)?
            }
            Err(_) => drop(migrate::empty(&client).await),
        }
        filled
    }

    async fn join(database: &DatabaseConfig, key: AuditKey, purpose: Purpose) -> Result<Self> {
        let link = Arc::new(Link::new(database, true)?);
        let mut client = link.connect().await?;
        let transaction = migrate::alone(&mut client).await?;
        prepare(&transaction, purpose).await?;
        let (node, chains, first) = Node::join(&transaction, database.lease, key).await?;
        transaction.commit().await?;
        let member = Member::start(link.clone(), node, chains);
        member.write(Write { audited: vec![first], ..Write::default() }).await?;
        Ok(Self { link, member: Some(member), setups: Default::default() })
    }
}

async fn prepare(transaction: &Transaction<'_>, purpose: Purpose) -> Result<()> {
    match (migrate::contents(transaction).await?, purpose) {
        (Contents::Nothing | Contents::Unused, Purpose::Return) => {
            return refusal(
                "it no longer holds the store that was in use; put that back, or start the service again",
            );
        }
        (Contents::Partial, Purpose::Start | Purpose::Return) => {
            return refusal(
                "an import into it is under way or was cut off. Wait for it, or run `layby import` again",
            );
        }
        (Contents::Store, Purpose::Import) => return refusal("it holds a store already"),
        _ => migrate::run(transaction).await?,
    }
    if purpose == Purpose::Import {
        let living = "select from layby.nodes where alive_until > clock_timestamp()";
        if !transaction.query(living, &[]).await?.is_empty() {
            return refusal("a node or another import is using it, or was until a few seconds ago");
        }
        migrate::empty(transaction).await?;
        transaction.batch_execute("update layby.store set is_importing = true").await?;
    }
    Ok(())
}
