//! Small pieces that many pages use.

use std::fmt::Display;

use chrono::{TimeDelta, Utc};
use maud::{Markup, Render, html};
use serde::de::DeserializeOwned;

use super::visitor::Visitor;
use crate::domain::{RunId, Time, Usage, text};
use crate::http::problem::Problem;
use crate::store::Window;

pub const ROWS: usize = 50;
/// Of one text in a list.
pub const EXCERPT: usize = 140;

pub fn window<Cursor: DeserializeOwned>(
    visitor: &Visitor,
    limit: usize,
) -> Result<Window<Cursor>, Problem> {
    Ok(Window { limit, ..visitor.window()? })
}

/// Untrusted text on one line. It cannot turn its neighbours round.
pub fn line(words: &str) -> Markup {
    html! { bdi { (text::one_line(words)) } }
}

pub fn prose(words: &str) -> Markup {
    html! { div.prose dir="auto" { (text::visible(words.trim())) } }
}

pub fn code(words: &str) -> Markup {
    html! { pre { code { (text::visible(words)) } } }
}

pub fn diff(words: &str) -> Markup {
    let kind = |number: usize, line: &str| match line.chars().next() {
        _ if number < 2 && (line.starts_with("--- ") || line.starts_with("+++ ")) => "hunk",
        Some('+') => "added",
        Some('-') => "removed",
        Some('@') => "hunk",
        _ => "same",
    };
    html! { pre.diff { code { @for (number, line) in text::visible(words).lines().enumerate() { span class=(kind(number, line)) { (line) "\n" } } } } }
}

/// A state, an outcome or an effect, coloured by its word.
pub fn badge(word: impl Display) -> Markup {
    let word = word.to_string();
    let tone = match word.as_str() {
        "completed" | "ok" | "allow" | "approved" | "active" | "narrows" => "good",
        "parked" | "ask" | "open" | "partial" | "paused" | "expired" | "widens" | "may_widen" => {
            "warn"
        }
        "failed" | "error" | "deny" | "denied" | "damaged" | "off" => "bad",
        "running" | "waiting" | "started" => "busy",
        "uncertain" => "alarm",
        _ => "plain",
    };
    html! { span class={ "badge " (tone) } { (word.replace('_', " ")) } }
}

pub fn span(length: TimeDelta) -> String {
    match length.num_milliseconds().abs() {
        millis @ ..1000 => format!("{millis} ms"),
        millis @ ..10_000 => format!("{:.1} s", millis as f64 / 1000.0),
        millis @ ..120_000 => format!("{} s", millis / 1000),
        millis @ ..7_200_000 => format!("{} min", millis / 60_000),
        millis @ ..172_800_000 => format!("{} h", millis / 3_600_000),
        millis => format!("{} days", millis / 86_400_000),
    }
}

pub fn when(at: Time) -> Markup {
    let since = Utc::now() - at;
    let words = match since.num_seconds() {
        -9..=9 => "just now".to_owned(),
        ..-9 => format!("in {}", span(since)),
        _ => format!("{} ago", span(since)),
    };
    html! { time datetime=(at.to_rfc3339()) title=(at.format("%F %T UTC")) { (words) } }
}

pub fn moment(at: Time) -> Markup {
    html! { time datetime=(at.to_rfc3339()) { (at.format("%F %T")) } }
}

pub fn count(number: u64) -> String {
    match number {
        ..10_000 => number.to_string(),
        10_000..1_000_000 => format!("{:.1} k", number as f64 / 1e3),
        _ => format!("{:.1} M", number as f64 / 1e6),
    }
}

pub fn used(usage: Usage) -> Markup {
    html! { (count(usage.tokens())) " tokens" @if let Some(cost) = usage.cost { ", cost " (cost) } }
}

pub fn run_link(run: RunId, words: impl Render) -> Markup {
    html! { a href={ "/runs/" (run) } { (words) } }
}

pub fn link(path: &str, query: &[(&str, &str)]) -> String {
    format!("{path}?{}", serde_urlencoded::to_string(query).unwrap_or_default())
}

pub fn heading(title: impl Render, about: impl Render) -> Markup {
    html! { header.heading { h1 { (title) } p { (about) } } }
}

pub fn empty(title: &str, help: Markup) -> Markup {
    html! { div #empty .empty { strong { (title) } p { (help) } } }
}

pub fn tabs(label: &str, current: &str, all: impl IntoIterator<Item = (String, String)>) -> Markup {
    html! {
        nav.tabs aria-label=(label) {
            @for (path, name) in all { a href=(path) aria-current=[(path == current).then_some("page")] { (name) } }
        }
    }
}

/// On a phone each row becomes a block, in which cells name their column.
pub fn table<const COLUMNS: usize>(
    heads: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [Markup; COLUMNS]>,
) -> Markup {
    html! {
        table.rows {
            thead { tr { @for head in heads { th scope="col" { (head) } } } }
            tbody { @for row in rows { tr { @for (head, cell) in heads.iter().zip(row) { td data-head=(head) { (cell) } } } } }
        }
    }
}

/// Those that are `None` are left out.
pub fn facts<'a>(all: impl IntoIterator<Item = (&'a str, Option<Markup>)>) -> Markup {
    html! { dl.facts { @for (label, value) in all { @if let Some(value) = value { dt { (label) } dd { (value) } } } } }
}

pub fn choice<T: Display + PartialEq>(
    label: &str,
    name: &str,
    blank: Option<&str>,
    all: &[T],
    chosen: Option<&T>,
) -> Markup {
    html! {
        label { (label) select name=(name) {
            @if let Some(blank) = blank { option value="" { (blank) } }
            @for it in all { option selected[Some(it) == chosen] { (it) } }
        } }
    }
}

/// Links to the first page and the next, with the rest of the query kept.
pub fn pager(visitor: &Visitor, next: Option<impl ToString>, onward: &str) -> Markup {
    let pairs: Vec<(String, String)> = visitor.query().unwrap_or_default();
    let kept: Vec<_> = pairs
        .iter()
        .map(|(name, value)| (&**name, &**value))
        .filter(|it| it.0 != "after")
        .collect();
    let (path, next) = (visitor.request.path(), next.map(|it| it.to_string()));
    html! {
        nav #pager .pager aria-label="Pages" {
            @if kept.len() < pairs.len() { a href=(link(path, &kept)) { "Back to the start" } }
            @if let Some(next) = &next { a rel="next" href=(link(path, &[&kept[..], &[("after", &**next)]].concat())) { (onward) } }
        }
    }
}
