//! The audit's table. It is listed in the order in which it was stored, whatever the chain, and a
//! cursor is still a record's number.

use tokio_postgres::Row;

use super::columns::{self, column, label, number, signed};
use super::link::{Link, Planning};
use crate::domain::{AuditFilter, AuditHead, AuditLine, AuditRecord, Checkpoint, Term, Time};
use crate::store::chains::Written;
use crate::store::{LogPage, Page, Result, Window, unless_damaged};

/// A position up to which nothing more will be stored. The statement's snapshot is from before it
/// waits for the groups that have drawn theirs, which a reader could otherwise pass.
const SETTLED: &str = "select pg_advisory_xact_lock(1818327394, 2)::text,
    (select coalesce(max(position), 0) from layby.audit)";

#[derive(Default)]
pub struct Columns<'a> {
    pub sequences: Vec<i64>,
    pub times: Vec<Option<Time>>,
    pub kinds: Vec<Option<&'static str>>,
    /// A line for each.
    pub terms: Vec<String>,
    pub texts: Vec<&'a str>,
    pub chains: Vec<i64>,
    pub heads: Vec<String>,
}

impl<'a> Columns<'a> {
    pub fn of(written: &'a Written) -> Self {
        let mut all = Self::default();
        for (line, record) in &written.lines {
            all.sequences.push(signed(line.sequence()));
            all.times.push(record.as_ref().map(|record| columns::time(record.at)));
            all.kinds.push(record.as_ref().map(|record| record.fact.kind().as_str()));
            all.terms.push(record.iter().flat_map(terms_of).collect::<Vec<_>>().join("\n"));
            all.texts.push(line.as_str());
        }
        for (chain, head) in &written.heads {
            all.chains.push(signed(*chain));
            all.heads.push(columns::json(head));
        }
        all
    }
}

fn terms_of(record: &AuditRecord) -> Vec<String> {
    record.terms().iter().map(spelt).collect()
}

fn spelt(term: &Term) -> String {
    match term {
        Term::Call(id) => format!("call:{id}"),
        Term::Approval(id) => format!("approval:{id}"),
        Term::Grant(id) => format!("grant:{id}"),
        Term::Run(id) => format!("run:{id}"),
        Term::Session(id) => format!("session:{id}"),
        Term::Kind(kind) => format!("kind:{kind}"),
        Term::Person(person) => format!("person:{}", label(person)),
        Term::Tool(tool) => format!("tool:{}", label(tool)),
        Term::Effect(effect) => format!("effect:{effect}"),
        Term::Audience(audience) => format!("audience:{audience}"),
    }
}

/// For a row that begins with `record, sequence`.
pub fn line(row: &Row) -> Result<(u64, Option<AuditLine>)> {
    let (text, sequence) = (column::<String>(row, 0)?, number(row, 1)?);
    Ok((sequence, AuditLine::try_from(text).ok().filter(|line| line.sequence() == sequence)))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Forward,
    Back,
}

impl Link {
    pub async fn audit_heads(&self) -> Result<Vec<AuditHead>> {
        let rows = self.rows("select record from layby.audit_heads order by chain", &[]).await?;
        rows.iter()
            .filter_map(|row| unless_damaged(columns::record(row).map(Some)).transpose())
            .collect()
    }

    pub async fn audit(
        &self,
        filter: &AuditFilter,
        window: Window<u64>,
        direction: Direction,
    ) -> Result<LogPage<AuditLine>> {
        let Page { items, next } = self.audit_rows(filter, window, direction).await?;
        let mut lines = items.iter().map(line).collect::<Result<Vec<_>>>()?;
        if *filter != AuditFilter::default() {
            // The columns are coarser than the record.
            lines.retain(|(_, line)| {
                line.as_ref().and_then(AuditLine::entry).is_none_or(|it| filter.admits(&it.record))
            });
        }
        Ok(Page { items: lines, next })
    }

    pub async fn audit_unindexed(&self, window: Window<u64>) -> Result<Page<u64, u64>> {
        let everything = AuditFilter::default();
        let Page { items, next } = self.audit_rows(&everything, window, Direction::Forward).await?;
        let mut missed = Vec::new();
        for row in &items {
            let (sequence, line) = line(row)?;
            let stored: (Option<Time>, Vec<String>) = (column(row, 2)?, column(row, 3)?);
            let entry = line.and_then(|line| line.entry());
            let due = entry.map(|it| (Some(columns::time(it.record.at)), terms_of(&it.record)));
            missed.extend(due.is_some_and(|due| due != stored).then_some(sequence));
        }
        Ok(Page { items: missed, next })
    }

    async fn audit_rows(
        &self,
        filter: &AuditFilter,
        Window { after, limit }: Window<u64>,
        direction: Direction,
    ) -> Result<Page<Row, u64>> {
        let settled = match self.row(SETTLED, &[]).await? {
            Some(row) => column::<i64>(&row, 1)?,
            None => 0,
        };
        let cursor = match after {
            Some(after) => self.position_of(after).await?,
            None => None,
        };
        let (from, to, order) = match direction {
            Direction::Forward => (cursor.unwrap_or(0), settled, "asc"),
            Direction::Back if after.is_none() => (0, settled, "desc"),
            Direction::Back => (0, cursor.unwrap_or(0) - 1, "desc"),
        };
        let terms: Vec<_> = filter.terms().iter().map(spelt).collect();
        let sql = format!(
            "select record, sequence, at, terms from layby.audit
            where position > $1 and position <= $2 and (cardinality($3::text[]) = 0 or terms @> $3)
                and ($4::timestamptz is null or at >= $4) and ($5::timestamptz is null or at <= $5)
            order by position {order} limit $6"
        );
        let (since, until) = (filter.since.map(columns::time), filter.until.map(columns::time));
        let most = signed(limit as u64).saturating_add(1);
        let (mut rows, is_cut) = self
            .page(&sql, &[&from, &to, &terms, &since, &until, &most], Planning::EachTime)
            .await?;
        let goes_on = is_cut || rows.len() > limit;
        rows.truncate(limit);
        let next = rows.last().filter(|_| goes_on).map(|row| number(row, 1)).transpose()?;
        Ok(Page { items: rows, next })
    }

    /// That of the record, or of the last one before it.
    async fn position_of(&self, sequence: u64) -> Result<Option<i64>> {
        if sequence == Checkpoint::START.sequence {
            return Ok(None);
        }
        let sql =
            "select position from layby.audit where sequence <= $1 order by sequence desc limit 1";
        self.row(sql, &[&signed(sequence)]).await?.map(|row| column(&row, 0)).transpose()
    }
}
