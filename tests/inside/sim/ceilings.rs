//! The limits on runs as their author means them. The service gets them as its config, and the
//! checker as data.

use std::time::Duration;

use fastrand::Rng;

use crate::domain::{Bounds, Budget, Budgets, Money, Plan, Span};

/// An agent with limits of its own. The time is its spawn's, since no definition can set that.
pub const HASTY: (&str, Pace) = ("hasty", Pace { replies: Some(2), seconds: Some(25) });

#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    pub replies: Option<u32>,
    pub seconds: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    pub most: u64,
    pub in_money: bool,
    pub approvers: Option<&'static [&'static str]>,
}

#[derive(Clone, Copy, Debug)]
pub struct Ceilings {
    pub pace: Pace,
    pub tree: Option<Allowance>,
    pub session: Option<Allowance>,
    pub day: Option<Allowance>,
    /// The model's, in tokens.
    pub window: u64,
}

impl Pace {
    /// A child's own limits cannot exceed those of the config at its spawn.
    pub fn within(self, config: Self) -> Self {
        Self {
            replies: self.replies.map(|own| own.min(config.replies.unwrap_or(own))),
            seconds: self.seconds.map(|own| own.min(config.seconds.unwrap_or(own))),
        }
    }

    pub fn plan(self) -> Plan {
        let timeout = self.seconds.map(|seconds| Span(Duration::from_secs(seconds)));
        Plan { max_turns: self.replies, timeout, ..Plan::default() }
    }
}

impl Allowance {
    fn draw(below: u64, rng: &mut Rng) -> Option<Self> {
        (rng.u8(..7) == 0).then(|| Self {
            most: rng.u64(1..below),
            in_money: rng.bool(),
            approvers: (rng.u8(..3) == 0).then_some(&["role:ops"]),
        })
    }

    fn budget(self) -> Budget {
        Budget {
            tokens: (!self.in_money).then_some(self.most),
            cost: self.in_money.then_some(Money(self.most)),
            approvers: self.approvers.map(|names| names.iter().map(|it| it.to_string()).collect()),
        }
    }
}

impl Ceilings {
    pub const NONE: Self = Self {
        pace: Pace { replies: None, seconds: None },
        tree: None,
        session: None,
        day: None,
        // Only a huge call fills it, which is then not measured again at every round.
        window: 100_000,
    };

    /// Most are left off, so that runs live to meet the other faults.
    pub fn draw(rng: &mut Rng) -> Self {
        Self {
            pace: Pace {
                replies: (rng.u8(..8) == 0).then(|| rng.u32(1..5)),
                seconds: (rng.u8(..5) == 0).then(|| rng.u64(3..60)),
            },
            tree: Allowance::draw(1500, rng),
            session: Allowance::draw(3000, rng),
            day: Allowance::draw(5000, rng),
            window: if rng.u8(..5) < 2 { rng.u64(80..600) } else { Self::NONE.window },
        }
    }

    pub fn bounds(&self) -> Bounds {
        let [run, session, day] = [self.tree, self.session, self.day]
            .map(|allowance| allowance.map(Allowance::budget).unwrap_or_default());
        Bounds { plan: self.pace.plan(), budgets: Budgets { run, session, day } }
    }
}
