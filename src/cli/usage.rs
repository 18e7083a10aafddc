//! `layby usage`.

use chrono::NaiveDate;
use clap::Args;
use serde_json::json;

use super::Fault;
use super::audit::{self, Trail};
use super::output::{self, Output};
use crate::config::{ConfigError, Home};
use crate::domain::Time;
use crate::http::view::{Dimension, Grouping, UsageRow};

const FIGURES: [&str; 5] = ["CALLS", "INPUT", "CACHED", "OUTPUT", "COST"];

#[derive(Args)]
pub struct Options {
    /// What sets rows apart and sorts them: any of day, person, agent, model and audience
    #[arg(long, value_name = "LIST", default_value_t)]
    by: Grouping,
    /// From this day on, in UTC: a date, or 30d for that long ago
    #[arg(long, value_name = "TIME", value_parser = audit::since)]
    since: Option<Time>,
    /// Up to and including this day
    #[arg(long, value_name = "TIME", value_parser = audit::until)]
    until: Option<Time>,
}

pub async fn run(home: &Home, options: Options, output: Output) -> Result<(), Fault> {
    let Options { by, since, until } = options;
    let days = [since, until].map(|time| time.map(|time| time.date_naive()));
    if let [Some(first), Some(last)] = days
        && first > last
    {
        return Err(ConfigError::new("--since", format!("{first} is after --until")).into());
    }
    let rows = Trail::with(home, async |trail| match trail {
        Trail::Served(client) => {
            let [since, until] = days.map(|day| day.map(|day| day.to_string()).unwrap_or_default());
            Ok(client.list(&format!("/v1/usage?by={by}&since={since}&until={until}")).await?.items)
        }
        Trail::Stopped { store, .. } => {
            let [first, last] = days;
            let lines =
                store.usage(first.unwrap_or(NaiveDate::MIN)..=last.unwrap_or(NaiveDate::MAX)).await;
            let lines = lines.map_err(|error| Fault::Failed(error.to_string()))?;
            Ok(by.rows(lines.iter()).into_values().collect::<Vec<_>>())
        }
    });
    let rows = rows.await?;
    let mut total = UsageRow::default();
    rows.iter().for_each(|row| total.add(row));
    output.show(&json!({"items": rows, "total": total}), || match rows.is_empty() {
        true => "No model calls.".to_owned(),
        false => [table(&by.0, &rows, &total)].into_iter().chain(notes(&total)).collect(),
    });
    Ok(())
}

fn table(by: &[Dimension], rows: &[UsageRow], total: &UsageRow) -> String {
    let heads = by.iter().map(|it| it.as_str()).chain(FIGURES).map(str::to_uppercase).collect();
    let line = |row: &UsageRow| {
        let name = |it| row.heading.get(it).cloned().flatten().unwrap_or("-".into());
        by.iter().map(name).chain(figures(row)).collect()
    };
    let label = ["Total"].into_iter().chain(std::iter::repeat("")).take(by.len());
    let total = label.map(str::to_owned).chain(figures(total)).collect();
    let lines = [heads].into_iter().chain(rows.iter().map(line)).chain([total]);
    output::columns_of_figures(by.len(), lines)
}

fn figures(UsageRow { calls, unpriced_calls, usage, .. }: &UsageRow) -> [String; FIGURES.len()] {
    let about = if usage.estimated { "~" } else { "" };
    let more = if *unpriced_calls > 0 { "+" } else { "" };
    [
        calls.to_string(),
        format!("{about}{}", usage.input_tokens),
        usage.cached_tokens.to_string(),
        format!("{about}{}", usage.output_tokens),
        usage.cost.map_or("no price".into(), |cost| format!("{about}{cost}{more}")),
    ]
}

/// Explains the marks that the table has.
fn notes(UsageRow { calls, unpriced_calls, usage, .. }: &UsageRow) -> impl Iterator<Item = String> {
    let estimated = "\n~ Partly our estimate, because a provider reported no usage.".to_owned();
    let unpriced =
        format!("\n+ Leaves out calls whose model had no price: {unpriced_calls} of {calls}.");
    let is_short = usage.cost.is_some() && *unpriced_calls > 0;
    usage.estimated.then_some(estimated).into_iter().chain(is_short.then_some(unpriced))
}
