//! `layby.toml` as it is written.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess};

use super::jobs::{HookSection, RemindersSection, WebhookSection};
use super::models::{AgentSection, ModelsSection, ProviderSection, WatchdogsSection};
use crate::domain::{Audience, Span};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConfigFile {
    pub server: ServerSection,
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
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerSection {
    pub listen: Listen,
    pub shutdown_grace: Span,
    pub max_active_runs: usize,
}

impl Default for ServerSection {
    fn default() -> Self {
        Self {
            listen: Listen((Ipv4Addr::LOCALHOST, 7411).into()),
            shutdown_grace: Span(Duration::from_secs(10)),
            max_active_runs: 2000,
        }
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ToolsSection {
    pub shell_timeout: Span,
    pub system_paths: Vec<PathBuf>,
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
            max_file_mib: 16 * 1024,
            max_memory_mib: 16 * 1024,
            max_open_files: 16_384,
            max_processes: 8192,
            max_cpu_time: Span(Duration::from_secs(4 * 3600)),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RetentionSection {
    pub sessions: Option<Span>,
    pub children: Option<Span>,
    pub firings: Option<Span>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PersonSection {
    pub ids: Vec<String>,
    pub roles: Vec<String>,
    pub token: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ChatSection {
    pub slack: Option<SlackSection>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SlackSection {
    pub bot_token: String,
    pub signing_secret: String,
    #[serde(default = "slack_api")]
    pub api_base: String,
    #[serde(default)]
    pub channels: BTreeMap<String, Channel>,
}

fn slack_api() -> String {
    "https://slack.com/api".to_owned()
}

/// Written as an audience alone, or as a table that also names who may talk.
#[derive(Debug, Clone, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct Channel {
    pub audience: Audience,
    pub people: Option<Vec<String>>,
}

// By hand, because an untagged enum would hide what is wrong with either form.
impl<'de> Deserialize<'de> for Channel {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct EitherForm;

        impl<'de> de::Visitor<'de> for EitherForm {
            type Value = Channel;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("an audience, or { audience = ..., people = [...] }")
            }

            fn visit_str<E: de::Error>(self, audience: &str) -> Result<Channel, E> {
                Ok(Channel { audience: audience.parse().map_err(E::custom)?, people: None })
            }

            fn visit_map<Map: MapAccess<'de>>(self, map: Map) -> Result<Channel, Map::Error> {
                Channel::deserialize(de::value::MapAccessDeserializer::new(map))
            }
        }

        deserializer.deserialize_any(EitherForm)
    }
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
