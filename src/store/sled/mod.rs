//! The store on sled: one tree, one writer thread, and readers that see only what is synced.

mod audit;
pub mod barrier;
mod census;
mod changes;
mod disk;
mod draft;
mod forget;
mod jobs;
mod keys;
mod migrate;
mod notes;
#[cfg(any(test, fuzzing))]
pub mod properties;
mod reader;
mod record;
mod shared;
mod snapshot;
mod spare;
#[cfg(test)]
mod tests;
mod tree;
mod watchdog;
mod writer;

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};
use std::path::Path;
use std::sync::{Arc, mpsc};

use async_trait::async_trait;
use chrono::NaiveDate;
use tokio::sync::{oneshot, watch};

use self::audit::Scribe;
use self::disk::Disk;
use self::draft::Draft;
use self::reader::Reader;
use self::record::Source;
use self::shared::Shared;
use self::writer::WriterTask;
use super::{
    Census, LogPage, Page, Result, RunFilter, RunSet, Store, StoreError, Window, unless_damaged,
};
use crate::domain::{
    Account, ActorId, Address, Agent, Approval, ApprovalId, ApprovalState, Audience, AuditFilter,
    AuditHead, AuditKey, AuditLine, CallId, Commit, Digest, Epoch, Errand, Event, HistoryEntry,
    Letter, Mark, MarkKind, Message, Meter, Note, NoteId, Notebook, Order, Receipt, Record, RunId,
    RunMail, RunState, RunStatus, Session, SessionId, SessionMail, Setup, Time, ToolOutput,
    UsageLine, limits,
};
use crate::domain::{Firing, FiringId, JobId, Payload, PersonId, Reminder, ReminderId};

pub struct SledStore {
    epoch: Epoch,
    shared: Arc<Shared>,
    jobs: mpsc::Sender<WriterTask>,
    failure: watch::Receiver<Option<StoreError>>,
    exporting: tokio::sync::Mutex<()>,
}

impl SledStore {
    /// Blocks while sled recovers.
    pub fn open(folder: &Path, key: AuditKey) -> Result<Self> {
        Self::start(Disk::open(folder)?, folder, Some(key))
    }

    /// For reading. It leaves the audit as it finds it, and can add nothing to it.
    pub fn inspect(folder: &Path) -> Result<Self> {
        Self::start(Disk::open(folder)?, folder, None)
    }

    /// Opens only the store that was open in that epoch, and creates nothing.
    pub fn reopen(folder: &Path, epoch: Epoch, key: AuditKey) -> Result<Self> {
        let disk = folder.join("db").exists().then(|| Disk::open(folder)).transpose()?;
        let is_the_same = |disk: &Disk| {
            let last = disk.shared.read(|it| it.tree.view().load_either::<u64>(keys::EPOCH));
            last.is_ok_and(|last| last >= Some(epoch.0))
        };
        let gone = || {
            StoreError::Unavailable("its folder no longer holds the store that was in use; put that back, or start the service again".into())
        };
        Self::start(disk.filter(is_the_same).ok_or_else(gone)?, folder, Some(key))
    }

    fn start(mut disk: Disk, folder: &Path, key: Option<AuditKey>) -> Result<Self> {
        let migrated = migrate::run(&mut disk, folder, migrate::MIGRATIONS);
        let started = migrated.and_then(|()| {
            let epoch = Epoch(disk.write(|draft| draft.count(keys::EPOCH))?);
            Ok((epoch, key.map(|key| Scribe::start(&mut disk, key)).transpose()?))
        });
        let (epoch, scribe) = match started {
            Ok(started) => started,
            Err(error) => {
                disk.abandon();
                return Err(error);
            }
        };
        let ((jobs, inbox), (failed, failure)) = (mpsc::channel(), watch::channel(None));
        let shared = disk.shared.clone();
        std::thread::Builder::new()
            .name("store-writer".into())
            .spawn(move || writer::run(disk, scribe, inbox, failed))?;
        Ok(Self { epoch, shared, jobs, failure, exporting: Default::default() })
    }

