//! The shapes that reads share.

use std::ops::Range;

use serde::de::DeserializeOwned;
use tokio_postgres::Row;
use uuid::Uuid;

use super::columns::{self, column, number, signed};
use super::link::{Link, Parameters, Planning};
use crate::domain::{ActorId, Letter};
use crate::store::{LogPage, Page, Result, Window, unless_damaged};

pub type Load<T> = fn(&Row) -> Result<T>;

/// A list in the order of its ids.
pub struct Listing<'a, T> {
    pub columns: &'a str,
    pub table: &'a str,
    /// Its parameters are numbered from 3.
    pub condition: &'a str,
    pub parameters: Parameters<'a>,
    pub is_newest_first: bool,
    pub load: Load<T>,
}

impl<'a, T> Listing<'a, T> {
    pub fn all(columns: &'a str, table: &'a str, load: Load<T>) -> Self {
        Self { columns, table, condition: "true", parameters: &[], is_newest_first: false, load }
    }

    pub fn only(self, condition: &'a str, parameters: Parameters<'a>) -> Self {
        Self { condition, parameters, ..self }
    }

    pub fn newest_first(self) -> Self {
        Self { is_newest_first: true, ..self }
    }
}

fn whole<T>(rows: &[Row], load: Load<T>) -> Result<Vec<T>> {
    rows.iter().filter_map(|row| unless_damaged(load(row).map(Some)).transpose()).collect()
}

/// Cuts the rows to the page, and returns the last if the list goes on.
fn cut(rows: &mut Vec<Row>, is_cut: bool, limit: usize) -> Option<&Row> {
    let goes_on = is_cut || rows.len() > limit;
    rows.truncate(limit);
    rows.last().filter(|_| goes_on)
}

impl Link {
    pub async fn one<T>(
        &self,
        sql: &str,
        parameters: Parameters<'_>,
        load: Load<T>,
    ) -> Result<Option<T>> {
        self.row(sql, parameters).await?.as_ref().map(load).transpose()
    }

    /// Without those that are damaged.
    pub async fn all<T>(
        &self,
        sql: &str,
        parameters: Parameters<'_>,
        load: Load<T>,
    ) -> Result<Vec<T>> {
        whole(&self.rows(sql, parameters).await?, load)
    }

    pub async fn list<T, Id: From<Uuid> + Into<Uuid>>(
        &self,
        Listing { columns, table, condition, parameters, is_newest_first, load }: Listing<'_, T>,
        window: Window<Id>,
    ) -> Result<Page<T, Id>> {
        let (after, limit): (Option<Uuid>, _) = (window.after.map(Into::into), window.limit);
        let (past, order, start) =
            if is_newest_first { ("<", "desc", Uuid::max()) } else { (">", "asc", Uuid::nil()) };
        let or_at = if after.is_none() { "=" } else { "" };
        let sql = format!(
            "select {columns}, id from layby.{table} where id {past}{or_at} $1 and {condition}
            order by id {order} limit $2"
        );
        let (from, most) = (after.unwrap_or(start), signed(limit as u64).saturating_add(1));
        let own: Parameters = &[&from, &most];
        let (mut rows, is_cut) =
            self.page(&sql, &[own, parameters].concat(), Planning::Once).await?;
        let next =
            cut(&mut rows, is_cut, limit).map(|row| columns::id(row, row.len() - 1)).transpose()?;
        Ok(Page { items: whole(&rows, load)?, next })
    }

    /// `condition` has its parameters from 3.
    pub async fn log<T: DeserializeOwned>(
        &self,
        table: &str,
        (condition, parameters): (&str, Parameters<'_>),
        Window { after, limit }: Window<u64>,
    ) -> Result<LogPage<T>> {
        let sql = format!(
            "select record, number from layby.{table} where number > $1 and {condition}
            order by number limit $2"
        );
        let (after, most) = (signed(after.unwrap_or(0)), signed(limit as u64).saturating_add(1));
        let own: Parameters = &[&after, &most];
        let (mut rows, is_cut) =
            self.page(&sql, &[own, parameters].concat(), Planning::Once).await?;
        let next = cut(&mut rows, is_cut, limit).map(|row| number(row, 1)).transpose()?;
        let entry =
            |row: &Row| Ok((number(row, 1)?, unless_damaged(columns::record(row).map(Some))?));
        Ok(Page { items: rows.iter().map(entry).collect::<Result<_>>()?, next })
    }

    pub async fn inbox<Mail: DeserializeOwned>(&self, actor: ActorId) -> Result<Vec<Letter<Mail>>> {
        let (id, is_for_run) = match actor {
            ActorId::Run(id) => (id.0, true),
            ActorId::Session(id) => (id.0, false),
        };
        let sql = "select record, number from layby.letters where inbox = $1 and is_for_run = $2 order by number";
        let letter = |row: &Row| {
            Ok(Letter {
                sequence: number(row, 1)?,
                mail: unless_damaged(columns::record(row).map(Some))?,
            })
        };
        self.rows(sql, &[&id, &is_for_run]).await?.iter().map(letter).collect()
    }

    /// `None` for a position that is missing or damaged.
    pub async fn positions<T: DeserializeOwned>(
        &self,
        (table, owner): (&str, &str),
        id: Uuid,
        positions: Range<u32>,
    ) -> Result<Vec<Option<T>>> {
        if positions.is_empty() {
            return Ok(Vec::new());
        }
        let sql = format!(
            "select record, position from layby.{table}
            where {owner} = $1 and position >= $2 and position < $3 order by position"
        );
        let (start, end) = (i64::from(positions.start), i64::from(positions.end));
        let mut found = Vec::new();
        for row in self.rows(&sql, &[&id, &start, &end]).await? {
            found.resize_with((column::<i64>(&row, 1)? - start) as usize, || None);
            found.push(unless_damaged(columns::record(&row).map(Some))?);
        }
        found.resize_with(positions.len(), || None);
        Ok(found)
    }
}
