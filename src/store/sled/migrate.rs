//! Brings a store up to the format of this build.

use std::path::Path;

use super::disk::Disk;
use super::draft::Draft;
use super::keys;
use super::record::Source;
use crate::store::{Result, StoreError};

#[path = "../../../migrations/sled.rs"]
mod steps;
pub use steps::MIGRATIONS;

/// Rewrites a store of one format into the next.
pub type Migration = fn(&mut Draft) -> Result<()>;

/// A migration and its new version number are one atomic write, so an interrupted one
/// leaves the store as it was. Before each, the store is copied to `<folder>.format-<n>`.
pub fn run(disk: &mut Disk, folder: &Path, migrations: &[Migration]) -> Result<()> {
    let newest = migrations.len() + 1;
    let found: usize = match disk.shared.read(|it| it.tree.view().load(keys::FORMAT))? {
        Some(found) => found,
        None if disk.is_empty() => return write(disk, newest, |_| Ok(())),
        None => {
            return Err(StoreError::Unavailable(
                "it holds data but no format version, so it is not Layby's".into(),
            ));
        }
    };
    if found > newest {
        return Err(StoreError::Unavailable(format!(
            "a newer version of Layby wrote it (format {found}; this build reads up to {newest}). Upgrade Layby"
        )));
    }
    for (version, migration) in (2..).zip(migrations).filter(|(version, _)| *version > found) {
        let copy = folder.with_added_extension(format!("format-{}", version - 1));
        tracing::info!(
            "migrating the store to format {version}; the old one is kept as {}",
            copy.display()
        );
        disk.copy_to(&copy)?;
        write(disk, version, *migration)?;
    }
    Ok(())
}

fn write(disk: &mut Disk, version: usize, migration: Migration) -> Result<()> {
    disk.write(|draft| {
        migration(draft)?;
        draft.put(keys::FORMAT.to_vec(), &version);
        Ok(())
    })
}