    /// Makes a store that appears at `folder` only if `fill` succeeds. What is there must be empty.
    pub async fn create<T, E: From<StoreError>>(
        folder: &Path,
        key: AuditKey,
        fill: impl AsyncFnOnce(&dyn Store) -> Result<T, E>,
    ) -> Result<T, E> {
        let draft = folder.with_added_extension("partial");
        disk::remove_folder(&draft).map_err(StoreError::from)?;
        let store = Self::open(&draft, key)?;
        let filled = fill(&store).await;
        store.close().await;
        match filled {
            Ok(_) => disk::move_into_place(&draft, folder).map_err(StoreError::from)?,
            Err(_) => drop(disk::remove_folder(&draft)),
        }
        filled
    }

    async fn write(
        &self,
        write: impl FnOnce(&mut Draft) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (reply, verdict) = oneshot::channel();
        // If the writer has stopped, the reply is dropped with the job.
        let _ = self.jobs.send(WriterTask::Write(Box::new(write), reply));
        match verdict.await {
            Ok(verdict) => verdict,
            Err(_) => Err(self.failure().await),
        }
    }

    async fn read<T>(&self, look: impl FnOnce(&Reader) -> Result<T>) -> Result<T> {
        match self.shared.read(|durable| look(&Reader::new(durable.tree.view()))) {
            Err(error) if error == writer::closed() => Err(self.failure().await),
            found => found,
        }
    }
}

#[async_trait]
impl Store for SledStore {
    fn epoch(&self) -> Epoch {
        self.epoch
    }

    async fn commit(&self, Commit { id, epoch, changes }: Commit) -> Result<()> {
        draft::ensure(epoch == self.epoch, "its writer is from another epoch")?;
        self.write(move |draft| changes.into_iter().try_for_each(|change| draft.change(id, change)))
            .await
    }

    async fn failure(&self) -> StoreError {
        let mut failure = self.failure.clone();
        let cause = failure.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
        cause.unwrap_or_else(writer::closed)
    }

    async fn close(&self) {
        let _ = self.jobs.send(WriterTask::Close);
        self.failure().await;
    }

    async fn session(&self, id: SessionId) -> Result<Option<Session>> {
        self.read(|reader| reader.load_either(&keys::session(id))).await
    }

    async fn session_at(&self, address: &Address, audience: Audience) -> Result<Option<SessionId>> {
        self.read(|reader| reader.load_either(&keys::session_at(address, audience))).await
    }

    async fn history(
        &self,
        session: SessionId,
        positions: Range<u32>,
    ) -> Result<Vec<Option<HistoryEntry>>> {
        let entry = |reader: &Reader, position| {
            unless_damaged(reader.load(&keys::history(session, position)))
        };
        self.read(|reader| positions.map(|position| entry(reader, position)).collect()).await
    }

    async fn session_agents(&self, session: SessionId) -> Result<Vec<Agent>> {
        Ok(self
            .read(|reader| reader.load_either(&keys::agents(session)))
            .await?
            .unwrap_or_default())
    }

    async fn session_inbox(&self, session: SessionId) -> Result<Vec<Letter<SessionMail>>> {
        self.read(|reader| reader.inbox(ActorId::Session(session))).await
    }

    async fn run(&self, id: RunId) -> Result<Option<RunStatus>> {
        self.read(|reader| reader.run(id)).await
    }

    async fn runs(
        &self,
        filter: RunFilter,
        window: Window<RunId>,
    ) -> Result<Page<RunStatus, RunId>> {
        let index = match (filter.session, filter.state) {
            (Some(session), _) => keys::runs_of(session),
            (None, Some(state)) => keys::runs_in(state),
            (None, None) => keys::RUNS.to_vec(),
        };
        let wanted = |status: &RunStatus| filter.state.is_none_or(|state| status.state() == state);
        let window = Window { after: window.after.map(|id| id.0), limit: window.limit };
        self.read(|reader| {
            reader.page_of_ids(&index, window, |id| Ok(reader.run(id)?.filter(wanted)))
        })
        .await
    }

    async fn latest_runs(
        &self,
        set: &RunSet,
        window: Window<RunId>,
    ) -> Result<Page<RunStatus, RunId>> {
        self.read(|reader| reader.latest_runs(set, window)).await
    }

