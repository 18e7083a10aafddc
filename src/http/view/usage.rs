use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{Usage, UsageHeading, UsageLine, keywords};

keywords! {
    Dimension { Day = "day", Person = "person", Agent = "agent", Model = "model", Audience = "audience" }
}

impl Dimension {
    /// `None` is the agent of a turn.
    pub fn of(self, heading: &UsageHeading) -> Option<String> {
        match self {
            Self::Day => Some(heading.day.to_string()),
            Self::Person => Some(heading.person.to_string()),
            Self::Agent => heading.agent.clone(),
            Self::Model => Some(heading.model.clone()),
            Self::Audience => Some(heading.audience.to_string()),
        }
    }
}

/// What sets the rows of a report apart, in the order in which they are sorted.
#[derive(Clone)]
pub struct Grouping(pub Vec<Dimension>);

impl Grouping {
    /// By their values in each dimension.
    pub fn rows<'a>(
        &self,
        lines: impl Iterator<Item = &'a UsageLine>,
    ) -> BTreeMap<Vec<Option<String>>, UsageRow> {
        let mut rows = BTreeMap::new();
        for line in lines {
            let key: Vec<_> = self.0.iter().map(|dimension| dimension.of(&line.heading)).collect();
            let heading = self.0.iter().copied().zip(key.clone()).collect();
            rows.entry(key)
                .or_insert(UsageRow { heading, ..UsageRow::default() })
                .add(&line.into());
        }
        rows
    }
}

impl Default for Grouping {
    fn default() -> Self {
        Self(vec![Dimension::Day, Dimension::Person, Dimension::Agent, Dimension::Model])
    }
}

impl FromStr for Grouping {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut dimensions = Vec::new();
        for word in text.split(',') {
            match word.parse()? {
                twice if dimensions.contains(&twice) => {
                    return Err(format!("`{twice}` is there twice"));
                }
                dimension => dimensions.push(dimension),
            }
        }
        Ok(Self(dimensions))
    }
}

impl fmt::Display for Grouping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(|it| it.as_str()).collect::<Vec<_>>().join(","))
    }
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct UsageRow {
    /// Has only the dimensions that were asked for.
    #[serde(flatten)]
    pub heading: BTreeMap<Dimension, Option<String>>,
    pub calls: u64,
    /// Those whose model had no price, and which the cost therefore leaves out.
    pub unpriced_calls: u64,
    pub usage: Usage,
}

impl UsageRow {
    pub fn add(&mut self, more: &Self) {
        self.calls = self.calls.saturating_add(more.calls);
        self.unpriced_calls = self.unpriced_calls.saturating_add(more.unpriced_calls);
        self.usage.add(more.usage);
    }
}

impl From<&UsageLine> for UsageRow {
    fn from(&UsageLine { calls, unpriced_calls, usage, .. }: &UsageLine) -> Self {
        Self { heading: BTreeMap::new(), calls, unpriced_calls, usage }
    }
}
