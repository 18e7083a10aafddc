//! The API's replies. The command line reads the same types.

mod agents;
mod config;
mod jobs;
mod usage;

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::agents::AgentView;
pub use self::config::ConfigStatus;
pub use self::jobs::{HookAnswer, HookStatus, HookView, ReminderView};
pub use self::usage::{Dimension, Grouping, UsageRow};
pub use crate::domain::{ApprovalView, FiringView, RunView};
use crate::domain::{
    Audience, Choice, Digest, Grant, ModelName, Pause, PersonId, RunId, Scope, SessionId, keywords,
};
use crate::store::{Page, Window};

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{Item}List")]
pub struct List<Item> {
    pub items: Vec<Item>,
    /// Pass it as `after` to get the next page.
    pub next: Option<String>,
}

impl<Item> List<Item> {
    /// One page of a list that is all in memory.
    pub fn within<Key: Ord + ToString>(
        all: impl IntoIterator<Item = Item>,
        Window { after, limit }: Window<Key>,
        key: impl Fn(&Item) -> Key,
    ) -> Self {
        let mut items = Vec::from_iter(all.into_iter().filter(|it| Some(key(it)) > after));
        items.sort_by_cached_key(&key);
        let goes_on = items.len() > limit;
        items.truncate(limit);
        Self { next: items.last().filter(|_| goes_on).map(|it| key(it).to_string()), items }
    }

    pub fn of<Stored>(
        page: Page<Stored, impl ToString>,
        view: impl FnMut(Stored) -> Option<Item>,
    ) -> Self {
        Self {
            items: page.items.into_iter().filter_map(view).collect(),
            next: page.next.map(|next| next.to_string()),
        }
    }
}

/// Holds `next` where the body is JSON Lines.
pub const NEXT_HEADER: &str = "layby-next";

/// An audit record as it is stored, or what stands for a damaged one.
pub fn audit_json(sequence: u64, line: Option<&crate::domain::AuditLine>) -> Cow<'_, str> {
    let damaged = || format!(r#"{{"sequence":{sequence},"kind":"damaged"}}"#).into();
    line.map_or_else(damaged, |line| line.as_str().into())
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Status")]
pub struct StatusView {
    pub version: String,
    pub person: PersonId,
    pub model: ModelName,
    pub tenure: Tenure,
    pub paused: Option<Pause>,
    /// Only for admins and auditors.
    pub config: Option<ConfigStatus>,
    /// Empty for someone who is neither admin nor auditor.
    pub policies: Vec<PolicyStatus>,
    /// What is wrong, for each chat platform, channel, MCP server or feed. Empty likewise.
    pub troubles: std::collections::BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Tool")]
pub struct ToolView {
    pub name: String,
    pub description: String,
    pub audiences: Vec<Audience>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PolicyStatus {
    pub audience: Audience,
    pub policy: Digest,
    /// Why the file as it is now is not in force.
    pub problem: Option<String>,
}

keywords! {
    /// Whether `layby serve` runs the service, or a `layby chat` does for as long as it lasts.
    Tenure { Lasting = "lasting", Temporary = "temporary" }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SessionCreated {
    pub id: SessionId,
    /// That of its `agent`, for the client to send.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub initial_prompt: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct LoginLink {
    pub person: PersonId,
    /// It works once.
    pub url: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Accepted {
    pub run: RunId,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("oneOf" = [
    {"required": ["choice"], "properties": {"choice": {"type": "string"}}},
    {"required": ["text"], "properties": {"text": {"type": "string", "minLength": 1}}},
]))]
pub struct AnswerBody {
    pub choice: Option<Choice>,
    /// The answer to a question, in place of a choice.
    pub text: Option<String>,
    pub scope: Option<Scope>,
    pub note: Option<String>,
    /// Also for the other requests of its park.
    #[serde(default)]
    pub all: bool,
}

impl From<Choice> for AnswerBody {
    fn from(choice: Choice) -> Self {
        Self { choice: Some(choice), text: None, scope: None, note: None, all: false }
    }
}

impl AnswerBody {
    pub fn words(text: &str) -> Self {
        Self { choice: None, text: Some(text.to_owned()), scope: None, note: None, all: false }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "StandingGrant")]
pub struct GrantView {
    #[serde(flatten)]
    pub grant: Grant,
    /// Its shape and extent, in words.
    pub covers: String,
}

impl From<Grant> for GrantView {
    fn from(grant: Grant) -> Self {
        Self { covers: grant.to_string(), grant }
    }
}
