//! The settings under `[tools]` that shape the sandbox.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Home;
use super::schema::ToolsSection;

const MIB: u64 = 1024 * 1024;

#[derive(Default)]
pub struct SandboxConfig {
    /// What every command may read and run, besides the system's own folders.
    pub system_paths: Vec<PathBuf>,
    /// The interpreter for scripts, if not the `python3` on `PATH`.
    pub python: Option<PathBuf>,
    pub resources: Resources,
}

/// Limits on each process of a command. `None` leaves the service's own.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Resources {
    pub file_bytes: Option<u64>,
    pub memory_bytes: Option<u64>,
    pub open_files: Option<u64>,
    pub processes: Option<u64>,
    pub cpu_seconds: Option<u64>,
}

impl SandboxConfig {
    pub(super) fn new(tools: &ToolsSection, home: &Home) -> Result<Self, String> {
        let limit = |value: u64| (value > 0).then_some(value);
        let cpu_time = tools.max_cpu_time.0;
        Ok(Self {
            system_paths: tools
                .system_paths
                .iter()
                .map(|path| home.resolve(path))
                .collect::<Result<_, _>>()
                .map_err(|problem| format!("tools.system_paths: {problem}"))?,
            python: tools
                .python
                .as_ref()
                .map(|it| home.resolve(it))
                .transpose()
                .map_err(|problem| format!("tools.python: {problem}"))?,
            resources: Resources {
                file_bytes: limit(tools.max_file_mib.saturating_mul(MIB)),
                memory_bytes: limit(tools.max_memory_mib.saturating_mul(MIB)),
                open_files: limit(tools.max_open_files),
                processes: limit(tools.max_processes),
                cpu_seconds: (!cpu_time.is_zero()).then(|| cpu_time.as_secs().max(1)),
            },
        })
    }
}
