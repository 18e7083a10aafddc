//! Reading a home's audit, whether or not its service runs.

use std::sync::Arc;

use chrono::TimeDelta;
use indicatif::ProgressBar;
use serde::Deserialize;
use uuid::Uuid;

use crate::cli::client::unreachable;
use crate::cli::short_id::{Pattern, ShortId};
use crate::cli::{Client, Fault, host, meter};
use crate::config::{Home, HomeLock};
use crate::domain::{AuditFilter, AuditHead, AuditLine, AuditRecord, Checkpoint, Time, limits};
use crate::http::view::{List, NEXT_HEADER};
use crate::store::{Location, LogPage, Page, Store, Window};

/// A record can be dated a little before an id in it was made.
const CLOCK_SLACK: TimeDelta = TimeDelta::minutes(1);

pub enum Trail {
    Served(Client),
    /// No service can start while this is open.
    Stopped {
        store: Arc<dyn Store>,
        _lock: HomeLock,
    },
}

/// The records that a filter admits, oldest first, a page at a time.
pub struct Pages<'a> {
    trail: &'a Trail,
    filter: &'a AuditFilter,
    /// `None` at the end.
    after: Option<u64>,
}

impl Trail {
    /// Lends the home's audit to `read`.
    pub async fn with<T>(
        home: &Home,
        read: impl AsyncFnOnce(&Self) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let trail = Self::open(home).await?;
        let outcome = read(&trail).await;
        if let Self::Stopped { store, .. } = &trail {
            store.close().await;
        }
        outcome
    }

    async fn open(home: &Home) -> Result<Self, Fault> {
        if home.service_address().is_some() {
            return Client::new(home).map(Self::Served);
        }
        let location = Location::of(home)?;
        let fault = |error| Fault::Failed(format!("{location}: {error}"));
        if !location.has_store().await.map_err(fault)? {
            return Err(Fault::Failed(format!(
                "{location}: there is no store here, and so no audit and no usage"
            )));
        }
        let lock = host::lock(home)?;
        let store = location.inspect().await.map_err(fault)?;
        Ok(Self::Stopped { store, _lock: lock })
    }

    pub fn pages<'a>(&'a self, filter: &'a AuditFilter, after: u64) -> Pages<'a> {
        Pages { trail: self, filter, after: Some(after) }
    }

    /// Hands over each record that the filter admits, with its number. Returns the numbers of
    /// those that might have been among them, but cannot be read.
    pub async fn each(
        &self,
        filter: &AuditFilter,
        mut take: impl FnMut(u64, AuditRecord),
    ) -> Result<Vec<u64>, Fault> {
        let (mut pages, mut unreadable) = (self.pages(filter, 0), Vec::new());
        while let Some(page) = pages.next().await? {
            for (sequence, line) in page {
                match line.and_then(|line| line.entry()) {
                    Some(entry) => take(sequence, entry.record),
                    None => unreadable.push(sequence),
                }
            }
        }
        Ok(unreadable)
    }

    /// Makes an id whole, from those that `ids_in` finds in the records.
    pub async fn find<Id: From<Uuid>>(
        &self,
        id: &ShortId,
        what: &str,
        ids_in: fn(&AuditRecord) -> Vec<Uuid>,
    ) -> Result<Id, Fault> {
        let search = async |pattern: &Pattern| {
            let mut ids = Vec::new();
            // A start that lies in the future is none.
            if let Some(earliest) = pattern.earliest().filter(|it| *it <= chrono::Utc::now()) {
                let filter = AuditFilter {
                    since: Some((earliest - CLOCK_SLACK).max(Time::UNIX_EPOCH)),
                    ..AuditFilter::default()
                };
                let keep = |_, record| {
                    ids.extend(ids_in(&record).into_iter().filter(|it| pattern.matches(it)))
                };
                self.each(&filter, keep).await?;
            }
            Ok(ids)
        };
        id.find(what, search).await
    }

    /// Its position is a count of records.
    pub async fn meter(&self, doing: &'static str) -> ProgressBar {
        let heads = self.heads().await.ok().filter(|heads| !heads.is_empty());
        meter::records(doing, heads.map(|heads| heads.iter().map(|head| head.end.length()).sum()))
    }

    /// How far its own chain has come at this record.
    pub fn progress(sequence: u64) -> u64 {
        Checkpoint { sequence, ..Checkpoint::START }.length()
    }

    pub async fn heads(&self) -> Result<Vec<AuditHead>, Fault> {
        match self {
            Self::Served(client) => Ok(client.get::<List<_>>("/v1/audit/heads").await?.items),
            Self::Stopped { store, .. } => Ok(store.audit_heads().await?),
        }
    }

    pub async fn unindexed(&self, after: u64) -> Result<Page<u64, u64>, Fault> {
        match self {
            Self::Served(client) => {
                let path = format!("/v1/audit/unindexed?{}", paging(after));
                let List { items, next } = client.get(&path).await?;
                Ok(Page { items, next: next.map(|next| cursor(next.as_bytes())).transpose()? })
            }
            Self::Stopped { store, .. } => Ok(store.audit_unindexed(window(after)).await?),
        }
    }

    async fn page(&self, filter: &AuditFilter, after: u64) -> Result<LogPage<AuditLine>, Fault> {
        let client = match self {
            Self::Served(client) => client,
            Self::Stopped { store, .. } => return Ok(store.audit(filter, window(after)).await?),
        };
        let query = serde_urlencoded::to_string(filter)
            .map_err(|error| Fault::Failed(format!("the filter: {error}")))?;
        let path = format!("/v1/audit?format=jsonl&{}&{query}", paging(after));
        let response = client.download(&path).await?;
        let next = response.headers().get(NEXT_HEADER).map(|next| cursor(next.as_bytes()));
        let body = response.text().await.map_err(unreachable)?;
        let items = body.lines().map(item).collect::<Result<_, _>>()?;
        Ok(Page { items, next: next.transpose()? })
    }
}

impl Pages<'_> {
    /// A page can be empty. A record is `None` when it is damaged.
    pub async fn next(&mut self) -> Result<Option<Vec<(u64, Option<AuditLine>)>>, Fault> {
        let Some(after) = self.after else {
            return Ok(None);
        };
        let Page { items, next } = self.trail.page(self.filter, after).await?;
        self.after = next;
        Ok(Some(items))
    }
}

fn window(after: u64) -> Window<u64> {
    Window { after: Some(after), limit: limits::PAGE_ITEMS }
}

fn paging(after: u64) -> String {
    format!("limit={}&after={after}", limits::PAGE_ITEMS)
}

fn cursor(next: &[u8]) -> Result<u64, Fault> {
    serde_json::from_slice(next).map_err(strange_reply)
}

fn item(text: &str) -> Result<(u64, Option<AuditLine>), Fault> {
    #[derive(Deserialize)]
    struct Damaged {
        sequence: u64,
    }
    match AuditLine::try_from(text.to_owned()) {
        Ok(line) => Ok((line.sequence(), Some(line))),
        Err(_) => {
            Ok((serde_json::from_str::<Damaged>(text).map_err(strange_reply)?.sequence, None))
        }
    }
}

fn strange_reply(error: serde_json::Error) -> Fault {
    Fault::Failed(format!("the service's reply cannot be read: {error}"))
}
