//! `layby audit list`. Every format is written a page at a time.

use std::io::{self, Write};
use std::process::ExitCode;

use chrono::SecondsFormat;
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, ValueEnum};
use uuid::Uuid;

use super::Trail;
use crate::cli::short_id::{self, ShortId};
use crate::cli::{Fault, Output, output};
use crate::domain::words;
use crate::domain::{
    Audience, AuditFilter, AuditLine, AuditRecord, Fact, FactKind, Permission, Time, limits,
    rationale, text,
};
use crate::http::view::audit_json;

const CSV_COLUMNS: [&str; 16] = [
    "sequence",
    "at",
    "kind",
    "audience",
    "requester",
    "person",
    "tool",
    "effect",
    "summary",
    "arguments",
    "rationale",
    "session",
    "run",
    "call",
    "approval",
    "hash",
];

#[derive(Args)]
pub struct Options {
    /// From this time on: 30d for that long ago, a date in UTC, or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = super::since)]
    since: Option<Time>,
    /// Up to this time, or to the end of this date
    #[arg(long, value_name = "TIME", value_parser = super::until)]
    until: Option<Time>,
    /// Where this person is the requester, or the one who acted
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    person: Option<String>,
    /// personal, team or public
    #[arg(long)]
    audience: Option<Audience>,
    /// About calls of this tool, and grants for it
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    tool: Option<String>,
    /// Of this session
    #[arg(long, value_name = "ID")]
    session: Option<ShortId>,
    /// Decisions to allow, ask or deny
    #[arg(long)]
    effect: Option<Permission>,
    /// Of one kind, such as decision, approval_answered or grant_given
    #[arg(long)]
    kind: Option<FactKind>,
    /// Of this run
    #[arg(long, value_name = "ID")]
    run: Option<ShortId>,
    /// About this call
    #[arg(long, value_name = "ID")]
    call: Option<ShortId>,
    /// About this request for approval
    #[arg(long, value_name = "ID")]
    approval: Option<ShortId>,
    /// The giving, the uses and the revoking of this grant
    #[arg(long, value_name = "ID")]
    grant: Option<ShortId>,
    /// Only records with a higher number
    #[arg(long, value_name = "SEQUENCE", default_value_t = 0, hide_default_value = true)]
    after: u64,
    /// How to print them [default: table]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Json,
    Jsonl,
    Csv,
}

type Item = (u64, Option<AuditLine>);

