//! Metrics in Prometheus's text format.

use std::fmt::{Display, Write};

use actix_web::HttpResponse;
use chrono::Utc;
use serde_json::json;

use super::openapi::{Described, Operation};
use super::output::{OK, RawReply};
use super::request::Call;
use crate::domain::{Outcome, Reason, Time, Usage};
use crate::runtime::Totals;
use crate::store::{Backlog, Census};

#[derive(Default)]
pub struct Exposition {
    text: String,
    /// The metric whose samples are being written.
    name: &'static str,
}

impl Described for Exposition {
    fn describe(operation: &mut Operation) {
        operation.reply(OK, json!({"content": {"text/plain": {"schema": {"type": "string"}}}}));
    }
}

pub async fn show(call: Call) -> RawReply<Exposition> {
    call.require_sight_of_all()?;
    let mut page = Exposition::default();
    page.stored(call.hub.store.census().await?, Utc::now());
    page.counted(call.hub.activity.totals());
    let media_type = "text/plain; version=0.0.4; charset=utf-8";
    Ok(HttpResponse::Ok().content_type(media_type).body(page.text).into())
}

impl Exposition {
    fn stored(&mut self, Census { runs, open_approvals, errands }: Census, now: Time) {
        let age = |backlog: Backlog| {
            backlog.since.map_or(0.0, |since| (now - since).as_seconds_f64().max(0.0))
        };
        self.begin("layby_runs", "gauge", "Stored runs, by state.");
        for (state, count) in runs {
            self.sample("", &[("state", state.as_str())], count);
        }
        self.gauge(
            "layby_approvals_open",
            "Requests that wait for a person.",
            open_approvals.count,
        );
        self.gauge(
            "layby_approvals_oldest_age_seconds",
            "How long the oldest open request has waited.",
            age(open_approvals),
        );
        self.gauge(
            "layby_outbox_pending",
            "Posts, files and deliveries that are owed.",
            errands.count,
        );
        self.gauge("layby_outbox_lag_seconds", "How long the oldest has been owed.", age(errands));
    }

    fn counted(&mut self, Totals { ended_runs, usage, commits }: Totals) {
        self.begin("layby_run_outcomes_total", "counter", "Runs that have ended.");
        // Zeros too, since a rate misses the first step of a series that appears with it.
        for reason in [None].into_iter().chain(Reason::ALL.iter().copied().map(Some)) {
            let outcome = reason.map_or(Outcome::Completed, Reason::outcome);
            let labels =
                [("outcome", outcome.as_str()), ("reason", reason.map_or("none", Reason::as_str))];
            self.sample("", &labels, ended_runs.get(&reason).unwrap_or(&0));
        }

        self.begin(
            "layby_tokens_total",
            "counter",
            "Tokens of model calls; `cached` is part of `input`.",
        );
        for ((model, audience), Usage { input_tokens, output_tokens, cached_tokens, .. }) in usage {
            for (kind, count) in
                [("input", input_tokens), ("output", output_tokens), ("cached", cached_tokens)]
            {
                self.sample(
                    "",
                    &[("model", &model), ("audience", audience.as_str()), ("kind", kind)],
                    count,
                );
            }
        }

        self.begin(
            "layby_commit_duration_seconds",
            "histogram",
            "From handing a commit to the store until it is durable.",
        );
        for (bound, count) in commits.buckets() {
            self.sample("_bucket", &[("le", &bound.to_string())], count);
        }
        self.sample("_bucket", &[("le", "+Inf")], commits.count);
        self.sample("_sum", &[], commits.sum.as_secs_f64());
        self.sample("_count", &[], commits.count);
    }

    fn gauge(&mut self, name: &'static str, help: &str, value: impl Display) {
        self.begin(name, "gauge", help);
        self.sample("", &[], value);
    }

    fn begin(&mut self, name: &'static str, kind: &str, help: &str) {
        self.name = name;
        let _ = writeln!(self.text, "# HELP {name} {help}\n# TYPE {name} {kind}");
    }

    fn sample(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl Display) {
        let label = |(name, value): &(&str, &str)| {
            let value = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            format!("{name}=\"{value}\"")
        };
        let labels = labels.iter().map(label).collect::<Vec<_>>().join(",");
        let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
        let _ = writeln!(self.text, "{}{suffix}{labels} {value}", self.name);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_cannot_break_out_of_its_quotes_or_its_line() {
        let mut page = Exposition { text: String::new(), name: "m" };
        page.sample("", &[("model", "a\"b\\c\nd")], 1);
        assert_eq!(page.text, concat!(r#"m{model="a\"b\\c\nd"} 1"#, "\n"));
    }
}
