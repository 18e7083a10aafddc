//! Limits on what model calls may use.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Account, Audience, Meter, Money, Panel, Person, Plan, Run, Time};

#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    pub tokens: Option<u64>,
    pub cost: Option<Money>,
    /// Who may let the work go on past it.
    pub approvers: Option<Vec<String>>,
}

/// Those of one audience.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Budgets {
    pub run: Budget,
    pub session: Budget,
    pub day: Budget,
}

/// What the config sets for the runs of one audience.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Bounds {
    /// For whatever a run's own plan leaves open.
    pub plan: Plan,
    pub budgets: Budgets,
}

impl Budget {
    pub fn is_unlimited(&self) -> bool {
        self.tokens.is_none() && self.cost.is_none()
    }
}

impl Budgets {
    pub fn count_money(&self) -> bool {
        [&self.run, &self.session, &self.day].iter().any(|budget| budget.cost.is_some())
    }

    /// The limits that a run is held to now.
    pub fn of(&self, run: &Run, now: Time) -> Vec<(Account, Budget)> {
        let all = [
            (Account::Day(run.authority.audience, now.date_naive()), &self.day),
            (Account::Session(run.session()), &self.session),
            (Account::Tree(run.root()), &self.run),
        ];
        let caps = run.caps.iter().map(|(id, budget)| (Account::Tree(*id), budget));
        let limited = all.into_iter().chain(caps).filter(|(_, budget)| !budget.is_unlimited());
        limited.map(|(account, budget)| (account, budget.clone())).collect()
    }
}

/// A budget that is used up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Overdraft {
    pub account: Account,
    pub budget: Budget,
    pub meter: Meter,
}

impl Overdraft {
    pub fn find(account: Account, budget: Budget, meter: Meter) -> Option<Self> {
        let overdraft = Self { account, budget, meter };
        (overdraft.tokens_passed().is_some() || overdraft.cost_passed().is_some())
            .then_some(overdraft)
    }

    fn tokens_passed(&self) -> Option<u64> {
        let counted = self.meter.used.tokens().saturating_sub(self.meter.excused_tokens);
        self.budget.tokens.filter(|limit| counted >= *limit)
    }

    fn cost_passed(&self) -> Option<Money> {
        let counted = self.cost().0.saturating_sub(self.meter.excused_cost.0);
        self.budget.cost.filter(|limit| counted >= limit.0)
    }

    fn cost(&self) -> Money {
        self.meter.used.cost.unwrap_or_default()
    }

    /// Its key in the config.
    pub fn name(&self) -> &'static str {
        match self.account {
            Account::Tree(_) => "run",
            Account::Session(_) => "session",
            Account::Day(..) => "day",
        }
    }

    /// Strangers do not decide on their own spending, nor one person on a whole audience's.
    pub fn approvers(&self, audience: Audience) -> Vec<String> {
        let is_shared = matches!(self.account, Account::Day(..)) || audience == Audience::Public;
        let default = match is_shared {
            true => format!("role:{}", Person::ADMIN),
            false => Panel::REQUESTER.to_owned(),
        };
        self.budget.approvers.clone().unwrap_or_else(|| vec![default])
    }
}

impl fmt::Display for Overdraft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.account {
            Account::Tree(_) => f.write_str("this work")?,
            Account::Session(_) => f.write_str("this session")?,
            Account::Day(audience, day) => write!(f, "on {day} the {audience} audience")?,
        }
        match (self.tokens_passed(), self.cost_passed()) {
            (None, Some(limit)) => {
                write!(f, " has cost {}, against a budget of {limit}", self.cost())
            }
            (limit, _) => {
                let (used, limit) = (self.meter.used.tokens(), limit.unwrap_or_default());
                write!(f, " has used {used} tokens, against a budget of {limit}")
            }
        }
    }
}
