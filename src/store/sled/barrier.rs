//! Makes sled really sync each of its writes.
//!
//! On Linux sled counts a write as stable after `sync_file_range`, which leaves it in the disk's
//! cache. It then overwrites the old copy of that data, and tells recovery that it need not check
//! it. A power loss that keeps those later writes and drops the first leaves a store that cannot
//! be read, and no sync of ours can get in between. Where that call does not exist sled uses
//! `fsync`, so a seccomp filter tells it so.

use std::sync::Once;

/// Holds for the whole process, from then on.
pub fn raise() {
    static RAISED: Once = Once::new();
    RAISED.call_once(|| {
        if let Err(problem) = try_to_raise() {
            tracing::warn!("{problem}");
        }
    });
}

pub fn try_to_raise() -> Result<(), String> {
    #[cfg(target_os = "linux")]
    hide_sync_file_range().map_err(|error| {
        format!(
            "seccomp is not available ({error}), so a power loss during a large write can damage the store"
        )
    })?;
    Ok(())
}

#[cfg(target_os = "linux")]
fn hide_sync_file_range() -> Result<(), seccompiler::Error> {
    use seccompiler::{
        BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
        SeccompRule,
    };

    // Commands inherit the filter, so it takes only the flags that sled passes.
    const FLAGS_ARGUMENT: u8 = 3;
    let flags = libc::SYNC_FILE_RANGE_WAIT_BEFORE
        | libc::SYNC_FILE_RANGE_WRITE
        | libc::SYNC_FILE_RANGE_WAIT_AFTER;
    let as_sled_calls_it = SeccompCondition::new(
        FLAGS_ARGUMENT,
        SeccompCmpArgLen::Dword,
        SeccompCmpOp::Eq,
        flags.into(),
    )?;
    let filter = SeccompFilter::new(
        [(libc::SYS_sync_file_range, vec![SeccompRule::new(vec![as_sled_calls_it])?])].into(),
        SeccompAction::Allow,
        SeccompAction::Errno(libc::ENOSYS.cast_unsigned()),
        std::env::consts::ARCH.try_into()?,
    )?;
    seccompiler::apply_filter_all_threads(&BpfProgram::try_from(filter)?)
}
