//! A store in memory. It passes the same conformance suite as the one on sled.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Deref, Range, RangeInclusive};
use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use chrono::NaiveDate;
use tokio::sync::mpsc;

use super::tables::Tables;
use crate::domain::*;
use crate::store::{
    Backlog, Census, LogPage, Page, Result, RunFilter, RunSet, Store, StoreError, Window,
};

pub struct MemoryStore(Mutex<Tables>);

impl MemoryStore {
    pub fn new() -> Self {
        Self(Mutex::new(Tables::new()))
    }

    pub fn tables(&self) -> MutexGuard<'_, Tables> {
        self.0.lock().unwrap()
    }
}

fn page<Cursor: Ord + Copy, Item>(
    all: impl Iterator<Item = (Cursor, Item)>,
    window: Window<Cursor>,
) -> Page<(Cursor, Item), Cursor> {
    let mut rest = all.filter(|(cursor, _)| Some(*cursor) > window.after);
    let items: Vec<_> = rest.by_ref().take(window.limit).collect();
    Page { next: rest.next().and(items.last().map(|(cursor, _)| *cursor)), items }
}

fn page_back<Cursor: Ord + Copy, Item>(
    all: impl DoubleEndedIterator<Item = (Cursor, Item)>,
    window: Window<Cursor>,
) -> Page<(Cursor, Item), Cursor> {
    let rest = all.rev().filter(|(cursor, _)| window.after.is_none_or(|after| *cursor < after));
    page(rest, Window { after: None, ..window })
}

fn without_cursors<Cursor, Item>(page: Page<(Cursor, Item), Cursor>) -> Page<Item, Cursor> {
    Page { items: page.items.into_iter().map(|(_, item)| item).collect(), next: page.next }
}

fn log<Entry: Clone>(table: &BTreeMap<u64, Entry>, window: Window<u64>) -> Result<LogPage<Entry>> {
    Ok(page(table.iter().map(|(number, entry)| (*number, Some(entry.clone()))), window))
}

#[async_trait]
impl Store for MemoryStore {
    fn epoch(&self) -> Epoch {
        self.tables().epoch
    }

    async fn commit(&self, commit: Commit) -> Result<()> {
        self.tables().commit(commit)
    }

    async fn failure(&self) -> StoreError {
        std::future::pending().await
    }

    async fn close(&self) {}

    async fn session(&self, id: SessionId) -> Result<Option<Session>> {
        Ok(self.tables().sessions.get(&id).cloned())
    }

    async fn session_at(&self, address: &Address, audience: Audience) -> Result<Option<SessionId>> {
        Ok(self.tables().session_at(address, audience))
    }

    async fn history(
        &self,
        session: SessionId,
        positions: Range<u32>,
    ) -> Result<Vec<Option<HistoryEntry>>> {
        let tables = self.tables();
        Ok(positions.map(|position| tables.history.get(&(session, position)).cloned()).collect())
    }

    async fn session_agents(&self, session: SessionId) -> Result<Vec<Agent>> {
        Ok(self.tables().agents.get(&session).cloned().unwrap_or_default())
    }

    async fn session_inbox(&self, session: SessionId) -> Result<Vec<Letter<SessionMail>>> {
        let tables = self.tables();
        Ok(tables
            .session_mail
            .of(session)
            .map(|(sequence, mail)| Letter { sequence, mail: Some(mail.clone()) })
            .collect())
    }

    async fn run(&self, id: RunId) -> Result<Option<RunStatus>> {
        Ok(self.tables().status(id))
    }

    async fn runs(
        &self,
        filter: RunFilter,
        window: Window<RunId>,
    ) -> Result<Page<RunStatus, RunId>> {
        let tables = self.tables();
        let wanted = |(_, status): &(RunId, RunStatus)| {
            filter.session.is_none_or(|session| status.run.session() == session)
                && filter.state.is_none_or(|state| status.state() == state)
        };
        Ok(without_cursors(page(
            tables.runs.keys().filter_map(|id| Some((*id, tables.status(*id)?))).filter(wanted),
            window,
        )))
    }

    async fn latest_runs(
        &self,
        set: &RunSet,
        window: Window<RunId>,
    ) -> Result<Page<RunStatus, RunId>> {
        let tables = self.tables();
        let wanted = |(_, status): &(RunId, RunStatus)| match set {
            RunSet::All => true,
            RunSet::In(state) => status.state() == *state,
            RunSet::OfSession(session) => status.run.session() == *session,
            RunSet::ChildrenOf(session) => {
                status.run.session() == *session
                    && status.run.child().is_some_and(|it| !it.is_archived)
            }
            RunSet::Of(requester) => status.run.authority.requester == *requester,
        };
        let all = tables.runs.keys().filter_map(|id| Some((*id, tables.status(*id)?)));
        Ok(without_cursors(page_back(all.filter(wanted), window)))
    }

