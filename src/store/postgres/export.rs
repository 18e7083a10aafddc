//! Every record as of one moment, read in one transaction.

use tokio::sync::mpsc;
use tokio_postgres::{IsolationLevel, Row};

use super::audit;
use super::columns::{
    self, APPROVAL, FIRING, MARK, METER, ORDER, USAGE_LINE, column, id, number, record,
};
use super::link::Link;
use crate::domain::{Digest, Record};
use crate::store::backup::Outlet;
use crate::store::{Result, StoreError, unless_damaged};

const ROWS_AT_ONCE: i32 = 128;

type Load = fn(&Row) -> Result<Record>;

fn position(row: &Row) -> Result<u32> {
    Ok(number(row, 2)? as u32)
}

/// The columns, and the rest of the statement after `from layby.`
const TABLES: [(&str, &str, Load); 22] = [
    ("record", "sessions order by id", |row| record(row).map(Record::Session)),
    ("record, session", "definitions order by session", |row| {
        Ok(Record::Agents(id(row, 1)?, record(row)?))
    }),
    ("record, session, position", "history order by session, position", |row| {
        Ok(Record::History { session: id(row, 1)?, position: position(row)?, entry: record(row)? })
    }),
    ("record, to_json(digest)::text", "setups order by digest", |row| {
        Ok(Record::Setup(columns::parse::<Digest>(column(row, 1)?)?, record(row)?))
    }),
    ("record", "runs order by id", |row| record(row).map(Record::Run)),
    ("record, run, position", "messages order by run, position", |row| {
        Ok(Record::Message { run: id(row, 1)?, position: position(row)?, message: record(row)? })
    }),
    ("record", "outputs order by call", |row| record(row).map(Record::Output)),
    (APPROVAL, "approvals order by id", |row| {
        Ok(Record::Approval(Box::new(columns::approval(row)?)))
    }),
    ("record, approval", "prompts order by approval, place", |row| {
        let (address, message) = record(row)?;
        Ok(Record::PromptPosted { approval: id(row, 1)?, address, message })
    }),
    (ORDER, "orders order by name", |row| columns::order(row).map(Record::Order)),
    ("record, inbox, is_for_run", "letters order by inbox, is_for_run, number", |row| {
        Ok(match column(row, 2)? {
            true => Record::RunMail(id(row, 1)?, record(row)?),
            false => Record::SessionMail(id(row, 1)?, record(row)?),
        })
    }),
    ("record, session, number", "events order by session, number", |row| {
        Ok(Record::Event { session: id(row, 1)?, id: number(row, 2)?, event: record(row)? })
    }),
    ("record, sequence", "audit order by sequence", |row| {
        let (sequence, line) = audit::line(row)?;
        line.map(Record::Audit)
            .ok_or_else(|| StoreError::Damaged(format!("audit record {sequence}")))
    }),
    ("record", "errands order by number", |row| record(row).map(Record::Errand)),
    ("record", "receipts order by key", |row| record(row).map(Record::Receipt)),
    (MARK, "marks order by kind, since, nanoseconds, subject", |row| {
        columns::mark(row).map(Record::Mark)
    }),
    (METER, "meters group by account order by account", |row| {
        Ok(Record::Meter(columns::parse(column(row, 8)?)?, columns::meter(row)?))
    }),
    (USAGE_LINE, "usage group by day, digest order by day, digest", |row| {
        columns::usage_line(row).map(Record::Usage)
    }),
    ("record", "reminders order by id", |row| record(row).map(Record::Reminder)),
    ("record", "notes order by id", |row| record(row).map(Record::Note)),
    (FIRING, "firings order by id", |row| Ok(Record::Firing(Box::new(columns::firing(row)?)))),
    ("record, firing", "payloads order by firing", |row| {
        Ok(Record::Payload(id(row, 1)?, record(row)?))
    }),
];

pub async fn run(link: &Link, sink: mpsc::Sender<Vec<Record>>) -> Result<u64> {
    let mut client = link.connect().await?;
    let snapshot = client.build_transaction().isolation_level(IsolationLevel::RepeatableRead);
    let snapshot = snapshot.read_only(true).start().await?;
    let heads = snapshot.query("select record from layby.audit_heads order by chain", &[]).await?;
    let heads = heads.iter().map(|row| unless_damaged(record(row).map(Some)));
    let mut outlet = Outlet::new(sink, heads.collect::<Result<_>>()?);
    for (columns, rest, load) in TABLES {
        let rows = snapshot.bind(&format!("select {columns} from layby.{rest}"), &[]).await?;
        while let some @ [_, ..] = snapshot.query_portal(&rows, ROWS_AT_ONCE).await?.as_slice() {
            let records = some.iter().map(|row| unless_damaged(load(row).map(Some)));
            outlet.send(records.collect::<Result<_>>()?).await?;
        }
    }
    outlet.finish().await
}
