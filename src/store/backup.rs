//! The backup file: JSON Lines, with a header, one record a line, and a trailer by which a
//! cut or changed file is recognised.

use std::collections::VecDeque;
use std::io::{BufRead, Read};
use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use tokio::sync::mpsc;

use super::{Result, Store, StoreError};
use crate::domain::{AuditHead, Digest, Record, limits, to_json};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    layby_backup: u32,
}

#[derive(Serialize, Deserialize)]
struct Trailer {
    end: Summary,
    sha256: Digest,
}

#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
pub struct Summary {
    pub records: u64,
    /// Records that failed their checksum and are not in the backup.
    pub damaged: u64,
}

#[derive(Default)]
pub struct Encoder {
    hash: Sha256,
    records: u64,
}

impl Encoder {
    pub fn header() -> Vec<u8> {
        line(to_json(&Header { layby_backup: VERSION }))
    }

    pub fn records(&mut self, records: &[Record]) -> Vec<u8> {
        self.records += records.len() as u64;
        records.iter().map(to_json).inspect(|json| self.hash.update(json)).flat_map(line).collect()
    }

    pub fn trailer(self, damaged: u64) -> Vec<u8> {
        line(to_json(&Trailer {
            end: Summary { records: self.records, damaged },
            sha256: Digest(self.hash.finalize().into()),
        }))
    }
}

fn line(mut json: Vec<u8>) -> Vec<u8> {
    json.push(b'\n');
    json
}

/// Where a store sends its export. It puts each of the audit's heads after the records of its chain.
pub(super) struct Outlet {
    sink: mpsc::Sender<Vec<Record>>,
    heads: VecDeque<AuditHead>,
    has_reached_audit: bool,
    damaged: u64,
}

impl Outlet {
    /// Here and below, `None` is a damaged record.
    pub fn new(sink: mpsc::Sender<Vec<Record>>, heads: Vec<Option<AuditHead>>) -> Self {
        let damaged = heads.iter().filter(|head| head.is_none()).count() as u64;
        Self {
            sink,
            heads: heads.into_iter().flatten().collect(),
            has_reached_audit: false,
            damaged,
        }
    }

    pub async fn send(&mut self, records: Vec<Option<Record>>) -> Result<()> {
        self.damaged += records.iter().filter(|record| record.is_none()).count() as u64;
        let mut batch = Vec::new();
        for record in records.into_iter().flatten() {
            let chain =
                if let Record::Audit(line) = &record { Some(line.place().chain()) } else { None };
            self.has_reached_audit |= chain.is_some();
            let is_due = |head: &mut AuditHead| {
                chain.map_or(self.has_reached_audit, |chain| head.end.chain() < chain)
            };
            batch.extend(
                std::iter::from_fn(|| self.heads.pop_front_if(is_due)).map(Record::AuditHead),
            );
            batch.push(record);
        }
        self.deliver(batch).await
    }

    /// Returns how many records were damaged.
    pub async fn finish(self) -> Result<u64> {
        self.deliver(self.heads.iter().copied().map(Record::AuditHead).collect()).await?;
        Ok(self.damaged)
    }

    async fn deliver(&self, batch: Vec<Record>) -> Result<()> {
        let sent = self.sink.send_timeout(batch, limits::EXPORT_STALL).await;
        sent.map_err(|_| {
            StoreError::Unavailable("the reader of the export has stalled or gone".into())
        })
    }
}

/// The bytes of a backup of one moment of a store, which stays in use. Dropping the stream ends the export.
pub fn stream(store: Arc<dyn Store>) -> impl Stream<Item = Result<Vec<u8>>> {
    let (sink, batches) = mpsc::channel(1);
    let export = tokio::spawn(async move { store.export(sink).await });
    let rest = stream::unfold(Some((batches, export, Encoder::default())), async |state| {
        let (mut batches, export, mut encoder) = state?;
        match batches.recv().await {
            Some(batch) => Some((Ok(encoder.records(&batch)), Some((batches, export, encoder)))),
            None => {
                let damaged = export
                    .await
                    .unwrap_or_else(|panic| Err(StoreError::Unavailable(panic.to_string())));
                Some((damaged.map(|damaged| encoder.trailer(damaged)), None))
            }
        }
    });
    stream::iter([Ok(Encoder::header())]).chain(rest)
}

/// Reads a backup. Only its last step shows that the records before it were whole.
pub struct Decoder<Source> {
    source: Source,
    line_number: u64,
    hash: Sha256,
    records: u64,
}

pub enum Item {
    Record(Box<Record>),
    End(Summary),
}

type Decoded<T> = Result<T, String>;

impl<Source: BufRead> Decoder<Source> {
    pub fn new(source: Source) -> Decoded<Self> {
        let mut decoder = Self { source, line_number: 0, hash: Sha256::new(), records: 0 };
        let first = decoder.line()?.unwrap_or_default();
        match serde_json::from_slice(first.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&first)) {
            Ok(Header { layby_backup: VERSION }) => Ok(decoder),
            Ok(Header { layby_backup: other }) => Err(format!(
                "another version of Layby wrote it (backup format {other}; this build reads {VERSION})"
            )),
            Err(_) => Err("it is not a Layby backup".into()),
        }
    }

    pub fn read(&mut self) -> Decoded<Item> {
        let line = self.line()?.ok_or("it is cut short: its last line is missing")?;
        let number = self.line_number;
        let unreadable = |error: serde_json::Error| match error.is_eof() {
            true => format!("it is cut short in line {number}"),
            false => format!("line {number} is damaged at column {}", error.column()),
        };
        if !line.starts_with(br#"{"end":"#) {
            self.hash.update(&line);
            self.records += 1;
            return serde_json::from_slice(&line).map(Item::Record).map_err(unreadable);
        }
        let Trailer { end, sha256 } = serde_json::from_slice(&line).map_err(unreadable)?;
        if end.records != self.records || sha256.0 != <[u8; 32]>::from(self.hash.finalize_reset()) {
            return Err(
                "its checksum does not match, so it was changed after it was written".into()
            );
        }
        match self.line()? {
            Some(_) => Err(format!("line {} follows its end", self.line_number)),
            None => Ok(Item::End(end)),
        }
    }

    /// The next line that is not blank, without its end.
    fn line(&mut self) -> Decoded<Option<Vec<u8>>> {
        loop {
            let mut line = Vec::new();
            self.line_number += 1;
            let read =
                self.source.by_ref().take(limits::BACKUP_LINE as u64).read_until(b'\n', &mut line);
            match read.map_err(|error| error.to_string())? {
                0 => return Ok(None),
                limits::BACKUP_LINE => {
                    return Err(format!(
                        "line {} is over {} bytes long",
                        self.line_number,
                        limits::BACKUP_LINE
                    ));
                }
                _ if line.trim_ascii().is_empty() => {}
                _ => return Ok(Some(line.trim_ascii().to_vec())),
            }
        }
    }
}
