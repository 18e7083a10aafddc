use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Time;

/// A length of time as people write it.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String", into = "String")]
#[schemars(extend("pattern" = r"^\s*[0-9]", "examples" = ["90s", "10m", "3d"]))]
pub struct Span(pub Duration);

impl Span {
    /// `None` for a span so long that it is as good as for ever.
    pub fn after(self, start: Time) -> Option<Time> {
        let span = TimeDelta::from_std(self.0).ok().filter(|span| span.num_weeks() < 52 * 1000)?;
        start.checked_add_signed(span)
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // Lower case, or "10M" would be ten months.
        let span = humantime::parse_duration(&text.trim().to_ascii_lowercase());
        span.map(Self)
            .map_err(|_| format!("`{text}` is not a duration such as \"90s\", \"10m\" or \"3d\""))
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        span.to_string()
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}
