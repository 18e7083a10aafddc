//! Where a home keeps its store, and the ways to open it.

use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, fs};

use super::postgres::PostgresStore;
use super::{Result, SledStore, Store, StoreError};
use crate::config::{ConfigError, DatabaseConfig, Home};
use crate::domain::{AuditKey, Epoch};

#[derive(Clone, PartialEq)]
pub enum Location {
    Folder(PathBuf),
    Database(Box<DatabaseConfig>),
}

/// sled blocks while it recovers.
async fn on_disk(
    open: impl FnOnce() -> Result<SledStore> + Send + 'static,
) -> Result<Arc<dyn Store>> {
    let opened = tokio::task::spawn_blocking(open).await;
    Ok(Arc::new(opened.map_err(|panic| StoreError::Unavailable(panic.to_string()))??))
}

impl Location {
    pub fn new(home: &Home, database: Option<DatabaseConfig>) -> Self {
        database.map_or_else(|| Self::Folder(home.store()), |it| Self::Database(Box::new(it)))
    }

    pub fn of(home: &Home) -> Result<Self, ConfigError> {
        Ok(Self::new(home, DatabaseConfig::load(home)?))
    }

    pub async fn has_store(&self) -> Result<bool> {
        match self {
            Self::Folder(folder) => {
                Ok(fs::read_dir(folder).is_ok_and(|mut all| all.next().is_some()))
            }
            Self::Database(database) => PostgresStore::exists(database).await,
        }
    }

    /// Creates the store if there is none.
    pub async fn open(&self, key: AuditKey) -> Result<Arc<dyn Store>> {
        match self.clone() {
            Self::Folder(folder) => on_disk(move || SledStore::open(&folder, key)).await,
            Self::Database(database) => Ok(Arc::new(PostgresStore::open(&database, key).await?)),
        }
    }

    /// After a failure in that epoch. It creates nothing: if the store was moved or unmounted, a
    /// new and empty one would pass for a recovery.
    pub async fn reopen(&self, epoch: Epoch, key: AuditKey) -> Result<Arc<dyn Store>> {
        match self.clone() {
            Self::Folder(folder) => on_disk(move || SledStore::reopen(&folder, epoch, key)).await,
            Self::Database(database) => Ok(Arc::new(PostgresStore::reopen(&database, key).await?)),
        }
    }

    /// For reading. It leaves the audit as it finds it.
    pub async fn inspect(&self) -> Result<Arc<dyn Store>> {
        match self.clone() {
            Self::Folder(folder) => on_disk(move || SledStore::inspect(&folder)).await,
            Self::Database(database) => Ok(Arc::new(PostgresStore::inspect(&database)?)),
        }
    }

    /// Makes a store that no service starts on unless `fill` succeeds.
    pub async fn create<T, E: From<StoreError>>(
        &self,
        key: AuditKey,
        fill: impl AsyncFnOnce(&dyn Store) -> Result<T, E>,
    ) -> Result<T, E> {
        match self {
            Self::Folder(folder) => SledStore::create(folder, key, fill).await,
            Self::Database(database) => PostgresStore::create(database, key, fill).await,
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(f),
            Self::Database(database) => database.fmt(f),
        }
    }
}
