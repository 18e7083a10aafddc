//! `layby.toml` as it is written.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::chat::ChatSection;
use super::hooks::HookSection;
use super::jobs::{RemindersSection, WebhookSection};
use super::models::{AgentSection, ModelsSection, ProviderSection, WatchdogsSection};
use crate::domain::{Span, described_as};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ConfigFile {
    pub server: ServerSection,
    pub store: super::database::StoreSection,
    pub providers: BTreeMap<String, ProviderSection>,
    pub models: ModelsSection,
    pub agents: BTreeMap<String, AgentSection>,
    pub watchdogs: WatchdogsSection,
    pub subagents: super::subagents::SubagentsSection,
    pub tools: ToolsSection,
    pub secrets: BTreeMap<String, String>,
    pub people: BTreeMap<String, PersonSection>,
    pub chat: ChatSection,
    pub retention: RetentionSection,
    pub runs: super::bounds::RunsSection,
    pub budgets: super::bounds::BudgetsSection,
    pub reminders: RemindersSection,
    pub hooks: BTreeMap<String, HookSection>,
    pub webhooks: BTreeMap<String, WebhookSection>,
    pub mcp: BTreeMap<String, super::mcp::McpSection>,
    pub web: super::web::WebSection,
    pub feeds: Vec<super::feeds::FeedSection>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ServerSection {
    pub listen: Listen,
    pub public_url: Option<String>,
    pub shutdown_grace: Span,
    pub max_active_runs: usize,
}

impl Default for ServerSection {
    fn default() -> Self {
        Self {
            listen: Listen((Ipv4Addr::LOCALHOST, 7411).into()),
            public_url: None,
            shutdown_grace: Span(Duration::from_secs(10)),
            max_active_runs: 2000,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ToolsSection {
    pub shell_timeout: Span,
    pub system_paths: Vec<PathBuf>,
    pub python: Option<PathBuf>,
    pub max_file_mib: u64,
    pub max_memory_mib: u64,
    pub max_open_files: u64,
    pub max_processes: u64,
    pub max_cpu_time: Span,
}

impl Default for ToolsSection {
    fn default() -> Self {
        Self {
            shell_timeout: Span(Duration::from_secs(120)),
            system_paths: Vec::new(),
            python: None,
            max_file_mib: 16 * 1024,
            max_memory_mib: 16 * 1024,
            max_open_files: 16_384,
            max_processes: 8192,
            max_cpu_time: Span(Duration::from_secs(4 * 3600)),
        }
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RetentionSection {
    pub sessions: Option<Span>,
    pub children: Option<Span>,
    pub firings: Option<Span>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PersonSection {
    pub ids: Vec<String>,
    pub roles: Vec<String>,
    pub token: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Listen(pub SocketAddr);

impl TryFrom<String> for Listen {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let address = text.trim().to_ascii_lowercase().replace("localhost:", "127.0.0.1:").parse();
        address.map(Self).map_err(|_| format!("`{text}` is not an address such as 127.0.0.1:7411"))
    }
}

described_as!(Listen, {"type": "string", "examples": ["127.0.0.1:7411"]});

#[cfg(test)]
mod tests {
    use expect_test::expect_file;
    use schemars::schema_for;

    #[test]
    fn the_files_that_people_write_have_the_keys_that_were_released() {
        let (config, policy) =
            (schema_for!(super::ConfigFile), schema_for!(crate::policy::PolicyFile));
        expect_file!["../../tests/snapshots/config.schema.json"]
            .assert_eq(&format!("{:#}\n", config.to_value()));
        expect_file!["../../tests/snapshots/policy.schema.json"]
            .assert_eq(&format!("{:#}\n", policy.to_value()));
    }
}
