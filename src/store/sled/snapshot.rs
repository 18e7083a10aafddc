//! Reading the store as it was at one moment, and writing such records back.
//!
//! sled has no snapshots. While an export runs, the writer keeps the old value of each key
//! that it changes, and the export reads those in place of the tree's. No commit waits for it.

use tokio::sync::mpsc;
use uuid::Uuid;

use super::draft::Draft;
use super::keys::{self, Key};
use super::reader::Reader;
use super::record::Source;
use super::shared::Shared;
use super::tree::{Tree, Writes};
use super::{SledStore, audit, spare};
use crate::domain::{Digest, Record, RunMail, limits};
use crate::store::backup::Outlet;
use crate::store::chains::Audited;
use crate::store::{Page, Result, StoreError, unless_damaged};

/// Keys that are read with the writer locked out.
const BATCH_KEYS: usize = 256;

#[derive(Default)]
pub struct OldValues {
    values: Writes,
    bytes: usize,
}

impl OldValues {
    /// Past the limit it keeps no more, and the export fails.
    pub fn keep(&mut self, tree: &Tree, writes: &Writes) -> Result<()> {
        for key in writes.keys() {
            if self.bytes <= limits::EXPORT_LAG && !self.values.contains_key(key) {
                let old = tree.view().get(key)?;
                self.bytes += size_of::<(Key, bytes::Bytes)>()
                    + key.len()
                    + old.as_ref().map_or(0, |old| old.len());
                // A copy, or it would keep all of its block in memory.
                self.values.insert(key.clone(), old.map(|old| old.to_vec().into()));
            }
        }
        Ok(())
    }
}

type Load = fn(&Reader, &[u8]) -> Result<Record>;

const TABLES: [(&[u8], Load); 23] = [
    (keys::SESSIONS, |view, key| view.require_either(key).map(Record::Session)),
    (keys::AGENTS, |view, key| {
        Ok(Record::Agents(keys::first_id(key).into(), view.require_either(key)?))
    }),
    (keys::HISTORIES, |view, key| {
        Ok(Record::History {
            session: keys::first_id(key).into(),
            position: keys::last_number(key) as u32,
            entry: view.require(key)?,
        })
    }),
    (keys::SETUPS, |view, key| {
        Ok(Record::Setup(
            Digest(key.last_chunk().copied().unwrap_or_default()),
            view.require_either(key)?,
        ))
    }),
    (keys::RUNS, |view, key| found(spare::run(view, keys::last_id(key).into())?).map(Record::Run)),
    (keys::MESSAGES, |view, key| {
        Ok(Record::Message {
            run: keys::first_id(key).into(),
            position: keys::last_number(key) as u32,
            message: view.require(key)?,
        })
    }),
    (keys::OUTPUTS, |view, key| view.require(key).map(Record::Output)),
    (keys::APPROVALS, |view, key| {
        found(view.approval(keys::last_id(key).into())?).map(Record::Approval)
    }),
    (keys::PROMPTS, |view, key| {
        let (address, message) = view.require(key)?;
        Ok(Record::PromptPosted { approval: keys::first_id(key).into(), address, message })
    }),
    (keys::ORDERS, |view, key| view.require_either(key).map(Record::Order)),
    (keys::RUN_INBOXES, |view, key| {
        let mail = unless_damaged(view.load(key))?.unwrap_or(RunMail::RequestDamaged);
        Ok(Record::RunMail(keys::first_id(key).into(), mail))
    }),
    (keys::SESSION_INBOXES, |view, key| {
        Ok(Record::SessionMail(keys::first_id(key).into(), view.require_either(key)?))
    }),
    (keys::EVENTS, |view, key| {
        Ok(Record::Event {
            session: keys::first_id(key).into(),
            id: keys::last_number(key),
            event: view.require(key)?,
        })
    }),
    (keys::AUDIT, |view, key| {
        found(audit::line(view, keys::last_number(key))?).map(|line| Record::Audit(*line))
    }),
    (keys::ERRANDS, |view, key| view.require(key).map(Record::Errand)),
    (keys::RECEIPTS, |view, key| view.require(key).map(Record::Receipt)),
    (keys::MARKS, |view, key| view.require(key).map(Record::Mark)),
    (keys::METERS, |view, key| {
        view.require(key).map(|(account, meter)| Record::Meter(account, meter))
    }),
    (keys::USAGE, |view, key| view.require(key).map(Record::Usage)),
    (keys::REMINDERS, |view, key| view.require_either(key).map(Record::Reminder)),
    (keys::NOTES, |view, key| view.require(key).map(Record::Note)),
    (keys::FIRINGS, |view, key| view.require(key).map(Record::Firing)),
    (keys::PAYLOADS, |view, key| {
        Ok(Record::Payload(keys::first_id(key).into(), view.require(key)?))
    }),
];

