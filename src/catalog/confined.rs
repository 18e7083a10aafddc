//! Reading a file in a folder that runs can write.

use std::path::Path;

use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt};
use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;

use crate::config::read_opened;
use crate::domain::limits;

/// `real` has no link in it. One that is swapped in now cannot lead out of `folder`, and a named
/// pipe cannot block.
pub fn read(folder: &Path, real: &Path) -> Result<String, String> {
    let outside = |_| format!("it is a link that leads out of {}", folder.display());
    let below = real.strip_prefix(folder).map_err(outside)?;
    let mut options = OpenOptions::new();
    options
        .read(true)
        .follow(FollowSymlinks::No)
        .custom_flags(OFlags::NONBLOCK.bits().cast_signed());
    let file = Dir::open_ambient_dir(folder, ambient_authority())
        .and_then(|folder| folder.open_with(below, &options))
        .map_err(|error| error.to_string())?;
    read_opened(file.into_std(), limits::MARKDOWN_FILE)
}
