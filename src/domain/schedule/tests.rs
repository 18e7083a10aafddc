use super::*;

fn time(text: &str) -> Time {
    text.parse().unwrap()
}

/// On the zone's own clocks.
fn next(written: &str, zone: &str, from: &str, count: usize) -> Vec<String> {
    let schedule = Schedule::parse(written, zone.parse().unwrap(), time(from)).unwrap();
    let times = std::iter::successors(schedule.after(time(from)), |at| schedule.after(*at));
    times.take(count).map(|at| schedule.zone.local(at).format("%a %d %R%:z").to_string()).collect()
}

#[test]
fn weekdays_have_their_standard_numbers_and_names() {
    for (days, expected) in [
        ("1", ["Mon 04", "Mon 11"]),
        ("mon", ["Mon 04", "Mon 11"]),
        ("0", ["Sun 03", "Sun 10"]),
        ("7", ["Sun 03", "Sun 10"]),
        ("1-5", ["Mon 04", "Tue 05"]),
        ("6-7", ["Sat 02", "Sun 03"]),
        ("SAT-SUN", ["Sat 02", "Sun 03"]),
    ] {
        let found = next(&format!("0 9 * * {days}"), "UTC", "2027-01-01T12:00:00Z", 2);
        assert_eq!(found, expected.map(|day| format!("{day} 09:00+00:00")), "{days}");
    }
}

#[test]
fn daylight_saving_neither_skips_nor_doubles() {
    let (spring, autumn) = ("2027-03-14T05:00:00Z", "2027-11-07T04:30:00Z");
    for (written, from, expected) in [
        ("30 1 * * *", autumn, ["Sun 07 01:30-04:00", "Mon 08 01:30-05:00"]),
        ("30 1,13 * * *", autumn, ["Sun 07 01:30-04:00", "Sun 07 13:30-05:00"]),
        ("0 * * * *", autumn, ["Sun 07 01:00-04:00", "Sun 07 01:00-05:00"]),
        ("30 2 * * *", spring, ["Sun 14 03:00-04:00", "Mon 15 02:30-04:00"]),
        ("0,30 2 * * *", spring, ["Sun 14 03:00-04:00", "Mon 15 02:00-04:00"]),
        ("every 90m", spring, ["Sun 14 01:30-05:00", "Sun 14 04:00-04:00"]),
    ] {
        assert_eq!(next(written, "america/new_york", from, 2), expected, "{written}");
    }
    for (written, expected) in
        [("2027-03-14 02:30", "Sun 14 03:00-04:00"), ("2027-11-07T01:30", "Sun 07 01:30-04:00")]
    {
        assert_eq!(next(written, "America/New_York", spring, 2), [expected]);
    }
}

#[test]
fn schedules_are_read_as_people_type_them() {
    for (written, expected) in [
        ("in 30m", "Fri 01 13:30+01:00"),
        (" In  2 Hours\r\n", "Fri 01 15:00+01:00"),
        ("every hour", "Fri 01 14:00+01:00"),
        ("at 2027-01-02 09:00", "Sat 02 09:00+01:00"),
        ("2027-01-02t09:00z", "Sat 02 10:00+01:00"),
        ("2027-01-02T09:00:00-05:00", "Sat 02 15:00+01:00"),
        ("0\t9 * jan *", "Sat 02 09:00+01:00"),
        ("@daily", "Sat 02 00:00+01:00"),
    ] {
        assert_eq!(
            next(written, "Europe/Paris", "2027-01-01T12:00:00Z", 1),
            [expected],
            "{written}"
        );
    }
    for bad in [
        "",
        "soon",
        "every",
        "every 0s",
        "every Month",
        "0 9 * *",
        "0 0 9 * * *",
        "61 9 * * *",
        "27-01-02 09:00",
    ] {
        assert!(Schedule::parse(bad, Zone::default(), Time::UNIX_EPOCH).is_err(), "{bad}");
    }
}

#[test]
fn a_backlog_ends_at_the_latest_occurrence_and_at_the_expiry() {
    let start = time("2027-01-01T00:00:00Z");
    let backlog = |written, expires_at, now| {
        let schedule = Schedule::parse(written, Zone::default(), start).unwrap();
        let schedule = Schedule { expires_at, ..schedule };
        let Missed { latest, earlier } =
            schedule.backlog(schedule.after(start).unwrap(), time(now));
        (latest, earlier)
    };
    let (end, year_on) = (time("2027-01-01T03:00:00Z"), "2028-01-01T00:00:30Z");
    for hourly in ["every 1h", "0 * * * *"] {
        assert_eq!(backlog(hourly, None, "2027-01-01T03:59:59Z"), (end, 2));
        assert_eq!(backlog(hourly, Some(end), year_on), (end, 2));
    }
    let latest = time("2028-01-01T00:00:00Z");
    assert_eq!(backlog("every 1m", None, year_on), (latest, 525_599));
    assert_eq!(backlog("* * * * *", None, year_on), (latest, limits::OCCURRENCES_COUNTED));
}