    async fn live_children(&self, session: SessionId) -> Result<Vec<RunStatus>> {
        self.read(|reader| reader.runs_in(&keys::live_children(session))).await
    }

    async fn listed_children(&self, session: SessionId) -> Result<Vec<RunStatus>> {
        self.read(|reader| reader.runs_in(&keys::listed_children(session))).await
    }

    async fn setup(&self, digest: Digest) -> Result<Arc<Setup>> {
        self.read(|reader| reader.require_either(&keys::setup(digest))).await
    }

    async fn messages(&self, run: RunId, positions: Range<u32>) -> Result<Vec<Message>> {
        self.read(|reader| {
            positions.map(|position| reader.require(&keys::message(run, position))).collect()
        })
        .await
    }

    async fn output(&self, call: CallId) -> Result<Option<ToolOutput>> {
        self.read(|reader| reader.load(&keys::output(call))).await
    }

    async fn run_inbox(&self, run: RunId) -> Result<Vec<Letter<RunMail>>> {
        self.read(|reader| reader.inbox(ActorId::Run(run))).await
    }

    async fn approval(&self, id: ApprovalId) -> Result<Option<Approval>> {
        self.read(|reader| reader.approval(id)).await
    }

    async fn approvals(
        &self,
        state: Option<ApprovalState>,
        window: Window<ApprovalId>,
    ) -> Result<Page<Approval, ApprovalId>> {
        let index = state.map_or_else(|| keys::APPROVALS.to_vec(), keys::approvals_in);
        let window = Window { after: window.after.map(|id| id.0), limit: window.limit };
        self.read(|reader| reader.page_of_ids(&index, window, |id| reader.approval(id))).await
    }

    async fn prompt_message(&self, approval: ApprovalId, at: &Address) -> Result<Option<String>> {
        let key = keys::prompt_message(approval, at);
        let posted = self.read(|reader| unless_damaged(reader.load::<(Address, String)>(&key)));
        Ok(posted.await?.map(|(_, message)| message))
    }

    async fn bookmark(&self, bookmark: crate::domain::Bookmark) -> Result<Option<String>> {
        self.read(|reader| unless_damaged(reader.load(&keys::bookmark(bookmark)))).await
    }

    async fn orders(&self) -> Result<Vec<Order>> {
        self.read(|reader| {
            let keys = reader.scan(keys::ORDERS, None, usize::MAX)?;
            keys.iter().map(|key| reader.require_either(key)).collect()
        })
        .await
    }

    async fn events(&self, session: SessionId, window: Window<u64>) -> Result<LogPage<Event>> {
        self.read(|reader| reader.log(&keys::events(session), window)).await
    }

    async fn audit(&self, filter: &AuditFilter, window: Window<u64>) -> Result<LogPage<AuditLine>> {
        self.read(|reader| reader.audit(filter, window)).await
    }

    async fn latest_audit(
        &self,
        filter: &AuditFilter,
        window: Window<u64>,
    ) -> Result<LogPage<AuditLine>> {
        self.read(|reader| reader.latest_audit(filter, window)).await
    }

    async fn audit_heads(&self) -> Result<Vec<AuditHead>> {
        Ok(self.read(|reader| reader.audit_heads()).await?.into_iter().flatten().collect())
    }

    async fn audit_unindexed(&self, window: Window<u64>) -> Result<Page<u64, u64>> {
        self.read(|reader| reader.audit_unindexed(window)).await
    }

    async fn errands(&self, window: Window<u64>) -> Result<LogPage<Errand>> {
        self.read(|reader| reader.log(keys::ERRANDS, window)).await
    }

    async fn reminder(&self, id: ReminderId) -> Result<Option<Reminder>> {
        self.read(|reader| reader.reminder(id)).await
    }

    async fn reminders(&self, window: Window<ReminderId>) -> Result<Page<Reminder, ReminderId>> {
        let window = Window { after: window.after.map(|id| id.0), limit: window.limit };
        self.read(|reader| reader.page_of_ids(keys::REMINDERS, window, |id| reader.reminder(id)))
            .await
    }

    async fn note(&self, id: NoteId) -> Result<Option<Note>> {
        self.read(|reader| reader.load(&keys::note(id))).await
    }

