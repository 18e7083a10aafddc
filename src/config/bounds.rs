//! `[runs]` and `[budgets]`: how long and how far runs may go.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::{Audience, Bounds, Budget, Budgets, Panel, Plan, Roster, Span};

/// Enough for hours of honest work, and an end to a loop that the loop guard cannot see.
const DEFAULT_RUN_TOKENS: u64 = 50_000_000;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RunsSection {
    max_turns: Option<u32>,
    timeout: Option<Span>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BudgetsSection {
    run: Option<Budget>,
    session: Option<Budget>,
    day: Option<Budget>,
    personal: AudienceBudgets,
    team: AudienceBudgets,
    public: AudienceBudgets,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct AudienceBudgets {
    run: Option<Budget>,
    session: Option<Budget>,
    day: Option<Budget>,
}

pub struct AllBounds {
    personal: Bounds,
    team: Bounds,
    public: Bounds,
}

impl AllBounds {
    /// `unpriced` names the models that a budget of money could not count.
    pub(super) fn new(
        RunsSection { max_turns, timeout }: RunsSection,
        all: &BudgetsSection,
        people: &Roster,
        unpriced: &[&str],
    ) -> Result<Self, String> {
        if max_turns == Some(0) || timeout.is_some_and(|span| span.0.is_zero()) {
            return Err(
                "runs.max_turns and runs.timeout cannot be 0; leave one out to have no such limit"
                    .into(),
            );
        }
        let bounds = |audience: Audience, own: &AudienceBudgets| {
            let pick = |name: &str, own: &Option<Budget>, shared: &Option<Budget>| {
                let prefix = if own.is_some() { format!("{audience}.") } else { String::new() };
                let checked = |it: &Budget| check(it, people, unpriced).map(|()| it.clone());
                let budget = own.as_ref().or(shared.as_ref()).map(checked).transpose();
                budget.map_err(|problem| format!("budgets.{prefix}{name}: {problem}"))
            };
            let default = Budget { tokens: Some(DEFAULT_RUN_TOKENS), ..Budget::default() };
            let budgets = Budgets {
                run: pick("run", &own.run, &all.run)?.unwrap_or(default),
                session: pick("session", &own.session, &all.session)?.unwrap_or_default(),
                day: pick("day", &own.day, &all.day)?.unwrap_or_default(),
            };
            Ok::<_, String>(Bounds {
                plan: Plan { max_turns, timeout, ..Plan::default() },
                budgets,
            })
        };
        Ok(Self {
            personal: bounds(Audience::Personal, &all.personal)?,
            team: bounds(Audience::Team, &all.team)?,
            public: bounds(Audience::Public, &all.public)?,
        })
    }

    pub fn of(&self, audience: Audience) -> &Bounds {
        match audience {
            Audience::Personal => &self.personal,
            Audience::Team => &self.team,
            Audience::Public => &self.public,
        }
    }
}

fn check(budget: &Budget, people: &Roster, unpriced: &[&str]) -> Result<(), String> {
    if budget.tokens == Some(0) || budget.cost.is_some_and(|cost| cost.0 == 0) {
        return Err("a limit must be more than 0; leave it out to have none".into());
    }
    if budget.cost.is_some() && !unpriced.is_empty() {
        return Err(format!(
            "a `cost` needs the price of every model, and there is none for {}",
            unpriced.join(", ")
        ));
    }
    let is_someone = |name: &&String| {
        let is_account = name.contains(':') && !name.to_ascii_lowercase().starts_with("role:");
        is_account
            || name.eq_ignore_ascii_case(Panel::REQUESTER)
            || people.named(name).next().is_some()
    };
    match budget.approvers.as_deref() {
        Some([]) => Err("`approvers` names nobody".into()),
        names => match names.into_iter().flatten().find(|name| !is_someone(name)) {
            Some(name) => Err(format!("nobody under [people] goes by `{name}`")),
            None => Ok(()),
        },
    }
}
