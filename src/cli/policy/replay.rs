//! `layby policy replay`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::Args;
use serde::Serialize;

use super::desk::{Desk, Loaded};
use super::history::History;
use super::{AUDIENCE_HELP, counted, ruling};
use crate::cli::audit::{self, Trail};
use crate::cli::{Fault, Output, output};
use crate::domain::{
    Audience, AuditFilter, AuditRecord, CallId, Fact, FactKind, Origin, Person, PersonId, Time,
    text,
};
use crate::policy::review::Ruling;
use crate::policy::{Call, Caller, Decision, Standing};

/// The gate's own refusals, in which no policy has a say.
const REFUSALS: [&str; 4] =
    ["bad_arguments", "unknown_tool", "not_offered_to_this_run", "subagents_disabled"];
/// A call that is decided again after a crash follows its first record closely.
const CALLS_REMEMBERED: usize = 100_000;
const ARGUMENTS_LISTED: usize = 60;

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

#[derive(Default, Serialize)]
struct Report {
    replayed: usize,
    changed: usize,
    more_lenient: usize,
    stricter: usize,
    /// Their arguments were too large to record.
    too_large: usize,
    /// The gate refused them before any policy was asked.
    refused: usize,
    damaged: usize,
    items: Vec<Item>,
}

#[derive(Serialize)]
struct Item {
    at: Time,
    call: CallId,
    requester: PersonId,
    tool: String,
    arguments: serde_json::Value,
    old: Ruling,
    new: Ruling,
}

struct Replay<'a> {
    desk: &'a Desk,
    loaded: &'a Loaded,
    limit: usize,
    /// As it was at the record in hand.
    standing: Standing,
    seen: BTreeSet<CallId>,
    report: Report,
}

pub async fn run(desk: &Desk, options: Options, output: Output) -> Result<bool, Fault> {
    let Options { since, until, limit, .. } = options;
    let loaded = &desk.file(&options.new, options.audience)?;
    let (standing, seen, report) = Default::default();
    let mut replay = Replay { desk, loaded, limit, standing, seen, report };
    let audience = Some(loaded.audience);
    let damaged = Trail::with(&desk.home, async |trail| {
        let mut history = History { trail, audience, until, damaged: 0 };
        let mut changes = history.grant_changes().await?.into_iter().peekable();
        let (since, kind) = (Some(since), Some(FactKind::Decision));
        let filter = AuditFilter { since, until, audience, kind, ..AuditFilter::default() };
        let unreadable = trail.each(&filter, |sequence, record| {
            while let Some((_, change)) = changes.next_if(|(earlier, _)| *earlier < sequence) {
                replay.standing.apply(change);
            }
            replay.take(record);
        });
        Ok(history.damaged + unreadable.await?.len())
    });
    let report = Report { damaged: damaged.await?, ..replay.report };
    output.show(&report, || report.words(loaded.audience, since));
    Ok(report.changed == 0 || !options.fail_on_change)
}

impl Replay<'_> {
    /// Returns `None` for a record that adds no row.
    fn take(&mut self, record: AuditRecord) -> Option<()> {
        let Fact::Decision {
            worktree,
            call: id,
            tool,
            arguments,
            effect,
            rules,
            policy,
            approval: None,
            agent,
            depth,
            origin,
            ..
        } = record.fact
        else {
            return None;
        };
        self.seen.insert(id).then_some(())?;
        if self.seen.len() > CALLS_REMEMBERED {
            self.seen.pop_first();
        }
        let (setting, report) = (self.desk.setting(), &mut self.report);
        let has_rule = |id: &str| rules.iter().any(|rule| rule == id);
        let is_bad = |arguments| setting.bad_arguments(&tool, arguments).is_some();
        if REFUSALS.into_iter().any(has_rule) || arguments.as_ref().is_some_and(is_bad) {
            report.refused += 1;
            return None;
        }
        let Some(arguments) = arguments else {
            report.too_large += 1;
            return None;
        };
        report.replayed += 1;
        // Links and roles may have changed since, which is not the new policy's doing.
        (policy != self.loaded.policy.digest).then_some(())?;

        let requester = record.requester?;
        let caller = &Caller {
            job: None,
            orchestrates: true,
            worktree: worktree.map(|it| *it),
            audience: self.loaded.audience,
            session: record.session?,
            run: record.run?,
            requester: setting
                .roster
                .find(&requester)
                .unwrap_or_else(|| Person::unlisted(requester.clone())),
            agent,
            depth,
            origin,
            unattended: has_rule(Decision::UNATTENDED)
                || matches!(origin, Origin::Reminder | Origin::Webhook),
        };
        let grants = (!has_rule(Decision::DOUBTED)).then_some((&self.standing, record.at));
        let call = Call { tool: &tool, arguments: &arguments, caller };
        let decision = setting.decide(&self.loaded.policy, &call, grants);
        (decision.effect != effect).then_some(())?;
        report.changed += 1;
        report.more_lenient += usize::from(decision.effect < effect);
        report.stricter += usize::from(decision.effect > effect);
        let (old, new) =
            (Ruling { effect, rules }, Ruling { effect: decision.effect, rules: decision.rules });
        let item = Item { at: record.at, call: id, requester, tool, arguments, old, new };
        (report.items.len() < self.limit).then(|| report.items.push(item))
    }
}

impl Report {
    fn words(&self, audience: Audience, since: Time) -> String {
        let row = |item: &Item| {
            let whole = text::one_line(&text::describe_arguments(&item.arguments));
            let shown = text::head(&whole, ARGUMENTS_LISTED);
            let call = format!(
                "{} {shown}{}",
                item.tool,
                if shown.len() < whole.len() { "…" } else { "" }
            );
            [
                output::time(item.at),
                item.requester.to_string(),
                ruling(&item.old),
                ruling(&item.new),
                call,
            ]
        };
        let heads = ["TIME", "REQUESTER", "WAS", "WOULD BE", "CALL"];
        let table = (!self.items.is_empty())
            .then(|| output::table(heads, self.items.iter().map(row)) + "\n");
        let Self { replayed, changed, more_lenient, stricter, .. } = self;
        let calls = counted(*replayed, &format!("{audience} call"));
        let how = match changed {
            0 => "none would be decided differently".to_owned(),
            _ => format!(
                "{changed} would be decided differently, {more_lenient} more leniently and {stricter} more strictly"
            ),
        };
        let left_out = [
            (changed - self.items.len(), "Not listed, past --limit"),
            (self.too_large, "Not replayed, with arguments too large to record"),
            (self.refused, "Not replayed, refused before any policy was asked"),
            (self.damaged, "Damaged records"),
        ];
        let left_out = left_out
            .into_iter()
            .filter(|it| it.0 > 0)
            .map(|(count, why)| format!("{why}: {count}."));
        let summary = format!("Of {calls} since {}, {how}.", output::time(since));
        table.into_iter().chain([summary]).chain(left_out).collect::<Vec<_>>().join("\n")
    }
}