    async fn live_children(&self, session: SessionId) -> Result<Vec<RunStatus>> {
        let tables = self.tables();
        let live = tables.runs.values().filter(|run| {
            run.session() == session && run.parent().is_some() && run.ending().is_none()
        });
        Ok(live.filter_map(|run| tables.status(run.id)).collect())
    }

    async fn listed_children(&self, session: SessionId) -> Result<Vec<RunStatus>> {
        let tables = self.tables();
        let listed = tables.runs.values().filter(|run| {
            run.session() == session && run.child().is_some_and(|it| !it.is_archived)
        });
        Ok(listed.filter_map(|run| tables.status(run.id)).collect())
    }

    async fn setup(&self, digest: Digest) -> Result<Arc<Setup>> {
        self.tables()
            .setups
            .get(&digest)
            .cloned()
            .ok_or_else(|| StoreError::Damaged("a setup".into()))
    }

    async fn messages(&self, run: RunId, positions: Range<u32>) -> Result<Vec<Message>> {
        let tables = self.tables();
        positions
            .map(|position| {
                tables
                    .messages
                    .get(&(run, position))
                    .cloned()
                    .ok_or_else(|| StoreError::Damaged("a message".into()))
            })
            .collect()
    }

    async fn output(&self, call: CallId) -> Result<Option<ToolOutput>> {
        Ok(self.tables().outputs.get(&call).cloned())
    }

    async fn run_inbox(&self, run: RunId) -> Result<Vec<Letter<RunMail>>> {
        let tables = self.tables();
        Ok(tables
            .run_mail
            .of(run)
            .map(|(sequence, mail)| Letter { sequence, mail: mail.clone() })
            .collect())
    }

    async fn approval(&self, id: ApprovalId) -> Result<Option<Approval>> {
        Ok(self.tables().approvals.get(&id).cloned())
    }

    async fn approvals(
        &self,
        state: Option<ApprovalState>,
        window: Window<ApprovalId>,
    ) -> Result<Page<Approval, ApprovalId>> {
        let tables = self.tables();
        let wanted = tables
            .approvals
            .values()
            .filter(|approval| state.is_none_or(|state| approval.state() == state));
        Ok(without_cursors(page(wanted.map(|approval| (approval.id, approval.clone())), window)))
    }

    async fn bookmark(&self, bookmark: Bookmark) -> Result<Option<String>> {
        Ok(self.tables().bookmarks.get(&bookmark).cloned())
    }

    async fn prompt_message(&self, approval: ApprovalId, at: &Address) -> Result<Option<String>> {
        let tables = self.tables();
        let mut copies = tables.prompts.get(&approval).into_iter().flatten();
        Ok(copies.find(|(address, _)| address == at).map(|(_, message)| message.clone()))
    }

    async fn reminder(&self, id: ReminderId) -> Result<Option<Reminder>> {
        Ok(self.tables().reminders.get(&id).cloned())
    }

    async fn reminders(&self, window: Window<ReminderId>) -> Result<Page<Reminder, ReminderId>> {
        let tables = self.tables();
        Ok(without_cursors(page(tables.reminders.iter().map(|(id, it)| (*id, it.clone())), window)))
    }

    async fn note(&self, id: NoteId) -> Result<Option<Note>> {
        Ok(self.tables().notes.get(&id).cloned())
    }

    async fn notes(&self, window: Window<NoteId>) -> Result<Page<Note, NoteId>> {
        Ok(without_cursors(page(
            self.tables().notes.iter().map(|(id, it)| (*id, it.clone())),
            window,
        )))
    }

    async fn notes_in(&self, book: &Notebook) -> Result<Vec<Note>> {
        Ok(self.tables().notes.values().filter(|note| note.book == *book).cloned().collect())
    }

    async fn reminders_of(&self, creator: &PersonId) -> Result<Vec<Reminder>> {
        let tables = self.tables();
        let is_own = |it: &&Reminder| it.creator == *creator && it.state() != ReminderState::Done;
        Ok(tables.reminders.values().filter(is_own).take(limits::OWN_REMINDERS).cloned().collect())
    }

    async fn firing(&self, id: FiringId) -> Result<Option<Firing>> {
        Ok(self.tables().firings.get(&id).cloned())
    }

    async fn firings(
        &self,
        job: &JobId,
        window: Window<FiringId>,
    ) -> Result<Page<Firing, FiringId>> {
        let tables = self.tables();
        let is_wanted =
            |it: &&Firing| it.job == *job && window.after.is_none_or(|after| it.id < after);
        let mut rest = tables.firings.values().rev().filter(is_wanted);
        let items: Vec<_> = rest.by_ref().take(window.limit).cloned().collect();
        Ok(Page { next: rest.next().and(items.last().map(|it| it.id)), items })
    }

