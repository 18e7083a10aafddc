//! Times as people write them: `30d` for that long ago, a date in UTC, or RFC 3339.

use chrono::{DateTime, NaiveDate, NaiveTime, TimeDelta};

use super::Time;

/// How each of the forms begins, as a regular expression.
pub const MOMENT_START: &str = r"^\s*[0-9]";

/// A date means its first moment.
pub fn parse_since(text: &str, now: Time) -> Result<Time, String> {
    parse(text, now, TimeDelta::zero())
}

/// A date means its last moment.
pub fn parse_until(text: &str, now: Time) -> Result<Time, String> {
    parse(text, now, TimeDelta::days(1) - TimeDelta::nanoseconds(1))
}

fn parse(text: &str, now: Time, time_of_day: TimeDelta) -> Result<Time, String> {
    let text = text.trim();
    let exact = |text: &str| Some(DateTime::parse_from_rfc3339(text).ok()?.to_utc());
    // In a URL, the plus of an offset reads as a space.
    let from_url =
        || text.rsplit_once(' ').and_then(|(time, zone)| exact(&format!("{time}+{zone}")));
    let date = || {
        let has_whole_year = text.find('-') == Some(4);
        let date = NaiveDate::parse_from_str(text, "%F").ok().filter(|_| has_whole_year)?;
        date.and_time(NaiveTime::MIN).and_utc().checked_add_signed(time_of_day)
    };
    let ago = || {
        let span = TimeDelta::from_std(humantime::parse_duration(text).ok()?).ok();
        let then = span.and_then(|span| now.checked_sub_signed(span));
        Some(then.unwrap_or(Time::UNIX_EPOCH).max(Time::UNIX_EPOCH))
    };
    exact(text).or_else(from_url).or_else(date).or_else(ago).ok_or_else(|| {
        format!("`{text}` is not a time; write it like 30d, 2026-01-31 or 2026-01-31T09:00:00Z")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_dates_and_exact_times_are_read() {
        let time = |text: &str| text.parse::<Time>().unwrap();
        let now = time("2026-03-31T12:00:00Z");
        for (text, since) in [
            ("30d", "2026-03-01T12:00:00Z"),
            (" 1h 30m ", "2026-03-31T10:30:00Z"),
            ("900000years", "1970-01-01T00:00:00Z"),
            ("2026-01-31", "2026-01-31T00:00:00Z"),
            ("2026-01-31T09:00:00+02:00", "2026-01-31T07:00:00Z"),
            ("2026-01-31T09:00:00 02:00", "2026-01-31T07:00:00Z"),
        ] {
            assert_eq!(parse_since(text, now), Ok(time(since)), "{text}");
        }
        assert_eq!(parse_until("2026-01-31", now), Ok(time("2026-01-31T23:59:59.999999999Z")));
        for bad in ["", "30", "-1d", "yesterday", "2026-02-30", "26-01-31", "2026-01-31T09:00"] {
            assert!(parse_since(bad, now).is_err(), "{bad}");
        }
    }
}
