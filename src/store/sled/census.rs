//! The sizes of the indexes that metrics report, kept in the same commits as their entries.
//!
//! A size that is missing or damaged is counted from its index, so it can fail no commit.

use super::draft::Draft;
use super::keys;
use super::reader::Reader;
use super::record::Source;
use super::spare;
use crate::domain::{ApprovalState, CommitId, Errand, RunId, RunState};
use crate::store::{Backlog, Census, Result, unless_damaged};

impl Draft<'_> {
    /// Must come before the entry is written or removed.
    pub fn resize(&mut self, index: &[u8], entry: &[u8], will_be_there: bool) -> Result<()> {
        if self.has(entry)? != will_be_there {
            let size = size(self, index, || self.keys_under(index))?;
            let step = if will_be_there { 1 } else { -1 };
            self.put(keys::size_of(index), &size.saturating_add_signed(step));
        }
        Ok(())
    }

    pub fn list_run(&mut self, state: RunState, id: RunId, listed: bool) -> Result<()> {
        let index = keys::runs_in(state);
        self.resize(&index, &keys::with_id(&index, id.0), listed)?;
        self.index(&index, id.0, listed);
        Ok(())
    }

    pub fn add_errand(&mut self, commit: CommitId, errand: &Errand) -> Result<()> {
        let sequence = self.count(keys::SEQUENCE)?;
        let key = keys::with_number(keys::ERRANDS, sequence);
        self.resize(keys::ERRANDS, &key, true)?;
        self.put(key, errand);
        self.put(keys::errand_commit(sequence), &commit);
        Ok(())
    }

    pub fn remove_errand(&mut self, sequence: u64) -> Result<()> {
        let key = keys::with_number(keys::ERRANDS, sequence);
        self.resize(keys::ERRANDS, &key, false)?;
        self.remove(keys::errand_commit(sequence));
        self.remove(key);
        Ok(())
    }
}

impl Reader<'_> {
    pub fn census(&self) -> Result<Census> {
        let count = |index: &[u8]| size(self, index, || self.scan(index, None, usize::MAX));
        let in_state = |state: &RunState| Ok((*state, count(&keys::runs_in(*state))?));
        let open = keys::approvals_in(ApprovalState::Open);
        let asked = match self.scan(&open, None, 1)?.first() {
            Some(key) => unless_damaged(spare::approval_head(self, keys::last_id(key).into()))?,
            None => None,
        };
        let owed: Option<CommitId> = match self.scan(keys::ERRANDS, None, 1)?.first() {
            Some(key) => unless_damaged(self.load(&keys::errand_commit(keys::last_number(key))))?,
            None => None,
        };
        Ok(Census {
            runs: RunState::ALL.iter().map(in_state).collect::<Result<_>>()?,
            open_approvals: Backlog { count: count(&open)?, since: asked.map(|it| it.created_at) },
            errands: Backlog { count: count(keys::ERRANDS)?, since: owed.and_then(CommitId::time) },
        })
    }
}

fn size(
    source: &impl Source,
    index: &[u8],
    entries: impl FnOnce() -> Result<Vec<keys::Key>>,
) -> Result<u64> {
    match unless_damaged(source.load(&keys::size_of(index)))? {
        Some(size) => Ok(size),
        None => Ok(entries()?.len() as u64),
    }
}
