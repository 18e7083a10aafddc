//! How values become columns, and rows become values again.

use chrono::{SecondsFormat, SubsecRound, TimeDelta};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_postgres::Row;
use tokio_postgres::types::FromSql;
use uuid::Uuid;

use crate::domain::{
    Address, Approval, ApprovalState, Audience, Bookmark, Digest, Firing, Mark, Meter, Money,
    Order, OrderKey, RunStatus, Time, Usage, UsageLine, text,
};
use crate::store::{Result, StoreError};

/// An index takes no long values.
const LABEL_BYTES: usize = 500;

pub const RUN: &str = "record, case when state = 'parked' then array(
    select a.id from layby.approvals a where a.run = runs.id and a.state || '' = 'open' order by a.id
    ) else '{}' end";
pub const APPROVAL: &str = "record, votes, settlement, call_status, holds";
pub const ORDER: &str = "record, uses, last_used_at";
pub const FIRING: &str = "record, refusals || array[ending, delivery]";
pub const MARK: &str = "since, nanoseconds, subject";
/// The start of [`METER`] and of [`USAGE_LINE`].
macro_rules! usage_sums {
    () => {
        "sum(input_tokens)::text, sum(output_tokens)::text, sum(cached_tokens)::text,
        sum(cost_millionths)::text, bool_or(estimated)"
    };
}
pub const METER: &str = concat!(
    usage_sums!(),
    ", sum(spawned)::text, max(excused_tokens)::text, max(excused_cost_millionths)::text, account"
);
pub const USAGE_LINE: &str =
    concat!(usage_sums!(), ", sum(calls)::text, sum(unpriced_calls)::text, min(heading)");

/// It has NUL only as an escape.
pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// For a column that only repeats what the record holds.
pub fn label(words: &str) -> String {
    text::head(words, LABEL_BYTES).replace(['\0', '\n'], "\u{fffd}")
}

pub fn hex_of(digest: Digest) -> String {
    hex::encode(digest.0)
}

pub fn thread(address: &Address, audience: Audience) -> String {
    hex_of(Digest::of(&(address, audience)))
}

pub fn order_name(key: OrderKey) -> String {
    json(&(key.session, key.name))
}

pub fn bookmark_name(bookmark: Bookmark) -> String {
    match bookmark {
        Bookmark::Named(name) => hex_of(name),
        Bookmark::Status(session) => session.to_string(),
    }
}

pub fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// To the microsecond, and within the years 1 to 9999.
pub fn time(at: Time) -> Time {
    let [first, last] = [-62_135_596_800, 253_402_300_799]
        .map(|seconds| Time::from_timestamp(seconds, 0).unwrap_or_default());
    at.trunc_subsecs(6).clamp(first, last)
}

pub fn time_text(at: Time) -> String {
    time(at).to_rfc3339_opts(SecondsFormat::Micros, true)
}

pub fn nanoseconds(at: Time) -> u32 {
    at.timestamp_subsec_nanos() % 1000
}

pub fn column<'a, T: FromSql<'a>>(row: &'a Row, index: usize) -> Result<T> {
    row.try_get(index).map_err(|error| StoreError::Damaged(error.to_string()))
}

pub fn number(row: &Row, index: usize) -> Result<u64> {
    column(row, index).map(i64::cast_unsigned)
}

pub fn id<Id: From<Uuid>>(row: &Row, index: usize) -> Result<Id> {
    column::<Uuid>(row, index).map(Id::from)
}

/// The error does not quote the text.
pub fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| {
        let kind = std::any::type_name::<T>().rsplit("::").next().unwrap_or_default();
        StoreError::Damaged(format!("a row's {kind} cannot be read at column {}", error.column()))
    })
}

/// The first column.
pub fn record<T: DeserializeOwned>(row: &Row) -> Result<T> {
    parse(column(row, 0)?)
}

fn optional<T: DeserializeOwned>(row: &Row, index: usize) -> Result<Option<T>> {
    column::<Option<&str>>(row, index)?.map(parse).transpose()
}

pub fn run(row: &Row) -> Result<RunStatus> {
    let open = column::<Vec<Uuid>>(row, 1)?.into_iter().map(Into::into).collect();
    Ok(RunStatus { run: record(row)?, open })
}

pub fn approval(row: &Row) -> Result<Approval> {
    let mut approval = Approval {
        votes: column::<Vec<&str>>(row, 1)?.into_iter().map(parse).collect::<Result<_>>()?,
        settlement: optional(row, 2)?,
        call_status: optional(row, 3)?,
        ..record(row)?
    };
    if approval.state() == ApprovalState::Open {
        approval.holds = column::<Vec<Uuid>>(row, 4)?.into_iter().map(Into::into).collect();
    }
    Ok(approval)
}

pub fn order(row: &Row) -> Result<Order> {
    let mut order = record(row)?;
    if let Order::Grant(grant) = &mut order {
        grant.uses = grant.uses.saturating_add(number(row, 1)?);
        grant.last_used_at = optional(row, 2)?.or(grant.last_used_at);
    }
    Ok(order)
}

pub fn firing(row: &Row) -> Result<Firing> {
    let mut firing: Firing = record(row)?;
    for update in column::<Vec<Option<&str>>>(row, 1)?.into_iter().flatten() {
        firing.take(parse(update)?);
    }
    Ok(firing)
}

pub fn mark(row: &Row) -> Result<Mark> {
    let rest = TimeDelta::nanoseconds(column::<i32>(row, 1)?.into());
    Ok(Mark { since: column::<Time>(row, 0)? + rest, subject: parse(column(row, 2)?)? })
}

/// A sum stops at the largest number.
fn sum(row: &Row, index: usize) -> Result<Option<u64>> {
    Ok(column::<Option<&str>>(row, index)?.map(|digits| digits.parse().unwrap_or(u64::MAX)))
}

fn count(row: &Row, index: usize) -> Result<u64> {
    Ok(sum(row, index)?.unwrap_or(0))
}

fn usage(row: &Row) -> Result<Usage> {
    Ok(Usage {
        input_tokens: count(row, 0)?,
        output_tokens: count(row, 1)?,
        cached_tokens: count(row, 2)?,
        cost: sum(row, 3)?.map(Money),
        estimated: column(row, 4)?,
    })
}

pub fn meter(row: &Row) -> Result<Meter> {
    Ok(Meter {
        used: usage(row)?,
        spawned: count(row, 5)?.try_into().unwrap_or(u32::MAX),
        excused_tokens: count(row, 6)?,
        excused_cost: Money(count(row, 7)?),
    })
}

pub fn usage_line(row: &Row) -> Result<UsageLine> {
    Ok(UsageLine {
        usage: usage(row)?,
        calls: count(row, 5)?,
        unpriced_calls: count(row, 6)?,
        heading: parse(column(row, 7)?)?,
    })
}
