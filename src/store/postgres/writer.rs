//! A node's one writer. All commits that wait go to the database as one statement, which is one
//! transaction, so a node that stops in the middle holds no lock.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};
use tokio_postgres::{Client, Row, Statement};

use super::audit;
use super::changes::{Body, Write};
use super::columns::{self, column};
use super::link::{Fault, Link};
use super::node::lease_lost;
use crate::domain::{Digest, limits};
use crate::store::chains::{Chains, Written};
use crate::store::{Result, StoreError};

const FUNCTIONS: &str = include_str!("write.sql");
const WRITE: &str = "select * from pg_temp.write(
    $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16)";
/// Waits for a group that is still being stored, and bars one that has not begun.
const FENCE: &str = "update layby.nodes set fence = $2 where epoch = $1 returning last_write = $2";
const SETUP_MISSING: &str = "LB002";
/// A statement can have 1 GB.
const GROUP_BYTES: usize = 32 << 20;
const SETUPS_KNOWN: usize = 10_000;

pub struct WriterTask {
    pub write: Write,
    pub reply: oneshot::Sender<Result<()>>,
}

pub struct Writer {
    link: Arc<Link>,
    epoch: i64,
    chains: Chains,
    connection: Option<(Client, Statement)>,
    /// Counts the groups sent.
    number: i64,
    setups_sent: HashSet<Digest>,
}

enum Fate {
    Stored,
    NotStored,
    /// Nothing is stored, because of the commit at this place.
    Refused(usize, StoreError),
}

impl WriterTask {
    fn bytes(&self) -> usize {
        let size = |body: &Body| if let Body::Text(text) = body { text.len() } else { 0 };
        self.write.operations.iter().map(|operation| size(&operation.body)).sum()
    }
}

impl Writer {
    pub fn new(link: Arc<Link>, epoch: i64, chains: Chains) -> Self {
        Self { link, epoch, chains, connection: None, number: 0, setups_sent: HashSet::new() }
    }

    /// Runs until the store fails or is closed.
    pub async fn run(mut self, mut jobs: mpsc::UnboundedReceiver<WriterTask>) {
        let link = self.link.clone();
        let work = async {
            while let Some(first) = jobs.recv().await {
                let (mut bytes, mut group) = (first.bytes(), vec![first]);
                while group.len() < limits::COMMIT_GROUP
                    && bytes < GROUP_BYTES
                    && let Ok(job) = jobs.try_recv()
                {
                    bytes += job.bytes();
                    group.push(job);
                }
                self.write(group).await?;
            }
            Ok(())
        };
        if let Err(failure) = link.unless_failed(work).await {
            link.fail(failure);
        }
    }

    /// The records of the audit are numbered before they are sent, so a refusal fails its whole
    /// group. That is then sent in parts, and a commit is refused only when none is before it.
    async fn write(&mut self, group: Vec<WriterTask>) -> Result<()> {
        let mut parts = VecDeque::from([group]);
        while let Some(mut part) = parts.pop_front() {
            if part.is_empty() {
                continue;
            }
            match self.attempt(&part).await {
                Ok(Fate::Stored) => part.drain(..).for_each(|job| drop(job.reply.send(Ok(())))),
                Ok(Fate::NotStored) => {}
                Ok(Fate::Refused(0, why)) => drop(part.remove(0).reply.send(Err(why))),
                Ok(Fate::Refused(place, _)) => parts.push_front(part.split_off(place)),
                Err(StoreError::Damaged(_)) if part.len() > 1 => {
                    parts.push_front(part.split_off(1))
                }
                Err(damage @ StoreError::Damaged(_)) => {
                    drop(part.remove(0).reply.send(Err(damage)))
                }
                Err(failure) => return Err(failure),
            }
            parts.push_front(part);
        }
        Ok(())
    }

    async fn attempt(&mut self, group: &[WriterTask]) -> Result<Fate> {
        let mut chains = self.chains.clone();
        let written = chains.take(group.iter().flat_map(|job| &job.write.audited));
        self.number += 1;
        let fate = match self.send(group, &written).await {
            Ok(row) => self.read(&row, group)?,
            Err(fault) => {
                self.link.weather(fault).await?;
                self.learn_fate().await?
            }
        };
        if let Fate::Stored = fate {
            self.chains = chains;
            if self.setups_sent.len() > SETUPS_KNOWN {
                self.setups_sent.clear();
            }
            let operations = group.iter().flat_map(|job| &job.write.operations);
            self.setups_sent.extend(operations.filter_map(|operation| match operation.body {
                Body::Setup(digest, _) => Some(digest),
                _ => None,
            }));
        }
        Ok(fate)
    }

    fn read(&mut self, row: &Row, group: &[WriterTask]) -> Result<Fate> {
        let Some(operation) = column::<Option<i32>>(row, 0)? else {
            return Ok(Fate::Stored);
        };
        if column::<&str>(row, 2)? == SETUP_MISSING {
            self.setups_sent.clear();
            return Ok(Fate::NotStored);
        }
        let mut operations = 0;
        let place = group.iter().position(|job| {
            operations += job.write.operations.len();
            operations > operation.cast_unsigned() as usize
        });
        Ok(Fate::Refused(place.unwrap_or(0), StoreError::Conflict(column(row, 1)?)))
    }

    /// For a group whose reply never came.
    async fn learn_fate(&mut self) -> Result<Fate> {
        let row = self.link.row(FENCE, &[&self.epoch, &self.number]).await?;
        let is_stored = column(&row.ok_or_else(lease_lost)?, 0)?;
        tracing::warn!(is_stored, "the database did not reply to a commit, and was asked again");
        Ok(if is_stored { Fate::Stored } else { Fate::NotStored })
    }

    async fn send(&mut self, group: &[WriterTask], written: &Written) -> Result<Row, Fault> {
        let (client, statement) = match self.connection.take().filter(|it| !it.0.is_closed()) {
            Some(connection) => connection,
            None => {
                let client = self.link.connect().await?;
                client.batch_execute(FUNCTIONS).await?;
                let statement = client.prepare(WRITE).await?;
                (client, statement)
            }
        };
        let writes = || group.iter().map(|job| &job.write);
        let operations = || writes().flat_map(|write| &write.operations);
        let bodies: Vec<_> = operations()
            .map(|operation| match &operation.body {
                Body::Text(text) => Some(std::borrow::Cow::from(text)),
                Body::Setup(digest, setup) if !self.setups_sent.contains(digest) => {
                    Some(columns::json(setup).into())
                }
                _ => None,
            })
            .collect();
        let lines = audit::Columns::of(written);
        let row = client
            .query_one(
                &statement,
                &[
                    &self.epoch,
                    &self.number,
                    &Vec::from_iter(writes().flat_map(|write| &write.locks)),
                    &Vec::from_iter(writes().flat_map(|write| &write.runs)),
                    &Vec::from_iter(writes().flat_map(|write| &write.approvals)),
                    &Vec::from_iter(operations().map(|operation| operation.kind)),
                    &Vec::from_iter(operations().map(|operation| operation.subject)),
                    &Vec::from_iter(operations().map(|operation| &operation.fields)),
                    &bodies,
                    &lines.sequences,
                    &lines.times,
                    &lines.kinds,
                    &lines.terms,
                    &lines.texts,
                    &lines.chains,
                    &lines.heads,
                ],
            )
            .await?;
        self.connection = Some((client, statement));
        Ok(row)
    }
}
