//! The usage report: the store's lines, summed by what the caller names.

use std::ops::RangeInclusive;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use chrono::{NaiveDate, Utc};
use schemars::JsonSchema;
use serde::Deserialize;

use super::input::{Paging, Query};
use super::output::{Json, JsonReply};
use super::problem::Problem;
use super::request::Call;
use super::view::{Dimension, Grouping, List, UsageRow};
use crate::domain::{MOMENT_START, Time, UsageLine, parse_since, parse_until, to_json};

/// A row's value in each dimension. It is the cursor too, so a new row shifts no page.
type Key = Vec<Option<String>>;

/// A misspelt parameter is refused: ignored, it would answer another question.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReportQuery {
    /// Some of `day`, `person`, `agent`, `model` and `audience`, with commas between them.
    #[schemars(extend("pattern" = grouping_pattern()))]
    by: Option<String>,
    /// Like `30d` or `2026-01-31`. Both ends count.
    #[schemars(pattern(MOMENT_START))]
    since: Option<String>,
    #[schemars(pattern(MOMENT_START))]
    until: Option<String>,
    after: Option<String>,
    #[serde(rename = "limit")]
    _limit: Option<String>,
}

fn grouping_pattern() -> String {
    let any = Dimension::ALL.iter().map(|it| it.as_str()).collect::<Vec<_>>().join("|");
    format!("^({any})(,({any}))*$")
}

pub async fn report(
    call: Call,
    query: Query<ReportQuery>,
    paging: Paging<String>,
) -> JsonReply<List<UsageRow>> {
    let (query, limit) = (query.read(&call)?, paging.read(&call)?.limit);
    let by: Grouping = parameter("by", &query.by, str::parse)?.unwrap_or_default();
    let after = parameter("after", &query.after, |cursor| key_of(cursor, by.0.len()))?;
    let mut rows = by.rows(lines(&call, query.days()?).await?.iter());
    rows.retain(|key, _| after.as_ref().is_none_or(|after| key > after));
    let last = rows.keys().take(limit).next_back().filter(|_| rows.len() > limit);
    let next = last.map(|key| URL_SAFE_NO_PAD.encode(to_json(key)));
    let items = rows.into_values().take(limit).collect();
    Ok(Json(List { items, next }))
}

pub async fn lines(
    call: &Call,
    days: RangeInclusive<NaiveDate>,
) -> Result<Vec<UsageLine>, Problem> {
    let mut lines = call.hub.store.usage(days).await?;
    lines.retain(|line| call.person.may_see(&line.heading.person));
    Ok(lines)
}

impl ReportQuery {
    /// Usage is kept by the day, so a time stands for its whole day.
    fn days(&self) -> Result<RangeInclusive<NaiveDate>, Problem> {
        let now = Utc::now();
        let since = parameter("since", &self.since, |text| parse_since(text, now))?;
        let until = parameter("until", &self.until, |text| parse_until(text, now))?;
        let [first, last] = [since.unwrap_or(Time::MIN_UTC), until.unwrap_or(Time::MAX_UTC)]
            .map(|time| time.date_naive());
        match first <= last {
            true => Ok(first..=last),
            false => {
                Err(Problem::bad_request(format!("`since` is {first}, which is after `until`")))
            }
        }
    }
}

fn parameter<T>(
    name: &str,
    given: &Option<String>,
    read: impl FnOnce(&str) -> Result<T, String>,
) -> Result<Option<T>, Problem> {
    let value = given.as_deref().map(read).transpose();
    value.map_err(|problem| Problem::bad_request(format!("`{name}`: {problem}")))
}

fn key_of(cursor: &str, dimensions: usize) -> Result<Key, String> {
    let json = URL_SAFE_NO_PAD.decode(cursor).unwrap_or_default();
    let key = serde_json::from_slice::<Key>(&json).ok().filter(|key| key.len() == dimensions);
    key.ok_or_else(|| "it must be the `next` of a page with the same `by`".to_owned())
}