pub async fn run(trail: &Trail, options: Options, output: Output) -> Result<ExitCode, Fault> {
    let Options { since, until, person, audience, tool, session, effect, kind, .. } = options;
    let Options { run, call, approval, grant, after, format, .. } = options;
    let whole = async |id: Option<ShortId>, what, ids_in: fn(&AuditRecord) -> Vec<Uuid>| match id {
        Some(id) => trail.find::<Uuid>(&id, what, ids_in).await.map(Some),
        None => Ok(None),
    };
    let session =
        whole(session, "session", |it| it.session.iter().map(|id| id.0).collect()).await?;
    let run = whole(run, "run", |it| it.run.iter().map(|id| id.0).collect()).await?;
    let call = whole(call, "call", |it| it.fact.call().iter().map(|id| id.0).collect()).await?;
    let approval =
        whole(approval, "request", |it| it.fact.approval().iter().map(|id| id.0).collect()).await?;
    let grant =
        whole(grant, "grant", |it| it.fact.grants().iter().map(|id| id.0).collect()).await?;
    let filter = AuditFilter {
        since,
        until,
        person,
        audience,
        tool,
        session: session.map(Into::into),
        effect,
        kind,
        run: run.map(Into::into),
        call: call.map(Into::into),
        approval: approval.map(Into::into),
        grant: grant.map(Into::into),
    };
    let format = format.unwrap_or(if output.json { Format::Json } else { Format::Table });
    let mut printer = Printer { format, printed: 0, rows: Vec::new() };
    let mut pages = trail.pages(&filter, after);
    let written = loop {
        let page = pages.next().await?;
        let mut out = io::BufWriter::new(io::stdout().lock());
        let written = match &page {
            Some(items) => items.iter().try_for_each(|item| printer.item(&mut out, item)),
            None => printer.end(&mut out),
        };
        let written = written.and_then(|()| out.flush());
        if written.is_err() || page.is_none() {
            break written;
        }
    };
    match written {
        // An export that a full disk cut short must not pass for whole.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Fault::Failed(format!("cannot write the list: {error}")))
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}

struct Printer {
    format: Format,
    printed: u64,
    /// Of the table, whose columns are as wide as a page of them needs.
    rows: Vec<[String; 7]>,
}

impl Printer {
    fn item(&mut self, out: &mut impl Write, (sequence, line): &Item) -> io::Result<()> {
        let (line, is_first) = (line.as_ref(), self.printed == 0);
        self.printed += 1;
        match self.format {
            Format::Jsonl => writeln!(out, "{}", audit_json(*sequence, line)),
            Format::Json => {
                let before = if is_first { r#"{"items":["# } else { "," };
                write!(out, "{before}{}", audit_json(*sequence, line))
            }
            Format::Csv => {
                if is_first {
                    write_csv(out, &CSV_COLUMNS)?;
                }
                write_csv(out, &csv_row(*sequence, line))
            }
            Format::Table => {
                if self.rows.len() == limits::PAGE_ITEMS {
                    self.table(out)?;
                }
                self.rows.push(table_row(*sequence, line));
                Ok(())
            }
        }
    }

    fn end(&mut self, out: &mut impl Write) -> io::Result<()> {
        match (self.format, self.printed) {
            (Format::Table, 0) => writeln!(out, "No records."),
            (Format::Table, _) => self.table(out),
            (Format::Json, 0) => writeln!(out, r#"{{"items":[],"next":null}}"#),
            (Format::Json, _) => writeln!(out, r#"],"next":null}}"#),
            (Format::Csv, 0) => write_csv(out, &CSV_COLUMNS),
            (Format::Csv | Format::Jsonl, _) => Ok(()),
        }
    }

    fn table(&mut self, out: &mut impl Write) -> io::Result<()> {
        let heads = ["#", "TIME (UTC)", "AUDIENCE", "REQUESTER", "CALL", "TOOL", "WHAT"];
        writeln!(out, "{}", output::table(heads, self.rows.drain(..)))
    }
}

fn record_in(line: Option<&AuditLine>) -> Option<AuditRecord> {
    line?.entry().map(|entry| entry.record)
}

fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn arguments_in(fact: &Fact) -> Option<&serde_json::Value> {
    if let Fact::Decision { arguments, .. } = fact { arguments.as_ref() } else { None }
}

fn table_row(sequence: u64, line: Option<&AuditLine>) -> [String; 7] {
    let Some(AuditRecord { at, audience, requester, fact, .. }) = record_in(line) else {
        return [&sequence.to_string(), "-", "-", "-", "-", "-", "This record is damaged"]
            .map(str::to_owned);
    };
    let shortened = |whole: &str| match text::head(whole, crate::cli::output::CELL) {
        start if start.len() < whole.len() => format!("{start} [cut]"),
        _ => whole.to_owned(),
    };
    let arguments = arguments_in(&fact).map(words::arguments).filter(|it| !it.is_empty());
    let row = [
        sequence.to_string(),
        at.format("%F %T").to_string(),
        cell(audience),
        cell(requester),
        cell(fact.call().map(short_id::shown)),
        cell(fact.tool().map(shortened)),
        words::sentence(&fact) + &cell(arguments.map(|it| format!(": {}", shortened(&it)))),
    ];
    row.map(|cell| if cell.is_empty() { "-".to_owned() } else { cell })
}

fn csv_row(sequence: u64, line: Option<&AuditLine>) -> Vec<String> {
    let Some(AuditRecord { at, session, run, audience, requester, fact }) = record_in(line) else {
        let mut row = vec![sequence.to_string(), String::new(), "damaged".to_owned()];
        row.resize(CSV_COLUMNS.len(), String::new());
        return row;
    };
    let row: [_; CSV_COLUMNS.len()] = [
        sequence.to_string(),
        at.to_rfc3339_opts(SecondsFormat::Millis, true),
        fact.kind().to_string(),
        cell(audience),
        cell(requester),
        cell(fact.actor()),
        cell(fact.tool()),
        cell(fact.effect()),
        words::sentence(&fact),
        cell(arguments_in(&fact).map(words::arguments)),
        cell(arguments_in(&fact).and_then(rationale)),
        cell(session),
        cell(run),
        cell(fact.call()),
        cell(fact.approval()),
        cell(line.map(|line| hex::encode(line.place().hash.0))),
    ];
    row.iter().map(|cell| defused(cell)).collect()
}

/// A spreadsheet runs a cell that begins like a formula, and some trim it first.
fn defused(cell: &str) -> String {
    let is_live =
        cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{}", if is_live { "'" } else { "" }, text::visible(cell))
}

/// Every cell is quoted, so that a semicolon in one begins no other where that is the separator.
fn write_csv(out: &mut impl Write, row: &[impl AsRef<[u8]>]) -> io::Result<()> {
    let mut line = csv::WriterBuilder::new()
        .quote_style(csv::QuoteStyle::Always)
        .terminator(csv::Terminator::CRLF)
        .from_writer(Vec::new());
    line.write_record(row)?;
    out.write_all(&line.into_inner().map_err(csv::IntoInnerError::into_error)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_begins_like_a_formula() {
        for live in ["=1", "+1", "-1", "@A1", "\t1", " =1", "\n=1"] {
            assert_eq!(defused(live), format!("'{live}"));
        }
        assert_eq!((defused("\r=1"), defused("a=1")), ("'\\u{d}=1".into(), "a=1".into()));
    }
}
