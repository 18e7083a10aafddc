//! The migrations of the sled store, oldest first. See `README.md` beside this file.

use super::Migration;

/// The entry at index `n` turns format `n + 1` into format `n + 2`.
pub const MIGRATIONS: &[Migration] = &[];
