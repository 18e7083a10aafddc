//! `layby policy replay`.

use std::path::PathBuf;

use clap::Args;

use super::desk::Desk;
use super::history::History;
use super::{AUDIENCE_HELP, counted, ruling};
use crate::cli::audit::{self, Trail};
use crate::cli::{Fault, Output, output};
use crate::domain::{Audience, AuditFilter, FactKind, Time, text};
use crate::policy::review::{Changed, Replay, Replayed};

#[derive(Args)]
pub struct Options {
    /// The policy file to try
    new: PathBuf,
    #[arg(long, help = AUDIENCE_HELP)]
    audience: Option<Audience>,
    /// From this time on: 30d for that long ago, a date in UTC, or RFC 3339
    #[arg(long, value_name = "TIME", default_value = "30d", value_parser = audit::since)]
    since: Time,
    /// Up to this time, or to the end of this date
    #[arg(long, value_name = "TIME", value_parser = audit::until)]
    until: Option<Time>,
    /// List at most this many calls; all are counted
    #[arg(long, default_value_t = 1_000)]
    limit: usize,
    /// Exit 1 if any call would be decided differently
    #[arg(long)]
    fail_on_change: bool,
}

pub async fn run(desk: &Desk, options: Options, output: Output) -> Result<bool, Fault> {
    let Options { since, until, limit, .. } = options;
    let loaded = &desk.file(&options.new, options.audience)?;
    let audience = Some(loaded.audience);
    let report = Trail::with(&desk.home, async |trail| {
        let meter = trail.meter("Replaying").await;
        let mut history = History { trail, audience, until, damaged: 0 };
        let mut replay = Replay::new(loaded.version(), limit, history.grant_changes().await?);
        let (since, kind) = (Some(since), Some(FactKind::Decision));
        let filter = AuditFilter { since, until, audience, kind, ..AuditFilter::default() };
        let take = |sequence, record| {
            meter.set_position(Trail::progress(sequence));
            replay.take(&desk.setting(), sequence, record)
        };
        let damaged = history.damaged + trail.each(&filter, take).await?.len();
        Ok(Replayed { damaged, ..replay.report })
    });
    let report = report.await?;
    output.show(&report, || words(&report, loaded.audience, since));
    Ok(report.changed == 0 || !options.fail_on_change)
}

fn words(report: &Replayed, audience: Audience, since: Time) -> String {
    let row = |item: &Changed| {
        let whole = text::one_line(&text::describe_arguments(&item.arguments));
        let shown = text::head(&whole, crate::cli::output::CELL);
        let call =
            format!("{} {shown}{}", item.tool, if shown.len() < whole.len() { "…" } else { "" });
        [
            output::when(item.at),
            item.requester.to_string(),
            ruling(&item.old),
            ruling(&item.new),
            call,
        ]
    };
    let heads = ["TIME", "REQUESTER", "WAS", "WOULD BE", "CALL"];
    let table = (!report.items.is_empty())
        .then(|| output::table(heads, report.items.iter().map(row)) + "\n");
    let Replayed { replayed, changed, more_lenient, stricter, .. } = report;
    let calls = counted(*replayed, &format!("{audience} call"));
    let how = match changed {
        0 => "none would be decided differently".to_owned(),
        _ => format!(
            "{changed} would be decided differently, {more_lenient} more leniently and {stricter} more strictly"
        ),
    };
    let left_out = [
        (changed - report.items.len(), "Not listed, past --limit"),
        (report.too_large, "Not replayed, with arguments too large to record"),
        (report.refused, "Not replayed, refused before any policy was asked"),
        (report.damaged, "Damaged records"),
    ];
    let left_out =
        left_out.into_iter().filter(|it| it.0 > 0).map(|(count, why)| format!("{why}: {count}."));
    let summary = format!("Of {calls} since {}, {how}.", output::time(since));
    table.into_iter().chain([summary]).chain(left_out).collect::<Vec<_>>().join("\n")
}
