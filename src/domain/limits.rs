//! Every fixed limit. Sizes are in bytes.

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

pub const HTTP_BODY: usize = MIB;
pub const PAGE_ITEMS: usize = 1000;
pub const PAGE_BYTES: usize = 8 * MIB;
pub const WAIT_SECONDS: u64 = 600;
pub const NOTE: usize = 2 * KIB;
pub const QUEUED_TURNS: usize = 100;

pub const MODEL_REPLY: usize = 16 * MIB;
pub const CALLS_PER_REPLY: usize = 128;
pub const ARGUMENT_DEPTH: usize = 32;
pub const PARK: usize = 4 * MIB;
pub const CRASHES_IN_A_ROW: u8 = 3;
pub const AUDITED_ARGUMENTS: usize = 16 * KIB;
pub const NOTICE_OUTPUT: usize = 16 * KIB;
pub const CHANGED_FILES: usize = 100;

pub const TOOL_OUTPUT: usize = 64 * KIB;
pub const SHELL_COMMAND: usize = 100 * KIB;
pub const SHELL_SECONDS: u64 = 3600;
pub const WHOLE_FILE: usize = 8 * MIB;
pub const FILES_WALKED: usize = 100_000;

pub const SETTINGS_FILE: usize = 32 * MIB;
pub const MARKDOWN_FILE: usize = 256 * KIB;
pub const AGENT_FOLDER_DEPTH: usize = 8;
