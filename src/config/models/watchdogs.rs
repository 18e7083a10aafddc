//! How long a model's stream may stall.

use std::ops::RangeInclusive;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::Span;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WatchdogsSection {
    first_token: Option<Span>,
    stream_silence: Option<Span>,
    no_substantive_output: Option<Span>,
    thinking_only: Option<Span>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Watchdogs {
    pub first_token: Duration,
    pub stream_silence: Duration,
    pub no_substantive_output: Duration,
    pub thinking_only: Duration,
}

impl WatchdogsSection {
    pub fn resolve(&self) -> Result<Watchdogs, String> {
        let idle = within("no_substantive_output", self.no_substantive_output, 60..=7200)?;
        let no_substantive_output = idle.unwrap_or(Duration::from_secs(1200));
        Ok(Watchdogs {
            first_token: within("first_token", self.first_token, 5..=3600)?
                .unwrap_or(Duration::from_secs(1800)),
            stream_silence: within("stream_silence", self.stream_silence, 1..=7200)?
                .unwrap_or(Duration::from_secs(600)),
            no_substantive_output,
            thinking_only: within("thinking_only", self.thinking_only, 60..=21_600)?
                .unwrap_or(3 * no_substantive_output),
        })
    }
}

fn within(
    key: &str,
    span: Option<Span>,
    seconds: RangeInclusive<u64>,
) -> Result<Option<Duration>, String> {
    let [least, most] = [seconds.start(), seconds.end()].map(|it| Span(Duration::from_secs(*it)));
    match span {
        Some(span) if !(least..=most).contains(&span) => {
            Err(format!("watchdogs.{key} must be from \"{least}\" to \"{most}\""))
        }
        _ => Ok(span.map(|span| span.0)),
    }
}
