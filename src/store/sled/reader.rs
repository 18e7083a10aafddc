//! One consistent look at the tree.

use std::cell::Cell;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use super::keys::{self, Key};
use super::record::Source;
use super::spare;
use super::tree::View;
use crate::domain::{ActorId, Approval, ApprovalId, Letter, RunId, RunState, RunStatus, limits};
use crate::store::{LogPage, Page, Result, RunSet, Window, unless_damaged};

pub struct Reader<'a> {
    view: View<'a>,
    bytes_read: Cell<usize>,
}

impl Source for Reader<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        let value = self.view.get(key)?;
        self.bytes_read.set(self.bytes_read.get() + value.as_ref().map_or(0, Bytes::len));
        Ok(value)
    }
}

impl<'a> Reader<'a> {
    pub fn new(view: View<'a>) -> Self {
        Self { view, bytes_read: Cell::new(0) }
    }

    pub fn has_read_a_page(&self) -> bool {
        self.bytes_read.get() > limits::PAGE_BYTES
    }

    /// The keys under `prefix`, from just past `after`.
    pub fn scan(&self, prefix: &[u8], after: Option<Key>, limit: usize) -> Result<Vec<Key>> {
        self.view.scan(prefix, after, limit)
    }

    /// The keys under `prefix` that come before `end`, last first.
    pub fn scan_back(&self, prefix: &[u8], end: Key, limit: usize) -> Result<Vec<Key>> {
        self.view.scan_back(prefix, end, limit)
    }

    pub fn ids<Id: From<Uuid>>(&self, index: &[u8]) -> Result<Vec<Id>> {
        Ok(self
            .scan(index, None, usize::MAX)?
            .iter()
            .map(|key| keys::last_id(key).into())
            .collect())
    }

    /// Pages through keys that end in an id. `load` may leave an item out.
    pub fn page_of_ids<Id: From<Uuid>, Item>(
        &self,
        index: &[u8],
        window: Window<Uuid>,
        load: impl Fn(Id) -> Result<Option<Item>>,
    ) -> Result<Page<Item, Id>> {
        let after = window.after.map(|id| keys::with_id(index, id));
        let id = |key: &[u8]| Id::from(keys::last_id(key));
        self.page(index, after, window.limit, id, |key| unless_damaged(load(id(key))))
    }

    pub fn log<Entry: DeserializeOwned>(
        &self,
        log: &[u8],
        window: Window<u64>,
    ) -> Result<LogPage<Entry>> {
        let after = window.after.map(|number| keys::with_number(log, number));
        let entry =
            |key: &[u8]| Ok(Some((keys::last_number(key), unless_damaged(self.load(key))?)));
        self.page(log, after, window.limit, keys::last_number, entry)
    }

    pub fn page<Item, Cursor>(
        &self,
        prefix: &[u8],
        after: Option<Key>,
        limit: usize,
        cursor: impl Fn(&[u8]) -> Cursor,
        load: impl Fn(&[u8]) -> Result<Option<Item>>,
    ) -> Result<Page<Item, Cursor>> {
        self.page_of(&self.scan(prefix, after, limit.saturating_add(1))?, limit, cursor, load)
    }

    pub fn latest_runs(
        &self,
        set: &RunSet,
        window: Window<RunId>,
    ) -> Result<Page<RunStatus, RunId>> {
        let index = match set {
            RunSet::All => keys::RUNS.to_vec(),
            RunSet::In(state) => keys::runs_in(*state),
            RunSet::OfSession(session) => keys::runs_of(*session),
            RunSet::ChildrenOf(session) => keys::listed_children(*session),
            RunSet::Of(requester) => keys::runs_for(requester),
        };
        let end = keys::with_id(&index, window.after.map_or(Uuid::max(), |id| id.0));
        let found = self.scan_back(&index, end, window.limit.saturating_add(1))?;
        let id = |key: &[u8]| RunId::from(keys::last_id(key));
        self.page_of(&found, window.limit, id, |key| unless_damaged(self.run(id(key))))
    }

    /// `keys` has one more than `limit` if the list goes on.
    fn page_of<Item, Cursor>(
        &self,
        keys: &[Key],
        limit: usize,
        cursor: impl Fn(&[u8]) -> Cursor,
        load: impl Fn(&[u8]) -> Result<Option<Item>>,
    ) -> Result<Page<Item, Cursor>> {
        let mut items = Vec::new();
        for (taken, key) in (1..).zip(keys) {
            items.extend(load(key)?);
            let full = taken == limit || self.has_read_a_page();
            if full && taken < keys.len() {
                return Ok(Page { items, next: Some(cursor(key)) });
            }
        }
        Ok(Page { items, next: None })
    }

    pub fn inbox<Mail: DeserializeOwned>(&self, actor: ActorId) -> Result<Vec<Letter<Mail>>> {
        let letter = |key: &Key| {
            Ok(Letter {
                sequence: keys::last_number(key),
                mail: unless_damaged(self.load_either(key))?,
            })
        };
        self.scan(&keys::inbox(actor), None, usize::MAX)?.iter().map(letter).collect()
    }

    pub fn run(&self, id: RunId) -> Result<Option<RunStatus>> {
        let Some(run) = spare::run(self, id)? else {
            return Ok(None);
        };
        // Only a parked run has open requests, and a scan costs more than all the rest.
        let open = if run.state() == RunState::Parked {
            self.ids(&keys::open_approvals(id))?
        } else {
            Vec::new()
        };
        Ok(Some(RunStatus { run, open }))
    }

    pub fn runs_in(&self, index: &[u8]) -> Result<Vec<RunStatus>> {
        self.ids(index)?
            .into_iter()
            .filter_map(|id| unless_damaged(self.run(id)).transpose())
            .collect()
    }

    pub fn approval(&self, id: ApprovalId) -> Result<Option<Approval>> {
        let Some(mut approval) = spare::approval_head(self, id)? else {
            return Ok(None);
        };
        approval.call.arguments =
            unless_damaged(self.load(&keys::arguments(id)))?.unwrap_or_default();
        if approval.basis.is_some() {
            approval.diff = unless_damaged(self.load(&keys::diff(id)))?;
        }
        Ok(Some(approval))
    }
}