fn found<T>(loaded: Option<T>) -> Result<Box<T>> {
    loaded.map(Box::new).ok_or_else(|| StoreError::Damaged("a key of the wrong shape".into()))
}

struct Snapshot<'a>(&'a Shared);

impl SledStore {
    pub(super) async fn export_snapshot(&self, sink: mpsc::Sender<Vec<Record>>) -> Result<u64> {
        let _only_export = self.exporting.lock().await;
        let snapshot = Snapshot::begin(&self.shared)?;
        let mut outlet = Outlet::new(sink, snapshot.read(|reader| reader.audit_heads())?);
        for (table, load) in TABLES {
            let mut after = Some(table.to_vec());
            while let Some(cursor) = after {
                let page = snapshot.page(table, cursor, load)?;
                outlet.send(page.items).await?;
                after = page.next;
            }
        }
        outlet.finish().await
    }
}

impl<'a> Snapshot<'a> {
    fn begin(shared: &'a Shared) -> Result<Self> {
        shared.change(|durable| Ok(durable.old_values.replace(OldValues::default())))?;
        Ok(Self(shared))
    }

    /// An item is `None` when it is damaged.
    fn page(&self, table: &[u8], after: Key, load: Load) -> Result<Page<Option<Record>, Key>> {
        self.read(|reader| {
            let record = |key: &[u8]| unless_damaged(load(reader, key).map(Some)).map(Some);
            reader.page(table, Some(after), BATCH_KEYS, <[u8]>::to_vec, record)
        })
    }

    fn read<T>(&self, look: impl FnOnce(&Reader) -> Result<T>) -> Result<T> {
        self.0.read(|durable| {
            let old = durable.old_values.as_ref().filter(|old| old.bytes <= limits::EXPORT_LAG);
            let old = old.ok_or_else(|| {
                StoreError::Unavailable("too much was written while the export ran".into())
            })?;
            look(&Reader::new(durable.tree.under(&old.values)))
        })
    }
}

impl Drop for Snapshot<'_> {
    fn drop(&mut self) {
        let _ = self.0.change(|durable| Ok(durable.old_values.take()));
    }
}

impl Draft<'_> {
    pub fn restore(&mut self, record: Record) -> Result<()> {
        match record {
            Record::Session(session) => self.session(&session, true),
            Record::Run(run) => self.run(*run, None),
            Record::Reminder(reminder) => self.reminder(&reminder),
            Record::Event { session, id, event } => {
                self.put_back(&keys::events(session), keys::SEQUENCE, id, &event)
            }
            Record::Audit(line) => self.restore_audit(line),
            Record::AuditHead(head) => {
                self.audited.push(Audited::RestoredHead(head));
                Ok(())
            }
            other => {
                other.into_change().map_or(Ok(()), |change| self.change(Uuid::nil().into(), change))
            }
        }
    }

    /// Keeps an entry's number, by which clients know it.
    fn put_back(
        &mut self,
        log: &[u8],
        counter: &[u8],
        number: u64,
        entry: &impl serde::Serialize,
    ) -> Result<()> {
        let highest = self.load_either::<u64>(counter)?.unwrap_or(0).max(number);
        self.put_twice(counter.to_vec(), &highest);
        self.insert(keys::with_number(log, number), entry, "log entry")
    }
}
