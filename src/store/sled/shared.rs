//! What the writer and the readers share.

use std::sync::{PoisonError, RwLock};

use super::snapshot::OldValues;
use super::tree::Tree;
use super::writer::closed;
use crate::store::Result;

/// Empty once the store is closed.
pub struct Shared(RwLock<Option<Durable>>);

/// A group is added after its sync, so a reader sees it whole and may act on it.
pub struct Durable {
    pub tree: Tree,
    /// Present while an export runs.
    pub old_values: Option<OldValues>,
}

impl Shared {
    pub fn new(tree: Tree) -> Self {
        Self(RwLock::new(Some(Durable { tree, old_values: None })))
    }

    pub fn read<T>(&self, look: impl FnOnce(&Durable) -> Result<T>) -> Result<T> {
        look(self.0.read().unwrap_or_else(PoisonError::into_inner).as_ref().ok_or_else(closed)?)
    }

    /// After an error nothing more is read, since the change may be half made.
    pub fn change<T>(&self, change: impl FnOnce(&mut Durable) -> Result<T>) -> Result<T> {
        let mut durable = self.0.write().unwrap_or_else(PoisonError::into_inner);
        change(durable.as_mut().ok_or_else(closed)?).inspect_err(|_| *durable = None)
    }

    pub fn close(&self) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = None;
    }
}
