//! Every fixed limit. `docs/limits.md` says what happens past each, and a test keeps the two alike.

use std::time::Duration;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

// Requests
pub const CONNECTIONS: usize = 10_000;
pub const WAITERS: usize = 4_000;
pub const WAIT: Duration = Duration::from_secs(600);
pub const HTTP_BODY: usize = MIB;
pub const BODY_TIME: Duration = Duration::from_secs(30);
pub const SMALL_BODY: usize = 64 * KIB;
pub const LARGE_BODIES: usize = 64 * MIB;
pub const INTAKE: usize = 512;
pub const CONTROL: usize = 512;
pub const QUEUED_TURNS: usize = 100;
pub const NOTE: usize = 2 * KIB;
pub const PAGE_ITEMS: usize = 1_000;
pub const PAGE_BYTES: usize = 8 * MIB;
pub const RECEIPT_DAYS: i64 = 7;

// Runs
pub const CONTEXT: usize = 32 * MIB;
pub const MODEL_REPLY: usize = 16 * MIB;
pub const CALLS_PER_REPLY: usize = 128;
pub const MODEL_ATTEMPTS: u32 = 3;
pub const MODEL_RETRY_WAIT: Duration = Duration::from_secs(60);
pub const MODEL_PAUSES: u32 = 8;
pub const ARGUMENT_DEPTH: usize = 32;
pub const PARK: usize = 4 * MIB;
pub const CRASHES_IN_A_ROW: u8 = 3;
pub const DIFF: usize = 256 * KIB;
pub const GRANTS_OFFERED: usize = 8;
pub const GRANT_WORDS: usize = 1_000;
pub const DIFF_LINES: usize = 10_000;
pub const AUDITED_ARGUMENTS: usize = 16 * KIB;
pub const NOTICE_OUTPUT: usize = 16 * KIB;
pub const FILES_LISTED: usize = 100;
pub const ARTIFACT_DEPTH: usize = 8;
pub const CYCLE_ROUNDS: usize = 3;
pub const REFUSED_REPEATS: u8 = 6;
pub const FAILURE_SCORE: u8 = 8;
pub const SUMMARY: usize = 16 * KIB;
pub const SUMMARY_REQUESTS: usize = 32;
pub const HANDOVER: usize = 12 * KIB;

// Delegation
pub const DEPTH: u8 = 5;
pub const BATCH_TASKS: usize = 50;
pub const BATCH_OUTPUT: usize = 24 * KIB;
pub const LABEL: usize = 64;
pub const ROSTER_AGENTS: usize = 30;
pub const ROSTER_DESCRIPTION: usize = 400;
pub const STEERING: usize = 64 * KIB;
pub const HISTORY_MESSAGES: u32 = 200;
pub const OPTIONS: usize = 10;
pub const LISTED: usize = 100;
pub const REVIEWED: usize = 12 * KIB;

// Reminders and webhooks
pub const SCHEDULE: usize = 256;
pub const JOB_PROMPT: usize = 64 * KIB;
pub const JOB_TIME: Duration = Duration::from_secs(3_600);
pub const JOB_OUTPUT: usize = 64 * KIB;
pub const JOB_ABOUT: usize = 800;
pub const JOB_FAILURES: u8 = 5;
pub const LATENESS: Duration = Duration::from_secs(600);
pub const OCCURRENCES_COUNTED: u64 = 1_000;
pub const REFUSALS_KEPT: usize = 20;
pub const OWN_REMINDERS: usize = 100;
pub const APPROVERS_MESSAGED: usize = 20;
pub const HOOK_BODY: usize = 25 * MIB;
pub const HOOK_RETRY: Duration = Duration::from_secs(120);
pub const PAYLOAD_SHOWN: usize = 32 * KIB;
pub const WEBHOOK_TIME: Duration = Duration::from_secs(15);

// Chat
pub const CHAT_TIME: Duration = Duration::from_secs(15);
pub const CHAT_REPLY: usize = 32 * MIB;
pub const REPLY_PARTS: usize = 10;
pub const EARLIER: usize = 16 * KIB;
pub const UPLOAD: usize = MIB;
pub const UPLOADS_AT_ONCE: usize = 10;
pub const ATTACHMENT: usize = 8 * MIB;
pub const POSTS_IN_A_CHANNEL: usize = 4;
pub const GROUP_MEMBERS: usize = 5_000;

