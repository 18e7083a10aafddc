//! Ids as people type them: whole, a start, an end, or `start..end` as lists print them.
//!
//! An id starts with the time of its making, so a start lets a search seek, and an end tells apart
//! the ids of one moment.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{IsTerminal, stdout};
use std::str::FromStr;

use serde::Deserialize;
use uuid::Uuid;

use super::{Client, Fault};
use crate::config::ConfigError;
use crate::domain::{
    ApprovalId, FiringId, GrantId, NoteId, ReminderId, RunId, SessionId, Time, text,
};
use crate::http::view::HookView;

const DIGITS: usize = 32;
const FEWEST_DIGITS: usize = 4;
/// These stand for about a minute.
const START_SHOWN: usize = 8;
const END_SHOWN: usize = 6;
const MATCHES_NAMED: usize = 5;

/// Short for a person, and whole for a pipe.
pub fn shown(id: impl Display) -> String {
    let id = id.to_string();
    match stdout().is_terminal() {
        true => format!("{}..{}", text::head(&id, START_SHOWN), text::tail(&id, END_SHOWN)),
        false => id,
    }
}

#[derive(Clone)]
pub struct ShortId {
    written: String,
    whole: Option<Uuid>,
    /// The first that matches anything counts.
    readings: Vec<Pattern>,
}

#[derive(Clone)]
pub struct Pattern {
    start: String,
    end: String,
}

impl FromStr for ShortId {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let written = written.trim().to_owned();
        let digits = written.to_ascii_lowercase().replace('-', "");
        let pattern = |start: &str, end: &str| Pattern { start: start.into(), end: end.into() };
        let readings = match digits.split_once("..") {
            Some((start, end)) => vec![pattern(start, end)],
            None => vec![pattern(&digits, ""), pattern("", &digits)],
        };
        let (whole, digits) = (written.parse().ok(), digits.replacen("..", "", 1));
        let is_short = (FEWEST_DIGITS..DIGITS).contains(&digits.len())
            && digits.chars().all(|digit| digit.is_ascii_hexdigit());
        (whole.is_some() || is_short).then_some(Self { written, whole, readings }).ok_or(format!(
            "write an id as a list prints it, or at least {FEWEST_DIGITS} hex digits of its start or its end"
        ))
    }
}

impl Pattern {
    pub fn matches(&self, id: &Uuid) -> bool {
        let digits = id.simple().to_string();
        digits.starts_with(&self.start) && digits.ends_with(&self.end)
    }

    /// No match was made before this.
    pub fn earliest(&self) -> Option<Time> {
        Time::from_timestamp_millis(i64::try_from(self.bound('0') >> 80).ok()?)
    }

    fn bound(&self, filler: char) -> u128 {
        let digits: String =
            self.start.chars().chain(std::iter::repeat(filler)).take(DIGITS).collect();
        u128::from_str_radix(&digits, 16).unwrap_or_default()
    }

    fn just_below(&self) -> Uuid {
        Uuid::from_u128(self.bound('0').saturating_sub(1))
    }

    fn just_above(&self) -> Uuid {
        Uuid::from_u128(self.bound('f').saturating_add(1))
    }
}

#[derive(Deserialize)]
struct Listed {
    id: Uuid,
    session: Option<Uuid>,
}

impl ShortId {
    /// `search` returns ids among which are all that match. A whole id needs no search.
    pub async fn find<Id: From<Uuid>>(
        &self,
        what: &str,
        search: impl AsyncFn(&Pattern) -> Result<Vec<Uuid>, Fault>,
    ) -> Result<Id, Fault> {
        if let Some(whole) = self.whole {
            return Ok(whole.into());
        }
        for pattern in &self.readings {
            let found = search(pattern).await?.into_iter().filter(|id| pattern.matches(id));
            match Vec::from_iter(found.collect::<BTreeSet<_>>()).as_slice() {
                [] => {}
                [only] => return Ok((*only).into()),
                several => return Err(self.ambiguity(what, several).into()),
            }
        }
        Err(Fault::NotFound(format!("no {what} has an id like `{}`", self.written)))
    }

    fn ambiguity(&self, what: &str, ids: &[Uuid]) -> ConfigError {
        let named: String = ids.iter().take(MATCHES_NAMED).map(|id| format!("\n  {id}")).collect();
        let more = if ids.len() > MATCHES_NAMED { "\n  and more" } else { "" };
        let problem =
            format!("more than one {what} has such an id; give its end too:{named}{more}");
        ConfigError::new(format!("`{}` is ambiguous", self.written), problem)
    }

    /// In a list that is in the order of its ids.
    async fn among<Id: From<Uuid>>(
        &self,
        client: &Client,
        what: &str,
        path: &str,
    ) -> Result<Id, Fault> {
        let search = async |pattern: &Pattern| {
            let is_enough = |items: &[Listed]| {
                items.last().is_some_and(|last| last.id >= pattern.just_above())
                    || items.iter().filter(|it| pattern.matches(&it.id)).count() > MATCHES_NAMED
            };
            let list = client.list_from(path, pattern.just_below().to_string(), is_enough).await?;
            Ok(list.items.iter().map(|it| it.id).collect())
        };
        self.find(what, search).await
    }

    pub async fn run(&self, client: &Client) -> Result<RunId, Fault> {
        self.among(client, "run", "/v1/runs").await
    }

    pub async fn approval(&self, client: &Client) -> Result<ApprovalId, Fault> {
        self.among(client, "request", "/v1/approvals").await
    }

    pub async fn grant(&self, client: &Client) -> Result<GrantId, Fault> {
        self.among(client, "grant", "/v1/grants?all=true").await
    }

    pub async fn reminder(&self, client: &Client) -> Result<ReminderId, Fault> {
        self.among(client, "reminder", "/v1/reminders").await
    }

    pub async fn note(&self, client: &Client) -> Result<NoteId, Fault> {
        self.among(client, "note", "/v1/memory").await
    }

    /// Sessions are known by their runs, which are all younger.
    pub async fn session(&self, client: &Client) -> Result<SessionId, Fault> {
        let search = async |pattern: &Pattern| {
            let after = pattern.just_below().to_string();
            let runs = client.list_from("/v1/runs", after, |_: &[Listed]| false).await?;
            Ok(runs.items.iter().filter_map(|run| run.session).collect())
        };
        self.find("session", search).await
    }

    /// In the history of each job, which has the newest first.
    pub async fn firing(&self, client: &Client) -> Result<FiringId, Fault> {
        let search = async |pattern: &Pattern| {
            let reminders = client.list::<Listed>("/v1/reminders").await?.items;
            let routes = client.list::<HookView>("/v1/hooks").await?.items;
            let reminders = reminders.iter().map(|it| format!("/v1/reminders/{}/history", it.id));
            let routes = routes.iter().map(|it| format!("/v1/hooks/{}/history", it.name));
            let is_past =
                |items: &[Listed]| items.last().is_some_and(|it| it.id <= pattern.just_below());
            let mut ids = Vec::new();
            for path in reminders.chain(routes) {
                let list = client.list_from(&path, pattern.just_above().to_string(), is_past);
                ids.extend(list.await?.items.iter().map(|it| it.id));
            }
            Ok(ids)
        };
        self.find("firing", search).await
    }
}
