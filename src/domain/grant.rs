use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ApprovalId, Audience, Digest, GrantId, JobId, PersonId, SessionId, Time};

/// Stored consent for calls of one shape.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Grant {
    pub id: GrantId,
    pub audience: Audience,
    pub tool: String,
    pub shape: Shape,
    pub extent: Extent,
    /// It holds for this job's runs alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<JobId>,
    pub given_by: PersonId,
    pub given_at: Time,
    /// The request in answer to which it was given.
    pub approval: Option<ApprovalId>,
    pub expires_at: Option<Time>,
    pub uses: u64,
    pub last_used_at: Option<Time>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    /// A program and its subcommand, with any further words.
    Leading(Vec<String>),
    Exact(Vec<String>),
    /// A command's output, sent to this file.
    Redirect(PathBuf),
    /// The tool on this file.
    File(PathBuf),
    /// URLs on this host.
    Host(String),
    /// The tool with any arguments.
    Any,
    /// That shape, for one version of an MCP tool.
    Pinned(Digest, Box<Shape>),
}

/// Where a grant holds. A folder includes all below it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Extent {
    /// For one requester's runs in one session.
    Session {
        session: SessionId,
        requester: PersonId,
    },
    Directory(PathBuf),
    Repository(PathBuf),
    Anywhere,
}

super::keywords! {
    /// How far an `always` reaches.
    Scope { Directory = "directory", Repository = "repository", Anywhere = "anywhere" }
}

impl Grant {
    pub fn is_live(&self, now: Time) -> bool {
        self.expires_at.is_none_or(|end| now < end)
    }

    /// It covers the same, for at least as long.
    pub fn includes(&self, other: &Self) -> bool {
        (self.audience, &self.tool, &self.shape, &self.extent, &self.job)
            == (other.audience, &other.tool, &other.shape, &other.extent, &other.job)
            && self.expires_at.is_none_or(|end| other.expires_at.is_some_and(|it| it <= end))
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.shape.describe(&self.tool), self.extent)?;
        self.job.iter().try_for_each(|job| write!(f, ", for {job}"))
    }
}

impl Shape {
    pub fn describe(&self, tool: &str) -> String {
        match self {
            Self::Leading(words) => format!("`{}` with any arguments", command_line(words)),
            Self::Exact(words) => format!("exactly `{}`", command_line(words)),
            Self::Redirect(path) => format!("output to {}", path.display()),
            Self::File(path) => format!("{tool} of {}", path.display()),
            Self::Host(host) => format!("{tool} on {host}"),
            Self::Pinned(_, shape) => {
                format!("{} (while the tool is unchanged)", shape.describe(tool))
            }
            Self::Any => format!("any {tool} call"),
        }
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Session { session, requester } => {
                write!(f, "for {requester} in session {session}")
            }
            Self::Directory(path) => write!(f, "in {}", path.display()),
            Self::Repository(path) => write!(f, "in the repository {}", path.display()),
            Self::Anywhere => f.write_str("anywhere"),
        }
    }
}

/// A line that a shell would split into exactly these words.
pub fn command_line(words: &[impl AsRef<str>]) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./:=@%+,".contains(c);
    let quote = |word: &str| match !word.is_empty() && word.chars().all(is_plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    };
    words.iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}
