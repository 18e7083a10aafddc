//! Brings the database up to the format of this build, one node at a time.

use tokio_postgres::{Client, GenericClient, Transaction};

use super::columns::column;
use crate::store::{Result, StoreError};

const MIGRATIONS: &[&str] = &[include_str!("../../../migrations/postgres/1.sql")];

#[derive(PartialEq)]
pub enum Contents {
    /// Not even tables.
    Nothing,
    /// No service has started on it, and nothing was imported.
    Unused,
    /// An import is under way, or was cut off.
    Partial,
    Store,
}

/// Holds the lock under which the schema changes and nodes join. It is never held for long by
/// a client that has stopped.
pub async fn alone(client: &mut Client) -> Result<Transaction<'_>> {
    let transaction = client.transaction().await?;
    let lock = "set local idle_in_transaction_session_timeout = '5s';
        select pg_advisory_xact_lock(1818327394, 1)";
    transaction.batch_execute(lock).await?;
    Ok(transaction)
}

async fn format(client: &impl GenericClient) -> Result<usize> {
    let exists = "select to_regclass('layby.store') is not null";
    if !column::<bool>(&client.query_one(exists, &[]).await?, 0)? {
        return Ok(0);
    }
    let found: i32 = column(&client.query_one("select format from layby.store", &[]).await?, 0)?;
    let (found, newest) = (found.cast_unsigned() as usize, MIGRATIONS.len());
    if found > newest {
        return Err(StoreError::Unavailable(format!(
            "a newer version of Layby wrote it (format {found}; this build reads up to {newest}). Upgrade Layby"
        )));
    }
    Ok(found)
}

pub async fn contents(client: &impl GenericClient) -> Result<Contents> {
    if format(client).await? == 0 {
        return Ok(Contents::Nothing);
    }
    let sql = "select is_importing,
        exists (select from layby.audit) or exists (select from layby.sessions) from layby.store";
    let row = client.query_one(sql, &[]).await?;
    Ok(match (column(&row, 0)?, column(&row, 1)?) {
        (true, _) => Contents::Partial,
        (false, true) => Contents::Store,
        (false, false) => Contents::Unused,
    })
}

/// In the transaction of [`alone`], so an interrupted migration leaves nothing.
pub async fn run(transaction: &Transaction<'_>) -> Result<()> {
    let found = format(transaction).await?;
    let sql = "select current_setting('server_encoding'), to_regnamespace('layby') is not null";
    let row = transaction.query_one(sql, &[]).await?;
    let encoding: &str = column(&row, 0)?;
    if !matches!(encoding, "UTF8" | "SQL_ASCII") {
        let why = format!("its encoding is {encoding}, which cannot hold all text; it needs UTF8");
        return Err(StoreError::Unavailable(why));
    }
    // `if not exists` would need the right to create it even so.
    if !column::<bool>(&row, 1)? {
        transaction.batch_execute("create schema layby").await.map_err(|error| {
            let (StoreError::Unavailable(cause)
            | StoreError::Damaged(cause)
            | StoreError::Conflict(cause)) = error.into();
            StoreError::Unavailable(format!(
                "{cause}. Its user needs CREATE on it, or to own a schema `layby`"
            ))
        })?;
    }
    for (version, migration) in (1_i32..).zip(MIGRATIONS).skip(found) {
        transaction.batch_execute(migration).await?;
        transaction.execute("update layby.store set format = $1", &[&version]).await?;
    }
    Ok(())
}

/// Leaves the tables, on which an admin may have set rights.
pub async fn empty(client: &impl GenericClient) -> Result<()> {
    let sql =
        "do $$ begin execute (select 'truncate ' || string_agg(format('layby.%I', tablename), ',')
        from pg_tables where schemaname = 'layby' and tablename <> 'store'); end $$;
        update layby.store set is_importing = false";
    Ok(client.batch_execute(sql).await?)
}
