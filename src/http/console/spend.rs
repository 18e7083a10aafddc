//! What the models have used, by day.

use chrono::{Days, NaiveDate, Utc};
use maud::{Markup, Render, html};

use super::frame::{Freshness, Page, Section, page};
use super::parts::{ROWS, count, empty, heading, line, table, used};
use super::visitor::Visitor;
use crate::domain::{Money, Usage, UsageLine};
use crate::http::usage;
use crate::http::view::{Dimension, Grouping, UsageRow};

const DAYS: usize = 30;

pub async fn report(visitor: Visitor) -> Page {
    let today = Utc::now().date_naive();
    let first = today.checked_sub_days(Days::new(DAYS as u64 - 1)).unwrap_or(today);
    let lines = usage::lines(&visitor, first..=today).await?;
    let mut total = UsageRow::default();
    lines.iter().for_each(|line| total.add(&line.into()));
    let whose = if visitor.person.sees_all() { "Everyone's" } else { "Your" };
    let content = html! {
        (heading("Spend", format!("{whose} use of models in the last {DAYS} days, by the day in UTC.")))
        @if lines.is_empty() { (empty("Nothing is spent yet", html! { "Each call of a model will be counted here." })) }
        @else {
            div.figures {
                p.card { strong { (total.usage.cost.map_or("no prices".to_owned(), |it| it.to_string())) } "cost" }
                p.card { strong { (count(total.usage.tokens())) } "tokens" }
                p.card { strong { (count(total.calls)) } "model calls" }
            }
            @if total.usage.cost.is_some() && total.unpriced_calls > 0 { p.banner.warn { "The cost leaves out " (total.unpriced_calls) " calls of models that have no price." } }
            (chart(first, &lines, total.usage.cost.is_some()))
            @for (dimension, head) in [(Dimension::Person, "Person"), (Dimension::Agent, "Agent"), (Dimension::Model, "Model")] {
                h2 { "By " (dimension) }
                (breakdown(dimension, head, &lines))
            }
        }
    };
    page(&visitor, Section::Spend, Freshness::Still, "Spend", content)
}

fn chart(first: NaiveDate, lines: &[UsageLine], is_priced: bool) -> Markup {
    let rows = Grouping(vec![Dimension::Day]).rows(lines.iter());
    let on = |day: NaiveDate| {
        (day, rows.get(&vec![Some(day.to_string())]).map(|it| it.usage).unwrap_or_default())
    };
    let days: Vec<_> = first.iter_days().take(DAYS).map(on).collect();
    let size =
        |usage: &Usage| if is_priced { usage.cost.map_or(0, |it| it.0) } else { usage.tokens() };
    let most = days.iter().map(|it| size(&it.1)).max().unwrap_or(0).max(1);
    let step = 100.0 / DAYS as f64;
    html! {
        section.card {
            h2 {
                @if is_priced { "Cost by day" } @else { "Tokens by day" }
                span.dim { " at most " (if is_priced { Money(most).to_string() } else { count(most) }) }
            }
            svg.chart width="100%" height="180" role="img" aria-label="A bar for each day" {
                @for (position, (day, usage)) in (0u32..).zip(&days) {
                    @let height = (100.0 * size(usage) as f64 / most as f64).max(1.0);
                    rect.none[size(usage) == 0] rx="2" x=(format!("{:.2}%", step * f64::from(position))) width=(format!("{:.2}%", step * 0.8))
                        y=(format!("{:.2}%", 100.0 - height)) height=(format!("{height:.2}%")) { title { (day) ": " (used(*usage)) } }
                }
            }
            p.axis { span { (first.format("%-d %b")) } span { "today" } }
        }
    }
}

fn breakdown(dimension: Dimension, head: &str, lines: &[UsageLine]) -> Markup {
    let mut rows: Vec<_> = Grouping(vec![dimension]).rows(lines.iter()).into_iter().collect();
    rows.sort_by_key(|(_, it)| {
        std::cmp::Reverse((it.usage.cost.map(|it| it.0), it.usage.tokens()))
    });
    let row = |(key, UsageRow { calls, usage, .. }): (Vec<Option<String>>, UsageRow)| {
        [
            line(key.iter().flatten().next().map_or("none (turns)", String::as_str)),
            count(calls).render(),
            count(usage.input_tokens).render(),
            count(usage.output_tokens).render(),
            html! { @if let Some(cost) = usage.cost { (cost) } },
        ]
    };
    html! { div.even { (table([head, "Calls", "Tokens in", "Tokens out", "Cost"], rows.into_iter().take(ROWS).map(row))) } }
}