    async fn payload(&self, firing: FiringId) -> Result<Option<Payload>> {
        Ok(self.tables().payloads.get(&firing).cloned())
    }

    async fn orders(&self) -> Result<Vec<Order>> {
        Ok(self.tables().orders.values().cloned().collect())
    }

    async fn events(&self, session: SessionId, window: Window<u64>) -> Result<LogPage<Event>> {
        Ok(page(
            self.tables().events.of(session).map(|(id, event)| (id, Some(event.clone()))),
            window,
        ))
    }

    async fn audit(&self, filter: &AuditFilter, window: Window<u64>) -> Result<LogPage<AuditLine>> {
        let tables = self.tables();
        let lines = tables.audit.iter().skip_while(|(number, _)| Some(**number) <= window.after);
        let wanted = lines.filter(|(_, line)| filter.admits(&line.entry().unwrap().record));
        Ok(page(wanted.map(|(number, line)| (*number, Some(line.clone()))), window))
    }

    async fn latest_audit(
        &self,
        filter: &AuditFilter,
        window: Window<u64>,
    ) -> Result<LogPage<AuditLine>> {
        let tables = self.tables();
        let wanted = tables.audit.iter().filter(|it| filter.admits(&it.1.entry().unwrap().record));
        Ok(page_back(wanted.map(|(number, line)| (*number, Some(line.clone()))), window))
    }

    async fn audit_heads(&self) -> Result<Vec<AuditHead>> {
        Ok(vec![self.tables().chain().head()])
    }

    async fn audit_unindexed(&self, _: Window<u64>) -> Result<Page<u64, u64>> {
        Ok(Page { items: Vec::new(), next: None })
    }

    async fn errands(&self, window: Window<u64>) -> Result<LogPage<Errand>> {
        log(self.tables().errands.deref(), window)
    }

    async fn receipt(&self, key: Digest) -> Result<Option<Receipt>> {
        Ok(self.tables().receipts.get(&key).cloned())
    }

    async fn actors_with_work(&self) -> Result<Vec<ActorId>> {
        let tables = self.tables();
        let running = tables
            .runs
            .values()
            .filter(|run| matches!(run.state(), RunState::Running | RunState::Queued))
            .map(|run| run.id);
        let runs = running.chain(tables.run_mail.keys().map(|(run, _)| *run)).map(ActorId::Run);
        let actors: BTreeSet<_> = runs
            .chain(tables.session_mail.keys().map(|(session, _)| ActorId::Session(*session)))
            .collect();
        Ok(actors.into_iter().collect())
    }

    async fn census(&self) -> Result<Census> {
        let tables = self.tables();
        let in_state = |state: &RunState| {
            (*state, tables.runs.values().filter(|run| run.state() == *state).count() as u64)
        };
        Ok(Census {
            runs: RunState::ALL.iter().map(in_state).collect(),
            open_approvals: Backlog {
                count: tables.open_approvals().count() as u64,
                since: tables.open_approvals().next().map(|it| it.created_at),
            },
            errands: Backlog {
                count: tables.errands.len() as u64,
                since: tables.errand_commits.values().next().and_then(|it| it.time()),
            },
        })
    }

    async fn marks(&self, kind: MarkKind, until: Time, limit: usize) -> Result<Vec<Mark>> {
        Ok(self
            .tables()
            .marks
            .keys()
            .filter(|mark| mark.subject.kind() == kind && mark.since <= until)
            .take(limit)
            .copied()
            .collect())
    }

    async fn meter(&self, account: Account) -> Result<Meter> {
        Ok(self.tables().meters.get(&account).copied().unwrap_or_default())
    }

    async fn usage(&self, days: RangeInclusive<NaiveDate>) -> Result<Vec<UsageLine>> {
        let mut lines: Vec<_> = self
            .tables()
            .usage
            .values()
            .filter(|it| days.contains(&it.heading.day))
            .cloned()
            .collect();
        lines.sort_by_key(|line| line.heading.day);
        Ok(lines)
    }

    async fn export(&self, sink: mpsc::Sender<Vec<Record>>) -> Result<u64> {
        let records = self.tables().records();
        sink.send(records)
            .await
            .map(|()| 0)
            .map_err(|gone| StoreError::Unavailable(gone.to_string()))
    }

    async fn restore(&self, records: Vec<Record>) -> Result<()> {
        let mut tables = self.tables();
        records.into_iter().for_each(|record| tables.restore(record));
        tables.settle(true);
        Ok(())
    }
}

crate::store::conformance::conforms!(cfg(test), (MemoryStore::new(), ()));
