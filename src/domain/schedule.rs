//! When a reminder is due.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, NaiveDateTime, SubsecRound, TimeDelta, TimeZone};
use chrono_tz::{GapInfo, TZ_VARIANTS, Tz};
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use serde::{Deserialize, Serialize};

use super::{Span, Time, limits, text};

const FORMS: &str = "write `in 30m`, `2027-03-01 09:00`, `every 5m`, or cron such as `0 9 * * 1-5`";

/// An IANA time zone.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub struct Zone(Tz);

super::written_as_text!(Zone, "An IANA time zone.");

impl FromStr for Zone {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = TZ_VARIANTS.iter().find(|it| it.name().eq_ignore_ascii_case(name.trim()));
        found.copied().map(Self).ok_or_else(|| {
            let name = text::head(name, limits::SCHEDULE);
            format!("`{name}` is not an IANA time zone such as Europe/Paris or UTC")
        })
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0.name())
    }
}

impl Zone {
    pub fn local(self, at: Time) -> DateTime<Tz> {
        at.with_timezone(&self.0)
    }

    /// As people read it.
    pub fn show(self, at: Time) -> String {
        self.local(at).format("%a %F %T %Z").to_string()
    }

    /// Reads `in 30m`, RFC 3339, or a date and time on this zone's clocks. A time that the clocks
    /// show twice is the first, and one that they skip is the end of the gap.
    pub fn moment(self, written: &str, now: Time) -> Option<Time> {
        let written = written.trim().to_ascii_uppercase();
        if let Some(span) = written.strip_prefix("IN ") {
            return span.parse::<Span>().ok()?.after(now);
        }
        let written = written.trim_start_matches("AT ").trim().replacen(' ', "T", 1);
        if written.find('-') != Some(4) {
            return None;
        }
        let zoned = written.replace('Z', "+00:00");
        let exact = ["%FT%T%.f%:z", "%FT%R%:z"].map(|it| DateTime::parse_from_str(&zoned, it).ok());
        let local =
            ["%FT%T%.f", "%FT%R"].map(|it| NaiveDateTime::parse_from_str(&written, it).ok());
        let here = |local| {
            let first = self.0.from_local_datetime(&local).earliest();
            Some(first.or_else(|| GapInfo::new(&local, &self.0)?.end)?.to_utc())
        };
        let exact = exact.into_iter().flatten().next().map(|at| at.to_utc());
        exact.or_else(|| here(local.into_iter().flatten().next()?))
    }