    async fn notes(&self, window: Window<NoteId>) -> Result<Page<Note, NoteId>> {
        let window = Window { after: window.after.map(|id| id.0), limit: window.limit };
        self.read(|reader| {
            reader.page_of_ids(keys::NOTES, window, |id| reader.load(&keys::note(id)))
        })
        .await
    }

    async fn notes_in(&self, book: &Notebook) -> Result<Vec<Note>> {
        self.read(|reader| reader.notes_in(book)).await
    }

    async fn reminders_of(&self, creator: &PersonId) -> Result<Vec<Reminder>> {
        self.read(|reader| reader.reminders_of(creator)).await
    }

    async fn firing(&self, id: FiringId) -> Result<Option<Firing>> {
        self.read(|reader| reader.load(&keys::firing(id))).await
    }

    async fn firings(
        &self,
        job: &JobId,
        window: Window<FiringId>,
    ) -> Result<Page<Firing, FiringId>> {
        self.read(|reader| reader.firings(job, window)).await
    }

    async fn payload(&self, firing: FiringId) -> Result<Option<Payload>> {
        self.read(|reader| reader.load(&keys::payload(firing))).await
    }

    async fn receipt(&self, key: Digest) -> Result<Option<Receipt>> {
        self.read(|reader| reader.load(&keys::receipt(key))).await
    }

    async fn census(&self) -> Result<Census> {
        self.read(|reader| reader.census()).await
    }

    async fn marks(&self, kind: MarkKind, until: Time, limit: usize) -> Result<Vec<Mark>> {
        self.read(|reader| {
            let keys = reader.scan(&keys::marks(kind), None, limit)?;
            let marks =
                keys.iter().filter_map(|key| unless_damaged(reader.load::<Mark>(key)).transpose());
            marks.take_while(|mark| !matches!(mark, Ok(mark) if mark.since > until)).collect()
        })
        .await
    }

    async fn meter(&self, account: Account) -> Result<Meter> {
        let key = keys::meter(account);
        let stored = self.read(|reader| unless_damaged(reader.load::<(Account, Meter)>(&key)));
        Ok(stored.await?.map(|(_, meter)| meter).unwrap_or_default())
    }

    async fn usage(&self, days: RangeInclusive<NaiveDate>) -> Result<Vec<UsageLine>> {
        let (mut lines, mut after) = (Vec::new(), Some(keys::usage_on(*days.start())));
        // In pages, so that the writer is never locked out for long.
        while after.is_some()
            && lines.last().is_none_or(|it: &UsageLine| it.heading.day <= *days.end())
        {
            let read = self.read(|reader| {
                let line = |key: &[u8]| unless_damaged(reader.load(key));
                reader.page(keys::USAGE, after, limits::PAGE_ITEMS, <[u8]>::to_vec, line)
            });
            let page = read.await?;
            lines.extend(page.items);
            after = page.next;
        }
        lines.retain(|line| days.contains(&line.heading.day));
        Ok(lines)
    }

    async fn export(&self, sink: tokio::sync::mpsc::Sender<Vec<Record>>) -> Result<u64> {
        self.export_snapshot(sink).await
    }

    async fn restore(&self, records: Vec<Record>) -> Result<()> {
        self.write(|draft| records.into_iter().try_for_each(|record| draft.restore(record))).await
    }

    async fn actors_with_work(&self) -> Result<Vec<ActorId>> {
        self.read(|reader| {
            let mut running = reader.ids(&keys::runs_in(RunState::Running))?;
            running.extend(reader.ids::<RunId>(&keys::runs_in(RunState::Queued))?);
            let mut actors: BTreeSet<_> = running.into_iter().map(ActorId::Run).collect();
            for letter in reader.scan(keys::RUN_INBOXES, None, usize::MAX)? {
                actors.insert(ActorId::Run(keys::first_id(&letter).into()));
            }
            for letter in reader.scan(keys::SESSION_INBOXES, None, usize::MAX)? {
                actors.insert(ActorId::Session(keys::first_id(&letter).into()));
            }
            Ok(actors.into_iter().collect())
        })
        .await
    }
}
