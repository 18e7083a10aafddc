//! What model calls use up, and the accounts that it is charged to.

use std::fmt;

use chrono::NaiveDate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Audience, PersonId, RunId, SessionId};

/// Millionths of the currency in which the config states its prices. It is written as a decimal number.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "f64", into = "f64")]
#[schemars(description = "In the currency in which the config states its prices.")]
pub struct Money(pub u64);

impl Money {
    const UNIT: f64 = 1e6;
}

impl TryFrom<f64> for Money {
    type Error = String;

    fn try_from(amount: f64) -> Result<Self, String> {
        match amount.is_finite() && amount >= 0.0 {
            true => Ok(Self((amount * Self::UNIT).round() as u64)),
            false => Err(format!("{amount} is not an amount of money")),
        }
    }
}

impl From<Money> for f64 {
    fn from(money: Money) -> Self {
        money.0 as f64 / Money::UNIT
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let amount = f64::from(*self);
        let decimals = if self.0 == 0 || amount >= 0.1 {
            2
        } else if amount >= 0.001 {
            4
        } else {
            6
        };
        write!(f, "{amount:.decimals$}")
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Usage {
    /// All of the prompt, whether or not it came from a cache.
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// The part of the input that the provider read from its cache.
    pub cached_tokens: u64,
    /// Of the calls whose model has a price. `None` if there was no such call.
    pub cost: Option<Money>,
    /// Some of it is our estimate, because a provider reported none.
    pub estimated: bool,
}

impl Usage {
    /// Typical of English and of code.
    pub const BYTES_PER_TOKEN: u64 = 4;

    pub fn add(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(more.cached_tokens);
        if let Some(cost) = more.cost {
            self.cost = Some(Money(self.cost.unwrap_or_default().0.saturating_add(cost.0)));
        }
        self.estimated |= more.estimated;
    }

    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} tokens in", self.input_tokens)?;
        if self.cached_tokens > 0 {
            write!(f, " ({} cached)", self.cached_tokens)?;
        }
        write!(f, ", {} out", self.output_tokens)?;
        if let Some(cost) = self.cost {
            write!(f, ", cost {cost}")?;
        }
        f.write_str(if self.estimated { " (estimated)" } else { "" })
    }
}

/// What one request to a provider used, whether or not it gave a reply.
#[derive(Debug, Clone, PartialEq)]
pub struct Spend {
    pub model: String,
    pub usage: Usage,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Account {
    /// A run and all the work that it set off. It is forgotten with the run.
    Tree(RunId),
    /// It is forgotten with the session.
    Session(SessionId),
    /// In UTC.
    Day(Audience, NaiveDate),
}

#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
pub struct Meter {
    pub used: Usage,
    /// Children, in the account of a message's turn.
    pub spawned: u32,
    /// Where it stood when someone last allowed the work to go on. A budget counts from here.
    pub excused_tokens: u64,
    pub excused_cost: Money,
}

impl Meter {
    /// The order of merging makes no difference, so no charge needs a precondition.
    pub fn merge(&mut self, more: Self) {
        self.used.add(more.used);
        self.spawned = self.spawned.saturating_add(more.spawned);
        self.excused_tokens = self.excused_tokens.max(more.excused_tokens);
        self.excused_cost = self.excused_cost.max(more.excused_cost);
    }

    /// Merged into this meter, it allows as much again.
    pub fn excuse(&self) -> Self {
        let (excused_tokens, excused_cost) =
            (self.used.tokens(), self.used.cost.unwrap_or_default());
        Self { excused_tokens, excused_cost, ..Self::default() }
    }
}

/// One row of the usage report. It outlives the runs that it counts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UsageLine {
    #[serde(flatten)]
    pub heading: UsageHeading,
    pub calls: u64,
    /// Those whose model had no price, and which the cost therefore leaves out.
    pub unpriced_calls: u64,
    pub usage: Usage,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct UsageHeading {
    /// In UTC.
    pub day: NaiveDate,
    pub audience: Audience,
    pub person: PersonId,
    /// `None` for turns.
    pub agent: Option<String>,
    pub model: String,
}

impl UsageLine {
    pub fn merge(&mut self, more: &Self) {
        self.calls = self.calls.saturating_add(more.calls);
        self.unpriced_calls = self.unpriced_calls.saturating_add(more.unpriced_calls);
        self.usage.add(more.usage);
    }
}

/// Of a million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: Money,
    pub output: Money,
    pub cached_input: Option<Money>,
    pub cache_write: Option<Money>,
}