// Scripts
pub const SCRIPT_CODE: usize = 128 * KIB;
pub const SCRIPT_TIME: Duration = Duration::from_secs(60);
pub const SCRIPT_MEMORY: usize = 512 * MIB;
pub const SCRIPT_CALLS: u32 = 200;
pub const SCRIPT_WISH: usize = MIB;

// MCP and the web
pub const MCP_START: Duration = Duration::from_secs(120);
pub const MCP_TOOLS: usize = 2_000;
pub const MCP_DESCRIPTION: usize = 4 * KIB;
pub const MCP_SCHEMA: usize = 32 * KIB;
pub const MCP_MESSAGE: usize = 16 * MIB;
pub const TOOLS_SHOWN: usize = 48;
pub const TOOLS_LOADED: usize = 64;
pub const MATCHES_SHOWN: usize = 20;
pub const WEB_PAGE: usize = 5 * MIB;
pub const WEB_TIME: Duration = Duration::from_secs(30);
pub const WEB_REDIRECTS: usize = 5;

// Skills, notes and feeds
pub const PLAIN_NAME: usize = 64;
pub const SKILLS: usize = 1_000;
pub const SKILL_FILES: usize = 1_000;
pub const SKILL_BYTES: usize = 32 * MIB;
pub const NOTES: usize = 1_000;
pub const FINDINGS: usize = 10;
pub const FEED_ITEMS: usize = 1_000;
pub const FEED_INDEX: usize = 8 * MIB;

// Tools
pub const TOOL_OUTPUT_SHOWN: usize = 32 * KIB;
pub const TOOL_OUTPUT_LEAST: usize = 2 * KIB;
pub const SHELL_OUTPUT: usize = 8 * MIB;
pub const CUSTOM_OUTPUT: usize = 8 * MIB;
pub const FILE_OUTPUT: usize = 256 * KIB;
pub const PARALLEL_CALLS: usize = 8;
pub const SHELL_COMMAND: usize = 100 * KIB;
pub const SHELL_TIME: Duration = Duration::from_secs(3_600);
pub const WHOLE_FILE: usize = 8 * MIB;
pub const FILES_WALKED: usize = 100_000;

// Shell analysis
pub const SHELL_NESTING: usize = 32;
pub const SHELL_WORK: usize = 256;
pub const SHELL_DIRECTORIES: usize = 8;
pub const SHELL_ALTERNATIVES: usize = 64;
pub const SHELL_REASONS: usize = 8;

// The store and the outbox
pub const COMMIT_GROUP: usize = 256;
pub const ERRANDS_LOADED: usize = 50_000;
pub const ERRANDS_AT_ONCE: usize = 16;
pub const UNEXPLAINED_RETRIES: u32 = 60;
pub const EXPORT_LAG: usize = 256 * MIB;
pub const EXPORT_STALL: Duration = Duration::from_secs(60);
pub const BACKUP_LINE: usize = 256 * MIB;

// The audit
pub const AUDIT_STEPS: usize = 2_000;
pub const AUDIT_FINDINGS: usize = 100;

// Files
pub const SETTINGS_FILE: usize = 32 * MIB;
pub const MARKDOWN_FILE: usize = 256 * KIB;
pub const CONVENTION_FILE: usize = 32 * KIB;
pub const AGENT_FOLDER_DEPTH: usize = 8;
pub const AGENT_FILES: usize = 20_000;
pub const AGENT_NAME: usize = 128;
pub const AGENT_LIST: usize = 1_000;
pub const PASSED_AGENTS: usize = 100;
pub const PASSED_BYTES: usize = 256 * KIB;
pub const PROJECTS: usize = 1_000;
pub const RETIRED_SECRETS: usize = 1_000;

/// Of a reply that is shown while it is written.
pub const DRAFT: usize = 64 * KIB;
pub const LOGIN_TIME: Duration = Duration::from_secs(900);
pub const SIGNED_IN: Duration = Duration::from_secs(604_800);
pub const STARTS_KEPT: usize = 100;