    /// Like [`Self::moment`], where a bare duration counts from now and a bare date means its end.
    pub fn deadline(self, written: &str, now: Time) -> Result<Time, String> {
        let forms = [written.to_owned(), format!("in {written}"), format!("{written} 23:59:59")];
        forms.iter().find_map(|form| self.moment(form, now)).ok_or_else(|| {
            let written = text::head(written, limits::SCHEDULE);
            format!("`{written}` is not a time such as 30d, 2027-03-01 or 2027-03-01 09:00")
        })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rhythm {
    Once(Time),
    /// In elapsed time, so neither daylight saving nor a late run shifts it.
    Every {
        period: Span,
        from: Time,
    },
    Cron(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub rhythm: Rhythm,
    pub zone: Zone,
    /// Nothing is due after this.
    pub expires_at: Option<Time>,
}

/// The occurrences from one that is due up to some later moment.
#[derive(Debug, PartialEq)]
pub struct Missed {
    pub latest: Time,
    /// How many came before that. For cron it stops at [`limits::OCCURRENCES_COUNTED`].
    pub earlier: u64,
}

impl Schedule {
    pub fn parse(written: &str, zone: Zone, now: Time) -> Result<Self, String> {
        if written.len() > limits::SCHEDULE {
            return Err(format!("a schedule has at most {} bytes", limits::SCHEDULE));
        }
        let words: Vec<_> = written.trim_start_matches('\u{feff}').split_whitespace().collect();
        let (written, now) = (words.join(" "), now.trunc_subsecs(3));
        let rhythm = match words.as_slice() {
            [every, rest @ ..] if every.eq_ignore_ascii_case("every") => {
                // `every hour` has no number.
                let span = rest.join(" ");
                let unit = span.to_ascii_lowercase();
                if unit.contains("month") || unit.contains("year") {
                    return Err(
                        "months and years differ in length; write cron, such as `0 9 1 * *`".into(),
                    );
                }
                let period: Span = span.parse().or_else(|error| {
                    format!("1{span}").parse().map_err(|_| format!("{error}; {FORMS}"))
                })?;
                if period.0.as_secs() == 0 {
                    return Err("an interval must be at least a second".into());
                }
                Rhythm::Every { period, from: now }
            }
            _ => match zone.moment(&written, now) {
                Some(at) => Rhythm::Once(at),
                None if words.len() == 5 || written.starts_with('@') => {
                    cron(&written)
                        .map_err(|why| format!("`{written}` is not valid cron: {why}"))?;
                    Rhythm::Cron(written)
                }
                None => return Err(format!("`{written}` is not a schedule; {FORMS}")),
            },
        };
        Ok(Self { rhythm, zone, expires_at: None })
    }

    /// The first occurrence strictly after that moment.
    pub fn after(&self, moment: Time) -> Option<Time> {
        let next = match &self.rhythm {
            Rhythm::Once(at) => Some(*at),
            Rhythm::Every { period, from } => {
                periods(*from, *period, whole_periods(*from, *period, moment) + 1)
            }
            Rhythm::Cron(pattern) => self.cron_after(&cron(pattern).ok()?, moment),
        };
        next.filter(|next| *next > moment && self.expires_at.is_none_or(|end| *next <= end))
    }

    fn cron_after(&self, cron: &Cron, moment: Time) -> Option<Time> {
        let from = self.zone.local(moment.trunc_subsecs(0));
        Some(cron.find_next_occurrence(&from, false).ok()?.to_utc())
    }

    /// Its cost is bounded however long ago `first` was.
    pub fn backlog(&self, first: Time, now: Time) -> Missed {
        let end = self.expires_at.map_or(now, |end| end.min(now));
        let found = match &self.rhythm {
            Rhythm::Once(_) => None,
            Rhythm::Every { period, .. } => {
                let earlier = whole_periods(first, *period, end);
                periods(first, *period, earlier).map(|latest| Missed { latest, earlier })
            }
            Rhythm::Cron(pattern) => cron(pattern).ok().and_then(|cron| {
                let next = |at: &Time| self.cron_after(&cron, *at).filter(|next| *next <= end);
                let all =
                    (0..=limits::OCCURRENCES_COUNTED).zip(std::iter::successors(Some(first), next));
                let (earlier, mut latest) = all.last()?;
                if earlier == limits::OCCURRENCES_COUNTED {
                    let end = self.zone.local(end.trunc_subsecs(0));
                    latest = cron.find_previous_occurrence(&end, true).ok()?.to_utc();
                }
                Some(Missed { latest, earlier })
            }),
        };
        found.unwrap_or(Missed { latest: first, earlier: 0 })
    }

    /// The least time between two occurrences, as far as the form tells it.
    pub fn period(&self) -> Option<Span> {
        match &self.rhythm {
            Rhythm::Once(_) => None,
            Rhythm::Every { period, .. } => Some(*period),
            Rhythm::Cron(pattern) => {
                const SAMPLED: usize = 120;
                // On a clock with no daylight saving, and past a whole hour of the densest pattern.
                let cron = cron(pattern).ok()?;
                let times: Vec<_> = cron.iter_after(Time::UNIX_EPOCH).take(SAMPLED).collect();
                let gaps = times.iter().zip(times.iter().skip(1)).map(|(one, next)| *next - one);
                gaps.min()?.to_std().ok().map(Span)
            }
        }
    }
}

/// As [`Schedule::parse`] reads it, given its zone.
impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.rhythm {
            Rhythm::Once(at) => self.zone.local(*at).format("%FT%T%:z").fmt(f),
            Rhythm::Every { period, .. } => write!(f, "every {period}"),
            Rhythm::Cron(pattern) => f.write_str(pattern),
        }
    }
}

fn cron(pattern: &str) -> Result<Cron, String> {
    let parser = CronParser::builder()
        .seconds(Seconds::Disallowed)
        .year(Year::Disallowed)
        .fixed_time_rule(FixedTimeRule::NoWildcard);
    parser.build().parse(pattern).map_err(|error| error.to_string())
}

fn whole_periods(from: Time, period: Span, until: Time) -> u64 {
    let elapsed = (until - from).to_std().unwrap_or_default().as_nanos();
    elapsed.checked_div(period.0.as_nanos()).and_then(|it| it.try_into().ok()).unwrap_or_default()
}

fn periods(from: Time, period: Span, count: u64) -> Option<Time> {
    let span = TimeDelta::from_std(period.0).ok()?.checked_mul(count.try_into().ok()?)?;
    Span(span.to_std().ok()?).after(from)
}

#[cfg(test)]
mod tests;
